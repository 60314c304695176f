#!/bin/sh
set -e
[ "$1" = remove ] || exit 0
if [ -d /run/systemd/system ]; then
  systemctl disable --now glacis-api.service glacis-dns.service glacis-filter.service
fi
if [ -d /sys/fs/bpf/glacis ]; then
  echo "The filter stays in the kernel, with its last state, until a reboot or: rm -r /sys/fs/bpf/glacis" >&2
fi
