#!/usr/bin/env bash
# with-postgres.sh COMMAND...
# Runs a command with GLACIS_TEST_POSTGRES naming a private PostgreSQL, which goes when the command ends.
# The server listens only on a Unix socket, which the lab's namespaces can reach and other users cannot.
set -euo pipefail

bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
[ -d "$bin" ] || bin=$(pg_config --bindir)
folder=$(mktemp -d /tmp/glacis-postgres-XXXXXX)

server=(env --chdir "$folder")
if [ "$EUID" = 0 ]; then
  # PostgreSQL refuses to run as root.
  chown postgres "$folder"
  server+=(setpriv --reuid postgres --regid postgres --clear-groups)
fi

stop() {
  "${server[@]}" "$bin/pg_ctl" stop --pgdata data --mode immediate >/dev/null 2>&1 || true
  rm -rf "$folder"
}
trap stop EXIT

"${server[@]}" "$bin/initdb" --pgdata data --username glacis --auth trust --encoding UTF8 --locale C \
  --no-sync >/dev/null
options="-c listen_addresses= -c unix_socket_directories=$folder -c max_connections=400 -c fsync=off"
"${server[@]}" "$bin/pg_ctl" start --pgdata data --log log --wait --options "$options" >/dev/null ||
  { cat "$folder/log" >&2; exit 1; }

GLACIS_TEST_POSTGRES="postgres://glacis@${folder//\//%2F}/postgres" "$@"
