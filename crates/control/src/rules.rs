//! The filter rules that operators and customers write.

use glacis_model::rule::{
    MAX_CUSTOMER_RULES, MAX_LEASE_RULES, MAX_SITE_RULES, RuleState, SITE_CUSTOMER_RULES,
    SITE_OPERATOR_PREFIXES, SITE_OPERATOR_RULES,
};
use glacis_store::{Actor, Feed, RuleCount, RulesOf, new_id};
use glacis_wire::{
    api::rule::{NewRule, Rule},
    filter_state::{FilterEntry, FilterKey},
    problem::{Code, Problem},
};
use jiff::Timestamp;

use crate::{Change, Control, Result, error::refuse};

/// What a rule applies to.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    Site(&'a str),
    Lease { id: &'a str, by_customer: bool },
}

/// Refuses a rule that a router would have no place for.
fn check_room(rule: &RuleState, RuleCount { at_site, prefixes, beside }: RuleCount) -> Result<()> {
    let mut limits = vec![match (&rule.lease, rule.by_customer) {
        (None, _) => (beside + 1, MAX_SITE_RULES, "site-wide rules in one direction"),
        (_, false) => (beside + 1, MAX_LEASE_RULES, "operator's rules in one direction on a lease"),
        (_, true) => (beside + 1, MAX_CUSTOMER_RULES, "customer's rules on a lease"),
    }];
    if rule.by_customer {
        limits.push((at_site + 1, SITE_CUSTOMER_RULES, "customers' rules at a site"));
    } else {
        limits.push((at_site + 1, SITE_OPERATOR_RULES, "operator's rules at a site"));
        let prefixes = prefixes + rule.spec.prefixes.len() as u64;
        limits.push((prefixes, SITE_OPERATOR_PREFIXES, "prefixes in the operator's rules at a site"));
    }
    match limits.into_iter().find(|(count, most, _)| *count > *most as u64) {
        Some((_, most, what)) => refuse(Code::RuleLimit, format!("there can be at most {most} {what}")),
        None => Ok(()),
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
        check_room(&state, self.count_rules_like(&site, &state).await?)?;
        self.insert_rule(&site, &state, new.note.as_deref()).await?;
        let rule = self.rule(&state.id).await?;
        self.announce(Feed::Site(&site), FilterEntry::Rule(state));
        self.audit("rule.create", &rule.id, &rule);
        Ok(rule)
    }

    pub async fn delete_rule(&mut self, id: &str) -> Result<()> {
        self.end_rules("rule.delete", RulesOf::Id(id)).await
    }

    /// Removes the rules and lifts of a site or a lease that is going.
    pub(crate) async fn withdraw_rules(&mut self, which: RulesOf<'_>) -> Result<()> {
        self.end_rules("rule.delete", which).await?;
        self.end_lifts(which).await.map(drop)
    }

    async fn end_rules(&mut self, action: &str, which: RulesOf<'_>) -> Result<()> {
        for rule in self.remove_rules(which).await? {
            self.withdraw(Feed::Site(&rule.site), FilterKey::Rule(rule.id.clone()));
            self.audit(action, &rule.id, &rule);
        }
        Ok(())
    }
}

impl Control {
    /// Removes the rules and lifts that have run out. The routers have stopped applying them by themselves.
    pub async fn expire_rules(&self, now: Timestamp) -> Result<()> {
        if !self.glance().await?.has_expired_rules(now).await? {
            return Ok(());
        }
        let mut change = self.change(Actor::system()).await?;
        change.end_rules("rule.expire", RulesOf::ExpiredAt(now)).await?;
        change.end_lifts(RulesOf::ExpiredAt(now)).await?;
        change.commit().await
    }
}
