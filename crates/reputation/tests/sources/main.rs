//! Sources against files, and against servers that the tests run on the loopback.

mod feeds;
mod zones;

use std::sync::Arc;

use glacis_model::net::Unit;
use glacis_reputation::{InMemory, Source};
use glacis_wire::api::blocklist::Outcome;
use serde_json::Value;

/// The source of one replica, or of one run of the API.
fn source(table: &Value, shared: &Arc<InMemory>) -> Source {
    let mut table = table.clone();
    table["name"] = "bl".into();
    Source::new(serde_json::from_value(table).unwrap()).unwrap().sharing(shared.clone())
}

fn unit(address: &str) -> Unit {
    Unit::of(address.parse().unwrap())
}

async fn outcome(source: &Source, address: &str) -> Result<Outcome, String> {
    let answer = source.check(&[unit(address)], None).await.and_then(|mut answers| answers.each.remove(0));
    answer.map(|answer| answer.outcome).map_err(|why| why.to_string())
}
