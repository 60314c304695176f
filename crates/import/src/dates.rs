//! Dates as people and spreadsheets write them.

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use crate::quote;

const DAYS: [&str; 7] =
    ["%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%Y-%m-%d"];
const TIMES: [&str; 5] = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"];

/// What the dates of one column show about the order of day and month in a date such as `01/02/2025`.
#[derive(Default)]
pub(crate) struct DateColumn {
    has_day_first: bool,
    has_month_first: bool,
}

impl DateColumn {
    pub(crate) fn observe(&mut self, text: &str) {
        if let Some((first, second, ..)) = year_last(text) {
            self.has_day_first |= first > 12 && second <= 12;
            self.has_month_first |= second > 12 && first <= 12;
        }
    }

    /// A date or a time of this column, in UTC unless it has an offset.
    pub(crate) fn time(&self, text: &str) -> Result<Timestamp, String> {
        let refuse = |why| {
            format!(
                "{} is not a date with the year first, such as 2025-03-01 or 2025-03-01T14:30:00Z{why}",
                quote(text)
            )
        };
        let Some((first, second, year, time)) = year_last(text) else {
            return unambiguous(text).ok_or_else(|| refuse(""));
        };
        let (day, month) = match (self.has_day_first, self.has_month_first) {
            (true, true) => return Err(refuse(", and its column has both day-first and month-first dates")),
            (false, false) if first != second => {
                return Err(refuse(
                    ", and no date in its column shows whether the day or the month comes first",
                ));
            }
            (true, false) => (first, second),
            (false, _) => (second, first),
        };
        unambiguous(&format!("{year}-{month:02}-{day:02}{time}")).ok_or_else(|| refuse(""))
    }
}

/// The three numbers of `14/03/2025 10:30` or `14-03-2025`, and the time after them.
fn year_last(text: &str) -> Option<(u8, u8, &str, &str)> {
    let (date, time) = text.split_at(text.find(' ').unwrap_or(text.len()));
    let mut parts = date.splitn(3, ['/', '-']);
    let (first, second) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    Some((first, second, parts.next().filter(|year| year.len() == 4)?, time))
}

fn unambiguous(text: &str) -> Option<Timestamp> {
    let bare = text.trim_end_matches("UTC").trim_end().replace('/', "-");
    let spelt = || {
        let mut forms = DAYS.iter().flat_map(|day| TIMES.map(|time| format!("{day}{time}")));
        forms.find_map(|form| DateTime::strptime(form, &bare).ok()).filter(|date| date.year() > 999)
    };
    bare.parse().ok().or_else(|| TimeZone::UTC.to_timestamp(bare.parse().ok().or_else(spelt)?).ok())
}
