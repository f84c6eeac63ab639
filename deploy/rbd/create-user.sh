#!/bin/sh
# Makes a Ceph user with the rights that Hawser needs in one pool, and prints its key.
set -eu

usage='usage: create-user.sh USER POOL'
user=client.${1:?$usage} pool=${2:?$usage}
ceph auth get-or-create-key "$user" mon 'profile rbd' osd "profile rbd pool=$pool" mgr "profile rbd pool=$pool"
