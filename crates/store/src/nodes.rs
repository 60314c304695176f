//! How far each node has come.

use glacis_wire::{
    api::{
        Page, Paging,
        node::{Node, Spread},
    },
    effective::{Audience, Router, SiteFacts, SiteView},
    feed::Cursor,
    problem::{Code, Problem},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{
    Change, Db, Feed, Result, Store,
    feed::Head,
    sql::{Row, Sql, now, page},
};

/// A node that has nothing new to acknowledge is noted this often.
const SEEN_EVERY: SignedDuration = SignedDuration::from_secs(20);
/// The most routers, and the most name servers, that one site's tokens can speak for.
const MAX_NODES: u64 = 64;

/// What a feed request says of the node that made it.
#[derive(Clone, Copy, Debug)]
pub struct Contact<'a> {
    pub name: &'a str,
    /// The site of the node's token; `None` for a node in the API's own process.
    pub token_site: Option<&'a str>,
    pub version: Option<&'a str>,
    pub applied: Option<Cursor>,
}

pub(crate) fn read_router(row: &Row) -> Result<Router> {
    let report = row.get::<Option<_>>("status_at")?.zip(row.get::<Option<_>>("status")?);
    Ok(read!(row => Router { name, number, seen_at; report }))
}

impl Store {
    pub async fn acknowledge(&self, feed: Feed<'_>, contact: Contact<'_>) -> Result<()> {
        let id = format!("{}:{}", feed.name(), contact.name);
        let known = sql!(
            "SELECT h.epoch, h.number, h.pruned, n.number AS noted, n.version, n.seen_at, n.token_site
             FROM head h LEFT JOIN nodes n ON n.id = $1",
            id
        );
        let known = self.glance().await?.head_row(known).await?;
        let (head, now) = (Head::read(&known)?, now());
        // A node that asks for a snapshot keeps what it had until that arrives.
        let number = contact.applied.map(|applied| if head.knows(applied) { applied.number } else { 0 });
        let version = known.get::<Option<String>>("version")?;
        if known.get::<Option<Timestamp>>("seen_at")? > Some(now - SEEN_EVERY)
            && number.or(known.get("noted")?) == known.get("noted")?
            && contact.version.is_none_or(|given| version.as_deref() == Some(given))
        {
            return Ok(());
        }
        // Most often the node is known under this token's site, and needs no admitting.
        let update = sql!(
            "UPDATE nodes SET version = $2, number = COALESCE($3, number), seen_at = $4 WHERE id = $1 AND token_site = $5",
            id,
            contact.version,
            number,
            now,
            contact.token_site.unwrap_or_default()
        );
        if self.write_alone(update).await? > 0 {
            return Ok(());
        }

        let site = match feed {
            Feed::Dns => None,
            Feed::Site(site) => Some(site),
        };
        let mut db = self.write_urgently().await?;
        if let Some(token_site) = contact.token_site {
            db.admit_node(feed, contact.name, token_site).await?;
        }
        let note = sql!(
            "INSERT INTO nodes (id, feed, name, site, version, number, seen_at, token_site)
             VALUES ($1, $2, $3, $4, $5, COALESCE($6, 0), $7, $8) ON CONFLICT (id)
             DO UPDATE SET version = $5, number = COALESCE($6, nodes.number), seen_at = $7, token_site = $8",
            id,
            feed.name(),
            contact.name,
            site,
            contact.version,
            number,
            db.now,
            contact.token_site.unwrap_or_default()
        );
        db.run(note).await?;
        db.commit().await
    }
}

impl Db {
    /// Refuses a name server that another site's token speaks for, and a new node beyond a site's limit.
    pub(crate) async fn admit_node(&mut self, feed: Feed<'_>, name: &str, token_site: &str) -> Result<()> {
        let id = format!("{}:{name}", feed.name());
        if let Some(known) = self.row(sql!("SELECT token_site FROM nodes WHERE id = $1", id)).await? {
            let owner = known.get::<Option<String>>("token_site")?.filter(|_| matches!(feed, Feed::Dns));
            if owner.is_none_or(|owner| owner == token_site) {
                return Ok(());
            }
            let detail =
                format!("{id} belongs to another site's token; to hand it over, run glacis node forget {id}");
            return Err(Code::Forbidden.because(detail).into());
        }
        let others = sql!("SELECT COUNT(*) AS n FROM nodes WHERE feed = $1", feed.name())
            .and("token_site =", matches!(feed, Feed::Dns).then_some(token_site));
        if self.count(others).await? >= MAX_NODES {
            let detail =
                format!("site {token_site} has {MAX_NODES} nodes like {id}; forget those that are gone");
            return Err(Code::NodeLimit.because(detail).into());
        }
        Ok(())
    }

