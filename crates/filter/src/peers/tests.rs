//! Two routers on the loopback, whose site's secret is rotated.

use glacis_lab::{Ethernet, Mac, Packet};
use glacis_packet::{Captured, Role};
use glacis_wire::filter_state::{FilterEntry, FormerSalt, LeaseState, LeasedAddress, Modes, SiteState};

use super::*;
use crate::{Config, Desired, HostRun, MapSizes, Outcome, Tables};

const OLD: [u32; 4] = [1, 2, 3, 4];
const NEW: [u32; 4] = [5, 6, 7, 8];

struct Router {
    shared: Shared,
    address: SocketAddr,
    news: broadcast::Sender<Batch>,
}

impl Router {
    async fn start(name: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (mut config, address) = (Config::offline("ams"), listener.local_addr().unwrap());
        // The engine only counts its peers; `tell` is given the real address.
        (config.max_machines, config.shared_flows, config.peers) = (10, Some(1 << 14), vec![address]);
        let mut engine =
            Engine::new(Tables::in_memory(MapSizes::new(&config, 1)).unwrap(), &config, Now::read());
        engine.configure(&config, Now::read()).unwrap();
        let router = Self { shared: Shared::new(engine, name), address, news: broadcast::Sender::new(64) };
        router.take_state(OLD, None);
        tokio::spawn(listen(router.shared.clone(), name.to_owned(), listener));
        router
    }

    fn tell(&self, name: &str, peer: SocketAddr) {
        tokio::spawn(keep_telling(self.shared.clone(), name.to_owned(), peer, self.news.clone()));
    }

    fn take_state(&self, flow_salt: [u32; 4], former: Option<[u32; 4]>) {
        let (mut desired, now) = (Desired::default(), Now::read());
        let former_salt = former.map(|salt| FormerSalt { salt, rotated_at: now.wall });
        desired.put(FilterEntry::Site(SiteState { flow_salt, former_salt, ..SiteState::default() }));
        desired.put(FilterEntry::Pool { prefix: "198.18.0.0/24".parse().unwrap() });
        desired.put(FilterEntry::Lease(LeaseState {
            id: "l0".into(),
            machine: "n0".into(),
            port_gbps: 1,
            addresses: vec![LeasedAddress { prefix: "198.18.0.1/32".parse().unwrap(), smtp_open: false }],
            vlan: None,
            macs: Vec::new(),
            next_hop4: None,
            next_hop6: None,
            modes: Modes::default(),
        }));
        self.shared.engine().apply(&desired, now).unwrap();
    }

    /// Judges a datagram of the flow that has this port on the machine, and passes on what that has taught.
    fn judge(&self, role: Role, port: u16) -> Outcome {
        let (near, far) = (([198, 18, 0, 1], port).into(), ([100, 64, 0, 1], 4_000).into());
        let packet =
            if role == Role::Uplink { Packet::udp(far, near, b"!") } else { Packet::udp(near, far, b"?") };
        let mut frame = Ethernet::new(Mac([2; 6]), Mac([4; 6])).frame(&packet);
        let (engine, now) = (self.shared.engine(), Now::read());
        engine.tables.hold_clock(now.ms);
        let outcome = HostRun::judge(&engine.tables, role, &mut Captured::whole(&mut frame));
        let _ = self.news.send(Arc::new(engine.tell_updates(&outcome.updates, now)));
        outcome
    }

    fn knows(&self, port: u16) -> bool {
        self.judge(Role::Uplink, port).known
    }

    fn hears_a_peer(&self) -> bool {
        self.shared.engine().peer_loads.fresh_peers(Now::read().ms) > 0
    }
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(Duration::from_secs(30), wait).await.expect(what);
}

