//! The API as its clients meet it, on SQLite and on PostgreSQL.

#[macro_use]
#[path = "../../../store/tests/store/database.rs"]
mod database;

mod access;
mod attacks;
mod attestation;
mod blocklist_feeds;
mod blocklists;
mod clean_pool;
mod effective;
mod fairness;
mod feeds;
mod fuzz;
mod holds;
mod import;
mod inventory;
mod leases;
mod limits;
mod link_conflicts;
mod network;
mod nodes;
mod protocol;
mod rbldnsd;
mod records;
mod rig;
mod rules;
mod safeguards;
mod smtp;
mod tokens;
mod traffic;
mod uplinks;
mod webhook;
mod zones;
