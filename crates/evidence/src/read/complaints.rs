//! The lines that nvidia-smi prints about a broken GPU, in among the output of any of its commands.

use crate::driver_error::{DriverError, ErrorKind};

pub(super) const KIND: &str = "nvidia-smi's error messages";

/// Takes these lines out of the text, so that they do not break the table or the XML around them.
pub(super) fn take(text: &mut String) -> Vec<DriverError> {
    let (mut errors, mut rest) = (Vec::new(), String::with_capacity(text.len()));
    for line in text.split_inclusive('\n') {
        match complaint(line.trim()) {
            Some(error) => {
                errors.push(error);
                rest.push('\n');
            }
            None => rest.push_str(line),
        }
    }
    *text = rest;
    // A session can repeat the same complaint after every command.
    errors.sort_by(|a, b| (&a.query, &a.message).cmp(&(&b.query, &b.message)));
    errors.dedup();
    errors
}

/// Whether a GPU is missing from the lists in the same text, which then do not show how many there are.
pub(super) fn hides_a_gpu(error: &DriverError) -> bool {
    error.query.starts_with("opening ")
}

fn complaint(line: &str) -> Option<DriverError> {
    let line = line.replace('\t', " ");
    // Drivers name the GPU as `gpu 0000:10:00.0`, `GPU0000:10:00.0` or `GPU2: 0000:10:00.0`.
    if let Some((_, rest)) = line.split_once("Unable to determine the device handle for ") {
        let (gpu, message) = rest.rsplit_once(": ").unwrap_or((rest, "no cause given"));
        let place = gpu.trim_start_matches(['G', 'P', 'U', 'g', 'p', 'u', ' ']);
        return Some(DriverError::new(&format!("opening GPU {place}"), message));
    }
    if let Some((_, place)) = line.split_once("infoROM is corrupted at gpu ") {
        return Some(DriverError::new(&format!("GPU {place}"), "Corrupted infoROM"));
    }
    let (_, message) = line.split_once("Failed to initialize NVML: ")?;
    ErrorKind::of(message).is_fault().then(|| DriverError::new("starting the driver", message))
}
