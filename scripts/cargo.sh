#!/usr/bin/env bash
# cargo.sh [--run-as-root] ARGUMENT...
# Cargo, building as whoever has Rust, even under sudo. With --run-as-root, tests and benchmarks get root.
set -euo pipefail

cargo=(cargo)
builder=$EUID
if ! command -v cargo >/dev/null; then
  if [ -z "${SUDO_USER:-}" ]; then
    echo "cargo is not on the PATH: install Rust from https://rustup.rs" >&2
    exit 1
  fi
  home=$(getent passwd "$SUDO_USER" | cut -d: -f6)
  cargo=(runuser --user "$SUDO_USER" -- env "HOME=$home" "PATH=$home/.cargo/bin:$PATH" cargo)
  builder=$(id -u "$SUDO_USER")
fi

if [ "${1:-}" = --run-as-root ]; then
  shift
  [ "$builder" = 0 ] || cargo+=(--config 'target."cfg(all())".runner = ["sudo", "--preserve-env"]')
fi
exec "${cargo[@]}" "$@"
