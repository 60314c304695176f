//! Looks up whose an address is, in the tables that [`crate::owner`] describes.

use crate::{
    addr::Addr,
    env::Env,
    maps::Settings,
    owner::{AddressOwner, OwnerBucket, OwnerWay, PrefixKey, hint},
};

impl AddressOwner {
    /// For an address that is most likely leased.
    #[inline(always)]
    pub(crate) fn of_local(env: &impl Env, settings: &Settings, address: Addr, v6: bool) -> Self {
        match Self::cached(env, settings, address.hi) {
            Self::STRANGER => Self::of(env, address, v6),
            owner => owner,
        }
    }

    /// False for nearly every address that the trie does not have, and for none that it has.
    #[inline(always)]
    pub(crate) fn is_hinted(env: &impl Env, address: Addr, v6: bool) -> bool {
        let hinted = |bit: u32| env.hints(bit / 64).is_some_and(|word| word.get() >> (bit % 64) & 1 != 0);
        hinted(hint::coarse(address, v6)) || (v6 && hinted(hint::fine(address)))
    }

    #[inline(always)]
    pub fn of(env: &impl Env, address: Addr, v6: bool) -> Self {
        if Self::is_hinted(env, address, v6) {
            Self(env.prefix(&PrefixKey::host(PrefixKey::SITE, address, v6)).unwrap_or(0))
        } else {
            Self::STRANGER
        }
    }

    /// `key` is the `hi` of a leased address, or comes from [`mac_key`] or [`vlan_key`].
    #[inline(always)]
    pub(crate) fn cached(env: &impl Env, settings: &Settings, key: u64) -> Self {
        let Some(bucket) = env.owners(OwnerBucket::index(key, settings.owner_buckets.get())) else {
            return Self::STRANGER;
        };
        for way in &bucket.0 {
            if way.key() == key {
                let value = way.value.get();
                // The way may have been given to another key between the two reads.
                return Self(if value >> 32 == OwnerWay::check(key) { value as u32 } else { 0 });
            }
        }
        Self::STRANGER
    }
}
