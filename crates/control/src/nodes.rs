//! Which nodes may follow a feed, and how far each has come.

use glacis_store::{Contact, Db, Feed, NodeRow};
use glacis_wire::problem::Code;
use jiff::SignedDuration;
use serde_json::json;

use crate::{Change, Control, Result, error::refuse};

/// A node that has nothing new to acknowledge is noted this often.
const SEEN_EVERY: SignedDuration = SignedDuration::from_secs(20);
/// The most routers, and the most name servers, that one site's tokens can speak for.
const MAX_NODES: u64 = 64;

impl Control {
    pub async fn acknowledge(&self, feed: Feed<'_>, contact: Contact<'_>) -> Result<()> {
        if self.note_progress(feed, contact).await? {
            return Ok(());
        }
        let mut db = self.glance().await?;
        let (head, known) = (db.head().await?, db.node_row(&feed.node_id(contact.name)).await?);
        // A node that asks for a snapshot keeps what it had until that arrives.
        let number = contact.applied.map(|applied| if head.knows(applied) { applied.number } else { 0 });
        let is_noted = |known: NodeRow| {
            known.seen_at > db.now - SEEN_EVERY
                && number.is_none_or(|number| number == known.number)
                && contact.version.is_none_or(|given| known.version.as_deref() == Some(given))
        };
        if known.is_some_and(is_noted) {
            return Ok(());
        }
        drop(db);
        let mut db = self.write_urgently().await?;
        if let Some(token_site) = contact.token_site {
            admit_node(&mut db, feed, contact.name, token_site).await?;
        }
        db.save_contact(feed, contact, number).await?;
        Ok(db.commit().await?)
    }
}

/// Refuses a name server that another site's token speaks for, and a new node beyond a site's limit.
pub(crate) async fn admit_node(db: &mut Db, feed: Feed<'_>, name: &str, token_site: &str) -> Result<()> {
    // A site's feed is its own, but the name servers of all sites share one.
    let (id, own) = (feed.node_id(name), matches!(feed, Feed::Dns).then_some(token_site));
    match db.node_row(&id).await? {
        Some(known) if own.is_none() || known.token_site.as_ref().is_none_or(|owner| owner == token_site) => {
            Ok(())
        }
        Some(_) => refuse(
            Code::Forbidden,
            format!("{id} belongs to another site's token; to hand it over, run glacis node forget {id}"),
        ),
        None if db.count_nodes(feed, own).await? < MAX_NODES => Ok(()),
        None => refuse(
            Code::NodeLimit,
            format!("site {token_site} has {MAX_NODES} nodes like {id}; forget those that are gone"),
        ),
    }
}

impl Change {
    /// Stops waiting for a node that is gone for good.
    pub async fn forget_node(&mut self, id: &str) -> Result<()> {
        self.remove_node(id).await?;
        self.audit("node.forget", id, &json!({}));
        Ok(())
    }
}
