//! The HTTP API, as JSON values.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use ipnet::Ipv6Net;
use serde_json::{Value, json};
use ureq::{Agent, http::Request};

use crate::{DEADLINE, Host};

/// A caller: where it sits, which API it calls, and with which token.
#[derive(Clone)]
pub struct Api {
    host: Host,
    address: SocketAddr,
    pub token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub content_type: String,
    /// A body that is not JSON is a string.
    pub body: Value,
}

impl Reply {
    /// The code of a reply that must be a problem document with this status and a text for people.
    pub fn problem(&self, status: u16) -> Result<&str> {
        let is_problem = self.content_type == "application/problem+json" && self.body["detail"].is_string();
        ensure!(self.status == status && is_problem, "expected a problem with status {status}, got {self:?}");
        text(&self.body["code"])
    }
}

impl Api {
    pub fn new(host: &Host, address: SocketAddr, token: &str) -> Self {
        Self { host: host.clone(), address, token: token.to_owned() }
    }

    /// Sends any bytes as JSON, and returns the reply whatever its status.
    pub fn send(&self, method: &str, path: &str, body: &[u8]) -> Result<Reply> {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(DEADLINE)).build().new_agent();
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.address))
            .header("authorization", format!("Bearer {}", self.token));
        let exchange = || {
            let mut response = match body {
                [] => agent.run(request.body(())?)?,
                _ => agent.run(request.header("content-type", "application/json").body(body)?)?,
            };
            let text = response.body_mut().read_to_string()?;
            Ok(Reply {
                status: response.status().as_u16(),
                content_type: response.body().mime_type().unwrap_or_default().to_owned(),
                body: serde_json::from_str(&text).unwrap_or(Value::String(text)),
            })
        };
        self.host.enter(exchange).with_context(|| format!("no reply to {method} {path}"))
    }

    /// Sends each body to its path with PUT, one after another over one connection, and tells how many there were.
    pub fn put_all(&self, requests: impl Iterator<Item = (String, Value)> + Send) -> Result<usize> {
        let agent =
            Agent::config_builder().proxy(None).timeout_recv_response(Some(DEADLINE)).build().new_agent();
        let put = |(path, body): (String, Value)| -> Result<usize> {
            let request =
                agent.put(format!("http://{}{path}", self.address)).content_type("application/json");
            let request = request.header("authorization", format!("Bearer {}", self.token));
            request.send(body.to_string())?.body_mut().read_to_vec()?;
            Ok(1)
        };
        self.host.enter(|| requests.map(put).sum())
    }

    /// Returns the reply whatever its status. A null body is left out.
    pub fn request(&self, method: &str, path: &str, body: Value) -> Result<Reply> {
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(&body)? };
        self.send(method, path, &body)
    }

    /// Returns the body of a reply that must be a success.
    pub fn call(&self, method: &str, path: &str, body: Value) -> Result<Value> {
        let Reply { status, body, .. } = self.request(method, path, body)?;
        ensure!((200..300).contains(&status), "{method} {path} got {status}: {body}");
        Ok(body)
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.call("GET", path, Value::Null)
    }

    pub fn post(&self, path: &str, body: Value) -> Result<Value> {
        self.call("POST", path, body)
    }

    pub fn put(&self, path: &str, body: Value) -> Result<Value> {
        self.call("PUT", path, body)
    }

    pub fn delete(&self, path: &str) -> Result<Value> {
        self.call("DELETE", path, Value::Null)
    }

    /// The value of the sample whose name and labels are `sample`; 0 if there is none.
    pub fn metric(&self, sample: &str) -> Result<f64> {
        let all = self.get("/metrics")?;
        Ok(text(&all)?
            .lines()
            .find_map(|line| line.strip_prefix(sample)?.strip_prefix(' ')?.parse().ok())
            .unwrap_or(0.0))
    }

    /// Creates a customer, and returns a caller with its token.
    pub fn create_customer(&self, id: &str) -> Result<Self> {
        self.post("/v1/customers", json!({"id": id}))?;
        let issued = self.post(&format!("/v1/customers/{id}/tokens"), json!({}))?;
        Ok(Self::new(&self.host, self.address, text(&issued["token"])?))
    }

    /// Registers a one-GPU machine; `fields` adds to its description or overrides it.
    pub fn create_machine(&self, id: &str, site: &str, fields: Value) -> Result<Value> {
        self.post("/v1/machines", merged(json!({"id": id, "site": site, "sku": "1x-l40s"}), &fields))
    }

    pub fn create_lease(&self, machine: &str, customer: &str) -> Result<Lease> {
        Lease::parse(&self.post("/v1/leases", json!({"machine": machine, "customer": customer}))?)
    }

    pub fn lease(&self, id: &str) -> Result<Lease> {
        Lease::parse(&self.get(&format!("/v1/leases/{id}"))?)
    }

    /// Adds an IPv4 address to a lease.
    pub fn add_address(&self, lease: &Lease) -> Result<Ipv4Addr> {
        let added = self.post(&format!("/v1/leases/{}/addresses", lease.id), json!({}))?;
        Ok(text(&added["address"])?.parse()?)
    }

    pub fn traffic(&self, lease: &Lease) -> Result<Value> {
        self.get(&format!("/v1/leases/{}/traffic", lease.id))
    }

    pub fn set_ptr(&self, address: IpAddr, name: &str) -> Result<Value> {
        self.put(&format!("/v1/addresses/{address}/ptr"), json!({"name": name}))
    }

    /// Opens or closes port 25.
    pub fn set_smtp(&self, address: IpAddr, open: bool) -> Result<Value> {
        self.put(&format!("/v1/addresses/{address}/smtp"), json!({"open": open, "reason": "mail server"}))
    }
}

