#!/busybox sh
# shellcheck shell=sh
# A guest's first program. It mounts the disk, and the test's files at /mnt, and then runs the program that `next` names
# on the kernel's command line.
set -e
/busybox mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do /busybox insmod "$module"; done
/busybox mount -t ext4 /dev/vda /root
/busybox mount -t ext4 -o ro /dev/vdb /root/mnt
/busybox mount --move /dev /root/dev
exec /busybox switch_root /root "${next:?}"
