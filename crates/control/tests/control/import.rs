//! An import is all or nothing while other changes go on, and leaves nothing free that its file shows to be in use.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_control::{Authority, Control, RestoreOptions, Result};
use glacis_import::Hints;
use glacis_model::catalogue::Catalogue;
use glacis_store::{Actor, Location};
use glacis_wire::api::{
    address::{AddressState, SmtpState},
    import::{Import, Report},
    token::{NewToken, Role},
};
use ipnet::IpNet;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinHandle};

use crate::{
    backup::backup,
    database::Backend,
    rig::{Rig, parse, policy},
};

both!(
    other_changes_go_on_between_its_steps_and_take_nothing_of_it,
    it_is_completed_when_its_caller_leaves,
    a_backup_taken_halfway_restores_all_of_it,
    a_change_during_its_checks_is_never_overwritten,
    a_port_that_is_closed_meanwhile_closes_at_once_and_stays_so,
    a_busy_customer_cannot_keep_it_out,
);

const LEASES: u32 = 600;

fn address(number: u32) -> IpAddr {
    Ipv4Addr::new(198, 18, (number / 250) as u8, (number % 250) as u8 + 1).into()
}

/// Leases in the pools of the site `fra`.
fn many_leases() -> Value {
    let rows = (0..LEASES).flat_map(|number| {
        let machine = format!("m{number}");
        [
            json!({"site": "fra", "machine": machine, "sku": "1x-l40s", "customer": "acme", "address": address(number)}),
            json!({"machine": machine, "address": format!("2001:db8:1:{number:x}::")}),
        ]
    });
    json!({"rows": Vec::from_iter(rows)})
}

impl Rig {
    async fn with_fra(backend: Backend) -> Self {
        let rig = Self::new(backend).await;
        let pools = ["198.18.0.0/22", "2001:db8:1::/48"]
            .map(|pool| json!({"site": "fra", "country": "DE", "city": "Frankfurt", "pool": pool}));
        assert!(rig.import(parse(json!({"rows": pools}))).await.applied);
        rig
    }

    /// Also gives the count of the rows that are done.
    async fn begin_import(&self, import: Import) -> (JoinHandle<Result<Report>>, watch::Receiver<usize>) {
        let mut change = self.change().await;
        let token = change.create_token(&NewToken::of(Role::Operator)).await.unwrap().details;
        change.commit().await.unwrap();
        let authority = Authority { token, seen: None, reason: None, condition: None };
        let (control, (progress, done)) = (self.control.clone(), watch::channel(0));
        (
            tokio::spawn(
                async move { control.import(&authority, import, Catalogue::built_in(), progress).await },
            ),
            done,
        )
    }

    async fn import(&self, import: Import) -> Report {
        self.begin_import(import).await.0.await.unwrap().unwrap()
    }

    /// An import that has written its first leases.
    async fn halfway(&self) -> JoinHandle<Result<Report>> {
        let (importing, mut done) = self.begin_import(parse(many_leases())).await;
        while running_leases(&self.control).await == 0 {
            done.changed().await.unwrap();
        }
        importing
    }
}

async fn running_leases(control: &Control) -> u32 {
    control.glance().await.unwrap().count_running_leases("acme").await.unwrap() as u32
}

async fn other_changes_go_on_between_its_steps_and_take_nothing_of_it(backend: Backend) {
    let rig = Rig::with_fra(backend).await;
    let (importing, last) = (rig.halfway().await, address(LEASES - 1));

    let mut change = rig.change().await;
    assert!(change.count_running_leases("acme").await.unwrap() < LEASES.into(), "the import has ended");
    change.hold(last, "in the import's way").await.unwrap();
    assert!(change.commit().await.unwrap_err().to_string().contains("an import that is under way"));

    let (mut change, sku) = (rig.change().await, Catalogue::built_in().sku("1x-l40s").unwrap());
    change.create_machine(&parse(json!({"id": "own", "site": "fra", "sku": ""})), sku).await.unwrap();
    let lease = change.start_lease(&parse(json!({"machine": "own", "customer": "acme"}))).await.unwrap();
    change.commit().await.unwrap();
    assert!((0..LEASES).all(|number| address(number) != lease.ipv4[0]), "{lease:?}");

    assert!(importing.await.unwrap().unwrap().applied);
    assert_eq!(running_leases(&rig.control).await, LEASES + 1);
}

