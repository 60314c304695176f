//! Two API replicas on one PostgreSQL, which nodes reach over TLS.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
};

use anyhow::Result;
use serde_json::{Value, json};

use super::{Authority, Postgres};
use crate::{Api, Daemon, Host, Internet, Reply, api_config, text, wait_for};

const TLS_PORTS: [u16; 2] = [8443, 8444];

pub struct Control {
    pub replicas: [Daemon; 2],
    pub operator: Operator,
    pub authority: Authority,
    pub postgres: Postgres,
}

/// The operator, with a caller of each replica.
#[derive(Clone)]
pub struct Operator(pub [Api; 2]);

fn plain(replica: usize) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, [8080, 8081][replica]).into()
}

impl Control {
    /// Starts it all on the internet's host.
    pub fn start(internet: &Internet) -> Result<Self> {
        let host = &internet.host;
        let (postgres, authority) = (Postgres::new(host)?, Authority::new(host)?);
        let start = |index: usize| -> Result<Daemon> {
            let (api, url, tls) = (api_config(plain(index)), postgres.url(), Self::address(index));
            let config = format!(
                "{api}database = '{url}'\nrest = '0s'\n\
                 [api.tls]\nlisten = '{tls}'\ncert_file = 'api.pem'\nkey_file = 'api.key'"
            );
            let mut daemon = Daemon::new(host, &config)?;
            authority.issue(tls.ip(), daemon.folder())?;
            daemon.start().map(|()| daemon)
        };
        let mut replicas = [start(0)?, start(1)?];
        let operator = Operator([replicas[0].operator(plain(0))?, replicas[1].operator(plain(1))?]);
        Ok(Self { replicas, operator, authority, postgres })
    }

    /// Where a replica listens with TLS.
    pub fn address(replica: usize) -> SocketAddr {
        (Internet::V4, TLS_PORTS[replica]).into()
    }

    /// An nftables expression for the packets between nodes and replicas; `end` is `sport` or `dport`.
    pub(super) fn packets(end: &str) -> String {
        format!("tcp {end} {}-{}", TLS_PORTS[0], TLS_PORTS[1])
    }

    /// Starts a replica again after it was killed.
    pub fn restart(&mut self, replica: usize) -> Result<()> {
        self.replicas[replica].start()?;
        self.replicas[replica].operator(plain(replica)).map(drop)
    }

    pub fn node_token(&self, site: &str) -> Result<String> {
        let issued = self.operator.0[0].post("/v1/tokens", json!({"role": "node", "site": site}))?;
        Ok(text(&issued["token"])?.to_owned())
    }

    /// Installs a node with these `roles` and a token for `site`. It tries the replica `first` first.
    pub fn node(&self, host: &Host, name: &str, site: &str, first: usize, roles: &str) -> Result<Daemon> {
        let (first, second, ca) = (Self::address(first), Self::address(1 - first), self.authority.file());
        let config = format!(
            "node_name = '{name}'\n[control]\nurls = ['https://{first}', 'https://{second}']\n\
             token_file = 'node.token'\nca_file = {ca:?}\n{roles}"
        );
        let daemon = Daemon::new(host, &config)?;
        fs::write(daemon.folder().join("node.token"), self.node_token(site)?)?;
        Ok(daemon)
    }
}

impl Operator {
    /// Asks the replicas in turn, from `first` on, until one gives an answer that is no failure of its own.
    pub fn insist(&self, first: usize, method: &str, path: &str, body: &Value) -> Result<Reply> {
        let mut turns = self.0.iter().cycle().skip(first % 2);
        wait_for(&format!("a replica to answer {method} {path}"), || {
            let reply = turns.next().and_then(|api| api.request(method, path, body.clone()).ok());
            Ok(reply.filter(|reply| reply.status != 503))
        })
    }

    /// As [`insist`](Self::insist), for a request that must succeed.
    pub fn call(&self, first: usize, method: &str, path: &str, body: &Value) -> Result<Value> {
        let Reply { status, body, .. } = self.insist(first, method, path, body)?;
        anyhow::ensure!((200..300).contains(&status), "{method} {path} got {status}: {body}");
        Ok(body)
    }

    /// Waits until the API knows `count` nodes, and says that each has every change so far.
    pub fn wait_for_nodes(&self, count: usize) -> Result<()> {
        let get = |path| self.call(0, "GET", path, &Value::Null);
        wait_for(&format!("{count} nodes to have every change"), || {
            let known = get("/v1/nodes")?["items"].as_array().map(Vec::len) == Some(count);
            Ok((known && get("/v1/changes/latest?wait=5")?["reached"] == true).then_some(()))
        })
    }
}
