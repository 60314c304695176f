//! Automatic rules that the operator has lifted.

use glacis_model::rule::Lift;
use glacis_store::{Feed, RulesOf};
use glacis_wire::{
    api::rule::{LONGEST_LIFT, LiftedRule},
    filter_state::{FilterEntry, FilterKey},
    problem::{Code, Problem},
};
use jiff::Timestamp;

use crate::{Change, Result};

impl Change {
    /// The latest attack that names the rule tells which site and lease it is for.
    pub async fn lift_rule(&mut self, rule: &str, until: Timestamp) -> Result<LiftedRule> {
        if until <= self.now || until > self.now + LONGEST_LIFT {
            return Err(Code::Invalid.because("until: expected a time within the next 24 hours").into());
        }
        let found = self.attack_with_rule(rule).await?;
        let (site, lease) =
            found.ok_or_else(|| Problem::not_found("attack report with the automatic rule", rule))?;
        let lift = LiftedRule { rule: rule.to_owned(), site, lease, until };
        match &lift.lease {
            Some(lease) => drop(self.running_lease(lease).await?),
            None => drop(self.site(&lift.site).await?),
        }
        self.end_lifts(RulesOf::Id(rule)).await?;
        self.insert_lift(&lift).await?;
        self.announce(Feed::Site(&lift.site), FilterEntry::Lift(Lift { rule: rule.to_owned(), until }));
        self.audit("rule.lift", rule, &lift);
        Ok(lift)
    }

    /// Ends a lift, if there is one.
    pub async fn restore_rule(&mut self, rule: &str) -> Result<()> {
        for lift in self.end_lifts(RulesOf::Id(rule)).await? {
            self.audit("rule.restore", rule, &lift);
        }
        Ok(())
    }

    pub(crate) async fn end_lifts(&mut self, which: RulesOf<'_>) -> Result<Vec<LiftedRule>> {
        let lifts = self.remove_lifts(which).await?;
        for lift in &lifts {
            self.withdraw(Feed::Site(&lift.site), FilterKey::Lift(lift.rule.clone()));
        }
        Ok(lifts)
    }
}
