//! Puts the site's secret into the maps, as the keys of the flows' hash.
//!
//! The former key is honoured while the feed has it, and also until the flows that this router has learnt under it have
//! expired. The second condition outlasts the first only on a router that got the rotation late.

use glacis_packet::{keys::KeyWords, maps::Settings};
use glacis_wire::filter_state::SiteState;

use crate::{clock::Now, kernel::tables::Tables};

pub(crate) fn write(tables: &Tables, site: &SiteState, now: Now) {
    let settings = tables.settings();
    settings.set_key(flow_key(site.flow_salt), now.ms);
    match site.former_salt {
        // A router that has missed a whole rotation keeps the key that its own flows are under.
        Some(former) if settings.former_key_needed_until() <= now.ms => {
            settings.set_former_key(flow_key(former.salt), 0);
        }
        _ => forget_unneeded(tables, now),
    }
}

/// Ends a rotation, unless this router may still have flows under the former key.
pub(crate) fn forget_unneeded(tables: &Tables, now: Now) {
    let settings = tables.settings();
    if settings.is_rotating() && settings.former_key_needed_until() <= now.ms {
        settings.end_rotation();
    }
}

/// Has the `new` maps recognise the flows that they take over from the `old`, whichever key those are under.
pub(crate) fn inherit(new: &Tables, old: &Tables, now: Now) {
    let (ours, theirs) = (new.settings(), old.settings());
    let (key, needed_until) = if theirs.key().get() == ours.key().get() {
        (theirs.former_key().get(), theirs.former_key_needed_until())
    } else {
        (theirs.key().get(), Settings::last_expiry(now.ms))
    };
    if old.has_site() && needed_until > now.ms && ours.former_key_needed_until() <= now.ms {
        ours.set_former_key(key, needed_until);
    }
}

/// Stretches the salt with SplitMix64, so that every version makes the same key.
fn flow_key(salt: [u32; 4]) -> KeyWords {
    std::array::from_fn(|index| {
        salt.into_iter().fold(index as u64, |state, word| {
            let mut mixed = (state ^ u64::from(word)).wrapping_add(0x9e37_79b9_7f4a_7c15);
            mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
            mixed ^ mixed >> 31
        })
    })
}
