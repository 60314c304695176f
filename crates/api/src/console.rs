//! The web console: static files, compiled in, that call the API like any other client.

use axum::{
    Router,
    http::{Uri, header},
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use glacis_wire::problem::Code;
use include_dir::{Dir, include_dir};

use crate::{App, failure::Reply};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../console/web");

/// Nothing from elsewhere, nothing inline, and with Trusted Types no way from a string to markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub(crate) fn router() -> Router<App> {
    // Relative, so that it also holds behind a proxy that adds a prefix.
    let enter = get(async || Redirect::temporary("console/"));
    Router::new()
        .route("/", enter.clone())
        .route("/console", enter)
        .route("/console/", get(file))
        .route("/console/{*file}", get(file))
}

async fn file(uri: Uri) -> Reply<Response> {
    let name = uri.path().strip_prefix("/console/").filter(|name| !name.is_empty()).unwrap_or("index.html");
    let missing = || Code::NotFound.because(format!("the console has no file {name}"));
    let (file, media_type) = FILES.get_file(name).zip(media_type(name)).ok_or_else(missing)?;
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    Ok((headers, file.contents()).into_response())
}

fn media_type(name: &str) -> Option<&'static str> {
    match name.rsplit_once('.')?.1 {
        "html" => Some("text/html; charset=utf-8"),
        "css" => Some("text/css; charset=utf-8"),
        "js" => Some("text/javascript; charset=utf-8"),
        "svg" => Some("image/svg+xml"),
        _ => None,
    }
}
