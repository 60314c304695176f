//! An unsolicited packet's slot, class and length in one word, since a BPF function takes only five arguments.

use crate::{class::Class, context::PacketContext, env::Env};

#[derive(Clone, Copy)]
pub(crate) struct Arrival(pub u64);

impl Arrival {
    #[inline(always)]
    pub(crate) fn new<E>(context: &PacketContext<E>, class: Class) -> Self {
        Self(u64::from(context.frame_length) << 40 | (class as u64) << 32 | u64::from(context.slot))
    }

    #[inline(always)]
    pub(crate) fn open<E: Env>(self, env: &E) -> Option<(PacketContext<'_, E>, Class)> {
        let context = PacketContext::new(env, env.global()?, self.0 as u32, (self.0 >> 40) as u32)?;
        Some((context, Class::inbound_at((self.0 >> 32) as usize & 0xff)?))
    }
}
