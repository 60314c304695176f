//! The server's look-ups against a plain list of names.

use std::{cell::RefCell, collections::BTreeMap};

use glacis_wire::feed::Entry;
use hickory_proto::rr::RecordType::PTR;
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::rig::{Rig, ptr, reverse, site};

pub(crate) fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(53),
        failure_persistence: None,
        ..Config::default()
    })
}

/// Few enough addresses that they often share ancestors.
fn address() -> impl Strategy<Value = String> {
    let group = || prop::sample::select(vec!["0", "f000", "ffff"]);
    (group(), group(), group()).prop_map(|(a, b, c)| format!("2001:db8:{a}:0:{b}::{c}"))
}

#[test]
fn ipv6_answers_agree_with_a_scan() {
    let rig = RefCell::new(Rig::new());
    let cases = (vec((address(), any::<bool>()), 0..20), vec((address(), 0..24usize, any::<bool>()), 20));
    let outcome = runner(50).run(&cases, |(changes, questions)| {
        let (mut rig, mut names) = (rig.borrow_mut(), BTreeMap::new());
        rig.apply(true, site(), []);
        for (index, (address, set)) in changes.iter().enumerate() {
            let target = format!("host{index}.example");
            let entry = ptr(address, &target);
            if *set {
                rig.apply(false, [entry], []);
                names.insert(reverse(address), target);
            } else {
                rig.apply(false, [], [entry.key()]);
                names.remove(&reverse(address));
            }
        }
        for (address, stripped, whole) in questions {
            let name = &reverse(&address)[if whole { 0 } else { 2 * stripped }..];
            let expected = match names.get(name) {
                Some(target) => format!("{target}."),
                None if names.keys().any(|set| set.ends_with(name)) => "NODATA".to_owned(),
                None => "NXDOMAIN".to_owned(),
            };
            let answer = rig.ask(name, PTR);
            prop_assert!(answer.starts_with(&expected), "{name}: {answer}, not {expected}");
        }
        Ok(())
    });
    outcome.unwrap();
}
