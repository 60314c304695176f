#!/usr/bin/env bash
# install.sh GROUP...
# Installs what is missing of these groups of packages.txt. The group `ebpf` is the kernel program's toolchain,
# and `console` the tools that check and test the console. It enables and starts no server, and removes no package.
set -euo pipefail
cd "$(dirname "$0")"

# Later versions need a system LLVM; this one uses rustc's.
BPF_LINKER=0.10.4

fail() {
  echo "$*" >&2
  exit 1
}

as_root() {
  if [ "$EUID" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
  local group packages package missing=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu: install the groups '$*' of scripts/packages.txt yourself." >&2
    return
  fi
  while read -r group packages; do
    [[ " $* " == *" $group "* ]] || continue
    for package in $packages; do
      [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
  done <packages.txt
  [ ${#missing[@]} -gt 0 ] || return 0

  [ "$EUID" = 0 ] || command -v sudo >/dev/null || fail "As root, run: apt-get install ${missing[*]}"
  echo "Installing ${missing[*]}"
  # Ubuntu's needrestart would restart the servers that are running.
  local apt=(env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get -qq -o DPkg::Lock::Timeout=300)
  # One broken source fails the update, and the others may still have the packages.
  as_root "${apt[@]}" update || true
  as_root "${apt[@]}" install --yes --no-install-recommends --no-remove \
    -o "DPkg::Path=$PWD/no-services:/usr/sbin:/usr/bin:/sbin:/bin" "${missing[@]}"
}

install_rust_source() {
  local rustlib version prefix
  rustlib=$(rustc --print sysroot)/lib/rustlib
  [ ! -d "$rustlib/src/rust/library/core" ] || return 0
  if timeout 120 rustup component add rust-src; then return; fi

  command -v micromamba >/dev/null || fail "The kernel program needs rust-src: rustup component add rust-src"
  version=$(rustc --version | cut -d' ' -f2)
  prefix=$(mktemp -d)
  micromamba create --quiet --yes --prefix "$prefix/env" --channel conda-forge --no-deps "rust-src=$version"
  cp -RL "$prefix/env/lib/rustlib/src" "$rustlib/"
  rm -rf "$prefix"
}

install_bpf_linker() {
  [ "$(bpf-linker --version 2>/dev/null)" != "bpf-linker $BPF_LINKER" ] || return 0
  cargo install --locked --force "bpf-linker@$BPF_LINKER"
}

install_console_tools() {
  # Node may have come from elsewhere than the system's packages.
  command -v npm >/dev/null || install_packages node
  # npm writes this file last.
  [ ../console/node_modules/.package-lock.json -nt ../console/package-lock.json ] ||
    (cd ../console && npm ci --no-audit --no-fund)
}

install_packages "$@"
if [[ " $* " == *" console "* ]]; then install_console_tools; fi
if [[ " $* " == *" ebpf "* ]]; then
  install_rust_source
  install_bpf_linker
fi
