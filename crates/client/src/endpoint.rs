//! One URL of the API.

use std::{net::IpAddr, time::Duration};

use glacis_model::problem::Problem;
use reqwest::{RequestBuilder, Response, StatusCode, Url, redirect};

use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The longest silence within an answer. It is above the longest that the API holds a feed request.
const READ_TIMEOUT: Duration = Duration::from_secs(90);

pub(crate) struct Endpoint {
    /// With no trailing slash.
    pub(crate) url: String,
    pub(crate) http: reqwest::Client,
}

impl Endpoint {
    pub(crate) fn new(text: &str) -> Result<Self, Error> {
        let url = Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .filter(|url| url.query().is_none() && url.fragment().is_none())
            .ok_or_else(|| Error::Setup(format!("{text:?} is not a URL such as http://127.0.0.1:8080")))?;
        if url.password().is_some() || !url.username().is_empty() {
            return Err(Error::Setup("the API's URL cannot hold a user name or password".to_owned()));
        }
        let http = http_client(&url)?;
        Ok(Self { url: url.as_str().trim_end_matches('/').to_owned(), http })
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
    // This fails only when the process already has a provider, which serves as well.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but sqlx links it already")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut http = reqwest::Client::builder()
        .user_agent(concat!("glacis/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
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
        ] {
            let Err(Error::Setup(message)) = Endpoint::new(url) else { panic!("{url} was accepted") };
            assert!(!message.contains("secret"), "{message}");
        }
    }
}
