//! Asks one DNS resolver for a name's addresses or texts. Nothing is cached, and no other server is tried.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use hickory_resolver::{
    TokioResolver,
    config::{NameServerConfig, ResolveHosts, ResolverConfig},
    net::{DnsError, NetError, runtime::TokioRuntimeProvider},
    proto::{
        op::ResponseCode,
        rr::{Name, RData, Record, RecordType},
    },
};

/// Why there is no answer. Unlike hickory's errors, no variant holds the name, which can have a list's key in it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LookupError {
    #[error("the name is not a DNS name")]
    BadName,
    #[error("the resolver did not answer in time")]
    Timeout,
    #[error("the resolver cannot be reached, or its answer cannot be read")]
    Unusable,
    #[error("the resolver answered: {0}")]
    Failed(ResponseCode),
}

pub struct Resolver(Box<TokioResolver>);

impl Resolver {
    /// `patience` is for each look-up, with its repeats.
    pub fn new(address: SocketAddr, patience: Duration) -> Self {
        let mut server = NameServerConfig::udp_and_tcp(address.ip());
        server.connections.iter_mut().for_each(|connection| connection.port = address.port());
        let config = ResolverConfig::from_name_servers(vec![server]);
        let mut builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
        let options = builder.options_mut();
        (options.timeout, options.attempts) = (patience, 0);
        (options.cache_size, options.use_hosts_file) = (0, ResolveHosts::Never);
        (options.positive_max_ttl, options.negative_max_ttl) = (Some(Duration::ZERO), Some(Duration::ZERO));
        Self(Box::new(builder.build().expect("only a resolver that uses TLS can fail to build")))
    }

    /// The IPv4 or IPv6 addresses of `name`, through any CNAMEs; none if it has none or does not exist.
    pub async fn addresses(&self, name: &str, ipv6: bool) -> Result<Vec<IpAddr>, LookupError> {
        let records = self.ask(name, if ipv6 { RecordType::AAAA } else { RecordType::A }).await?;
        let found = records.iter().filter_map(|record| record.data.ip_addr());
        Ok(found.filter(|address| address.is_ipv6() == ipv6).collect())
    }

    /// The TXT records of `name`.
    pub(crate) async fn texts(&self, name: &str) -> Result<Vec<String>, LookupError> {
        let text = |record: Record| match record.data {
            RData::TXT(txt) => Some(String::from_utf8_lossy(&txt.txt_data.concat()).into_owned()),
            _ => None,
        };
        Ok(self.ask(name, RecordType::TXT).await?.into_iter().filter_map(text).collect())
    }

    async fn ask(&self, name: &str, kind: RecordType) -> Result<Vec<Record>, LookupError> {
        let labels = name.split_terminator('.').map(str::as_bytes);
        let name = Name::from_labels(labels).map_err(|_| LookupError::BadName)?;
        match self.0.lookup(name, kind).await {
            Ok(lookup) => Ok(lookup.answers().to_vec()),
            Err(NetError::Dns(DnsError::NoRecordsFound(_))) => Ok(Vec::new()),
            Err(NetError::Dns(DnsError::ResponseCode(code))) => Err(LookupError::Failed(code)),
            Err(NetError::Timeout) => Err(LookupError::Timeout),
            Err(_) => Err(LookupError::Unusable),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use hickory_resolver::proto::op::{Message, MessageType};
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::{TcpListener, UdpSocket},
    };

    use super::*;

    const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 7);

    fn answer(query: &[u8], adjust: impl FnOnce(&mut Message)) -> Vec<u8> {
        let mut message = Message::from_vec(query).unwrap();
        message.metadata.message_type = MessageType::Response;
        message.answers.push(Record::from_rdata(message.queries[0].name.clone(), 30, ADDRESS.into()));
        adjust(&mut message);
        message.to_vec().unwrap()
    }

    /// Asks a resolver that sends one datagram for each of `replies`, and the plain answer over TCP.
    async fn ask(
        replies: &'static [fn(&mut Message)],
        patience: Duration,
    ) -> Result<Vec<IpAddr>, LookupError> {
        let (udp, tcp) = loop {
            let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
            if let Ok(udp) = UdpSocket::bind(tcp.local_addr().unwrap()).await {
                break (udp, tcp);
            }
        };
        let server = udp.local_addr().unwrap();
        tokio::spawn(async move {
            let mut query = [0; 512];
            let (length, client) = udp.recv_from(&mut query).await.unwrap();
            for adjust in replies {
                udp.send_to(&answer(&query[..length], adjust), client).await.unwrap();
            }
            let (mut stream, _) = tcp.accept().await.unwrap();
            let length = stream.read_u16().await.unwrap().into();
            stream.read_exact(&mut query[..length]).await.unwrap();
            let response = answer(&query[..length], |_| {});
            stream.write_u16(response.len() as u16).await.unwrap();
            stream.write_all(&response).await.unwrap();
        });
        Resolver::new(server, patience).addresses("mail.example.org", false).await
    }

    #[tokio::test]
    async fn a_stray_reply_is_passed_over_and_a_truncated_one_is_fetched_again() {
        let replies: &[fn(&mut Message)] = &[
            |stray| (stray.metadata.id, stray.answers) = (!stray.metadata.id, Vec::new()),
            |cut| (cut.metadata.truncation, cut.answers) = (true, Vec::new()),
        ];
        assert_eq!(ask(replies, Duration::from_secs(60)).await.unwrap(), [ADDRESS]);
    }

    #[tokio::test]
    async fn a_failure_and_silence_are_not_an_empty_answer() {
        let failed =
            ask(&[|reply| reply.metadata.response_code = ResponseCode::ServFail], Duration::from_secs(60));
        assert!(matches!(failed.await, Err(LookupError::Failed(ResponseCode::ServFail))));
        assert!(matches!(ask(&[], Duration::from_millis(100)).await, Err(LookupError::Timeout)));
    }
}
