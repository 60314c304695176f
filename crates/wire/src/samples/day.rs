//! A day's samples as one value in the database.
//!
//! The first byte is 0, or 1 for an hourly day. Each sample follows as LEB128 numbers: its place in the day, a
//! mask of which of its twelve values are not zero, and those values. They are the ten counts and, in an hourly
//! day only, the load each way in kbit/s.

use super::{Counts, HOUR, SAMPLE, Sample, merged};

/// The bytes of a sample at 1 kbit/s.
const KBIT: u64 = SAMPLE as u64 * 1000 / 8;

/// Packs the samples of the day that starts at `day`. An `hourly` day keeps exact counts by the hour, and still
/// each five minutes' load, so that its peak and percentile stay what they were.
pub fn pack(day: i64, samples: Vec<Sample>, hourly: bool) -> Vec<u8> {
    let by_hour = |Sample { start, counts, load }| {
        [
            Sample { start: start - start.rem_euclid(HOUR), counts, load: [0; 2] },
            Sample { start, load, counts: Counts::default() },
        ]
    };
    let samples = merged(if hourly { samples.into_iter().flat_map(by_hour).collect() } else { samples });
    let mut bytes = vec![hourly.into()];
    for Sample { start, counts, load } in samples {
        let load = load.map(|load| if hourly { load.saturating_add(KBIT / 2) / KBIT } else { 0 });
        let values = || counts.0.into_iter().chain(load);
        let mask = values().enumerate().fold(0, |mask, (index, value)| mask | u64::from(value != 0) << index);
        if mask != 0 {
            let place = ((start - day) / SAMPLE) as u64;
            [place, mask]
                .into_iter()
                .chain(values().filter(|value| *value != 0))
                .for_each(|n| put(&mut bytes, n));
        }
    }
    bytes
}

/// `None` if the bytes are damaged or of a later format.
pub fn unpack(day: i64, bytes: &[u8]) -> Option<Vec<Sample>> {
    let (&hourly @ (0 | 1), mut rest) = bytes.split_first()? else { return None };
    let mut samples = Vec::new();
    while !rest.is_empty() {
        let (place, mask) = (u16::try_from(take(&mut rest)?).ok()?, take(&mut rest)?);
        let mut values = [0; 12];
        for (_, value) in values.iter_mut().enumerate().filter(|(index, _)| mask >> index & 1 == 1) {
            *value = take(&mut rest)?;
        }
        let [counts @ .., load_in, load_out] = values;
        let mut sample = Sample::new(day + i64::from(place) * SAMPLE, Counts(counts));
        if hourly == 1 {
            sample.load = [load_in, load_out].map(|kbit| kbit.saturating_mul(KBIT));
        }
        samples.push(sample);
    }
    Some(samples)
}

fn put(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn take(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::DAY;

    /// A port at 25 Gbit/s all day, half of it IPv6, with a small flood.
    fn busy_day() -> Vec<Sample> {
        let (bytes, packets) = (468_750_000_000, 312_500_000);
        let counts = [bytes, bytes, packets, packets, bytes, bytes, packets, packets, 60_000_000, 1_000_000];
        (0..288)
            .map(|n| Sample::new(DAY + n * SAMPLE, Counts(counts.map(|count| count - n as u64 * 777))))
            .collect()
    }

    #[test]
    fn a_day_comes_back_as_it_was() {
        let mut samples = busy_day();
        samples[5] = Sample::new(samples[5].start, Counts([u64::MAX, 0, 1, 127, 128, 0, 0, 0, 0, 0]));
        let bytes = pack(DAY, samples.clone(), false);
        assert!(bytes.len() < 16_000, "{}", bytes.len());
        assert_eq!(unpack(DAY, &bytes), Some(samples));
        assert_eq!(unpack(DAY, &bytes[..bytes.len() - 1]), None);
    }

    #[test]
    fn an_hourly_day_keeps_its_totals_and_its_loads() {
        let (samples, bytes) = (busy_day(), pack(DAY, busy_day(), true));
        assert!(bytes.len() < 5000, "{}", bytes.len());
        let hourly = unpack(DAY, &bytes).unwrap();
        for (before, after) in samples.chunks(12).zip(hourly.chunks(12)) {
            assert_eq!(before.iter().map(|sample| sample.counts.0[4]).sum::<u64>(), after[0].counts.0[4]);
            assert!(before.iter().zip(after).all(|(old, new)| old.load[0].abs_diff(new.load[0]) <= KBIT / 2));
        }
        assert_eq!(pack(DAY, hourly, true), bytes);
    }
}
