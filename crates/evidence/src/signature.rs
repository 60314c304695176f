//! Ed25519 keys, and JSON that is signed as the exact text that travels.

use std::{fmt, str::FromStr};

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use utoipa::ToSchema;

/// A key that signs.
pub struct SecretKey(SigningKey);

/// An Ed25519 public key, as 64 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct PublicKey(VerifyingKey);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Signed {
    /// A JSON document as text. Its `format` says what it is, so no signature serves two purposes.
    pub payload: String,
    /// Ed25519 over the payload's UTF-8, as 128 hexadecimal digits.
    pub signature: String,
}

#[derive(Debug, thiserror::Error)]
pub enum BadSignature {
    #[error("the signature is not that of key {0}: the text was changed, or another key signed it")]
    Mismatch(Box<PublicKey>),
    #[error("the signed text is not what was expected: {0}")]
    Payload(String),
}

impl SecretKey {
    /// `seed` must be random and kept secret.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        decode(text).map(Self::from_seed)
    }

    pub fn to_hex(&self) -> String {
        hex::encode(self.0.to_bytes())
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub(crate) fn sign(&self, document: &impl Serialize) -> Signed {
        let payload = serde_json::to_string(document).expect("these documents have only string keys");
        Signed { signature: hex::encode(self.0.sign(payload.as_bytes()).to_bytes()), payload }
    }
}

impl Signed {
    pub(crate) fn open<T: DeserializeOwned>(&self, key: &PublicKey) -> Result<T, BadSignature> {
        decode(&self.signature)
            .and_then(|bytes| {
                key.0.verify_strict(self.payload.as_bytes(), &Signature::from_bytes(&bytes)).ok()
            })
            .ok_or_else(|| BadSignature::Mismatch(Box::new(*key)))?;
        serde_json::from_str(&self.payload).map_err(|error| BadSignature::Payload(error.to_string()))
    }
}

fn decode<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text.trim(), &mut bytes).ok().map(|()| bytes)
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = decode(text).and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok());
        key.filter(|key| !key.is_weak())
            .map(Self)
            .ok_or("expected an Ed25519 public key, as 64 hexadecimal digits")
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0.as_bytes()))
    }
}

impl TryFrom<String> for PublicKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}
