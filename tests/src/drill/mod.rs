//! Drills: a flood against a machine that is carrying real traffic, and real traffic with no flood.

mod arena;
mod attack;
mod calm;
mod captures;
mod connections;
mod dataset;
mod outcome;
mod routers;
mod scripted;
mod senders;
mod sides;
mod sockets;
mod witnesses;

use std::{
    fmt,
    net::IpAddr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread::{self, ScopedJoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use self::{
    arena::{Arena, PORT_MEGABITS},
    attack::Attack,
    connections::Connections,
    witnesses::Witnesses,
};
pub use self::{
    calm::{CALM, Calm, Quiet},
    outcome::Outcome,
    sides::{CASES, Case},
};
use crate::{Flood, Lease, cores, flood::Spread, wait_until};

/// The time in which customers are promised a mitigation. A drill waits no longer for one.
pub const PROMISE: Duration = Duration::from_secs(10);

/// A line for `[filter]`. A lab's maps are small unless its config mentions that key.
const DEFAULT_SIZE: &str = "# max_machines has its default.";

/// How much the flooded machine has to lose, and what protects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// A few connections and flows, of real sockets.
    Light,
    /// Those and 200,000 more connections, and some thousands on its neighbour, in maps of the default size.
    Heavy,
    /// As `Light`, with the daemon killed before the flood.
    NoDaemon,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Ipv4,
    Ipv6,
}

impl Family {
    pub const BOTH: &[Self] = &[Self::Ipv4, Self::Ipv6];

    fn of(self, lease: &Lease) -> IpAddr {
        lease.addresses()[self as usize]
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["v4", "v6"][*self as usize])
    }
}

impl Flood {
    pub fn families(&self) -> &'static [Family] {
        if self.spread == Spread::Subnet { &[Family::Ipv6] } else { Family::BOTH }
    }

    /// Whether one alarm's ceiling bounds it. What a flood over a pool brings its machines is below their ceilings,
    /// so only the daemon's rule stops that part.
    pub fn hits_one_machine(&self) -> bool {
        self.spread != Spread::Pool
    }

    /// Builds a lab, and floods a machine in it. This takes both cores of a small computer.
    pub fn drill(&'static self, family: Family, setting: Setting) -> Result<Outcome> {
        let mut arena = Arena::new(setting)?;
        if self.spread == Spread::Pool {
            arena.fill_pool()?;
        }
        let cores = cores::available()?;
        let (others, attackers) = cores.split_at(cores.len() - 1);
        ensure!(!others.is_empty(), "a drill needs two cores");
        if setting == Setting::NoDaemon {
            arena.lab.daemon.kill()?;
        } else {
            cores::keep_process_to(arena.lab.daemon.id()?, others)?;
        }
        // Or else the flood's core would be drawn into running the port's queue, download and all.
        arena.lab.router().switch_port.steer_to(others[0])?;
        // The flood's core runs the sender and the filter alone, so the flood has its full rate from its first packet.
        arena.flooded.steer_to(others[0])?;
        // On a thread of its own, which can be kept off the attacker's core for good.
        let run = || cores::keep_to(others).and_then(|()| self.run(&arena, family, setting, attackers));
        thread::scope(|scope| join(scope.spawn(run)))
    }

    fn run(
        &'static self,
        arena: &Arena,
        family: Family,
        setting: Setting,
        attackers_cores: &[usize],
    ) -> Result<Outcome> {
        let target = family.of(&arena.victim.lease);
        let ports = self.shapes[0][0].ports();
        let witnesses = &Witnesses::new(arena, target, ports)?;
        let mut connections =
            (setting == Setting::Heavy).then(|| Connections::open(arena, family, ports)).transpose()?;
        let attack = &Attack::new(arena, self, target, setting);
        let (stop, stop_visits) = (&AtomicBool::new(false), &AtomicBool::new(false));

        thread::scope(|scope| {
            let _on_any_exit = (Stop(stop), Stop(stop_visits));
            let steady =
                [Witnesses::download, Witnesses::exchange_datagrams, Witnesses::probe, Witnesses::serve]
                    .map(|witness| scope.spawn(move || witness(witnesses, stop)));
            let downloaded = || witnesses.downloaded.load(Relaxed);
            wait_until("the download to get going", || Ok(downloaded() > 5_000_000))?;

            let (start, before) = (Instant::now(), downloaded());
            let sender = scope.spawn(|| {
                cores::keep_to(attackers_cores)?;
                cores::take_priority()?;
                attack.send(stop)
            });
            let visits = scope.spawn(|| witnesses.visit(stop_visits));
            let shapes = attack.watch()?;
            let megabits = (downloaded() - before) as f64 * 8e-6 / start.elapsed().as_secs_f64();
            stop_visits.store(true, Relaxed);
            let woken = witnesses.wake_idle();
            let kept = connections.as_mut().map_or(Ok(()), Connections::exercise);
            ensure!(!sender.is_finished(), "the flood ended before the real traffic had been tried");
            let clients = join(visits)?;
            let explanation = arena.lab.explain(target)?.to_string();

            stop.store(true, Relaxed);
            join(sender)?;
            let reported = if setting == Setting::NoDaemon { Ok(()) } else { check_reports(arena, self) };
            let results = steady.into_iter().map(join).chain([woken, kept, reported]);
            Ok(Outcome {
                flood: self,
                family,
                allowed: attack.allowed,
                shapes,
                download: megabits / f64::from(PORT_MEGABITS),
                clients,
                faults: results.filter_map(Result::err).map(|fault| format!("{fault:#}")).collect(),
                lost: arena.lab.dropped()?,
                explanation,
            })
        })
    }
}

/// The victim must learn of the attack, and its neighbour have no alarm. An attack on a pool is the operator's.
fn check_reports(arena: &Arena, flood: &Flood) -> Result<()> {
    let Arena { lab, victim, neighbour, .. } = arena;
    if flood.spread == Spread::Pool {
        let reported = || Ok(lab.operator.get("/v1/attacks")?["items"][0].is_object());
        return wait_until("the attack to be reported", reported);
    }
    wait_until("the attack to be reported", || Ok(victim.attacks()? > 0))?;
    ensure!(lab.alarms(neighbour)? == 0, "the neighbour has an alarm");
    Ok(())
}

struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause))
}
