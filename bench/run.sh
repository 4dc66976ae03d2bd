#!/usr/bin/env bash
# Measures the figures in docs/performance.md. Run it through `make bench`, on a quiet machine.
# Usage: run.sh PG_CONFIG STAGE [CASE...]
# PG_BUILDS names a folder with a prefix for each old release (15.5, 15.6, ...); the cases that
# compare releases are skipped without it. TRIES lowers or raises the repetitions.
set -euo pipefail
command -v jq >/dev/null || { echo "make bench needs jq; install it." >&2; exit 2; }
bench=$(cd "$(dirname "$0")" && pwd)
pg_config=$1 stage=$(realpath "$2")
shift 2
work=$(mktemp -d /var/tmp/benchprobe-bench.XXXXXX)
chmod 755 "$work"
trap 'rm -rf "$work"' EXIT
export BENCHPROBE_HOME=$work/home
cp "$bench"/cases/* "$work"
cd "$work"

# Prints the JSON report of a run, with its wall time added. A failed run is a result too.
measure() {
    local start=$EPOCHREALTIME
    benchprobe run --quiet --format json "$@" >report.json || [ $? = 3 ]
    jq -c --argjson wall "$(jq -n "$EPOCHREALTIME - $start")" '. + {wall: $wall}' report.json
}
repeat() {
    local count=${TRIES:-$1}
    shift
    for _ in $(seq "$count"); do "$@"; done
}
show() { jq -r -L "$bench" "${@:2}" "include \"figures\"; $1"; }
with_server() { "$bench/../scripts/with-server" "$pg_config" "$stage" "$@"; }
in_psql() { with_server psql -XqAt -v ON_ERROR_STOP=1 "$@"; }
seconds() {
    local start=$EPOCHREALTIME
    "$@" >/dev/null
    jq -n "$EPOCHREALTIME - $start"
}
# Saves the latest report's chart whose title has these words in results/charts. Usage: chart NAME WORDS
chart() {
    benchprobe report --format html | jq -Rrs --arg words "$2" \
        '[splits("</?figure>") | select(contains("<svg") and contains($words) and (contains("<h1") | not))][0]' >"$bench/../results/charts/$1.svg"
}
has_builds() {
    for version; do
        [ -d "${PG_BUILDS:-}/$version" ] || { echo "skipped: PG_BUILDS has no $version"; return 1; }
    done
}

# shellcheck source=bench/probes.sh
. "$bench/probes.sh"
# shellcheck source=bench/verdicts.sh
. "$bench/verdicts.sh"
# shellcheck source=bench/leaks.sh
. "$bench/leaks.sh"
# shellcheck source=bench/suites.sh
. "$bench/suites.sh"
# shellcheck source=bench/network.sh
. "$bench/network.sh"
# shellcheck source=bench/capture.sh
. "$bench/capture.sh"
# shellcheck source=bench/turns.sh
. "$bench/turns.sh"
# shellcheck source=bench/replay.sh
. "$bench/replay.sh"
# shellcheck source=bench/patches.sh
. "$bench/patches.sh"
# shellcheck source=bench/kills.sh
. "$bench/kills.sh"

mapfile -t all < <(sed -n 's/^case_\([a-z_]*\)().*/\1/p' "$bench"/{probes,verdicts,leaks,suites,network,capture,replay,turns,patches,kills}.sh)
[ $# -gt 0 ] || set -- "${all[@]}"
for name; do
    declare -F "case_$name" >/dev/null || { echo "No case \"$name\". Cases: ${all[*]}" >&2; exit 2; }
    echo "== $name"
    "case_$name"
done
