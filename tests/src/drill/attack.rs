//! Sending a flood, and watching what the filter makes of it.

use std::{
    net::IpAddr,
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use nix::time::{ClockId, clock_getres};

use super::{
    PROMISE, Setting,
    arena::Arena,
    outcome::{Shape, Window},
};
use crate::{
    DEADLINE, Flood, Pace, XdpCounts,
    flood::{Spread, Stream},
    text, wait_for,
};

/// The least time for which a mitigation is watched.
const WATCH: Duration = Duration::from_secs(1);
/// The target for an alarm, less the millisecond to which its time is rounded.
const STEP_ENDS_AFTER: Duration = Duration::from_millis(9);

pub(super) struct Attack<'a> {
    arena: &'a Arena,
    flood: &'static Flood,
    /// The address whose alarms and rules are timed.
    watched: IpAddr,
    shapes: Vec<Vec<Stream>>,
    /// The index of the shape being sent.
    shape: AtomicUsize,
    /// When each shape's first frame was made.
    began: Vec<OnceLock<Timestamp>>,
    /// The packets a second that may pass, or `None` for 1% of the flood.
    pub allowed: Option<u32>,
}

impl<'a> Attack<'a> {
    pub(super) fn new(arena: &'a Arena, flood: &'static Flood, target: IpAddr, setting: Setting) -> Self {
        let stream = |&vector| Stream::new(flood, vector, &arena.attacker.ethernet, target);
        let shapes = flood.shapes.iter().map(|vectors| vectors.iter().map(stream).collect()).collect();
        let began = flood.shapes.iter().map(|_| OnceLock::new()).collect();
        let ceilings =
            flood.shapes.iter().map(|vectors| vectors.iter().map(|vector| vector.alarm_ceiling()).sum());
        let allowed = if setting == Setting::NoDaemon { ceilings.max() } else { flood.ceiling };
        // A pool's alarm is at its free addresses. No machine gets as much of such a flood as its alarm's ceiling.
        let watched = if flood.spread == Spread::Pool { Arena::free_address(target) } else { target };
        Self { arena, flood, watched, shapes, shape: AtomicUsize::new(0), began, allowed }
    }

    /// Sends until `stop` is set, or for the lab's deadline at most.
    pub(super) fn send(&self, stop: &AtomicBool) -> Result<()> {
        let mut frames = (0..).take_while(|_| !stop.load(Relaxed)).map(|number: u64| {
            let shape = self.shape.load(Relaxed);
            self.began[shape].get_or_init(next_start);
            let streams = &self.shapes[shape];
            streams[number as usize % streams.len()].frame(number / streams.len() as u64)
        });
        // A paced sender would make up for this wait with a burst, if the wait came after its start.
        self.began[0].get_or_init(next_start);
        let pace = |duration| Pace { packets_per_second: self.flood.packets_per_second, duration };
        let Some(pulse) = self.flood.pulse else {
            return self.arena.attacker.flood(pace(DEADLINE), frames).map(drop);
        };
        for _ in (0..DEADLINE.as_secs()).take_while(|_| !stop.load(Relaxed)) {
            let start = Instant::now();
            self.arena
                .attacker
                .flood(pace(pulse), frames.by_ref().take_while(|_| start.elapsed() < pulse))?;
            thread::sleep(Duration::from_secs(1) - pulse);
        }
        Ok(())
    }

    /// Takes the flood through its shapes.
    pub(super) fn watch(&self) -> Result<Vec<Shape>> {
        let shape = |index: usize| {
            self.shape.store(index, Relaxed);
            let began = wait_for("the flood to begin", || Ok(self.began[index].get().copied()))?;
            let start = Instant::now();
            let (actions, mark) = self.wait_for_mitigation(began)?;
            thread::sleep(self.flood.shape_lasts.saturating_sub(start.elapsed()).max(WATCH));
            let afterwards = mark.until(self.mark()?);
            let Actions { alarm, rule } = actions;
            Ok(Shape { held_in: alarm, rule_in: rule, afterwards })
        };
        (0..self.shapes.len()).map(shape).collect()
    }

    /// Waits until there is an alarm, a rule if the flood must have one, and little enough passes. Also returns the
    /// counts at that moment.
    fn wait_for_mitigation(&self, began: Timestamp) -> Result<(Actions, Mark)> {
        let first = self.mark()?;
        let mut last = first;
        while last.at - first.at < PROMISE {
            thread::sleep(Duration::from_millis(100));
            let mark = self.mark()?;
            if last.until(mark).is_within(self.allowed) {
                let actions = self.actions_since(began)?;
                if actions.alarm.is_some() && (self.allowed.is_some() || actions.rule.is_some()) {
                    // With a ceiling, the alarm may have come only since the mark.
                    return Ok((actions, if self.allowed.is_some() { self.mark()? } else { mark }));
                }
            }
            last = mark;
        }
        Ok((Actions::default(), last))
    }

    fn actions_since(&self, began: Timestamp) -> Result<Actions> {
        let explanation = self.arena.lab.explain(self.watched)?;
        let newest = |list: &str, field: &str| -> Result<_> {
            let items = explanation[list].as_array().into_iter().flatten();
            let times = items.map(|item| Ok(text(&item[field])?.parse::<Timestamp>()?));
            let times = times
                .collect::<Result<Vec<_>>>()
                .with_context(|| format!("glacis explain said {explanation}"))?;
            Ok(times.into_iter().max())
        };
        // The kernel's clock moves in steps, so its alarm may be up to one step later than it says.
        let step = Duration::from(clock_getres(ClockId::CLOCK_MONOTONIC_COARSE)?);
        let after = |time: Timestamp| Duration::try_from(time.duration_since(began)).ok();
        let alarm = newest("alarms", "since")?.and_then(|since| after(since + step));
        let rule = newest("rules", "installed_at")?.and_then(after);
        Ok(Actions { alarm, rule })
    }

    fn mark(&self) -> Result<Mark> {
        let asked = Instant::now();
        Ok(Mark { counts: self.arena.flooded.xdp_counts()?, asked, at: Instant::now() })
    }
}

/// Waits for the moment at which a shape begins, and gives it.
///
/// An alarm's time is known only to one step of the kernel's clock. A step is made to end just within the target, so
/// that the bound which a drill finds is within the target whenever the alarm's true time is.
fn next_start() -> Timestamp {
    let coarse = || ClockId::CLOCK_MONOTONIC_COARSE.now().ok();
    let step =
        clock_getres(ClockId::CLOCK_MONOTONIC_COARSE).map_or(1, |step| Duration::from(step).as_nanos());
    let before = coarse();
    while coarse() == before {}
    let start = Instant::now() + Duration::from_nanos((step - STEP_ENDS_AFTER.as_nanos() % step) as u64);
    while Instant::now() < start {}
    Timestamp::now()
}

/// How long after a flood's first packet its newest alarm and its newest rule were in the kernel.
#[derive(Default)]
struct Actions {
    alarm: Option<Duration>,
    rule: Option<Duration>,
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
