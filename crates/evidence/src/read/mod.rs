//! Saved tool output, recognised by its content.
//!
//! Every reader looks through the whole text for output of its own kind, so prompts around it do no harm
//! and one file can hold a whole terminal session.

mod complaints;
mod launcher;
mod nccl;
mod nvlink;
mod query;
mod topo;
mod values;
mod xml;

use glacis_model::text;

use crate::{facts::Evidence, merge};

/// The largest input that is read. `nvidia-smi -q -x` for eight GPUs is under 400 kB.
pub const MAX_INPUT_BYTES: usize = 16 << 20;

const SAVED: &str = "the output of `glacis-attest collect`";
const ACCEPTED: &str = "the output of `nvidia-smi -q -x`, `nvidia-smi topo -m`, `nvidia-smi nvlink -s`, \
    `nvidia-smi --query-gpu=... --format=csv`, `all_reduce_perf` or `glacis-attest collect`";

/// Why an input gives no evidence.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    #[error("it is larger than the limit of {} MiB", MAX_INPUT_BYTES >> 20)]
    TooLarge,
    #[error(transparent)]
    NotText(#[from] text::NotText),
    #[error("it is empty; expected {ACCEPTED}")]
    Empty,
    #[error("it is of no known kind; expected {ACCEPTED}")]
    Unrecognised,
    /// The input was recognised, but it does not say what is needed.
    #[error("it is {kind}, {reason}")]
    WrongKind { kind: &'static str, reason: String },
    #[error("it looks like {kind}, but {reason}")]
    Malformed { kind: &'static str, reason: String },
}

/// What one reader makes of a text: nothing, if no output of its kind is there.
type Found = Result<Option<Evidence>, Unusable>;
type Reader = fn(&str) -> Found;

const READERS: [(&str, Reader); 6] = [
    (xml::KIND, xml::read),
    (query::KIND, query::read),
    (nvlink::KIND, nvlink::read),
    (topo::KIND, topo::read),
    (nccl::KIND, nccl::read),
    ("nvidia-smi's \"No devices were found\"", no_devices),
];

pub fn read(bytes: &[u8]) -> Result<Evidence, Unusable> {
    if bytes.len() > MAX_INPUT_BYTES {
        return Err(Unusable::TooLarge);
    }
    let mut text = launcher::without_common_tag(without_escapes(&text::decode(bytes)?));
    let (mut parts, mut refusal) = (Vec::new(), None);
    if let Some(evidence) = take_saved_evidence(&mut text)? {
        parts.push((SAVED.to_owned(), evidence));
    }
    let errors = complaints::take(&mut text);
    let lists_are_short = errors.iter().any(complaints::hides_a_gpu);
    if !errors.is_empty() {
        parts.push((complaints::KIND.to_owned(), Evidence { errors, ..Evidence::default() }));
    }
    for (kind, reader) in READERS {
        match reader(&text) {
            Ok(None) => {}
            Ok(Some(mut part)) => {
                part.gpu_count = part.gpu_count.filter(|_| !lists_are_short);
                part.validate().map_err(|reason| Unusable::Malformed { kind, reason })?;
                parts.push((kind.to_owned(), part));
            }
            Err(error @ Unusable::WrongKind { .. }) => refusal = Some(error),
            Err(error) => return Err(error),
        }
    }
    if parts.is_empty() {
        return Err(refusal.unwrap_or_else(|| identify(&text)));
    }
    let mut evidence = merge(&parts)
        .map_err(|error| Unusable::Malformed { kind: "a terminal session", reason: error.to_string() })?;
    evidence.notes.extend(refusal.map(|error| format!("part of an input was not used: {error}")));
    evidence.validate().map_err(|reason| Unusable::Malformed { kind: "a terminal session", reason })?;
    Ok(evidence)
}

/// Takes the output of `collect` out of the text, and leaves its lines empty.
fn take_saved_evidence(text: &mut String) -> Found {
    let Some(marker) = evidence_marker(text) else { return Ok(None) };
    let malformed = |reason| Unusable::Malformed { kind: SAVED, reason };
    let start = lines(&text[..marker]).find(|(_, line)| line.starts_with('{')).map_or(0, |(start, _)| start);
    let (evidence, end) = {
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Evidence>();
        let evidence = values.next().transpose().map_err(|error| malformed(error.to_string()))?;
        (evidence, start + values.byte_offset())
    };
    evidence.as_ref().map_or(Ok(()), Evidence::validate).map_err(malformed)?;
    let blank = "\n".repeat(text[start..end].matches('\n').count());
    text.replace_range(start..end, &blank);
    if evidence_marker(text).is_some() {
        return Err(malformed("it holds more than one run; give each as a file of its own".to_owned()));
    }
    Ok(evidence)
}

/// A certificate holds evidence too, but inside a string, with its quotes escaped.
fn evidence_marker(text: &str) -> Option<usize> {
    text.match_indices("\"glacis-evidence-").map(|(at, _)| at).find(|&at| !text[..at].ends_with('\\'))
}

fn no_devices(text: &str) -> Found {
    let found = lines(text).any(|(_, line)| ["No devices were found", "No devices found."].contains(&line));
    Ok(found.then(|| Evidence { gpu_count: Some(0), ..Evidence::default() }))
}

/// Names what people send in place of the right thing.
fn identify(text: &str) -> Unusable {
    const DRIVER: &str = "which says nothing of the hardware; repair the driver and run it again";
    const USE_XML: &str = "whose layout changes between drivers; save `nvidia-smi -q -x` instead";
    let known = [
        ("NVIDIA-SMI has failed", "an error from nvidia-smi", DRIVER),
        ("Failed to initialize NVML", "an error from nvidia-smi", DRIVER),
        ("==NVSMI LOG==", "the text of `nvidia-smi -q`", USE_XML),
        ("| NVIDIA-SMI ", "the summary table of `nvidia-smi`", USE_XML),
        ("glacis-certificate-", "a certificate", "which `glacis-attest verify` reads"),
        (", NVIDIA ", query::KIND, "with no header row to name its columns; leave out `noheader`"),
    ];
    match known.iter().find(|(marker, ..)| text.contains(marker)) {
        Some(&(_, kind, reason)) => Unusable::WrongKind { kind, reason: reason.to_owned() },
        None if text.trim().is_empty() => Unusable::Empty,
        None => Unusable::Unrecognised,
    }
}

/// Each line, trimmed, with the offset at which it starts.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    text.split_inclusive('\n').scan(0, |offset, line| {
        let start = *offset;
        *offset += line.len();
        Some((start, line.trim()))
    })
}

/// The text as a terminal showed it: no escape sequences, control characters or exotic spaces.
fn without_escapes(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' if chars.next_if_eq(&'[').is_some() => {
                chars.find(|c| ('@'..='~').contains(c) || *c == '\n');
            }
            // A prompt sets the window's title this way, ending with BEL or ESC and a backslash.
            '\x1b' if chars.next_if_eq(&']').is_some() => {
                if chars.find(|c| matches!(c, '\x07' | '\x1b' | '\n')) == Some('\x1b') {
                    chars.next_if_eq(&'\\');
                }
            }
            '\n' | '\t' => plain.push(c),
            '\u{200b}' | '\u{feff}' => {}
            c if c.is_whitespace() => plain.push(' '),
            c if c.is_control() => {}
            c => plain.push(c),
        }
    }
    // The underline of `topo -m`, after a clipboard has dropped or spelt out the ESC.
    ["^[[4m", "^[[0m", "[4m", "[0m"].iter().fold(plain, |text, rest| text.replace(rest, ""))
}
