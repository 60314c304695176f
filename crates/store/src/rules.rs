//! The filter rules that operators and customers write.

use glacis_model::rule::{
    MAX_CUSTOMER_RULES, MAX_LEASE_RULES, MAX_SITE_RULES, RuleSpec, RuleState, SITE_CUSTOMER_RULES,
    SITE_OPERATOR_PREFIXES, SITE_OPERATOR_RULES,
};
use glacis_wire::{
    api::{
        Page, Paging,
        rule::{NewRule, Rule, RuleFilter, SHOWN_PREFIXES, describe},
    },
    filter_state::{FilterEntry, FilterKey},
    problem::{Code, Problem},
};
use jiff::Timestamp;

use crate::{
    Actor, Change, Db, Feed, Named, Result, Store, new_id,
    sql::{Row, Sql, page},
};

const RULES: &str =
    "SELECT id, site, lease, by_customer, spec, prefix_count, spares_known_flows, note, created_at,
    expires_at FROM rules WHERE TRUE";

/// What a rule applies to.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    Site(&'a str),
    Lease { id: &'a str, by_customer: bool },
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
        read_rule(&self.row(query).await?.ok_or_else(|| Problem::not_found("rule", id))?)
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
        row.ok_or_else(|| Problem::not_found("rule", id))?.get("prefixes")
    }

    /// Refuses a rule that a router would have no place for.
    async fn check_room(&mut self, site: &str, rule: &RuleState) -> Result<()> {
        let like_it =
            |sum| sql!(sum).bind("FROM rules WHERE site =", site).bind("AND by_customer =", rule.by_customer);
        let at_site = like_it("SELECT COUNT(*) AS n");
        let beside = like_it("SELECT COUNT(*) AS n")
            .bind("AND direction =", rule.spec.direction)
            .push(if rule.lease.is_none() { "AND lease IS NULL" } else { "" })
            .and("lease =", rule.lease.as_ref());
        let mut limits = match (&rule.lease, rule.by_customer) {
            (None, _) => vec![(beside, 1, MAX_SITE_RULES, "site-wide rules in one direction")],
            (_, false) => vec![(beside, 1, MAX_LEASE_RULES, "operator's rules in one direction on a lease")],
            (_, true) => vec![(beside, 1, MAX_CUSTOMER_RULES, "customer's rules on a lease")],
        };
        if rule.by_customer {
            limits.push((at_site, 1, SITE_CUSTOMER_RULES, "customers' rules at a site"));
        } else {
            let (prefixes, more) =
                (like_it("SELECT CAST(SUM(prefix_count) AS BIGINT) AS n"), rule.spec.prefixes.len());
            limits.push((at_site, 1, SITE_OPERATOR_RULES, "operator's rules at a site"));
            limits.push((
                prefixes,
                more,
                SITE_OPERATOR_PREFIXES,
                "prefixes in the operator's rules at a site",
            ));
        }
        for (query, more, most, what) in limits {
            let query = self.unexpired(query);
            if self.count(query).await? as usize + more > most {
                return Err(Code::RuleLimit.because(format!("there can be at most {most} {what}")).into());
            }
        }
        Ok(())
    }
}

impl Change {
    pub async fn create_rule(&mut self, scope: Scope<'_>, new: &NewRule) -> Result<Rule> {
        let (site, lease, by_customer) = match scope {
            Scope::Site(id) => (self.site(id).await?.id, None, false),
            Scope::Lease { id, by_customer } => {
                (self.running_lease(id).await?.site, Some(id.to_owned()), by_customer)
            }
        };
        // A list that failed to download must not turn into a rule on everyone.
        if new.prefixes.as_ref().is_some_and(Vec::is_empty) {
            return Err(Code::Invalid.because("prefixes is empty; leave it out to match any address").into());
        }
        let spec = new.spec();
        spec.validate(by_customer).map_err(|why| Code::Invalid.because(why.to_string()))?;
        if new.expires_at.is_some_and(|expiry| expiry.as_millisecond() <= self.now.as_millisecond()) {
            return Err(Code::Invalid.because("expires_at is in the past").into());
        }
        if let Some(id) = &new.replaces {
            let old = self.rule(id).await?;
            if old.site != site || old.lease != lease || by_customer && !old.by_customer {
                return Err(Problem::not_found("rule", id).into());
            }
            self.delete_rule(id).await?;
        }
        let state =
            RuleState { id: new_id("rule", self.now), lease, by_customer, spec, expires_at: new.expires_at };
        self.check_room(&site, &state).await?;

        let RuleState { id, lease, spec, expires_at, .. } = &state;
        let brief =
            RuleSpec { prefixes: spec.prefixes.iter().take(SHOWN_PREFIXES).copied().collect(), ..*spec };
        let lines: String = spec.prefixes.iter().map(|prefix| format!("{prefix}\n")).collect();
        let (count, spares) = (spec.prefixes.len() as u64, spec.spares_known_flows());
        let row = values![
            id,
            site,
            lease,
            by_customer,
            spec.direction,
            brief,
            count,
            spares,
            new.note,
            self.now,
            expires_at,
            lines
        ];
        self.run(sql!("INSERT INTO rules VALUES").tuple(row)).await?;
        let rule = self.rule(id).await?;
        self.publish(Feed::Site(&site), FilterEntry::Rule(state)).await?;
        self.audit("rule.create", &rule.id, &rule).await?;
        Ok(rule)
    }

    pub async fn delete_rule(&mut self, id: &str) -> Result<()> {
        self.remove_rules("rule.delete", sql!(RULES).bind("AND id =", id)).await
    }

    /// Removes the rules and lifts of a site or a lease that is going: `column` is `site =` or `lease =`.
    pub(crate) async fn withdraw_rules(&mut self, column: &'static str, id: &str) -> Result<()> {
        self.remove_rules("rule.delete", sql!(RULES).and(column, Some(id))).await?;
        self.remove_lifts(column, id).await.map(drop)
    }

    async fn remove_rules(&mut self, action: &str, query: Sql) -> Result<()> {
        for rule in self.all(query, read_rule).await? {
            self.run(sql!("DELETE FROM rules WHERE id = $1", rule.id)).await?;
            self.retract(Feed::Site(&rule.site), FilterKey::Rule(rule.id.clone())).await?;
            self.audit(action, &rule.id, &rule).await?;
        }
        Ok(())
    }
}

impl Store {
    /// Removes the rules and lifts that have run out. The routers have stopped applying them by themselves.
    pub async fn expire_rules(&self, now: Timestamp) -> Result<()> {
        let any = sql!(
            "SELECT 1 FROM rules WHERE expires_at <= $1 UNION ALL SELECT 1 FROM lifts WHERE until <= $1",
            now
        );
        if !self.read().await?.exists(any).await? {
            return Ok(());
        }
        let mut change = self.change(Actor::system()).await?;
        change.remove_rules("rule.expire", sql!(RULES).bind("AND expires_at <=", now)).await?;
        change.remove_lifts("until <=", now).await?;
        change.commit().await
    }
}
