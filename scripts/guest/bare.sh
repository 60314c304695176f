#!/bin/bash
# Process 1 of a guest that has no need of systemd.
set -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /tmp
hostname -F /etc/hostname
exec "$(dirname "$0")/shell.sh"
