//! How far each node has come.

use glacis_wire::{
    api::{
        Page, Paging,
        node::{Node, Spread},
    },
    effective::Router,
    feed::Cursor,
    router_status::RouterStatus,
};
use jiff::Timestamp;

use crate::{
    Change, Db, Error, Feed, Result, Store,
    sql::{Row, Sql, now, page},
};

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

/// What was last noted of a node.
pub struct NodeRow {
    pub number: u64,
    pub version: Option<String>,
    pub seen_at: Timestamp,
    /// The site of the token that speaks for it: empty for the API's own process, and `None` if that is not known yet.
    pub token_site: Option<String>,
}

impl Feed<'_> {
    /// The id of a node that follows it.
    pub fn node_id(self, name: &str) -> String {
        format!("{}:{name}", self.name())
    }
}

impl Store {
    /// Notes that a known node has come further within the present epoch, and tells whether that was so. It is the usual
    /// case on a busy feed, and takes one statement.
    pub async fn note_progress(&self, feed: Feed<'_>, contact: Contact<'_>) -> Result<bool> {
        let Some(Cursor { epoch, number }) = contact.applied else { return Ok(false) };
        let update =
            "UPDATE nodes SET version = $2, number = $3, seen_at = $4 WHERE id = $1 AND token_site = $5
            AND number < $3 AND EXISTS (SELECT 1 FROM head WHERE epoch = $6 AND head.number >= $3)";
        let token_site = contact.token_site.unwrap_or_default();
        let mut update =
            sql!(update, feed.node_id(contact.name), contact.version, number, now(), token_site, epoch);
        if self.0.postgres {
            // The node repeats an acknowledgement that a crash has lost, so this one need not wait for the disk.
            update = update.push("AND set_config('synchronous_commit', 'off', TRUE) = 'off'");
        }
        Ok(self.write_alone(update).await? > 0)
    }
}

impl Db {
    pub async fn node_row(&mut self, id: &str) -> Result<Option<NodeRow>> {
        let find = sql!("SELECT number, version, seen_at, token_site FROM nodes WHERE id = $1", id);
        self.first(find, |row| Ok(read!(row => NodeRow { number, version, seen_at, token_site }))).await
    }

    /// How many nodes follow a feed; with `token_site`, under that site's tokens.
    pub async fn count_nodes(&mut self, feed: Feed<'_>, token_site: Option<&str>) -> Result<u64> {
        self.count(
            sql!("SELECT COUNT(*) AS n FROM nodes WHERE feed = $1", feed.name())
                .and("token_site =", token_site),
        )
        .await
    }

    /// With no `number`, the node keeps the one that it has.
    pub async fn save_contact(
        &mut self,
        feed: Feed<'_>,
        contact: Contact<'_>,
        number: Option<u64>,
    ) -> Result<()> {
        let site = match feed {
            Feed::Dns => None,
            Feed::Site(site) => Some(site),
        };
        let note = "INSERT INTO nodes (id, feed, name, site, version, number, seen_at, token_site)
            VALUES ($1, $2, $3, $4, $5, COALESCE($6, 0), $7, $8) ON CONFLICT (id)
            DO UPDATE SET version = $5, number = COALESCE($6, nodes.number), seen_at = $7, token_site = $8";
        let Contact { name, version, token_site, .. } = contact;
        let note = sql!(
            note,
            feed.node_id(name),
            feed.name(),
            name,
            site,
            version,
            number,
            self.now,
            token_site.unwrap_or_default()
        );
        self.run(note).await.map(drop)
    }

    /// This also locks the router's row.
    pub async fn save_status(&mut self, site: &str, status: &RouterStatus, at: Timestamp) -> Result<()> {
        let (feed, name) = (Feed::Site(site), &status.router);
        let record = "INSERT INTO nodes (id, feed, name, site, number, seen_at, status, status_at)
            VALUES ($1, $2, $3, $4, 0, $5, $6, $5) ON CONFLICT (id) DO UPDATE SET seen_at = $5, status = $6, status_at = $5";
        self.run(sql!(record, feed.node_id(name), feed.name(), name, site, at, status)).await.map(drop)
    }

    /// They lack all that comes from a router's status.
    pub async fn bare_nodes(&mut self, paging: &Paging) -> Result<Page<Node>> {
        let nodes = self.load_nodes(self.select_nodes().paged::<String>("id", paging)?).await?;
        Ok(page(nodes, paging, |node| node.id.clone()))
    }

    pub async fn bare_node(&mut self, id: &str) -> Result<Node> {
        let found = self.load_nodes(self.select_nodes().bind("AND id =", id)).await?.pop();
        found.ok_or_else(|| Error::missing("node", id))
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
        self.all(select, |row| {
            Ok(read!(row => Node {
                id, name, site, version, number, behind, lag_ms, seen_at;
                health: None, reported_at: None, status: None, effective: None, problems: Vec::new()
            }))
        })
        .await
    }

    /// Which nodes lack something of `state`. One whose feed has had no news lacks nothing.
    pub async fn spread(&mut self, state: Cursor) -> Result<Spread> {
        if !self.head().await?.knows(state) {
            return Err(Error::missing("state", format!("{state}; was the database restored?")));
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
    pub async fn remove_node(&mut self, id: &str) -> Result<()> {
        match self.run(sql!("DELETE FROM nodes WHERE id = $1", id)).await? {
            0 => Err(Error::missing("node", id)),
            _ => Ok(()),
        }
    }
}
