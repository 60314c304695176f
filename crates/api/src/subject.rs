//! What a route's path is about, spelled as it is stored, once it is known that the caller may act on it.
//!
//! These extractors follow the caller and come before the body, so no body is read for someone else's object.

use std::{collections::HashMap, net::IpAddr};

use axum::{extract::FromRequestParts, http::request::Parts};
use glacis_model::names::Id;
use glacis_store::Named;

use crate::{
    App,
    caller::{Caller, found},
    failure::{Failure, Reply},
    request::{At, Ip},
};

/// Makes an extractor from an expression that has the request's parts and the application.
macro_rules! subject {
    ($(#[$about:meta])* $name:ident($value:ty), |$parts:ident, $app:ident| $find:expr) => {
        $(#[$about])*
        pub(crate) struct $name(pub(crate) $value);

        impl FromRequestParts<App> for $name {
            type Rejection = Failure;

            async fn from_request_parts($parts: &mut Parts, $app: &App) -> Reply<Self> {
                Ok(Self($find))
            }
        }
    };
}

async fn path_id(parts: &mut Parts, app: &App) -> Reply<String> {
    let At::<HashMap<String, String>>(mut parameters) = At::from_request_parts(parts, app).await?;
    Ok(parameters.remove("id").unwrap_or_default())
}

/// The site or the machine, unless the caller's token is for another one.
async fn named(parts: &mut Parts, app: &App, kind: Named) -> Reply<String> {
    let given = path_id(parts, app).await?;
    let caller = Caller::of(&parts.extensions);
    let mut db = caller.glance().await?;
    let id = db.stored_id(kind, &given).await?;
    let own = match kind {
        Named::Site => &caller.token.site,
        Named::Machine => &caller.token.machine,
    };
    // A token can be older than its site, and spell it otherwise.
    if let Some(own) = own.as_ref().filter(|own| **own != id) {
        found(db.stored_id(kind, own).await? == id, kind.noun(), &given)?;
    }
    Ok(id)
}

subject!(SiteId(String), |parts, app| named(parts, app, Named::Site).await?);
subject!(MachineId(String), |parts, app| named(parts, app, Named::Machine).await?);

subject!(
    /// The site of a node. It need not exist yet, but its id must be one that it could have.
    NodeSite(String),
    |parts, app| {
        At::<Id>::from_request_parts(parts, app).await?;
        named(parts, app, Named::Site).await?
    }
);

subject!(CustomerId(String), |parts, app| {
    let given = path_id(parts, app).await?;
    let id = given.parse::<Id>().map_or(given, |id| id.to_ascii_lowercase());
    found(Caller::of(&parts.extensions).sees(Some(&id)), "customer", &id)?;
    id
});

subject!(
    /// A lease that exists, named by its id, its machine or one of its addresses.
    LeaseId(String),
    |parts, app| {
        let (id, caller) = (path_id(parts, app).await?, Caller::of(&parts.extensions));
        caller.lease_id(&id).await?
    }
);

subject!(
    /// An address can pass to another customer while the body arrives, so the change has to check it again.
    OwnIp(IpAddr),
    |parts, app| {
        let (Ip(ip), caller) = (Ip::from_request_parts(parts, app).await?, Caller::of(&parts.extensions));
        if caller.is_tenant() {
            caller.check_holder(&mut caller.glance().await?, ip).await?;
        }
        ip
    }
);
