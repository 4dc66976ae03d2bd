# shellcheck shell=bash disable=SC2016,SC2154
# How soon verdicts come, and whether they are right. Sourced by run.sh.

planted() { measure --script planted.sql --setup planted.setup.sql --protocol prepared --clients "${CLIENTS:-4}" "$@"; }

# Of the reports on standard input, counts those that find the planted 4.8% within so many points and seconds.
count_right() {
    tee all.json | show verdicts
    show '"right (slower, within \($points) points of -4.8, in \($seconds) s): \(map(select(.wall <= $seconds) | .comparisons[0] | select(.verdict == "slower" and ((.ratio | percent) + 4.8 | fabs) <= $points)) | length) of \(length); seconds: \(map(.wall) | spread); mean change \(map(.comparisons[0].ratio | percent) | mean | r(2))%; \(measured_share)"' \
        -s --argjson points "$1" --argjson seconds "$2" <all.json
}

case_planted() { repeat 10 planted -D extra=0,50 | count_right 2 60; }

case_planted_short() { repeat 10 planted -D extra=0,50 --duration 300ms | count_right 2 60; }

case_small() { repeat 3 planted -D extra=0,20 --margin 1% | show verdicts; }

case_tiny() { repeat 3 planted -D extra=0,10 --margin 0.5% | show verdicts; }

case_many_clients() { CLIENTS=256 repeat 10 planted -D extra=0,50 --budget 120s | count_right 2.5 120; }

case_same() {
    repeat 20 planted -D extra=0,0 --budget 115s | tee all.json | show verdicts
    show '"\(map(.comparisons[0].verdict) | group_by(.) | map("\(length) \(.[0])") | join(", ")); seconds: \(map(.wall) | spread); mean change \(map(.comparisons[0].ratio | percent) | mean | r(2))%"' -s <all.json
}

# Short experiments of each schedule in turn, so that both see the same machine.
each_schedule() { for schedule in sliced blocks; do planted -D extra=0,0 --schedule "$schedule" --rounds 3; done; }
case_precision() {
    repeat 8 each_schedule >all.json
    show 'group_by(.cells[0].schedule)
        | map({schedule: .[0].cells[0].schedule, x: map(rounds("extra=0#2")) | add, seconds: map(.runs[].round_seconds) | mean}
              | .cost = (.x | variance) * .seconds)
        | (.[] | "\(.schedule): \(.x | length) rounds, sd \(.x | variance | sqrt | r(2))%, \(.seconds | r(2)) s a round"),
          "whole runs need \(.[0].cost / .[1].cost | r(0)) times as long for the same precision"' -s <all.json
}

# Cases in which slicing the client alone gives a confident wrong answer.
case_traps() {
    try() { echo -n "$1: " && measure --clients 4 "${@:2}" | show verdicts; }
    try "50 ms transactions, planted -18.2%" --script slow.sql -D turn=0 -D extra=0,2 --budget 40s
    try "frequent checkpoints, expected slower" checkpoints.toml
    try "a busy backend, expected slower" --script busy.sql --setup busy.setup.sql --protocol prepared -D busy=0,1 --budget 40s
    try "mostly asleep, planted -9%" --script sleep.sql -D ms=30,33 --budget 40s
    echo -n "256 clients, planted -4.8%: " && CLIENTS=256 planted -D extra=0,50 --budget 40s | show verdicts
}

# A second lookup in every transaction shows what share s of a transaction one lookup is. 50 in
# 1,000 should then read 1 / (1 + 0.05 s); anything else would be bias.
case_bias() {
    repeat 4 planted -D extra=0,50,1000 --margin 0.001% --confidence 99.999% --rounds 8 >all.json
    show '(map(rounds("extra=50")) | add) as $x | ((map(rounds("extra=1000")) | add | mean / -100 | exp) - 1) as $s
        | "one lookup is \($s | r(3)) of a transaction, so 50 should read \(1 / (1 + 0.05 * $s) | percent | r(2))%; it reads \($x | mean / 100 | exp | percent | r(2))% +- \($x | variance / length | sqrt | r(2)) (standard error, \($x | length) rounds)"' -s <all.json
}

case_syscalls_same() { repeat 5 measure syscalls --control --until cleared | show suite; }

# The suite with one more cell, in which 5% is planted.
case_syscalls_planted() {
    cat "$bench/../harness/suites/syscalls.toml" - >planted-suite.toml <<<'
        [[workload]]
        script = "planted.sql"
        setup = "planted.setup.sql"
        protocol = "prepared"
        clients = 4'
    repeat 5 measure planted-suite.toml -D extra=0,50 --until cleared |
        show 'suite, (.comparisons[] | select(.workload == "planted") | "  the planted cell: \(verdict), cleared: \(.cleared)")'
}

# At this margin nothing is decided, so each suite spends its whole budget.
case_budget() {
    for name in ${SUITES:-syscalls oltp olap}; do
        measure "$name" --control --margin 0.01% --budget 120s | show suite
    done
}

# Writes the reports of results/ anew.
case_results() {
    has_builds 15.5 15.6 16.10 || return 0
    ln -sfn "$PG_BUILDS" pg
    report() {
        local start=$EPOCHREALTIME
        benchprobe run "$@" --until cleared --quiet >"$bench/../results/$1.txt" || [ $? = 3 ]
        benchprobe report --format json | jq --argjson wall "$(jq -n "$EPOCHREALTIME - $start")" '. + {wall: $wall}' | show suite
    }
    for name in ${SUITES:-minor-upgrade syscalls oltp olap cloud}; do
        case $name in
            minor-upgrade) report "$name" --pg pg/15.5 --pg pg/15.6 ;;
            cloud) report "$name" --set synchronous_commit=on,off --cost-per-hour 1,1 && chart timeline "over time" ;;
            olap) report "$name" --pg pg/15.6 --pg pg/16.10 && chart forest "with its interval" ;;
            *) report "$name" --pg pg/15.6 --pg pg/16.10 ;;
        esac
    done
}

case_outer_join() {
    has_builds 16.4 16.5 || return 0
    measure --script outer-join.sql --setup outer-join.setup.sql --pg "$PG_BUILDS/16.4" --pg "$PG_BUILDS/16.5" |
        show '.comparisons[0] as $c | "16.5: \($c.verdict), \($c.ratio | r(1)) times [\($c.low | r(1)),\($c.high | r(1))], \(.wall | r(0)) s"'
}

case_minor_upgrade() {
    has_builds 15.5 15.6 || return 0
    ln -s "$PG_BUILDS" pg
    benchprobe run txid-sweep.toml --quiet --pg pg/15.5 --pg pg/15.6
}

case_store_bypass() { benchprobe run store-bypass.toml --quiet; }
