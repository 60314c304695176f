# shellcheck shell=bash
# Gives a guest's apt three packages, each with a server and the script that debhelper would write for it.

# package NAME [FIELD]
package() {
  local root=/tmp/$1
  mkdir -p "$root"/{DEBIAN,etc/init.d,lib/systemd/system}
  printf '%s\n' "Package: $1" 'Version: 1' 'Architecture: all' 'Maintainer: lab' 'Description: a server' "${@:2}" \
    >"$root/DEBIAN/control"
  printf '%s\n' '[Service]' 'ExecStart=/bin/sleep infinity' '[Install]' 'WantedBy=multi-user.target' \
    >"$root/lib/systemd/system/$1.service"
  printf '%s\n' '#!/bin/sh' '### BEGIN INIT INFO' "# Provides: $1" '# Default-Start: 2 3 4 5' '# Default-Stop: 0 1 6' \
    '### END INIT INFO' >"$root/etc/init.d/$1"
  cat >"$root/DEBIAN/postinst" <<POSTINST
#!/bin/sh
set -e
[ -n "\$2" ] || pg_createcluster $1
update-rc.d $1 defaults
if deb-systemd-helper --quiet was-enabled $1.service; then
  deb-systemd-helper enable $1.service
else
  deb-systemd-helper update-state $1.service
fi
invoke-rc.d $1 start
deb-systemd-invoke start $1.service
POSTINST
  chmod +x "$root/DEBIAN/postinst" "$root/etc/init.d/$1"
  dpkg-deb --build "$root" "/srv/$1.deb"
  {
    cat "$root/DEBIAN/control"
    printf '%s\n' "Filename: ./$1.deb" "Size: $(stat --format %s "/srv/$1.deb")" \
      "SHA256: $(sha256sum "/srv/$1.deb" | cut -d' ' -f1)" ''
  } >>/srv/Packages
}

# PostgreSQL's package runs a program of this name to make its first cluster.
# shellcheck disable=SC2016
printf '%s\n' '#!/bin/sh' 'echo made >"/run/$1.cluster"' >/usr/bin/pg_createcluster
chmod +x /usr/bin/pg_createcluster

package theirs
package ours
package rival 'Conflicts: theirs'
echo 'deb [trusted=yes] file:/srv ./' >/etc/apt/sources.list
apt-get -qq update
