//! Sites, pools and customers.

use std::collections::HashSet;

use glacis_wire::api::{
    customer::{CustomerPatch, NewCustomer},
    import::{Row, Status, slug},
    pool::{NewPool, PoolPatch},
    site::{NewSite, SitePatch},
};

use super::{Group, Outcome, Run, Step, blame, fault, if_found};

/// Whether a value is given, and is not the one that is there.
pub(super) fn differs<T: PartialEq>(given: Option<T>, present: Option<T>) -> bool {
    given.is_some() && given != present
}

impl Run<'_> {
    pub(super) async fn site(&mut self, group: &Group<'_>) -> Step {
        let (id, first) = (group.id, group.first());
        let (_, country) = group.value("country", |row| &row.country)?;
        let (_, city) = group.value("city", |row| &row.city)?;
        let (_, region) = group.value("site_region", |row| &row.site_region)?;
        let (_, uplink_gbps) = group.value("uplink_gbps", |row| &row.uplink_gbps)?;
        let (_, gateway4) = group.value("gateway4", |row| &row.gateway4)?;
        let (_, gateway6) = group.value("gateway6", |row| &row.gateway6)?;
        let Some(site) = if_found(self.change.site(id).await)? else {
            let lacking = format!("there is no site {id}; create it, or give its country and city");
            let (country, city) = country.zip(city).ok_or_else(|| fault(first, "site", lacking))?;
            let id = id.parse().map_err(|why| fault(first, "site", why))?;
            let new = NewSite { id, country, city, gateway4, gateway6, region, uplink_gbps };
            self.change.create_site(&new).await.map_err(blame(first, "site"))?;
            self.count("sites", Outcome::Created);
            return Ok(());
        };
        let changed = differs(country.as_deref(), Some(&site.country))
            || differs(city.as_deref(), Some(&site.city))
            || differs(region.as_deref(), site.region.as_deref())
            || differs(uplink_gbps, site.uplink_gbps)
            || differs(gateway4, site.gateway4)
            || differs(gateway6, site.gateway6);
        if changed {
            let patch = SitePatch {
                country,
                city,
                gateway4: gateway4.map(Some),
                gateway6: gateway6.map(Some),
                region: region.map(Some),
                uplink_gbps: uplink_gbps.map(Some),
            };
            self.change.update_site(id, &patch).await.map_err(blame(first, "site"))?;
            self.note(first, "site", format!("the place, uplink or gateways of {id} are replaced"));
        }
        self.count("sites", if changed { Outcome::Changed } else { Outcome::Unchanged });
        Ok(())
    }

    /// The id of the one site that another system's name for it can mean.
    async fn site_named(&mut self, index: usize, name: &str) -> Step<String> {
        let sites = sql!("SELECT id, city FROM sites");
        let sites = self.change.all(sites, |row| Ok([row.get::<String>("id")?, row.get("city")?])).await?;
        for column in 0..2 {
            let mut matching = sites.iter().filter(|site| slug(&site[column]) == slug(name));
            if let (Some([id, _]), None) = (matching.next(), matching.next()) {
                return Ok(id.clone());
            }
        }
        Err(fault(
            index,
            "site",
            format!("no one site is {name:?}; create it, or say which with --site \"{name}=ID\""),
        ))
    }

    pub(super) async fn pool(&mut self, index: usize, row: &Row) -> Step {
        let Some(prefix) = row.pool else { return Ok(()) };
        let site = match row.site.as_deref() {
            Some(name) if row.foreign => self.site_named(index, name).await?,
            Some(id) => id.to_owned(),
            None => {
                return Err(fault(
                    index,
                    "site",
                    format!("{prefix} has none; give one in the file or with --site"),
                ));
            }
        };
        // Not `pool`, which counts the addresses, since every row of a machine may repeat its pool.
        let known = self.change.row(sql!("SELECT * FROM pools WHERE id = $1", prefix.id())).await?;
        let (mut outcome, mut patch) = (Outcome::Unchanged, PoolPatch { draining: None, reverse_zone: None });
        if let Some(known) = &known {
            let other: String = known.get("site")?;
            if other != site {
                return Err(fault(index, "pool", format!("{prefix} is a pool at {other}")));
            }
            let zone = row.reverse_zone.as_ref().map(|name| name.for_pool(prefix.net())).transpose();
            if differs(zone.map_err(|why| fault(index, "reverse_zone", why))?, known.get("reverse_zone")?) {
                patch.reverse_zone = Some(row.reverse_zone.clone());
            }
        } else {
            let site = site.parse().map_err(|why| fault(index, "site", why))?;
            let new = NewPool { site, prefix, reverse_zone: row.reverse_zone.clone() };
            self.change.create_pool(&new).await.map_err(blame(index, "pool"))?;
            outcome = Outcome::Created;
        }
        let draining = known.as_ref().map_or(Ok(false), |known| known.get("draining"))?;
        patch.draining = (row.status == Some(Status::Draining) && !draining).then_some(true);
        if patch.draining.is_some() || patch.reverse_zone.is_some() {
            self.change.update_pool(&prefix.id(), &patch).await.map_err(blame(index, "pool"))?;
            outcome = if known.is_some() { Outcome::Changed } else { outcome };
        }
        if self.pools.insert(prefix.id()) {
            self.count("pools", outcome);
        }
        Ok(())
    }

    /// Takes from another system's row what is not ours. `described` are the machines that other rows create.
    pub(super) async fn sift(&mut self, index: usize, row: &mut Row, described: &HashSet<String>) -> Step {
        let Some(address) = row.address else { return Ok(()) };
        if self.change.pool_around(address).await?.is_none() {
            if !row.foreign {
                return Err(fault(
                    index,
                    "address",
                    format!("{address} is in no pool; add a row for its pool"),
                ));
            }
            self.note(index, "address", format!("{address} is in no pool, and is left out"));
            *row = Row::default();
        }
        if !row.foreign {
            return Ok(());
        }
        if let Some((machine, _)) = row.machine.as_deref().zip(row.customer.as_ref()) {
            if described.contains(machine) || if_found(self.change.machine(machine).await)?.is_some() {
                return Ok(());
            }
            self.note(index, "machine", format!("there is no machine {machine}, so {address} gets no lease"));
        }
        (row.machine, row.customer, row.customer_name) = (None, None, None);
        Ok(())
    }

    pub(super) async fn customer(&mut self, group: &Group<'_>) -> Step {
        let (id, first) = (group.id, group.first());
        // Another system's name for a customer serves only for a new one.
        let (_, name) =
            group.value("customer_name", |row| if row.foreign { &None } else { &row.customer_name })?;
        let (_, external_ref) = group.value("customer_ref", |row| &row.customer_ref)?;
        let outcome = match if_found(self.change.customer(id).await)? {
            None => {
                let id = id.parse().map_err(|why| fault(first, "customer", why))?;
                let name = name.or_else(|| group.rows.iter().find_map(|(_, row)| row.customer_name.clone()));
                let new = NewCustomer { id, name, external_ref };
                self.change.create_customer(&new).await.map_err(blame(first, "customer"))?;
                Outcome::Created
            }
            Some(old)
                if differs(name.as_deref(), old.name.as_deref())
                    || differs(external_ref.as_deref(), old.external_ref.as_deref()) =>
            {
                let patch = CustomerPatch { name: name.map(Some), external_ref: external_ref.map(Some) };
                self.change.update_customer(id, &patch).await?;
                self.note(first, "customer", format!("the name or reference of {id} is replaced"));
                Outcome::Changed
            }
            Some(_) => Outcome::Unchanged,
        };
        self.count("customers", outcome);
        Ok(())
    }
}