#[tokio::test]
async fn a_flow_that_returns_through_the_other_router_is_known_whichever_gets_the_new_secret_first() {
    const IDLE: u16 = 1_000;
    const EARLY: u16 = 1_001;
    const LATE: u16 = 1_002;
    const OPENED_BETWEEN: u16 = 1_003;
    const OPENED_AFTER: u16 = 1_004;
    for egress_is_first in [true, false] {
        let (egress, ingress) = (Router::start("a").await, Router::start("b").await);
        egress.tell("a", ingress.address);
        ingress.tell("b", egress.address);
        let all_known = |ports: &[u16]| ports.iter().all(|port| ingress.knows(*port));
        for port in [IDLE, EARLY, LATE] {
            egress.judge(Role::Customer, port);
        }
        until("the first flows", || all_known(&[IDLE, EARLY, LATE]) && ingress.hears_a_peer()).await;

        let (first, second) = if egress_is_first { (&egress, &ingress) } else { (&ingress, &egress) };
        first.take_state(NEW, Some(OLD));
        egress.judge(Role::Customer, EARLY);
        egress.judge(Role::Customer, OPENED_BETWEEN);
        until("the link's end", || !ingress.hears_a_peer() && !egress.hears_a_peer()).await;
        assert!(all_known(&[IDLE, EARLY, LATE]) && !ingress.knows(OPENED_BETWEEN));

        second.take_state(NEW, Some(OLD));
        until("the link's return", || ingress.hears_a_peer() && egress.hears_a_peer()).await;
        assert!(all_known(&[IDLE, EARLY, LATE, OPENED_BETWEEN]));
        for port in [EARLY, LATE, OPENED_AFTER] {
            egress.judge(Role::Customer, port);
        }
        until("a flow under the new secret", || ingress.knows(OPENED_AFTER)).await;
        assert!(all_known(&[IDLE, EARLY, LATE]));

        // Only what the machine has sent on since is under the new secret.
        ingress.shared.engine().tables.settings().end_rotation();
        assert!(all_known(&[EARLY, LATE, OPENED_AFTER]) && !ingress.knows(IDLE));
    }
}

#[tokio::test]
async fn a_router_with_the_new_secret_believes_nothing_under_the_old() {
    let router = Router::start("a").await;
    let old = router.shared.engine().site_secret().unwrap();
    let report_loads = async |channel: &mut Channel| {
        // The router may have hung up already.
        let _ = channel.send(&Message::Loads(Vec::new())).await;
    };
    let join = async |name: &str| {
        let stream = TcpStream::connect(router.address).await.unwrap();
        let mut channel = Channel::open(stream, &old, true).await.unwrap();
        channel.send(&Message::Hello { router: name.to_owned() }).await.unwrap();
        report_loads(&mut channel).await;
        channel
    };
    let mut open_before = join("b").await;
    until("the first report", || router.hears_a_peer()).await;

    router.take_state(NEW, Some(OLD));
    router.shared.engine().peer_loads = Default::default();
    report_loads(&mut open_before).await;
    for mut channel in [open_before, join("c").await] {
        assert!(channel.receive().await.is_err());
        // A report that was believed would be fresh at any time before it came.
        assert_eq!(router.shared.engine().peer_loads.fresh_peers(0), 0);
    }
}

#[tokio::test]
async fn a_router_with_the_new_secret_says_nothing_under_the_old() {
    let (router, listener) = (Router::start("a").await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let old = router.shared.engine().site_secret().unwrap();
    router.tell("a", listener.local_addr().unwrap());
    let accept = async || Channel::open(listener.accept().await.unwrap().0, &old, false).await.unwrap();
    let mut channel = accept().await;
    while !matches!(channel.receive().await.unwrap(), Some(Message::Loads(_))) {}

    router.take_state(NEW, Some(OLD));
    assert!(!router.judge(Role::Customer, 1_000).updates.is_empty());
    while let Ok(message) = channel.receive().await {
        assert!(matches!(message, Some(Message::Loads(_))), "{message:?}");
    }
    assert!(accept().await.receive().await.is_err());
}
