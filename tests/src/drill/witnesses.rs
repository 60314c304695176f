//! The real traffic that a flood must not harm.

use std::{
    io::{Read, Write},
    net::{IpAddr, Shutdown, SocketAddr, TcpStream, UdpSocket},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use socket2::{Socket, Type};

use super::{
    arena::Arena,
    sockets::{self, PATIENCE, TICK, carry},
};
use crate::{Connection, Greeter, Internet, connect};

/// How soon a new client must have its answer.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);
const BGP: u16 = 179;

/// The victim's traffic, all of it between the two ports that the flood uses. Each of the methods that takes
/// `stop` runs until that is set.
pub(super) struct Witnesses<'a> {
    arena: &'a Arena,
    victim: SocketAddr,
    download: (TcpStream, TcpStream),
    /// One that the victim opened, and one that it accepted; each with the internet's end first.
    idle: [(TcpStream, TcpStream); 2],
    /// Likewise, with the end that opened the flow first.
    flows: [(UdpSocket, UdpSocket); 2],
    service: Socket,
    _servers: [Greeter; 2],
    pub downloaded: AtomicU64,
}

/// How the new clients fared.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clients {
    pub tried: usize,
    pub answered: usize,
}

impl<'a> Witnesses<'a> {
    /// Opens the connections and flows.
    pub(super) fn new(arena: &'a Arena, address: IpAddr, (far_port, near_port): (u16, u16)) -> Result<Self> {
        let victim = SocketAddr::new(address, near_port);
        let near = (&arena.victim.machine.host, victim);
        let far =
            |number| (&arena.lab.internet.host, SocketAddr::new(Internet::server(address, number), far_port));
        let flow = |first: sockets::End<'_>, second: sockets::End<'_>| -> Result<_> {
            let ends = (sockets::udp(first, Some(second.1))?, sockets::udp(second, Some(first.1))?);
            for _ in 0..3 {
                round_trip(&ends)?;
            }
            Ok(ends)
        };
        let (download, outbound) = (sockets::tcp(near, far(1))?, sockets::tcp(near, far(2))?);
        let idle = [(outbound.1, outbound.0), sockets::tcp(far(3), near)?];
        let flows = [flow(near, far(4))?, flow(far(5), near)?];
        let service = sockets::bound(near, Type::STREAM, TICK)?;
        service.listen(4096)?;
        let servers = [
            Greeter::new(&arena.neighbour.machine.host, near_port)?,
            Greeter::new(&arena.lab.router().host, BGP)?,
        ];
        Ok(Self {
            arena,
            victim,
            download,
            idle,
            flows,
            service,
            _servers: servers,
            downloaded: AtomicU64::new(0),
        })
    }

    pub(super) fn download(&self, stop: &AtomicBool) -> Result<()> {
        let (mut client, mut server) = (&self.download.0, &self.download.1);
        thread::scope(|scope| {
            scope.spawn(move || {
                let chunk = vec![0; 1 << 18];
                while !stop.load(Relaxed) && server.write_all(&chunk).is_ok() {}
                server.shutdown(Shutdown::Write)
            });
            let mut buffer = vec![0; 1 << 18];
            loop {
                match client.read(&mut buffer).context("the download broke")? {
                    0 => return Ok(()),
                    size => self.downloaded.fetch_add(size as u64, Relaxed),
                };
            }
        })
    }

    /// Uses the connections that have been idle.
    pub(super) fn wake_idle(&self) -> Result<()> {
        let wake = |(far, near): &(_, _)| carry(far, near, 100).and_then(|()| carry(near, far, 100));
        self.idle.iter().try_for_each(wake).context("an idle connection broke")
    }

