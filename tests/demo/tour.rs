//! The steps that `make run` shows. Each prints what it saw, and fails if that is not what Glacis promises.

use std::time::Instant;

use anyhow::{Result, ensure};
use glacis_lab::{Api, Connection, Dig, Greeter, Lab, Lease, Reflection, Tenant};
use serde_json::json;

use crate::CUSTOMERS;

pub(crate) fn leases(leases: [&Lease; 2]) {
    println!("\nTwo machines are leased.");
    for (customer, lease) in CUSTOMERS.iter().zip(leases) {
        println!("  {customer:8} {:15} {}", lease.address4(), lease.ipv6);
    }
}

pub(crate) fn reverse_dns(customer: &Api, lease: &Lease, dig: &Dig) -> Result<()> {
    const NAME: &str = "mail.example.org";
    println!("\n{} sets its reverse DNS.", CUSTOMERS[0]);
    for address in lease.addresses() {
        customer.set_ptr(address, NAME)?;
        let start = Instant::now();
        dig.wait_for_ptr(address, NAME)?;
        println!("  dig -x {address} gives {NAME}, {} ms later", start.elapsed().as_millis());
    }
    Ok(())
}

/// Returns the internet's mail server, for the user's own tries.
pub(crate) fn port_25(lab: &Lab, Tenant { machine, lease, api }: &Tenant) -> Result<Greeter> {
    let server = Greeter::new(&lab.internet.host, 25)?;
    let address = lease.address4();
    println!("\n{} sends mail.", CUSTOMERS[0]);
    let attempt = machine.dial(address, 25)?;
    ensure!(attempt == Connection::Refused, "port 25 should be refused, and was {attempt:?}");
    println!("  a connection from {address} to port 25 is refused");

    api.post(&format!("/v1/addresses/{address}/smtp/request"), json!({"reason": "our mail server"}))?;
    lab.operator.set_smtp(address, true)?;
    let start = Instant::now();
    machine.wait_for_dial(address, 25, Connection::Greeted)?;
    println!("  it asks, the operator agrees, and {} ms later it connects", start.elapsed().as_millis());
    Ok(server)
}

pub(crate) fn flood(lab: &Lab, lease: &Lease) -> Result<()> {
    println!("\n{} is flooded with reflected NTP.", CUSTOMERS[1]);
    let Reflection { sent, passed, .. } = lab.router().reflect(lease.address4(), 1400)?;
    ensure!(passed < sent.packets / 2, "the filter let {passed} of {} packets through", sent.packets);
    let (packets, seconds) = (sent.packets, sent.elapsed.as_secs_f64());
    println!("  of {packets} packets in {seconds:.1} s, the filter dropped {}", packets - passed);
    Ok(())
}
