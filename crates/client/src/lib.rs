//! A client for the API, used by the nodes and the command line.

mod endpoint;
mod error;

use std::{
    fmt, io,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::TryStreamExt;
use glacis_wire::{counters::CounterReport, feed::FeedQuery, held_state::HeldState};
pub use reqwest::Method;
use reqwest::{
    Certificate, RequestBuilder, Response,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::io::AsyncBufRead;
use tokio_util::io::StreamReader;

use crate::endpoint::Endpoint;
pub use crate::{
    endpoint::{http_client, pinned_http_client},
    error::Error,
};

/// How long an answer may take to begin, beyond any wait that was asked for.
const PATIENCE: Duration = Duration::from_secs(20);

/// Talks to whichever of its URLs works, starting with the last one that did. Clones share their URLs and token.
#[derive(Clone)]
pub struct Client(Arc<RwLock<Arc<Access>>>);

/// Where the API is, and the token for it.
struct Access {
    endpoints: Vec<Arc<Endpoint>>,
    preferred: AtomicUsize,
    authorization: HeaderValue,
}

/// One request to a route under `/v1`.
#[derive(Clone, Debug)]
pub struct Call {
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    body: Option<Vec<u8>>,
    idempotency_key: Option<String>,
    reason: Option<String>,
}

impl Call {
    /// The route `/v1/<segments>`. Each segment is escaped, so it can hold any text.
    pub fn new(method: Method, segments: &[&str]) -> Self {
        let mut path = "/v1".to_owned();
        for segment in segments {
            path.push('/');
            for byte in segment.bytes() {
                if byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte) {
                    path.push(char::from(byte));
                } else {
                    path.push_str(&format!("%{byte:02X}"));
                }
            }
        }
        Self { method, path, query: Vec::new(), body: None, idempotency_key: None, reason: None }
    }

    /// Adds a query parameter, unless it has no value.
    #[must_use]
    pub fn query(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.query.extend(value.map(|value| (name, value.to_string())));
        self
    }

    #[must_use]
    pub fn body(mut self, body: &impl Serialize) -> Self {
        self.body = Some(serde_json::to_vec(body).expect("a request has no map whose keys are not text"));
        self
    }

    /// Says why, for the audit log.
    #[must_use]
    pub fn reason(mut self, reason: Option<String>) -> Self {
        self.reason = reason;
        self
    }

    /// Makes a POST safe to send again.
    #[must_use]
    pub fn idempotency_key(mut self, key: Option<String>) -> Self {
        self.idempotency_key = key;
        self
    }
}

impl Client {
    /// A client that trusts the system's certificate authorities.
    pub fn new(urls: Vec<String>, token: String) -> Result<Self, Error> {
        Self::trusting(urls, token, None)
    }

    /// A client that trusts only the certificate authorities in `pem`, if that is given.
    pub fn trusting(urls: Vec<String>, token: String, pem: Option<&str>) -> Result<Self, Error> {
        if urls.is_empty() {
            return Err(Error::Setup("the API's URL is missing".to_owned()));
        }
        let token = token.trim();
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}"))
            .ok()
            .filter(|_| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()))
            .ok_or_else(|| {
                Error::Setup("the token is empty, or holds characters that no token has".to_owned())
            })?;
        authorization.set_sensitive(true);
        let authorities = pem.map(|pem| Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default());
        if authorities.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::Setup("the CA file holds no certificate in PEM".to_owned()));
        }
        let endpoints = urls.iter().map(|url| Endpoint::new(url, authorities.as_deref()).map(Arc::new));
        let access =
            Access { endpoints: endpoints.collect::<Result<_, _>>()?, preferred: 0.into(), authorization };
        Ok(Self(Arc::new(Arc::new(access).into())))
    }

    fn access(&self) -> Arc<Access> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Has this client and all its clones use the URLs, token and authorities of `other` from their next request on.
    pub fn switch_to(&self, other: &Self) {
        let access = other.access();
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = access;
    }

    /// The URLs to which the token would cross a network unencrypted.
    pub fn exposed_urls(&self) -> Vec<String> {
        let access = self.access();
        access
            .endpoints
            .iter()
            .filter(|endpoint| endpoint.is_exposed())
            .map(|endpoint| endpoint.url.clone())
            .collect()
    }

    /// One batch of the feed at `path`, such as `/v1/feeds/dns`, as it arrives.
    pub async fn feed(
        &self,
        path: &str,
        query: &FeedQuery,
    ) -> Result<impl AsyncBufRead + Send + Unpin + use<>, Error> {
        let patience = PATIENCE + Duration::from_secs(query.wait.into());
        let (_, response) =
            self.send(Method::GET, path, true, patience, |request| request.query(query)).await?;
        Ok(reader(response))
    }

    /// Gives the API the state that a router has of the feed at `path`.
    pub async fn hand_back(&self, path: &str, state: &HeldState) -> Result<(), Error> {
        self.send(Method::POST, path, true, PATIENCE * 6, |request| request.json(state)).await.map(drop)
    }

    pub async fn report_counters(&self, site: &str, report: &CounterReport) -> Result<(), Error> {
        let Call { method, path, .. } = Call::new(Method::POST, &["sites", site, "counters"]);
        self.send(method, &path, true, PATIENCE, |request| request.json(report)).await.map(drop)
    }

    /// Makes a call. An answer with no body reads as JSON's `null`.
    pub async fn call<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Error> {
        let (endpoint, body) = self.exchange(call).await?;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
            .map_err(|error| Error::Unexpected { url: endpoint.url.clone(), detail: error.to_string() })
    }

    /// Makes a call whose answer is not JSON.
    pub async fn download(&self, call: &Call) -> Result<Vec<u8>, Error> {
        Ok(self.exchange(call).await?.1)
    }

    async fn exchange(&self, call: &Call) -> Result<(Arc<Endpoint>, Vec<u8>), Error> {
        let (endpoint, response) = self.start(call).await?;
        let body = response.bytes().await.map_err(|error| endpoint.unreachable(error.without_url()))?;
        Ok((endpoint, body.into()))
    }

    /// Makes a call, and gives its answer as it arrives.
    pub async fn stream(&self, call: &Call) -> Result<impl AsyncBufRead + Send + Unpin + use<>, Error> {
        Ok(reader(self.start(call).await?.1))
    }

    async fn start(&self, call: &Call) -> Result<(Arc<Endpoint>, Response), Error> {
        let repeatable = call.method != Method::POST || call.idempotency_key.is_some();
        let fill = |mut request: RequestBuilder| {
            if let Some(key) = &call.idempotency_key {
                request = request.header("Idempotency-Key", key);
            }
            if let Some(reason) = &call.reason {
                request = request.header("Glacis-Reason", reason.replace(char::is_control, " ").into_bytes());
            }
            if let Some(body) = &call.body {
                request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
            }
            request.query(&call.query)
        };
        self.send(call.method.clone(), &call.path, repeatable, PATIENCE, fill).await
    }

    /// Tries each URL once. A request that is not `repeatable` goes to one only; the next goes to another.
    async fn send(
        &self,
        method: Method,
        path: &str,
        repeatable: bool,
        patience: Duration,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<(Arc<Endpoint>, Response), Error> {
        let access = self.access();
        let mut index = access.preferred.load(Ordering::Relaxed);
        let mut tries_left = if repeatable { access.endpoints.len() } else { 1 };
        loop {
            let endpoint = &access.endpoints[index];
            let http = if path.starts_with("/v1/feeds/") { &endpoint.feed_http } else { &endpoint.http };
            let request = http.request(method.clone(), format!("{}{path}", endpoint.url));
            let request = fill(request.header(AUTHORIZATION, access.authorization.clone()));
            match endpoint.send(request, patience).await {
                Err(error) if error.is_retryable() => {
                    index = (index + 1) % access.endpoints.len();
                    access.preferred.store(index, Ordering::Relaxed);
                    tries_left -= 1;
                    if tries_left == 0 {
                        return Err(error);
                    }
                }
                result => return result.map(|response| (endpoint.clone(), response)),
            }
        }
    }
}

fn reader(response: Response) -> impl AsyncBufRead + Send + Unpin {
    StreamReader::new(Box::pin(response.bytes_stream().map_err(io::Error::other)))
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.access().endpoints.iter().map(|endpoint| &endpoint.url)).finish()
    }
}
