//! What may be a reply, while a peer router is silent and the flows that leave through it are not known here. The same
//! goes for the replies to what the router itself sends.
//!
//! Such packets look unsolicited, so the usual ceilings would drop real downloads. They have a wide ceiling, which
//! the machine's port cannot reach. Under an alarm that is only for what the router has seen before: a flow whose
//! packets have passed, or a host with which the machine has exchanged datagrams. The rest meets the alarm's ceiling.

use crate::{
    addr::Addr, arrival::Arrival, ceiling::Rate, class::Class, env::Env, recent::Event, tuple::partner_hash,
};

/// How long a flow may pause and still be familiar.
const FLOW_SECONDS: u64 = 600;
const PARTNER_SECONDS: u64 = 3_600;
/// The wide ceiling is this many times that of the class `udp`, for all classes together.
const WIDTH: u64 = 4;

/// Whether the packet passes under the wide ceiling. `local` is the [`Addr::hi`] of its destination.
#[inline(always)]
pub fn admits(env: &impl Env, arrival: u64, hash: u64, local: u64, remote: Addr) -> Option<bool> {
    let (context, class) = Arrival(arrival).open(env)?;
    if context.is_alarmed(class) && context.recall_event(Event::Request.key(hash, 0), FLOW_SECONDS).is_none()
    {
        let partner = Event::Partner.key(partner_hash(context.settings.key(), local, remote), 0);
        context.recall_event(partner, PARTNER_SECONDS)?;
        // A resolver stays familiar for as long as it goes on answering.
        context.remember_event(partner, 0);
    }
    let ceiling = context.ceiling(Class::Udp)?;
    let cost = Rate(ceiling.normal.get()).cost(context.frame_length) / WIDTH;
    Some(Rate::admits_cost(&ceiling.replies_until, &context.counters()?.reply_credit, cost, context.now))
}
