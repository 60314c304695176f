//! Takes a route's roles from the type of its handler, so that the document cannot differ from the check.

use axum::handler::Handler;
use glacis_wire::{api::token::Role, problem::Code};
use serde_json::json;
use utoipa::openapi::Paths;

use crate::{App, caller::Allowed};

/// The extension of an operation that lists the roles which may call it.
pub(super) const ROLES: &str = "x-roles";
/// The extension of an operation, and in the end of a response, that lists the codes of problems.
pub(super) const CODES: &str = "x-codes";

/// A handler's arguments as axum lists them: a marker, the caller, and the rest.
pub(crate) trait Arguments {
    fn roles() -> Vec<Role>;
}

macro_rules! arguments {
    ($(($($rest:ident),*)),*) => {$(
        impl<Marker, const ROLES: u8, $($rest),*> Arguments for (Marker, Allowed<ROLES>, $($rest),*) {
            fn roles() -> Vec<Role> {
                Allowed::<ROLES>::roles()
            }
        }
    )*};
}

arguments!((), (A), (A, B), (A, B, C));

/// Notes the roles and the particular problems of the operation `name`.
pub(crate) fn declare<T: Arguments>(paths: &mut Paths, name: &str, _: impl Handler<T, App>, codes: &[Code]) {
    let items = paths.paths.values_mut();
    let operations = items
        .flat_map(|item| [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete]);
    for operation in operations.flatten().filter(|operation| operation.operation_id.as_deref() == Some(name))
    {
        let extensions = operation.extensions.get_or_insert_default();
        extensions.insert(ROLES.to_owned(), json!(T::roles()));
        extensions.insert(CODES.to_owned(), codes.iter().map(|code| code.name()).collect());
    }
}
