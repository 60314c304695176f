//! Who claims which prefix, and whose claim wins. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use glacis_packet::owner::AddressOwner;
use ipnet::IpNet;

/// In order of precedence: an address belongs to the first claimant with a prefix that contains it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Claimant {
    Lease(String),
    InfrastructureSmtp,
    Infrastructure,
    Reserved(IpNet),
    /// The next hops of this lease's machine.
    NextHops(String),
    Pool(IpNet),
    Bogons,
}

const FIRST_CLAIMANT: Claimant = Claimant::Lease(String::new());

#[derive(Default)]
pub(crate) struct Claims {
    /// In this order the prefixes inside a prefix follow it directly.
    by_prefix: BTreeMap<(IpNet, Claimant), AddressOwner>,
    by_claimant: HashMap<Claimant, Vec<(IpNet, AddressOwner)>>,
    /// The length of every prefix that has been claimed.
    lengths: BTreeSet<u8>,
    changed: BTreeSet<IpNet>,
}

impl Claims {
    /// Replaces all of one claimant's claims.
    pub(crate) fn set(
        &mut self,
        claimant: Claimant,
        claims: impl IntoIterator<Item = (IpNet, AddressOwner)>,
    ) {
        let claims: Vec<_> = claims.into_iter().map(|(prefix, owner)| (prefix.trunc(), owner)).collect();
        let before = self.by_claimant.remove(&claimant).unwrap_or_default();
        if before != claims {
            for (prefix, _) in before {
                self.by_prefix.remove(&(prefix, claimant.clone()));
                self.changed.insert(prefix);
            }
            for &(prefix, owner) in &claims {
                self.by_prefix.insert((prefix, claimant.clone()), owner);
                self.lengths.insert(prefix.prefix_len());
                self.changed.insert(prefix);
            }
        }
        if !claims.is_empty() {
            self.by_claimant.insert(claimant, claims);
        }
    }

    /// Each prefix whose entry in the trie may have changed since the last call, and what that entry must be.
    pub(crate) fn take_changes(&mut self) -> Vec<(IpNet, Option<AddressOwner>)> {
        let changed = std::mem::take(&mut self.changed);
        let inner = changed.iter().flat_map(|prefix| self.inside(*prefix));
        let affected: BTreeSet<IpNet> = changed.iter().copied().chain(inner).collect();
        affected.into_iter().map(|prefix| (prefix, self.entry(prefix))).collect()
    }

    /// The claimed prefixes that are longer than `prefix` and lie in it.
    fn inside(&self, prefix: IpNet) -> impl Iterator<Item = IpNet> {
        let first_half = IpNet::new(prefix.addr(), prefix.prefix_len() + 1).ok();
        let following =
            first_half.into_iter().flat_map(|first| self.by_prefix.range((first, FIRST_CLAIMANT)..));
        following.map(|((inner, _), _)| *inner).take_while(move |inner| prefix.contains(inner))
    }

    /// The trie goes by the longest match, so a prefix inside one of higher precedence must have no entry.
    fn entry(&self, prefix: IpNet) -> Option<AddressOwner> {
        let (claimant, owner) = self.best_claim(prefix)?;
        let wider = self.lengths.range(..prefix.prefix_len());
        let mut wider =
            wider.filter_map(|&length| self.best_claim(IpNet::new(prefix.addr(), length).ok()?.trunc()));
        (!wider.any(|(other, _)| other <= claimant)).then_some(owner)
    }

    fn best_claim(&self, prefix: IpNet) -> Option<(&Claimant, AddressOwner)> {
        let ((found, claimant), owner) = self.by_prefix.range((prefix, FIRST_CLAIMANT)..).next()?;
        (*found == prefix).then_some((claimant, *owner))
    }
}
