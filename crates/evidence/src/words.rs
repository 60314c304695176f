//! Lists and counts in messages.

use std::fmt::Display;

pub(crate) fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// "1 GPU", "8 GPUs".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "GPU 3", "GPUs 3, 5".
pub(crate) fn numbered(noun: &str, indexes: &[u32]) -> String {
    format!("{noun}{} {}", if indexes.len() == 1 { "" } else { "s" }, join(indexes, ", "))
}

/// "[0, 1], [2]".
pub(crate) fn groups(groups: &[Vec<u32>]) -> String {
    join(groups.iter().map(|group| format!("{group:?}")), ", ")
}

/// The first few of a list that can be long.
pub(crate) fn some(items: &[String], separator: &str) -> String {
    const SHOWN: usize = 8;
    let text = join(items.iter().take(SHOWN), separator);
    if items.len() > SHOWN { format!("{text} and {} more", items.len() - SHOWN) } else { text }
}

/// Gathers the values of equal keys, in the order that the keys first come.
pub(crate) fn gather<K: PartialEq, V>(items: impl IntoIterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut gathered: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in items {
        match gathered.iter_mut().find(|(known, _)| *known == key) {
            Some((_, values)) => values.push(value),
            None => gathered.push((key, vec![value])),
        }
    }
    gathered
}

/// The start of a user's text, quoted and escaped.
pub(crate) fn quote(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}

/// The start of a text of any length, on one line, for keeping in evidence.
pub(crate) fn clip(text: &str) -> String {
    text.chars().take(120).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
