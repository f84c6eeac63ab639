#!/usr/bin/env bash
# dist.sh BINARY FOLDER
# Packs a release: an archive of the binary and the manual, the chart, and their checksums. One commit and one binary
# always give the same archive.
set -euo pipefail

(($# == 2)) || { echo "usage: $0 BINARY FOLDER" >&2; exit 2; }
binary=$1 out=$2 root=$(dirname "${BASH_SOURCE[0]}")/..
# shellcheck source=/dev/null
source "$root/deploy/helm.sh"

read -r _ version < <("$binary" --version)
for field in version appVersion; do
  grep -qxF "$field: $version" "$root/deploy/chart/Chart.yaml" ||
    { echo "The binary is $version, but the chart's $field is not" >&2; exit 1; }
done
case $(uname -m) in
x86_64) arch=amd64 ;;
aarch64) arch=arm64 ;;
*) echo "Hawser is released for amd64 and arm64, not $(uname -m)" >&2; exit 1 ;;
esac

name=hawser-$version-linux-$arch
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage/$name" "$out"
install --mode=0755 "$binary" "$stage/$name/hawser"
ln -s hawser "$stage/$name/kubectl-hawser"
cp -R "$root"/{LICENSE,README.md,CONTRIBUTING.md,docs,deploy} "$stage/$name"
tar --create --directory "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX \
  --mtime="@${SOURCE_DATE_EPOCH:-$(git -C "$root" log -1 --format=%ct 2>/dev/null || date +%s)}" "$name" |
  gzip --no-name >"$out/$name.tar.gz"
run_helm package "$root/deploy/chart" --destination "$out" >/dev/null

cd "$out"
sha256sum "$name.tar.gz" "hawser-$version.tgz" | tee SHA256SUMS
