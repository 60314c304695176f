//! Faults in the forms that only saved output has, and evidence from the first release.

use glacis_evidence::{Evidence, Verdict, merge};
use serde_json::{Value, json};

use crate::samples::{TOPO, csv, judged, nvlink, read, xml};

fn session() -> String {
    [xml(), TOPO.to_owned(), nvlink()].join("$\n")
}

fn failures(evidence: &Evidence) -> Vec<String> {
    let failed = judged(evidence).checks.into_iter().filter(|check| check.verdict == Verdict::Fail);
    failed.map(|check| format!("{}: {}", check.name, check.found)).collect()
}

#[test]
fn nvidia_smis_complaint_about_a_gpu_fails_whatever_output_it_is_in() {
    let first_gpu = nvlink().lines().next().unwrap().to_owned();
    for (line, cause) in [
        (
            "Unable to determine the device handle for gpu 0000:3B:00.0: Unknown Error",
            "opening GPU 0000:3B:00.0",
        ),
        (
            "Unable to determine the device handle for GPU1: 0000:3B:00.0: Unknown Error",
            "opening GPU 1: 0000:3B",
        ),
        ("Unable to determine the device handle for GPU0000:3B:00.0: GPU is lost.  Reboot", "GPU is lost"),
        ("WARNING: infoROM is corrupted at gpu 0000:3B:00.0", "Corrupted infoROM"),
        ("Failed to initialize NVML: GPU requires reset", "GPU requires reset"),
    ] {
        for text in [
            line.to_owned(),
            format!("{line}\n{}", session()),
            csv().replacen('\n', &format!("\n{line}\n"), 1),
        ] {
            let failures = failures(&read(&text));
            assert!(failures.len() == 1 && failures[0].contains(cause), "{text}: {failures:?}");
        }
    }
    // The list is one GPU short, which must not make it contradict the XML.
    let list =
        format!("{first_gpu}\nUnable to determine the device handle for gpu 0000:3B:00.0: Unknown Error");
    assert_eq!(
        failures(&merge(&[("list".into(), read(&list)), ("xml".into(), read(&xml()))]).unwrap()).len(),
        1
    );
}

#[test]
fn a_fault_in_a_table_counts_in_any_column_and_any_pass_of_a_loop() {
    for (column, bad, good, cause) in [
        ("gpu_recovery_action", "Reset", "None", "recovery: GPU 1"),
        ("inforom.checksum_validation", "invalid", "valid", "inforom: GPU 1: the infoROM is invalid"),
        ("ECC Errors Uncorrected Aggregate SRAM Threshold Exceeded", "TRUE", "FALSE", "memory_repair: GPU 1"),
        ("remapped_rows.pending", "Perhaps", "No", "remapped_rows: GPU 1: the driver answered \"perhaps\""),
        ("clocks_event_reasons.hw_slowdown", "Active", "Not Active", "slowdown: GPU 1"),
        (
            "temperature.gpu",
            "[Some New Error]",
            "35",
            "temperature: GPU 1: the driver answered \"Some New Error\"",
        ),
        ("fan.speed [%]", "[GPU requires reset]", "30 %", "driver_errors: GPU 1: \"GPU requires reset\""),
        ("fan.speed [%]", "[GPU is lost]", "[N/A]", "gpu_count: 2, with GPU 1 lost"),
    ] {
        let rows = |value| format!("0, NVIDIA A100 80GB PCIe, {good}\n1, NVIDIA A100 80GB PCIe, {value}\n");
        let table = |rows: String| failures(&read(&format!("index, name, {column}\n{rows}")));
        assert_eq!(table(rows(good)), [""; 0]);
        for failures in [table(rows(bad)), table(rows(bad) + &rows(good)), table(rows(good) + &rows(bad))] {
            assert!(failures.len() == 1 && failures[0].starts_with(cause), "{failures:?}");
        }
    }
}

#[test]
fn an_error_in_place_of_a_links_speed_is_kept() {
    let evidence = read(&nvlink().replacen("3: 25 GB/s", "3: GPU is lost", 1));
    assert!(failures(&evidence).contains(&"gpu_count: 2, with GPU 0 lost from the bus".to_owned()));
}

#[test]
fn the_name_of_a_process_cannot_fail_a_gpu() {
    let process =
        "<processes><process_info><process_name>GPU is lost</process_name></process_info></processes>";
    assert_eq!(
        judged(&read(&session().replace("</gpu>", &format!("{process}</gpu>")))).verdict,
        Verdict::Pass
    );
}

