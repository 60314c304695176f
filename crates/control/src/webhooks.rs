//! Which endpoint gets which event, and where a customer's endpoint may be.

use std::{collections::BTreeSet, net::IpAddr};

use base64::{Engine, prelude::BASE64_STANDARD};
use glacis_model::net::Unit;
use glacis_store::{Actor, Db, Endpoint, EventCursor, new_id};
use glacis_wire::{
    api::{
        audit::{ACTIONS, AuditEntry},
        site::Site,
        webhook::{IssuedWebhook, MAX_CUSTOMER_WEBHOOKS, MAX_EVENT_PATTERNS, MAX_STAFF_WEBHOOKS, Webhook},
    },
    problem::Code,
};
use serde_json::json;

use crate::{Change, Control, Result, error::refuse};

/// The id, in the queues, of the endpoint that the config file names.
pub const CONFIGURED_WEBHOOK: &str = "config";
const EVENTS_AT_ONCE: u32 = 500;
/// While a customer's endpoint fails and has this many events waiting, it gets no more.
const MAX_WAITING: u64 = 1000;
/// What a customer is told of. Each of these names its customer in its detail.
const CUSTOMERS_EVENTS: [&str; 14] = [
    "address.add",
    "address.delisted",
    "address.listed",
    "address.primary",
    "address.return",
    "address.swap",
    "attack.*",
    "delegation.*",
    "lease.*",
    "machine.attest",
    "outbound_flood.*",
    "ptr.*",
    "record.*",
    "smtp.*",
];

fn matches(pattern: &str, action: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => (start.is_empty() || start.ends_with('.')) && action.starts_with(start),
        None => pattern == action,
    }
}

fn is_for_customers(action: &str) -> bool {
    CUSTOMERS_EVENTS.iter().any(|pattern| matches(pattern, action))
}

/// The types of event that an endpoint has chosen.
#[derive(Clone, Debug)]
pub struct Patterns(Vec<String>);

impl Patterns {
    /// A pattern that could never match is taken for a mistake.
    pub fn new(patterns: Vec<String>, for_customer: bool) -> Result<Self, String> {
        if !(1..=MAX_EVENT_PATTERNS).contains(&patterns.len()) {
            return Err(format!("expected 1 to {MAX_EVENT_PATTERNS} types of event"));
        }
        let actions =
            Vec::from_iter(ACTIONS.iter().filter(|action| !for_customer || is_for_customers(action)));
        let Some(unknown) =
            patterns.iter().find(|pattern| !actions.iter().any(|action| matches(pattern, action)))
        else {
            return Ok(Self(patterns));
        };
        let nouns = BTreeSet::from_iter(actions.iter().filter_map(|action| action.split('.').next()));
        let (unknown, nouns) =
            (unknown.chars().take(80).collect::<String>(), Vec::from_iter(nouns).join(", "));
        Err(format!(
            "{unknown:?} is no type of event; give an action such as lease.start, or NOUN.* for one of {nouns}"
        ))
    }
}

fn customer_of(event: &AuditEntry) -> Option<&str> {
    event.detail["customer"].as_str().filter(|_| is_for_customers(&event.action))
}

/// An event as its customer may see it. As in the attack itself, that is without the routers' names.
pub fn for_customer(mut event: AuditEntry) -> AuditEntry {
    // A reason is the staff's note to itself. One that is meant for the customer is in the detail too.
    event.reason = None;
    if let Some(routers) = event.detail.get_mut("routers") {
        *routers = json!([]);
    }
    event
}

/// Whether an address is the operator's or another customer's, so that `customer`'s webhook must not be sent there.
pub async fn is_closed_to(db: &mut Db, customer: &str, ip: IpAddr) -> Result<bool> {
    if db.pool_around(ip).await?.is_some() {
        return Ok(!db.is_held_by(customer, Unit::of(ip)).await?);
    }
    let is_gateway = db.all_sites().await?.iter().flat_map(Site::gateways).any(|gateway| gateway == ip);
    Ok(is_gateway || !db.machines_routed_through(ip.into()).await?.is_empty())
}

