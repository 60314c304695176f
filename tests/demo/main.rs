//! `make run`: a site in the lab, a short tour of it, and then things to try until Ctrl-C.

mod relay;
mod tour;

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket},
    process::ExitCode,
};

use anyhow::{Context, Result};
use glacis_lab::{
    Api, Daemon, Dig, Host, Internet, Lab, Lease, Tenant, api_config, create_site, glacis_binary,
};
use nix::sys::signal::{SigSet, Signal};
use serde_json::json;

const CUSTOMERS: [&str; 2] = ["acme", "globex"];

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    // Every thread inherits this mask, so a signal waits to be taken below, and the lab is cleared away.
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    signals.thread_block()?;
    let stay = || {
        println!("\nThe lab stays up until Ctrl-C.");
        Ok(signals.wait().map(drop)?)
    };
    let doors = Doors { api: free_port(8080)?, dns: free_port(5300)? };
    match Host::new("probe") {
        Ok(_) => whole_site(doors, stay),
        Err(why) => without_filter(doors, &why, stay),
    }
}

/// Where the API and the name server are, on this computer's loopback.
#[derive(Clone, Copy)]
struct Doors {
    api: SocketAddr,
    dns: SocketAddr,
}

/// The first port from `usual` on that is free for TCP and UDP.
fn free_port(usual: u16) -> Result<SocketAddr> {
    (usual..usual + 100)
        .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
        .find(|address| TcpListener::bind(address).is_ok() && UdpSocket::bind(address).is_ok())
        .with_context(|| format!("the hundred ports from {usual} on are all in use"))
}

fn whole_site(doors: Doors, stay: impl FnOnce() -> Result<()>) -> Result<()> {
    println!("Building a site in network namespaces: internet ── router ── switch ── machines");
    let lab = Lab::start()?;
    let router = &lab.router().host;
    let name_server = SocketAddr::from((Ipv4Addr::LOCALHOST, 53));
    relay::tcp(doors.api, router, Lab::API)?;
    relay::tcp(doors.dns, router, name_server)?;
    relay::udp(doors.dns, router, name_server)?;

    let [first, second] = CUSTOMERS.map(|customer| lab.tenant(customer));
    let (first, second) = (first?, second?);
    tour::leases([&first.lease, &second.lease]);
    tour::reverse_dns(&first.api, &first.lease, &Dig::new(&Host::local()?, doors.dns))?;
    let _mail_server = tour::port_25(&lab, &first)?;
    tour::flood(&lab, &second.lease)?;

    print_access(doors, &lab.operator, [&first.api, &second.api], &second.lease)?;
    let Tenant { machine, lease, .. } = &second;
    let (address, config) = (lease.address4(), lab.daemon.config());
    let mail =
        format!("sudo nsenter -t {} -n bash -c 'head -1 </dev/tcp/{}/25'", machine.host.id(), Internet::V4);
    let glacis = glacis_binary()?.display().to_string();
    println!("\n  # Port 25 from the second machine: refused, until the operator opens it.");
    println!("  {mail}\n  {glacis} smtp open {address} --reason 'a test' && sleep 1\n  {mail}");
    println!("\n  # What the router's filter knows of that machine, and has dropped.");
    println!(
        "  sudo nsenter -t {} -n -m {glacis} explain {address} --config {}",
        router.id(),
        config.display()
    );
    stay()
}

fn without_filter(doors: Doors, why: &anyhow::Error, stay: impl FnOnce() -> Result<()>) -> Result<()> {
    println!("The filter is off, because its lab cannot be built: {why:#}.");
    println!("`sudo make run` shows it too. Starting the API and the name server.");
    let host = Host::local()?;
    let config = format!("{}\n[dns]\nlisten = [\"{}\"]\n", api_config(doors.api), doors.dns);
    let mut daemon = Daemon::new(&host, &config)?;
    daemon.start()?;
    let operator = daemon.operator(doors.api)?;
    let gateways = ("192.0.2.129".parse()?, "fe80::1".parse()?);
    create_site(&operator, "ams", gateways, &["203.0.113.0/24".into(), "2001:db8:100::/48".into()])?;

    let [first, second] = CUSTOMERS.map(|customer| -> Result<_> {
        let (api, machine) = (operator.create_customer(customer)?, format!("{customer}-1"));
        operator.create_machine(&machine, "ams", json!({}))?;
        Ok((api, operator.create_lease(&machine, customer)?))
    });
    let ((first_api, first), (second_api, second)) = (first?, second?);
    tour::leases([&first, &second]);
    tour::reverse_dns(&first_api, &first, &Dig::new(&host, doors.dns))?;
    print_access(doors, &operator, [&first_api, &second_api], &second)?;
    stay()
}

fn print_access(doors: Doors, operator: &Api, customers: [&Api; 2], lease: &Lease) -> Result<()> {
    let Doors { api, dns } = doors;
    println!("\nAPI       http://{api}  (/console/, /openapi.json, /metrics)\nDNS       {dns}");
    println!("Tokens    {:8} {}", "operator", operator.token);
    for (name, customer) in CUSTOMERS.iter().zip(customers) {
        println!("          {name:8} {}", customer.token);
    }
    println!("\nTo try, in another terminal:\n");
    println!("  export GLACIS_URL=http://{api} GLACIS_TOKEN={}", operator.token);
    println!("  {} lease list", glacis_binary()?.display());
    println!("  {} traffic lease {}", glacis_binary()?.display(), lease.id);
    println!("  curl -w '\\n' -H \"Authorization: Bearer $GLACIS_TOKEN\" $GLACIS_URL/v1/leases/{}", lease.id);
    println!("  dig @{} -p {} +short -x {}", dns.ip(), dns.port(), lease.address4());
    Ok(())
}
