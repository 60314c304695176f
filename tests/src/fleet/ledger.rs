//! A billing system that never rests, and its record of what the API acknowledged.

use std::{
    collections::{HashMap, HashSet},
    net::Ipv4Addr,
    sync::{
        Mutex, MutexGuard, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::{Fleet, Operator};
use crate::{Lease, text};

/// Each writer has this many at each site, and all writers share the site's few addresses.
const MACHINES: usize = 4;
pub(super) const WRITERS: usize = 2;
const CUSTOMER: &str = "churn";
const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Ledger {
    operator: Operator,
    sites: Vec<String>,
    books: Mutex<Books>,
    /// Each write holds it shared, so whoever holds it alone sees books that are complete.
    gate: RwLock<()>,
}

#[derive(Default)]
struct Books {
    /// By machine: the leases that have begun, and whose end has not been asked for.
    running: HashMap<String, Running>,
    ended: HashSet<String>,
    ptrs: Vec<String>,
    /// By lease: the PTR of each that was running before the last backup.
    backed_up: HashMap<String, Option<String>>,
    pools: u32,
}

#[derive(Clone)]
struct Running {
    lease: Lease,
    site: usize,
    ptr: Option<String>,
}

impl Ledger {
    pub(super) fn new(fleet: &Fleet) -> Result<Self> {
        let (operator, sites) =
            (fleet.control.operator.clone(), fleet.sites.iter().map(|site| site.id.clone()));
        let ledger =
            Self { operator, sites: sites.collect(), books: Mutex::default(), gate: RwLock::default() };
        ledger.operator.0[0].create_customer(CUSTOMER)?;
        for site in &ledger.sites {
            for number in 0..MACHINES * WRITERS {
                ledger.operator.0[0].create_machine(&format!("{site}-{number}"), site, json!({}))?;
            }
        }
        Ok(ledger)
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts leases, names them and ends them, each time through either replica, until `stop`.
    pub(super) fn write(&self, writer: usize, seed: u64, stop: &AtomicBool) -> Result<()> {
        let mut random = StdRng::seed_from_u64(seed ^ (writer as u64 + 1) << 32);
        for step in (0_u64..).take_while(|_| !stop.load(Relaxed)) {
            let (replica, site) = (random.random_range(0..2), random.random_range(0..self.sites.len()));
            let machine =
                format!("{}-{}", self.sites[site], writer * MACHINES + random.random_range(0..MACHINES));
            let writing = self.gate.read();
            let running = self.books().running.get(&machine).cloned();
            match running {
                None => self.begin(replica, site, machine)?,
                Some(Running { lease, .. }) if random.random_bool(0.5) => {
                    self.books().running.remove(&machine);
                    self.operator.call(
                        replica,
                        "DELETE",
                        &format!("/v1/leases/{}", lease.id),
                        &Value::Null,
                    )?;
                    self.books().ended.insert(lease.id);
                }
                Some(running) => {
                    let name = format!("w{writer}-{step}.example.org");
                    let path = format!("/v1/addresses/{}/ptr", running.lease.address4());
                    self.operator.call(replica, "PUT", &path, &json!({"name": name}))?;
                    self.books().ptrs.push(name.clone());
                    self.books().running.insert(machine, Running { ptr: Some(name), ..running });
                }
            }
            drop(writing);
            thread::sleep(PAUSE);
        }
        Ok(())
    }

    fn begin(&self, replica: usize, site: usize, machine: String) -> Result<()> {
        let order = json!({"machine": machine, "customer": CUSTOMER});
        let mut reply = self.operator.insist(replica, "POST", "/v1/leases", &order)?;
        if reply.body["code"] == "pool_exhausted" {
            // Addresses that were given back wait for a router that is away.
            return Ok(());
        }
        if reply.body["code"] == "machine_leased" {
            // An earlier try worked, and its answer was lost.
            let path = format!("/v1/leases?machine={machine}");
            reply.body = self.operator.call(replica, "GET", &path, &Value::Null)?["items"][0].take();
        }
        let (lease, mut books) = (Lease::parse(&reply.body)?, self.books());
        ensure!(!books.ended.contains(&lease.id), "the lease {} came back after its end", lease.id);
        for Running { lease: other, .. } in books.running.values() {
            ensure!(
                other.ipv4 != lease.ipv4 && other.ipv6 != lease.ipv6,
                "leased twice: {other:?}, {lease:?}"
            );
        }
        books.running.insert(machine, Running { lease, site, ptr: None });
        Ok(())
    }

    /// An address that was given back by a clock days ahead rests for those days, so each site gets a few more.
    pub(super) fn add_pools(&self) -> Result<()> {
        for site in &self.sites {
            self.books().pools += 1;
            let network =
                Ipv4Addr::from_bits(Ipv4Addr::new(198, 19, 0, 0).to_bits() + self.books().pools * 8);
            self.operator.call(
                0,
                "POST",
                "/v1/pools",
                &json!({"site": site, "prefix": format!("{network}/29")}),
            )?;
        }
        Ok(())
    }

    pub(super) fn note_backup(&self) {
        let (_alone, mut books) = (self.gate.write(), self.books());
        books.backed_up =
            books.running.values().map(|running| (running.lease.id.clone(), running.ptr.clone())).collect();
    }

    /// A restore may undo only what came after its backup, and must hold the addresses of the leases that it undoes.
    /// Then this does what an operator would: it makes those changes again, and lifts the holds.
    pub(super) fn across_restore(&self, restore: impl FnOnce() -> Result<()>) -> Result<()> {
        let (_alone, mut books) = (self.gate.write(), self.books());
        restore()?;
        let call = |method, path: String, body| self.operator.call(0, method, &path, &body);
        let restored = self.list(&format!("/v1/leases?customer={CUSTOMER}"))?;
        let restored = restored.iter().map(Lease::parse).collect::<Result<Vec<_>>>()?;
        for (machine, Running { lease, ptr, .. }) in books.running.clone() {
            let (ip, earlier) = (lease.address4(), books.backed_up.get(&lease.id));
            let address = call("GET", format!("/v1/addresses/{ip}"), Value::Null)?;
            if !restored.contains(&lease) {
                ensure!(earlier.is_none(), "the restore lost {lease:?}, which is older than its backup");
                ensure!(address["state"] == "held", "the restore left {ip} to be leased twice: {address}");
                books.running.remove(&machine);
            } else if let Some(name) = ptr.as_ref().filter(|name| address["ptr"] != **name) {
                ensure!(earlier != Some(&ptr), "the restore lost {name}, which is older than its backup");
                call("PUT", format!("/v1/addresses/{ip}/ptr"), json!({"name": name}))?;
            }
        }
        for lease in restored.iter().filter(|lease| books.ended.contains(&lease.id)) {
            call("DELETE", format!("/v1/leases/{}", lease.id), Value::Null)?;
        }
        for held in self.list("/v1/addresses?state=held")? {
            call("DELETE", format!("/v1/addresses/{}/hold", text(&held["address"])?), Value::Null)?;
        }
        Ok(())
    }

    /// Checks that the API and every node have all that was acknowledged, and tells how many writes that is.
    pub(super) fn audit(&self, fleet: &Fleet) -> Result<usize> {
        let books = self.books();
        let mut expected: Vec<&str> = books.running.values().map(|running| &*running.lease.id).collect();
        let running = self.list(&format!("/v1/leases?customer={CUSTOMER}"))?;
        let found = running.iter().map(|lease| text(&lease["id"])).collect::<Result<Vec<_>>>()?;
        expected.sort_unstable();
        ensure!(found == expected, "the API has the leases {found:?}, and acknowledged {expected:?}");

        let (ends, names) =
            (self.list("/v1/events?action=lease.end")?, self.list("/v1/events?action=ptr.set")?);
        let log = ends
            .iter()
            .map(|entry| &entry["subject"])
            .chain(names.iter().map(|entry| &entry["detail"]["name"]));
        let log: HashSet<_> = log.filter_map(Value::as_str).collect();
        for name in books.ended.iter().chain(&books.ptrs) {
            ensure!(log.contains(&**name), "{name} was acknowledged, and is not in the audit log");
        }
        for Running { lease, site, ptr } in books.running.values() {
            ensure!(self.operator.0[0].lease(&lease.id)? == *lease, "{lease:?} has changed");
            let address = lease.address4();
            let default = format!("{}.{}", address.to_string().replace('.', "-"), crate::DOMAIN);
            for node in &fleet.nodes {
                let answer = node.dig.ask(&format!("-x {address}"))?;
                let name = ptr.as_ref().unwrap_or(&default);
                ensure!(
                    answer.data == [format!("{name}.")],
                    "the PTR of {address} is {name}, not {answer:?}"
                );
                if node.site == *site {
                    let explained = node.daemon.run(&format!("explain {address} --json"))?.success()?;
                    ensure!(explained.contains(&lease.id), "a filter lacks {lease:?}: {explained}");
                }
            }
        }
        Ok(books.running.len() + books.ended.len() * 2 + books.ptrs.len())
    }

    fn list(&self, path: &str) -> Result<Vec<Value>> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let mut page = self.operator.0[1].get(&format!("{path}&limit=1000{cursor}"))?;
            items.append(page["items"].as_array_mut().context("a list has items")?);
            let Some(next) = page["next_cursor"].as_str() else { return Ok(items) };
            cursor = format!("&cursor={next}");
        }
    }
}
