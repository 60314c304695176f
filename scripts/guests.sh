#!/usr/bin/env bash
# Prints the folder that has what the tests' virtual machines need, having made it from Debian 12's packages if it is
# missing or this script or a file of guest/ has changed. None of those packages is installed on this computer.
#
#   root/       a Debian system with the packages of guest/packages.txt; the tests run QEMU in it, through chroot
#   root.ext4   the same system, as a guest's disk
#   6.1/ 6.12/  each kernel's vmlinux and initrd
set -euo pipefail
cd "$(dirname "$0")/.."

# The guests run the `glacis` that was built here, so its C library must be no newer than theirs.
GUEST_GLIBC=2.36

fail() {
  echo "$*" >&2
  exit 1
}

# build FOLDER OWNER, as root.
build() {
  local folder=$1 owner=$2 root=$1/root packages
  rm -rf --one-file-system "$folder"
  mkdir -p "$folder"
  packages=$(grep -v '^#' scripts/guest/packages.txt | xargs)
  # The computer's proxy, and its rules for the dates of package lists, hold for this download too.
  apt-config dump | grep -E '^Acquire::(Check-|https?::Proxy)' >"$folder/apt.conf" || true

  # shellcheck disable=SC2016 # mmdebstrap gives each hook the new root as $1.
  mmdebstrap --quiet --mode=root --variant=apt --architectures=amd64 --include="$packages" \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
    --aptopt="$folder/apt.conf" --aptopt='Acquire::Retries "3"' --dpkgopt=force-unsafe-io \
    --customize-hook='copy-in scripts/guest /usr/local/lib' \
    --customize-hook='chroot "$1" /usr/local/lib/guest/customize.sh' \
    bookworm "$root" \
    'deb http://deb.debian.org/debian bookworm main' \
    'deb http://deb.debian.org/debian-security bookworm-security main'

  mv "$root"/boot/* "$folder"
  mke2fs -q -t ext4 -d "$root" "$folder/root.ext4" 2G >/dev/null
  # Whoever owns target/ must be able to delete it.
  chown -R "$owner" "$folder"
  chmod -R ug-s "$root"
}

if [ "${1:-}" = --build ]; then
  build "$2" "$3"
  exit
fi

[ "$(uname -m)" = x86_64 ] || fail "The guests need an x86-64 computer."
glibc=$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)
printf '%s\n' "$glibc" "$GUEST_GLIBC" | sort --version-sort --check=quiet ||
  fail "Programs that are built with this computer's glibc $glibc do not run in the guests, which have $GUEST_GLIBC."

folder=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}/guests")
inputs=$(sha256sum scripts/guests.sh scripts/guest/*)
if [ "$inputs" != "$(cat "$folder/inputs" 2>/dev/null)" ]; then
  echo "Making the guests' kernels and disk in $folder" >&2
  mkdir -p "${folder%/*}"
  # In a mount namespace of its own, an interrupted build leaves nothing mounted.
  command=(unshare --mount scripts/guests.sh --build "$folder" "$(stat --format %u:%g "${folder%/*}")")
  [ "$EUID" = 0 ] || command=(sudo "${command[@]}")
  "${command[@]}" >&2
  echo "$inputs" >"$folder/inputs"
fi
echo "$folder"