/// The session's evidence with only the fields that the first release had, and one of GPU 1's changed.
fn first_release(field: &str, value: Value) -> Evidence {
    let mut document = json!(read(&session()));
    for gpu in document["gpus"].as_array_mut().unwrap() {
        gpu.as_object_mut().unwrap().remove("signals").unwrap();
    }
    document["gpus"][1][field] = value;
    read(&document.to_string())
}

#[test]
fn evidence_from_the_first_release_is_judged_as_it_was() {
    assert_eq!(judged(&first_release("fabric", json!("completed"))).verdict, Verdict::Pass);
    assert_eq!(judged(&first_release("remap_failed", Value::Null)).verdict, Verdict::Unknown);
    for (field, value) in [
        ("remap_pending", json!(true)),
        ("remap_failed", json!(true)),
        ("uncorrectable_remaps", json!(513)),
        ("uncorrected_ecc_errors", json!(1)),
        ("fabric", json!("in_progress")),
        ("fabric", json!("failed")),
        ("fabric", json!("degraded")),
    ] {
        let (old, new) =
            (("old".to_owned(), first_release(field, value)), ("new".to_owned(), read(&session())));
        for inputs in [vec![old.clone()], vec![old.clone(), new.clone()], vec![new, old]] {
            assert_eq!(failures(&merge(&inputs).unwrap()).len(), 1, "{field}");
        }
    }
}

#[test]
fn an_api_of_the_first_release_still_finds_the_faults_that_it_knows() {
    let fabric =
        "<fabric><state>Completed</state><health><bandwidth>Degraded</bandwidth></health></fabric></gpu>";
    let evidence = read(&xml().replacen("pending>No", "pending>Yes", 1).replace("</gpu>", fabric));
    let gpu = &json!(evidence)["gpus"][0];
    assert_eq!((&gpu["remap_pending"], &gpu["fabric"]), (&json!(true), &json!("degraded")));
}

#[test]
fn an_error_in_a_field_that_is_not_otherwise_read_holds_the_machine_back() {
    assert_eq!(judged(&read(&session())).verdict, Verdict::Pass);
    for text in [
        session().replacen("<pci>", "<fan_speed>Unknown Error</fan_speed><pci>", 1),
        session().replacen(
            "<pci>",
            "<inforom_version><img_version>ERR!</img_version></inforom_version><pci>",
            1,
        ),
        session()
            + "$\nindex, name, fan.speed [%]\n0, NVIDIA A100 80GB PCIe, [Unknown Error]\n1, NVIDIA A100 80GB PCIe, [N/A]\n",
    ] {
        assert_eq!(judged(&read(&text)).verdict, Verdict::Unknown, "{text}");
    }
}

#[test]
fn a_fault_counts_in_any_table_of_a_session() {
    for (columns, bad, good, cause) in [
        ("gpu_recovery_action", "Reset", "None", "recovery"),
        ("temperature.gpu, ecc.errors.uncorrected.volatile.dram", "30, 5", "30, 0", "ecc_errors"),
        (
            "temperature.gpu, clocks_event_reasons.active",
            "30, 0x0000000000000048",
            "30, 0x0000000000000001",
            "slowdown",
        ),
        ("fabric.state, fabric.status", "Completed, Not Supported", "Completed, Success", "fabric"),
    ] {
        let table = |value| format!("$\nindex, {columns}\n0, {good}\n1, {value}\n");
        assert_eq!(failures(&read(&(csv() + &table(good)))), [""; 0]);
        for text in [csv() + &table(bad), table(good) + &table(bad)] {
            let failures = failures(&read(&text));
            assert!(
                failures.len() == 1 && failures[0].starts_with(&format!("{cause}: GPU 1")),
                "{text}: {failures:?}"
            );
        }
    }
}

#[test]
fn a_sleeping_link_holds_nothing_back_while_another_shows_its_speed() {
    assert_eq!(judged(&read(&session().replacen("25 GB/s", "<sleep>", 1))).verdict, Verdict::Pass);
    let checks = judged(&read(&session().replace("25 GB/s", "<sleep>"))).checks;
    assert!(
        checks.iter().any(|check| check.verdict == Verdict::Unknown && check.found.contains("under load"))
    );
}
