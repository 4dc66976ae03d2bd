# shellcheck shell=bash disable=SC2016,SC2154
# How quickly a server log is read, and in how much memory. Sourced by run.sh.

has_time() { type -P time >/dev/null || { echo "skipped: it needs GNU time"; return 1; }; }

# A real server's log of pgbench, with inline values and with parameters, as real.log, .csv and .json.
real_logs() {
    printf '%s\n' 'logging_collector = on' 'log_rotation_size = 0' "log_filename = 'real.log'" \
        "log_line_prefix = '%m [%p] %q%u@%d '" "log_destination = '$1'" >logging.conf
    with_server bash -e <<'SCRIPT'
pgbench -iq 2>/dev/null
cat logging.conf >>"$PGHOST/data/postgresql.conf"
as_owner=(env)
[ "$(id -u)" != 0 ] || as_owner=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
"${as_owner[@]}" pg_ctl -D "$PGHOST/data" -l "$PGHOST/log" -s restart
for protocol in simple prepared; do
    PGOPTIONS='-c log_min_duration_statement=0' pgbench -n -c 8 -t 100 -M $protocol >/dev/null
done
"${as_owner[@]}" pg_ctl -D "$PGHOST/data" -s stop
cp "$PGHOST"/data/log/real.* .
SCRIPT
}

# capture_of FILE MB reads copies of the file until they make at least that size.
capture_of() {
    local copies=$(($2 * 1000000 / $(stat -c %s "$1") + 1))
    seq "$copies" | sed "s/.*/$1/" | xargs cat >big.log
    command time -o usage -f '%e %M' benchprobe capture big.log --out big.capture --format json >summary.json
    read -r wall kb <usage
    show '"\($form): \($bytes / 1e6 | r(0)) MB, \(.executions) executions, in \($wall) s: \($bytes / 1e6 / $wall | r(0)) MB/s, \($kb / 1000 | r(0)) MB of memory"' \
        --arg form "$1" --argjson bytes "$(stat -c %s big.log)" --argjson wall "$wall" --argjson kb "$kb" <summary.json
    rm big.log big.capture
}

case_capture() {
    has_time || return 0
    local destinations=stderr,csvlog
    [ "$("$pg_config" --version | sed -E 's/^[^ ]+ ([0-9]+).*/\1/')" -lt 15 ] || destinations+=,jsonlog
    real_logs "$destinations"
    for log in real.*; do
        capture_of "$log" 100
        capture_of "$log" 1000
    done
}

# A made-up log that is nearly all SQL, with the long lists of quoted columns that an ORM writes.
case_capture_orm() {
    has_time || return 0
    awk 'BEGIN {
        for (n = 0; n < 12; n++) columns = columns "\"shop_order\".\"column_" n "\", "
        for (n = 0; n < 5000; n++)
            printf "2025-03-01 10:00:00.000 UTC [%d] app@shop LOG:  duration: 0.075 ms  statement: SELECT %s\"id\" FROM \"t%d\" WHERE \"id\" = %d LIMIT 21\n", 4100 + n % 8, columns, n % 50, n
    }' >orm.log
    capture_of orm.log 100
    capture_of orm.log 1000
}

# A made-up log that fills every limit: many statements and sessions, open transactions, long values.
case_capture_limits() {
    has_time || return 0
    awk 'function entry(pid, sql) { printf "2025-03-01 10:00:00.000 UTC [%d] app@shop LOG:  statement: %s\n", pid, sql }
        BEGIN {
            for (long = "x"; length(long) < 2^19; long = long long);
            for (columns = "a,"; length(columns) < 1000; columns = columns columns);
            for (n = 1000; n < 31000; n++) {
                entry(n, "SELECT " columns "\047" substr(long, 1, n % 1000 ? 500 : 2^19) "\047 FROM t" n)
                entry(n, "BEGIN")
                entry(n, "DELETE FROM t1 WHERE a = \047" substr(long, 1, 1000) "\047")
            }
        }' >limits.log
    capture_of limits.log 1000
}
