//! What a machine signs, and what the operator's API signs in return.

use glacis_model::catalogue::Sku;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    BadSignature, Check, Evidence, PublicKey, Report, SecretKey, Signed, Verdict, facts::Gpu, words,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "format")]
enum Document {
    #[serde(rename = "glacis-statement-1")]
    Statement(Box<Statement>),
    #[serde(rename = "glacis-certificate-1")]
    Certificate(Box<Certificate>),
}

/// A machine's word on its hardware, tied to one nonce.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub machine: String,
    pub nonce: String,
    pub evidence: Evidence,
}

/// The API's verdict on a statement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Certificate {
    pub machine: String,
    pub issued_at: Timestamp,
    /// What was sold, in full, so that the certificate stands without the catalogue.
    pub sku: Sku,
    pub report: Report,
    pub machine_key: PublicKey,
    /// The machine's [`Statement`], as it signed it.
    pub statement: Signed,
}

impl Statement {
    pub fn sign(self, key: &SecretKey) -> Signed {
        key.sign(&Document::Statement(Box::new(self)))
    }

    /// The statement, if `key` signed it and its evidence is well formed.
    pub fn open(signed: &Signed, key: &PublicKey) -> Result<Self, BadSignature> {
        let Document::Statement(statement) = signed.open(key)? else {
            return Err(BadSignature::Payload("it is a certificate, not a machine's statement".into()));
        };
        statement.evidence.validate().map_err(BadSignature::Payload)?;
        Ok(*statement)
    }
}

impl Certificate {
    pub fn sign(self, key: &SecretKey) -> Signed {
        key.sign(&Document::Certificate(Box::new(self)))
    }

    /// The certificate and the evidence in it, if `key` signed the one and the machine's key the other.
    pub fn open(signed: &Signed, key: &PublicKey) -> Result<(Self, Evidence), BadSignature> {
        let Document::Certificate(certificate) = signed.open(key)? else {
            return Err(BadSignature::Payload("it is a machine's statement, not a certificate".into()));
        };
        let statement = Statement::open(&certificate.statement, &certificate.machine_key)?;
        Ok((*certificate, statement.evidence))
    }

    /// [`Self::open`] with `key` or, failing that, with any of the operator's `others`.
    pub fn open_with_any(
        signed: &Signed,
        key: &PublicKey,
        others: &[PublicKey],
    ) -> Result<(Self, Evidence), BadSignature> {
        Self::open(signed, key)
            .or_else(|why| others.iter().find_map(|key| Self::open(signed, key).ok()).ok_or(why))
    }
}

/// The UUIDs of the GPUs, sorted, if the evidence has them all.
pub fn gpu_uuids(evidence: &Evidence) -> Option<Vec<String>> {
    let mut uuids: Vec<String> = evidence.gpus.iter().map(|gpu| gpu.uuid.clone()).collect::<Option<_>>()?;
    uuids.sort();
    evidence.is_complete().then_some(uuids)
}

/// Whether the GPUs `present` are those that were `certified`, in whatever order.
pub fn same_gpus(certified: &Evidence, present: &Evidence) -> Check {
    let missing_from = |others: &Evidence, gpu: &Gpu| {
        let uuid = gpu.uuid.as_ref()?;
        others.gpus.iter().all(|other| other.uuid != gpu.uuid).then(|| format!("GPU {} ({uuid})", gpu.index))
    };
    let strangers = present.gpus.iter().filter_map(|gpu| missing_from(certified, gpu));
    let mut differences: Vec<String> =
        strangers.map(|gpu| format!("{gpu} is not in the certificate")).collect();
    let (was, is) = (gpu_uuids(certified), gpu_uuids(present));
    if is.is_some() {
        let gone = certified.gpus.iter().filter_map(|gpu| missing_from(present, gpu));
        differences.extend(gone.map(|gpu| format!("the certificate's {gpu} is not here")));
    }
    let (verdict, found) = match (&was, &is) {
        (None, _) => (Verdict::Unknown, "the certificate does not identify every GPU".to_owned()),
        _ if !differences.is_empty() => (Verdict::Fail, words::some(&differences, "; ")),
        (_, None) => (Verdict::Unknown, "not every GPU's UUID was seen".to_owned()),
        _ if was != is => (Verdict::Fail, "one UUID appears on several GPUs".to_owned()),
        _ => (Verdict::Pass, format!("the same {}, by UUID", words::count(present.gpus.len(), "GPU"))),
    };
    Check {
        name: "same_gpus".into(),
        verdict,
        required: true,
        expected: "the certificate's GPUs".into(),
        found,
    }
}
