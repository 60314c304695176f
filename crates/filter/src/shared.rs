//! What the daemon's threads and tasks share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use glacis_wire::feed::Cursor;

use crate::{
    clock::Now,
    config::Config,
    engine::Engine,
    error::Error,
    report::{metrics::Metrics, status::Status},
    sync::{
        changes::ChangedKeys,
        desired::Desired,
        routes::{Inbox, Wanted, plan::PlanUpdate},
    },
};

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone)]
pub(crate) struct Shared {
    engine: Arc<Mutex<Engine>>,
    /// The site's state that is in the maps, once there is any. Whoever needs the engine too locks this first.
    pub site: Arc<Mutex<Option<Desired>>>,
    pub routes: Arc<Inbox>,
    pub metrics: Arc<Metrics>,
    pub status: Status,
}

impl Shared {
    pub(crate) fn new(engine: Engine, router: &str) -> Self {
        let routes = routes_without_state(&engine.config);
        let status = Status::new(router);
        // The first report must not say that routes are none of this router's business.
        status.update(|status| status.routes = engine.config.install_routes.then(Default::default));
        Self {
            engine: Arc::new(engine.into()),
            site: Arc::default(),
            routes: Arc::new(Inbox::new(routes)),
            metrics: Arc::default(),
            status,
        }
    }

    pub(crate) fn engine(&self) -> MutexGuard<'_, Engine> {
        lock(&self.engine)
    }

    /// Puts what has `changed` in the site's state, as of `cursor`, into the maps and the routing table.
    pub(crate) fn update(
        &self,
        desired: &Desired,
        changed: &ChangedKeys,
        cursor: Cursor,
    ) -> Result<(), Error> {
        let mut engine = self.engine();
        engine.update(desired, changed, Now::read())?;
        engine.tables.set_cursor(cursor);
        self.status.read_modes(&engine.tables);
        self.status.update(|status| status.unplaced_leases = engine.slots.unplaced_leases());
        let config = engine.config.clone();
        drop(engine);
        self.routes.send(if !config.install_routes || desired.site.is_none() {
            routes_without_state(&config)
        } else if changed.whole_site {
            Wanted::Known(Some(PlanUpdate::whole_site(desired, cursor.number, config.interfaces()?)))
        } else {
            Wanted::Known(Some(PlanUpdate::of_leases(desired, cursor.number, changed)))
        });
        Ok(())
    }

    /// Puts the router's own config into effect, together with the site's state if there is any yet.
    pub(crate) fn configure(&self, config: &Config) -> Result<(), Error> {
        let (site, mut engine) = (lock(&self.site), self.engine());
        let changed = engine.config != *config;
        engine.configure(config, Now::read())?;
        self.status.read_modes(&engine.tables);
        let cursor = engine.tables.cursor();
        drop(engine);
        match &*site {
            Some(desired) if changed => return self.update(desired, &ChangedKeys::whole_site(), cursor),
            Some(_) => {}
            None => self.routes.send(routes_without_state(config)),
        }
        Ok(())
    }
}

fn routes_without_state(config: &Config) -> Wanted {
    if config.install_routes { Wanted::Unknown } else { Wanted::Unmanaged }
}
