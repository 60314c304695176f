//! Answers UDP queries over AF_XDP, past the kernel's network stack.
//!
//! An XDP program chooses the frames, and is not this crate's. A query that arrives here gets just what it would get from
//! a socket, since both call [`reply`].

mod frame;
mod queue;

use std::{
    io,
    net::{SocketAddr, UdpSocket},
    os::fd::{BorrowedFd, OwnedFd},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use nix::poll::{PollFd, PollFlags, poll};

use self::queue::{BATCH, Queue};
use crate::{
    counters::Event,
    respond::{Core, LocalCore},
    udp::{ReturnPath, reply},
};

/// How often, in milliseconds, an idle thread looks whether it is to stop.
const IDLE_WAIT: u8 = 100;
/// Waking a thread costs more than answering a query. So after a round that found some, it lets the next ones gather for
/// this long, as a NIC does before it interrupts. A query to an idle server is answered at once.
const GATHER: Duration = Duration::from_micros(250);

/// Opens AF_XDP sockets for a [`Server`](crate::Server).
#[derive(Clone)]
pub struct XdpSockets {
    core: Arc<Core>,
    /// A UDP socket for each address that the server listens on, for the responses that come from the API.
    listeners: Arc<[(SocketAddr, Arc<UdpSocket>)]>,
    threads: u32,
}

/// The threads that serve one interface. They end when this is dropped.
pub struct XdpWorkers {
    sockets: Vec<(u32, OwnedFd)>,
    threads: Vec<JoinHandle<()>>,
    stopped: Arc<AtomicBool>,
}

impl XdpSockets {
    pub(crate) fn new(core: Arc<Core>, listeners: Arc<[(SocketAddr, Arc<UdpSocket>)]>, threads: u32) -> Self {
        Self { core, listeners, threads }
    }

    /// Opens a socket on each of the first `queues` receive queues of an interface, and starts to answer on them.
    pub fn open(&self, interface: u32, queues: u32) -> io::Result<XdpWorkers> {
        let mut workers = XdpWorkers { sockets: Vec::new(), threads: Vec::new(), stopped: Arc::default() };
        for first in 0..self.threads.min(queues) {
            let numbers = Vec::from_iter((first..queues).step_by(self.threads as usize));
            let (sockets, stopped, (report, opened)) =
                (self.clone(), workers.stopped.clone(), mpsc::channel());
            // The rings cannot move between threads, so each thread opens its own.
            workers.threads.push(thread::Builder::new().name("dns-xdp".to_owned()).spawn(move || {
                let mut queues = Vec::new();
                for number in numbers {
                    let socket = Queue::open(interface, number).and_then(|queue| {
                        let socket = queue.socket().try_clone_to_owned();
                        queues.push(queue);
                        Ok((number, socket?))
                    });
                    let _ = report.send(socket);
                }
                drop(report);
                sockets.serve(&mut queues, &stopped);
            })?);
            workers.sockets.extend(opened.into_iter().collect::<io::Result<Vec<_>>>()?);
        }
        Ok(workers)
    }

    fn serve(&self, queues: &mut [Queue], stopped: &AtomicBool) {
        let (core, mut response, mut scratch) = (LocalCore::of(&self.core), Vec::new(), Vec::new());
        let mut respond = |query: &[u8], out: &mut Vec<u8>| {
            let Some((ends, query)) = frame::read(query) else {
                core.counters.add(Event::Ignored);
                return false;
            };
            let is_answered = reply(&core, query, ends.client, &mut response, || {
                self.return_path(ends.server, ends.client)
            }) && frame::write(&ends, &response, out).is_some();
            if is_answered {
                core.counters.add(Event::XdpResponse);
            }
            is_answered
        };
        while !stopped.load(Ordering::Relaxed) {
            match queues.iter_mut().map(|queue| queue.exchange(&mut scratch, &mut respond)).max().unwrap_or(0)
            {
                BATCH.. => {}
                2.. => thread::sleep(GATHER),
                _ => wait(queues),
            }
        }
    }

    fn return_path(&self, server: SocketAddr, client: SocketAddr) -> Option<ReturnPath> {
        let takes = |bound: &SocketAddr| {
            bound.port() == server.port()
                && (bound.ip() == server.ip()
                    || bound.ip().is_unspecified() && bound.is_ipv4() == server.is_ipv4())
        };
        let (_, socket) = self.listeners.iter().find(|(bound, _)| takes(bound))?;
        Some(ReturnPath { socket: socket.clone(), client, source: Some(server.ip()) })
    }
}

/// Waits for a query, or until it is time to try unsent responses again.
fn wait(queues: &[Queue]) {
    let mut sockets =
        Vec::from_iter(queues.iter().map(|queue| PollFd::new(queue.socket(), PollFlags::POLLIN)));
    let _ = poll(&mut sockets, if queues.iter().any(Queue::has_unsent) { 1 } else { IDLE_WAIT });
    // The socket of an interface that is down or gone can report that at once and for ever.
    if sockets.iter().any(|socket| socket.revents().is_some_and(|events| !PollFlags::POLLIN.contains(events)))
    {
        thread::sleep(Duration::from_millis(IDLE_WAIT.into()));
    }
}

impl XdpWorkers {
    /// Each queue's number, and the socket that the XDP program must send its queries to.
    pub fn sockets(&self) -> impl Iterator<Item = (u32, BorrowedFd<'_>)> {
        self.sockets.iter().map(|(queue, socket)| (*queue, std::os::fd::AsFd::as_fd(socket)))
    }

    /// Whether every thread still runs.
    pub fn are_running(&self) -> bool {
        !self.threads.iter().any(JoinHandle::is_finished)
    }
}

impl Drop for XdpWorkers {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
