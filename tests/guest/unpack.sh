#!/usr/bin/env bash
# unpack.sh DIR
# Unpacks Debian's QEMU, kernel and file servers into DIR, once. Installing them would start services and change how
# this machine boots. DIR/usr is meant to be laid over /usr, and lacks what the machine has already.
set -euo pipefail

dir=$1
packages=(qemu-system-x86 samba nfs-kernel-server kmod socat)

mkdir -p "$(dirname "$dir")"
exec 9>"$dir.lock"
flock 9
if cmp -s "$0" "$dir/made-by"; then exit; fi

command -v apt-get >/dev/null || { echo "The guest is made of Debian's packages, and needs apt-get" >&2; exit 1; }
kernel=$(apt-cache depends linux-image-amd64 2>/dev/null | awk '$1 == "Depends:" { print $2; exit }') || true
[[ $kernel ]] || { echo "apt does not know linux-image-amd64: run apt-get update, on Debian for amd64" >&2; exit 1; }

rm -rf "$dir"
mkdir -p "$dir"/debs/partial "$dir"/usr/{bin,lib,sbin}
for merged in bin lib sbin; do ln -s "usr/$merged" "$dir/$merged"; done
apt-get install --download-only --yes --quiet=2 --no-install-recommends \
  -o Debug::NoLocking=1 -o Dir::Cache::archives="$dir/debs" "${packages[@]}"
(cd "$dir/debs" && apt-get download --quiet=2 "$kernel")
for deb in "$dir"/debs/*.deb; do
  dpkg-deb --fsys-tarfile "$deb" |
    tar --extract --keep-directory-symlink --directory "$dir" --exclude '*/kernel/sound' --exclude '*/drivers/gpu'
done
rm -r "$dir/debs"

ln -s "$dir"/boot/vmlinuz-* "$dir/vmlinuz"
ln -s "$(PATH=$dir/usr/bin:$PATH command -v kmod)" "$dir/depmod"
"$dir/depmod" --basedir "$dir" "${kernel#linux-image-}"
cp "$0" "$dir/made-by"
