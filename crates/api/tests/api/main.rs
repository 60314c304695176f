//! The API as its clients meet it, on SQLite and on PostgreSQL.

#[macro_use]
#[path = "../../../control/tests/control/database.rs"]
mod database;

mod access;
mod attacks;
mod attestation;
mod billing;
mod blocklist_feeds;
mod blocklists;
mod clean_pool;
mod conditional;
mod console;
mod effective;
mod fairness;
mod feeds;
mod holds;
mod import;
mod inventory;
mod latency;
mod leases;
mod limits;
mod link_conflicts;
mod network;
mod nodes;
mod openapi;
mod private_networks;
mod protocol;
mod python_tools;
mod rbldnsd;
mod record_types;
mod records;
mod rig;
mod rules;
mod safeguards;
mod search;
mod smtp;
mod tokens;
mod traffic;
mod uplinks;
mod webhook;
mod webhook_endpoints;
mod zones;
