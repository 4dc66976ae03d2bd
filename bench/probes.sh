# shellcheck shell=bash disable=SC2016,SC2154
# What the probes cost. Sourced by run.sh.

case_recording() { in_psql -f recording.sql; }

case_histogram() {
    cargo test -q --manifest-path "$bench/../Cargo.toml" --release -p benchprobe-stats --lib \
        percentiles -- --nocapture | grep worst
}

case_txid() {
    for protocol in prepared simple; do
        measure --script txid.sql -D probe=0,1 --clients 4 --protocol $protocol --duration 3s --confidence 99.9% --rounds 8 |
            show '.comparisons[0] | "\(.protocol): benchprobe.txid() has \(.ratio * 100 | r(1))% of the tps of txid_current() [\(.low * 100 | r(1)),\(.high * 100 | r(1))]"'
    done
}

case_crowd() {
    printf 'rounds = 1\n[[workload]]\nprobe = "txid"\nprotocol = "prepared"\nclients = 1536\n' >crowd.toml
    measure crowd.toml | show '"\(.status): \(.probes[0].backends) of 1536 backends recorded, \(.probes[0].iterations) calls, \(.wall | r(0)) s"'
}
