//! The whole product on real packets: the `glacis` binary in the lab, driven from outside.

mod ceilings;
mod control;
mod ddos;
mod demo;
mod deploy;
mod dns;
mod effective;
mod fleet;
mod floods;
mod growth;
mod guests;
mod harness;
mod interfaces;
mod last_release;
mod leases;
mod monitor;
mod names;
mod peers;
mod refusals;
mod reload;
mod restart;
mod routes;
mod smtp;
mod traffic;
mod trunk;
mod upgrades;
