//! Each health signal's fault, and the driver's errors, through the fake NVML and through saved output.

use std::collections::BTreeSet;

use glacis_evidence::signals;
use glacis_model::catalogue::Catalogue;

use crate::{
    cards::Healthy,
    in_directory, on,
    rig::{Machine, Run},
    saved,
};

/// The signals involved, the fake driver's settings, the field of the XML, and the failure that both give.
/// The cards are H100s, or V100s where the settings say that they retire pages.
const FAULTS: &str = r#"
recovery_action | RECOVERY=1 | gpu_recovery_action=Reset | recovery: the driver asks for the recovery action "reset"
recovery_action | RECOVERY=2 | gpu_recovery_action=Reboot | recovery: the driver asks for the recovery action "reboot"
recovery_action | RECOVERY=3 | gpu_recovery_action=Drain P2P | recovery: the driver asks for the recovery action "drain p2p"
recovery_action | RECOVERY=4 | gpu_recovery_action=Drain and Reset | recovery: the driver asks for the recovery action "drain and reset"
recovery_action | RECOVERY=99 | gpu_recovery_action=State 99 | recovery: the driver asks for the recovery action "state 99"
reset_required | OLD_DRIVER=1,RESET_REQUIRED=1 | gpu_reset_status/reset_required=Yes | recovery: it needs a reset
drain_and_reset | OLD_DRIVER=1,DRAIN=1 | gpu_reset_status/drain_and_reset_recommended=Yes | recovery: it needs to be drained and reset
remap_failed | REMAP_FAILED=1 | remapped_rows/remapped_row_failure=Yes | remapped_rows: a remap has failed
remap_pending | REMAP_PENDING=1 | remapped_rows/remapped_row_pending=Yes | remapped_rows: a remap is pending
uncorrectable_remaps | BAD_ROWS=513 | remapped_rows/remapped_row_unc=513 | remapped_rows: 513 uncorrectable remaps
correctable_remaps | ERROR=999,ERROR_IN=nvmlDeviceGetRemappedRows | remapped_rows=Unknown Error | remapped_rows: "Unknown Error" for correctable_remaps
retirement_pending | REPAIRS=pages,RETIREMENT_PENDING=1 | retired_pages/pending_retirement=Yes | remapped_rows: a page retirement is pending
retired_pages | REPAIRS=pages,RETIRED_DOUBLE=58 | retired_pages/double_bit_retirement/retired_count=58 | remapped_rows: 60 retired pages
uncorrected_ecc_errors | ECC_ERROR=1 | ecc_errors/volatile/sram_uncorrectable_parity=1 | ecc_errors: 1 uncorrected
sram_threshold_exceeded | SRAM_THRESHOLD=1 | ecc_errors/aggregate/sram_threshold_exceeded=Yes | memory_repair: its SRAM errors are over
channel_repair_pending | CHANNEL_REPAIR=1 | ecc_errors/channel_repair_pending=Yes | memory_repair: a memory channel
tpc_repair_pending | TPC_REPAIR=1 | ecc_errors/tpc_repair_pending=Yes | memory_repair: (TPC)
unrepairable_memory | UNREPAIRABLE=1 | ecc_errors/unrepairable_memory=Yes | memory_repair: cannot be repaired
inforom_checksum | ERROR=14,ERROR_IN=nvmlDeviceValidateInforom | inforom_version/img_version=Corrupted infoROM | driver_errors: "Corrupted infoROM"
hw_slowdown | CLOCKS=8 | clocks_event_reasons/clocks_event_reason_hw_slowdown=Active | slowdown: cut its clocks
hw_thermal_slowdown | CLOCKS=64 | clocks_event_reasons/clocks_event_reason_hw_thermal_slowdown=Active | slowdown: by heat
hw_power_brake | OLD_DRIVER=1,CLOCKS=128 | clocks_throttle_reasons/clocks_throttle_reason_hw_power_brake_slowdown=Active | slowdown: brake
gpu_temperature slowdown_temperature | TEMPERATURE=89 | temperature/gpu_temp=89 C | temperature: it is at 89 °C and slows down at 89 °C
thermal_margin slowdown_margin | MARGIN=-2 | temperature/gpu_temp_tlimit=-2 C | temperature: margin is -2 °C and it slows down at -2 °C
memory_temperature memory_temperature_limit | MEMORY_TEMPERATURE=96 | temperature/memory_temp=96 C | temperature: 96 °C, over the limit of 95 °C
power_limit default_power_limit | POWER_LIMIT=629 | gpu_power_readings/current_power_limit=629.00 W | power: capped at 629 W of its default 700 W
power_draw | ERROR=999,ERROR_IN=nvmlDeviceGetPowerUsage | gpu_power_readings/instant_power_draw=Unknown Error | power: "Unknown Error" for power_draw
fabric_state | FABRIC_STATE=1 | fabric/state=Not Started | fabric: not started; is nvidia-fabricmanager running?
fabric_state | FABRIC_STATE=2 | fabric/state=In Progress | fabric: in progress
fabric_state | FABRIC_STATE=9 | fabric/state=State 9 | fabric: state 9
fabric_status | FABRIC_STATUS=10 | fabric/status=Timeout | fabric: "Timeout" for fabric_status
fabric_summary | FABRIC_HEALTH=3 | fabric/health/summary=Limited Capacity | fabric: limited capacity
fabric_bandwidth | FABRIC_V2=1,FABRIC_MASK=0x1a9 | fabric/health/bandwidth=Degraded | fabric: its bandwidth is degraded
fabric_route_recovery | FABRIC_HEALTH=0,FABRIC_MASK=0x1a6 | fabric/health/route_recovery_in_progress=True | fabric: a route is being recovered
fabric_route_unhealthy | FABRIC_HEALTH=0,FABRIC_MASK=0x19a | fabric/health/route_unhealthy=True | fabric: a route is unhealthy
fabric_timeout_recovery | FABRIC_MASK=0x16a | fabric/health/access_timeout_recovery=True | fabric: an access timeout
fabric_configuration | FABRIC_MASK=0x4aa | fabric/health/incorrect_configuration=No Partition | fabric: (no partition)
 | ERROR=16,ERROR_IN=nvmlDeviceGetVbiosVersion | fan_speed=GPU requires reset | driver_errors: "GPU requires reset"
 | ERROR=8,ERROR_IN=nvmlDeviceGetEccMode | ecc_mode/current_ecc=Insufficient External Power | driver_errors: "Insufficient External Power"
 | ERROR=15,ERROR_IN=nvmlDeviceGetTemperature | utilization/gpu_util=GPU is lost | gpu_count: GPU 1 lost from the bus
