#!/usr/bin/env bash
# fuzz.sh SECONDS TARGET... | fuzz.sh --replay TARGET FILE
# Runs each fuzz target for so long, or one target on one input. docs/lab.md describes them.
set -euo pipefail
cd "$(dirname "$0")/.."

# With --target, build scripts and macros are built without the counters that guide the fuzzer.
host=$(scripts/cargo.sh --version --verbose | sed -n 's/^host: //p')
flags='-Cpasses=sancov-module'
for option in level=4 inline-8bit-counters pc-table trace-compares; do
  flags+=" -Cllvm-args=-sanitizer-coverage-$option"
done
RUSTFLAGS=$flags scripts/cargo.sh build --locked --profile fuzz --target "$host" --package glacis-fuzz --features libfuzzer
root=${CARGO_TARGET_DIR:-target}
fuzzer=$root/$host/fuzz/glacis-fuzz

[ "$1" != --replay ] || GLACIS_FUZZ_TARGET=$2 exec "$fuzzer" "$3"

for target in "${@:2}"; do
  corpus=$root/fuzzing/$target
  mkdir -p "$corpus"
  GLACIS_FUZZ_TARGET=$target GLACIS_FUZZ_SEEDS=$corpus "$fuzzer" "$corpus" -artifact_prefix="$corpus-" \
    -max_total_time="$1" -max_len=6000 -timeout=60 -print_funcs=0 -print_final_stats=1
done
