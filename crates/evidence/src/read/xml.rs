//! `nvidia-smi -q -x`.

use roxmltree::{Document, Node};

use super::{Found, Unusable, values};
use crate::{
    driver_error::DriverError,
    facts::{Evidence, Gpu},
    words,
};

pub(super) const KIND: &str = "the output of `nvidia-smi -q -x`";
const END: &str = "</nvidia_smi_log>";
/// The parser recurses, and nvidia-smi's own elements nest 6 deep.
const MAX_DEPTH: usize = 32;

pub(super) fn read(text: &str) -> Found {
    let Some(start) = text.find("<nvidia_smi_log") else { return Ok(None) };
    parse(text, start).map(Some).map_err(|reason| Unusable::Malformed { kind: KIND, reason })
}

fn parse(text: &str, start: usize) -> Result<Evidence, String> {
    let end = start + text[start..].find(END).ok_or("it is cut off before </nvidia_smi_log>")? + END.len();
    if text[end..].contains("<nvidia_smi_log") {
        return Err("it holds more than one run; give each as a file of its own".into());
    }
    if nests_too_deep(&text[start..end]) {
        return Err(format!("its elements nest more than {MAX_DEPTH} deep"));
    }
    // Starting at the root leaves out any DTD, and with it any entity. Blank lines keep errors' positions.
    let xml = "\n".repeat(text[..start].matches('\n').count()) + &text[start..end];
    let document = Document::parse(&xml).map_err(|error| format!("it is not valid XML: {error}"))?;
    let root = document.root_element();
    let elements = root.children().filter(|node| node.has_tag_name("gpu"));
    let gpus = (0..).zip(elements).map(|(index, gpu)| describe(index, gpu)).collect::<Result<Vec<_>, _>>()?;
    let gpu_count = match find(root, "attached_gpus") {
        Some(count) => {
            count.trim().parse().map_err(|_| format!("attached_gpus is {}", words::quote(count)))?
        }
        None => gpus.len() as u32,
    };
    let driver = find(root, "driver_version").map(str::trim).filter(|text| !values::is_missing(text));
    Ok(Evidence {
        gpu_count: Some(gpu_count),
        driver_version: driver.map(str::to_owned),
        gpus,
        ..Evidence::default()
    })
}

fn describe(index: u32, element: Node) -> Result<Gpu, String> {
    let mut gpu = values::gpu(index, values::Form::Xml, |path| find(element, path))?;
    // An error counts in any field, including those that are not otherwise read.
    // The names of processes are left out, since a user chooses them.
    let sections = element.children().filter(|section| !section.has_tag_name("processes"));
    for node in sections.flat_map(|section| section.descendants()).filter(Node::is_element) {
        if let Some(error) =
            DriverError::in_any_field(node.tag_name().name(), node.text().unwrap_or_default().trim())
        {
            gpu.record_error(error);
        }
    }
    Ok(gpu)
}

/// The text at an exact path, since MIG devices nest elements of the same names further down. Where a
/// whole section is replaced by `N/A` or an error, that text stands for each field of the section.
fn find<'a>(mut node: Node<'a, '_>, path: &str) -> Option<&'a str> {
    for (depth, name) in path.split('/').enumerate() {
        match node.children().find(|child| child.has_tag_name(name)) {
            Some(child) => node = child,
            None => return node.text().filter(|text| depth > 0 && !text.trim().is_empty()),
        }
    }
    node.text()
}

fn nests_too_deep(xml: &str) -> bool {
    let mut depth = 0_usize;
    xml.split('<').skip(1).any(|rest| {
        let tag = rest.split('>').next().unwrap_or_default();
        if tag.starts_with('/') {
            depth = depth.saturating_sub(1);
        } else if !tag.starts_with(['!', '?']) && !tag.ends_with('/') {
            depth += 1;
        }
        depth > MAX_DEPTH
    })
}