async fn it_is_completed_when_its_caller_leaves(backend: Backend) {
    let rig = Rig::with_fra(backend).await;
    rig.halfway().await.abort();
    // The next import waits for the first.
    let again = rig.import(parse(many_leases())).await;
    assert!(again.counts.values().all(|counts| counts.created + counts.changed == 0), "{again:?}");
    assert_eq!(running_leases(&rig.control).await, LEASES);
}

async fn a_backup_taken_halfway_restores_all_of_it(backend: Backend) {
    let (rig, elsewhere) = (Rig::with_fra(backend).await, Rig::new(backend).await);
    let _importing = rig.halfway().await;
    let mut pause = rig.control.change(Actor::system()).await.unwrap();
    assert!(pause.count_running_leases("acme").await.unwrap() < LEASES.into(), "the import has ended");
    let file = backup(&rig.location).await;
    drop(pause);

    let options = RestoreOptions { replace: true, latest: true, dry_run: false };
    Control::restore(&elsewhere.location, policy(), file.as_bytes(), options).await.unwrap();
    assert_eq!(running_leases(&elsewhere.control).await, LEASES);
}

/// Whichever of the two comes first, the other sees it.
async fn a_change_during_its_checks_is_never_overwritten(backend: Backend) {
    let (rig, last) = (Rig::with_fra(backend).await, address(LEASES - 1));
    let (importing, _) = rig.begin_import(parse(many_leases())).await;
    while rig.control.glance().await.unwrap().import_renewed_at().await.unwrap().is_none() {}
    let mut change = rig.change().await;
    let is_reserved = change.reserve(last, "a switch").await.is_ok() && change.commit().await.is_ok();

    let report = importing.await.unwrap().unwrap();
    assert_eq!(report.applied, !is_reserved, "{report:?}");
    assert_eq!(running_leases(&rig.control).await, if is_reserved { 0 } else { LEASES });
}

async fn a_port_that_is_closed_meanwhile_closes_at_once_and_stays_so(backend: Backend) {
    let rig = Rig::with_fra(backend).await;
    // Its address is higher than the others, so its step is the last.
    let (ip, mut import) = (IpAddr::from(rig.lease("n1").await.ipv4[0]), many_leases());
    import["rows"].as_array_mut().unwrap().push(json!({"address": ip, "smtp": "open"}));
    let (importing, mut done) = rig.begin_import(parse(import)).await;
    done.changed().await.unwrap();

    let mut change = rig.change().await;
    assert!(change.count_running_leases("acme").await.unwrap() < LEASES.into(), "the import has ended");
    change.decide_smtp(ip, &parse(json!({"open": false}))).await.unwrap();
    change.commit().await.unwrap();
    assert!(importing.await.unwrap().unwrap().applied);
    assert_eq!(rig.control.glance().await.unwrap().address(ip).await.unwrap().smtp.state, SmtpState::Closed);
}

async fn a_busy_customer_cannot_keep_it_out(backend: Backend) {
    let (rig, mut import) = (Rig::with_fra(backend).await, many_leases());
    rig.lease("n1").await;
    import["rows"][0]["records"] = json!(["www"]);
    let mut change = rig.change().await;
    let token =
        change.create_token(&parse(json!({"role": "customer", "customer": "acme"}))).await.unwrap().details;
    change.commit().await.unwrap();
    let (customer, importing) = (
        Authority { token, seen: None, reason: None, condition: None },
        rig.begin_import(parse(import)).await.0,
    );

    for number in (0..).take_while(|_| !importing.is_finished()) {
        let mut change = rig.control.change_by(&customer).await.unwrap();
        change
            .set_record("acme", &"other".parse().unwrap(), &parse(json!({"txt": [number.to_string()]})))
            .await
            .unwrap();
        if let Err(refusal) = change.commit().await {
            assert!(refusal.to_string().contains("an import that is under way"));
        }
    }
    assert!(importing.await.unwrap().unwrap().applied);
}

