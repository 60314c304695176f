//! Tells other systems of events, in the form of Standard Webhooks (standardwebhooks.com).
//!
//! Each endpoint's queue is worked through by itself, so one that is slow or down holds up no other.

mod config;
mod guard;
mod sender;

use std::{collections::HashSet, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use glacis_control::{CONFIGURED_WEBHOOK, Result, for_customer};
use glacis_store::{Delivery, Endpoint, Lane};
use jiff::SignedDuration;
use tokio::{sync::Semaphore, time::sleep};
use tracing::{debug, error, warn};

use self::sender::{PATIENCE, Sender};
pub(crate) use self::{
    config::{Config, ConfiguredEndpoint},
    guard::check_url,
};
use crate::{App, upkeep::report};

const POLL: Duration = Duration::from_millis(500);
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(5);
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(24);
/// The calls to customers' endpoints that can be under way at once.
const CUSTOMER_CALLS: usize = 64;
const CUSTOMER_PAUSE: Duration = Duration::from_secs(5);

/// How long to wait after a failure that had `attempts` before it.
fn pause(attempts: u32) -> SignedDuration {
    (FIRST_PAUSE * (1 << attempts.min(16))).min(LONGEST_PAUSE)
}

/// Runs until it is dropped.
pub(crate) async fn run(app: &App) {
    let turns = Semaphore::new(CUSTOMER_CALLS);
    let (mut busy, mut work) = (HashSet::new(), FuturesUnordered::new());
    let look = async || {
        sleep(POLL).await;
        let due = due_endpoints(app).await;
        due.inspect_err(|error| warn!("could not queue events for webhooks: {error}")).unwrap_or_default()
    };
    let mut looking = Box::pin(look());
    loop {
        tokio::select! {
            due = &mut looking => {
                for id in due.into_iter().filter(|id| busy.insert(id.clone())) {
                    let turns = &turns;
                    work.push(async move {
                        report("keep a webhook's queue", deliver(app, &id, turns).await);
                        id
                    });
                }
                looking = Box::pin(look());
            }
            Some(id) = work.next() => drop(busy.remove(&id)),
        }
    }
}

async fn due_endpoints(app: &App) -> Result<Vec<String>> {
    app.control.queue_new_events(app.webhook.as_ref().map(|endpoint| &endpoint.events)).await?;
    Ok(app.control.glance().await?.due_endpoints().await?)
}

/// Sends all that is due at one endpoint.
async fn deliver(app: &App, id: &str, turns: &Semaphore) -> Result<()> {
    let (sender, is_customers) = if id == CONFIGURED_WEBHOOK {
        // Another replica's config may be the only one to have it.
        let Some(configured) = &app.webhook else { return Ok(()) };
        (Ok(configured.sender.clone()), false)
    } else {
        let Endpoint { webhook, secret, .. } = app.control.glance().await?.endpoint(id).await?;
        let _turn = if webhook.customer.is_some() { Some(turns.acquire().await) } else { None };
        let sender = guard::client_for(app, &webhook).await?;
        (sender.and_then(|(url, http)| Sender::new(url, &secret, http)), webhook.customer.is_some())
    };
    let control = app.control.in_lane(if is_customers { Lane::Customers } else { Lane::Staff });
    loop {
        let turn = if is_customers { Some(turns.acquire().await) } else { None };
        let Some(Delivery { event, attempts }) = control.claim_delivery(id, PATIENCE * 2).await? else {
            return Ok(());
        };
        let event = if is_customers { for_customer(event) } else { event };
        let is_too_old = control.trusted_now().duration_since(event.at) > GIVE_UP_AFTER;
        let problem = match &sender {
            _ if is_too_old => {
                Some("an event could not be delivered within a day, and was dropped".to_owned())
            }
            Ok(sender) => sender.send(&event).await.err(),
            Err(why) => Some(why.clone()),
        };
        let (action, subject) = (&event.action, &event.subject);
        match &problem {
            None => {}
            // The customer finds it in the webhook itself.
            Some(why) if is_customers => debug!("could not tell webhook {id} of {action} {subject}: {why}"),
            Some(_) if is_too_old => {
                error!("webhook {id} was not told of {action} {subject} within a day, and will not be")
            }
            Some(why) => {
                warn!("could not tell webhook {id} of {action} {subject}, and will try again: {why}")
            }
        }
        let (outcome, again_after) = match problem {
            None => ("delivered", None),
            Some(_) if is_too_old => ("abandoned", None),
            Some(_) => ("failed", Some(pause(attempts))),
        };
        control.settle_delivery(id, event.id, problem.as_deref(), again_after).await?;
        if !is_customers {
            app.flood_metrics.deliveries.get_or_create(&vec![("outcome", outcome.to_owned())]).inc();
        }
        if is_customers && again_after.is_some() {
            // However many events wait for it, an endpoint that fails costs little. The next round looks its name up again.
            drop(turn);
            sleep(CUSTOMER_PAUSE).await;
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_five_minutes() {
        assert_eq!(
            [0, 1, 2, 8, 9, u32::MAX].map(|attempts| pause(attempts).as_secs()),
            [1, 2, 4, 256, 300, 300]
        );
    }
}
