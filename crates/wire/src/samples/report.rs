//! From samples to a report.

use std::fmt::Write;

use jiff::{Timestamp, tz::TimeZone};

use super::{Counts, DAY, HOUR, SAMPLE, Sample, sample_start};
use crate::{
    api::traffic::{Rate, SiteTraffic, TrafficPoint, TrafficQuery, TrafficReport},
    problem::{Code, Problem},
};

/// A month of five-minute steps fits.
const MAX_POINTS: i64 = 10_000;
/// When no step is asked for; a month of hours fits.
const USUAL_POINTS: i64 = 800;
/// The year 9000, which leaves room to round up.
const LAST_SECOND: i64 = 221_845_392_000;

/// A report's range and step, in Unix seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub from: i64,
    pub to: i64,
    step: i64,
}

fn round_up(value: i64, unit: i64) -> i64 {
    (value + unit - 1).div_euclid(unit) * unit
}

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}

impl Window {
    /// What `query` asks for, widened to whole multiples of `grain` seconds.
    pub fn of(query: &TrafficQuery, now: Timestamp, grain: i64) -> Result<Self, Problem> {
        let bad = |why: String| Err(Code::BadParameter.because(why));
        if [query.from, query.to].iter().flatten().any(|time| !(0..LAST_SECOND).contains(&time.as_second())) {
            return bad("from and to must lie between the years 1970 and 9000".to_owned());
        }
        // The range ends before `to`, and just after now.
        let end = query.to.map_or(now.as_millisecond() + 1, Timestamp::as_millisecond);
        let last_day = TimeZone::UTC.to_datetime(time((end - 1).max(0) / 1000)).date();
        let month = TimeZone::UTC.to_timestamp(last_day.first_of_month().into()).unwrap_or_default();
        let begin = query.from.unwrap_or(month).as_millisecond();
        if begin > end {
            return bad("from is after to".to_owned());
        }
        let (from, to) = (begin / (grain * 1000) * grain, round_up(end, grain * 1000) / 1000);
        let finest = |points| round_up(to - from, points) / points;
        let step = match query.step {
            Some(step) => round_up(step.signed().as_secs().max(1), grain),
            None => [grain, HOUR]
                .into_iter()
                .find(|step| *step >= finest(USUAL_POINTS))
                .unwrap_or(round_up(finest(USUAL_POINTS), DAY)),
        };
        if step < finest(MAX_POINTS) {
            let least = round_up(finest(MAX_POINTS), grain);
            return bad(format!(
                "a report has up to {MAX_POINTS} points, so this range needs a step of {least} s or more"
            ));
        }
        Ok(Self { from, to, step })
    }

    /// The report on `samples`, which are in order, and its series. Rates are taken over the part of the window
    /// that lies within `life`, in which a missing sample is an idle one. `gbps` is the speed that shares are of.
    pub fn report(
        self,
        samples: &[Sample],
        life: (Timestamp, Timestamp),
        gbps: Option<u32>,
    ) -> (TrafficReport, Vec<TrafficPoint>) {
        let place = |time| samples.partition_point(|sample| sample.start < time);
        let samples = &samples[place(self.from)..place(self.to)];
        let first = sample_start(life.0).min(samples.first().map_or(i64::MAX, |sample| sample.start));
        let last = sample_start(life.1).max(samples.last().map_or(i64::MIN, |sample| sample.start));
        let seconds_alive =
            |from: i64, to: i64| (to.min(self.to).min(last + SAMPLE) - from.max(first)).max(0);

        let mut steps =
            vec![Counts::default(); (round_up(self.to - self.from, self.step) / self.step) as usize];
        let mut all = Counts::default();
        for sample in samples {
            steps[((sample.start - self.from) / self.step) as usize] += sample.counts;
            all += sample.counts;
        }
        let point = |(counts, start): (Counts, i64)| {
            let (totals, seconds) = (counts.totals(), seconds_alive(start, start + self.step));
            let (in_bps, out_bps) = (bps(totals.in_bytes, seconds), bps(totals.out_bytes, seconds));
            TrafficPoint {
                start: time(start),
                totals,
                ipv4: counts.ipv4(),
                ipv6: counts.ipv6(),
                in_bps,
                out_bps,
            }
        };

        let (totals, seconds) = (all.totals(), seconds_alive(self.from, self.to));
        let highest_first = [0, 1].map(|way| {
            let mut loads: Vec<u64> = samples.iter().map(|sample| sample.load[way]).collect();
            loads.sort_unstable_by(|a, b| b.cmp(a));
            loads
        });
        let ranked = |rank: usize| {
            highest_first.each_ref().map(|loads| bps(loads.get(rank).copied().unwrap_or(0), SAMPLE))
        };
        let rate = |bps| Rate::of(bps, gbps.map(|gbps| u64::from(gbps) * 1_000_000_000));
        let report = TrafficReport {
            from: time(self.from),
            to: time(self.to),
            step: self.step as u64,
            totals,
            ipv4: all.ipv4(),
            ipv6: all.ipv6(),
            mean: rate([bps(totals.in_bytes, seconds), bps(totals.out_bytes, seconds)]),
            // As carriers do it: the top twentieth of the samples is set aside, and the next one counts.
            p95: rate(ranked((seconds / SAMPLE / 20) as usize)),
            peak: rate(ranked(0)),
        };
        (report, steps.into_iter().zip((self.from..).step_by(self.step as usize)).map(point).collect())
    }
}

