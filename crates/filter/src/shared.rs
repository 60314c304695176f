//! What the daemon's threads and tasks share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use glacis_model::feed::Cursor;
use tokio::sync::watch;

use crate::{
    Config, Desired, Engine, Error, Now, interface,
    report::{metrics::Metrics, status::Status},
    sync::routes::{self, Wanted},
};

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone)]
pub(crate) struct Shared {
    engine: Arc<Mutex<Engine>>,
    /// The site's state that is in the maps, once there is any. Whoever needs the engine too locks this first.
    pub site: Arc<Mutex<Option<Desired>>>,
    pub routes: watch::Sender<Wanted>,
    pub metrics: Arc<Metrics>,
    pub status: Status,
}

impl Shared {
    pub(crate) fn new(engine: Engine, router: &str) -> Self {
        let routes = if engine.config.install_routes { Wanted::Unknown } else { Wanted::Unmanaged };
        let status = Status::new(router);
        // The first report must not say that routes are none of this router's business.
        status.update(|status| status.routes = engine.config.install_routes.then(Default::default));
        Self {
            engine: Arc::new(engine.into()),
            site: Arc::default(),
            routes: watch::Sender::new(routes),
            metrics: Arc::default(),
            status,
        }
    }

    pub(crate) fn engine(&self) -> MutexGuard<'_, Engine> {
        lock(&self.engine)
    }

    /// Puts the site's state as of `cursor` into the maps and the routing table.
    pub(crate) fn apply(&self, desired: &Desired, cursor: Cursor) -> Result<(), Error> {
        let mut engine = self.engine();
        engine.apply(desired, Now::read())?;
        engine.tables.set_cursor(cursor);
        self.status.read_modes(&engine.tables);
        let config = engine.config.clone();
        drop(engine);
        self.plan_routes(&config, desired.site.is_some().then_some((desired, cursor)))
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
            Some(desired) if changed => self.apply(desired, cursor),
            Some(_) => Ok(()),
            None => self.plan_routes(config, None),
        }
    }

    fn plan_routes(&self, config: &Config, state: Option<(&Desired, Cursor)>) -> Result<(), Error> {
        self.routes.send_replace(match state {
            _ if !config.install_routes => Wanted::Unmanaged,
            None => Wanted::Unknown,
            Some((desired, cursor)) => {
                Wanted::Known(routes::Plan::new(desired, cursor.number, interface::plan(config)?).into())
            }
        });
        Ok(())
    }
}