    pub(super) fn exchange_datagrams(&self, stop: &AtomicBool) -> Result<()> {
        while !stop.load(Relaxed) {
            self.flows.iter().try_for_each(round_trip).context("a UDP flow broke")?;
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// Tries the things that are not one flow, over and over.
    pub(super) fn probe(&self, stop: &AtomicBool) -> Result<()> {
        let Arena { lab, victim, neighbour, distant, .. } = self.arena;
        let address = self.victim.ip();
        let own = (&victim.machine.host, SocketAddr::new(address, 0));
        let resolver = sockets::udp((&lab.internet.host, (Internet::server(address, 6), 53).into()), None)?;
        let router = lab.router();
        let (neighbour, router) = match address {
            IpAddr::V4(_) => (neighbour.lease.address4(), IpAddr::from(router.address4)),
            IpAddr::V6(_) => (neighbour.lease.address6(), router.address6.into()),
        };
        for round in (1..).take_while(|_| !stop.load(Relaxed)) {
            for (what, size) in [("a DNS query", 100), ("a DNS query with a fragmented reply", 3800)] {
                let stub = sockets::udp(own, Some(resolver.local_addr()?))?;
                exchange(&stub, &resolver, size).with_context(|| format!("{what} failed"))?;
            }
            // The path's MTU is learnt anew for each address.
            let (near, far) =
                sockets::tcp(own, (distant, (Arena::distant_address(address, round), 80).into()))?;
            carry(&near, &far, 8000).context("path MTU discovery failed")?;
            for (what, to) in [("the neighbour", (neighbour, self.victim.port())), ("BGP", (router, BGP))] {
                let attempt = connect(&lab.internet.host, Internet::facing(address), to.into())?;
                ensure!(attempt == Connection::Greeted, "a connection to {what} was {attempt:?}");
            }
            thread::sleep(Duration::from_millis(200));
        }
        Ok(())
    }

    /// Answers each client's request.
    pub(super) fn serve(&self, stop: &AtomicBool) -> Result<()> {
        thread::scope(|scope| {
            while !stop.load(Relaxed) {
                let Ok((client, _)) = self.service.accept() else { continue };
                // A client that misses its answer reports that itself.
                scope.spawn(move || {
                    client.set_read_timeout(Some(ANSWER_WITHIN))?;
                    (&client).read_exact(&mut [0; 64]).and_then(|()| (&client).write_all(&[0; 64]))
                });
            }
        });
        Ok(())
    }

    /// Sends in fifty new clients a second, and waits for the last.
    pub(super) fn visit(&self, stop: &AtomicBool) -> Result<Clients> {
        thread::scope(|scope| {
            let mut visits = Vec::new();
            for number in (0..).take_while(|_| !stop.load(Relaxed)) {
                let from = SocketAddr::new(Arena::client(self.victim.ip(), number), 0);
                let mut socket = sockets::bound((&self.arena.crowd, from), Type::STREAM, ANSWER_WITHIN)?;
                visits.push(scope.spawn(move || {
                    let start = Instant::now();
                    socket.connect_timeout(&self.victim.into(), ANSWER_WITHIN).is_ok()
                        && socket.write_all(&[0; 64]).is_ok()
                        && socket.read_exact(&mut [0; 64]).is_ok()
                        && start.elapsed() <= ANSWER_WITHIN
                }));
                thread::sleep(Duration::from_millis(20));
            }
            let tried = visits.len();
            Ok(Clients {
                tried,
                answered: visits.into_iter().filter_map(|visit| visit.join().ok()).filter(|&ok| ok).count(),
            })
        })
    }
}

fn round_trip((first, second): &(UdpSocket, UdpSocket)) -> Result<()> {
    exchange(first, second, 200)
}

/// A short question from a connected socket, and an answer of `size` bytes. It is asked again if need be, since
/// the download fills the port's queue; what the filter drops is counted elsewhere.
fn exchange(asker: &UdpSocket, answerer: &UdpSocket, size: usize) -> Result<()> {
    let (start, mut buffer) = (Instant::now(), vec![0; size]);
    while start.elapsed() < PATIENCE {
        asker.send(&[0; 40])?;
        let Ok((_, from)) = answerer.recv_from(&mut buffer) else { continue };
        answerer.send_to(&buffer, from)?;
        if asker.recv(&mut buffer).is_ok_and(|received| received == size) {
            return Ok(());
        }
    }
    bail!("no answer came")
}
