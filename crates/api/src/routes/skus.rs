//! The catalogue.

use axum::Json;
use glacis_model::catalogue::Sku;
use glacis_wire::{
    api::{Page, Paging},
    problem::Code,
};

use super::Routes;
use crate::{
    caller::Anyone,
    failure::Reply,
    request::{At, Paged},
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(handlers!(list_skus)).routes(handlers!(get_sku))
}

/// List what is sold
#[utoipa::path(get, path = "/v1/skus", tag = "hardware", params(Paging), responses((status = 200, body = Page<Sku>)))]
async fn list_skus(caller: Anyone, Paged(paging): Paged) -> Reply<Json<Page<Sku>>> {
    let mut rest = caller.app.catalogue.skus().iter();
    if let Some(cursor) = &paging.cursor {
        rest.find(|sku| sku.name == *cursor)
            .ok_or_else(|| Code::BadParameter.because("the cursor is not one that this list gave"))?;
    }
    let items: Vec<Sku> = rest.by_ref().take(paging.size() as usize).cloned().collect();
    Ok(Json(Page { next_cursor: rest.next().and(items.last()).map(|sku| sku.name.clone()), items }))
}

/// Show what a SKU promises
#[utoipa::path(get, path = "/v1/skus/{name}", tag = "hardware", responses((status = 200, body = Sku)))]
async fn get_sku(caller: Anyone, At(name): At) -> Reply<Json<Sku>> {
    let sku = caller.app.catalogue.sku(&name).map_err(|why| Code::NotFound.because(why.to_string()))?;
    Ok(Json(sku.clone()))
}
