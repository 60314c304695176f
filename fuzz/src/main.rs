//! libFuzzer's entry point. `scripts/fuzz.sh` builds and runs it.

#![no_main]

libfuzzer_sys::fuzz_target!(init: glacis_fuzz::write_seeds(), |input: &[u8]| glacis_fuzz::run(input));
