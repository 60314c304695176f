//! `nvidia-smi --query-gpu=... --format=csv`, with or without units, and as a spreadsheet saves it.

use std::{collections::HashSet, sync::LazyLock};

use csv::{ReaderBuilder, StringRecord, Trim};

use super::{Found, Unusable, lines, values};
use crate::{
    driver_error::DriverError,
    facts::{Evidence, Gpu, MAX_GPUS},
    merge, signals, words,
};

pub(super) const KIND: &str = "the output of `nvidia-smi --query-gpu`";
const MAX_TABLES: usize = 32;
const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// The columns for the bits of `clocks_event_reasons.active`, as nvml.h has those.
const SLOWDOWN_BITS: [(&str, u64); 4] = [
    ("hwslowdown", 0x8),
    ("swthermalslowdown", 0x20),
    ("hwthermalslowdown", 0x40),
    ("hwpowerbrakeslowdown", 0x80),
];
/// A header has at least one of these, or the column of a health signal.
const KEY_COLUMNS: [&str; 7] = [
    "name",
    "uuid",
    "pci.bus.id",
    "pci.device.id",
    "memory.total",
    "pcie.link.width.current",
    "pcie.link.gen.max",
];

/// A session can hold several tables, each with other columns.
pub(super) fn read(text: &str) -> Found {
    let mut starts =
        Vec::from_iter(lines(text).filter_map(|(start, line)| Some((start, line, header(line)?))));
    starts.dedup_by(|later, first| later.1 == first.1);
    let malformed = |reason| Unusable::Malformed { kind: KIND, reason };
    if starts.len() > MAX_TABLES {
        return Err(malformed(format!("it has more than the limit of {MAX_TABLES} tables")));
    }
    let ends = starts.iter().skip(1).map(|(start, ..)| *start).chain([text.len()]);
    let mut tables = Vec::new();
    for (&(start, _, delimiter), end) in starts.iter().zip(ends) {
        let above = text[..start].matches('\n').count() as u64;
        let table = parse(&text[start..end], delimiter, above).map_err(malformed)?;
        table.validate().map_err(malformed)?;
        tables.push((format!("the table on line {}", above + 1), table));
    }
    if tables.len() < 2 {
        return Ok(tables.pop().map(|(_, table)| table));
    }
    merge(&tables).map(Some).map_err(|error| malformed(error.to_string()))
}

/// The delimiter, if this line is the header. A prompt that names the same fields has other words in it.
fn header(line: &str) -> Option<char> {
    let delimiter = DELIMITERS.into_iter().rev().max_by_key(|&delimiter| line.matches(delimiter).count())?;
    static KEYS: LazyLock<HashSet<String>> = LazyLock::new(|| {
        KEY_COLUMNS
            .iter()
            .chain(signals::all().flat_map(|signal| signal.csv))
            .map(|name| column_name(name))
            .collect()
    });
    let mut names = line.split(delimiter).map(column_name);
    let plain = !line.contains("--query-gpu") && !line.contains(['<', '=']);
    (plain && names.any(|name| KEYS.contains(&name))).then_some(delimiter)
}

/// `"Memory Total [MiB]"` is `memory.total`, and `gpu_name` is `name`.
fn column_name(cell: &str) -> String {
    let name = cell.split(['[', '(']).next().unwrap_or_default().trim_matches([' ', '"', '\t']);
    let name = name.to_lowercase().replace([' ', '_'], ".");
    match name.strip_prefix("gpu.") {
        Some("bus.id") => "pci.bus.id".to_owned(),
        Some(name) => name.to_owned(),
        None => name,
    }
}

