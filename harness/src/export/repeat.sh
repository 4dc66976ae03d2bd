#!/usr/bin/env bash
# Repeats an experiment with initdb and pgbench alone: whole runs in turn, and no verdict. Expect
# far more noise than in the report; for a soak, watch the backend with `pidstat -r`. Run it as an
# ordinary user. ROUNDS, SECONDS_EACH and PGBENCH change what their names say. It exits with 3
# if it had to leave out a part of the experiment.
# shellcheck disable=SC2154,SC2034  # around, bin, data, pgbench and round are set, and status read, below
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d /tmp/repeat.XXXXXX)
status=0
unset PGSERVICE PGHOSTADDR PGOPTIONS

at() { echo "host=$work port=5432 user=postgres dbname=$1"; }
leave_out() { echo "$1" >&2; status=3; }
create() { "$bin/initdb" -D "$data" "${@:2}" >/dev/null; echo "$1" >>"$data/postgresql.conf"; }
start() {
    "${around[@]}" "$bin/postgres" -D "$data" -h '' -p 5432 -k "$work" "$@" >>"$work/log" 2>&1 &
    until "$bin/pg_isready" -q -d "$(at postgres)"; do
        kill -0 $! 2>/dev/null || { tail "$work/log" >&2; exit 1; }
        sleep 0.1
    done
}
stop() { [ -z "${data:-}" ] || "$bin/pg_ctl" -D "$data" -s stop; }
sql() { "$bin/psql" -X -q -v ON_ERROR_STOP=1 -o /dev/null -d "$(at "$1")" "${@:2}"; }
# In the folder of the files that it reads. If they could not all be kept, that is the original one.
setup() {
    local folder=$3
    [ -d "$folder" ] || folder=$(dirname "$2")
    (cd "$folder"; sql "$1" "${@:4}" -c 'SELECT setseed(0.5)' -f -) <"$2"
}
run_sysbench() {
    sysbench --db-driver=pgsql --pgsql-host="$work" --pgsql-user=postgres --pgsql-db="$1" "${@:2}"
}
put() { printf '%s\n' "$2" >"$work/$1"; }
measure() {
    local title=$1 options=$2
    shift 2
    printf 'round %s, %s: ' "$round" "$title"
    PGOPTIONS=$options "$pgbench" "${@/#--file=./--file=$work}" | grep '^tps' | tail -n 1
}
trap 'stop 2>/dev/null || true; rm -rf "$work"' EXIT
