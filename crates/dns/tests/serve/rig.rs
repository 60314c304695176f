//! A server with a small site's data, and a client for it.

use std::{
    io::{Read, Write},
    net::{IpAddr, SocketAddr, TcpStream, UdpSocket},
    time::Duration,
};

use glacis_client::Client;
use glacis_dns::{Config, DnsReplica, Server};
use glacis_node::Replica;
use glacis_wire::{
    dns_state::{CATALOG_ZONE, DnsEntry, DnsKey, Record, Settings, Zone},
    feed::Cursor,
};
use hickory_proto::{
    op::{Edns, Message, Query},
    rr::{Name, RecordType},
};
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

const DEADLINE: Option<Duration> = Some(Duration::from_secs(30));

pub(crate) struct Rig {
    pub address: SocketAddr,
    pub replica: DnsReplica,
    registry: Registry,
    _runtime: Runtime,
    _api: socket2::Socket,
}

impl Rig {
    /// With these lines in `[dns]`. It listens on loopback and has no rate limit, unless they say otherwise.
    pub(crate) fn empty(keys: &str) -> Self {
        let mut table: toml::Table = toml::from_str("listen = ['127.0.0.1:0']\nrate_limit = 0").unwrap();
        table.extend(toml::from_str::<toml::Table>(keys).unwrap());
        let config: Config = table.try_into().unwrap();
        let runtime = Runtime::new().unwrap();
        let server = runtime.block_on(async { Server::bind(&config) }).unwrap();
        let (address, replica, mut registry) =
            (server.local_addrs()[0], server.replica(), Registry::default());
        server.register(&mut registry);
        // The API is a port that nothing listens on.
        let api = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
        api.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        let url = format!("http://{}", api.local_addr().unwrap().as_socket().unwrap());
        runtime.spawn(server.run(Client::new(vec![url], "token".into()).unwrap(), CancellationToken::new()));
        Self { address, replica, registry, _runtime: runtime, _api: api }
    }

    pub(crate) fn with(keys: &str) -> Self {
        let mut rig = Self::empty(keys);
        rig.apply(true, site(), []);
        rig
    }

    pub(crate) fn new() -> Self {
        Self::with("")
    }

    pub(crate) fn stage(&mut self, snapshot: bool, puts: impl IntoIterator<Item = DnsEntry>) {
        self.replica.begin(snapshot);
        puts.into_iter().for_each(|entry| self.replica.put(entry));
    }

    pub(crate) fn commit(&mut self) {
        self.replica.commit(Cursor { epoch: 1, number: 1 }).unwrap();
    }

    pub(crate) fn apply(
        &mut self,
        snapshot: bool,
        puts: impl IntoIterator<Item = DnsEntry>,
        deletes: impl IntoIterator<Item = DnsKey>,
    ) {
        self.stage(snapshot, puts);
        deletes.into_iter().for_each(|key| self.replica.delete(key));
        self.commit();
    }

    pub(crate) fn socket(&self) -> UdpSocket {
        let socket = UdpSocket::bind(if self.address.is_ipv4() { "127.0.0.1:0" } else { "[::1]:0" }).unwrap();
        socket.set_read_timeout(DEADLINE).unwrap();
        socket.connect(self.address).unwrap();
        socket
    }

    pub(crate) fn udp_bytes(&self, query: &[u8]) -> Vec<u8> {
        let socket = self.socket();
        socket.send(query).unwrap();
        receive(&socket)
    }

    pub(crate) fn udp(&self, query: &Message) -> Message {
        Message::from_vec(&self.udp_bytes(&query.to_vec().unwrap())).unwrap()
    }

    pub(crate) fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(DEADLINE).unwrap();
        stream
    }

    pub(crate) fn tcp(&self, query: &Message) -> Message {
        let mut stream = self.connect();
        stream.write_all(&framed(query)).unwrap();
        read_framed(&mut stream)
    }

    /// The response in short: its data, or else `NODATA in <zone>`, `NXDOMAIN in <zone>`,
    /// `<cut> is at <name server>` or its code.
    pub(crate) fn ask(&self, name: &str, kind: RecordType) -> String {
        let response = self.udp(&query(name, kind));
        let code = u16::from(response.metadata.response_code);
        if let [cut, ..] = &response.authorities[..]
            && cut.record_type() == RecordType::NS
        {
            assert!(
                code == 0 && !response.metadata.authoritative && response.answers.is_empty(),
                "{response}"
            );
            return format!("{} is at {}", cut.name.to_ascii(), cut.data);
        }
        assert_eq!(response.metadata.authoritative, matches!(code, 0 | 3), "{response}");
        match (code, &response.answers[..], &response.authorities[..]) {
            (0 | 3, [], [soa]) if soa.record_type() == RecordType::SOA => {
                format!("{} in {}", if code == 0 { "NODATA" } else { "NXDOMAIN" }, soa.name.to_ascii())
            }
            (0, answers @ [_, ..], []) => {
                answers.iter().map(|record| record.data.to_string()).collect::<Vec<_>>().join(" ")
            }
            (2, [], []) => "SERVFAIL".to_owned(),
            (5, [], []) => "REFUSED".to_owned(),
            _ => panic!("{response}"),
        }
    }

    pub(crate) fn metric(&self, name: &str) -> u64 {
        let mut text = String::new();
        encode(&mut text, &self.registry).unwrap();
        text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
    }
}

