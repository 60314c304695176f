//! The iBGP session with BIRD, which passes the routes on to the carriers.
//!
//! The routes live only as long as the connection. So however the daemon ends, they are withdrawn, and nothing has
//! to be cleaned up at its next start.

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use glacis_wire::uplink::{FlowSpecRoute, FlowSpecStatus};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
    time::{Instant, interval, sleep, timeout, timeout_at},
};
use tracing::{info, warn};

use super::{
    exports::Routes,
    wire::{self, HOLD_SECONDS, Message},
};
use crate::report::status::Status;

const RETRY_EVERY: Duration = Duration::from_secs(1);
/// How long BIRD may take to answer, or to read.
const PATIENCE: Duration = Duration::from_secs(HOLD_SECONDS as u64);

/// Keeps BIRD's routes equal to the `wanted` ones, until it is dropped.
pub(crate) async fn run(bird: SocketAddr, mut wanted: watch::Receiver<Routes>, status: Status) -> Infallible {
    let mut logged = None;
    loop {
        let why = match Session::open(bird).await {
            Ok(session) => {
                info!("BIRD at {bird} is ready for FlowSpec routes");
                logged = None;
                let Err(why) = session.follow(&mut wanted, &status).await;
                why
            }
            Err(why) => why,
        };
        let problem = Some(format!("there is no BGP session with BIRD at {bird}: {why}"));
        if std::mem::replace(&mut logged, problem.clone()) != problem {
            warn!("no FlowSpec route can be sent, as there is no BGP session with BIRD at {bird}: {why}");
        }
        status.update(|status| status.flowspec = Some(FlowSpecStatus { routes: Vec::new(), problem }));
        sleep(RETRY_EVERY).await;
    }
}

struct Session {
    stream: TcpStream,
    received: Vec<u8>,
    /// When BIRD counts as gone unless it has sent something. `None` if it has asked for no keepalives.
    silent_at: Option<Instant>,
    hold: Duration,
}

impl Session {
    /// BIRD speaks first. Answering with its own AS number makes the session internal, whatever that number is.
    async fn open(bird: SocketAddr) -> Result<Self, String> {
        let stream = timeout(PATIENCE, TcpStream::connect(bird)).await.map_err(|_| "it does not answer")?;
        let stream = stream.map_err(|error| error.to_string())?;
        let silent_at = Some(Instant::now() + PATIENCE);
        let mut session = Self { stream, received: Vec::new(), silent_at, hold: PATIENCE };
        let Message::Open { asn, hold_seconds } = session.receive().await? else {
            return Err("it did not begin with an OPEN".to_owned());
        };
        session.send(&[wire::open(asn), wire::keepalive()].concat()).await?;
        session.hold = Duration::from_secs(hold_seconds.min(HOLD_SECONDS).into());
        match session.receive().await? {
            Message::Keepalive => Ok(session),
            _ => Err("it did not confirm the OPEN".to_owned()),
        }
    }

    async fn follow(
        mut self,
        wanted: &mut watch::Receiver<Routes>,
        status: &Status,
    ) -> Result<Infallible, String> {
        let (mut announced, mut keepalives) = (Routes::new(), interval((self.hold / 3).max(RETRY_EVERY)));
        wanted.mark_changed();
        loop {
            tokio::select! {
                message = self.receive() => message.map(drop)?,
                _ = keepalives.tick(), if !self.hold.is_zero() => self.send(&wire::keepalive()).await?,
                Ok(()) = wanted.changed() => {
                    let next = wanted.borrow_and_update().clone();
                    self.replace(&announced, &next).await?;
                    announced = next;
                    let routes = announced.iter().map(|(route, rule)| FlowSpecRoute { rule: rule.clone(), text: route.to_string() });
                    let flowspec = FlowSpecStatus { routes: routes.collect(), problem: None };
                    status.update(|status| status.flowspec = Some(flowspec));
                }
            }
        }
    }

    /// Withdrawals go first, so that the carriers never have more routes than `max_routes`.
    async fn replace(&mut self, announced: &Routes, next: &Routes) -> Result<(), String> {
        for (route, rule) in announced.iter().filter(|(route, _)| !next.contains_key(route)) {
            self.send(&wire::withdraw(route)).await?;
            info!(%rule, "withdrew the FlowSpec route for {route}");
        }
        for (route, rule) in next.iter().filter(|(route, _)| !announced.contains_key(route)) {
            self.send(&wire::announce(route)).await?;
            warn!(%rule, "asked the carriers by FlowSpec to drop {route}");
        }
        Ok(())
    }

    async fn send(&mut self, bytes: &[u8]) -> Result<(), String> {
        let written =
            timeout(PATIENCE, self.stream.write_all(bytes)).await.map_err(|_| "it does not read")?;
        written.map_err(|error| error.to_string())
    }

    /// Nothing is lost if this is cancelled.
    async fn receive(&mut self) -> Result<Message, String> {
        loop {
            if let Some(message) = wire::take_message(&mut self.received)? {
                self.silent_at = (!self.hold.is_zero()).then(|| Instant::now() + self.hold);
                return Ok(message);
            }
            let read = self.stream.read_buf(&mut self.received);
            let count = match self.silent_at {
                Some(deadline) => timeout_at(deadline, read).await.map_err(|_| "it has fallen silent")?,
                None => read.await,
            };
            if count.map_err(|error| error.to_string())? == 0 {
                return Err("it closed the connection".to_owned());
            }
        }
    }
}
