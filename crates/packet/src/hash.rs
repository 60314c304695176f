//! Mixing bits.

/// Spreads every bit of `value` over the whole word. No two values give the same result.
#[inline(always)]
pub(crate) fn stir(value: u64) -> u64 {
    let product = (value ^ value >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    product ^ product >> 32
}
