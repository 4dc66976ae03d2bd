# shellcheck shell=bash disable=SC2016,SC2154
# Kills the command at random moments. Sourced by run.sh.

# The processes that work in this bench's folders for the command.
left_over() { find /proc/[0-9]*/cwd -maxdepth 0 -lname "$work/*" 2>/dev/null | wc -l || true; }
stored_rounds() { find "$BENCHPROBE_HOME"/{experiments,steps} -name '*.jsonl' -exec cat {} + | grep -cE '"kind":"(replay_)?round".*\}$' || true; }

# Each command would go on for an hour. A resume takes up the one before it.
case_kills() {
    local endless=(--quiet --margin 0.001% --budget 1h) signals=(KILL TERM KILL HUP) lost=0 left=0 early=0 before n pid
    local example=$bench/../examples/replay
    mkdir -p killed "$BENCHPROBE_HOME"/{experiments,steps} && echo 'SELECT :n' >killed/s.sql
    RANDOM=1
    for n in $(seq 0 $((${TRIES:-100} - 1))); do
        case $((n % 6)) in
        0) set -- run --script s.sql -D n=1 --control --clients 4 --duration 200ms "${endless[@]}" ;;
        2) set -- run --replay "$example/postgresql.log" --dump "$example/shop.sql" --set jit=on,off "${endless[@]}" ;;
        4) set -- bisect --script s.sql -D n=1 --set work_mem=1MB,2MB,3MB,4MB --duration 200ms "${endless[@]}" ;;
        *) set -- resume --quiet ;;
        esac
        (cd killed && exec benchprobe "$@" >/dev/null 2>"$work/said") &
        pid=$!
        sleep "$((RANDOM % 7)).$((RANDOM % 10))$((RANDOM % 10))"
        before=$(stored_rounds)
        kill "-${signals[RANDOM % 4]}" "$pid" 2>/dev/null || { early=$((early + 1)) && echo "$1 had ended: $(cat said)"; }
        { wait "$pid" || true; } 2>/dev/null
        for _ in $(seq 100); do [ "$(left_over)" != 0 ] || break; sleep 0.1; done
        left=$((left + $(left_over)))
        [ "$(stored_rounds)" -ge "$before" ] || lost=$((lost + 1))
    done
    echo "$((n + 1 - early)) kills: $lost lost a round, $left processes were left; the files hold $(stored_rounds) rounds"
    # Every file must open, with each of its rounds.
    find "$BENCHPROBE_HOME"/{experiments,steps} -name '*.jsonl' -size +0 | while read -r file; do
        benchprobe report "$file" --format json | jq -r --argjson stored "$(grep -cE '"kind":"(replay_)?round".*\}$' "$file")" \
            'if ([.runs[].round | select(. > 0)] | unique | length) == $stored then "opens whole" else "LACKS ROUNDS" end' || echo "DOES NOT OPEN"
    done | sort | uniq -c
}
