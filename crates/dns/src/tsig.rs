//! Transaction signatures (RFC 8945). hickory signs only the first message of a transfer, so this is ours.

use std::{fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use hickory_proto::{
    rr::{Name, RecordType},
    serialize::binary::{BinDecodable, BinDecoder},
};
use ring::hmac;
use serde::Deserialize;

use crate::{
    name::{push_label, to_wire},
    wire::{self, u16_at},
};

const ALGORITHMS: [(&str, hmac::Algorithm); 3] = [
    ("hmac-sha256", hmac::HMAC_SHA256),
    ("hmac-sha384", hmac::HMAC_SHA384),
    ("hmac-sha512", hmac::HMAC_SHA512),
];
const MIN_SECRET: usize = 16;
const CLASS_ANY: u16 = 255;
/// How many seconds the clocks may differ by.
const FUDGE: u16 = 300;

const BADSIG: u16 = 16;
const BADKEY: u16 = 17;
const BADTIME: u16 = 18;

#[derive(Clone, Deserialize)]
#[serde(try_from = "KeyConfig")]
pub(crate) struct TsigKey(Arc<KeyParts>);

struct KeyParts {
    names: Names,
    secret: Vec<u8>,
    hmac: hmac::Key,
}

/// In wire format and lower case.
#[derive(Clone, PartialEq, Eq)]
struct Names {
    key: Vec<u8>,
    algorithm: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyConfig {
    name: String,
    algorithm: Option<String>,
    secret: String,
}

impl TryFrom<KeyConfig> for TsigKey {
    type Error = &'static str;

    fn try_from(config: KeyConfig) -> Result<Self, Self::Error> {
        let wire = |name: &str| to_wire(&name.trim_end_matches('.').to_ascii_lowercase());
        let key = wire(&config.name).ok_or("the key's name is not a DNS name")?;
        let chosen = wire(config.algorithm.as_deref().unwrap_or(ALGORITHMS[0].0));
        let (algorithm, hmac) = ALGORITHMS
            .into_iter()
            .find_map(|(name, hmac)| Some((wire(name).filter(|name| Some(name) == chosen.as_ref())?, hmac)))
            .ok_or("the key's algorithm is not hmac-sha256, hmac-sha384 or hmac-sha512")?;
        let secret = BASE64_STANDARD
            .decode(config.secret.trim())
            .ok()
            .filter(|secret| secret.len() >= MIN_SECRET)
            .ok_or("the key's secret is not 16 bytes or more in base64, as from `openssl rand -base64 32`")?;
        Ok(Self(Arc::new(KeyParts {
            names: Names { key, algorithm },
            hmac: hmac::Key::new(hmac, &secret),
            secret,
        })))
    }
}

impl TsigKey {
    pub(crate) fn name(&self) -> &[u8] {
        &self.0.names.key
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.0.names == other.0.names && self.0.secret == other.0.secret
    }
}

impl fmt::Debug for TsigKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TsigKey({})", crate::name::Dotted(self.name()))
    }
}

/// A TSIG record.
pub(crate) struct Signature {
    names: Names,
    time: u64,
    fudge: u16,
    mac: Vec<u8>,
    original_id: u16,
    error: u16,
    other: Vec<u8>,
}

/// Takes the TSIG record, if there is one, off a message whose records begin at `records_at`. `None` if the
/// records cannot be read, or a TSIG is not the last.
pub(crate) fn split(message: &[u8], records_at: usize) -> Option<(Vec<u8>, Option<Signature>)> {
    let mut decoder = BinDecoder::new(message);
    decoder.read_slice(records_at).ok()?;
    let [answers, authorities, additionals] =
        [wire::ANSWERS, wire::AUTHORITIES, wire::ADDITIONALS].map(|at| u16_at(message, at));
    for records_left in (0..answers.checked_add(authorities)?.checked_add(additionals)?).rev() {
        let (start, key) = (decoder.index(), read_name(&mut decoder)?);
        let fields = decoder.read_slice(10).ok()?.unverified();
        let end = decoder.index() + usize::from(u16_at(fields, 8));
        if RecordType::from(u16_at(fields, 0)) != RecordType::TSIG {
            decoder.read_slice(end - decoder.index()).ok()?;
            continue;
        }
        let signature = Signature::read(key, &mut decoder)?;
        if records_left > 0 || decoder.index() != end || u16_at(fields, 2) != CLASS_ANY {
            return None;
        }
        let mut unsigned = message[..start].to_vec();
        wire::set_u16(&mut unsigned, wire::ADDITIONALS, additionals.checked_sub(1)?);
        return Some((unsigned, Some(signature)));
    }
    Some((message.to_vec(), None))
}

