//! Evidence and verdicts as text for a terminal.

use glacis_model::catalogue::{Catalogue, Sku, Topology, pcie_gbs};

use crate::{
    Check, Matrix, Report, Verdict,
    facts::{Evidence, Gpu, same_card},
    words,
};

/// What the machine is: its cards, the link matrix, the bandwidths and the parallel sizes that fit.
/// Links are rated by the card's entry in the catalogue or, if the card is not named, by `sold`.
pub fn machine(evidence: &Evidence, catalogue: &Catalogue, sold: Option<&Sku>) -> String {
    let matrix = Matrix(evidence);
    let mut sections = vec![cards(evidence)];
    if matrix.pairs().any(|(a, b)| matrix.links(a, b).is_some()) {
        sections.push(grid(matrix));
        sections.push(bandwidths(matrix, catalogue, sold));
        sections.extend(matrix.groups().map(|groups| parallelism(&groups)));
    }
    sections.extend([host(evidence), evidence.notes.iter().map(|note| format!("Note: {note}")).collect()]);
    let sections = sections.into_iter().filter(|lines| !lines.is_empty());
    words::join(sections.map(|lines| lines.join("\n") + "\n"), "\n")
}

/// Each check on a line, and the verdict.
pub fn report(report: &Report) -> String {
    let lines = report.checks.iter().map(|check| {
        let verdict =
            if check.verdict == Verdict::Fail { "FAIL".to_owned() } else { check.verdict.to_string() };
        let optional = if check.verdict == Verdict::Unknown && !check.required { " (optional)" } else { "" };
        let detail = match check.verdict {
            Verdict::Pass => check.found.clone(),
            _ => format!("expected {}; found {}{optional}", check.expected, check.found),
        };
        format!("{verdict:8}{:17}{detail}", check.name)
    });
    let named = |wanted: fn(&Check) -> bool| {
        words::join(report.checks.iter().filter(|check| wanted(check)).map(|check| &check.name), ", ")
    };
    let sku = &report.sku;
    let verdict = match report.verdict {
        Verdict::Pass => format!("PASS: this matches {sku}."),
        Verdict::Fail => {
            format!("FAIL: this does not match {sku}: {}.", named(|check| check.verdict == Verdict::Fail))
        }
        Verdict::Unknown => format!(
            "UNKNOWN: nothing contradicts {sku}, but these could not be checked: {}.",
            named(|check| check.required && check.verdict == Verdict::Unknown)
        ),
    };
    format!("{}\n\n{verdict}\n", words::join(lines, "\n"))
}

fn cards(evidence: &Evidence) -> Vec<String> {
    let count = evidence.gpu_count.map(|count| words::count(count as usize, "GPU"));
    let driver = evidence.driver_version.as_ref().map(|version| format!("driver {version}"));
    let title =
        words::join([count.or(Some("An unknown number of GPUs".into())), driver].iter().flatten(), ", ");
    let lines = evidence.gpus.iter().filter_map(|gpu| {
        let pcie = gpu.pcie_max_generation.zip(gpu.pcie_current_width);
        let facts = [
            gpu.lost.then(|| "lost from the bus".to_owned()),
            gpu.name.clone(),
            gpu.memory_mib.map(|mib| format!("{mib} MiB")),
            pcie.map(|(generation, width)| format!("PCIe Gen{generation} x{width}")),
            gpu.active_links().map(|links| format!("{} up", words::count(links.count(), "NVLink"))),
            gpu.mig.filter(|on| *on).map(|_| "MIG on".to_owned()),
            gpu.numa_node.map(|node| format!("NUMA {node}")),
            gpu.uuid.clone(),
        ];
        let facts = words::join(facts.iter().flatten(), "  ");
        (!facts.is_empty()).then(|| format!("  GPU {}  {facts}", gpu.index))
    });
    [title].into_iter().chain(lines).collect()
}

fn grid(matrix: Matrix) -> Vec<String> {
    let gpus = &matrix.0.gpus;
    let cell = |a: &Gpu, b: &Gpu| match matrix.links(a, b) {
        _ if a.index == b.index => "X".to_owned(),
        Some(0) => {
            matrix.0.pair(a.index, b.index).and_then(|pair| pair.pcie_path.clone()).unwrap_or("PCIe".into())
        }
        Some(links) => format!("NV{links}"),
        None => "?".to_owned(),
    };
    let line = |title: String, cells: Vec<String>| {
        format!("  {title:6}{}", words::join(cells.iter().map(|cell| format!("{cell:>6}")), ""))
    };
    let title = |gpu: &Gpu| format!("GPU{}", gpu.index);
    let rows = gpus.iter().map(|a| line(title(a), gpus.iter().map(|b| cell(a, b)).collect()));
    ["Links".to_owned(), line(String::new(), gpus.iter().map(title).collect())]
        .into_iter()
        .chain(rows)
        .collect()
}

fn bandwidths(matrix: Matrix, catalogue: &Catalogue, sold: Option<&Sku>) -> Vec<String> {
    let slower = |a: Option<f64>, b: Option<f64>| Some(a?.min(b?));
    let pcie = |gpu: &Gpu| Some(pcie_gbs(gpu.pcie_max_generation?, gpu.pcie_current_width?));
    let described = matrix.pairs().filter_map(|(a, b)| {
        let (path, gbs) = match matrix.links(a, b)? {
            0 => ("PCIe".to_owned(), slower(pcie(a), pcie(b))),
            links => {
                let each = slower(link_gbs(a, catalogue, sold), link_gbs(b, catalogue, sold));
                (format!("NV{links}"), each.map(|gbs| gbs * f64::from(links)))
            }
        };
        let rate = gbs.map_or_else(
            || "speed not seen".to_owned(),
            |gbs| format!("{} GB/s", (gbs * 10.0).round() / 10.0),
        );
        Some((format!("{path:6}{rate}"), format!("{}-{}", a.index, b.index)))
    });
    let total = matrix.pairs().count();
    let lines = words::gather(described).into_iter().map(|(rate, pairs)| {
        let pairs = if pairs.len() == total { "every pair".to_owned() } else { words::some(&pairs, " ") };
        format!("  {rate:22}{pairs}")
    });
    ["Bandwidth between GPUs, both directions together".to_owned()].into_iter().chain(lines).collect()
}