/// What a machine needs to know of its lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub id: String,
    pub ipv4: Vec<Ipv4Addr>,
    pub ipv6: Ipv6Net,
    pub gateway4: Ipv4Addr,
    pub gateway6: Ipv6Addr,
}

impl Lease {
    /// Reads a lease as the API gives it.
    pub fn parse(lease: &Value) -> Result<Self> {
        let parse = || -> Result<Self> {
            let ipv4: Vec<Ipv4Addr> = serde_json::from_value(lease["ipv4"].clone())?;
            ensure!(!ipv4.is_empty(), "it has no IPv4 address");
            Ok(Self {
                id: text(&lease["id"])?.to_owned(),
                ipv4,
                ipv6: text(&lease["ipv6"])?.parse()?,
                gateway4: text(&lease["network"]["gateway4"])?.parse()?,
                gateway6: text(&lease["network"]["gateway6"])?.parse()?,
            })
        };
        parse().with_context(|| format!("unexpected lease: {lease}"))
    }

    pub fn address4(&self) -> IpAddr {
        self.ipv4[0].into()
    }

    /// The machine's usual address: the first host of its /64.
    pub fn address6(&self) -> IpAddr {
        Ipv6Addr::from_bits(self.ipv6.network().to_bits() + 1).into()
    }

    /// The last address of the /64.
    pub fn last_address6(&self) -> IpAddr {
        self.ipv6.broadcast().into()
    }

    /// One address of each family.
    pub fn addresses(&self) -> [IpAddr; 2] {
        [self.address4(), self.address6()]
    }
}

/// A JSON value that must be a string.
pub fn text(value: &Value) -> Result<&str> {
    value.as_str().with_context(|| format!("expected a string, found {value}"))
}

/// Whether `new` has all that `old` has. Its objects may have more fields.
pub fn includes(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => old.iter().all(|(name, old)| includes(&new[name], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| includes(new, old))
        }
        _ => new == old,
    }
}

pub(crate) fn merged(mut object: Value, fields: &Value) -> Value {
    for (key, value) in fields.as_object().into_iter().flatten() {
        object[key] = value.clone();
    }
    object
}
