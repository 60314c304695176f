//! Looks up whose an address is, in the tables that [`crate::owner`] describes.

use crate::{
    addr::Addr,
    env::Env,
    global::Global,
    maps::Settings,
    owner::{AddressOwner, OwnerBucket, OwnerWay, PrefixKey},
};

impl AddressOwner {
    /// For an address that is most likely leased.
    #[inline(always)]
    pub(crate) fn of_local(env: &impl Env, global: &Global, address: Addr, v6: bool) -> Self {
        match Self::cached(env, &global.settings, address.hi) {
            Self::STRANGER => Self::of(env, global, address, v6),
            owner => owner,
        }
    }

    #[inline(always)]
    pub fn of(env: &impl Env, global: &Global, address: Addr, v6: bool) -> Self {
        if global.is_hinted(address, v6) {
            Self(env.prefix(&PrefixKey::host(PrefixKey::SITE, address, v6)).unwrap_or(0))
        } else {
            Self::STRANGER
        }
    }

    /// `key` is the `hi` of a leased address, or one of the other keys of [`crate::owner`].
    #[inline(always)]
    pub(crate) fn cached(env: &impl Env, settings: &Settings, key: u64) -> Self {
        let Some(bucket) = env.owners(OwnerBucket::index(key, settings.owner_buckets.get())) else {
            return Self::STRANGER;
        };
        for way in bucket.ways_for(key) {
            if way.key() == key {
                let value = way.value.get();
                // The way may have been given to another key between the two reads.
                return Self(if value >> 32 == OwnerWay::check(key) { value as u32 } else { 0 });
            }
        }
        Self::STRANGER
    }
}
