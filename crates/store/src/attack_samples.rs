//! An attack's sample: one pcap file, made of those in its routers' reports.

use std::collections::HashSet;

use glacis_model::rule::Direction;
use glacis_wire::problem::Problem;
use pcap_file::pcap::{PcapPacket, PcapReader, PcapWriter};

use crate::{Change, Db, Result, attack_privacy::Pools};

/// A file of this many bytes takes no more frames.
const FULL: usize = 512 << 10;

/// The frames of a pcap file of Ethernet.
pub(crate) struct Frames(Vec<PcapPacket<'static>>);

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
    pub(crate) fn retain(&mut self, keep: impl Fn(&[u8], u32) -> bool) {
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
pub(crate) fn without_neighbours(sample: Vec<u8>, direction: Direction, pools: &Pools) -> Vec<u8> {
    let Some(mut frames) = Frames::read(&sample).filter(|frames| !frames.0.is_empty()) else { return sample };
    pools.hide_in_sample(&mut frames, direction);
    frames.write().filter(|_| !frames.0.is_empty()).unwrap_or_default()
}

impl Db {
    /// A pcap file.
    pub async fn attack_sample(&mut self, id: &str) -> Result<Vec<u8>> {
        let find = "SELECT s.pcap, a.lease, a.direction FROM attack_samples s JOIN attacks a ON a.id = s.attack WHERE a.id = $1";
        let missing = || Problem::not_found("sample of attack", id);
        let row = self.row(sql!(find, id)).await?.ok_or_else(missing)?;
        let mut sample = row.get("pcap")?;
        // Earlier releases stored samples as they came.
        if row.get::<Option<String>>("lease")?.is_some() {
            sample = without_neighbours(sample, row.get("direction")?, &self.all_pools().await?);
        }
        Ok(Some(sample).filter(|sample| !sample.is_empty()).ok_or_else(missing)?)
    }
}

impl Change {
    /// Keeps an attack's first sample, and adds to it those of the reports in which a router has a new vector.
    pub(crate) async fn keep_sample(
        &mut self,
        attack: &str,
        sample: Vec<u8>,
        new_vector: bool,
    ) -> Result<()> {
        if sample.is_empty() {
            return Ok(());
        }
        let first = "INSERT INTO attack_samples VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        if self.run(sql!(first, attack, self.now, sample)).await? > 0 || !new_vector {
            return Ok(());
        }
        let kept = self
            .all(sql!("SELECT pcap FROM attack_samples WHERE attack = $1", attack), |row| row.get("pcap"));
        let kept: Vec<u8> = kept.await?.pop().unwrap_or_default();
        if kept.len() < FULL
            && let Some((mut frames, more)) = Frames::read(&kept).zip(Frames::read(&sample))
        {
            frames.add_new(more);
            let file = frames.write().unwrap_or(kept);
            self.run(sql!("UPDATE attack_samples SET pcap = $2 WHERE attack = $1", attack, file)).await?;
        }
        Ok(())
    }
}
