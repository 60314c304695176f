//! An attack's sample: one pcap file, made of those in its routers' reports.

use std::collections::HashSet;

use glacis_model::rule::Direction;
use glacis_store::Db;
use glacis_wire::{api::attack::Attack, problem::Problem};
use pcap_file::pcap::{PcapPacket, PcapReader, PcapWriter};

use super::privacy::Pools;
use crate::{Change, Result};

/// A file of this many bytes takes no more frames.
const FULL: usize = 512 << 10;

/// The frames of a pcap file of Ethernet.
pub(super) struct Frames(Vec<PcapPacket<'static>>);

impl Frames {
    /// Reads as far as any damage. `None` for what is not a pcap file.
    fn read(file: &[u8]) -> Option<Self> {
        let (mut reader, mut frames) = (PcapReader::with_capacity(file, file.len()).ok()?, Vec::new());
        while let Some(Ok(frame)) = reader.next_packet() {
            frames.push(frame.into_owned());
        }
        Some(Self(frames))
    }

    fn write(&self) -> Option<Vec<u8>> {
        let mut writer = PcapWriter::new(Vec::new()).ok()?;
        self.0.iter().try_for_each(|frame| writer.write_packet(frame).map(drop)).ok()?;
        Some(writer.into_inner())
    }

    /// Keeps the frames for which `keep` is true, given the captured bytes and the length on the wire.
    pub(super) fn retain(&mut self, keep: impl Fn(&[u8], u32) -> bool) {
        self.0.retain(|frame| keep(frame.data(), frame.orig_len()));
    }

    /// A router sends its earlier frames again with each report, at times that drift, so the bytes tell which are new.
    fn add_new(&mut self, mut others: Self) {
        let known: HashSet<&[u8]> = self.0.iter().map(PcapPacket::data).collect();
        others.retain(|bytes, _| !known.contains(bytes));
        self.0.append(&mut others.0);
        self.0.sort_by_key(PcapPacket::timestamp);
    }
}

/// A sample without the frames that have their far end in `pools`. It is empty if no other was there.
pub(super) fn without_neighbours(sample: Vec<u8>, direction: Direction, pools: &Pools) -> Vec<u8> {
    let Some(mut frames) = Frames::read(&sample).filter(|frames| !frames.0.is_empty()) else { return sample };
    pools.hide_in_sample(&mut frames, direction);
    frames.write().filter(|_| !frames.0.is_empty()).unwrap_or_default()
}

/// A pcap file.
pub async fn attack_sample(db: &mut Db, attack: &Attack) -> Result<Vec<u8>> {
    let mut sample = db.stored_sample(&attack.id).await?.unwrap_or_default();
    // Earlier releases stored samples as they came.
    if attack.lease.is_some() {
        sample = without_neighbours(sample, attack.direction, &Pools::load(db).await?);
    }
    Ok(Some(sample)
        .filter(|sample| !sample.is_empty())
        .ok_or_else(|| Problem::not_found("sample of attack", &attack.id))?)
}

impl Change {
    /// Keeps an attack's first sample, and adds to it those of the reports in which a router has a new vector.
    pub(super) async fn keep_sample(
        &mut self,
        attack: &str,
        sample: Vec<u8>,
        new_vector: bool,
    ) -> Result<()> {
        if sample.is_empty() || self.insert_sample(attack, &sample).await? || !new_vector {
            return Ok(());
        }
        let kept = self.stored_sample(attack).await?.unwrap_or_default();
        if kept.len() < FULL
            && let Some((mut frames, more)) = Frames::read(&kept).zip(Frames::read(&sample))
        {
            frames.add_new(more);
            self.save_sample(attack, frames.write().unwrap_or(kept)).await?;
        }
        Ok(())
    }
}
