//! Domain names as bytes: [`Key`] to find them by, and wire format to answer with.

use std::fmt::{self, Write};

/// The longest name in wire format (RFC 1035, 2.3.4).
const MAX_NAME: usize = 255;
const MAX_LABEL: usize = 63;

/// A name's labels from the root down, in lower case, each after its length.
///
/// An ancestor's key is a prefix of its descendants' keys, so in a sorted map they directly follow it.
pub(crate) struct Key {
    bytes: [u8; MAX_NAME - 1],
    len: usize,
}

impl Key {
    /// From labels in their written order, unless they are no name.
    pub(crate) fn new<'a>(labels: impl DoubleEndedIterator<Item = &'a [u8]>) -> Option<Self> {
        let mut key = Self { bytes: [0; MAX_NAME - 1], len: 0 };
        for label in labels.rev() {
            if !(1..=MAX_LABEL).contains(&label.len()) {
                return None;
            }
            let slot = key.bytes.get_mut(key.len..=key.len + label.len())?;
            slot[0] = label.len() as u8;
            slot[1..].copy_from_slice(label);
            slot[1..].make_ascii_lowercase();
            key.len += slot.len();
        }
        Some(key)
    }

    /// From a name in wire format that has no pointer, is of a legal length, and ends where `wire` does.
    pub(crate) fn from_wire(wire: &[u8]) -> Self {
        let mut key = Self { bytes: [0; MAX_NAME - 1], len: wire.len() - 1 };
        let mut end = key.len;
        for label in labels(wire) {
            let start = end - label.len() - 1;
            key.bytes[start] = label.len() as u8;
            for (slot, byte) in key.bytes[start + 1..end].iter_mut().zip(label) {
                *slot = byte.to_ascii_lowercase();
            }
            end = start;
        }
        key
    }

    pub(crate) fn from_text(name: &str) -> Option<Self> {
        Self::new(name.split('.').map(str::as_bytes))
    }

    /// The key of the wildcard below the key `parent`, unless that would be too long for a name.
    pub(crate) fn wildcard_below(parent: &[u8]) -> Option<Self> {
        let mut key = Self { bytes: [0; MAX_NAME - 1], len: parent.len() + 2 };
        let (start, label) = key.bytes.get_mut(..key.len)?.split_at_mut(parent.len());
        start.copy_from_slice(parent);
        label.copy_from_slice(b"\x01*");
        Some(key)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// The labels of a key, or of a name in wire format, which may have other bytes after it.
pub(crate) fn labels(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (&length, rest) = bytes.split_first().filter(|(length, _)| **length > 0)?;
        let label;
        (label, bytes) = rest.split_at_checked(length.into())?;
        Some(label)
    })
}

/// The name in wire format at the start of `bytes`, unless it is cut off, too long or compressed.
pub(crate) fn first_name(bytes: &[u8]) -> Option<&[u8]> {
    let mut end = 0;
    loop {
        match usize::from(*bytes.get(end).filter(|_| end < MAX_NAME)?) {
            0 => return Some(&bytes[..=end]),
            length @ ..=MAX_LABEL => end += 1 + length,
            _ => return None,
        }
    }
}

/// Names in wire format that stand end to end.
pub(crate) fn names(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || first_name(bytes).inspect(|name| bytes = &bytes[name.len()..]))
}

/// Appends one label in wire format.
pub(crate) fn push_label(wire: &mut Vec<u8>, label: &[u8]) {
    wire.push(label.len() as u8);
    wire.extend_from_slice(label);
}

/// Shows labels in wire format as a zone file has them, each with its dot (RFC 1035, 5.1).
pub(crate) struct Dotted<'a>(pub &'a [u8]);

impl fmt::Display for Dotted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for label in labels(self.0) {
            for &byte in label {
                if byte.is_ascii_alphanumeric() || b"-_/*".contains(&byte) {
                    f.write_char(byte.into())?;
                } else {
                    write!(f, "\\{byte:03}")?;
                }
            }
            f.write_char('.')?;
        }
        Ok(())
    }
}

/// A dotted name in wire format, unless it is no name.
pub(crate) fn to_wire(name: &str) -> Option<Vec<u8>> {
    let mut wire = Vec::with_capacity(name.len() + 2);
    for label in name.split('.') {
        if !(1..=MAX_LABEL).contains(&label.len()) {
            return None;
        }
        push_label(&mut wire, label.as_bytes());
    }
    wire.push(0);
    (wire.len() <= MAX_NAME).then_some(wire)
}

/// Appends a number's decimal digits. `write!` would take as long as all the rest of a query.
pub(crate) fn push_octet(text: &mut Vec<u8>, value: u8) {
    let digits = [value / 100, value / 10 % 10, value % 10].map(|digit| b'0' + digit);
    text.extend_from_slice(&digits[usize::from(value < 100) + usize::from(value < 10)..]);
}

/// Appends the label of an address's default name, `203-0-113-10`.
pub(crate) fn push_default_label(wire: &mut Vec<u8>, address: std::net::Ipv4Addr) {
    let start = wire.len();
    for value in address.octets() {
        wire.push(b'-');
        push_octet(wire, value);
    }
    wire[start] = (wire.len() - start - 1) as u8;
}

/// A number from 0 to 255 in its one decimal spelling: `010` is another name than `10`.
pub(crate) fn octet(digits: &[u8]) -> Option<u8> {
    if matches!(digits, [] | [b'0', _, ..]) {
        return None;
    }
    digits.iter().try_fold(0u8, |value, &digit| {
        value.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)? as u8)
    })
}

pub(crate) fn nibble(label: &[u8]) -> Option<u8> {
    let [digit] = *label else { return None };
    char::from(digit).to_digit(16).map(|value| value as u8)
}
