//! The use cases over the store, on SQLite and on PostgreSQL. The API's tests cover their rules, on both as well.

#[macro_use]
mod database;

mod attacks;
mod backup;
mod feed;
mod format;
mod groups;
mod import;
mod restore;
mod rig;
mod traffic;
