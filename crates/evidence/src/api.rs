//! The bodies of the HTTP API's attestation routes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Check, PublicKey, Verdict};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MachineKey {
    pub public_key: PublicKey,
}

/// The key that signs this operator's certificates.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CertificateKey {
    pub public_key: PublicKey,
    /// The keys that signed earlier certificates, the newest first.
    pub retired: Vec<RetiredKey>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RetiredKey {
    pub public_key: PublicKey,
    pub retired_at: Timestamp,
}

/// What a machine's next statement must carry. It serves once.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Nonce {
    pub nonce: String,
    pub expires_at: Timestamp,
}

/// The API's verdict on one statement from a machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attestation {
    pub id: String,
    pub machine: String,
    pub sku: String,
    /// The lease that the machine was delivered to on this, or had at the time.
    pub lease: Option<String>,
    pub verdict: Verdict,
    pub checks: Vec<Check>,
    /// Whether its GPUs differ from the last ones that the machine identified.
    pub gpus_changed: bool,
    /// By UUID.
    pub gpus_added: Vec<String>,
    pub gpus_removed: Vec<String>,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AttestationFilter {
    pub machine: Option<String>,
    pub lease: Option<String>,
    pub customer: Option<String>,
    #[param(inline)]
    pub verdict: Option<Verdict>,
    pub gpus_changed: Option<bool>,
}
