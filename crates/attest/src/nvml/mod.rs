//! Evidence from the NVIDIA driver.
//!
//! A badly seated bridge can hold one call for minutes, so each stage asks about every GPU on a thread of
//! its own and gives up on those that pass the time limit. What they had to say stays unknown.

mod card;
mod health;
mod library;
mod links;

use std::{
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use glacis_evidence::{
    Evidence,
    driver_error::{DriverError, ErrorKind},
    facts::{Gpu, MAX_GPUS},
};
pub(crate) use library::exit_at_once;
use library::{Answer, Code, Device, Nvml};

static ABANDONED_A_CALL: AtomicBool = AtomicBool::new(false);

/// Why NVML says nothing at all.
#[derive(Debug, thiserror::Error)]
#[error("no GPU can be seen: {0}")]
pub(crate) struct NoDriver(String);

/// Whether a thread may still be inside NVML.
pub(crate) fn is_stuck() -> bool {
    ABANDONED_A_CALL.load(Ordering::Relaxed)
}

pub(crate) fn collect(limit: Duration) -> Result<Evidence, NoDriver> {
    let seconds = limit.as_secs_f64();
    let started = within(limit, vec![start]).pop().flatten();
    let (nvml, count, driver_version) = match started {
        Some(Ok(started)) => started,
        Some(Err(NotStarted::Fault(code))) => {
            let errors = vec![DriverError::new("starting the driver", &code.text())];
            return Ok(Evidence { errors, ..Evidence::default() });
        }
        Some(Err(NotStarted::NoDriver(why))) => return Err(NoDriver(why)),
        None => return Err(NoDriver(format!("NVML did not start within {seconds} s"))),
    };
    let gpus = (0..count).map(Gpu::new).collect();
    let mut evidence = Evidence { gpu_count: Some(count), driver_version, gpus, ..Evidence::default() };
    let late = |index, what| format!("GPU {index} did not tell {what} within {seconds} s");

    // A device is handed back as soon as it is open, so that its errors are kept even if a later call hangs.
    let (open_sender, opened) = mpsc::channel();
    let jobs = (0..count).map(|index| {
        let open_sender = open_sender.clone();
        move || {
            let device = nvml.device(index)?;
            open_sender.send((index, device)).ok();
            Ok((device, card::describe(device, index)))
        }
    });
    let mut devices: Vec<(u32, Device)> = Vec::new();
    for (index, answer) in (0..).zip(within::<Answer<_>>(limit, jobs.collect())) {
        let gpu = &mut evidence.gpus[index as usize];
        match answer {
            Some(Ok((device, described))) => {
                devices.extend((!described.lost).then_some((index, device)));
                *gpu = described;
            }
            Some(Err(code)) if code.kind() == ErrorKind::Lost => gpu.lost = true,
            Some(Err(code)) => {
                evidence.errors.push(DriverError::new(&format!("opening GPU {index}"), &code.text()))
            }
            None => evidence.notes.push(late(index, "what it is")),
        }
    }

    // MIG and vGPU refuse these queries with the code that otherwise means "no such link".
    devices.retain(|(index, _)| !evidence.gpus[*index as usize].is_partitioned());
    let bus_ids: Vec<Option<String>> = evidence.gpus.iter().map(|gpu| gpu.bus_id.clone()).collect();
    let jobs = devices.iter().map(|&(_, device)| {
        let bus_ids = bus_ids.clone();
        move || links::describe(device, &bus_ids)
    });
    let mut responsive = Vec::new();
    for (&(index, device), answer) in devices.iter().zip(within(limit, jobs.collect())) {
        let Some(seen) = answer else {
            evidence.notes.push(late(index, "the state of its NVLinks") + "; a bridge may be badly seated");
            continue;
        };
        responsive.push((index, device));
        let gpu = &mut evidence.gpus[index as usize];
        gpu.switch_links = seen.to_switch;
        gpu.nvlinks = seen.links.ok();
    }

    let jobs = responsive.iter().enumerate().map(|(at, &gpu)| {
        let peers = responsive[at + 1..].to_vec();
        move || peers.into_iter().map(|peer| links::pair(gpu, peer)).collect::<Vec<_>>()
    });
    for (&(index, _), answer) in responsive.iter().zip(within(limit, jobs.collect())) {
        match answer {
            Some(pairs) => evidence.pairs.extend(pairs),
            None => evidence.notes.push(late(index, "its P2P status")),
        }
    }
    for (index, device) in opened.try_iter() {
        card::keep_errors(device, &mut evidence.gpus[index as usize]);
    }
    Ok(evidence)
}

enum NotStarted {
    NoDriver(String),
    /// The driver is there, and will not start because a GPU is lost or unfit.
    Fault(Code),
}

fn start() -> Result<(Nvml, u32, Option<String>), NotStarted> {
    let nvml = Nvml::load().map_err(|error| {
        NotStarted::NoDriver(format!(
            "the NVIDIA driver is not installed here ({error}). Install it, or give saved output such as \
             `nvidia-smi -q -x` as a file"
        ))
    })?;
    let count = nvml.init().and_then(|()| nvml.count()).map_err(explain)?;
    if count > MAX_GPUS {
        return Err(NotStarted::NoDriver(format!(
            "the driver has {count} GPUs, and the limit is {MAX_GPUS}"
        )));
    }
    match nvml.driver_version() {
        Err(code) if code.kind().is_fault() => Err(NotStarted::Fault(code)),
        version => Ok((nvml, count, version.ok())),
    }
}

fn explain(code: Code) -> NotStarted {
    NotStarted::NoDriver(match code {
        code if code.kind().is_fault() => return NotStarted::Fault(code),
        Code::DRIVER_NOT_LOADED => {
            "the NVIDIA driver is installed, but its kernel module is not loaded".into()
        }
        Code::VERSION_MISMATCH => "the NVIDIA library and kernel module differ in version; reboot".into(),
        Code::NO_PERMISSION => "this user may not open /dev/nvidia*".into(),
        code => format!("NVML gave {:?}", code.text()),
    })
}

/// Runs the jobs side by side, and gives the results of those that end in time.
fn within<T: Send + 'static>(
    limit: Duration,
    jobs: Vec<impl FnOnce() -> T + Send + 'static>,
) -> Vec<Option<T>> {
    let deadline = Instant::now() + limit;
    let started = jobs.into_iter().map(|job| {
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(job()));
        receiver
    });
    let receivers: Vec<_> = started.collect();
    let wait = |receiver: &mpsc::Receiver<T>| {
        let result = receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        ABANDONED_A_CALL.fetch_or(result.is_none(), Ordering::Relaxed);
        result
    };
    receivers.iter().map(wait).collect()
}
