//! The source check's way to the kernel's own routes and neighbours.

use aya_ebpf::{
    bindings::{BPF_FIB_LKUP_RET_NO_NEIGH, BPF_FIB_LKUP_RET_SUCCESS, bpf_fib_lookup, xdp_md},
    helpers,
};
use glacis_packet::{
    Env,
    addr::Addr,
    owner::AddressOwner,
    source::{self, Finding, Ingress, Sighting},
    whereabouts::Route,
};

use crate::{frame::XdpFrame, maps::Maps};

const AF_INET: u8 = 2;
const AF_INET6: u8 = 10;

impl Ingress for XdpFrame {
    #[inline(always)]
    fn examine(&self, _: &impl Env, address: Addr, owner: AddressOwner, sighting: Sighting) -> Finding {
        // SAFETY: the context is the one that the kernel passed.
        Finding(unsafe { examine_source(self.0, address.hi, address.lo, owner.0, sighting.0) })
    }

    #[inline(always)]
    fn route_to(&self, address: Addr, v6: bool) -> Route {
        // SAFETY: the structure is made of integers, for which zero is valid.
        let mut query: bpf_fib_lookup = unsafe { core::mem::zeroed() };
        let Addr { hi, lo } = address;
        query.family = if v6 { AF_INET6 } else { AF_INET };
        // An IPv4 address goes into the first word, and the kernel then reads no other.
        let first = if v6 { hi >> 32 } else { hi };
        query.__bindgen_anon_4.ipv6_dst = [first, hi, lo >> 32, lo].map(|word| (word as u32).to_be());
        // SAFETY: the context is the one that the kernel passed, and the length is that of the query.
        let status = unsafe {
            query.ifindex = (*self.0).ingress_ifindex;
            helpers::bpf_fib_lookup(self.0.cast(), &raw mut query, size_of::<bpf_fib_lookup>() as i32, 0)
        };
        match status as u32 {
            BPF_FIB_LKUP_RET_SUCCESS => {
                // SAFETY: it is a valid reference. The read is volatile so that the compiler does not merge the bytes
                // into words, which the verifier refuses on the stack unless they are aligned.
                let [a, b, c, d, e, f] =
                    query.dmac.each_ref().map(|byte| unsafe { core::ptr::read_volatile(byte) });
                Route { link: query.ifindex, mac: u64::from_be_bytes([0, 0, a, b, c, d, e, f]) }
            }
            BPF_FIB_LKUP_RET_NO_NEIGH => Route { link: query.ifindex, mac: 0 },
            _ => Route::default(),
        }
    }
}

/// A global function, like those in `maps.rs`.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn examine_source(
    context: *mut xdp_md,
    hi: u64,
    lo: u64,
    owner: u32,
    sighting: u64,
) -> u32 {
    source::examine(&Maps, &XdpFrame(context), Addr { hi, lo }, AddressOwner(owner), Sighting(sighting)).0
}