fn read_name(decoder: &mut BinDecoder<'_>) -> Option<Vec<u8>> {
    let mut wire = Vec::new();
    Name::read(decoder).ok()?.to_lowercase().iter().for_each(|label| push_label(&mut wire, label));
    wire.push(0);
    Some(wire)
}

fn read_counted(decoder: &mut BinDecoder<'_>) -> Option<Vec<u8>> {
    let length = decoder.read_u16().ok()?.unverified();
    Some(decoder.read_vec(length.into()).ok()?.unverified())
}

fn push_counted(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(&(bytes.len() as u16).to_be_bytes());
    out.extend_from_slice(bytes);
}

impl Signature {
    fn read(key: Vec<u8>, decoder: &mut BinDecoder<'_>) -> Option<Self> {
        let algorithm = read_name(decoder)?;
        let timers = u64::from_be_bytes(decoder.read_slice(8).ok()?.unverified().try_into().ok()?);
        Some(Self {
            names: Names { key, algorithm },
            time: timers >> 16,
            fudge: timers as u16,
            mac: read_counted(decoder)?,
            original_id: decoder.read_u16().ok()?.unverified(),
            error: decoder.read_u16().ok()?.unverified(),
            other: read_counted(decoder)?,
        })
    }

    fn timers(&self) -> [u8; 8] {
        (self.time << 16 | u64::from(self.fudge)).to_be_bytes()
    }

    /// What the MAC covers (4.3). After the first message of a response, that is less (5.3.1).
    fn covered(&self, prior_mac: Option<&[u8]>, message: &[u8], is_first: bool) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(message.len() + 256);
        prior_mac.inspect(|mac| push_counted(&mut bytes, mac));
        bytes.extend_from_slice(&self.original_id.to_be_bytes());
        bytes.extend_from_slice(&message[2..]);
        if !is_first {
            bytes.extend_from_slice(&self.timers());
            return bytes;
        }
        let Names { key, algorithm } = &self.names;
        for part in
            [key, &CLASS_ANY.to_be_bytes()[..], &[0; 4], algorithm, &self.timers(), &self.error.to_be_bytes()]
        {
            bytes.extend_from_slice(part);
        }
        push_counted(&mut bytes, &self.other);
        bytes
    }

    fn append_to(&self, message: &mut Vec<u8>) {
        message.extend_from_slice(&self.names.key);
        wire::push_fields(message, RecordType::TSIG, CLASS_ANY, 0, |out| {
            out.extend_from_slice(&self.names.algorithm);
            out.extend_from_slice(&self.timers());
            push_counted(out, &self.mac);
            out.extend_from_slice([self.original_id, self.error].map(u16::to_be_bytes).as_flattened());
            push_counted(out, &self.other);
        });
        wire::count(message, wire::ADDITIONALS);
    }

    /// Checks a request in the order of 5.2, and gives what signs the response. A shortened MAC is refused.
    pub(crate) fn verify<'a>(
        self,
        unsigned: &[u8],
        mut keys: impl Iterator<Item = &'a TsigKey>,
        now: u64,
    ) -> Result<Signer, Box<Rejection>> {
        let reject = |request, error, signer| Err(Box::new(Rejection { request, error, signer }));
        let Some(key) = keys.find(|key| key.0.names == self.names) else { return reject(self, BADKEY, None) };
        if hmac::verify(&key.0.hmac, &self.covered(None, unsigned, true), &self.mac).is_err() {
            return reject(self, BADSIG, None);
        }
        let signer = Signer { key: key.clone(), prior_mac: Some(self.mac.clone()), is_first: true };
        if now.abs_diff(self.time) > self.fudge.into() {
            return reject(self, BADTIME, Some(signer));
        }
        Ok(signer)
    }
}

