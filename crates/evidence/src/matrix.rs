//! How many NVLinks join each pair of GPUs.

use crate::facts::{Evidence, FarEnd, Gpu};

/// The link matrix: as `topo -m` printed it, or worked out from each link's far end.
#[derive(Clone, Copy)]
pub struct Matrix<'a>(pub &'a Evidence);

impl<'a> Matrix<'a> {
    /// Every two GPUs, the lower index first.
    pub(crate) fn pairs(self) -> impl Iterator<Item = (&'a Gpu, &'a Gpu)> {
        let gpus = &self.0.gpus;
        gpus.iter().enumerate().flat_map(|(at, a)| gpus[at + 1..].iter().map(move |b| (a, b)))
    }

    /// The links between `gpu` and each other GPU, if all are known.
    pub(crate) fn row(self, gpu: &Gpu) -> Option<Vec<u32>> {
        let others = self.0.gpus.iter().filter(|other| other.index != gpu.index);
        others.map(|other| self.links(gpu, other)).collect()
    }

    pub(crate) fn links(self, a: &Gpu, b: &Gpu) -> Option<u32> {
        let pair = self.0.pair(a.index, b.index);
        if let Some(links) = pair.and_then(|pair| pair.nvlinks) {
            return Some(links);
        }
        let p2p = pair.and_then(|pair| pair.p2p_nvlink);
        let ends = [Ends::of(a, b), Ends::of(b, a)];
        if ends.iter().flatten().any(|ends| ends.active == 0) {
            return Some(0);
        }
        let [a, b] = [ends[0]?, ends[1]?];
        if a.direct.max(b.direct) > 0 {
            return Some(a.direct.min(b.direct));
        }
        match (a.switch.min(b.switch), p2p) {
            // Two GPUs can each reach a switch that does not route between them.
            (_, Some(false)) => Some(0),
            (0, _) if a.unplaced.min(b.unplaced) > 0 => None,
            (0, _) if a.unplaced.min(b.switch).max(b.unplaced.min(a.switch)) > 0 => None,
            (0, Some(true)) => None,
            (links, _) => Some(links),
        }
    }

    /// The sets of GPUs that NVLink joins, directly or through each other, if every pair is known.
    pub fn groups(self) -> Option<Vec<Vec<u32>>> {
        if !self.0.is_complete() {
            return None;
        }
        let mut labels: Vec<u32> = self.0.gpus.iter().map(|gpu| gpu.index).collect();
        let position = |gpu: &Gpu| self.0.gpus.partition_point(|other| other.index < gpu.index);
        for (a, b) in self.pairs() {
            if self.links(a, b)? > 0 {
                let (keep, gone) = (labels[position(a)], labels[position(b)]);
                labels.iter_mut().filter(|label| **label == gone).for_each(|label| *label = keep);
            }
        }
        let labelled = labels.into_iter().zip(self.0.gpus.iter().map(|gpu| gpu.index));
        Some(crate::words::gather(labelled).into_iter().map(|(_, group)| group).collect())
    }
}

/// Where one GPU's active links lead.
#[derive(Clone, Copy)]
struct Ends {
    active: u32,
    direct: u32,
    switch: u32,
    unplaced: u32,
}

impl Ends {
    fn of(gpu: &Gpu, peer: &Gpu) -> Option<Self> {
        let links = gpu.active_links()?;
        let to = |end| links.clone().filter(|link| link.far_end == end).count() as u32;
        let active = links.clone().count() as u32;
        // Some drivers name no far end behind a switch, but still count the links that go to one.
        let named = to(Some(FarEnd::Switch));
        let counted = gpu.switch_links.unwrap_or(0).saturating_sub(named).min(to(None));
        let direct = to(Some(FarEnd::Gpu(peer.index)));
        Some(Self { active, direct, switch: named + counted, unplaced: to(None) - counted })
    }
}
