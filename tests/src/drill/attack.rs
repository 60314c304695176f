//! Sending a flood, and watching what the filter makes of it.

use std::{
    net::IpAddr,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{
    PROMISE,
    arena::Arena,
    outcome::{Shape, Window},
};
use crate::{DEADLINE, Flood, Pace, XdpCounts, flood::Stream, text};

/// The least time for which a mitigation is watched.
const WATCH: Duration = Duration::from_secs(1);

pub(super) struct Attack<'a> {
    arena: &'a Arena,
    flood: &'static Flood,
    target: IpAddr,
    shapes: Vec<Vec<Stream>>,
    /// The index of the shape being sent.
    shape: AtomicUsize,
}

impl<'a> Attack<'a> {
    pub(super) fn new(arena: &'a Arena, flood: &'static Flood, target: IpAddr) -> Self {
        let stream = |&vector| Stream::new(flood, vector, &arena.attacker.ethernet, target);
        let shapes = flood.shapes.iter().map(|vectors| vectors.iter().map(stream).collect()).collect();
        Self { arena, flood, target, shapes, shape: AtomicUsize::new(0) }
    }

    /// Sends until `stop` is set, or for the lab's deadline at most.
    pub(super) fn send(&self, stop: &AtomicBool) -> Result<()> {
        let mut frames = (0..).take_while(|_| !stop.load(Relaxed)).map(|number: u64| {
            let streams = &self.shapes[self.shape.load(Relaxed)];
            streams[number as usize % streams.len()].frame(number / streams.len() as u64)
        });
        let pace = |duration| Pace { packets_per_second: self.flood.packets_per_second, duration };
        let Some(pulse) = self.flood.pulse else {
            return self.arena.attacker.flood(pace(DEADLINE), frames).map(drop);
        };
        for _ in (0..DEADLINE.as_secs()).take_while(|_| !stop.load(Relaxed)) {
            self.arena.attacker.flood(pace(pulse), &mut frames)?;
            thread::sleep(Duration::from_secs(1) - pulse);
        }
        Ok(())
    }

    /// Takes the flood, which began at `began`, through its shapes.
    pub(super) fn watch(&self, began: Timestamp) -> Result<Vec<Shape>> {
        let shape = |index| {
            let began = if index == 0 { began } else { Timestamp::now() };
            self.shape.store(index, Relaxed);
            let start = Instant::now();
            let (mitigated_in, mark) = self.wait_for_mitigation(began)?;
            thread::sleep(self.flood.shape_lasts.saturating_sub(start.elapsed()).max(WATCH));
            Ok(Shape { mitigated_in, afterwards: mark.until(self.mark()?) })
        };
        (0..self.shapes.len()).map(shape).collect()
    }

    /// Waits until little enough passes and the detector has acted. Also returns the counts at that moment.
    fn wait_for_mitigation(&self, began: Timestamp) -> Result<(Option<Duration>, Mark)> {
        let first = self.mark()?;
        let mut last = first;
        while last.at - first.at < PROMISE {
            thread::sleep(Duration::from_millis(100));
            let mark = self.mark()?;
            if last.until(mark).is_mitigated(self.flood)
                && let Some(acted) = self.last_action()?.filter(|&acted| acted >= began)
            {
                // With a ceiling, the detector may have acted only since the mark.
                let mark = if self.flood.ceiling.is_some() { self.mark()? } else { mark };
                return Ok((Some(acted.duration_since(began).unsigned_abs()), mark));
            }
            last = mark;
        }
        Ok((None, last))
    }

    /// When the newest alarm or rule on the target entered the kernel.
    fn last_action(&self) -> Result<Option<Timestamp>> {
        let explanation = self.arena.lab.explain(self.target)?;
        let actions =
            ["alarms", "rules"].into_iter().filter_map(|list| explanation[list].as_array()).flatten();
        let times: Result<Vec<Timestamp>> = actions
            .map(|action| Ok(text(action.get("since").unwrap_or(&action["installed_at"]))?.parse()?))
            .collect();
        Ok(times.with_context(|| format!("glacis explain said {explanation}"))?.into_iter().max())
    }

    fn mark(&self) -> Result<Mark> {
        let asked = Instant::now();
        Ok(Mark { counts: self.arena.flooded.xdp_counts()?, asked, at: Instant::now() })
    }
}

/// The flooded uplink's counts, read at some time between `asked` and `at`.
#[derive(Clone, Copy)]
struct Mark {
    counts: XdpCounts,
    asked: Instant,
    at: Instant,
}

impl Mark {
    fn until(self, later: Self) -> Window {
        let offered = later.counts.seen - self.counts.seen;
        let passed = offered.saturating_sub(later.counts.dropped - self.counts.dropped);
        Window { offered, passed, seconds: (later.at - self.asked).as_secs_f64() }
    }
}
