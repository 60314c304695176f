//! A file given to `glacis-attest`, through every reader of saved output, the judge and the report.

use glacis_evidence::{Evidence, Report, Scope, Verdict, judge, merge, read, render};
use glacis_model::catalogue::Catalogue;

use crate::samples;

/// One SKU of each topology. The first is the one that the seeds describe.
const SKUS: [&str; 5] =
    ["2x-a100-pcie-80-nvlink", "8x-h100-sxm5", "4x-h100-sxm5", "8x-v100-sxm2-32", "1x-l4"];
/// The health fields that the samples leave out, so that the fuzzer starts with their names.
const HEALTH: &str = "<gpu_recovery_action>None</gpu_recovery_action><fabric><state>Completed</state>\
    <status>Success</status><health><bandwidth>Full</bandwidth></health></fabric>\
    <temperature><gpu_temp>35 C</gpu_temp><gpu_temp_slow_threshold>89 C</gpu_temp_slow_threshold></temperature>\
    <retired_pages>N/A</retired_pages><fan_speed>Unknown Error</fan_speed></gpu>";

pub(crate) fn run(input: &[u8]) -> usize {
    let Ok(evidence) = read(input) else { return 0 };
    let catalogue = Catalogue::built_in();
    let judged =
        |evidence: &Evidence, name| judge(evidence, catalogue.sku(name).unwrap(), catalogue, Scope::Gpus);
    let reports: [Report; 5] = SKUS.map(|name| judged(&evidence, name));

    let text =
        render::machine(&evidence, catalogue, None) + &reports.iter().map(render::report).collect::<String>();
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "a report can steer the terminal");
    let unfit =
        evidence.gpus.iter().any(|gpu| gpu.lost || gpu.errors.iter().any(|error| error.kind().is_fault()));
    assert!(
        !unfit || reports.iter().all(|report| report.verdict == Verdict::Fail),
        "an unfit GPU did not fail"
    );

    // The API gets the evidence as JSON, and refuses it unless it is valid.
    let sent: Evidence = serde_json::from_str(&serde_json::to_string(&evidence).unwrap()).unwrap();
    sent.validate().unwrap();
    assert_eq!(judged(&sent, SKUS[0]).verdict, reports[0].verdict, "the API would give another verdict");

    let healthy = ("healthy".to_owned(), samples::read(&samples::xml()));
    if let Ok(joined) = merge(&[healthy, ("input".to_owned(), evidence)]) {
        assert!(
            !unfit || judged(&joined, SKUS[0]).verdict == Verdict::Fail,
            "a second file hid an unfit GPU"
        );
    }
    1
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let session = samples::all().join("me@n1:~$ nvidia-smi\n");
    assert_eq!(samples::judged(&samples::read(&session)).verdict, Verdict::Pass);
    let tagged = |tag| samples::nccl(8 << 30, 210.5).lines().map(|line| format!("{tag}{line}\n")).collect();
    let others = [
        serde_json::to_string(&samples::read(&samples::xml())).unwrap(),
        session,
        samples::xml().replace("</gpu>", HEALTH),
        tagged("[1,0]<stdout>:"),
        tagged("0: "),
        "index, name, gpu_recovery_action, power.draw [W]\n0, NVIDIA L4, Reset, [GPU requires reset]\n"
            .into(),
        "Unable to determine the device handle for gpu 0000:3B:00.0: GPU is lost\nNo devices were found\n"
            .into(),
    ];
    samples::all().into_iter().chain(others).map(String::into_bytes).collect()
}
