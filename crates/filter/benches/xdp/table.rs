//! Prints the timings as they come, and keeps the misses.

use crate::measure::Timing;

#[derive(Default)]
pub(crate) struct Table {
    title: String,
    pub rows: usize,
    pub misses: Vec<String>,
}

impl Table {
    pub(crate) fn begin(&mut self, title: String) {
        println!("\n## {title}\n");
        println!("| Path | Family | Empty, ns | xdp-filter, ns | Glacis, ns | Ratio | Target | |");
        println!("|---|---|--:|--:|--:|--:|--:|---|");
        self.title = title;
    }

    /// `target` is the most that the ratio to xdp-filter may be.
    pub(crate) fn row(&mut self, path: &str, v6: bool, timing: Timing, target: Option<f64>) {
        let Timing { empty, xdp_filter, glacis, strayed } = timing;
        let (family, ratio) = (if v6 { "IPv6" } else { "IPv4" }, f64::from(glacis) / f64::from(xdp_filter));
        let miss = match strayed {
            Some(counted) => Some(("WRONG PATH", counted)),
            None => target
                .filter(|most| ratio > *most)
                .map(|most| ("MISSED", format!("{ratio:.3} is over {most}"))),
        };
        let target = target.map_or(String::new(), |most| format!("{most:.2}"));
        let mark = miss.as_ref().map_or("", |(mark, _)| mark);
        println!(
            "| {path} | {family} | {empty} | {xdp_filter} | {glacis} | {ratio:.2} | {target} | {mark} |"
        );
        self.rows += 1;
        self.misses
            .extend(miss.map(|(mark, why)| format!("{mark}: {}; {path}; {family}: {why}", self.title)));
    }
}
