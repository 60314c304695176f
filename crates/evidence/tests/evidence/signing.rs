use glacis_evidence::{
    PublicKey, Scope, SecretKey, Verdict,
    attestation::{Certificate, Statement, same_gpus},
    judge,
};
use glacis_model::catalogue::Catalogue;

use crate::samples::{TOPO, read, uuid, xml};

#[test]
fn a_statement_opens_only_unchanged_with_its_own_key_and_as_a_statement() {
    let [key, other] = [1, 2].map(|seed| SecretKey::from_seed([seed; 32]));
    let statement = Statement { machine: "n1".into(), nonce: "00".into(), evidence: read(&xml()) };
    let mut signed = statement.clone().sign(&key);
    assert_eq!(Statement::open(&signed, &key.public()).unwrap(), statement);
    assert!(Statement::open(&signed, &other.public()).is_err());
    assert!(Certificate::open(&signed, &key.public()).is_err());
    signed.payload = signed.payload.replace("81920", "81921");
    assert!(Statement::open(&signed, &key.public()).is_err());
}

#[test]
fn a_key_that_would_verify_anything_is_refused() {
    assert!(format!("01{}", "00".repeat(31)).parse::<PublicKey>().is_err());
}

#[test]
fn gpus_are_the_same_only_if_every_uuid_is() {
    let certified = read(&xml());
    let renumbered = xml().replace(&uuid(0), "spare").replace(&uuid(1), &uuid(0)).replace("spare", &uuid(1));
    for (present, verdict) in [
        (renumbered, Verdict::Pass),
        (xml().replace(&uuid(1), &uuid(7)), Verdict::Fail),
        (xml().replace(&uuid(1), &uuid(0)), Verdict::Fail),
        ("No devices were found".to_owned(), Verdict::Fail),
        (TOPO.to_owned(), Verdict::Unknown),
    ] {
        assert_eq!(same_gpus(&certified, &read(&present)).verdict, verdict, "{present}");
    }
}

/// The API of the first release, 306528b, issued this certificate for two made-up H100s.
#[test]
fn a_certificate_of_the_first_release_opens_and_its_evidence_still_passes() {
    let key = "8ecf338ea21001070e7b4758ea5779cf52d44968a6db5e1b6be86f18d6fbaf1c".parse().unwrap();
    let signed = serde_json::from_str(include_str!("certificate-1.json")).unwrap();
    let (certificate, evidence) = Certificate::open(&signed, &key).unwrap();
    assert_eq!((certificate.report.verdict, evidence.gpus.len()), (Verdict::Pass, 2));
    let again = judge(&evidence, &certificate.sku, Catalogue::built_in(), Scope::Machine);
    assert_eq!(again.verdict, Verdict::Pass);
}
