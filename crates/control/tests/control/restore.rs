//! A restore is never less safe than the backup, or than what came after it.

use std::net::IpAddr;

use glacis_control::{Control, RestoreOptions};
use glacis_store::{Contact, Feed};
use glacis_wire::{
    api::{
        Paging,
        address::{Address, AddressState, SmtpState},
        lease::Lease,
        token::{NewToken, Role},
    },
    counters::{CounterReport, LeaseCounters},
    feed::Cursor,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    backup::{backup, tables},
    database::Backend,
    rig::{Rig, parse, policy},
};

both!(
    what_was_closed_suspended_held_or_leased_since_stays_so,
    a_lease_runs_again_only_if_nobody_else_has_what_it_had,
    what_was_set_aside_in_a_later_pool_is_held_when_that_is_made_again,
    tokens_and_routers_outlast_any_number_of_restores,
    without_the_former_database_a_site_waits_for_the_operator,
    a_router_can_say_what_a_lost_database_had,
    a_lease_that_ended_while_suspended_comes_back_suspended,
    a_second_router_can_know_more_than_the_first,
    a_late_router_undoes_nothing_that_was_decided_after_the_loss,
);

/// Makes one change.
macro_rules! change {
    ($rig:expr, $($call:tt)*) => {{
        let mut change = $rig.change().await;
        let made = change.$($call)*.await.unwrap();
        change.commit().await.unwrap();
        made
    }};
}

fn ipv4(lease: &Lease) -> IpAddr {
    lease.ipv4[0].into()
}

impl Rig {
    /// Gives the differences, one to a line.
    async fn restore(&self, file: &str, dry_run: bool) -> String {
        let options = RestoreOptions { replace: true, latest: false, dry_run };
        Control::restore(&self.location, policy(), file.as_bytes(), options)
            .await
            .unwrap()
            .differences
            .join("\n")
    }

    async fn address(&self, ip: IpAddr) -> Address {
        self.control.read().await.unwrap().address(ip).await.unwrap()
    }

    async fn now_of(&self, lease: &Lease) -> Lease {
        self.control.read().await.unwrap().lease(&lease.id).await.unwrap()
    }

    async fn set_smtp(&self, lease: &Lease, open: bool) {
        change!(self, decide_smtp(ipv4(lease), &parse(json!({"open": open, "reason": "mail"}))));
    }

    /// A lease whose port 25 is open.
    async fn mail_server(&self, machine: &str) -> Lease {
        let lease = self.lease(machine).await;
        self.set_smtp(&lease, true).await;
        lease
    }

    /// What router `r1` would hand back, if it had all of the feed.
    async fn router_state(&self) -> Value {
        let lines =
            self.control.batch(Feed::Site("ams"), None).await.unwrap().next_lines().await.unwrap().unwrap();
        let lines = Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        let leases = lines.iter().map(|line| &line["put"]["lease"]).filter(|lease| lease.is_object());
        let leases = leases.map(|lease| {
            let suspended = lines.iter().any(|line| line["put"]["policy"]["lease"] == lease["id"]);
            let suspension = suspended.then_some("lost");
            json!({"id": lease["id"], "machine": lease["machine"], "addresses": lease["addresses"], "suspension": suspension})
        });
        json!({"router": "r1", "cursor": lines[0]["begin"]["cursor"], "leases": Vec::from_iter(leases)})
    }

    /// The addresses for which the routers are told to open port 25.
    async fn open_ports(&self) -> Vec<IpAddr> {
        let state = self.router_state().await;
        let addresses = state["leases"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|lease| lease["addresses"].as_array().unwrap());
        let open = addresses.filter(|address| address["smtp_open"] == true);
        let mut open =
            Vec::from_iter(open.map(|address| parse::<ipnet::IpNet>(address["prefix"].clone()).addr()));
        open.sort();
        open
    }

    async fn holders(&self, ip: IpAddr) -> Vec<(String, bool)> {
        let (mut db, all) = (self.control.read().await.unwrap(), Paging { cursor: None, limit: None });
        let holders = glacis_control::holders(&mut db, ip, &parse(json!({})), &all).await.unwrap().items;
        holders.into_iter().map(|holder| (holder.lease, holder.until.is_none())).collect()
    }

