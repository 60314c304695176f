//! Outbound segments of established connections, which pass and teach nothing.

use crate::{
    env::Env,
    frame::Frame,
    link::Link,
    owner::{AddressOwner, Kind},
    packet::{FIN, RST, SYN, TCP},
    plain::{self, Plain, V6},
    reason::Verdict,
    rule::ListKind,
    subprograms::Standing,
};

#[inline(always)]
pub(super) fn judge<const N: usize, F: Frame>(
    env: &impl Env,
    frame: &F,
    link: &Link,
    hidden_tags: bool,
) -> Option<Verdict> {
    let (bytes, TCP) = plain::headers::<N>(frame, link)? else { return None };
    let packet = Plain::<F, N, TCP>::new(frame, link, bytes)?;
    if packet.flags() & (SYN | FIN | RST) != 0 || packet.destination_port() == 25 {
        return None;
    }
    let (global, v6) = (env.global()?, N == V6);
    let settings = &global.settings;
    if global.is_hinted(packet.destination(), v6) || packet.source().is_martian(v6) {
        return None;
    }
    let owner = AddressOwner::cached(env, settings, packet.source().hi);
    let (slot, config) = (owner.slot(), env.slot_config(owner.slot())?);
    if !owner.is(Kind::Lease)
        || config.suspended.get() | config.rules[ListKind::Outbound as usize].get() != 0
        || !config.is_bound(frame, link, hidden_tags)
    {
        return None;
    }
    let traffic = env.traffic(settings.counters_index(slot, env.cpu()))?;
    let (now, hash) = (settings.now(env.jiffies()), packet.outbound().hash(&settings.fast_key));
    if !global.connections.holds(slot, hash, now)
        && env.standing(slot, hash, now, true) != Standing::Connected as u32
    {
        return None;
    }
    traffic.outbound[usize::from(v6)].count(packet.frame_length);
    Some(Verdict::Pass)
}
