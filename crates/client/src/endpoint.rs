//! One URL of the API.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use glacis_wire::problem::Problem;
use reqwest::{Certificate, RequestBuilder, Response, StatusCode, Url, redirect};

use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Below the time for which the API keeps an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
// TCP's own retries back off, so that after an outage a change could be as late again as the outage was long.
// A feed's connection is probed instead, and soon given up for a new one.
const FEED_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const FEED_PROBE_EVERY: Duration = Duration::from_secs(1);
const FEED_DEAD_AFTER: Duration = Duration::from_secs(3);
/// The longest silence within an answer. It is above the longest that the API holds a feed request.
const READ_TIMEOUT: Duration = Duration::from_secs(90);

pub(crate) struct Endpoint {
    /// With no trailing slash.
    pub(crate) url: String,
    pub(crate) http: reqwest::Client,
    pub(crate) feed_http: reqwest::Client,
}

impl Endpoint {
    /// With no `authorities`, those of the system are trusted.
    pub(crate) fn new(text: &str, authorities: Option<&[Certificate]>) -> Result<Self, Error> {
        let url = Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .filter(|url| url.query().is_none() && url.fragment().is_none())
            .ok_or_else(|| {
                // These characters come with passwords and tokens.
                let shown = if text.contains(['@', '?', '#']) {
                    "the API's URL".to_owned()
                } else {
                    format!("{text:?}")
                };
                Error::Setup(format!("{shown} is not a URL such as http://127.0.0.1:8080"))
            })?;
        if url.password().is_some() || !url.username().is_empty() {
            return Err(Error::Setup("the API's URL cannot hold a user name or password".to_owned()));
        }
        let builder = || match authorities {
            Some(authorities) => reqwest::Client::builder().tls_certs_only(authorities.iter().cloned()),
            None => reqwest::Client::builder(),
        };
        let probed = builder()
            .connect_timeout(FEED_CONNECT_TIMEOUT)
            .tcp_keepalive(FEED_PROBE_EVERY)
            .tcp_keepalive_interval(FEED_PROBE_EVERY)
            .tcp_user_timeout(FEED_DEAD_AFTER);
        Ok(Self {
            url: url.as_str().trim_end_matches('/').to_owned(),
            http: build(builder().connect_timeout(CONNECT_TIMEOUT), &url)?,
            feed_http: build(probed, &url)?,
        })
    }

    /// Whether a token sent here crosses a network unencrypted.
    pub(crate) fn is_exposed(&self) -> bool {
        Url::parse(&self.url).is_ok_and(|url| url.scheme() == "http" && !is_loopback(&url))
    }

    /// Sends a request, and gives the answer if it is a success.
    pub(crate) async fn send(&self, request: RequestBuilder, patience: Duration) -> Result<Response, Error> {
        let response = tokio::time::timeout(patience, request.send())
            .await
            .map_err(|elapsed| self.unreachable(elapsed))?
            .map_err(|error| self.unreachable(error.without_url()))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let problem = response.json::<Problem>().await.ok();
        let url = self.url.clone();
        let later = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
        Err(match problem {
            _ if later || status.is_server_error() => {
                let detail =
                    problem.map_or_else(|| "no reason was given".to_owned(), |problem| problem.detail);
                Error::Failed { url, status: status.as_u16(), detail }
            }
            Some(problem) => Error::Refused(Box::new(problem)),
            None => {
                Error::Unexpected { url, detail: format!("status {status} came with no problem document") }
            }
        })
    }

    pub(crate) fn unreachable(&self, source: impl std::error::Error + Send + Sync + 'static) -> Error {
        Error::Unreachable { url: self.url.clone(), source: Box::new(source) }
    }
}

/// An HTTP client for `url` that follows no redirect, and reaches loopback without a proxy.
pub fn http_client(url: &Url) -> Result<reqwest::Client, Error> {
    build(reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT), url)
}

/// The same, for connections that go straight to one of `addresses`, whatever the URL's name resolves to by then.
pub fn pinned_http_client(url: &Url, addresses: &[SocketAddr]) -> Result<reqwest::Client, Error> {
    let http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).no_proxy();
    build(http.resolve_to_addrs(url.host_str().unwrap_or_default(), addresses), url)
}

fn build(http: reqwest::ClientBuilder, url: &Url) -> Result<reqwest::Client, Error> {
    // This fails only when the process already has a provider, which serves as well.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but sqlx links it already")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut http = http
        .user_agent(concat!("glacis/", env!("CARGO_PKG_VERSION")))
        .pool_idle_timeout(IDLE_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .redirect(redirect::Policy::none());
    if is_loopback(url) {
        http = http.no_proxy();
    }
    if url.scheme() == "http" {
        // Plain HTTP has to work on a host with no CA certificates.
        http = http.tls_certs_only([]);
    }
    http.build().map_err(|error| Error::Setup(format!("could not set up TLS: {error:?}")))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_is_known_in_each_spelling() {
        for (url, expected) in [
            ("http://127.0.0.1:8080", true),
            ("http://[::1]:8080", true),
            ("http://LOCALHOST", true),
            ("https://api.example.net", false),
        ] {
            assert_eq!(is_loopback(&url.parse().unwrap()), expected, "{url}");
        }
    }

    #[test]
    fn a_url_that_cannot_work_is_refused_without_its_password() {
        for url in [
            "",
            "127.0.0.1:8080",
            "ftp://example.net",
            "http://example.net/?a",
            "http://a:secret@example.net",
            "ftp://a:secret@example.net",
            "http://example.net/?token=secret",
        ] {
            let Err(Error::Setup(message)) = Endpoint::new(url, None) else { panic!("{url} was accepted") };
            assert!(!message.contains("secret"), "{message}");
        }
    }
}
