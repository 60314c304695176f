//! TOML, with errors of one line. They never quote the file's line, which may hold a password.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let mut message = reword(error.message().trim());
        let Some(before) = error.span().and_then(|span| text.get(..span.start)) else {
            return anyhow!(message);
        };
        let line = before.matches('\n').count() + 1;
        let start_of_line = before.rsplit('\n').next().unwrap_or_default();
        message += pasting_hint(text.lines().nth(line - 1).unwrap_or_default());
        match start_of_line.split_once('=').map(|(key, _)| key.trim()).filter(|key| is_bare_key(key)) {
            Some(key) => anyhow!("line {line}, in `{key}`: {message}"),
            None => anyhow!("line {line}: {message}"),
        }
    })
}

/// Web pages and word processors put in characters that look right and are not.
fn pasting_hint(line: &str) -> &'static str {
    let code = line.split('#').next().unwrap_or_default();
    if code.contains(|c: char| c.is_whitespace() && !c.is_ascii() || c == '\u{200b}') {
        "; the line has a no-break or other special space, so type it again"
    } else if code.contains(['“', '”', '‘', '’']) {
        "; the line has curly quotes, and TOML takes only straight ones"
    } else {
        ""
    }
}

fn is_bare_key(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

/// serde writes "unknown field `a`, expected one of `b`, `c`", and has no other way to tell us those.
fn reword(message: &str) -> String {
    if let Some(key) = message.strip_prefix("missing field ") {
        return format!("this table needs the key {key}");
    }
    let Some((unknown, known)) =
        message.strip_prefix("unknown field `").and_then(|rest| rest.rsplit_once("`, expected "))
    else {
        return message.replace("invalid socket address syntax", "expected an IP address and a port");
    };
    let likeness = |key: &&str| (strsim::jaro_winkler(&unknown.to_lowercase(), key) * 1e6) as u32;
    let nearest = known.split('`').skip(1).step_by(2).max_by_key(likeness).unwrap_or_default();
    format!("unknown key `{}`; the nearest known key is `{nearest}`", unknown.escape_debug())
}
