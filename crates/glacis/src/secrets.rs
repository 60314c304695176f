//! The last guard of the log and of errors, for a token that was pasted where a path or a name belongs.

use std::io::{self, Write};

const PREFIX: &str = "glacis_";
const DIGITS: usize = 64;

/// `text` without the secret of any token in it.
pub(crate) fn hidden(text: &str) -> String {
    let mut parts = text.split(PREFIX);
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        shown.push_str(PREFIX);
        match part.split_at_checked(DIGITS) {
            Some((secret, rest)) if secret.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                shown.extend(["…", rest]);
            }
            _ => shown.push_str(part),
        }
    }
    shown
}

/// Standard error, for the log, which writes each event whole.
pub(crate) struct Log;

impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // A log on a full disk is no reason to stop.
        let _ = io::stderr().write_all(hidden(&String::from_utf8_lossy(event)).as_bytes());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_token_is_hidden_and_a_metric_is_not() {
        let text = format!("glacis_api_requests: no file {}.txt, glacis_", glacis_store::new_secret());
        assert_eq!(super::hidden(&text), "glacis_api_requests: no file glacis_….txt, glacis_");
    }
}
