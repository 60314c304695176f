//! What `submit` signs, and what `verify` then says of it. The API is a stand-in on the loopback interface.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    thread,
};

use glacis_evidence::{
    Scope, SecretKey, Signed,
    attestation::{Certificate, Statement},
    judge,
};
use glacis_model::catalogue::Catalogue;
use serde_json::{Value, json};

use crate::{cards::Healthy, in_directory, on, rig::Machine, saved};

const NOW: &str = "2026-01-05T10:00:00Z";
const SKU: &str = "1x-rtx-5090";

fn key(seed: u8) -> SecretKey {
    SecretKey::from_seed([seed; 32])
}

/// Answers one request with what `answer` makes of its body.
fn serve(listener: &TcpListener, answer: impl FnOnce(&[u8]) -> Value) {
    let mut stream = BufReader::new(listener.accept().unwrap().0);
    let head: Vec<String> =
        stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).unwrap();
    let text = answer(&body).to_string();
    let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}", text.len());
    write!(stream.get_mut(), "{head}\r\ncontent-type: application/json\r\n\r\n{text}").unwrap();
}

/// Gives a nonce, judges the statement that follows, and returns its certificate.
fn certify(listener: &TcpListener) -> Signed {
    let (catalogue, mut certificate) = (Catalogue::built_in(), None);
    serve(listener, |_| json!({"nonce": "00", "expires_at": NOW}));
    serve(listener, |body| {
        let (statement, machine_key) = (serde_json::from_slice(body).unwrap(), key(1).public());
        let sku = catalogue.sku(SKU).unwrap().clone();
        let evidence = Statement::open(&statement, &machine_key).unwrap().evidence;
        let report = judge(&evidence, &sku, catalogue, Scope::Machine);
        let answer = json!({
            "id": "att_1", "machine": "n1", "sku": SKU, "verdict": report.verdict, "checks": report.checks,
            "gpus_changed": false, "gpus_added": [], "gpus_removed": [], "created_at": NOW,
        });
        let issued_at = NOW.parse().unwrap();
        certificate =
            Some(Certificate { machine: "n1".into(), issued_at, sku, report, machine_key, statement });
        answer
    });
    certificate.unwrap().sign(&key(2))
}

#[test]
fn the_certificate_says_whether_the_gpus_were_read_live_or_from_saved_output() {
    let (machine, card) = (Machine::new(), Healthy::all(Catalogue::built_in().sku(SKU).unwrap()).remove(0));
    machine.write("gpus.xml", &saved::xml(&card, &[]));
    // Saved evidence that claims to be live is still saved.
    let collected = on(&machine, &card.settings(), "collect").stdout;
    machine.write("evidence.json", &collected.replacen('{', "{\"source\": \"live\",", 1));
    for (settings, arguments, source, words) in [
        (card.settings(), "", "live", "read live from the driver"),
        ("INIT_ERROR=9".to_owned(), " gpus.xml", "saved", "read from saved output"),
        ("INIT_ERROR=9".to_owned(), " evidence.json", "saved", "read from saved output"),
        (card.settings(), " --live gpus.xml", "live_and_saved", "read live from the driver, with saved"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let enrolment = json!({"urls": [url], "machine": "n1", "token": "t", "secret_key": key(1).to_hex()});
        machine.write("state/enrolment.json", &enrolment.to_string());
        let api = thread::spawn(move || certify(&listener));
        let submitted = on(&machine, &settings, &format!("submit --state-dir state{arguments}"));
        assert_eq!(submitted.status, 0, "{arguments}: {}{}", submitted.stdout, submitted.stderr);
        assert!(
            submitted.stdout.starts_with(&format!("pass    source           {words}")),
            "{}",
            submitted.stdout
        );

        machine.write("certificate.json", &json!(api.join().unwrap()).to_string());
        let verify = |options| {
            in_directory(
                &machine.path(""),
                &format!("verify certificate.json --key {} {options}", key(2).public()),
            )
        };
        assert_eq!(verify("--json").json()["source"], source);
        assert!(verify("").stdout.contains(&format!("Its GPUs were {words}")));
    }
}
