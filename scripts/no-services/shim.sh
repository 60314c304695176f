#!/bin/sh
# Stands in for the programs through which a Debian package enables and starts its server. install.sh puts this folder
# first on the PATH of the packages' scripts, for its own run of apt alone, so there is nothing to undo afterwards.
set -eu
name=${0##*/}
PATH=${PATH#*:}

case $name in
  # These start, stop and restart services, and make a PostgreSQL cluster.
  invoke-rc.d | deb-systemd-invoke | pg_createcluster) ;;

  update-rc.d)
    # Where the service has links already, neither form changes them.
    if [ "${2:-}" = defaults ]; then exec update-rc.d "$1" defaults-disabled; fi
    exec update-rc.d "$@"
    ;;

  deb-systemd-helper)
    # `update-state` records a new unit without its links, so that later upgrades leave it disabled too.
    scope=--system
    if [ "$1" = --user ]; then scope=$1 && shift; fi
    if [ "$1" = enable ] && ! deb-systemd-helper "$scope" debian-installed "$2"; then
      shift
      exec deb-systemd-helper "$scope" update-state "$@"
    fi
    exec deb-systemd-helper "$scope" "$@"
    ;;
esac
