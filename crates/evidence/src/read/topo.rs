//! `nvidia-smi topo -m`. Cells are taken by order, since pasting ruins their alignment.

use super::{Found, Unusable, lines};
use crate::{
    facts::{Evidence, Gpu, MAX_GPUS, Pair},
    words,
};

pub(super) const KIND: &str = "the output of `nvidia-smi topo -m`";
const PCIE_PATHS: [&str; 6] = ["PIX", "PXB", "PHB", "NODE", "SYS", "SOC"];
const P2P_STATES: [&str; 7] = ["OK", "CNS", "GNS", "TNS", "NS", "DR", "U"];

pub(super) fn read(text: &str) -> Found {
    let malformed = |reason| Unusable::Malformed { kind: KIND, reason };
    let (mut found, mut refusal) = (None, None);
    let mut rest = (1..).zip(lines(text).map(|(_, line)| line)).filter(|(_, line)| !line.is_empty());
    while let Some((_, line)) = rest.next() {
        let Some(count) = header(line) else { continue };
        if count > MAX_GPUS as usize {
            return Err(malformed(format!("it passes the limit of {MAX_GPUS} GPUs")));
        }
        let rows: Vec<Row> = rest.by_ref().take(count).map(Row::new).collect();
        let p2p = |row: &Row| row.cells.iter().any(|cell| P2P_STATES.contains(cell));
        if rows.iter().any(p2p) || (count == 1 && !line.contains("Affinity")) {
            let reason = "which shows whether peers can reach each other but not the links between them; \
                save `nvidia-smi topo -m`";
            refusal = Some(Unusable::WrongKind {
                kind: "the output of `nvidia-smi topo -p2p`",
                reason: reason.into(),
            });
            continue;
        }
        let evidence = matrix(&rows, count, line.contains("NUMA Affinity")).map_err(malformed)?;
        let unlinked = evidence.pairs.iter().all(|pair| pair.nvlinks == Some(0));
        if unlinked && legend_lacks_nvlink(rest.clone().map(|(_, line)| line)) {
            refusal = Some(Unusable::WrongKind {
                kind: "the output of `nvidia-smi topo -mp`",
                reason: "which leaves out NVLink; save `nvidia-smi topo -m`".into(),
            });
            continue;
        }
        if found.as_ref().is_some_and(|earlier| *earlier != evidence) {
            return Err(malformed("it holds two matrices that differ".into()));
        }
        found = Some(evidence);
    }
    match refusal {
        Some(refusal) if found.is_none() => Err(refusal),
        _ => Ok(found),
    }
}

/// The number of GPU columns, if this is the header. Long names run together: `GPU10GPU11NIC0`.
fn header(line: &str) -> Option<usize> {
    if line.split_whitespace().any(|cell| cell == "X") {
        return None;
    }
    let (mut rest, mut count) = (line, 0);
    while let Some(after) = rest.trim_start().strip_prefix(&format!("GPU{count}")) {
        (rest, count) = (after, count + 1);
    }
    (count > 1 || (count == 1 && (rest.is_empty() || rest.contains("Affinity")))).then_some(count)
}

/// Only the legend tells `topo -mp` from a machine with no NVLink: that of `topo -m` has NV# after PIX.
fn legend_lacks_nvlink<'a>(below: impl Iterator<Item = &'a str>) -> bool {
    let mut from_pix = below
        .take_while(|line| header(line).is_none())
        .skip_while(|line| !(line.starts_with("PIX") && line.contains('=')));
    from_pix.next().is_some() && !from_pix.any(|line| line.starts_with("NV#"))
}

struct Row<'a> {
    line: usize,
    name: &'a str,
    cells: Vec<&'a str>,
}

impl<'a> Row<'a> {
    fn new((line, text): (usize, &'a str)) -> Self {
        let mut words = text.split_whitespace();
        Self { line, name: words.next().unwrap_or_default(), cells: words.collect() }
    }

    /// The second value after the matrix. With the CPU affinity left empty, no value can be placed.
    fn numa_node(&self) -> Option<u32> {
        let mut after = self.cells.iter().skip_while(|cell| **cell == "X" || nvlinks(cell).is_some());
        after.next().filter(|cpus| cpus.contains(['-', ',']))?;
        after.next()?.parse().ok()
    }
}

fn matrix(rows: &[Row], count: usize, has_numa: bool) -> Result<Evidence, String> {
    let mut evidence = Evidence { gpu_count: Some(count as u32), ..Evidence::default() };
    for a in 0..count {
        let row = rows.get(a).filter(|row| row.name == format!("GPU{a}"));
        let row = row.ok_or_else(|| {
            format!("the row of GPU{a} is missing: it is cut off or its lines were wrapped")
        })?;
        let line = row.line;
        if row.cells.len() < count || row.cells[a] != "X" {
            return Err(format!("the row of GPU{a} on line {line} has too few cells, or its X out of place"));
        }
        evidence.gpus.push(Gpu { numa_node: row.numa_node().filter(|_| has_numa), ..Gpu::new(a as u32) });
        for (b, earlier) in rows[..a].iter().enumerate() {
            let (cell, mirror) = (row.cells[b], earlier.cells[a]);
            let links = nvlinks(cell)
                .ok_or_else(|| format!("line {line} has the unknown cell {}", words::quote(cell)))?;
            let back = nvlinks(mirror).ok_or_else(|| {
                format!("line {} has the unknown cell {}", earlier.line, words::quote(mirror))
            })?;
            evidence.pairs.push(Pair {
                gpus: [b as u32, a as u32],
                // Behind a switch each row can show its own GPU's links, and the weaker end is the limit.
                nvlinks: Some(links.min(back)),
                pcie_path: [cell, mirror]
                    .into_iter()
                    .find(|cell| PCIE_PATHS.contains(cell))
                    .map(str::to_owned),
                ..Pair::default()
            });
        }
    }
    Ok(evidence)
}

fn nvlinks(cell: &str) -> Option<u32> {
    if PCIE_PATHS.contains(&cell) { Some(0) } else { cell.strip_prefix("NV")?.parse().ok() }
}