impl Change {
    /// The caller has checked the URL.
    pub async fn create_webhook(
        &mut self,
        url: &str,
        events: Vec<String>,
        customer: Option<String>,
    ) -> Result<IssuedWebhook> {
        let Patterns(events) = Patterns::new(events, customer.is_some())
            .map_err(|why| Code::Invalid.because(format!("events: {why}")))?;
        let (most, owner) = match &customer {
            Some(customer) => (MAX_CUSTOMER_WEBHOOKS, self.customer(customer).await?.id),
            None => (MAX_STAFF_WEBHOOKS, "the staff".to_owned()),
        };
        if self.count_endpoints(customer.as_deref()).await? >= most {
            return refuse(Code::WebhookLimit, format!("{owner} can have {most} webhooks; delete one first"));
        }
        let (id, url, created_at) = (new_id("hook", self.now), url.to_owned(), self.now);
        let details = Webhook {
            id,
            customer,
            role: self.role,
            url,
            events,
            created_at,
            delivered_at: None,
            problem: None,
            waiting: 0,
        };
        // The URL stays out of the log, since it can hold a token.
        self.audit(
            "webhook.create",
            &details.id,
            &json!({"customer": details.customer, "events": details.events}),
        );
        let secret = format!("whsec_{}", BASE64_STANDARD.encode(rand::random::<[u8; 32]>()));
        self.insert_endpoint(&details, &secret).await?;
        Ok(IssuedWebhook { secret, details })
    }

    pub async fn delete_webhook(&mut self, id: &str) -> Result<()> {
        let customer = self.endpoint(id).await?.webhook.customer;
        self.remove_endpoint(id).await?;
        self.audit("webhook.delete", id, &json!({"customer": customer}));
        Ok(())
    }
}

impl Control {
    /// Makes the config's endpoint start with what happens from now on, unless there has been one before.
    pub async fn start_configured_webhook(&self) -> Result<()> {
        let mut change = self.change(Actor::system()).await?;
        change.start_cursor(EventCursor::Configured).await?;
        change.commit().await
    }

    /// Queues the audit log's new entries for the endpoints that want them. `configured` is what the config's one wants.
    pub async fn queue_new_events(&self, configured: Option<&Patterns>) -> Result<()> {
        if let Some(Patterns(patterns)) = configured {
            while self.queue_next(EventCursor::Configured, Some(patterns)).await? {}
        }
        while self.queue_next(EventCursor::Registered, None).await? {}
        Ok(())
    }

    /// Tells whether there may be more.
    async fn queue_next(&self, cursor: EventCursor, configured: Option<&[String]>) -> Result<bool> {
        let mut db = self.glance().await?;
        let (from, events) = db.unqueued_events(cursor, EVENTS_AT_ONCE).await?;
        let Some(last) = events.last() else { return Ok(false) };
        let customers = Vec::from_iter(BTreeSet::from_iter(events.iter().filter_map(customer_of)));
        let endpoints = if configured.is_some() { Vec::new() } else { db.endpoints_for(&customers).await? };
        drop(db);
        let mut queued = Vec::new();
        for event in &events {
            let wants = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, &event.action));
            queued.extend(configured.filter(|patterns| wants(patterns)).map(|_| (CONFIGURED_WEBHOOK, event)));
            for Endpoint { webhook, after_event, .. } in &endpoints {
                let may_see = webhook.customer.is_none() || webhook.customer.as_deref() == customer_of(event);
                let is_full =
                    webhook.customer.is_some() && webhook.problem.is_some() && webhook.waiting >= MAX_WAITING;
                if event.id > *after_event && may_see && !is_full && wants(&webhook.events) {
                    queued.push((&webhook.id, event));
                }
            }
        }
        self.queue_events(cursor, (from, last.id), &queued).await?;
        Ok(events.len() == EVENTS_AT_ONCE as usize)
    }
}
