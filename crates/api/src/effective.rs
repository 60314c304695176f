//! Puts what is in effect on the routers beside what was asked for, in an answer about to be sent.

use std::slice;

use axum::Json;
use glacis_control::{Change, Result, add_address_effects, add_lease_effects, add_site_effects};
use glacis_store::Db;
use glacis_wire::{
    api::{Page, address::Address, lease::Lease, site::Site, token::Role},
    effective::Audience,
};

use crate::{caller::Caller, failure::Reply};

/// Something with an `effective` field.
pub(crate) trait HasEffect: Sized {
    fn add_effects(
        db: &mut Db,
        items: &mut [Self],
        audience: Audience,
    ) -> impl Future<Output = Result<()>> + Send;
}

impl HasEffect for Site {
    async fn add_effects(db: &mut Db, sites: &mut [Self], audience: Audience) -> Result<()> {
        add_site_effects(db, sites, audience).await
    }
}

impl HasEffect for Lease {
    async fn add_effects(db: &mut Db, leases: &mut [Self], audience: Audience) -> Result<()> {
        add_lease_effects(db, leases, audience).await
    }
}

impl HasEffect for Address {
    async fn add_effects(db: &mut Db, addresses: &mut [Self], audience: Audience) -> Result<()> {
        add_address_effects(db, addresses, audience).await
    }
}

impl Caller {
    fn audience(&self) -> Audience {
        if self.token.role == Role::Operator { Audience::Operator } else { Audience::Customer }
    }

    pub(crate) async fn with_effect<T: HasEffect>(&self, db: &mut Db, mut item: T) -> Reply<Json<T>> {
        T::add_effects(db, slice::from_mut(&mut item), self.audience()).await?;
        Ok(Json(item))
    }

    pub(crate) async fn with_effects<T: HasEffect>(
        &self,
        db: &mut Db,
        mut page: Page<T>,
    ) -> Reply<Json<Page<T>>> {
        T::add_effects(db, &mut page.items, self.audience()).await?;
        Ok(Json(page))
    }

    /// Commits a change and answers with `item`. The effect is read first, so that a failure to read it does not
    /// report a saved change as failed.
    pub(crate) async fn saved_with_effect<T: HasEffect>(
        &self,
        mut change: Change,
        item: T,
    ) -> Reply<Json<T>> {
        change.flush().await?;
        let answer = self.with_effect(&mut change, item).await?;
        change.commit().await?;
        Ok(answer)
    }
}
