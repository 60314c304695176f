//! Asks one DNS resolver for a name's addresses or texts. Nothing is cached, and no other server is tried.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use hickory_proto::{
    op::{Message, MessageType, Query, ResponseCode},
    rr::{Name, RData, Record, RecordType},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UdpSocket},
    time::timeout,
};

/// Why there is no answer. No variant holds the name, which can have a key in it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the name is not a DNS name")]
    BadName,
    #[error("the resolver did not answer in time")]
    Timeout,
    #[error("the resolver cannot be reached: {0}")]
    Unreachable(io::Error),
    #[error("the resolver answered: {0}")]
    Failed(ResponseCode),
}

/// The IPv4 or IPv6 addresses of `name`, through any CNAMEs; none if it has none or does not exist.
pub async fn addresses(
    server: SocketAddr,
    name: &str,
    ipv6: bool,
    patience: Duration,
) -> Result<Vec<IpAddr>, Error> {
    let records = ask(server, name, if ipv6 { RecordType::AAAA } else { RecordType::A }, patience).await?;
    let found = records.iter().filter_map(|record| record.data.ip_addr());
    Ok(found.filter(|address| address.is_ipv6() == ipv6).collect())
}

/// The TXT records of `name`.
pub async fn texts(server: SocketAddr, name: &str, patience: Duration) -> Result<Vec<String>, Error> {
    let text = |record: Record| match record.data {
        RData::TXT(txt) => Some(String::from_utf8_lossy(&txt.txt_data.concat()).into_owned()),
        _ => None,
    };
    Ok(ask(server, name, RecordType::TXT, patience).await?.into_iter().filter_map(text).collect())
}

async fn ask(
    server: SocketAddr,
    name: &str,
    kind: RecordType,
    patience: Duration,
) -> Result<Vec<Record>, Error> {
    let name =
        Name::from_labels(name.split_terminator('.').map(str::as_bytes)).map_err(|_| Error::BadName)?;
    let mut query = Message::query();
    query.add_query(Query::query(name, kind));
    query.metadata.recursion_desired = true;

    let response = timeout(patience, exchange(server, &query, patience / 2)).await;
    let response = response.map_err(|_| Error::Timeout)?.map_err(Error::Unreachable)?;
    match response.metadata.response_code {
        ResponseCode::NoError | ResponseCode::NXDomain => Ok(response.answers),
        other => Err(Error::Failed(other)),
    }
}

async fn exchange(server: SocketAddr, query: &Message, repeat_after: Duration) -> io::Result<Message> {
    let bytes = query.to_vec().map_err(io::Error::other)?;
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    let response = loop {
        socket.send(&bytes).await?;
        if let Ok(response) = timeout(repeat_after, receive(&socket, query)).await {
            break response?;
        }
    };
    if !response.metadata.truncation {
        return Ok(response);
    }
    let mut stream = TcpStream::connect(server).await?;
    stream.write_all(&[&(bytes.len() as u16).to_be_bytes()[..], &bytes].concat()).await?;
    let mut bytes = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut bytes).await?;
    response_to(query, &bytes)
        .ok_or_else(|| io::Error::other("its answer over TCP is not one to the question"))
}

/// Passes over what is not the response.
async fn receive(socket: &UdpSocket, query: &Message) -> io::Result<Message> {
    let mut bytes = vec![0; 4096];
    loop {
        // A refused port shows as an error on the socket, for which `recv` also wakes.
        let length = socket.recv(&mut bytes).await?;
        if let Some(response) = response_to(query, &bytes[..length]) {
            return Ok(response);
        }
    }
}

fn response_to(query: &Message, bytes: &[u8]) -> Option<Message> {
    Message::from_vec(bytes).ok().filter(|response| {
        let is_response = response.metadata.message_type == MessageType::Response;
        // Some resolvers leave the question out of a refusal.
        let bare_refusal =
            response.queries.is_empty() && response.metadata.response_code == ResponseCode::Refused;
        is_response
            && response.metadata.id == query.metadata.id
            && (response.queries == query.queries || bare_refusal)
    })
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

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
    async fn ask(replies: &'static [fn(&mut Message)], patience: Duration) -> Result<Vec<IpAddr>, Error> {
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
            stream.read_exact(&mut [0; 514][..2 + length]).await.unwrap();
            let response = answer(&query[..length], |_| {});
            stream.write_u16(response.len() as u16).await.unwrap();
            stream.write_all(&response).await.unwrap();
        });
        addresses(server, "mail.example.org", false, patience).await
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
        assert!(matches!(failed.await, Err(Error::Failed(ResponseCode::ServFail))));
        assert!(matches!(ask(&[], Duration::from_millis(100)).await, Err(Error::Timeout)));
    }
}
