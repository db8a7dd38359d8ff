#!/usr/bin/env bash
# Two workers on one study in a throw-away PostgreSQL on loopback. Needs Debian's `postgresql` and the extra `postgres`.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python}

initdb=$(command -v initdb || find /usr/lib/postgresql -name initdb 2>/dev/null | sort -V | tail -1 || true)
if [ -z "$initdb" ]; then
    echo "PostgreSQL's server is not installed. On Debian: apt-get install postgresql" >&2
    exit 1
fi
home=$(mktemp -d)

# The server refuses to run as root.
server() {
    local program=("$(dirname "$initdb")/$1" "${@:2}")
    if [ "$(id -u)" = 0 ]; then program=(runuser -u postgres -- "${program[@]}"); fi
    (cd "$home" && "${program[@]}" >/dev/null)
}
trap 'server pg_ctl stop -D data -m immediate || true; rm -rf "$home"' EXIT

password=$("$python" -c 'import secrets; print(secrets.token_hex(12))')
port=$("$python" -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
echo "$password" >"$home/password"
if [ "$(id -u)" = 0 ]; then chown -R postgres "$home"; fi
server initdb -D data -U dymag -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync
server pg_ctl start -D data -w -l log -o "-h 127.0.0.1 -p $port -k $home"

DYMAG_TEST_POSTGRES="postgresql://dymag:$password@127.0.0.1:$port/postgres" \
    "$python" -m pytest "tests/tuning/test_study.py::test_two_workers_share_one_study[postgres]"
