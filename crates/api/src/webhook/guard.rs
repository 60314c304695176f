//! Keeps a customer's webhook from being a way into the operator's network.
//!
//! A name is looked up before each round of calls, and the calls go to the addresses that were checked. So a name that
//! points elsewhere by the time of the call gains nothing, and neither does a redirect, which is never followed.

use std::net::{IpAddr, SocketAddr};

use glacis_control::{Result, is_closed_to};
use glacis_model::net::is_public;
use glacis_store::Lane;
use glacis_wire::{
    api::webhook::{MAX_URL, Webhook},
    problem::Code,
};
use nix::ifaddrs::getifaddrs;
use reqwest::Url;
use tokio::{net::lookup_host, time::timeout};

use super::sender::PATIENCE;
use crate::App;

const MAX_ADDRESSES: usize = 16;
/// It is the same for every cause, so that a customer cannot map the operator's names or networks with it.
const CLOSED: &str = "it does not lead to a public address outside the operator's own network";

pub(super) fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.filter(|_| text.len() <= MAX_URL && !text.contains(char::is_control))
        .ok_or_else(|| format!("expected an http:// or https:// URL of up to {MAX_URL} characters"))
}

fn literal_address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

/// Refuses what can be seen to be wrong without a look-up.
pub(crate) async fn check_url(app: &App, text: &str, customer: Option<&str>) -> Result<()> {
    let invalid = |why: &str| Code::Invalid.because(format!("url: {why}"));
    let url = parse_url(text).map_err(|why| invalid(&why))?;
    let Some(customer) = customer else { return Ok(()) };
    let is_open = match literal_address(&url) {
        Some(ip) => may_reach(app, customer, ip).await?,
        None => url
            .domain()
            .is_some_and(|name| name.trim_end_matches('.').rsplit('.').next() != Some("localhost")),
    };
    if is_open { Ok(()) } else { Err(invalid(CLOSED).into()) }
}

/// An address counts as this host's if the interfaces cannot be listed.
fn is_this_host(ip: IpAddr) -> bool {
    let Ok(interfaces) = getifaddrs() else { return true };
    interfaces.filter_map(|interface| interface.address).any(|address| {
        address.as_sockaddr_in().is_some_and(|v4| v4.ip() == ip)
            || address.as_sockaddr_in6().is_some_and(|v6| v6.ip() == ip)
    })
}

async fn may_reach(app: &App, customer: &str, ip: IpAddr) -> Result<bool> {
    if !is_public(ip) || app.config.names_as_own(ip) || is_this_host(ip) {
        return Ok(false);
    }
    Ok(!is_closed_to(&mut app.control.in_lane(Lane::Customers).glance().await?, customer, ip).await?)
}

/// The means to call a registered endpoint, or why it cannot be called.
pub(super) async fn client_for(
    app: &App,
    webhook: &Webhook,
) -> Result<Result<(Url, reqwest::Client), String>> {
    let Ok(url) = parse_url(&webhook.url) else { return Ok(Err(CLOSED.to_owned())) };
    let client = match &webhook.customer {
        None => glacis_client::http_client(&url),
        Some(customer) => {
            let addresses = addresses_of(&url).await;
            let mut is_open = !addresses.is_empty();
            for address in &addresses {
                is_open &= may_reach(app, customer, address.ip()).await?;
            }
            if !is_open {
                return Ok(Err(CLOSED.to_owned()));
            }
            glacis_client::pinned_http_client(&url, &addresses)
        }
    };
    Ok(client.map(|client| (url, client)).map_err(|why| why.to_string()))
}

async fn addresses_of(url: &Url) -> Vec<SocketAddr> {
    let port = url.port_or_known_default().unwrap_or_default();
    if let Some(ip) = literal_address(url) {
        return vec![(ip, port).into()];
    }
    let found =
        timeout(PATIENCE.unsigned_abs(), lookup_host((url.host_str().unwrap_or_default(), port))).await;
    found.into_iter().flatten().flatten().take(MAX_ADDRESSES).collect()
}
