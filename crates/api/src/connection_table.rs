//! Who holds the open connections, and who loses one when there is no room for another.
//!
//! No address has a limit of its own, since a proxy brings every client from one. Instead, a new connection always gets
//! in, and takes the place of the oldest one of whoever holds the most.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use glacis_model::net::Unit;
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use prometheus_client::metrics::counter::Counter;
use tokio_util::sync::CancellationToken;
use tracing::warn;

/// For all listeners together. Each can buffer 64 KiB of a request's head.
const MAX_CONNECTIONS: u64 = 2048;
/// A token of staff can hold this many connections for each one of a customer's before it is the one to lose any.
const STAFF_SHARE: usize = 8;
const WARN_EVERY: Duration = Duration::from_secs(60);

/// Whom a connection counts against: the caller of its latest request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Holder {
    /// An IPv4 address or a /64 that has shown no valid token on this connection.
    Address(Unit),
    /// A customer or a machine, by its account.
    Tenant(String),
    /// An operator, a provisioner or a node, by its token.
    Staff(String),
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(unit) => write!(f, "{unit}, with no token"),
            Self::Tenant(account) | Self::Staff(account) => f.write_str(account),
        }
    }
}

#[derive(Default)]
struct Table {
    /// The means to close each connection, under its number. Numbers rise with time.
    by_holder: HashMap<Holder, BTreeMap<u64, CancellationToken>>,
    holders: HashMap<u64, Holder>,
    last_number: u64,
    warned_at: Option<Instant>,
}

impl Table {
    fn insert(&mut self, number: u64, holder: Holder, close: CancellationToken) {
        self.by_holder.entry(holder.clone()).or_default().insert(number, close);
        self.holders.insert(number, holder);
    }

    fn remove(&mut self, number: u64) -> Option<CancellationToken> {
        let holder = self.holders.remove(&number)?;
        let held = self.by_holder.get_mut(&holder)?;
        let close = held.remove(&number);
        if held.is_empty() {
            self.by_holder.remove(&holder);
        }
        close
    }

    /// Closes one connection, and tells whose it was and how many that holder had.
    fn evict(&mut self) -> Option<(Holder, usize)> {
        // Addresses are weighed together, or many with one connection each would push the customers out.
        let unknown = self.by_holder.iter().filter(|(holder, _)| matches!(holder, Holder::Address(_)));
        let unknown: usize = unknown.map(|(_, held)| held.len()).sum();
        let (holder, held) = self.by_holder.iter().max_by_key(|(holder, held)| {
            let weight = match holder {
                Holder::Address(_) => unknown,
                Holder::Tenant(_) => held.len(),
                Holder::Staff(_) => held.len() / STAFF_SHARE,
            };
            (weight, held.len(), held.keys().next().map(|oldest| !oldest))
        })?;
        let (evicted, oldest) = ((holder.clone(), held.len()), *held.keys().next()?);
        self.remove(oldest)?.cancel();
        Some(evicted)
    }
}

pub(crate) struct ConnectionTable {
    table: Mutex<Table>,
    capacity: usize,
    evictions: Counter,
}

/// One connection's entry, which goes when this is dropped. Each of its requests has it as an extension.
pub(crate) struct Connection {
    table: Arc<ConnectionTable>,
    number: u64,
    pub(crate) peer: IpAddr,
    /// Cancelled when the connection has lost its place.
    pub(crate) evicted: CancellationToken,
}

impl ConnectionTable {
    /// Also raises the process's limit of open files, and leaves half of it for all else.
    pub(crate) fn new(evictions: Counter) -> Arc<Self> {
        let files = getrlimit(RLIMIT_NOFILE).map_or(u64::MAX, |(soft, hard)| {
            let wanted = soft.max(hard.min(1 << 16));
            setrlimit(RLIMIT_NOFILE, wanted, hard).map_or(soft, |()| wanted)
        });
        Arc::new(Self {
            table: Mutex::default(),
            capacity: MAX_CONNECTIONS.min(files / 2) as usize,
            evictions,
        })
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn admit(self: &Arc<Self>, peer: IpAddr) -> Arc<Connection> {
        let mut table = self.lock();
        if table.holders.len() >= self.capacity
            && let Some((holder, count)) = table.evict()
        {
            self.evictions.inc();
            if table.warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
                table.warned_at = Some(Instant::now());
                warn!(
                    "all {} connections are in use; closing the oldest of the {count} from {holder}",
                    self.capacity
                );
            }
        }
        table.last_number += 1;
        let (number, evicted) = (table.last_number, CancellationToken::new());
        table.insert(number, Holder::Address(Unit::of(peer)), evicted.clone());
        Arc::new(Connection { table: self.clone(), number, peer: peer.to_canonical(), evicted })
    }
}

impl Connection {
    pub(crate) fn count_against(&self, holder: Holder) {
        let mut table = self.table.lock();
        if let Some(close) = table.remove(self.number) {
            table.insert(self.number, holder, close);
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.table.lock().remove(self.number);
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    /// Fills a table of 20 with these connections, opens `more` from as many addresses, and lists which were closed.
    fn evicted(holders: &[(Option<Holder>, usize)], more: u32) -> Vec<usize> {
        let table = Arc::new(ConnectionTable {
            table: Mutex::default(),
            capacity: 20,
            evictions: Counter::default(),
        });
        let mut open = Vec::new();
        for holder in holders.iter().flat_map(|(holder, count)| vec![holder; *count]) {
            let connection = table.admit(Ipv4Addr::LOCALHOST.into());
            holder.iter().for_each(|holder| connection.count_against(holder.clone()));
            open.push(connection);
        }
        let newcomers =
            Vec::from_iter((0..more).map(|number| table.admit(Ipv4Addr::from_bits(number).into())));
        assert!(!newcomers.last().unwrap().evicted.is_cancelled());
        (0..open.len()).filter(|index| open[*index].evicted.is_cancelled()).collect()
    }

    #[test]
    fn whoever_holds_the_most_loses_its_oldest() {
        let [acme, rival] = ["acme", "rival"].map(|name| Some(Holder::Tenant(name.to_owned())));
        let staff = Some(Holder::Staff("billing".to_owned()));
        assert_eq!(evicted(&[(acme.clone(), 2), (rival.clone(), 18)], 2), [2, 3]);
        assert_eq!(evicted(&[(staff.clone(), 15), (rival, 5)], 1), [15]);
        assert_eq!(evicted(&[(staff, 8), (acme, 3), (None, 9)], 1000), Vec::from_iter(11..20));
    }
}
