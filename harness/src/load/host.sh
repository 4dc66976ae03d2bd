# shellcheck shell=sh
# What a load host's sh is sent first. The harness then calls these functions, one a line. Each
# answer is a line that starts with @, and so stands apart from pgbench's log and from a banner.
folder=$(mktemp -d) && cd "$folder" || exit
LC_ALL=C
export LC_ALL
# These could send pgbench to another server than its connection string names.
unset PGHOSTADDR PGSERVICE

end_pgbench() { [ -e status ] || [ ! -s pid ] || kill -KILL "$(cat pid)"; }
trap 'trap "" HUP INT PIPE TERM; end_pgbench; rm -rf "$folder"' EXIT
trap exit HUP INT PIPE TERM

prepare() {
    "$1" --version </dev/null >/dev/null || exit
    case $(date +%N) in *[!0-9]*) echo "date has no %N; install coreutils" >&2 && exit ;; esac
    # shellcheck disable=SC3045  # every sh has it
    [ "$(ulimit -n)" -ge "$2" ] || ulimit -n "$2" || exit
    echo @ready
}

start() {
    {
        "$@" >stdout 2>stderr &
        echo $! >pid
        wait $!
        echo $? >status
    } </dev/null >/dev/null 2>&1 &
    # A network that is cut closes no connection, so silence has to end it too.
    {
        silence=0
        while sleep 1 && [ -d "$folder" ] && [ ! -e fetching ]; do
            if rm beat; then silence=0; else silence=$((silence + 1)); fi
            [ "$silence" -lt 15 ] || { end_pgbench; kill $$; rm -rf "$folder"; }
        done
    } </dev/null >/dev/null 2>&1 &
}

beat() {
    : >beat
    if [ -s status ]; then
        echo "@status $(cat status)"
    elif grep -qs '^progress:' stderr; then
        echo @running
    fi
    echo @beat
}

# With pgbench's user and system time, in ticks of 10 ms.
edge() { echo "@edge $(date +%s%N) $(cut -d' ' -f14,15 "/proc/$(cat pid)/stat" 2>/dev/null)"; }

finish() { [ -e status ] || kill -ALRM "$(cat pid)"; }

fetch() {
    : >fetching
    sed 's/^/@stdout /' stdout
    sed 's/^/@stderr /' stderr
    [ "$(cat status)" != 0 ] || cat log.*
    printf '\n@fetched\n'
}
