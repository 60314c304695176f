//! `nvidia-smi nvlink -s`, and `nvidia-smi -L`, which is the same without the links.

use super::{Found, Unusable, lines};
use crate::{
    driver_error::{DriverError, ErrorKind},
    facts::{Evidence, Gpu, Link, MAX_GPUS, MAX_LINKS, identifier},
};

pub(super) const KIND: &str = "the output of `nvidia-smi nvlink -s`";

pub(super) fn read(text: &str) -> Found {
    let malformed = |reason| Unusable::Malformed { kind: KIND, reason };
    let mut gpus: Vec<Gpu> = Vec::new();
    let mut current = None;
    for (number, (_, line)) in (1..).zip(lines(text)) {
        if let Some(gpu) = heading(line) {
            // A session can list the GPUs twice, first with `-L`.
            let at = gpus.iter().position(|known| known.index == gpu.index).unwrap_or(gpus.len());
            match gpus.get(at) {
                Some(known) if (&known.name, &known.uuid) == (&gpu.name, &gpu.uuid) => {}
                Some(_) => {
                    return Err(malformed(format!(
                        "on line {number}, GPU {} comes again as another card",
                        gpu.index
                    )));
                }
                None if gpu.index >= MAX_GPUS => {
                    return Err(malformed(format!("it passes the limit of {MAX_GPUS} GPUs")));
                }
                None => gpus.push(gpu),
            }
            current = Some(at);
        } else if let Some(at) = current {
            add_line(&mut gpus[at], line, number)?;
        }
    }
    gpus.sort_by_key(|gpu| gpu.index);
    Ok(current.map(|_| Evidence { gpu_count: listed_count(&gpus), gpus, ..Evidence::default() }))
}

/// How many GPUs a sorted listing shows the machine to have. A gap means that some were left out.
pub(super) fn listed_count(gpus: &[Gpu]) -> Option<u32> {
    (gpus.last()?.index as usize + 1 == gpus.len()).then_some(gpus.len() as u32)
}

/// `GPU 0: NVIDIA H200 (UUID: GPU-…)`.
fn heading(line: &str) -> Option<Gpu> {
    let (index, rest) = line.strip_prefix("GPU ")?.split_once(':')?;
    let (name, uuid) = rest.split_once("(UUID:")?;
    let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
    let uuid = uuid.trim().strip_suffix(')').filter(|uuid| uuid.len() == 40).and_then(identifier);
    Some(Gpu { name: Some(name), uuid, ..Gpu::new(index.trim().parse().ok()?) })
}

fn add_line(gpu: &mut Gpu, line: &str, number: usize) -> Result<(), Unusable> {
    let malformed =
        |reason: &str| Unusable::Malformed { kind: KIND, reason: format!("line {number} {reason}") };
    let lower = line.to_lowercase();
    // nvidia-smi prints the driver's error in place of one link's speed, or of all the links.
    if lower.starts_with("link ") || lower.starts_with("nvml: ") || lower.starts_with("unable to ") {
        let message = line.rsplit(": ").next().unwrap_or(line);
        if ErrorKind::recognise(message).is_some_and(|kind| !kind.is_harmless()) {
            gpu.record_error(DriverError::new("the state of its NVLinks", message));
            return Ok(());
        }
    }
    if lower.contains("devices in mig mode") || lower.starts_with("mig ") {
        gpu.mig = Some(true);
    } else if lower.contains("does not have or support nvlink") || lower.contains("all links are inactive") {
        gpu.nvlinks = Some(Vec::new());
    }
    let Some((index, state)) = lower.strip_prefix("link ").and_then(|rest| rest.split_once([':', ',']))
    else {
        return Ok(());
    };
    let index = index.trim().parse().ok().filter(|&index| index < MAX_LINKS);
    let index = index.ok_or_else(|| malformed(&format!("has no link number below {MAX_LINKS}")))?;
    let link = match state.trim() {
        "<inactive>" | "inactive" => Link { index, ..Link::default() },
        // An idle link of a Blackwell card may sleep; older drivers print no speed.
        "<sleep>" | "sleep" | "active" => Link { index, active: true, ..Link::default() },
        state if state.contains(':') => {
            let reason = "which does not give the links' state; save `nvidia-smi nvlink -s`".to_owned();
            return Err(Unusable::WrongKind {
                kind: "the output of another `nvidia-smi nvlink` option",
                reason,
            });
        }
        state => {
            let speed =
                megabytes_per_second(state).ok_or_else(|| malformed("has neither a speed nor <inactive>"))?;
            Link { index, active: true, megabytes_per_second: Some(speed), ..Link::default() }
        }
    };
    let links = gpu.nvlinks.get_or_insert_default();
    if links.last().is_some_and(|last| last.index >= index) {
        return Err(malformed("repeats a link; give each run as a file of its own"));
    }
    links.push(link);
    Ok(())
}

fn megabytes_per_second(state: &str) -> Option<u32> {
    let gbs: f64 = state.strip_suffix("gb/s")?.trim().parse().ok()?;
    (0.0..1e6).contains(&gbs).then(|| (gbs * 1000.0).round() as u32)
}