    pub async fn nodes(&mut self, paging: &Paging) -> Result<Page<Node>> {
        let nodes = self.load_nodes(self.select_nodes().paged::<String>("id", paging)?).await?;
        Ok(page(nodes, paging, |node| node.id.clone()))
    }

    pub async fn node(&mut self, id: &str) -> Result<Node> {
        let found = self.load_nodes(self.select_nodes().bind("AND id =", id)).await?.pop();
        Ok(found.ok_or_else(|| Problem::not_found("node", id))?)
    }

    fn select_nodes(&self) -> Sql {
        sql!(
            "SELECT id, name, site, version, number, seen_at,
             (SELECT COUNT(*) FROM feed WHERE feed.feed = nodes.feed AND feed.number > nodes.number)
             AS behind, COALESCE((SELECT CASE WHEN at < $1 THEN $1 - at END FROM feed WHERE feed.feed = nodes.feed
             AND feed.number > nodes.number ORDER BY feed.number LIMIT 1), 0) AS lag_ms FROM nodes WHERE TRUE", self.now
        )
    }

    async fn load_nodes(&mut self, select: Sql) -> Result<Vec<Node>> {
        let nodes = self.all(select, |row| {
            Ok(read!(row => Node {
                id, name, site, version, number, behind, lag_ms, seen_at;
                health: None, reported_at: None, status: None, effective: None, problems: Vec::new()
            }))
        });
        let (mut nodes, now) = (nodes.await?, self.now);
        let sites = self.site_facts(nodes.iter().filter_map(|node| node.site.as_deref()).collect()).await?;
        for node in &mut nodes {
            let Some(site) = node.site.as_ref().map(|id| &sites[id]) else { continue };
            let Some(router) = site.routers.iter().find(|router| router.name == node.name) else { continue };
            let alone = SiteFacts {
                modes: site.modes,
                gateways: site.gateways.clone(),
                number: site.number,
                routers: vec![router.clone()],
            };
            node.effective = Some(SiteView { site: &alone, now, audience: Audience::Operator }.jobs());
            node.health = Some(router.health(now));
            node.reported_at = router.report.as_ref().map(|(at, _)| *at);
            node.status = router.status(now).cloned();
            node.problems = router.problems(now);
        }
        Ok(nodes)
    }

    /// Which nodes lack something of `state`. One whose feed has had no news lacks nothing.
    pub async fn spread(&mut self, state: Cursor) -> Result<Spread> {
        if !self.head().await?.knows(state) {
            return Err(Problem::not_found("state", format!("{state}; was the database restored?")).into());
        }
        let lacking = sql!(
            "SELECT id FROM nodes WHERE number < $1 AND number <
             (SELECT MAX(feed.number) FROM feed WHERE feed.feed = nodes.feed) ORDER BY id",
            state.number
        );
        let waiting_for = self.all(lacking, |row| row.get("id")).await?;
        Ok(Spread { state, reached: waiting_for.is_empty(), waiting_for })
    }

    /// The state number that every router of `site` has reached.
    pub(crate) async fn acknowledged(&mut self, site: &str) -> Result<u64> {
        let slowest =
            sql!("SELECT COALESCE(MIN(number), $2) AS n FROM nodes WHERE site = $1", site, i64::MAX);
        self.count(slowest).await
    }
}

impl Change {
    /// Stops waiting for a node that is gone for good.
    pub async fn forget_node(&mut self, id: &str) -> Result<()> {
        if self.run(sql!("DELETE FROM nodes WHERE id = $1", id)).await? == 0 {
            return Err(Problem::not_found("node", id).into());
        }
        self.audit("node.forget", id, &json!({})).await
    }
}
