//! The fast path, for [plain](crate::plain) packets between a lease and the internet.
//!
//! It gives the verdict that the general path would, with the same counts. Where it cannot be sure of that, it returns
//! `None` before it has counted the packet, and the general path starts afresh. The one difference is that it takes
//! [spot checks](crate::spot_check) for a busy machine, in place of looking up each flow.

mod inbound;
mod outbound;

use crate::{
    env::Env,
    frame::WholeFrame,
    link::{IPV4, IPV6, Link},
    packet::{TCP, UDP},
    plain::{self, Plain, V4, V6},
    reason::Verdict,
    spot_check::SpotCheck,
};

#[inline(always)]
pub(crate) fn inbound<F: WholeFrame>(env: &impl SpotCheck<F>, frame: &F, link: &Link) -> Option<Verdict> {
    #[inline(always)]
    fn of_family<const N: usize, F: WholeFrame>(
        env: &impl SpotCheck<F>,
        frame: &F,
        link: &Link,
    ) -> Option<Verdict> {
        match plain::headers::<N>(frame, link)? {
            (bytes, TCP) => inbound::judge(env, frame, &Plain::<F, N, TCP>::new(frame, link, bytes)?),
            (bytes, UDP) => inbound::judge(env, frame, &Plain::<F, N, UDP>::new(frame, link, bytes)?),
            _ => None,
        }
    }
    match link.ether_type {
        IPV4 => of_family::<V4, F>(env, frame, link),
        IPV6 => of_family::<V6, F>(env, frame, link),
        _ => None,
    }
}

#[inline(always)]
pub(crate) fn outbound(
    env: &impl Env,
    frame: &impl WholeFrame,
    link: &Link,
    hidden_tags: bool,
) -> Option<Verdict> {
    match link.ether_type {
        IPV4 => outbound::judge::<V4, _>(env, frame, link, hidden_tags),
        IPV6 => outbound::judge::<V6, _>(env, frame, link, hidden_tags),
        _ => None,
    }
}
