//! Automatic rules that the operator has lifted.

use glacis_model::rule::Lift;
use glacis_wire::{
    api::{
        Page, Paging,
        rule::{LONGEST_LIFT, LiftedRule},
    },
    filter_state::{FilterEntry, FilterKey},
    problem::{Code, Problem},
};
use jiff::Timestamp;

use crate::{
    Change, Db, Feed, Result,
    sql::{Row, page},
    value::ToSql,
};

fn read_lift(row: &Row) -> Result<LiftedRule> {
    Ok(read!(row => LiftedRule { rule, site, lease, until }))
}

impl Db {
    pub async fn lifts(&mut self, paging: &Paging) -> Result<Page<LiftedRule>> {
        let query = sql!("SELECT * FROM lifts WHERE until > $1", self.now).paged::<String>("rule", paging)?;
        Ok(page(self.all(query, read_lift).await?, paging, |lift| lift.rule.clone()))
    }
}

impl Change {
    /// The latest attack that names the rule tells which site and lease it is for.
    pub async fn lift_rule(&mut self, rule: &str, until: Timestamp) -> Result<LiftedRule> {
        if until <= self.now || until > self.now + LONGEST_LIFT {
            return Err(Code::Invalid.because("until: expected a time within the next 24 hours").into());
        }
        let find = sql!(
            "SELECT site, lease FROM attacks WHERE REPLACE(figures, $1, '') <> figures ORDER BY id DESC LIMIT 1",
            format!(r#""id":{rule:?}"#)
        );
        let row = self.row(find).await?;
        let row = row.ok_or_else(|| Problem::not_found("attack report with the automatic rule", rule))?;
        let lift = read!(row => LiftedRule { site, lease; rule: rule.to_owned(), until });
        match &lift.lease {
            Some(lease) => drop(self.running_lease(lease).await?),
            None => drop(self.site(&lift.site).await?),
        }
        self.remove_lifts("rule =", rule).await?;
        self.run(sql!("INSERT INTO lifts VALUES").tuple(values![rule, lift.site, lift.lease, until])).await?;
        self.publish(Feed::Site(&lift.site), FilterEntry::Lift(Lift { rule: rule.to_owned(), until }))
            .await?;
        self.audit("rule.lift", rule, &lift).await?;
        Ok(lift)
    }

    /// Ends a lift, if there is one.
    pub async fn restore_rule(&mut self, rule: &str) -> Result<()> {
        for lift in self.remove_lifts("rule =", rule).await? {
            self.audit("rule.restore", rule, &lift).await?;
        }
        Ok(())
    }

    pub(crate) async fn remove_lifts(
        &mut self,
        condition: &'static str,
        value: impl ToSql + Send,
    ) -> Result<Vec<LiftedRule>> {
        let delete = sql!("DELETE FROM lifts WHERE").bind(condition, value).push("RETURNING *");
        let lifts = self.all(delete, read_lift).await?;
        for lift in &lifts {
            self.retract(Feed::Site(&lift.site), FilterKey::Lift(lift.rule.clone())).await?;
        }
        Ok(lifts)
    }
}
