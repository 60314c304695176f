//! What depends on who asks and not on the name: cookies, the rate limit and NSID.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Instant, SystemTime},
};

use hickory_proto::op::ResponseCode;
use hickory_server::net::xfer::Protocol;

use crate::{
    Config,
    cookie::{Cookie, CookieSecret},
    counters::{Counters, Event},
    limit::RateLimiter,
};

pub(crate) const NSID: u16 = 3;
pub(crate) const COOKIE: u16 = 10;

pub(crate) struct Gate {
    secret: CookieSecret,
    nsid: Option<String>,
    limiter: Option<RateLimiter>,
    started: Instant,
    counters: Arc<Counters>,
}

/// The EDNS options of a query that we act on.
#[derive(Default)]
pub(crate) struct Asked<'a> {
    pub cookie: Option<&'a [u8]>,
    pub nsid: bool,
}

pub(crate) struct Admission<'a> {
    pub verdict: Verdict,
    cookie: Option<Cookie>,
    nsid: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Answer,
    /// No records, and TC: a real client comes back over TCP.
    Truncate,
    Reject(ResponseCode),
}

pub(crate) fn unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Gate {
    pub(crate) fn new(config: &Config, counters: Arc<Counters>) -> Self {
        Self {
            secret: config.cookie_secret.clone(),
            nsid: config.nsid.clone().filter(|nsid| !nsid.is_empty()),
            limiter: RateLimiter::new(config.rate_limit),
            started: Instant::now(),
            counters,
        }
    }

    /// Past the limit a response is about as small as its query, so it is no use to a forger. Nothing is
    /// dropped, so a forger cannot cut a resolver off either.
    pub(crate) fn admit(&self, client: IpAddr, protocol: Protocol, asked: &Asked<'_>) -> Admission<'_> {
        let (mut cookie, mut proven) = (None, protocol != Protocol::Udp);
        if let Some(theirs) = asked.cookie {
            // RFC 7873, 5.2.2.
            let Some(own) = theirs.first_chunk().filter(|_| matches!(theirs.len(), 8 | 16..=40)) else {
                return Admission { verdict: Verdict::Reject(ResponseCode::FormErr), cookie, nsid: None };
            };
            let now = unix_time() as u32;
            proven |= self.secret.accepts(theirs, client, now);
            cookie = Some(self.secret.issue(own, client, now));
        }
        if proven || self.limiter.as_ref().is_none_or(|limiter| limiter.admit(client, self.started.elapsed()))
        {
            return Admission {
                verdict: Verdict::Answer,
                cookie,
                nsid: self.nsid.as_deref().filter(|_| asked.nsid),
            };
        }
        self.counters.add(Event::RateLimited);
        // A client that knows cookies asks again with the one that this brings (RFC 7873, 5.2.3).
        let verdict =
            if cookie.is_some() { Verdict::Reject(ResponseCode::BADCOOKIE) } else { Verdict::Truncate };
        Admission { verdict, cookie, nsid: None }
    }
}

impl Admission<'_> {
    /// The options of the response.
    pub(crate) fn options(&self) -> impl Iterator<Item = (u16, &[u8])> {
        let nsid = self.nsid.map(|nsid| (NSID, nsid.as_bytes()));
        nsid.into_iter().chain(self.cookie.as_ref().map(|cookie| (COOKIE, &cookie[..])))
    }
}
