#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It ends by serving a shell to the test, which is the only other host on its network.
set -eu

/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
ip link set lo up
ip address add 10.77.0.2/24 dev eth0
ip link set eth0 up

mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mount -t devtmpfs dev /host/dev
mount -t tmpfs run /host/run
mount -t tmpfs var /host/var
mkdir -p /host/var/lib/nfs /host/var/tmp
printf '127.0.0.1 localhost nfs.test\n10.77.0.3 smb.test\n' >/host/run/hosts
mount -o bind /host/run/hosts /host/etc/hosts

export PATH=/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/var/tmp
exec switch_root /host /usr/bin/socat TCP-LISTEN:7000,fork EXEC:/bin/sh
