#!/bin/sh
# Nothing is enabled: which roles a host has is the operator's choice. An upgrade restarts those that run.
set -e
[ "$1" = configure ] || exit 0
systemd-sysusers glacis.conf
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart glacis-api.service glacis-dns.service glacis-filter.service
fi