"#;

/// Signals that are told to the user and hold nothing back, in the same form.
const ADVICE: &str = "
pcie_replays | REPLAYS=150 | pci/replay_counter=150 | pcie_errors: 150 replays
pcie_replay_rollovers | ROLLOVERS=2 | pci/replay_rollover_counter=2 | pcie_errors: retrained 2 times
sw_thermal_slowdown | CLOCKS=32 | clocks_event_reasons/clocks_event_reason_sw_thermal_slowdown=Active | slowdown: to keep it cool
";

/// Answers that prove no fault and yet must keep the machine from passing, in the same form.
const DOUBTS: &str = r#"
 | ERROR=4,ERROR_IN=nvmlDeviceGetRepairStatus | ecc_errors/tpc_repair_pending=Insufficient Permissions | memory_repair: run it as root
 | ERROR=999,ERROR_IN=nvmlDeviceGetVbiosVersion | vbios_version=Unknown Error | driver_errors: "Unknown Error"
 | VIRTUALIZATION=9 | gpu_virtualization_mode/virtualization_mode=mode 9 | driver_errors: "mode 9"
"#;

fn rows(table: &str) -> impl Iterator<Item = [&str; 4]> {
    table.lines().skip(1).map(|line| line.split(" | ").collect::<Vec<_>>().try_into().unwrap())
}

