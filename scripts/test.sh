#!/usr/bin/env bash
# test.sh [FILTER...]
# Runs the tests, giving them root, PostgreSQL, the corpus and the guests. In CI, the lack of any is a failure.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -n "${GLACIS_TEST_POSTGRES:-}" ] || exec scripts/with-postgres.sh scripts/test.sh "$@"

do_without() {
  echo "$1" >&2
  [ -z "${CI:-}" ] || exit 1
}

# Most tests wait more than they compute.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(nproc) * 2))}
# Cargo shows the log of a test's daemon only if the test fails.
export GLACIS_LAB_LOG=1
cargo=(scripts/cargo.sh)
options=()

if [ "$EUID" = 0 ] || sudo true; then
  cargo+=(--run-as-root)
  options+=(--include-ignored)
  if guests=${GLACIS_TEST_GUESTS:-$(scripts/guests.sh)}; then
    export GLACIS_TEST_GUESTS=$guests
  else
    do_without "The guests could not be made: leaving out the tests that use them."
    options+=(--skip guests::)
  fi
else
  do_without "There is no root: leaving out the tests that are marked as ignored."
fi

if ! printf '%s\n' 6.18 "$(uname -r)" | sort --version-sort --check=quiet; then
  do_without "Linux before 6.18 cannot split a test frame's headers: leaving out the tests that need that."
  options+=(--skip split_in_two_buffers)
fi

if corpus=$(realpath --canonicalize-existing --quiet "${GLACIS_CORPUS:-}"); then
  export GLACIS_CORPUS=$corpus
else
  do_without "GLACIS_CORPUS names no folder: leaving out the tests that read sample files."
  options+=(--skip corpus)
fi

if python_tools=${GLACIS_TEST_PYTHON_TOOLS:-$(scripts/python-tools.sh)}; then
  export GLACIS_TEST_PYTHON_TOOLS=$python_tools
else
  do_without "The Python tools could not be installed: leaving out the tests that use them."
  options+=(--skip python_tools::)
fi

if last_release=${GLACIS_TEST_LAST_RELEASE:-$(scripts/last-release.sh)}; then
  export GLACIS_TEST_LAST_RELEASE=$last_release
else
  do_without "The last release could not be built: leaving out the tests that upgrade from it."
  options+=(--skip last_release)
fi

cargo+=(test --locked --workspace --no-fail-fast)
[ $# = 0 ] || exec "${cargo[@]}" -- "${options[@]}" "$@"

# The flood drills need the computer to themselves, and each guest needs a core.
status=0
"${cargo[@]}" -- "${options[@]}" --skip floods:: --skip guests:: || status=$?
RUST_TEST_THREADS=$(nproc) "${cargo[@]}" --test e2e -- "${options[@]}" guests:: || status=$?
"${cargo[@]}" --tests -- "${options[@]}" floods:: || status=$?
exit "$status"