fn parse(text: &str, delimiter: char, lines_above: u64) -> Result<Evidence, String> {
    let mut reader = ReaderBuilder::new()
        .delimiter(delimiter as u8)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(text.as_bytes());
    let headers = reader.headers().map_err(|error| error.to_string())?;
    let mut columns: Vec<String> = headers.iter().map(column_name).collect();
    while columns.pop_if(|name| name.is_empty()).is_some() {}
    let undotted: Vec<String> = columns.iter().map(|name| name.replace('.', "")).collect();
    let (mut evidence, mut is_in_table) = (Evidence::default(), true);
    for record in reader.records() {
        let record = record.map_err(|error| error.to_string())?;
        // A record's position is before the blank lines that precede it.
        let (line, start) = record.position().map_or((0, 0), |at| (at.line(), at.byte() as usize));
        let line =
            lines_above + line + text.bytes().skip(start).take_while(|byte| *byte == b'\n').count() as u64;
        if record.iter().take(columns.len()).map(column_name).eq(columns.iter().cloned()) {
            is_in_table = true;
            continue;
        }
        if record.iter().all(str::is_empty) {
            continue;
        }
        is_in_table &= !has_ended(&record, columns.len());
        if !is_in_table {
            continue;
        }
        if record.len() < columns.len() || record.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
            return Err(format!("line {line} has {} values for {} columns", record.len(), columns.len()));
        }
        let own_cell = |name: &str| {
            let at = undotted.iter().position(|column| column == name && !name.is_empty())?;
            record.get(at).map(|cell| cell.trim_matches('"'))
        };
        let cell = |name: &str| {
            // A spreadsheet's header may part `thresholdExceeded` into two words, so the dots are ignored.
            let name = column_name(name).replace('.', "");
            own_cell(&name).or_else(|| implied_cell(&name, own_cell))
        };
        // An error counts in any column, including those that are not otherwise read.
        let errors = columns
            .iter()
            .zip(&record)
            .filter_map(|(name, text)| DriverError::in_any_field(name, text.trim_matches(['"', '[', ']'])));
        add_row(&mut evidence, cell, errors).map_err(|reason| format!("on line {line}, {reason}"))?;
    }
    if evidence.gpus.is_empty() {
        return Err("it has no rows".into());
    }
    evidence.gpus.sort_by_key(|gpu| gpu.index);
    evidence.gpu_count = evidence.gpu_count.or(super::nvlink::listed_count(&evidence.gpus));
    Ok(evidence)
}

/// What other columns say of one that the table lacks. All names are without their dots.
fn implied_cell<'a>(name: &str, cell: impl Fn(&str) -> Option<&'a str>) -> Option<&'a str> {
    if let Some(errors) = name.strip_suffix("total").filter(|start| start.starts_with("eccerrorsuncorrected"))
    {
        return ["dram", "sram"]
            .iter()
            .filter_map(|part| cell(&format!("{errors}{part}")))
            .find(|count| count.parse::<u64>().is_ok_and(|count| count > 0));
    }
    let (reasons, bit) =
        SLOWDOWN_BITS.iter().find_map(|(reason, bit)| Some((name.strip_suffix(reason)?, bit)))?;
    let mask = u64::from_str_radix(cell(&format!("{reasons}active"))?.strip_prefix("0x")?, 16).ok()?;
    Some(if mask & bit == 0 { "Not Active" } else { "Active" })
}

/// Whether this is no row but what follows the table, such as the next prompt.
fn has_ended(record: &StringRecord, columns: usize) -> bool {
    let first = record.get(0).unwrap_or_default();
    let alone = columns > 1 && record.iter().skip(1).all(str::is_empty);
    alone || first.contains("nvidia-smi") || first.ends_with(['$', '#', '>']) || first.starts_with("```")
}

fn add_row<'a>(
    evidence: &mut Evidence,
    cell: impl Fn(&str) -> Option<&'a str>,
    faults: impl Iterator<Item = DriverError>,
) -> Result<(), String> {
    let value = |name| cell(name).filter(|text| !values::is_missing(text));
    let number = |name| {
        value(name).map(|text| {
            values::number::<u32>(text).ok_or_else(|| format!("{name} is {}", words::quote(text)))
        })
    };
    let index = number("index").transpose()?;
    let mut gpu = values::gpu(index.unwrap_or(evidence.gpus.len() as u32), values::Form::Csv, &cell)?;
    faults.for_each(|error| gpu.record_error(error));
    evidence.gpu_count = number("count").transpose()?;
    evidence.driver_version = value("driver_version").map(str::to_owned);
    // `--loop` prints each GPU again and again; the last reading stands, but a fault in any of them counts.
    let same = |known: &&mut Gpu| match index {
        Some(index) => known.index == index,
        None => {
            (gpu.uuid.is_some() || gpu.bus_id.is_some())
                && (&known.uuid, &known.bus_id) == (&gpu.uuid, &gpu.bus_id)
        }
    };
    if let Some(known) = evidence.gpus.iter_mut().find(same) {
        if (&known.uuid, &known.name) != (&gpu.uuid, &gpu.name) {
            return Err(format!("GPU {} comes again as another card", known.index));
        }
        gpu.absorb_health(known);
        *known = Gpu { index: known.index, ..gpu };
    } else if evidence.gpus.len() < MAX_GPUS as usize {
        evidence.gpus.push(gpu);
    } else {
        return Err(format!("the limit of {MAX_GPUS} GPUs is passed"));
    }
    Ok(())
}
