# shellcheck shell=bash disable=SC2016,SC2154
# Patches and bisections on PostgreSQL's real source. Sourced by run.sh.
# PG_SOURCE names a git repository of PostgreSQL 15.6 or later. The builds stay in $PG_BUILDS/from-git.

in_source() { git -C source -c user.name=bench -c user.email=bench@example.invalid "$@"; }
has_source() {
    if [ ! -d "${PG_SOURCE:-}" ] || [ ! -d "${PG_BUILDS:-}" ]; then
        echo "skipped: it needs PG_SOURCE and PG_BUILDS"
        return 1
    fi
    [ ! -d source ] || return 0
    git clone -q --shared "$PG_SOURCE" source && in_source tag base
    mkdir -p "$BENCHPROBE_HOME" "$PG_BUILDS/from-git" && ln -s "$PG_BUILDS/from-git" "$BENCHPROBE_HOME/builds"
}
as_patch() { in_source diff >"$1.patch" && in_source checkout -q .; }

# Adds about so many percent to a lookup. SPINS is the multiplications that make one percent.
spin() {
    local loop="{ uint64 x = count; for (int i = 0; i < $(($1 * ${SPINS:-175})); i++) { x = x * x + 1; __asm__ volatile(\"\" : \"+r\"(x)); } }"
    sed -i "/^standard_ExecutorRun(/,/^}/ s|^\tCmdType.*operation;|&\n\tint spun pg_attribute_unused() = ({ $loop 0; });|" source/src/backend/executor/execMain.c
}
# Adds functions that nothing calls to a file of the executor.
pad() {
    local n
    for n in $(seq "$2"); do
        echo "extern void pad_$1_$3_$n(void); void pad_$1_$3_$n(void) { __asm__ volatile(\".skip $((n * 52)), 0\"); }"
    done >>"source/src/backend/executor/$1.c"
}
lookups=(--script planted.sql --setup planted.setup.sql -D extra=0 --protocol prepared)

case_patch() {
    has_source || return 0
    spin 3 && as_patch spin
    repeat 10 measure --git source --rev base --patch spin.patch "${lookups[@]}" --profile |
        show '"\(verdicts); the function has rank \(.functions[] | select(.function == "standard_ExecutorRun") | "\(.rank), \(.change_us * 1000 | r(0)) ns")"'
}

# Each try has other padding, since one build is one draw.
case_padding() {
    has_source || return 0
    for n in $(seq "${TRIES:-20}"); do
        pad execAmi $((1 + (n - 1) % ${PADDINGS:-20})) 0 && as_patch padding
        for layouts in 20 1; do
            measure --git source --rev base --patch padding.patch "${lookups[@]}" --layouts $layouts --budget "${BUDGET:-60s}" |
                show '"\($layouts) layouts, \(verdicts)"' --arg layouts $layouts
        done
    done
}

# 32 commits. The 16th does not build, and the 21st spins as often as it is told.
make_history() {
    local files=(execAmi execUtils nodeIndexscan execTuples)
    in_source checkout -q base
    for n in $(seq 32); do
        pad "${files[n % 4]}" 1 "$n"
        [ "$n" != 16 ] || echo 'not C' >>source/src/backend/executor/execScan.c
        [ "$n" != 17 ] || sed -i '$d' source/src/backend/executor/execScan.c
        [ "$n" != 21 ] || [ "$1" = 0 ] || spin "$1"
        in_source commit -qam "Commit $n"
    done
}
bisected() {
    benchprobe bisect --quiet --format json "$@" |
        show '"\(.bisections | map("\(.status): \(.subject // "\(.before) to \(.after)"), \(.verdict) \(.ratio | percent | r(1))%") | join("; ")); \(.bisection_steps | "\(length) steps, \(map(select(.verdict == "not_tested")) | length) skipped, \(map(select(.verdict == "inconclusive")) | length) open, \(map(.seconds) | add | r(0)) s of measuring")"'
}

case_bisect() {
    has_source || return 0
    make_history 5
    repeat 10 bisected --git source --good base --bad HEAD "${lookups[@]}"
}

case_bisect_none() {
    has_source || return 0
    make_history 0
    repeat 1 bisected --git source --good base --bad HEAD "${lookups[@]}"
}

case_bisect_releases() {
    has_builds 15.{1..6} 16.{1..6} || return 0
    bisected --script outer-join.sql --setup outer-join.setup.sql --margin 10% --pg="$PG_BUILDS/16."{1..6}
    bisected leak --script do-block-leak.sql --pg="$PG_BUILDS/15."{1..6}
}

# Undoes the fix of the JIT leak, and writes the report and its chart into results/.
case_jit_leak() {
    has_source || return 0
    sed -i 's/^#define LLVMJIT_LLVM_CONTEXT_REUSE_MAX .*/&000000/' source/src/backend/jit/llvm/llvmjit.c && as_patch no-fix
    benchprobe run leak --quiet --git source --rev base --patch no-fix.patch | tee "$bench/../results/jit-leak.txt"
    chart jit-leak "A backend"
}

case_xml_stack() {
    has_builds 16.9 || return 0
    benchprobe run leak --quiet --script xml-leak.sql --pg "$PG_BUILDS/16.9"
}