pub(crate) fn receive(socket: &UdpSocket) -> Vec<u8> {
    let mut buffer = vec![0; 65_536];
    let length = socket.recv(&mut buffer).unwrap();
    buffer[..length].to_vec()
}

pub(crate) fn framed(query: &Message) -> Vec<u8> {
    let bytes = query.to_vec().unwrap();
    [&(bytes.len() as u16).to_be_bytes()[..], &bytes].concat()
}

pub(crate) fn read_framed(stream: &mut TcpStream) -> Message {
    let mut length = [0; 2];
    stream.read_exact(&mut length).unwrap();
    let mut bytes = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut bytes).unwrap();
    Message::from_vec(&bytes).unwrap()
}

pub(crate) fn query(name: &str, kind: RecordType) -> Message {
    let labels = name.split('.').filter(|label| !label.is_empty()).map(str::as_bytes);
    let mut message = Message::query();
    message.add_query(Query::query(Name::from_labels(labels).unwrap(), kind));
    message
}

pub(crate) fn with_edns(mut query: Message, adjust: impl FnOnce(&mut Edns) -> &mut Edns) -> Message {
    let mut edns = Edns::new();
    adjust(&mut edns);
    query.set_edns(edns);
    query
}

pub(crate) fn reverse(address: &str) -> String {
    Name::from(address.parse::<IpAddr>().unwrap()).to_ascii()
}

pub(crate) fn zone(name: &str, prefix: Option<&str>) -> DnsEntry {
    DnsEntry::Zone(Zone {
        name: name.into(),
        prefix: prefix.map(|prefix| prefix.parse().unwrap()),
        serial: 7,
    })
}

pub(crate) fn pool(prefix: &str) -> DnsEntry {
    DnsEntry::Pool { prefix: prefix.parse().unwrap() }
}

pub(crate) fn ptr(address: &str, name: &str) -> DnsEntry {
    DnsEntry::Ptr { address: address.parse().unwrap(), name: name.into() }
}

pub(crate) fn record(name: &str, addresses: &[&str]) -> DnsEntry {
    let addresses = addresses.iter().map(|address| address.parse().unwrap()).collect();
    DnsEntry::Record(Record { name: name.into(), addresses, ..Record::default() })
}

pub(crate) fn text(name: &str, txt: &[&str]) -> DnsEntry {
    let txt = txt.iter().map(|&text| text.into()).collect();
    DnsEntry::Record(Record { name: name.into(), txt, ..Record::default() })
}

/// `label` is below the domain, and each record is written as in `MX 10 mail.example.org`.
pub(crate) fn records(label: &str, records: &[&str]) -> DnsEntry {
    let name = format!("{label}.gpu.example.net").replace("@.", "");
    DnsEntry::Record(Record::new(name, records.iter().map(|record| record.parse().unwrap()).collect()))
}

pub(crate) fn delegation(prefix: &str) -> DnsEntry {
    DnsEntry::Delegation { prefix: prefix.parse().unwrap(), nameservers: vec!["ns.acme.example".into()] }
}

/// Each name server with addresses is inside the domain.
pub(crate) fn settings(nameservers: &[(&str, &[&str])]) -> DnsEntry {
    let inside = nameservers.iter().filter(|(_, addresses)| !addresses.is_empty());
    let parse = |addresses: &[&str]| addresses.iter().map(|address| address.parse().unwrap()).collect();
    DnsEntry::Settings(Settings {
        domain: "gpu.example.net".into(),
        nameservers: nameservers.iter().map(|&(name, _)| name.into()).collect(),
        hostmaster: "hostmaster.example.net".into(),
        ttl: 30,
        glue: inside.map(|&(name, addresses)| (name.into(), parse(addresses))).collect(),
    })
}

pub(crate) fn site() -> Vec<DnsEntry> {
    vec![
        settings(&[("ns1.example.net", &[]), ("ns2.example.net", &[])]),
        zone("gpu.example.net", None),
        zone("113.0.203.in-addr.arpa", Some("203.0.113.0/24")),
        zone("8.b.d.0.1.0.0.2.ip6.arpa", Some("2001:db8::/32")),
        zone(CATALOG_ZONE, None),
        pool("203.0.113.0/25"),
        pool("2001:db8::/32"),
        ptr("203.0.113.11", "mail.example.org"),
        record("www.acme.gpu.example.net", &["203.0.113.11", "2001:db8::1", "203.0.113.11"]),
    ]
}
