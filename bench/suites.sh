# shellcheck shell=bash disable=SC2016,SC2154,SC2317
# Loading, and what the harness adds to plain pgbench. Sourced by run.sh.

case_tpch_answers() {
    with_server sh -ec 'benchprobe generate tpch 1 2>/dev/null | psql -Xq -v ON_ERROR_STOP=1 2>/dev/null; exec "$@"' - \
        cargo test -q --manifest-path "$bench/../Cargo.toml" --release -p benchprobe-harness --bin benchprobe \
        the_answers_are -- --ignored --nocapture | grep -E 'agree|query'
}

# A server as initdb leaves it, for plain pgbench and for --dsn.
plain_server() {
    install -d -m 777 plain
    as_server=()
    [ "$(id -u)" != 0 ] || as_server=(as_nobody)
    trap '"${as_server[@]}" pg_ctl -D "$work/plain/data" -s -m immediate stop; rm -rf plain' EXIT
    "${as_server[@]}" initdb -D plain/data -U postgres -A trust -E UTF8 --locale=C --no-sync >/dev/null
    "${as_server[@]}" pg_ctl -D plain/data -s -l plain/log -o "-h '' -k $work/plain" start
    dsn="host=$work/plain user=postgres dbname=postgres"
}

# Loading is what a brief run takes beyond the same run at scale 1.
case_loading() (
    plain_server
    brief() { benchprobe run brief.toml --quiet "$@"; }
    extra() { jq -n "$(seconds brief --scale 50 "$@") - $(seconds brief --scale 1 "$@")"; }
    settle() { psql -Xq "$dsn" -c 'DROP TABLE IF EXISTS pgbench_accounts' -c CHECKPOINT 2>/dev/null; sync; }
    one_try() {
        benchprobe clean --yes >/dev/null
        benchprobe clean --yes --dsn "$dsn" >/dev/null
        settle && plain=$(seconds pgbench -iq -s 50 "$dsn" 2>/dev/null)
        settle && own=$(extra) && again=$(extra)
        settle && remote=$(extra --dsn "$dsn" --allow-writes)
        echo "{\"plain\": $plain, \"own\": $own, \"again\": $again, \"remote\": $remote}"
    }
    printf 'rounds = 1\n[[workload]]\nbuiltin = "select-only"\niterations = 1\n' >brief.toml
    repeat 3 one_try | show '"pgbench -i -s 50: \(map(.plain) | median | r(1)) s; as a share of that: a throwaway cluster \(map(.own / .plain) | median | r(2)), reused \(map(.again / .plain) | median | r(2)), a connection string \(map(.remote / .plain) | median | r(2))"' -s
)

case_plain() (
    plain_server
    pgbench -iq -s 1 "$dsn" 2>/dev/null
    printf 'rounds = 1\n[[workload]]\nbuiltin = "select-only"\nprotocol = "prepared"\nclients = 4\nduration = "2s"\n' >plain.toml
    ours() { measure plain.toml --dsn "$dsn" --allow-writes | jq '.runs[0].tps'; }
    theirs() { pgbench -nS -M prepared -c 4 -j "$(nproc)" -T 2 "$dsn" | sed -n 's/^tps = \([0-9.]*\).*/\1/p'; }
    two_pairs() { echo "[$(ours), $(theirs)]" && echo "[$(theirs), $(ours)]" | jq -c reverse; }
    repeat 8 two_pairs | show 'map(100 * (.[0] / .[1] | log)) | "benchprobe reads \(mean | r(1))% +- \(variance / length | sqrt | r(1)) (standard error, \(length) pairs) from plain pgbench"' -s
)

# The peak of the harness's own process, at ten times the default sizes.
case_footprint() {
    peak() {
        benchprobe run --quiet --rounds 1 "$@" >/dev/null &
        local pid=$! kb=0
        while now=$(sed -n 's/^VmHWM:\s*\([0-9]*\).*/\1/p' "/proc/$pid/status" 2>/dev/null) && [ -n "$now" ]; do
            kb=$now
            sleep 0.1
        done
        wait "$pid"
        echo "$*: $((kb / 1024)) MB"
    }
    benchprobe init cloud >/dev/null
    sed -i 's/^scale = 10/&0/; s/^rows = 25000/&0/; s/^clients = 16/&0/; s/^duration = "4s"/duration = "40s"/' cloud.toml
    peak cloud.toml
    peak olap --scale-factor 1 --iterations 1
}

case_big_log() {
    awk 'BEGIN { for (n = 0; n < 32e6; n++) printf "%d %d %d 0 %d %d\n", n % 16, n / 16 + 1, 200 + n % 997, 1767000000 + n / 50000, n % 50000 * 20 }' >big.log
    /usr/bin/time -f '{"seconds": %e, "kb": %M}' -o time.json benchprobe import big.log --dry-run --quiet | head -n 1
    show '"\($bytes / 1e6 | r(0)) MB at \($bytes / 1e6 / .seconds | r(0)) MB/s, in \(.kb / 1024 | r(0)) MB of memory"' --argjson bytes "$(stat -c %s big.log)" <time.json
    rm big.log
}

case_false_steps() {
    cargo test -q --manifest-path "$bench/../Cargo.toml" --release -p benchprobe-stats --lib without_a_step -- --nocapture | grep worst
}

case_many_runs() { for runs in 10000 100000; do in_psql -v runs="$runs" -f many-runs.sql; done; }