    async fn count(&self, lease: &Lease, bytes: u64) -> u64 {
        let mut counters = LeaseCounters { lease: lease.id.clone(), ..LeaseCounters::default() };
        counters.ipv4.inbound.bytes = bytes;
        let report = CounterReport {
            router: "r1".into(),
            instance: "i".into(),
            at: Timestamp::now(),
            leases: vec![counters],
        };
        self.control.record_counters("ams", &report, report.at).await.unwrap();
        let always = parse(json!({"from": (report.at - jiff::SignedDuration::from_hours(1)).to_string()}));
        let mut db = self.control.read().await.unwrap();
        glacis_control::lease_traffic(&mut db, &self.now_of(lease).await, &always)
            .await
            .unwrap()
            .report
            .ipv4
            .in_bytes
    }
}

async fn what_was_closed_suspended_held_or_leased_since_stays_so(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (honest, spammer, closed) =
        (rig.mail_server("n1").await, rig.mail_server("n2").await, rig.lease("n3").await);
    change!(rig, set_site_modes("ams", parse(json!({"smtp": "monitor"}))));
    let file = backup(&rig.location).await;

    let (held, reserved) = ("203.0.113.13".parse().unwrap(), "203.0.113.14".parse().unwrap());
    rig.set_smtp(&spammer, false).await;
    rig.set_smtp(&closed, true).await;
    change!(rig, set_suspension(&spammer.id, Some(&"spam".parse().unwrap())));
    change!(rig, set_site_modes("ams", parse(json!({}))));
    change!(rig, hold(held, "listed"));
    change!(rig, reserve(reserved, "a switch"));
    let (later, key) = (rig.lease("n4").await, change!(rig, rotate_certificate_key()));

    let before = tables(&backup(&rig.location).await);
    let foreseen = rig.restore(&file, true).await;
    assert_eq!(tables(&backup(&rig.location).await), before);
    assert_eq!(rig.restore(&file, false).await, foreseen);
    for words in ["1 lease.start", "Port 25 stays closed for 203.0.113.2.", "is suspended: spam", &later.id] {
        assert!(foreseen.contains(words), "{words}: {foreseen}");
    }

    // A second restore has only what the first one kept to go by.
    for _ in 0..2 {
        assert_eq!(rig.open_ports().await, [ipv4(&honest)]);
        assert_eq!(rig.now_of(&spammer).await.suspension.unwrap().reason, "spam");
        for ip in [held, ipv4(&later), later.ipv6.unwrap().addr()] {
            assert_eq!(rig.address(ip).await.state, AddressState::Held, "{ip}");
        }
        assert_eq!(rig.address(reserved).await.state, AddressState::Reserved);
        assert_eq!(rig.holders(ipv4(&later)).await, [(later.id.clone(), false)]);
        assert_eq!(rig.holders(ipv4(&honest)).await, [(honest.id.clone(), true)]);
        let mut db = rig.control.read().await.unwrap();
        assert_eq!(db.site("ams").await.unwrap().modes.smtp, None);
        assert_eq!(json!(db.certificate_key().await.unwrap()), json!(key));
        drop(db);
        rig.restore(&file, false).await;
    }
    assert_eq!(ipv4(&rig.lease("n5").await).to_string(), "203.0.113.5");
}

async fn a_lease_runs_again_only_if_nobody_else_has_what_it_had(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (revived, replaced) = (rig.mail_server("n1").await, rig.lease("n2").await);
    assert_eq!(rig.count(&revived, 5000).await, 5000);
    let file = backup(&rig.location).await;
    change!(rig, end_lease(&revived.id));
    change!(rig, end_lease(&replaced.id));
    let ended_at = rig.now_of(&replaced).await.ended_at;
    change!(rig, create_customer(&parse(json!({"id": "rival"}))));
    change!(rig, start_lease(&parse(json!({"machine": "n2", "customer": "rival"}))));
    change!(rig, create_pool(&parse(json!({"site": "ams", "prefix": "198.51.100.0/30"}))));
    change!(rig, update_pool("203.0.113.0/28", &parse(json!({"draining": true}))));
    let in_later_pool = rig.lease("n3").await;

    let differences = rig.restore(&file, false).await;
    assert!(differences.contains("stays ended, because machine n2 went to lease"), "{differences}");
    assert_eq!(rig.now_of(&replaced).await.ended_at, ended_at);
    assert_eq!((rig.now_of(&revived).await.ended_at, rig.open_ports().await), (None, Vec::new()));
    assert_eq!(rig.now_of(&revived).await.suspension, None);
    assert_eq!(rig.holders(ipv4(&revived)).await, [(revived.id.clone(), false), (revived.id.clone(), true)]);
    assert_eq!(rig.count(&revived, 700).await, 5700, "the router counts from zero again");

    change!(rig, create_pool(&parse(json!({"site": "ams", "prefix": "198.51.100.0/30"}))));
    assert_eq!(rig.address(ipv4(&in_later_pool)).await.state, AddressState::Held);
}

