//! Tells one secondary of each zone that changes, until it answers (RFC 1996).
//!
//! Each round compares the serials with those that the secondary has acknowledged, so a start, a change and
//! a retry are all the same work.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use glacis_tsig::{Key, Signer};
use hickory_proto::{op::ResponseCode, rr::RecordType};
use tokio::{
    net::UdpSocket,
    time::{sleep, timeout},
};
use tracing::{info, warn};

use crate::{
    data::{Settings, Zone, ZoneKind},
    gate::unix_time,
    name::Dotted,
    rdata::Rdata,
    respond::Core,
    wire::{self, AA, CLASS_IN, HEADER_LEN, OPCODE, QR},
};

const NOTIFY: u8 = 4 << 3;
/// How many zones are announced before the answers are awaited.
const WINDOW: usize = 32;
const PATIENCE: Duration = Duration::from_secs(2);
/// Each NOTIFY costs a transfer of the whole zone, so the changes of this long share one.
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

pub(crate) struct Notifier {
    pub core: Arc<Core>,
    pub source: IpAddr,
    pub target: SocketAddr,
    pub key: Option<Key>,
}

/// A secondary accepts NOTIFY from the address that it transfers from, so one that we listen on is the best
/// guess. With none, the kernel chooses.
pub(crate) fn default_source(listen: &[SocketAddr], target: SocketAddr) -> IpAddr {
    let suits =
        |ip: &IpAddr| ip.is_ipv4() == target.is_ipv4() && ip.is_loopback() == target.ip().is_loopback();
    let any = if target.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    listen.iter().map(SocketAddr::ip).find(suits).unwrap_or(any)
}

/// The serial that the secondary last acknowledged, by zone name.
type Acknowledged = HashMap<Arc<[u8]>, u32>;

impl Notifier {
    pub(crate) async fn run(self) {
        let mut changes = self.core.applied.subscribe();
        let (mut acknowledged, mut pause) = (Acknowledged::new(), PAUSE);
        let pending_gauge = &self.core.metrics.notifies_pending;
        loop {
            changes.mark_unchanged();
            let Some((settings, pending)) = self.pending(&mut acknowledged) else {
                if changes.changed().await.is_err() {
                    return;
                }
                continue;
            };
            pending_gauge.inc_by(pending.len() as i64);
            let outcome = self.announce(&settings, &pending, &mut acknowledged).await;
            match &outcome {
                Ok(()) if pause > PAUSE => info!("the secondary {} answers NOTIFY again", self.target),
                Err(error) if pause == PAUSE => {
                    warn!("could not notify the secondary {}, and will keep trying: {error}", self.target);
                }
                _ => {}
            }
            pause = if outcome.is_ok() { PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
            sleep(pause).await;
            pending_gauge.dec_by(pending.len() as i64);
        }
    }

    /// The zones to announce, if there are any.
    fn pending(&self, acknowledged: &mut Acknowledged) -> Option<(Arc<Settings>, Vec<Zone>)> {
        let data = self.core.data.load();
        let (mut pending, known) = (Vec::new(), std::mem::take(acknowledged));
        for (_, zone) in &data.zones {
            if known.get(&zone.name) == Some(&zone.serial) {
                acknowledged.insert(zone.name.clone(), zone.serial);
            } else {
                pending.push(zone.clone());
            }
        }
        // The secondary learns of a new zone from the catalog.
        pending.sort_by_key(|zone| zone.kind != ZoneKind::Catalog);
        data.settings.clone().zip(Some(pending).filter(|pending| !pending.is_empty()))
    }

    /// Goes on past a zone that gets no answer, so that it cannot hold up the others.
    async fn announce(
        &self,
        settings: &Settings,
        zones: &[Zone],
        acknowledged: &mut Acknowledged,
    ) -> io::Result<()> {
        let socket = UdpSocket::bind((self.source, 0)).await?;
        socket.connect(self.target).await?;
        let mut outcome = Ok(());
        for window in zones.chunks(WINDOW) {
            let (first_id, mut awaited) = (rand::random::<u16>(), HashMap::new());
            for (offset, zone) in (0..).zip(window) {
                let id = first_id.wrapping_add(offset);
                socket.send(&self.message(id, settings, zone)).await?;
                awaited.insert(id, zone);
            }
            match timeout(PATIENCE, self.collect(&socket, &mut awaited, acknowledged)).await {
                Ok(collected) => collected?,
                Err(_) => outcome = Err(io::ErrorKind::TimedOut.into()),
            }
            if awaited.len() == window.len() {
                break;
            }
        }
        outcome
    }

    /// Any answer ends the retries, so its signature is not checked: a forged one gains no more than a lost
    /// NOTIFY would.
    async fn collect(
        &self,
        socket: &UdpSocket,
        awaited: &mut HashMap<u16, &Zone>,
        acknowledged: &mut Acknowledged,
    ) -> io::Result<()> {
        let mut header = [0; HEADER_LEN];
        while !awaited.is_empty() {
            let length = socket.recv(&mut header).await?;
            if length == HEADER_LEN
                && header[2] & (QR | OPCODE) == QR | NOTIFY
                && let Some(zone) = awaited.remove(&wire::u16_at(&header, 0))
            {
                acknowledged.insert(zone.name.clone(), zone.serial);
                let rcode = ResponseCode::from_low(header[3]);
                if rcode != ResponseCode::NoError {
                    info!(
                        "the secondary {} declined NOTIFY for {}: {rcode}",
                        self.target,
                        Dotted(&zone.name)
                    );
                }
            }
        }
        Ok(())
    }

    fn message(&self, id: u16, settings: &Settings, zone: &Zone) -> Vec<u8> {
        let mut message = vec![0; HEADER_LEN];
        wire::set_u16(&mut message, 0, id);
        message[2] = NOTIFY | AA;
        message.extend_from_slice(&zone.name);
        message.extend_from_slice([RecordType::SOA.into(), CLASS_IN].map(u16::to_be_bytes).as_flattened());
        wire::count(&mut message, wire::QUESTIONS);
        wire::push_pointer(&mut message, 0);
        wire::push_record(&mut message, wire::ANSWERS, settings, Rdata::Soa { serial: zone.serial });
        if let Some(key) = &self.key {
            Signer::for_request(key).sign(&mut message, unix_time());
        }
        message
    }
}
