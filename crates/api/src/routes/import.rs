//! Import and export.

use std::{convert::Infallible, time::Duration};

use axum::{
    Json,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use futures_util::stream;
use glacis_wire::{
    api::import::{Event, Export, Import, Report},
    problem::Code,
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{mpsc, watch};
use utoipa::IntoParams;

use super::Routes;
use crate::{
    caller::Operator,
    failure::{Failure, Reply},
    request::{Body, Params},
};

const MAX_IMPORT: usize = 64 << 20;
const PROGRESS_EVERY: Duration = Duration::from_millis(200);

pub(super) fn routes() -> Routes {
    Routes::new().routes(handlers!(import)).routes(handlers!(export))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Manner {
    /// Answer at once, with a line of JSON for each step and the report last. Faults are then in the report.
    #[serde(default)]
    progress: bool,
}

/// Import sites, pools, machines, leases and records, all or nothing
///
/// Other changes go on meanwhile. Once the rows have passed their checks, they are all applied, even if the caller leaves
/// or the process is killed.
#[utoipa::path(post, path = "/v1/import", tag = "import", params(Manner), request_body = Import,
    responses((status = 200, content((Report = "application/json"), (Event = "application/x-ndjson")))))]
async fn import(
    caller: Operator,
    Params(manner): Params<Manner>,
    Body(import): Body<Import, MAX_IMPORT>,
) -> Reply<Response> {
    if manner.progress {
        return Ok(with_progress(caller, import));
    }
    let report = apply(&caller, import, watch::Sender::new(0)).await?;
    if report.faults.is_empty() {
        return Ok(Json(report).into_response());
    }
    let faults =
        report.faults.iter().map(|fault| format!("rows[{}].{}: {}", fault.row, fault.field, fault.detail));
    Err(Code::Invalid.because(faults.collect::<Vec<_>>().join("; ")).into())
}

async fn apply(caller: &Operator, import: Import, progress: watch::Sender<usize>) -> Reply<Report> {
    Ok(caller.control().import(&caller.authority, import, &caller.app.catalogue, progress).await?)
}

/// The lines keep proxies from giving up on a long import.
fn with_progress(caller: Operator, import: Import) -> Response {
    let (lines, mut unsent) = mpsc::channel(4);
    tokio::spawn(async move {
        let (progress, done) = watch::channel(0);
        let telling = async {
            loop {
                let rows = *done.borrow();
                if lines.send(Event::Progress(rows)).await.is_err() {
                    break;
                }
                tokio::time::sleep(PROGRESS_EVERY).await;
            }
        };
        let last = tokio::select! {
            result = apply(&caller, import, progress) => match result {
                Ok(report) => Event::Report(report),
                Err(Failure::Problem(problem)) => Event::Problem(problem),
                Err(Failure::Replay(_)) => return,
            },
            () = telling => return,
        };
        let _ = lines.send(last).await;
    });
    let line = |event| Ok::<_, Infallible>(json!(event).to_string() + "\n");
    let body = stream::poll_fn(move |context| unsent.poll_recv(context).map(|event| event.map(line)));
    ([(CONTENT_TYPE, "application/x-ndjson")], axum::body::Body::from_stream(body)).into_response()
}

/// Export the rows that an import turns into the same state
#[utoipa::path(get, path = "/v1/export", tag = "import", responses((status = 200, body = Export)))]
async fn export(caller: Operator) -> Reply<Json<Export>> {
    Ok(Json(Export { rows: glacis_control::export(&mut caller.read().await?).await? }))
}
