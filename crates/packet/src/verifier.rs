//! Arithmetic in place of branches, for loops that the kernel's verifier must follow.
//!
//! The verifiers of Linux 6.1 and 6.12 forget the earlier rounds of a long loop, so their work doubles with each
//! round that has two ways to the next. A loop on the packet path therefore has one way round, or is unrolled.

/// Returns `value`, and hides from the compiler how it came about. Otherwise it would turn the arithmetic below
/// back into comparisons, and BPF has no way to compare but to branch.
#[inline(always)]
pub(crate) fn opaque(value: u64) -> u64 {
    #[cfg(target_arch = "bpf")]
    #[allow(unsafe_code, reason = "`black_box` goes through memory, and this stays in a register")]
    // SAFETY: it copies a register to itself. Empty assembly would give two BTF lines one instruction.
    let value = unsafe {
        let mut value = value;
        core::arch::asm!("{0} = {0}", inout(reg) value, options(nomem, nostack, pure));
        value
    };
    value
}

/// Returns `value`, which the compiler must have worked out by here. Otherwise it may read all of a bucket's words
/// first, and keep them on the stack, of which BPF has little.
#[inline(always)]
pub(crate) fn settled(value: u64) -> u64 {
    #[cfg(target_arch = "bpf")]
    #[allow(unsafe_code, reason = "`black_box` goes through the stack")]
    // SAFETY: it copies a register to itself.
    let value = unsafe {
        let mut value = value;
        core::arch::asm!("{0} = {0}", inout(reg) value, options(nostack));
        value
    };
    value
}

/// All ones if `a < b`, and otherwise zero. Both must be under 2^63.
#[inline(always)]
pub(crate) fn below(a: u64, b: u64) -> u64 {
    opaque((opaque(a.wrapping_sub(b)) as i64 >> 63) as u64)
}

/// All ones if `a == b`, and otherwise zero. Both must be under 2^63.
#[inline(always)]
pub(crate) fn equal(a: u64, b: u64) -> u64 {
    below(a ^ b, 1)
}

/// The lesser of two numbers, of which the top bits are ignored.
#[inline(always)]
pub(crate) fn least(a: u64, b: u64) -> u64 {
    let (a, b) = (a & u64::MAX >> 1, b & u64::MAX >> 1);
    b ^ (a ^ b) & below(a, b)
}

/// 1 for zero, and 0 for any other value.
#[inline(always)]
pub(crate) fn is_zero(value: u64) -> u64 {
    (!value & opaque(value.wrapping_sub(1))) >> 63
}
