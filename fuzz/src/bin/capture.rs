//! Reads each input as a server log, and checks what a replay relies on.
#![no_main]

use benchprobe_capture::{Kind, Options, read_bytes};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A first line with an escape in it is taken for `--log-prefix`.
    let first = bytes.split(|&byte| byte == b'\n').next().filter(|line| line.starts_with(b"%"));
    let options = Options {
        log_prefix: first.map(|line| String::from_utf8_lossy(line).into()),
        database: bytes.ends_with(b"!").then(|| "shop".into()),
    };
    let Ok(reading) = read_bytes(bytes, &options) else { return };
    let capture = reading.capture;
    let kept: u64 = capture.statements.iter().map(|statement| statement.executions).sum();
    assert_eq!(kept + capture.counts.left_out.values().sum::<u64>(), capture.counts.executions);
    for unit in &capture.units {
        assert!(unit.session < capture.sessions.len() && unit.weight >= 1.0);
        let kinds = unit.executions.iter().map(|e| capture.statements[e.statement].kind);
        let is_inner = |kind: &Kind| !matches!(kind, Kind::Begin | Kind::Commit | Kind::Rollback);
        match &Vec::from_iter(kinds)[..] {
            [Kind::Begin, inner @ .., Kind::Commit | Kind::Rollback] => {
                assert!(inner.iter().all(is_inner));
            }
            kinds => assert!(matches!(kinds, [kind] if is_inner(kind)), "{kinds:?}"),
        }
    }
});
