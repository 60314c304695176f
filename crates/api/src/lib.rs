//! The HTTP API.

mod admission;
mod authenticate;
mod backup;
mod caller;
mod conditional;
mod config;
mod confirm;
mod connection_table;
mod connections;
mod console;
mod effective;
mod error;
mod failure;
mod floods;
mod limits;
mod metrics;
mod openapi;
mod operator_token;
mod posted;
mod request;
mod routes;
mod signed_dns;
mod staff_secrets;
mod subject;
mod tls;
mod upkeep;
mod webhook;

use std::{io, path::Path, sync::Arc, time::Duration};

use axum::{Extension, middleware};
use futures_util::future::join_all;
use glacis_control::{Blocklists, Control};
pub use glacis_control::{RestoreOptions, Restored};
use glacis_model::catalogue::Catalogue;
use glacis_store::{Store, new_secret};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    admission::Admission,
    confirm::Confirmer,
    connection_table::ConnectionTable,
    floods::FloodMetrics,
    limits::Meter,
    metrics::Metrics,
    routes::{health::ReadinessProbe, latency::LatencyCache},
    staff_secrets::StaffSecrets,
    tls::Identity,
    webhook::ConfiguredEndpoint,
};
pub use crate::{
    backup::{backup, restore},
    config::Config,
    error::Error,
    metrics::scrape,
    operator_token::OPERATOR_TOKEN_FILE,
};

/// How long requests under way may take once the API is stopping.
const GRACE: Duration = Duration::from_secs(5);

/// What all handlers share.
struct Shared {
    config: Config,
    control: Control,
    catalogue: Catalogue,
    blocklists: Blocklists,
    confirmer: Confirmer,
    metrics: Metrics,
    meter: Meter,
    admission: Admission,
    staff_secrets: StaffSecrets,
    readiness_probe: ReadinessProbe,
    latency_cache: LatencyCache,
    flood_metrics: FloodMetrics,
    webhook: Option<ConfiguredEndpoint>,
    local_node_token: String,
    stopping: CancellationToken,
}

type App = Arc<Shared>;

/// Says what is wrong with the other roles of this process, such as an interface that is not filtered.
pub type Problems = Arc<dyn Fn() -> Vec<String> + Send + Sync>;

/// An API with its database open.
pub struct Api(App, Option<(TcpListener, Identity)>);

/// Tries the database and gives a line about it. Changes nothing.
pub async fn check(config: &Config, state_dir: &Path) -> Result<String, Error> {
    let location = config.location(state_dir)?;
    match Store::inspect(&location, config.policy()?.for_store()).await {
        Ok(Some(format)) => Ok(format!("The database ({location}) has format {format}.")),
        Ok(None) => Ok(format!("The database ({location}) will be set up at the first start.")),
        Err(source) => {
            Err(Error::Database { location: location.to_string(), source: Box::new(source.into()) })
        }
    }
}

impl Api {
    /// Opens the database in the existing `state_dir`, and writes an operator's token there if there is none.
    pub async fn open(config: Config, state_dir: &Path, registry: &mut Registry) -> Result<Self, Error> {
        let (location, policy, catalogue) =
            (config.location(state_dir)?, config.policy()?, config.catalogue()?);
        let sources = config.sources()?;
        let failed = |source| Error::Database { location: location.to_string(), source: Box::new(source) };
        let control = Control::open(&location, policy).await.map_err(failed)?;
        config.warn_of_missing_glue();
        for ids in async { Ok(control.read().await?.ids_alike().await?) }.await.map_err(failed)? {
            tracing::warn!(
                "the {ids} differ only in case, so each matches only its own spelling; keep one of them"
            );
        }
        operator_token::ensure(&control, state_dir, failed).await?;
        let webhook = config.webhook()?;
        if webhook.is_some() {
            control.start_configured_webhook().await.map_err(failed)?;
        }
        let blocklists = Blocklists::configure(&control, sources).await.map_err(failed)?;
        Ok(Self(
            Arc::new(Shared {
                confirmer: Confirmer::new(config.resolver),
                config,
                control,
                catalogue,
                blocklists,
                metrics: Metrics::new(registry.sub_registry_with_prefix("api")),
                flood_metrics: FloodMetrics::new(registry.sub_registry_with_prefix("api")),
                webhook,
                meter: Meter::default(),
                admission: Admission::default(),
                staff_secrets: StaffSecrets::default(),
                readiness_probe: ReadinessProbe::default(),
                latency_cache: LatencyCache::default(),
                local_node_token: new_secret(),
                stopping: CancellationToken::new(),
            }),
            None,
        ))
    }

    /// Also answers on `listener`, with the certificate of `[api.tls]`.
    pub fn listen_with_tls(&mut self, listener: TcpListener) -> Result<(), Error> {
        let missing = Error::Config { key: "tls", why: "the section is missing".to_owned() };
        self.1 = Some((listener, Identity::load(self.0.config.tls.as_ref().ok_or(missing)?)?));
        Ok(())
    }

    /// A token for the nodes in this process. It reaches every site, and is never stored.
    pub fn local_node_token(&self) -> String {
        self.0.local_node_token.clone()
    }

    /// Answers requests until `shutdown`. `registry` is what `/metrics` shows, and `/readyz` fails while
    /// `problems` returns any.
    pub async fn serve(
        self,
        listener: TcpListener,
        registry: Arc<Registry>,
        problems: Problems,
        shutdown: CancellationToken,
    ) -> io::Result<()> {
        let Self(app, secure) = self;
        let router = routes::router()
            .layer(Extension(registry))
            .layer(Extension(problems))
            .layer(middleware::from_fn(conditional::tag))
            .layer(middleware::from_fn(admission::keep_turn))
            .layer(middleware::from_fn_with_state(app.clone(), limits::enforce))
            .layer(middleware::from_fn_with_state(app.clone(), routes::changes::stamp))
            .layer(middleware::from_fn_with_state(app.clone(), metrics::observe))
            .with_state(app.clone());
        let secure = secure.map(|(listener, identity)| (listener, Some(identity)));
        let listeners = secure.into_iter().chain([(listener, None)]);
        let table = ConnectionTable::new(app.metrics.connections_evicted.clone());
        let serving =
            join_all(listeners.map(|(on, tls)| connections::serve(on, tls, &router, &table, &app.stopping)));
        let background = async {
            shutdown.run_until_cancelled(upkeep::run(&app)).await;
            app.stopping.cancel();
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            _ = serving => {}
            () = background => {}
        }
        let closing = async {
            app.blocklists.hand_over().await;
            app.control.close().await;
        };
        let _ = tokio::time::timeout(GRACE, closing).await;
        Ok(())
    }
}