fn bps(bytes: u64, seconds: i64) -> u64 {
    (u128::from(bytes) * 8).checked_div(seconds as u128).map_or(0, |bps| bps.try_into().unwrap_or(u64::MAX))
}

/// A series, with a header.
pub fn csv(series: &[TrafficPoint]) -> String {
    let mut text =
        "start,in_bytes,out_bytes,in_packets,out_packets,filtered_bytes,filtered_packets,in_bps,out_bps,\
                    ipv4_in_bytes,ipv4_out_bytes,ipv4_in_packets,ipv4_out_packets,\
                    ipv6_in_bytes,ipv6_out_bytes,ipv6_in_packets,ipv6_out_packets\n"
            .to_owned();
    for TrafficPoint { start, totals: all, ipv4, ipv6, in_bps, out_bps } in series {
        let sums = [
            all.in_bytes,
            all.out_bytes,
            all.in_packets,
            all.out_packets,
            all.filtered_bytes,
            all.filtered_packets,
        ];
        let families =
            [ipv4, ipv6].map(|flow| [flow.in_bytes, flow.out_bytes, flow.in_packets, flow.out_packets]);
        text += &start.to_string();
        for number in sums.iter().chain([in_bps, out_bps]).chain(families.as_flattened()) {
            let _ = write!(text, ",{number}");
        }
        text.push('\n');
    }
    text
}

/// A site's series: the columns of [`csv`] for its ports, and then those of its uplinks, which are empty if it has none.
pub fn site_csv(traffic: &SiteTraffic) -> String {
    let header = "uplink_in_bytes,uplink_out_bytes,uplink_in_bps,uplink_out_bps".to_owned();
    let cells = traffic.uplinks.iter().flat_map(|uplinks| &uplinks.series).map(|point| {
        format!("{},{},{},{}", point.totals.in_bytes, point.totals.out_bytes, point.in_bps, point.out_bps)
    });
    let ends = [header].into_iter().chain(cells).chain(std::iter::repeat(",,,".to_owned()));
    csv(&traffic.series).lines().zip(ends).map(|(line, end)| format!("{line},{end}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(from: &str, to: &str, step: &str) -> Result<(String, String, i64), Problem> {
        let query = TrafficQuery {
            from: from.parse().ok(),
            to: to.parse().ok(),
            step: step.parse().ok(),
            format: None,
        };
        let Window { from, to, step } = Window::of(&query, "2026-03-10T12:00:00Z".parse().unwrap(), SAMPLE)?;
        let short = |second| time(second).strftime("%m-%d %R").to_string();
        Ok((short(from), short(to), step))
    }

    #[test]
    fn a_window_is_made_of_whole_samples() {
        let expect = |from: &str, to: &str, step| Ok((from.to_owned(), to.to_owned(), step));
        assert_eq!(window("", "", ""), expect("03-01 00:00", "03-10 12:05", HOUR));
        assert_eq!(window("", "2026-03-01T00:00Z", "5m"), expect("02-01 00:00", "03-01 00:00", SAMPLE));
        assert_eq!(
            window("2026-03-02T01:07Z", "2026-03-02T01:11Z", "1s"),
            expect("03-02 01:05", "03-02 01:15", SAMPLE)
        );
        assert_eq!(window("2025-03-01T00:00Z", "", "").unwrap().2, DAY);
        assert!(window("2025-03-01T00:00Z", "", "5m").unwrap_err().detail.contains("3300 s"));
        assert!(window("2027-01-01T00:00Z", "", "").is_err());
        assert!(window("1969-01-01T00:00Z", "9999-01-01T00:00Z", "").is_err());
    }

    #[test]
    fn the_percentile_sets_a_twentieth_aside_and_counts_idle_samples() {
        // Sample n has n Mbit/s in; only the last five have anything out.
        let sample = |n: u64| {
            let out = if n > 95 { 37_500_000_000 } else { 0 };
            Sample::new((n as i64 - 1) * SAMPLE, Counts([n * 37_500_000, 0, 0, 0, 0, out, 0, 0, 0, 0]))
        };
        let samples: Vec<Sample> = (1..=100).map(sample).collect();
        let window = Window { from: 0, to: 1000 * SAMPLE, step: HOUR };
        let (report, series) = window.report(&samples, (time(0), time(99 * SAMPLE)), Some(1));
        assert_eq!(
            (report.peak.in_bps, report.p95.in_bps, report.mean.in_bps),
            (100_000_000, 95_000_000, 50_500_000)
        );
        assert_eq!(
            (report.peak.out_share, report.p95.out_share, report.p95.in_share),
            (Some(1.0), Some(0.0), Some(0.095))
        );
        assert_eq!((series[0].in_bps, series[8].in_bps), (6_500_000, 98_500_000));
        assert_eq!(series.iter().map(|point| point.totals.in_bytes).sum::<u64>(), report.ipv4.in_bytes);

        let (half_idle, _) = window.report(&samples, (time(0), time(199 * SAMPLE)), None);
        assert_eq!((half_idle.p95.in_bps, half_idle.p95.in_share), (90_000_000, None));
    }
}
