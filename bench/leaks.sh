# shellcheck shell=bash disable=SC2016,SC2154
# Leaks and causes with known answers. Sourced by run.sh.

soak() { echo "$1:" && measure leak "${@:2}" | show soaks; }

case_known_leaks() {
    has_builds 15.2 15.3 16.9 16.10 || return 0
    soak "DO block, 3,120 B" --script do-block-leak.sql --pg "$PG_BUILDS/15.2" --pg "$PG_BUILDS/15.3"
    soak "XML, 160 B" --script xml-leak.sql --pg "$PG_BUILDS/16.9" --pg "$PG_BUILDS/16.10"
}

case_jit() {
    repeat 3 soak "the JIT probe"
    soak "with a cursor held open" --script jit-cursor.sql
}

case_warm_ups() {
    soak "filling shared_buffers" --script warm-buffers.sql --setup warm.setup.sql -D turn=0 --set shared_buffers=512MB
    soak "filling the catalog caches" --script warm-catalog.sql --setup warm.setup.sql
    soak "100 JIT queries" --iterations 100
}

case_causes() {
    why() { echo -n "$1: " && measure --budget 60s "${@:2}" | show '(.causes[0] // {}) | "\(.cause) (\(.share // 0 | . * 100 | r(0))%): \(.detail)"'; }
    why "a dropped index" index.toml
    why "forced JIT" --script planted.sql --setup planted.setup.sql -D extra=0 --set jit_above_cost=100000,0
    why "a hot row lock" --script lock.sql --setup planted.setup.sql -D rows=100000,1 --clients 4 --duration 500ms
    why "a sort that spills" --script sort.sql --setup planted.setup.sql --set work_mem=64MB,64kB
}

case_gathering() { measure gathering.toml | show verdicts; }

# pg_stat_kcache times only the planner and the executor, so it can agree only where those dominate.
case_kcache() {
    [ -f "$("$pg_config" --pkglibdir)/pg_stat_kcache.so" ] || { echo "skipped: no pg_stat_kcache"; return; }
    { cat planted.setup.sql; echo 'CREATE EXTENSION pg_stat_kcache CASCADE; SELECT pg_stat_kcache_reset();'; } >kcache.setup.sql
    for pair in sort.sql:20 planted.sql:5000; do
        { echo '\set extra 0'; cat "${pair%:*}" kcache.sql; } >both.sql
        measure kcache.toml -D every="${pair#*:}" >kcache.json
        show '"\($name): \(.runs[0].server_cpu_us | r(0)) us a transaction; pg_stat_kcache \($us)"' \
            --arg name "${pair%:*}" --arg us "$(cat kcache.out)" <kcache.json
    done
}
