//! From enrolment to the customer's own check, with both real binaries and a fake driver.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use crate::{
    client::Session,
    gpu_machine::{H100_SXM, Machine, Run},
};

#[test]
fn a_machine_attests_and_its_customer_verifies_offline() {
    let binary = Path::new(env!("CARGO_BIN_EXE_glacis")).with_file_name("glacis-attest");
    assert!(binary.exists(), "this test needs glacis-attest; run it with --workspace");
    let (session, machine) = (Session::start(), Machine::new());
    session.text("machine create big --site ams --sku 8x-h100-sxm5");
    let token = session.json("attestation token big");
    let attest = |settings: &str, line: &str| {
        let mut command = machine.command(&binary, &format!("{H100_SXM},{settings}"));
        command.envs(session.environment()).env("GLACIS_TOKEN", token["token"].as_str().unwrap());
        Run::of(command.env("GLACIS_ATTEST_STATE", "state").args(line.split(' ')))
    };
    assert!(attest("", "submit").stderr.contains("run `glacis-attest enrol`"));
    assert!(attest("", "enrol").stdout.starts_with("Enrolled as machine big"));
    assert_eq!(
        fs::metadata(machine.path("state/enrolment.json")).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert!(attest("", "enrol").stderr.contains("revoked"));

    let broken = attest("SLOW=3:7,SWAPPED=2", "submit --sysfs sys --json");
    assert_eq!(
        (broken.status, broken.checks("fail")),
        (1, vec!["nvlink_speed: GPU 3: link 7 at 13.281 GB/s".to_owned()])
    );
    let shown = session.text(&format!("attestation show {}", broken.json()["id"].as_str().unwrap()));
    assert!(shown.contains("FAIL: this does not match 8x-h100-sxm5: nvlink_speed."), "{shown}");
    let run =
        "# size count type redop root time algbw busbw\n8589934592 2 float sum -1 9 274 480 0 9 274 480 0\n";
    machine.write("nccl.txt", run);
    let repaired = attest("", "submit --sysfs sys --all-reduce nccl.txt");
    assert!(repaired.stdout.contains("480 GB/s at 8192 MiB over 8 GPUs"), "{}", repaired.stderr);
    let gpus = session.text(&format!("attestation hardware {}", broken.json()["id"].as_str().unwrap()));
    assert!(gpus.lines().nth(2).unwrap().ends_with(" 18, 0, 18, 18, 18, 18, 18, 18"), "{gpus}");
    assert!(repaired.status == 0 && repaired.stdout.contains("is new since the last"), "{}", repaired.stdout);
    assert_eq!(session.text("attestation list --machine big --gpus-changed").lines().count(), 2);
    assert!(session.text("sku list").contains("8x-h100-sxm5"));

    let lease = session.json("lease create --machine big --customer acme");
    let certificate =
        session.text(&format!("attestation certificate --lease {}", lease["id"].as_str().unwrap()));
    let key = session.text("attestation key");
    drop(session);
    machine.write("certificate.json", &certificate);
    machine.write("changed.json", &certificate.replace("81559", "81560"));
    let other_key = format!("58{}", "66".repeat(31));
    for (settings, arguments, key, status, said) in [
        ("", "certificate.json", &key, 0, "A genuine certificate for machine big"),
        ("", "certificate.json --live", &key, 0, "the same 8 GPUs, by UUID"),
        (
            "SWAPPED=5",
            "certificate.json --live",
            &key,
            1,
            "GPU 5 (GPU-00000002-0000-4000-8000-000000000005) is not in",
        ),
        ("COUNT=7", "certificate.json --live --json", &key, 1, "is not here"),
        ("", "changed.json", &key, 1, "the text was changed, or another key signed it"),
        ("", "certificate.json --json", &other_key, 1, "\"genuine\": false"),
    ] {
        let mut command = machine.command(&binary, &format!("{H100_SXM},{settings}"));
        let run = Run::of(command.args(["verify", "--key", key.trim()]).args(arguments.split(' ')));
        assert!(
            run.status == status && run.stdout.contains(said),
            "{arguments}: {}{}",
            run.stdout,
            run.stderr
        );
    }
}
