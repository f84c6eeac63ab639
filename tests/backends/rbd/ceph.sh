#!/bin/bash
# A Ceph cluster of one monitor and one in-memory OSD, with the pool `rbd`.
#
#   ceph.sh up DIR PORT [ADDRESS]   listens on PORT and the 19 ports after it, by default on 127.0.0.1
#   ceph.sh manager DIR             adds a manager, which runs background tasks
#   ceph.sh down DIR
#
# DIR gets ceph.conf (for the administrator), config.json (ceph-csi's, with the cluster ID `test`) and user.key
# (the key of the user `hawser`, who has `profile rbd`).
set -euo pipefail

mkdir -p "$2"
dir=$(realpath "$2")
export CEPH_CONF=$dir/ceph.conf

configure() {
    local address=$1 port=$2 fsid=$3
    cat >"$CEPH_CONF" <<END
[global]
fsid = $fsid
mon host = v1:$address:$port
public addr = $address
cluster addr = $address
ms bind port min = $((port + 1))
ms bind port max = $((port + 19))
keyring = $dir/keyring
run dir = $dir
crash dir = $dir
log file = $dir/\$name.log
mon cluster log file = $dir/cluster.log
admin socket =
auth allow insecure global id reclaim = false
mon allow pool delete = true
mon allow pool size one = true
mon data avail crit = 1
mgr initial modules = rbd_support
osd crush chooseleaf type = 0
osd pool default pg autoscale mode = off
osd pool default size = 1
paxos propose interval = 0.05
[mon]
mon data = $dir/mon
pid file = $dir/mon.pid
public addr = v1:$address:$port
[mgr]
mgr data = $dir/mgr
pid file = $dir/mgr.pid
[osd]
osd data = $dir/osd
pid file = $dir/osd.pid
osd objectstore = memstore
memstore device bytes = 2147483648
osd class load list = *
osd class default list = *
END
    echo "[{\"clusterID\": \"test\", \"monitors\": [\"v1:$address:$port\"]}]" >"$dir/config.json"
}

add_user() {
    ceph-authtool "$dir/keyring" --gen-key --name "$@" >/dev/null
}

up() {
    local port=$1 address=${2:-127.0.0.1} fsid osd_id
    for program in ceph ceph-mon ceph-osd; do
        command -v $program >/dev/null || { echo "$program is missing: install ceph-mon and ceph-osd" >&2; exit 1; }
    done
    fsid=$(</proc/sys/kernel/random/uuid) osd_id=$(</proc/sys/kernel/random/uuid)
    mkdir -p "$dir"/{mon,mgr,osd}
    configure "$address" "$port" "$fsid"

    add_user mon. --create-keyring --cap mon 'allow *'
    add_user client.admin --cap mon 'allow *' --cap osd 'allow *' --cap mgr 'allow *'
    add_user client.hawser --cap mon 'profile rbd' --cap osd 'profile rbd' --cap mgr 'profile rbd'
    add_user mgr.a --cap mon 'allow profile mgr' --cap osd 'allow *'
    add_user osd.0 --cap mon 'allow profile osd' --cap osd 'allow *' --cap mgr 'allow profile osd'
    ceph-authtool "$dir/keyring" --name client.hawser --print-key >"$dir/user.key"

    monmaptool --create --fsid "$fsid" --addv a "[v1:$address:$port]" "$dir/monmap" >/dev/null
    ceph-mon -i a --mkfs --monmap "$dir/monmap" --keyring "$dir/keyring"
    ceph-mon -i a
    timeout 60 ceph osd new "$osd_id" >/dev/null
    ceph-osd -i 0 --mkfs --osd-uuid "$osd_id"
    ceph-osd -i 0
    timeout 60 ceph osd pool create rbd 1
    timeout 60 rbd pool init rbd
}

down() {
    for file in "$dir"/*.pid; do
        [ -s "$file" ] || continue
        pid=$(<"$file")
        # The number may have gone to another process.
        if grep -qaF "$CEPH_CONF" "/proc/$pid/environ" "/proc/$pid/cmdline" 2>/dev/null; then kill -9 "$pid"; fi
        rm "$file"
    done
}

case $1 in
    up) up "${@:3}" ;;
    manager) ceph-mgr -i a ;;
    down) down ;;
    *) echo "usage: ceph.sh up DIR PORT [ADDRESS] | manager DIR | down DIR" >&2; exit 2 ;;
esac
