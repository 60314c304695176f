#!/usr/bin/env bash
# Prints the path of Schemathesis, having installed the versions of schemathesis.txt in a virtual environment.
set -euo pipefail
cd "$(dirname "$0")/.."

environment=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}/schemathesis")
if ! cmp --silent scripts/schemathesis.txt "$environment/installed.txt"; then
  python3 -m venv --clear "$environment" >&2
  "$environment/bin/pip" install --quiet --disable-pip-version-check --requirement scripts/schemathesis.txt >&2
  cp scripts/schemathesis.txt "$environment/installed.txt"
fi
echo "$environment/bin/schemathesis"
