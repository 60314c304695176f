//! Import and export.

use std::{convert::Infallible, time::Duration};

use axum::{
    Json,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use futures_util::stream;
use glacis_wire::{
    api::import::{Event, Export, Import, MAX_ROWS, Report},
    problem::Code,
};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{mpsc, watch};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::Routes;
use crate::{
    caller::Operator,
    failure::{Failure, Reply},
    request::{Body, Params},
};

const MAX_IMPORT: usize = 64 << 20;
const PROGRESS_EVERY: Duration = Duration::from_millis(200);

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(import)).routes(routes!(export))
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
/// Every other change waits until this ends.
#[utoipa::path(post, path = "/v1/import", tag = "import", params(Manner), request_body = Import,
    responses((status = 200, content((Report = "application/json"), (Event = "application/x-ndjson")))))]
async fn import(
    caller: Operator,
    Params(manner): Params<Manner>,
    Body(import): Body<Import, MAX_IMPORT>,
) -> Reply<Response> {
    if import.rows.len() > MAX_ROWS {
        return Err(Code::Invalid.because(format!("rows: an import can have {MAX_ROWS}")).into());
    }
    if manner.progress {
        return Ok(with_progress(caller, import));
    }
    let report = apply(&caller, import, &|_| {}).await?;
    if report.faults.is_empty() {
        return Ok(Json(report).into_response());
    }
    let faults =
        report.faults.iter().map(|fault| format!("rows[{}].{}: {}", fault.row, fault.field, fault.detail));
    Err(Code::Invalid.because(faults.collect::<Vec<_>>().join("; ")).into())
}

async fn apply(caller: &Operator, import: Import, progress: &(dyn Fn(usize) + Sync)) -> Reply<Report> {
    let mut change = caller.long_change().await?;
    let report = change.import(import, &caller.app.catalogue, progress).await?;
    if report.applied {
        change.commit().await?;
    }
    Ok(report)
}

/// The lines keep proxies from giving up on a long import. A caller that goes away undoes it.
fn with_progress(caller: Operator, import: Import) -> Response {
    let (lines, mut unsent) = mpsc::channel(4);
    tokio::spawn(async move {
        let done = watch::Sender::new(0);
        let progress = |rows| done.send_modify(|done| *done = rows);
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
            result = apply(&caller, import, &progress) => match result {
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
    Ok(Json(Export { rows: caller.read().await?.export().await? }))
}
