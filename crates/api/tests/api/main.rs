//! The API as its clients meet it, on SQLite and on PostgreSQL.

#[macro_use]
#[path = "../../../store/tests/store/database.rs"]
mod database;

mod access;
mod attacks;
mod attestation;
mod feeds;
mod fuzz;
mod import;
mod inventory;
mod leases;
mod limits;
mod nodes;
mod protocol;
mod records;
mod rig;
mod rules;
mod smtp;
mod tokens;
mod webhook;
mod zones;
