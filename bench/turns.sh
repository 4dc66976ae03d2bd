# shellcheck shell=bash disable=SC2016,SC2154
# Short turns on running servers, and for sysbench. Sourced by run.sh.

# Starts a server with the planted table and these settings, which lasts until the subshell ends.
running=()
start_running() {
    local lifeline
    rm -f host
    mkfifo host
    # shellcheck disable=SC2034  # the server stops when this closes
    exec {lifeline}> >(with_server sh -c 'echo "$PGHOST" >host; cat')
    running+=("$(cat host)")
    dsn="host=${running[-1]} port=5432 user=postgres dbname=postgres"
    "$("$pg_config" --bindir)/psql" -Xq -o /dev/null "$dsn" -f busy.setup.sql \
        "${@/#/-cALTER SYSTEM SET }" -c 'SELECT pg_reload_conf()'
}
planted_on() { measure --script planted.sql --protocol "${PROTOCOL:-prepared}" --clients 4 --budget 60s --dsn "$@"; }

case_running() (
    start_running
    repeat 10 planted_on "$dsn" -D extra=0,50 | count_right 2.5 60
)

case_running_same() (
    start_running
    repeat 10 planted_on "$dsn" -D extra=0,0 | show verdicts
)

# Whole runs find this slower by some 5%, so short turns must not pass it.
case_running_rare() (
    start_running
    repeat 10 measure --script rare.sql --protocol prepared --clients 4 --budget 12s --dsn "$dsn" -D rare=0,1 |
        show '"\(verdicts), cleared: \(.comparisons[0].cleared)"'
)

case_pooler() (
    bouncer=$(PATH=$PATH:/usr/sbin command -v pgbouncer) || { echo "skipped: there is no pgbouncer"; exit; }
    start_running
    mkdir -p -m 777 pool
    printf '%s\n' '[databases]' "postgres = $dsn" '[pgbouncer]' "unix_socket_dir = $PWD/pool" \
        'auth_type = any' 'pool_mode = transaction' 'log_connections = 0' 'log_disconnections = 0' >pool/ini
    as=()
    [ "$(id -u)" != 0 ] || as=(-u nobody)
    "$bouncer" -q "${as[@]}" pool/ini &
    trap 'kill $!' EXIT
    until [ -S pool/.s.PGSQL.6432 ]; do kill -0 $! && sleep 0.1; done
    PROTOCOL=simple repeat 5 planted_on "host=$PWD/pool port=6432 user=postgres dbname=postgres" \
        --allow-writes -D extra=0,50 | count_right 2.5 60
)

# The same lookups in a transaction block, which takes the gate. They are about half of its time.
case_gate() (
    start_running
    { echo 'BEGIN;' && cat planted.sql && echo 'COMMIT;'; } >block.sql
    repeat 3 measure --script block.sql --protocol prepared --clients 4 --budget 60s --dsn "$dsn" -D extra=0,200 | show verdicts
)

# Cases in which resting the client alone can give a confident wrong answer.
case_running_traps() (
    try() { echo -n "$1: " && measure --budget "${BUDGET:-40s}" "${@:2}" | show verdicts; }
    start_running "min_wal_size = '32MB'" "max_wal_size = '32MB'"
    eager=$dsn
    # The spinning backend is to end with the client that started it.
    start_running 'client_connection_check_interval = 20'
    for clients in 1 4; do
        try "50 ms transactions, $clients clients, planted -18.2%" --dsn "$dsn" --clients $clients --script slow.sql -D turn=0 -D extra=0,2
        try "mostly asleep, $clients clients, planted -9%" --dsn "$dsn" --clients $clients --script sleep.sql -D ms=30,33
    done
    try "a busy backend, expected slower" --dsn "$dsn" --clients 4 --script busy.sql --protocol prepared -D busy=0,1
    try "a rare slow statement, expected slower" --dsn "$dsn" --clients 4 --script rare.sql --protocol prepared -D rare=0,1
    printf '%s\n' '[[workload]]' 'builtin = "simple-update"' 'scale = 3' 'protocol = "prepared"' >updates.toml
    try "frequent checkpoints, expected slower" updates.toml --dsn "$dsn" --dsn "$eager" --clients 4 --allow-writes
)

case_sysbench() {
    printf '%s\n' '[[workload]]' 'sysbench = "oltp_read_only"' 'clients = 4' >reads.toml
    for schedule in sliced blocks; do
        measure reads.toml --control --schedule $schedule --rounds 8 --margin 0.001% |
            show '"\(.cells[0].schedule): sd of a round \(rounds(.variants[1].name) | variance | sqrt | r(2))%, \(.runs | map(.round_seconds) | mean | r(2)) s a round"'
    done
}