#[test]
fn the_next_start_completes_it_after_a_crash() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    // Dropping the runtime stops every task wherever it is.
    let rig = runtime().block_on(async {
        let rig = Rig::with_fra(Backend::Sqlite).await;
        drop(rig.halfway().await);
        assert!(running_leases(&rig.control).await < LEASES, "the import has ended");
        rig
    });
    let location: Location = rig.location.clone();
    runtime().block_on(async {
        let (_folder, control) = (rig.into_folder(), Control::open(&location, policy()).await.unwrap());
        assert_eq!(running_leases(&control).await, LEASES);
    });
}

/// A file of one of the kinds, in which anything may be said of these networks. Gives the addresses that it names too.
fn file_naming(random: &mut StdRng, networks: &[IpNet]) -> (String, Vec<IpAddr>) {
    let headers = [
        "IP Address,VRF,Status,Tenant,Parent,DNS name",
        "ip address,ip state,hostname,owner,device",
        "Start address,End address,VRF,Status,Tenant",
        "Prefix,VRF,Status,Tenant",
        "$ORIGIN arpa.",
    ];
    let kind = random.random_range(0..headers.len());
    let (mut lines, mut named) = (vec![headers[kind].to_owned()], Vec::new());
    for net in networks {
        let mut any = |words: &[&'static str]| *words.choose(random).unwrap();
        let status = any(&["Active", "Reserved", "Deprecated", "DHCP", ""]);
        let (vrf, tenant, device) =
            (any(&["Global", "", "mgmt"]), any(&["", "Birch Labs"]), any(&["", "", "core switch"]));
        let (name, record) = (any(&["a.example.org", "*.example.org", "gw1"]), any(&["PTR", "CNAME"]));
        let (address, first, last) = (net.addr(), net.network(), net.broadcast());
        let suffix = if address.is_ipv4() { "in-addr" } else { "ip6" };
        lines.push(match kind {
            0 => format!("{net},{vrf},{status},{tenant},{device},{name}"),
            1 => format!("{address},{status},{name},{tenant},{device}"),
            2 => format!("{first},{last},{vrf},{status},{tenant}"),
            3 => format!("{},{vrf},{status},{tenant}", net.trunc()),
            _ => format!("{}.{suffix} {record} {name}.", glacis_model::net::reversed_labels(address.into())),
        });
        named.extend(if matches!(kind, 2 | 3) { vec![first, address, last] } else { vec![address] });
    }
    (lines.join("\n"), named)
}

#[tokio::test]
async fn no_address_that_a_file_names_is_free_afterwards() {
    let (rig, mut random) = (Rig::new(Backend::Sqlite).await, StdRng::seed_from_u64(15));
    for case in 1..=60_u8 {
        let pools = [format!("198.18.{case}.0/24"), format!("2001:db8:{case:x}::/56")];
        let rows = pools.map(|pool| json!({"site": "ams", "pool": pool}));
        assert!(rig.import(parse(json!({"rows": rows}))).await.applied);
        let networks = Vec::from_iter((0..random.random_range(1..10)).map(|_| {
            let host: u8 = random.random();
            if random.random() {
                return IpNet::new_assert(
                    Ipv4Addr::new(198, 18, case, host).into(),
                    random.random_range(26..=32),
                );
            }
            let address = Ipv6Addr::new(0x2001, 0xdb8, case.into(), host.into(), 0, 0, 0, 1);
            IpNet::new_assert(address.into(), *[60, 64, 124, 128].choose(&mut random).unwrap())
        }));
        let (file, named) = file_naming(&mut random, &networks);
        let hints = Hints { site: "ams".parse().ok(), ..Hints::default() };
        let parsed = glacis_import::read("file", file.as_bytes(), &hints);
        assert_eq!(parsed.faults, [], "{file}");
        let report = rig.import(parse(json!({"rows": parsed.rows}))).await;
        assert!(report.applied, "{file}\n{report:?}");
        for ip in named {
            let state = rig.control.glance().await.unwrap().address(ip).await.unwrap().state;
            assert_ne!(state, AddressState::Free, "{ip} after\n{file}\n{report:?}");
        }
    }
}
