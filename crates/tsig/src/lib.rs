//! Transaction signatures (TSIG, RFC 8945).
//!
//! hickory reads the records and computes the MACs. This crate adds what its server lacks: the order of the checks, the
//! server's time in BADTIME, and the signatures of the later messages of a zone transfer.

mod key;

use hickory_proto::{
    rr::{
        Record,
        rdata::tsig::{TSIG, TsigError, make_tsig_record, signed_bitmessage_to_buf},
    },
    serialize::binary::{BinEncodable, BinEncoder},
};

pub use crate::key::Key;

/// The TSIG record that ends a signed message.
pub type Signature = Record<TSIG>;

/// Where a message's header counts its additional records.
const ADDITIONALS: usize = 10;

/// Checks a signed request in the order of RFC 8945, 5.2, and gives what signs the response. `key` is the one that the
/// signature names, if there is one. `now` is in Unix seconds. A shortened MAC is refused.
pub fn verify(
    request: &[u8],
    signature: &Signature,
    key: Option<&Key>,
    now: u64,
) -> Result<Signer, Box<Rejection>> {
    let reject = |error, signer| Err(Box::new(Rejection { request: signature.clone(), error, signer }));
    let algorithm = signature.data.algorithm.to_name();
    let Some(key) = key.filter(|key| key.0.algorithm().to_name().eq_ignore_root(&algorithm)) else {
        return reject(TsigError::BadKey, None);
    };
    let covered = signed_bitmessage_to_buf(request, None, true);
    if !covered.is_ok_and(|(covered, _)| key.0.verify(&covered, &signature.data.mac).is_ok()) {
        return reject(TsigError::BadSig, None);
    }
    let signer = Signer { key: key.clone(), prior_mac: Some(signature.data.mac.clone()), is_first: true };
    if now.abs_diff(signature.data.time) > signature.data.fudge.into() {
        return reject(TsigError::BadTime, Some(signer));
    }
    Ok(signer)
}

/// How many bytes the response to a request with this signature needs for its own.
pub fn overhead(signature: &Signature) -> u16 {
    signature.to_bytes().map_or(0, |bytes| bytes.len().try_into().unwrap_or(u16::MAX))
}

/// Why a signed request is not answered. The response has the code NOTAUTH.
pub struct Rejection {
    request: Signature,
    pub error: TsigError,
    /// Only a client that has shown the key gets a signed error (5.3.2).
    signer: Option<Signer>,
}

impl Rejection {
    /// Ends `response` with the TSIG record that names the error.
    pub fn append_to(self, response: &mut Vec<u8>, now: u64) {
        let Signature { name, mut data, .. } = self.request;
        (data.error, data.mac, data.other) = (Some(self.error), Vec::new(), Vec::new());
        if let Some(mut signer) = self.signer {
            data.other = now.to_be_bytes()[2..].to_vec();
            data.mac = signer.mac(&data, response);
        }
        append(&make_tsig_record(name, data), response);
    }
}

/// Signs a request, or each message of a response in turn.
pub struct Signer {
    key: Key,
    prior_mac: Option<Vec<u8>>,
    is_first: bool,
}

impl Signer {
    pub fn for_request(key: &Key) -> Self {
        Self { key: key.clone(), prior_mac: None, is_first: true }
    }

    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Ends `message`, which must have at least a header, with its signature.
    pub fn sign(&mut self, message: &mut Vec<u8>, now: u64) {
        let (key, id) = (&self.key.0, u16::from_be_bytes([message[0], message[1]]));
        let mut data = TSIG::new(key.algorithm().clone(), now, key.fudge(), Vec::new(), id, None, Vec::new());
        data.mac = self.mac(&data, message);
        append(&make_tsig_record(self.key.name().clone(), data), message);
    }

    /// The MAC covers the one before it, the message, and the signature's fields (4.3). After the first message of a
    /// response, those fields are only the time and the fudge (5.3.1).
    fn mac(&mut self, data: &TSIG, message: &[u8]) -> Vec<u8> {
        let mut fields = Vec::new();
        if self.is_first {
            let emitted = data.emit_tsig_for_mac(&mut BinEncoder::new(&mut fields), self.key.name());
            emitted.expect("two names and a few numbers fit into a message");
        } else {
            fields.extend((data.time << 16 | u64::from(data.fudge)).to_be_bytes());
        }
        let prior = self.prior_mac.take().map(|mac| [&(mac.len() as u16).to_be_bytes()[..], &mac].concat());
        let covered =
            [&prior.unwrap_or_default()[..], &data.oid.to_be_bytes(), &message[2..], &fields].concat();
        let mac = self.key.0.sign(&covered).expect("a key has an algorithm that hickory supports");
        (self.prior_mac, self.is_first) = (Some(mac.clone()), false);
        mac
    }
}

fn append(signature: &Signature, message: &mut Vec<u8>) {
    message.extend(signature.to_bytes().expect("two names and a MAC fit into a message"));
    let count = u16::from_be_bytes([message[ADDITIONALS], message[ADDITIONALS + 1]]).wrapping_add(1);
    message[ADDITIONALS..][..2].copy_from_slice(&count.to_be_bytes());
}

#[cfg(test)]
mod tests {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use hickory_proto::op::Message;

    use super::*;

    fn key(name: &str, algorithm: &str, secret: u8) -> Key {
        Key::new(name, algorithm, &BASE64_STANDARD.encode([secret; 32])).unwrap()
    }

    /// The TSIG error of a request that is signed at second 1000 and then changed by `tamper`.
    fn error(signed_with: &Key, now: u64, tamper: fn(&mut Vec<u8>)) -> Option<TsigError> {
        let mut request = vec![0; 12];
        Signer::for_request(signed_with).sign(&mut request, 1000);
        tamper(&mut request);
        let signature = Message::from_vec(&request).unwrap().signature.unwrap();
        assert_eq!(request.len(), 12 + usize::from(overhead(&signature)));
        let ours = key("xfr", "hmac-sha256", 1);
        let named = Some(&ours).filter(|key| *key.name() == signature.name);
        verify(&request, &signature, named, now).err().map(|rejection| rejection.error)
    }

    #[test]
    fn only_the_right_key_on_the_same_message_at_the_right_time_passes() {
        let right = key("XFR.", "HMAC-SHA256", 1);
        assert_eq!(error(&right, 1300, |_| {}), None);
        assert_eq!(error(&right, 1000, |request| request[0] = 7), None, "a forwarder may change the id");
        assert_eq!(error(&key("other", "hmac-sha256", 1), 1000, |_| {}), Some(TsigError::BadKey));
        assert_eq!(error(&key("xfr", "hmac-sha512", 1), 1000, |_| {}), Some(TsigError::BadKey));
        assert_eq!(error(&key("xfr", "hmac-sha256", 2), 1000, |_| {}), Some(TsigError::BadSig));
        assert_eq!(error(&right, 1000, |request| request[2] = 1), Some(TsigError::BadSig));
        assert_eq!([699, 1301].map(|now| error(&right, now, |_| {})), [Some(TsigError::BadTime); 2]);
    }
}