async fn what_was_set_aside_in_a_later_pool_is_held_when_that_is_made_again(backend: Backend) {
    let (rig, pool) = (Rig::new(backend).await, parse(json!({"site": "ams", "prefix": "192.0.2.0/29"})));
    let (file, [held, reserved]) =
        (backup(&rig.location).await, [3, 4].map(|host| IpAddr::from([192, 0, 2, host])));
    change!(rig, create_pool(&pool));
    change!(rig, hold(held, "listed"));
    change!(rig, reserve(reserved, "switch"));
    assert!(
        rig.restore(&file, false).await.contains("192.0.2.4 will be held if its pool is made again: switch")
    );
    change!(rig, create_pool(&pool));
    for ip in [held, reserved] {
        assert_eq!(rig.address(ip).await.state, AddressState::Held);
    }
}

async fn tokens_and_routers_outlast_any_number_of_restores(backend: Backend) {
    let rig = Rig::new(backend).await;
    let older = backup(&rig.location).await;
    let leaked = change!(rig, create_token(&NewToken::of(Role::Provisioner))).details.id;
    let newer = backup(&rig.location).await;
    change!(rig, revoke_token(&leaked));
    let node = change!(rig, create_token(&parse(json!({"role": "node", "site": "ams"})))).details.id;
    let stranger = change!(rig, create_token(&NewToken::of(Role::Operator))).details.id;
    let contact = Contact { name: "r9", token_site: Some("ams"), version: None, applied: None };
    rig.control.acknowledge(Feed::Site("ams"), contact).await.unwrap();

    for file in [&older, &newer] {
        assert!(!rig.restore(file, false).await.contains("glacis site confirm"));
        let mut db = rig.control.read().await.unwrap();
        assert!(db.token(&leaked).await.unwrap().revoked_at.is_some());
        assert!(db.token(&node).await.unwrap().works_at(Timestamp::now()));
        assert!(db.find_token(&stranger).await.unwrap().is_none());
        assert_eq!(db.bare_node("filter:ams:r9").await.unwrap().number, 0);
    }
}

async fn without_the_former_database_a_site_waits_for_the_operator(backend: Backend) {
    let (lost, rig) = (Rig::new(backend).await, Rig::new(backend).await);
    let (honest, spammer) = (lost.mail_server("n1").await, lost.mail_server("n2").await);
    let file = backup(&lost.location).await;
    // The second time, the former database is the backup's own, and knows no more than it.
    for _ in 0..2 {
        let differences = rig.restore(&file, false).await;
        assert!(
            differences.contains("glacis site confirm ams") && differences.contains("for 2 addresses"),
            "{differences}"
        );
        assert_eq!(
            (rig.open_ports().await, rig.address(ipv4(&honest)).await.smtp.state),
            (Vec::new(), SmtpState::Requested)
        );
        let refusal = rig.change().await.add_address(&honest.id, None).await.unwrap_err().to_string();
        assert!(refusal.contains("glacis site confirm ams"), "{refusal}");
    }
    rig.set_smtp(&spammer, false).await;
    change!(rig, confirm_site("ams"));
    assert_eq!(rig.open_ports().await, [ipv4(&honest)]);
    assert_eq!(rig.address(ipv4(&honest)).await.smtp.reason.as_deref(), Some("mail"));
    change!(rig, add_address(&honest.id, None));
}