/// Both directions of one link. The speed that a link shows includes its framing, so it counts only
/// where it is below the card's rating or there is none.
fn link_gbs(gpu: &Gpu, catalogue: &Catalogue, sold: Option<&Sku>) -> Option<f64> {
    let nvlink = match &gpu.name {
        Some(name) => {
            let card = catalogue.skus().iter().filter(|sku| same_card(name, &sku.gpu_name));
            card.filter_map(|sku| sku.nvlink.as_ref()).next()
        }
        None => sold.and_then(|sku| sku.nvlink.as_ref()),
    };
    let rated = nvlink.map(|nvlink| nvlink.gbs / f64::from(nvlink.links));
    let shown = gpu.active_links().into_iter().flatten().filter_map(|link| link.megabytes_per_second).min();
    let shown = shown.map(|speed| f64::from(speed) / 500.0);
    [rated, shown].into_iter().flatten().reduce(f64::min)
}

/// Tensor parallelism belongs inside one NVLink group, and pipeline parallelism across groups.
fn parallelism(groups: &[Vec<u32>]) -> Vec<String> {
    let total: usize = groups.iter().map(Vec::len).sum();
    let largest = groups.iter().map(Vec::len).max().unwrap_or(1);
    let sizes = (0..=largest.ilog2()).rev().map(|power| {
        let tensor = 1_usize << power;
        let stages: usize = groups.iter().map(|group| group.len() / tensor).sum();
        let idle = total - tensor * stages;
        let idle =
            if idle == 0 { String::new() } else { format!(", leaving {} idle", words::count(idle, "GPU")) };
        format!("  tensor {tensor} × pipeline {stages}{idle}")
    });
    let title = format!("NVLink groups: {}", words::groups(groups));
    [title, "Parallel sizes that keep tensor traffic on NVLink".to_owned()].into_iter().chain(sizes).collect()
}

fn host(evidence: &Evidence) -> Vec<String> {
    let host = &evidence.host;
    let ram = host.ram_mib.map(|mib| format!("RAM   {} GB usable", mib / 1024));
    let drives = host.nvme.iter().flatten().map(|drive| {
        let model = drive.model.as_ref().map(|model| format!("  {model}")).unwrap_or_default();
        format!("NVMe  {}  {} GB{model}", drive.name, drive.bytes / 1_000_000_000)
    });
    let nics = host.nics.iter().flatten().map(|nic| {
        let speed =
            nic.speed_mbps.map_or_else(|| "speed not seen".to_owned(), |mbps| format!("{mbps} Mbit/s"));
        let place = nic.numa_node.map(|node| {
            let near = evidence.gpus.iter().filter(|gpu| gpu.numa_node == Some(node));
            match near.map(|gpu| gpu.index).collect::<Vec<_>>().as_slice() {
                [] => format!("  NUMA {node}"),
                gpus => format!("  NUMA {node}, with {}", words::numbered("GPU", gpus)),
            }
        });
        format!("NIC   {}  {speed}{}", nic.name, place.unwrap_or_default())
    });
    let uplink = host.uplink.as_ref().filter(|uplink| !uplink.interfaces.is_empty());
    let uplink = uplink.map(|uplink| format!("Public route  {}", uplink.interfaces.join(", ")));
    let runs = evidence
        .all_reduce
        .iter()
        .map(|run| format!("All-reduce  busbw {} GB/s at {} MiB", run.busbw_gbs, run.bytes >> 20));
    ram.into_iter().chain(drives).chain(nics).chain(uplink).chain(runs).collect()
}

/// The catalogue, a SKU to a line.
pub fn skus(skus: &[Sku]) -> String {
    let width = skus.iter().map(|sku| sku.name.len()).max().unwrap_or(0);
    let line = |[name, links, ram, drives, port, gpu]: [&str; 6]| {
        format!("{name:width$}  {links:28}{ram:9}{drives:14}{port:11}{gpu}\n")
    };
    let rows = skus.iter().map(|sku| {
        let links = match (&sku.nvlink, sku.topology) {
            (Some(nvlink), Topology::Switch) => format!("switch, {} GB/s", nvlink.gbs),
            (Some(nvlink), Topology::SwitchOrMesh) => format!("switch or mesh, {} GB/s", nvlink.gbs),
            (Some(nvlink), Topology::CubeMesh) => format!("cube mesh, {} GB/s", nvlink.gbs),
            (Some(nvlink), _) => format!("bridges of {}, {} GB/s", nvlink.group, nvlink.gbs),
            (None, _) => format!("PCIe Gen{} x{}", sku.pcie_generation, sku.pcie_width),
        };
        let chassis = &sku.chassis;
        let drives = format!("{} × {} TB", chassis.nvme_drives, chassis.nvme_gb as f64 / 1000.0);
        let (ram, port) = (format!("{} GB", chassis.ram_gb), format!("{} Gbit/s", chassis.port_gbps));
        line([&sku.name, &links, &ram, &drives, &port, &sku.gpu_name])
    });
    line(["SKU", "LINKS", "RAM", "NVME", "PORT", "GPU"]) + &rows.collect::<String>()
}
