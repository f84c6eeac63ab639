#!/usr/bin/env bash
# Installs Cinder and a migrated, empty database in the folder $1, unless they are there already.
set -euo pipefail

home=$1
requirements=$(dirname "$0")/requirements.txt
python=${PYTHON:-python3}

mkdir -p "$(dirname "$home")"
exec 9>"$home.lock"
flock 9
if cmp -s "$requirements" "$home/requirements.txt" && "$home/bin/python" -c '' 2>/dev/null; then exit; fi

"$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' || {
  echo "Cinder needs Python 3.11 or later, and python3-venv (Debian, Ubuntu). Set PYTHON to choose one." >&2
  exit 1
}
"$python" -m venv --clear "$home"
# Most of its modules are never imported, and compiling them all takes minutes.
"$home/bin/pip" install --quiet --disable-pip-version-check --no-deps --no-compile --requirement "$requirements"
printf '[database]\nconnection = sqlite:///%s/empty.db\nsqlite_synchronous = false\n' "$home" >"$home/migrate.conf"
"$home/bin/cinder-manage" --config-file "$home/migrate.conf" db sync
# Last, so that an interrupted install is done again.
cp "$requirements" "$home/requirements.txt"