async fn a_router_can_say_what_a_lost_database_had(backend: Backend) {
    let (lost, rig) = (Rig::new(backend).await, Rig::new(backend).await);
    let honest = lost.mail_server("n1").await;
    let behind = lost.router_state().await;
    let (spammer, replaced) = (lost.mail_server("n2").await, lost.lease("n3").await);
    let file = backup(&lost.location).await;
    lost.set_smtp(&spammer, false).await;
    change!(lost, set_suspension(&spammer.id, Some(&"spam".parse().unwrap())));
    change!(lost, end_lease(&replaced.id));
    let later = change!(lost, start_lease(&parse(json!({"machine": "n3", "customer": "acme"}))));
    let state = lost.router_state().await;

    let mut forged = behind.clone();
    forged["cursor"] = json!(Cursor { epoch: 1, number: u32::MAX.into() });
    assert_eq!(change!(lost, take_back_state("ams", parse(forged))), [""; 0], "nothing was lost there");

    let of_an_empty_database = rig.router_state().await;
    rig.restore(&file, false).await;
    for useless in [behind, of_an_empty_database] {
        change!(rig, take_back_state("ams", parse(useless)));
        assert_eq!(rig.control.read().await.unwrap().unconfirmed_sites().await.unwrap(), ["ams"]);
    }
    for _ in 0..2 {
        change!(rig, take_back_state("ams", parse(state.clone())));
        assert_eq!(rig.open_ports().await, [ipv4(&honest)]);
        assert!(
            rig.now_of(&honest).await.suspension.is_none() && rig.now_of(&spammer).await.suspension.is_some()
        );
        assert!(rig.now_of(&replaced).await.suspension.unwrap().reason.contains("machine n3 went to"));
        assert_eq!(rig.address(ipv4(&later)).await.state, AddressState::Held);
    }
    assert_eq!(ipv4(&rig.lease("n4").await).to_string(), "203.0.113.5");
}

async fn a_lease_that_ended_while_suspended_comes_back_suspended(backend: Backend) {
    let rig = Rig::new(backend).await;
    let spammer = rig.lease("n1").await;
    let file = backup(&rig.location).await;
    change!(rig, set_suspension(&spammer.id, Some(&"spam".parse().unwrap())));
    change!(rig, end_lease(&spammer.id));
    rig.restore(&file, false).await;
    assert_eq!(rig.now_of(&spammer).await.suspension.unwrap().reason, "spam");
}

async fn a_second_router_can_know_more_than_the_first(backend: Backend) {
    let (lost, rig) = (Rig::new(backend).await, Rig::new(backend).await);
    let (spammer, ended) = (lost.mail_server("n1").await, lost.lease("n2").await);
    let (file, first) = (backup(&lost.location).await, lost.router_state().await);
    lost.set_smtp(&spammer, false).await;
    change!(lost, end_lease(&ended.id));
    let pool = parse(json!({"site": "ams", "prefix": "198.51.100.0/30"}));
    change!(lost, create_pool(&pool));
    change!(lost, update_pool("203.0.113.0/28", &parse(json!({"draining": true}))));
    let in_lost_pool = lost.lease("n3").await;

    rig.restore(&file, false).await;
    change!(rig, take_back_state("ams", parse(first)));
    assert_eq!(rig.open_ports().await, [ipv4(&spammer)]);
    let second = lost.router_state().await;
    change!(rig, take_back_state("ams", parse(second)));
    assert_eq!(rig.open_ports().await, Vec::<IpAddr>::new());
    assert!(rig.now_of(&ended).await.suspension.unwrap().reason.contains("had ended"));
    change!(rig, create_pool(&pool));
    assert_eq!(rig.address(ipv4(&in_lost_pool)).await.state, AddressState::Held);
}

async fn a_late_router_undoes_nothing_that_was_decided_after_the_loss(backend: Backend) {
    let (lost, rig) = (Rig::new(backend).await, Rig::new(backend).await);
    let (resumed, ended) = (lost.lease("n1").await, lost.lease("n2").await);
    let of_an_earlier_epoch = lost.router_state().await;
    lost.restore(&backup(&lost.location).await, false).await;
    lost.set_smtp(&resumed, true).await;
    change!(lost, set_suspension(&resumed.id, Some(&"unpaid".parse().unwrap())));
    let (file, state) = (backup(&lost.location).await, lost.router_state().await);

    rig.restore(&file, false).await;
    change!(rig, take_back_state("ams", parse(of_an_earlier_epoch)));
    assert_eq!(rig.control.read().await.unwrap().unconfirmed_sites().await.unwrap(), ["ams"]);
    change!(rig, set_suspension(&resumed.id, None));
    change!(rig, end_lease(&ended.id));
    assert_eq!(change!(rig, take_back_state("ams", parse(state))), [""; 0]);
    assert_eq!((rig.now_of(&resumed).await.suspension, rig.open_ports().await), (None, vec![ipv4(&resumed)]));
    assert_ne!(rig.address(ipv4(&ended)).await.state, AddressState::Held);
}
