//! What routers say to each other, and the sealed stream that carries it.
//!
//! A stream goes one way. Each end sends a greeting with 32 random bytes, and the key is an HMAC of both under
//! the site's secret. So only the site's routers can read or write it, and no recording can be played again.

use std::io;

use glacis_detect::{Load, Throughput};
use glacis_packet::class::Class;
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey},
    hmac,
};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

const GREETING: &[u8; 8] = b"glacis\0\x01";
const LONGEST_MESSAGE: usize = 4 << 20;
/// Nothing longer is read before the sender has proved itself.
const LONGEST_FIRST_MESSAGE: usize = 1024;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Message {
    Hello {
        router: String,
    },
    /// A `copy` is of the sender's table, and may be older than ours.
    Flows {
        lease: String,
        /// Each has the ticks that it has left in its upper half, and below that its state and a short tag.
        flows: Vec<u64>,
        /// The rest of each tag. A router with maps of format 1 neither sends nor reads these.
        #[serde(default)]
        tag_ends: Vec<u16>,
        copy: bool,
    },
    /// The keys of recent events. On the wire it has the name that a router with maps of format 1 expects.
    #[serde(rename = "notes")]
    Events(Vec<u64>),
    /// Comes every 100 ms, once the sender has copied all its flows.
    Loads(Vec<LeaseLoad>),
}

impl Message {
    /// `None` for what this version does not know.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        serde_json::from_slice(text).ok()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LeaseLoad {
    pub lease: String,
    /// The sender has seen something here for itself, and wants our figures.
    pub watched: bool,
    /// By class: packets and bits a second.
    offered: Vec<(String, f64, f64)>,
    accepted: f64,
    connected: f64,
}

impl LeaseLoad {
    pub(crate) fn new(lease: String, watched: bool, load: &Load) -> Self {
        let classes = Class::ALL.into_iter().zip(load.offered).filter(|(_, rate)| rate.packets > 0.0);
        let offered =
            classes.map(|(class, rate)| (class.name().to_owned(), rate.packets, rate.bits)).collect();
        Self { lease, watched, offered, accepted: load.accepted, connected: load.connected }
    }

    pub(crate) fn load(&self) -> Load {
        let offered = Class::ALL.map(|class| {
            let found = self.offered.iter().find(|(name, ..)| name == class.name());
            found.map_or_else(Throughput::default, |&(_, packets, bits)| Throughput { packets, bits })
        });
        Load { offered, accepted: self.accepted, connected: self.connected }
    }
}

pub(crate) struct Channel {
    stream: BufReader<TcpStream>,
    key: LessSafeKey,
    messages: u64,
}

impl Channel {
    pub(crate) async fn open(stream: TcpStream, secret: &[u8], sending: bool) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let mut stream = BufReader::new(stream);
        let (ours, mut theirs) = ([&GREETING[..], &rand::random::<[u8; 32]>()].concat(), vec![0; 40]);
        stream.write_all(&ours).await?;
        stream.read_exact(&mut theirs).await?;
        if !theirs.starts_with(GREETING) {
            return Err(io::Error::other("it does not speak this version of the routers' protocol"));
        }
        let greetings = if sending { [ours, theirs] } else { [theirs, ours] }.concat();
        let key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), &greetings);
        let key =
            UnboundKey::new(&CHACHA20_POLY1305, key.as_ref()).map_err(|_| io::ErrorKind::InvalidInput)?;
        Ok(Self { stream, key: LessSafeKey::new(key), messages: 0 })
    }

    fn nonce(&mut self) -> Nonce {
        self.messages += 1;
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(&self.messages.to_be_bytes());
        Nonce::assume_unique_for_key(nonce)
    }

    pub(crate) async fn send(&mut self, message: &Message) -> io::Result<()> {
        let (mut body, nonce) = (serde_json::to_vec(message)?, self.nonce());
        self.key
            .seal_in_place_append_tag(nonce, Aad::empty(), &mut body)
            .map_err(|_| io::ErrorKind::InvalidInput)?;
        self.stream.write_all(&[&(body.len() as u32).to_be_bytes()[..], &body].concat()).await
    }

    /// `None` for a kind of message that only a later version knows.
    pub(crate) async fn receive(&mut self) -> io::Result<Option<Message>> {
        let length = self.stream.read_u32().await? as usize;
        if length > if self.messages == 0 { LONGEST_FIRST_MESSAGE } else { LONGEST_MESSAGE } {
            return Err(io::Error::other("its message is too long"));
        }
        let (mut body, nonce) = (vec![0; length], self.nonce());
        self.stream.read_exact(&mut body).await?;
        let text = self.key.open_in_place(nonce, Aad::empty(), &mut body);
        Ok(Message::parse(text.map_err(|_| io::Error::other("it does not have this site's secret"))?))
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    async fn pair(secrets: [&[u8]; 2]) -> (Channel, Channel) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let server = listener.accept().await.unwrap().0;
        tokio::try_join!(Channel::open(client, secrets[0], true), Channel::open(server, secrets[1], false))
            .unwrap()
    }

    #[tokio::test]
    async fn only_the_sites_secret_is_heard() {
        for (secret, heard) in [(b"ams", true), (b"fra", false)] {
            let (mut sender, mut receiver) = pair([secret, b"ams"]).await;
            sender.send(&Message::Events(vec![7])).await.unwrap();
            assert_eq!(
                matches!(receiver.receive().await, Ok(Some(Message::Events(keys))) if keys == [7]),
                heard
            );
        }
    }

    #[tokio::test]
    async fn a_message_is_not_heard_twice() {
        let (mut sender, mut receiver) = pair([b"ams"; 2]).await;
        sender.send(&Message::Events(vec![7])).await.unwrap();
        sender.messages = 0;
        sender.send(&Message::Events(vec![7])).await.unwrap();
        assert!(receiver.receive().await.is_ok() && receiver.receive().await.is_err());
    }
}
