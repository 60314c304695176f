//! The bodies of the HTTP API's attestation routes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Check, PublicKey, Verdict};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MachineKey {
    /// The Ed25519 key with which the machine signs its statements.
    pub public_key: PublicKey,
}

/// The key that signs this operator's certificates.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CertificateKey {
    /// The Ed25519 key that signs certificates now.
    pub public_key: PublicKey,
    /// The keys that signed earlier certificates, the newest first.
    pub retired: Vec<RetiredKey>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RetiredKey {
    /// It still verifies the certificates that it signed.
    pub public_key: PublicKey,
    /// When it was replaced.
    pub retired_at: Timestamp,
}

/// What a machine's next statement must carry. It serves once.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Nonce {
    /// It goes into one statement.
    pub nonce: String,
    /// The statement must arrive before this time.
    pub expires_at: Timestamp,
}

/// The API's verdict on one statement from a machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attestation {
    /// The attestation's id.
    pub id: String,
    /// The machine's id.
    pub machine: String,
    /// The name of the SKU, such as `1x-l40s`.
    pub sku: String,
    /// The lease that the machine was delivered to on this, or had at the time.
    pub lease: Option<String>,
    /// The worst verdict of the checks that are required.
    pub verdict: Verdict,
    /// Each thing that was compared with the SKU.
    pub checks: Vec<Check>,
    /// Whether its GPUs differ from the last ones that the machine identified.
    pub gpus_changed: bool,
    /// By UUID.
    pub gpus_added: Vec<String>,
    /// The UUIDs of the GPUs that the attestation before had, and this one lacks.
    pub gpus_removed: Vec<String>,
    /// When it was created.
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AttestationFilter {
    /// Only those of this machine.
    pub machine: Option<String>,
    /// Only those of this lease, which can also be named by its machine or one of its addresses.
    pub lease: Option<String>,
    /// Only this customer's.
    pub customer: Option<String>,
    /// Only those with this verdict.
    #[param(inline)]
    pub verdict: Option<Verdict>,
    /// Only those whose GPUs differ from the ones before, or only the others.
    pub gpus_changed: Option<bool>,
}
