//! Enrolment, attestation and certificates.

use axum::{Json, http::StatusCode};
use glacis_evidence::{
    Hardware, Signed,
    api::{Attestation, AttestationFilter, CertificateKey, MachineKey, Nonce},
    attestation::Certificate,
};
use glacis_wire::api::{Page, Paging, token::IssuedToken};

use super::{Routes, saved};
use crate::{
    caller::{Anyone, Attester, Operator, StaffOrOwner},
    failure::{Reply, internal},
    request::{At, Body, Listing},
    subject::{LeaseId, MachineId},
};

/// The evidence of ten GPUs is about 45 KiB.
const MAX_STATEMENT: usize = 256 << 10;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(create_enrolment_token))
        .routes(handlers!(enrol))
        .routes(handlers!(issue_nonce[NotEnrolled]))
        .routes(handlers!(attest[NotEnrolled | BadNonce | BadSignature | AttestationLimit]))
        .routes(handlers!(list_attestations))
        .routes(handlers!(get_attestation))
        .routes(handlers!(get_hardware))
        .routes(handlers!(get_certificate))
        .routes(handlers!(get_lease_certificate))
        .routes(handlers!(get_certificate_key))
        .routes(handlers!(rotate_certificate_key))
}

/// Make a token with which a machine can enrol a key, once, within a day
#[utoipa::path(post, path = "/v1/machines/{id}/tokens", tag = "hardware", responses((status = 201, body = IssuedToken)))]
async fn create_enrolment_token(
    caller: Operator,
    MachineId(id): MachineId,
) -> Reply<(StatusCode, Json<IssuedToken>)> {
    let mut change = caller.change().await?;
    let issued = change.create_enrolment_token(&id).await?;
    Ok((StatusCode::CREATED, saved(change, issued).await?))
}

/// Enrol a machine's key
///
/// This spends the one-time token, and gives the token for nonces and statements.
#[utoipa::path(post, path = "/v1/machines/{id}/enrol", tag = "hardware", request_body = MachineKey,
    responses((status = 200, body = IssuedToken)))]
async fn enrol(
    caller: Attester,
    MachineId(id): MachineId,
    Body(key): Body<MachineKey>,
) -> Reply<Json<IssuedToken>> {
    let mut change = caller.change().await?;
    let issued = change.enrol(&id, key.public_key).await?;
    saved(change, issued).await
}

/// Get the nonce for a machine's next statement
#[utoipa::path(post, path = "/v1/machines/{id}/nonce", tag = "hardware", responses((status = 200, body = Nonce)))]
async fn issue_nonce(caller: Attester, MachineId(id): MachineId) -> Reply<Json<Nonce>> {
    Ok(Json(caller.checked_control().await?.issue_nonce(&id, &caller.token.id).await?))
}

/// Submit a machine's signed evidence, to be judged against its SKU
///
/// A machine that does not match gets an answer too, with the verdict `fail`.
#[utoipa::path(post, path = "/v1/machines/{id}/attest", tag = "hardware", request_body = Signed,
    responses((status = 200, body = Attestation)))]
async fn attest(
    caller: Attester,
    MachineId(id): MachineId,
    Body(signed): Body<Signed, MAX_STATEMENT>,
) -> Reply<Json<Attestation>> {
    let mut change = caller.change().await?;
    let attestation = change.attest(&id, signed, &caller.app.catalogue).await?;
    saved(change, attestation).await
}

/// List attestations, the newest first
///
/// A customer sees those of its own leases.
#[utoipa::path(get, path = "/v1/attestations", tag = "hardware", params(AttestationFilter, Paging),
    responses((status = 200, body = Page<Attestation>)))]
async fn list_attestations(
    caller: StaffOrOwner,
    Listing(mut filter, paging): Listing<AttestationFilter>,
) -> Reply<Json<Page<Attestation>>> {
    caller.narrow(&mut filter.customer)?;
    caller.resolve_lease(&mut filter.lease).await?;
    Ok(Json(caller.read().await?.attestations(&filter, &paging).await?))
}

/// Show an attestation
#[utoipa::path(get, path = "/v1/attestations/{id}", tag = "hardware", responses((status = 200, body = Attestation)))]
async fn get_attestation(caller: StaffOrOwner, At(id): At) -> Reply<Json<Attestation>> {
    Ok(Json(caller.read().await?.attestation(&id, caller.token.customer.as_deref()).await?))
}

/// Show the GPUs of an attestation, and the links between them
#[utoipa::path(get, path = "/v1/attestations/{id}/hardware", tag = "hardware", responses((status = 200, body = Hardware)))]
async fn get_hardware(caller: StaffOrOwner, At(id): At) -> Reply<Json<Hardware>> {
    let mut db = caller.read().await?;
    let attestation = db.attestation(&id, caller.token.customer.as_deref()).await?;
    let (signed, key) = (db.certificate(&attestation).await?, db.certificate_key().await?);
    let retired = Vec::from_iter(key.retired.iter().map(|retired| retired.public_key));
    let (_, evidence) =
        Certificate::open_with_any(&signed, &key.public_key, &retired).map_err(|error| internal(&error))?;
    Ok(Json(Hardware::from(&evidence)))
}

/// Download an attestation's certificate
#[utoipa::path(get, path = "/v1/attestations/{id}/certificate", tag = "hardware", responses((status = 200, body = Signed)))]
async fn get_certificate(caller: StaffOrOwner, At(id): At) -> Reply<Json<Signed>> {
    let mut db = caller.read().await?;
    let attestation = db.attestation(&id, caller.token.customer.as_deref()).await?;
    Ok(Json(db.certificate(&attestation).await?))
}

/// Download the newest certificate for a lease's machine
#[utoipa::path(get, path = "/v1/leases/{id}/certificate", tag = "hardware", responses((status = 200, body = Signed)))]
async fn get_lease_certificate(caller: StaffOrOwner, LeaseId(id): LeaseId) -> Reply<Json<Signed>> {
    let mut db = caller.read().await?;
    let lease = db.lease(&id).await?;
    Ok(Json(db.lease_certificate(&lease).await?))
}

/// Show the key that signs certificates
#[utoipa::path(get, path = "/v1/certificate-key", tag = "hardware", responses((status = 200, body = CertificateKey)))]
async fn get_certificate_key(caller: Anyone) -> Reply<Json<CertificateKey>> {
    Ok(Json(caller.read().await?.certificate_key().await?))
}

/// Sign certificates with a new key from now on
#[utoipa::path(post, path = "/v1/certificate-key/rotate", tag = "hardware", responses((status = 200, body = CertificateKey)))]
async fn rotate_certificate_key(caller: Operator) -> Reply<Json<CertificateKey>> {
    let mut change = caller.change().await?;
    let key = change.rotate_certificate_key().await?;
    saved(change, key).await
}