fn healthy(sku: &str) -> Healthy {
    Healthy::all(Catalogue::built_in().sku(sku).unwrap()).remove(0)
}

/// Runs each row both ways, and expects this exit status and this verdict of the row's check.
fn assert_rows(table: &str, status: i32, verdict: &str) {
    let machine = Machine::new();
    for [_, settings, field, expected] in rows(table) {
        let sku = if settings.contains("pages") { "8x-v100-sxm2-32" } else { "8x-h100-sxm5" };
        let (board, check) = (healthy(sku), format!("check --json --gpus-only --sku {sku}"));
        machine.write("session.txt", &(saved::xml(&board, &[field]) + &saved::links(&board)));
        let live = on(&machine, &format!("{},{settings}", board.settings()), &check);
        let from_file = in_directory(&machine.path(""), &format!("{check} session.txt"));
        let (name, cause) = expected.split_once(": ").unwrap();
        for (input, run) in [(settings, live), (field, from_file)] {
            let report = run.json();
            let check =
                report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap();
            let found = check["found"].as_str().unwrap();
            assert!(check["verdict"] == verdict && found.contains(cause), "{input}: {check}");
            assert_eq!(run.status, status, "{input}: {:?}", run.checks("fail"));
        }
    }
}

#[test]
fn each_fault_fails_live_and_from_saved_output() {
    assert_rows(FAULTS, 1, "fail");
}

#[test]
fn advice_is_given_and_holds_nothing_back() {
    assert_rows(ADVICE, 0, "unknown");
}

#[test]
fn an_error_or_an_unknown_word_is_named_and_never_passes() {
    assert_rows(DOUBTS, 3, "unknown");
}

#[test]
fn every_signal_has_a_row() {
    let tested: BTreeSet<&str> =
        rows(FAULTS).chain(rows(ADVICE)).flat_map(|[names, ..]| names.split_whitespace()).collect();
    assert_eq!(tested, signals::all().map(|signal| signal.name).collect());
}

/// The GPU answers again after the one call, so no later call can be what finds the loss.
#[test]
fn a_gpu_that_is_lost_at_any_one_call_fails_the_machine() {
    let (machine, sku) = (Machine::new(), "4x-v100-sxm2-32");
    let lost_at = |call| {
        let settings = format!("{},ERROR_AT={call}", healthy(sku).settings());
        on(&machine, &settings, &format!("check --json --sku {sku}"))
    };
    let runs: Vec<Run> = (1..).map(lost_at).take_while(|run| run.stderr.contains("injected")).collect();
    for run in &runs {
        // An error in a call about two GPUs that both answer afterwards is put down to the first.
        assert!(
            run.checks("fail").contains(&"gpu_count: 4, with GPU 1 lost from the bus".to_owned()),
            "{}",
            run.stderr
        );
        assert_eq!(run.status, 1);
    }
    assert!(runs.last().unwrap().stderr.contains("nvmlDeviceGetP2PStatus"));
    assert_eq!(lost_at(runs.len() + 1).status, 0);
}

#[test]
fn a_gpu_that_cannot_be_opened_fails_the_machine() {
    let (machine, board) = (Machine::new(), healthy("2x-l40s").settings());
    for (settings, cause) in [
        ("ERROR=999,ERROR_IN=nvmlDeviceGetHandleByIndex_v2", "\"Unknown Error\" for opening GPU 1"),
        ("INIT_ERROR=15", "\"GPU is lost\" for starting the driver"),
    ] {
        let run = on(&machine, &format!("{board},{settings}"), "check --json --sku 2x-l40s");
        assert_eq!((run.status, run.checks("fail")), (1, vec![format!("driver_errors: {cause}")]));
    }
    let refused = format!("{board},ERROR=4,ERROR_IN=nvmlDeviceGetHandleByIndex_v2");
    assert_eq!(on(&machine, &refused, "check --sku 2x-l40s").status, 3);
}
