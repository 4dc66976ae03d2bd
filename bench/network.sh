# shellcheck shell=bash disable=SC2016,SC2154
# A server on another host, which is a network namespace. These cases need root. Sourced by run.sh.

as_nobody() { setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"; }
is_root() { [ "$(id -u)" = 0 ] || { echo "skipped: it needs root"; return 1; }; }

# host NAME N makes a namespace with the address 10.213.0.N. This machine is 10.213.0.1.
host() {
    if ! ip link show bp-bridge >/dev/null 2>&1; then
        ip link add bp-bridge type bridge
        ip addr add 10.213.0.1/24 dev bp-bridge
        ip link set bp-bridge up
    fi
    ip netns add "bp-$1"
    ip link add "bp-$1" type veth peer name eth0 netns "bp-$1"
    ip link set "bp-$1" master bp-bridge up
    ip -n "bp-$1" addr add "10.213.0.$2/24" dev eth0
    ip -n "bp-$1" link set eth0 up
    ip -n "bp-$1" link set lo up
    hosts+=("bp-$1")
}
remove_hosts() {
    [ ! -d db/data ] || as_nobody pg_ctl -D "$work/db/data" -s -m immediate stop || true
    for name in "${hosts[@]}"; do
        ip netns pids "$name" | xargs -r kill
        ip link del "$name"
        ip netns del "$name"
    done
    ip link del bp-bridge
    rm -rf db
}

admin() { psql -XqAt -v ON_ERROR_STOP=1 -h "$work/db" -U postgres -d app "$@"; }

# Only TLS, and only a plain role with a password, which owns pgbench tables of its own.
managed_server() {
    hosts=()
    trap remove_hosts EXIT
    host db 2
    install -d -o nobody db
    as_nobody initdb -D db/data -U postgres -A trust --no-sync >/dev/null
    as_nobody openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db \
        -addext subjectAltName=IP:10.213.0.2 -keyout db/data/server.key -out db/data/server.crt 2>/dev/null
    cp db/data/server.crt root.crt
    printf 'local all postgres trust\nhostssl app app all scram-sha-256\n' >db/data/pg_hba.conf
    ip netns exec bp-db setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups pg_ctl -D "$work/db/data" -s -l "$work/db/log" \
        -o "-h 10.213.0.2 -k $work/db -N 1100 -c ssl=on" start
    admin -d postgres -c "CREATE ROLE app LOGIN PASSWORD 'open-sesame'" -c 'CREATE DATABASE app OWNER app'
    export PGPASSFILE=$work/pgpass
    install -m 600 <(echo '*:*:app:app:open-sesame') "$PGPASSFILE"
    dsn="host=10.213.0.2 user=app dbname=app sslmode=verify-full sslrootcert=$work/root.crt"
    pgbench -iq "$dsn" 2>/dev/null
    pgbench -t 100 "$dsn" >/dev/null 2>&1
}
their_tables() { pg_dump -h "$work/db" -U postgres -n public app | grep -v '^\\.*restrict' | md5sum; }
cloud_report() {
    measure cloud --allow-writes --rounds 1 "$@" |
        show '"  \(.status) in \(.wall | r(0)) s\(.message // "" | if . == "" then . else ": \(.)" end)",
              (.results[] | "  \(.workload)/\(.clients): \(.tps | r(0)) tps, p99 \(.p99_ms | r(0)) ms, \(.errors) errors \(.message // "")")'
}

case_cloud() (
    is_root || return 0
    managed_server
    before=$(their_tables)
    echo "over TLS:" && cloud_report --dsn "$dsn" --clients 1000
    if command -v pgbouncer >/dev/null; then
        echo '"app" "open-sesame"' >db/users
        printf '%s\n' '[databases]' 'app = host=10.213.0.2' '[pgbouncer]' listen_addr=10.213.0.2 unix_socket_dir= \
            auth_type=scram-sha-256 "auth_file=$work/db/users" "logfile=$work/db/pooler.log" "pidfile=$work/db/pooler.pid" \
            server_tls_sslmode=require pool_mode=transaction max_client_conn=1100 >db/pooler.ini
        (ulimit -n 4096 && ip netns exec bp-db pgbouncer -q -d -u nobody "$work/db/pooler.ini")
        until pg_isready -q -h 10.213.0.2 -p 6432; do sleep 0.1; done
        echo "through PgBouncer:" && cloud_report --dsn "host=10.213.0.2 port=6432 user=app dbname=app" --clients 1000 --protocol simple
    fi
    benchprobe clean --dsn "$dsn" --yes
    if [ "$(their_tables)" = "$before" ]; then echo "their tables are intact"; else echo "THEIR TABLES CHANGED"; fi
)

# Each load host has a real sshd, which lets this user in with a key of this run.
load_host() {
    host "$1" "$2"
    mkdir -p /run/sshd
    ip netns exec "bp-$1" "$(command -v sshd)" -f /dev/null -h "$work/key" -o "ListenAddress=10.213.0.$2" \
        -o "AuthorizedKeysFile=$work/key.pub" -o StrictModes=no -o PidFile=none
}
pgbenches_on() { ip netns pids "bp-$1" | xargs ps -o comm= -p | grep -c pgbench || true; }

case_load_hosts() (
    is_root || return 0
    managed_server
    ssh-keygen -q -t ed25519 -N '' -f key
    load_host one 11
    load_host two 12
    cat >hosts.toml <<TOML
rounds = 1
causes = false
load_hosts = ["10.213.0.11", "10.213.0.12"]
launcher = "ssh -F none -i $work/key -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=error"
[[variant]]
dsn = "$dsn"
[[workload]]
script = "where.sql"
clients = 8
duration = "3s"
TOML
    admin -c 'CREATE TABLE seen (address inet)' -c 'GRANT INSERT ON seen TO app'
    echo 'INSERT INTO seen VALUES (inet_client_addr());' >where.sql
    measure hosts.toml --allow-writes | show '.runs[0] | "\(.status): \(.all_transactions) transactions merged \(.message // "")"'
    admin -c "SELECT 'the server has ' || sum(n) || ': ' || string_agg(n || ' from ' || host(address), ', ')
              FROM (SELECT address, count(*) AS n FROM seen GROUP BY 1) each"

    measure hosts.toml --allow-writes --duration 60s >cut.json &
    until [ "$(pgbenches_on two)" = 1 ]; do sleep 0.1; done
    sleep 3
    ip link set bp-two down
    wait $!
    show '.runs[0] | "cut off: \(.status): \(.message)"' <cut.json
    sleep 10
    echo "pgbench processes left 10 s later: $(pgbenches_on one) and $(pgbenches_on two)"
)
