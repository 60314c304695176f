//! Reads the counts and flows of pinned maps of format 1, so that an upgrade loses neither.

use std::path::Path;

use glacis_packet::{
    cell::{Shared32, Shared64, Volume},
    flow::{Flow, tick},
};

use crate::{
    clock::Now,
    error::Error,
    kernel::{
        mapped_array::Cells,
        sizes::MapSizes,
        tables::{Tables, open_array},
    },
};

/// Format 1 had this many reasons to drop, which are the first of today's.
const REASONS: usize = 21;

#[repr(C)]
struct Settings {
    _clock_and_sizes: [Shared32; 7],
    has_site: Shared32,
    _peers: [Shared64; 2],
    flow_key: [Shared64; 5],
    instance: Shared64,
    cursor: [Shared64; 2],
}

#[repr(C)]
struct SlotRecord {
    state: Shared32,
    name: [Shared64; 6],
    dropped: [Shared64; REASONS],
    _rest: [Shared64; 35],
}

#[repr(C)]
struct CpuCounters {
    inbound: [Volume; 2],
    outbound: [Volume; 2],
    filtered: Volume,
    _detectors: [Shared32; 34],
    dropped: [Shared32; REASONS],
    _monitored: [Shared32; REASONS],
}

/// Each way has the tick at which it expires in its upper half, and below that 3 bits of state and 29 of tag.
#[repr(C)]
struct FlowBucket([Shared64; 8]);

crate::kernel::mapped_array::cells!(Settings, SlotRecord, CpuCounters, FlowBucket);

/// A copy in today's format, with the same slots.
pub(crate) fn read(folder: &Path, sizes: MapSizes) -> Result<Tables, Error> {
    fn open<T: Cells>(
        folder: &Path,
        name: &str,
        entries: u32,
    ) -> Result<impl std::ops::Deref<Target = [T]>, Error> {
        open_array::<T>((name, entries, size_of::<T>()), Some(folder))
    }
    let MapSizes { slots, own_buckets, cpus, .. } = sizes;
    // A bucket of format 1 had one way more than today's. The flows that do not fit go to the shared table.
    let tables = Tables::in_memory(MapSizes { shared_buckets: 1 << 20, ..sizes })?;
    let copy =
        |from: &[Shared64], to: &[Shared64]| from.iter().zip(to).for_each(|(from, to)| to.set(from.get()));

    let (old, new) = (open::<Settings>(folder, "SETTINGS", 1)?, tables.settings());
    new.has_site.set(old[0].has_site.get());
    new.set_key(old[0].flow_key.each_ref().map(Shared64::get), 0);
    new.instance.set(old[0].instance.get());
    copy(&old[0].cursor, &new.cursor);

    let (records, counters) = (
        open::<SlotRecord>(folder, "LEDGERS", slots)?,
        open::<CpuCounters>(folder, "TALLIES", slots * cpus)?,
    );
    let (flows, now) = (open::<FlowBucket>(folder, "FLOWS", slots * own_buckets)?, tick(Now::read().ms));
    for (slot, old) in records.iter().enumerate().filter(|(_, record)| record.state.get() != 0) {
        let new = &tables.records[slot];
        new.state.set(old.state.get());
        copy(&old.name, &new.name);
        copy(&old.dropped, &new.dropped);
        for index in (slot..counters.len()).step_by(slots as usize) {
            let (old, traffic, new) = (&counters[index], &tables.traffic[index], &tables.counters[index]);
            let volumes = old.inbound.iter().chain(&old.outbound).chain([&old.filtered]);
            for (from, to) in
                volumes.zip(traffic.inbound.iter().chain(&traffic.outbound).chain([&new.filtered]))
            {
                to.packets.set(from.packets.get());
                to.bytes.set(from.bytes.get());
            }
            old.dropped.iter().zip(&new.dropped).for_each(|(from, to)| to.set(from.get()));
        }
        let ways =
            flows[slot * own_buckets as usize..][..own_buckets as usize].iter().flat_map(|bucket| &bucket.0);
        for word in ways.map(Shared64::get).filter(|word| (word >> 32) as u32 > now) {
            tables.store_flow(slot as u32, Flow::from_short(word), now);
        }
    }
    Ok(tables)
}
