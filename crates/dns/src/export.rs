//! A zone as a master file (RFC 1035, 5).

use std::fmt;

use crate::{contents::Contents, name::Dotted};

/// Displays as the file. Every line has a full name and a TTL, so that lines can be sorted and compared.
pub struct ZoneFile(pub(crate) Contents);

impl fmt::Display for ZoneFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Contents { settings, zone, .. } = &self.0;
        let origin = Dotted(&zone.name).to_string();
        writeln!(f, "$ORIGIN {origin}")?;
        for (owner, rdata) in self.0.records() {
            write!(f, "{}{origin}\t{}\tIN\t{}\t", Dotted(&owner), settings.ttl, rdata.kind())?;
            rdata.present(settings, f)?;
            writeln!(f)?;
        }
        Ok(())
    }
}
