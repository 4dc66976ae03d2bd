# shellcheck shell=bash disable=SC2016,SC2154
# Replays of logs: whether the right statement is found, and what the client costs. Sourced by run.sh.

# Runs a shell command against a server that was set up by another. NAME.log gets the statements of
# the second, and NAME.before.sql and NAME.after.sql the data. Usage: logged NAME SETUP COMMAND
logged() {
    with_server bash -ec "$2"'
        psql -Xqc "VACUUM ANALYZE"
        pg_dump >"$0.before.sql"
        PGOPTIONS="-c log_statement=all" bash -ec "$1" >/dev/null
        cp "$PGHOST/log" "$0.log"
        pg_dump >"$0.after.sql"' "$1" "$3"
}

# Writes COUNT pgbench scripts, which read from 20 to 1,000 rows, and prints their options.
# The 25th reads as many more as the setting app.more says, in percent, and returns the same.
many_scripts() {
    local n width more
    for n in $(seq "$1"); do
        width=$((20 * n)) more=0
        [ "$n" != 25 ] || more="current_setting('app.more', true)::integer"
        printf '\\set id random(1, 90000)\nSELECT min(id) AS s%s, count(DISTINCT kind) FROM item WHERE id BETWEEN :id AND :id + %s * (100 + coalesce(%s, 0)) / 100;\n' \
            "$n" "$width" "$more" >"s$n.sql"
        printf -- '-f s%s.sql ' "$n"
    done
}
items() {
    echo 'CREATE TABLE item AS SELECT g AS id, g % 7 AS kind FROM generate_series(1, 100000) g;
          ALTER TABLE item ADD PRIMARY KEY (id); VACUUM ANALYZE item;'
}
fifty_logged() {
    items >items.sql
    many_scripts 50 >options
    logged fifty 'psql -Xqf items.sql' "pgbench -n -M prepared -t 5000 --random-seed 1 $(cat options)"
}

# A quarter more rows makes the planted statement about 20% slower.
fifty() { measure --replay fifty.log --setup items.sql --set app.more=0,28 --margin 5% --budget 60s --until cleared; }
case_replay_fifty() {
    fifty_logged
    repeat 10 fifty | show '.statement_comparisons as $all | ($all | map(select(.statement | contains("s25,") | not))) as $rest
        | "first: \($all[0].statement | contains("s25,")), \($all[0].verdict) \($all[0].ratio | percent | r(1))%; of \($rest | length) others, \($rest | map(select(.cleared)) | length) cleared and \($rest | map(select(.verdict == "slower" or .verdict == "faster")) | length) false alarms; \([.runs[].round] | max) rounds in \(.wall | r(0)) s"'
}

# The same mix through pgbench, in whole runs of a second that take turns for a minute. Each script's
# mean latencies are judged by a plain t interval, which is more lenient than the replay's.
case_replay_fifty_pgbench() {
    items >items.sql
    many_scripts 50 >options
    with_server bash -ec 'psql -Xqf items.sql
        for round in $(seq 28); do
            for more in $([ $((round % 2)) = 0 ] && echo 0 28 || echo 28 0); do
                PGOPTIONS="-c app.more=$more" pgbench -n -M prepared -T 1 $(cat options) |
                    awk -v r="$round" -v m="$more" "/^SQL script/ { s = \$3 + 0 } /^ - latency average/ { print \"[\" r \",\" m \",\" s \",\" \$5 \"]\" }"
            done
        done' | show 'group_by(.[2]) | map({script: .[0][2], x: (group_by(.[0]) | map(select(length == 2) | sort_by(.[1]) | .[0][3] / .[1][3] | log))}
            | (.x | mean) as $m | ((.x | variance) / (.x | length) | sqrt) as $e
            | {script, change: ($m | exp | percent), slower: ($m + 3.7 * $e < 0), cleared: ($m - 1.7 * $e > (0.95 | log)), error: (370 * $e)})
        | (.[] | select(.script == 25) | "planted: \(.change | r(1))% +- \(.error | r(1)), found: \(.slower)"),
          (map(select(.script != 25)) | "of \(length) others, \(map(select(.cleared)) | length) cleared and \(map(select(.slower)) | length) false alarms")' -s
}

case_replay_outer_join() {
    has_builds 16.4 || return 0
    items | cat - outer-join.setup.sql >hidden.sql
    logged hidden 'psql -Xqf hidden.sql' "pgbench -n -t 1000 --random-seed 1 $(many_scripts 30) -f outer-join.sql"
    benchprobe run --quiet --replay hidden.log --dump hidden.before.sql --pg "$pg_config" --pg "$PG_BUILDS/16.4" --margin 10% --budget 30s
}

# Which statements give other rows under another time zone, and under another collation.
case_replay_results() {
    logged results 'psql -Xqf results.setup.sql' 'psql -Xqf results.sql'
    measure results.toml | show '.statement_comparisons | group_by(.variant)[] | "\(.[0].variant)", (sort_by(.result)[] | "  \(.result)  \(.statement[:70])")'
}

# The time for SELECT 1, with the client and one server on one core. "timed" is what a verdict rests
# on; "whole" adds all that a round does between the executions, and its connecting.
case_replay_cost() {
    echo 'SELECT 1;' >one.sql
    logged one true 'pgbench -n -t 100 -f one.sql'
    taskset -c 0 "$bench/../scripts/with-server" "$pg_config" "$stage" bash -ec 'for _ in $(seq "${TRIES:-5}"); do
            benchprobe run --quiet --format json --replay one.log --dsn "host=$PGHOST" --rounds 3 |
                jq -c ".runs[] | [\"replay, timed\", .seconds / .transactions], [\"replay, whole\", .round_seconds / .transactions]"
            pgbench -n -T 1 -f one.sql | awk "/^tps/ { print \"[\\\"pgbench\\\", \" 1 / \$3 \"]\" }"
        done' | show 'group_by(.[0])[] | "\(.[0][0]): \(map(.[1] * 1e6) | median | r(2)) us"' -s
}

# Django's admin site, with a dump from after its log. PYTHON names one that has django and psycopg.
case_replay_django() {
    local python=${PYTHON:-python3}
    has_builds 18 || return 0
    "$python" -c 'import django, psycopg' 2>/dev/null || { echo "skipped: $python lacks django or psycopg"; return 0; }
    logged django "$python django_site.py load" "$python django_site.py use"
    ln -sfn "$PG_BUILDS" pg
    benchprobe run --quiet --replay django.log --dump django.after.sql --pg "$pg_config" --pg pg/18 \
        --margin 10% --until cleared --budget 60s | tee "$bench/../results/django.txt"
}
