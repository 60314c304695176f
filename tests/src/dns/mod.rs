//! Glacis as a name server among other makes, all in one namespace with no link to any other.

mod peer;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::Result;
use serde_json::json;

pub use self::peer::Peer;
use crate::{Api, DOMAIN, Daemon, Dig, Host, Lab, Lease, Link, create_site, glacis_binary};

/// The API and the name server, with no filter. The name servers `ns1` and `ns2` are inside the domain, and
/// both are this one process.
pub struct DnsLab {
    pub daemon: Daemon,
    pub operator: Api,
    pub dig: Dig,
    pub host: Host,
}

impl DnsLab {
    pub const NS1: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 53);
    pub const SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Self::NS1), 53);

    /// Starts with the site `ams` and these pools. The keys end the `[api]` and `[dns]` tables.
    pub fn start(api_keys: &str, dns_keys: &str, pools: &[&str]) -> Result<Self> {
        let (host, ns1) = (Host::new("dns")?, Self::NS1.to_string());
        let (ns1_v6, ns2, ns2_v6) = ("2001:db8:53::1", "198.51.100.53", "2001:db8:54::1");
        [&ns1, ns1_v6, ns2, ns2_v6].iter().try_for_each(|address| host.link("lo").add_address(address))?;
        let api = Lab::API;
        let config = format!(
            "[api]\nlisten = '{api}'\ndomain = '{DOMAIN}'\nnameservers = ['ns1.{DOMAIN}', 'ns2.{DOMAIN}']\n\
             glue = {{ 'ns1.{DOMAIN}' = ['{ns1}', '{ns1_v6}'], 'ns2.{DOMAIN}' = ['{ns2}', '{ns2_v6}'] }}\n{api_keys}\n\
             [dns]\nlisten = ['{ns1}:53', '[{ns1_v6}]:53', '{ns2}:53', '[{ns2_v6}]:53']\n{dns_keys}\n"
        );
        let mut daemon = Daemon::new(&host, &config)?;
        daemon.start()?;
        let operator = daemon.operator(api)?;
        let pools = Vec::from_iter(pools.iter().map(ToString::to_string));
        create_site(&operator, "ams", ("192.0.2.129".parse()?, "fe80::1".parse()?), &pools)?;
        Ok(Self { daemon, operator, dig: Dig::new(&host, Self::SERVER), host })
    }

    /// A client's host on a veth pair of its own, whose end at the server is called `name`. From there it reaches the name
    /// server's addresses. Each `number` gives it other addresses.
    pub fn client(server: &Host, name: &str, number: u8) -> Result<Link> {
        let (near, far) = (server.link(name), Host::new(name)?.link("eth0"));
        near.cable(&far)?;
        for (end, host) in [(&near, 1), (&far, 2)] {
            end.add_address(&format!("198.19.{number}.{host}/24"))?;
            end.add_address(&format!("2001:db8:c:{number}::{host}/64"))?;
        }
        far.host.ip(&format!(
            "route add default via 198.19.{number}.1\nroute add default via 2001:db8:c:{number}::1"
        ))?;
        Ok(far)
    }

    /// Starts the daemon again with its config edited.
    pub fn restart_with(&mut self, edit: impl FnOnce(String) -> String) -> Result<()> {
        self.daemon.stop()?;
        std::fs::write(self.daemon.config(), edit(std::fs::read_to_string(self.daemon.config())?))?;
        self.daemon.start()?;
        self.daemon.operator(Lab::API).map(drop)
    }

    /// Creates a customer with one lease.
    pub fn tenant(&self, customer: &str) -> Result<(Api, Lease)> {
        let api = self.operator.create_customer(customer)?;
        self.operator.create_machine(customer, "ams", json!({}))?;
        Ok((api, self.operator.create_lease(customer, customer)?))
    }

    /// What a client command prints for the operator.
    pub fn glacis(&self, arguments: &str) -> Result<String> {
        let (url, token) =
            (format!("GLACIS_URL=http://{}", Lab::API), format!("GLACIS_TOKEN={}", self.operator.token));
        let start = ["env".into(), url.into(), token.into(), glacis_binary()?.into_os_string()];
        self.host.output(start.into_iter().chain(arguments.split_whitespace().map(Into::into)))?.success()
    }

    /// Waits until the name server has every change that the API has acknowledged.
    pub fn settle(&self) -> Result<()> {
        let zones = self.operator.get("/v1/zones?limit=1000")?;
        for zone in zones["items"].as_array().into_iter().flatten().filter(|zone| zone["kind"] != "catalog") {
            let (name, serial) = (crate::text(&zone["name"])?, format!(" {} ", zone["serial"]));
            crate::wait_until(&format!("{name} to reach serial{serial}"), || {
                Ok(self.dig.ask(&format!("{name} SOA"))?.data.concat().contains(&serial))
            })?;
        }
        Ok(())
    }
}
