//! The filter rules that operators and customers write, and the automatic rules that the operator has lifted.

use glacis_model::rule::{RuleSpec, RuleState};
use glacis_wire::api::{
    Page, Paging,
    rule::{LiftedRule, Rule, RuleFilter, SHOWN_PREFIXES, describe},
};
use jiff::Timestamp;

use crate::{
    Change, Db, Error, Named, Result,
    sql::{Row, Sql, page},
};

const RULES: &str =
    "SELECT id, site, lease, by_customer, spec, prefix_count, spares_known_flows, note, created_at,
    expires_at FROM rules WHERE TRUE";

/// Which rules or lifts are meant.
#[derive(Clone, Copy, Debug)]
pub enum RulesOf<'a> {
    Id(&'a str),
    Site(&'a str),
    Lease(&'a str),
    ExpiredAt(Timestamp),
}

impl RulesOf<'_> {
    /// Appends the condition. Rules and lifts have other names for their id and their expiry.
    fn narrow(self, sql: Sql, [id_is, expired_at]: [&'static str; 2]) -> Sql {
        match self {
            Self::Id(id) => sql.bind(id_is, id),
            Self::Site(site) => sql.bind("site =", site),
            Self::Lease(lease) => sql.bind("lease =", lease),
            Self::ExpiredAt(time) => sql.bind(expired_at, time),
        }
    }
}

/// What a site has of the operator's rules, or of the customers'.
pub struct RuleCount {
    pub at_site: u64,
    pub prefixes: u64,
    /// Those for one lease, or for the whole site, in one direction.
    pub beside: u64,
}

fn read_lift(row: &Row) -> Result<LiftedRule> {
    Ok(read!(row => LiftedRule { rule, site, lease, until }))
}

fn read_rule(row: &Row) -> Result<Rule> {
    let spec: RuleSpec = row.get("spec")?;
    let (prefix_count, spares_known_flows) = (row.get("prefix_count")?, row.get("spares_known_flows")?);
    let text = describe(&spec, prefix_count, spares_known_flows);
    let RuleSpec { direction, action, protocol, source_ports, destination_ports, lengths, prefixes, limit } =
        spec;
    Ok(read!(row => Rule {
        id, site, lease, by_customer, note, created_at, expires_at;
        text, direction, action, protocol, source_ports, destination_ports, lengths, prefix_count,
        first_prefixes: prefixes, limit, spares_known_flows
    }))
}

impl Db {
    fn unexpired(&self, query: Sql) -> Sql {
        query.bind("AND (expires_at IS NULL OR expires_at >", self.now).push(")")
    }

    pub async fn rule(&mut self, id: &str) -> Result<Rule> {
        let query = self.unexpired(sql!(RULES).bind("AND id =", id));
        read_rule(&self.row(query).await?.ok_or_else(|| Error::missing("rule", id))?)
    }

    pub async fn rules(&mut self, filter: &RuleFilter, paging: &Paging) -> Result<Page<Rule>> {
        let site = self.stored_id_if(Named::Site, filter.site.as_deref()).await?;
        let query = (self.unexpired(sql!(RULES)))
            .and("site =", site)
            .and("lease =", filter.lease.as_ref())
            .and("by_customer =", filter.by_customer)
            .paged::<String>("id", paging)?;
        Ok(page(self.all(query, read_rule).await?, paging, |rule| rule.id.clone()))
    }

    /// One to a line.
    pub async fn rule_prefixes(&mut self, id: &str) -> Result<String> {
        let row = self.row(sql!("SELECT prefixes FROM rules WHERE id = $1", id)).await?;
        row.ok_or_else(|| Error::missing("rule", id))?.get("prefixes")
    }

    /// Counts the rules that compete with `rule` for a router's room.
    pub async fn count_rules_like(&mut self, site: &str, rule: &RuleState) -> Result<RuleCount> {
        let count = "SELECT COUNT(*) AS at_site, CAST(COALESCE(SUM(prefix_count), 0) AS BIGINT) AS prefixes,
            COUNT(CASE WHEN direction = $3 AND COALESCE(lease, '') = $4 THEN 1 END) AS beside
            FROM rules WHERE site = $1 AND by_customer = $2";
        let count = sql!(
            count,
            site,
            rule.by_customer,
            rule.spec.direction,
            rule.lease.as_deref().unwrap_or_default()
        );
        let row = self.head_row(self.unexpired(count)).await?;
        Ok(read!(row => RuleCount { at_site, prefixes, beside }))
    }

    pub async fn has_expired_rules(&mut self, now: Timestamp) -> Result<bool> {
        self.exists(sql!(
            "SELECT 1 FROM rules WHERE expires_at <= $1 UNION ALL SELECT 1 FROM lifts WHERE until <= $1",
            now
        ))
        .await
    }

    pub async fn lifts(&mut self, paging: &Paging) -> Result<Page<LiftedRule>> {
        let query = sql!("SELECT * FROM lifts WHERE until > $1", self.now).paged::<String>("rule", paging)?;
        Ok(page(self.all(query, read_lift).await?, paging, |lift| lift.rule.clone()))
    }
}

impl Change {
    pub async fn insert_rule(&mut self, site: &str, rule: &RuleState, note: Option<&str>) -> Result<()> {
        let RuleState { id, lease, by_customer, spec, expires_at } = rule;
        let brief =
            RuleSpec { prefixes: spec.prefixes.iter().take(SHOWN_PREFIXES).copied().collect(), ..*spec };
        let lines: String = spec.prefixes.iter().map(|prefix| format!("{prefix}\n")).collect();
        let mut row =
            values![id, site, lease, by_customer, spec.direction, brief, spec.prefixes.len() as u64];
        row.extend(values![spec.spares_known_flows(), note, self.now, expires_at, lines]);
        self.run(sql!("INSERT INTO rules VALUES").tuple(row)).await.map(drop)
    }

    /// Gives the rules that there were.
    pub async fn remove_rules(&mut self, which: RulesOf<'_>) -> Result<Vec<Rule>> {
        let columns = ["id =", "expires_at <="];
        let rules = self.all(which.narrow(sql!(RULES).push("AND"), columns), read_rule).await?;
        if !rules.is_empty() {
            self.run(which.narrow(sql!("DELETE FROM rules WHERE"), columns)).await?;
        }
        Ok(rules)
    }

    pub async fn insert_lift(&mut self, lift: &LiftedRule) -> Result<()> {
        self.run(sql!(
            "INSERT INTO lifts VALUES ($1, $2, $3, $4)",
            lift.rule,
            lift.site,
            lift.lease,
            lift.until
        ))
        .await
        .map(drop)
    }

    /// Gives the lifts that there were.
    pub async fn remove_lifts(&mut self, which: RulesOf<'_>) -> Result<Vec<LiftedRule>> {
        let delete = which.narrow(sql!("DELETE FROM lifts WHERE"), ["rule =", "until <="]);
        self.all(delete.push("RETURNING *"), read_lift).await
    }
}
