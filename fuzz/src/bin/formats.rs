//! Gives each input to every parser: alone, and together as an import does.
#![no_main]

use benchprobe_formats::log_run::LogRun;
use benchprobe_formats::record::{Batch, Labels};
use benchprobe_formats::{context_log, pgbench, pidstat, placing, reader, sysbench, version};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let (mut pgbench, mut pidstat, mut log) =
        (pgbench::Parser::default(), pidstat::Parser::default(), LogRun::default());
    for line in text.lines() {
        pgbench.read(line, &line.to_lowercase());
        pidstat.read(line);
        log.read(line.as_bytes());
    }
    pgbench.close();
    log.merge(log.clone());
    log.summary();
    sysbench::parse(text.lines());
    context_log::parse(text.lines().map(str::to_owned));
    version::series(&Vec::from_iter(text.lines().take(4)));

    let Ok(reading) = reader::read(bytes) else { return };
    let (mut batch, labels) = (Batch::default(), Labels::default());
    for run in reading.runs.into_iter().chain(reading.log.map(|log| log.summary())) {
        batch.add_run(run, &labels, "variant", "file").expect("no label can be contradicted");
    }
    batch.add_soaks(reading.processes, &labels, "variant", "file");
    _ = batch.complete(true);
    let claims = batch.runs.into_iter().map(|run| (run.variant, run.claim));
    placing::place(&Vec::from_iter(
        claims.map(|(variant, claim)| placing::Claimant { variant, claim }),
    ));
});
