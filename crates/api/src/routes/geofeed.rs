//! Where the pools are, for geolocation providers.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{Request, State},
    http::header::CONTENT_TYPE,
    response::IntoResponse,
};
use glacis_store::Lane;
use utoipa_axum::routes;

use super::Routes;
use crate::{App, connection_table::Connection, failure::Reply, limits};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(geofeed))
}

/// The pools' locations, as an RFC 8805 geofeed; it needs no token
#[utoipa::path(get, path = "/geofeed.csv", tag = "pools",
    responses((status = 200, body = String, content_type = "application/geofeed+csv")))]
async fn geofeed(
    State(app): State<App>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
) -> Reply<impl IntoResponse> {
    limits::charge_address(request.extensions(), &app, &connection)?;
    let _turn = app.admission.address_turn(&connection).await;
    let mut feed = String::new();
    for (prefix, site) in app.control.in_lane(Lane::Public).read().await?.pool_sites().await? {
        feed += &format!(
            "{prefix},{},{},{},\r\n",
            site.country,
            site.region.unwrap_or_default(),
            city(&site.city)
        );
    }
    // The type is from RFC 9877.
    Ok(([(CONTENT_TYPE, "application/geofeed+csv; charset=utf-8")], feed))
}

/// RFC 8805, 2.1.1.4: a city has no comma. Nor can it hold a comment, or start a spreadsheet's formula.
fn city(name: &str) -> String {
    let words = name.split(|c: char| c.is_whitespace() || ",\"#".contains(c)).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ").trim_start_matches(['=', '+', '-', '@', ' ']).to_owned()
}