/// Why a signed request is not answered.
pub(crate) struct Rejection {
    request: Signature,
    error: u16,
    /// Only a client that has shown the key gets a signed error (5.3.2).
    signer: Option<Signer>,
}

impl Rejection {
    pub(crate) fn append_to(self, response: &mut Vec<u8>, now: u64) {
        let mut signature =
            Signature { error: self.error, mac: Vec::new(), other: Vec::new(), ..self.request };
        if let Some(mut signer) = self.signer {
            signature.other = now.to_be_bytes()[2..].to_vec();
            signer.seal(&mut signature, response);
        }
        signature.append_to(response);
    }
}

/// Signs a request, or each message of a response in turn.
pub(crate) struct Signer {
    key: TsigKey,
    prior_mac: Option<Vec<u8>>,
    is_first: bool,
}

impl Signer {
    pub(crate) fn for_request(key: &TsigKey) -> Self {
        Self { key: key.clone(), prior_mac: None, is_first: true }
    }

    pub(crate) fn key(&self) -> &TsigKey {
        &self.key
    }

    /// How many bytes [`Self::sign`] adds.
    pub(crate) fn overhead(&self) -> u16 {
        let KeyParts { names, hmac, .. } = &*self.key.0;
        (names.key.len() + names.algorithm.len() + hmac.algorithm().digest_algorithm().output_len() + 26)
            as u16
    }

    pub(crate) fn sign(&mut self, message: &mut Vec<u8>, now: u64) {
        let mut signature = Signature {
            names: self.key.0.names.clone(),
            time: now,
            fudge: FUDGE,
            mac: Vec::new(),
            original_id: u16_at(message, 0),
            error: 0,
            other: Vec::new(),
        };
        self.seal(&mut signature, message);
        signature.append_to(message);
    }

    fn seal(&mut self, signature: &mut Signature, message: &[u8]) {
        let covered = signature.covered(self.prior_mac.as_deref(), message, self.is_first);
        signature.mac = hmac::sign(&self.key.0.hmac, &covered).as_ref().to_vec();
        (self.prior_mac, self.is_first) = (Some(signature.mac.clone()), false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str, secret: u8) -> TsigKey {
        let secret = BASE64_STANDARD.encode([secret; 32]);
        KeyConfig { name: name.to_owned(), algorithm: None, secret }.try_into().unwrap()
    }

    /// The TSIG error of a request that is signed at second 1000 and then changed by `tamper`.
    fn error(signed_with: &TsigKey, now: u64, tamper: fn(&mut Vec<u8>)) -> u16 {
        let (mut request, mut signer) = (vec![0; wire::HEADER_LEN], Signer::for_request(signed_with));
        signer.sign(&mut request, 1000);
        assert_eq!(request.len(), wire::HEADER_LEN + usize::from(signer.overhead()));
        tamper(&mut request);
        let (unsigned, signature) = split(&request, wire::HEADER_LEN).unwrap();
        let verified = signature.unwrap().verify(&unsigned, [&key("xfr", 1)].into_iter(), now);
        verified.map_or_else(|rejection| rejection.error, |_| 0)
    }

    #[test]
    fn only_the_right_key_on_the_same_message_at_the_right_time_passes() {
        assert_eq!(error(&key("XFR.", 1), 1300, |_| {}), 0);
        assert_eq!(error(&key("xfr", 1), 1000, |request| request[0] = 7), 0, "a forwarder may change the id");
        assert_eq!(error(&key("other", 1), 1000, |_| {}), BADKEY);
        assert_eq!(error(&key("xfr", 2), 1000, |_| {}), BADSIG);
        assert_eq!(error(&key("xfr", 1), 1000, |request| request[2] = 1), BADSIG);
        assert_eq!([699, 1301].map(|now| error(&key("xfr", 1), now, |_| {})), [BADTIME; 2]);
    }
}
