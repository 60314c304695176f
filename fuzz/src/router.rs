//! A router in memory, for the targets that need one.

use glacis_filter::{Config, Engine, HostRun, MapSizes, Now, Outcome, Tables};
use glacis_lab::Packet;
use glacis_model::rule::{LeasePolicy, Limit, RuleState, TrafficClass};
use glacis_packet::{Captured, Role};
use glacis_wire::filter_state::{FilterEntry, LeaseState, Mode, Modes};
use ipnet::IpNet;
use jiff::Timestamp;
use serde_json::json;

use crate::site::{frame, lease, machine, site, stranger};

pub(crate) const MACHINES: u32 = 4;
/// Building a router takes as long as thousands of inputs do, so one serves this many.
const INPUTS_PER_ROUTER: u32 = 20_000;
/// No flow lasts this many milliseconds, so an input starts with next to nothing left of the one before it.
pub(crate) const BETWEEN_INPUTS: u64 = 4 * 3_600_000;

pub(crate) struct Router {
    pub engine: Engine,
    pub now: Now,
    inputs: u32,
}

impl Router {
    /// Machine 0 is under attack for good, 1 is bound to a VLAN, 2 is in monitor mode, and 3 has rules. Their ceilings
    /// are so low that a few packets meet them, and that the fast path skips no look-up.
    pub(crate) fn new() -> Self {
        let mut config = Config::offline("ams");
        (config.max_machines, config.shared_flows) = (MACHINES, Some(1 << 14));
        config.stand_down_seconds = u32::MAX;
        let now = Now { ms: 1_000_000, wall: Timestamp::UNIX_EPOCH };
        let tables = Tables::in_memory(MapSizes::new(&config, 1)).unwrap();
        let mut router = Self { engine: Engine::new(tables, &config, now), now, inputs: 0 };

        let mut desired = site(MACHINES);
        desired.put(FilterEntry::Lease(LeaseState { vlan: Some(1), ..lease(1) }));
        let modes = Modes { ddos: Some(Mode::Monitor), ..Modes::default() };
        desired.put(FilterEntry::Lease(LeaseState { modes, ..lease(2) }));
        let listed = [false, true].map(|v6| IpNet::from(stranger(2, v6)));
        let specs = [
            json!({"action": "drop", "prefixes": listed, "lengths": {"first": 0, "last": 90}}),
            json!({"action": "allow", "protocol": 17, "source_ports": {"first": 53, "last": 53}}),
            json!({"action": "drop", "direction": "outbound", "protocol": 47}),
        ];
        for (number, spec) in specs.into_iter().enumerate() {
            desired.put(FilterEntry::Rule(RuleState {
                id: format!("rule{number}"),
                lease: Some(lease(3).id),
                by_customer: false,
                spec: serde_json::from_value(spec).unwrap(),
                expires_at: None,
            }));
        }
        router.engine.apply(&desired, now).unwrap();
        router.flood();

        let limit = Limit { packets_per_second: Some(4), bits_per_second: None };
        let classes = [TrafficClass::Syn, TrafficClass::Tcp, TrafficClass::Amplifier, TrafficClass::Udp];
        for number in 0..MACHINES {
            let (lease, ceilings) = (lease(number).id, classes.map(|class| (class, limit)).into());
            desired.put(FilterEntry::Policy(LeasePolicy { lease, ceilings, ..LeasePolicy::default() }));
        }
        router.engine.apply(&desired, router.now).unwrap();
        router
    }

    /// Gives machine 0 the alarms and rules of a SYN flood and of an NTP reflection.
    fn flood(&mut self) {
        for number in 0..12_000 {
            let (from, to) = (stranger(number, false), (machine(0, false), number as u16).into());
            let reflection = Packet::udp((from, 123).into(), to, b"\xd7\0\x03\x2a\0\x06\0\x48");
            self.judge(Role::Uplink, &reflection);
            self.judge(Role::Uplink, &Packet::syn((from, 4000).into(), to));
            if number % 20 == 0 {
                self.wait(1);
            }
            if number % 2000 == 1999 {
                self.engine.tick(self.now).unwrap();
            }
        }
        assert_eq!(self.engine.attack_reports(self.now).len(), 1);
    }

    /// Makes the router ready for another input.
    pub(crate) fn start_input(&mut self) {
        if self.inputs == INPUTS_PER_ROUTER {
            *self = Self::new();
        }
        self.inputs += 1;
        self.wait(BETWEEN_INPUTS);
    }

    pub(crate) fn wait(&mut self, ms: u64) {
        self.now = self.now.plus(ms);
        self.engine.tables().hold_clock(self.now.ms);
    }

    pub(crate) fn judge(&mut self, role: Role, packet: &Packet) -> Outcome {
        let outcome = HostRun::judge(self.engine.tables(), role, &mut Captured::whole(&mut frame(packet)));
        outcome.sample.iter().for_each(|sample| self.engine.observe(sample));
        outcome
    }
}
