//! `all_reduce_perf` from nccl-tests.

use std::collections::{BTreeMap, BTreeSet};

use super::{Found, Unusable, launcher, lines};
use crate::{
    facts::{AllReduce, Evidence, Gpu, MAX_GPUS},
    words,
};

pub(super) const KIND: &str = "the output of nccl-tests";
const REDUCTIONS: [&str; 6] = ["sum", "prod", "max", "min", "avg", "mulsum"];

pub(super) fn read(text: &str) -> Found {
    let mut runs = vec![Run::default()];
    for (_, line) in lines(text) {
        let words = launcher::nccl_words(line);
        if words.starts_with(&["#", "nThread"]) && runs.last().is_some_and(|run| run.largest.is_some()) {
            runs.push(Run::default());
        }
        if let Some(run) = runs.last_mut() {
            run.add(&words);
            run.note_crash(line);
        }
    }
    let (mut found, mut refusal) = (None::<Evidence>, None);
    for run in runs.iter().filter(|run| run.has_root.is_some() || run.crash.is_some()) {
        match run.result() {
            Ok(result) => {
                let evidence =
                    found.get_or_insert_with(|| Evidence { gpus: run.gpus(), ..Evidence::default() });
                evidence.all_reduce.push(result);
            }
            Err(error) => refusal = Some(error),
        }
    }
    refusal.filter(|_| found.is_none()).map_or(Ok(found), Err)
}

#[derive(Default)]
struct Run<'a> {
    /// Known once the table's header has been seen.
    has_root: Option<bool>,
    ranks: BTreeSet<u32>,
    hosts: BTreeSet<&'a str>,
    devices: BTreeMap<u32, String>,
    largest: Option<Row>,
    wrong_results: bool,
    crash: Option<String>,
}

struct Row {
    bytes: u64,
    /// It has a reduction and no root.
    reduces_everywhere: bool,
    algbw: f64,
    busbw: f64,
    wrong: bool,
}

impl<'a> Run<'a> {
    fn add(&mut self, words: &[&'a str]) {
        match words {
            ["#", "Rank", rank, rest @ ..] => {
                self.ranks.extend(rank.parse::<u32>());
                let at = rest.iter().position(|word| *word == "on").unwrap_or(rest.len());
                if let ["on", host, "device", index, name @ ..] = &rest[at..] {
                    self.hosts.insert(host);
                    let index = index.parse().ok().filter(|&index| index < MAX_GPUS && !name.is_empty());
                    self.devices.extend(index.map(|index| (index, name.join(" "))));
                }
            }
            ["#", "Out", "of", "bounds", .., verdict] => self.wrong_results |= *verdict == "FAILED",
            ["#", "size", rest @ ..] if rest.contains(&"busbw") => {
                self.has_root = Some(rest.contains(&"root"))
            }
            _ => {
                let Some(row) = self.has_root.and_then(|has_root| Row::parse(words, has_root)) else {
                    return;
                };
                self.wrong_results |= row.wrong;
                if self.largest.as_ref().is_none_or(|largest| row.bytes >= largest.bytes) {
                    self.largest = Some(row);
                }
            }
        }
    }

    /// Such a line reads `node1: Test CUDA failure common.cu:1005 'the error'`. The first one has the cause.
    fn note_crash(&mut self, line: &str) {
        let rest = ["Test CUDA failure", "Test NCCL failure", "Test timeout"]
            .iter()
            .find_map(|words| line.find(words));
        if let (Some(at), None) = (rest, &self.crash) {
            self.crash = Some(words::clip(&line[at..].replace('\t', " ")));
        }
    }

    fn gpus(&self) -> Vec<Gpu> {
        self.devices
            .iter()
            .map(|(&index, name)| Gpu { name: Some(name.clone()), ..Gpu::new(index) })
            .collect()
    }

    fn result(&self) -> Result<AllReduce, Unusable> {
        let refuse = |reason: &str| Err(Unusable::WrongKind { kind: KIND, reason: reason.to_owned() });
        let Some(row) = &self.largest else {
            // A run that cannot start, as for lack of memory, has measured nothing.
            let reason = self
                .crash
                .as_ref()
                .map_or("its table has no rows".into(), |crash| format!("it did not start: {crash}"));
            return Err(Unusable::Malformed { kind: KIND, reason });
        };
        if self.hosts.len() > 1 {
            return refuse(
                "run across several hosts, so it measures the network; run it on this machine alone",
            );
        }
        // The highest rank counts them even when a poster has cut the list short.
        let listed = self.ranks.last().map(|last| last.saturating_add(1));
        // busbw is algbw × 2(n−1)/n for an all-reduce. It is less for a reduce-scatter and a sendrecv, whose
        // rows look the same.
        let expected = 2.0 - 2.0 / f64::from(listed.unwrap_or(2));
        let ratio = Some(row.busbw / row.algbw).filter(|_| row.algbw >= 1.0);
        if self.ranks.len() == 1 {
            return refuse("run on one GPU, so it crosses no link; run it with -g and the number of GPUs");
        }
        if !row.reduces_everywhere || ratio.is_some_and(|ratio| ratio < 0.98 * expected) {
            return refuse("for a collective other than all-reduce, such as alltoall; run all_reduce_perf");
        }
        let inferred = ratio.filter(|ratio| *ratio < 1.99).map(|ratio| (2.0 / (2.0 - ratio)).round() as u32);
        let ranks = listed.or(inferred);
        Ok(AllReduce {
            ranks,
            bytes: row.bytes,
            busbw_gbs: row.busbw,
            wrong_results: self.wrong_results,
            crash: self.crash.clone(),
        })
    }
}

impl Row {
    /// `size count type [redop] [root]`, then `time algbw busbw wrong` out of place and again in place.
    fn parse(words: &[&str], has_root: bool) -> Option<Self> {
        let [bytes, count, _type, rest @ ..] = words else { return None };
        count.parse::<u64>().ok()?;
        let redop = rest.first().filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic()));
        let (root, rest) = rest[usize::from(redop.is_some())..].split_at_checked(usize::from(has_root))?;
        let [_, algbw, busbw, wrong, _, _, _, wrong_in_place, ..] = rest else { return None };
        let rate = |word: &str| word.parse::<f64>().ok().filter(|rate| (0.0..1e6).contains(rate));
        Some(Self {
            bytes: bytes.parse().ok()?,
            reduces_everywhere: redop.is_some_and(|op| REDUCTIONS.contains(op))
                && root.iter().all(|root| *root == "-1"),
            algbw: rate(algbw)?,
            busbw: rate(busbw)?,
            // Older versions print the largest rounding error here, as a float.
            wrong: [wrong, wrong_in_place]
                .iter()
                .any(|word| word.parse::<u64>().is_ok_and(|count| count > 0)),
        })
    }
}
