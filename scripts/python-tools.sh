#!/usr/bin/env bash
# Installs the tools of python-tools.txt in a virtual environment, and prints the folder that has their programs.
set -euo pipefail
cd "$(dirname "$0")/.."

environment=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}/python-tools")
if ! cmp --silent scripts/python-tools.txt "$environment/installed.txt"; then
  python3 -m venv --clear "$environment" >&2
  "$environment/bin/pip" install --quiet --disable-pip-version-check --requirement scripts/python-tools.txt >&2
  cp scripts/python-tools.txt "$environment/installed.txt"
fi
echo "$environment/bin"
