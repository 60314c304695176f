#!/usr/bin/env bash
# package.sh BINARIES OUTPUT
# Makes the Debian packages glacis and glacis-attest, in the folder OUTPUT, of the programs in the folder BINARIES.
set -euo pipefail
umask 022

[ $# = 2 ] || { echo "usage: $0 BINARIES OUTPUT" >&2; exit 2; }
binaries=$(realpath "$1")
mkdir -p "$2"
output=$(realpath "$2")
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# put FOLDER FILE...: copies files into the package that is being made.
put() {
  install -D --mode 644 --target-directory "$root/$1" "${@:2}"
}

# capture FILE COMMAND...: likewise for what a command prints.
capture() {
  "${@:2}" | install -D --mode 644 /dev/stdin "$root/$1"
}

begin() {
  name=$1 root=$work/$1
  local program=$binaries/$name manual=$root/usr/share/man/man1 script
  install -D --strip "$program" "$root/usr/bin/$name"
  mkdir -p "$manual"
  "$program" manual --dir "$manual" >/dev/null
  gzip --best --no-name "$manual"/*
  capture "usr/share/bash-completion/completions/$name" "$program" completions bash
  capture "usr/share/zsh/vendor-completions/_$name" "$program" completions zsh
  capture "usr/share/fish/vendor_completions.d/$name.fish" "$program" completions fish
  capture "usr/share/doc/$name/copyright" cat ../LICENSE-*
  for script in postinst prerm; do
    install -D "debian/$name.$script.sh" "$root/DEBIAN/$script"
  done
}

finish() {
  local version libraries others
  version=$("$root/usr/bin/$name" --version | cut -d' ' -f2)
  # dpkg-shlibdeps wants a source package around it.
  install -D /dev/null "$work/debian/control"
  libraries=$(cd "$work" && dpkg-shlibdeps -O "$name/usr/bin/$name")
  others=$(sed -n 's/^Depends: /, /p' "debian/$name.control")
  (cd "$root" && find usr lib -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
  cat >"$root/DEBIAN/control" <<CONTROL
Package: $name
Version: ${version/-/\~}
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEBFULLNAME:-Glacis} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du --summarize --block-size=1K "$root" | cut -f1)
Priority: optional
Depends: ${libraries#*=}$others
$(grep -v '^Depends: ' "debian/$name.control")
CONTROL
  dpkg-deb --root-owner-group -Zgzip -z"${GZIP_LEVEL:-9}" --build "$root" "$output"
}

begin glacis
put lib/systemd/system systemd/glacis-{api,dns,filter}.service
capture usr/lib/sysusers.d/glacis.conf cat debian/glacis.sysusers
put usr/share/doc/glacis/docs ../docs/*
put usr/share/doc/glacis/config ../config/*
for folder in ansible examples/* prometheus grafana; do
  put "usr/share/glacis/$folder" "$folder"/*
done
rm "$root/usr/share/glacis/prometheus/alerts.test.yml"
mkdir -p "$root/etc/glacis"
finish

begin glacis-attest
put lib/systemd/system systemd/glacis-attest.{service,timer}
finish
