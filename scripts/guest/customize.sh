#!/bin/bash
# Runs in the guests' new root file system. Adds both kernels' modules, and leaves each kernel and its initrd in /boot.
set -euo pipefail
here=$(dirname "$0")

# Prints the kernel that a bzImage holds, which boots seconds sooner than if the guest had to decompress it.
# The offsets are those of the kernel's Documentation/arch/x86/boot.rst.
decompress_kernel() {
  local sectors offset length payload=$1.payload
  sectors=$(od -An -tu1 -j $((0x1f1)) -N 1 "$1")
  read -r offset length < <(od -An -tu4 -j $((0x248)) -N 8 "$1")
  # The last four bytes are the size, and no part of the compressed stream.
  dd if="$1" of="$payload" bs=1M iflag=skip_bytes,count_bytes skip=$(((sectors + 1) * 512 + offset)) \
    count=$((length - 4)) status=none
  # It reads xz too.
  zstd --decompress --stdout "$payload"
}

# add_kernel SERIES METAPACKAGE
add_kernel() {
  local boot=/boot/$1 work package release module
  work=$(mktemp -d)
  package=$(apt-cache depends "$2" | awk '$1 == "Depends:" { print $2; exit }')
  release=${package#linux-image-}
  (cd "$work" && apt-get -qq -o APT::Sandbox::User=root download "$package")
  # Most of a kernel's package is drivers for hardware that no guest has.
  dpkg-deb --fsys-tarfile "$work"/*.deb | tar -x -C "$work" --exclude=sound --exclude=gpu --exclude=media \
    --exclude=wireless --exclude=infiniband --exclude=scsi --exclude=usb --exclude=iio --exclude=staging
  mkdir -p "$boot" /lib/modules "$work/initrd"/{dev,modules,root}
  decompress_kernel "$work/boot/vmlinuz-$release" >"$boot/vmlinux"
  mv "$(find "$work" -type d -path "*/lib/modules/$release")" /lib/modules/
  depmod "$release"

  # The initrd has the modules that reach the disk, numbered in the order in which they load.
  local count=10
  for module in $(modprobe --set-version "$release" --show-depends --all virtio_pci virtio_blk crc32c_generic ext4 |
    awk '$1 == "insmod" && !seen[$2]++ && $2 !~ /crc32c-intel/ { print $2 }'); do
    count=$((count + 1))
    case $module in
      *.xz) busybox xzcat "$module" ;;
      *) cat "$module" ;;
    esac >"$work/initrd/modules/$count.ko"
  done
  cp /bin/busybox "$work/initrd/"
  cp "$here/initrd.sh" "$work/initrd/init"
  (cd "$work/initrd" && find . | busybox cpio -o -H newc 2>/dev/null) >"$boot/initrd"
  rm -rf "$work"
}

add_kernel 6.1 linux-image-amd64
add_kernel 6.12 linux-image-6.12-amd64

cp "$here/shell.service" /etc/systemd/system/
systemctl --quiet enable shell.service
# A test starts these itself, or has no use for them.
systemctl --quiet disable bird.service frr.service
systemctl --quiet mask getty.target timers.target
touch /etc/cloud/cloud-init.disabled
echo guest >/etc/hostname
echo '127.0.0.1 localhost guest' >/etc/hosts
: >/etc/resolv.conf
