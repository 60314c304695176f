//! Domain names as bytes: [`Key`] to find them by, and wire format to answer with.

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

    pub(crate) fn from_text(name: &str) -> Option<Self> {
        Self::new(name.split('.').map(str::as_bytes))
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

/// A dotted name in wire format, unless it is no name.
pub(crate) fn to_wire(name: &str) -> Option<Vec<u8>> {
    let mut wire = Vec::with_capacity(name.len() + 2);
    for label in name.split('.') {
        if !(1..=MAX_LABEL).contains(&label.len()) {
            return None;
        }
        wire.push(label.len() as u8);
        wire.extend_from_slice(label.as_bytes());
    }
    wire.push(0);
    (wire.len() <= MAX_NAME).then_some(wire)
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
