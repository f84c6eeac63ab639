#!/usr/bin/env bash
# boot.sh KERNEL SCRATCH
# Boots a guest on the network device tap0. Its root is this machine's, read-only, so it runs the same programs.
set -euo pipefail

kernel=$(realpath "$1") initramfs=$2/initramfs

mkdir -p "$initramfs"/{bin,modules,host}
cp "$(command -v busybox)" "$initramfs/bin"
install "$(dirname "$0")/init.sh" "$initramfs/init"
modprobe --set-version "${kernel##*/vmlinuz-}" --show-depends --all virtio_pci virtio_net 9pnet_virtio 9p |
  awk '$1 == "insmod" && !seen[$2]++ { printf "%s %02d.ko\n", $2, NR }' |
  while read -r module name; do cp "$module" "$initramfs/modules/$name"; done
(cd "$initramfs" && find . | busybox cpio -o -H newc) >"$initramfs.cpio"

exec qemu-system-x86_64 -accel tcg -m 1536 -nodefaults -display none -serial stdio -no-reboot \
  -kernel "$kernel" -initrd "$initramfs.cpio" -append 'console=ttyS0 loglevel=4 panic=-1 mitigations=off' \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
  -netdev tap,id=tap,ifname=tap0,script=no,downscript=no -device virtio-net-pci,netdev=tap,romfile=
