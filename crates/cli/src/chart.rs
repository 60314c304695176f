//! Amounts and bar charts for a terminal.

const COLUMNS: usize = 64;
const ROWS: u128 = 6;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// An amount with an SI prefix, as in `1.50 GB`.
pub(super) fn scaled(amount: u64, unit: &str) -> String {
    match amount.checked_ilog10().unwrap_or(0) / 3 {
        0 => format!("{amount} {unit}"),
        power => {
            let prefix = ['k', 'M', 'G', 'T', 'P', 'E'][power as usize - 1];
            format!("{:.2} {prefix}{unit}", amount as f64 / 1000_f64.powi(power as i32))
        }
    }
}

/// Where values share a column it shows the highest, so that no burst vanishes.
pub(super) fn chart(values: &[u64], unit: &str) -> String {
    let highest = |column: usize| {
        let first = column * values.len() / COLUMNS;
        let end = ((column + 1) * values.len() / COLUMNS).max(first + 1);
        values.get(first..end).and_then(|values| values.iter().copied().max()).unwrap_or(0)
    };
    let top = values.iter().copied().max().unwrap_or(0);
    let heights: Vec<u128> = (0..COLUMNS)
        .map(|column| (u128::from(highest(column)) * ROWS * 8).div_ceil(top.max(1).into()))
        .collect();
    let mut text = String::new();
    for row in (0..ROWS).rev() {
        let label = if row == ROWS - 1 { scaled(top, unit) } else { String::new() };
        let bars: String =
            heights.iter().map(|height| EIGHTHS[height.saturating_sub(row * 8).min(8) as usize]).collect();
        text += &format!("{label:>13} │{}\n", bars.trim_end());
    }
    text + &format!("{:>13} └{}\n", 0, "─".repeat(COLUMNS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_burst_among_thousands_of_values_shows() {
        let mut values = vec![1; 8928];
        values[8927] = 1_500_000_000;
        let text = chart(&values, "bit/s");
        let lines: Vec<&str> = text.lines().collect();
        assert_eq!(lines[0], format!("  1.50 Gbit/s │{}█", " ".repeat(63)));
        assert!(lines[5].ends_with(&format!("│{}█", "▁".repeat(63))));
        assert!(chart(&[], "B").starts_with("          0 B │\n"));
    }
}
