//! `benchprobe watch`: follows a backend that someone else is using. It only reads.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use benchprobe_host::process;
use benchprobe_model::experiment::Measure;
use benchprobe_model::record::{CellEntry, Design, Record, VariantEntry};
use benchprobe_model::soak::Soak;

use super::{args, report, run};
use crate::instrument::memory::{self, Gauge};
use crate::instrument::trace::Trace;
use crate::load::clock::Clock;
use crate::pg::connection::{Connection, Endpoint};
use crate::store::Store;
use crate::store::home::Home;
use crate::store::recorder::Recorder;
use crate::sys::error::{Exit, refuse};
use crate::sys::{interrupt, progress};

const INTERVAL: Duration = Duration::from_millis(50);

pub fn execute(flags: &args::Watch) -> Result<Exit> {
    let pid = flags.pid;
    let endpoint = flags.dsn.as_deref().map(Endpoint::parse).transpose()?;
    let connection =
        endpoint.map(|endpoint| endpoint.connect().context("cannot connect")).transpose()?;
    let gauge = match &connection {
        Some(connection) => match Gauge::for_remote(connection)? {
            Some(gauge) => gauge,
            None => refuse!(
                "that server's memory cannot be seen from here; install the extension, or run this on its host"
            ),
        },
        None => Gauge::Proc,
    };
    let is_there = matches!(gauge, Gauge::Extension) || memory::is_server_process(pid);
    if !is_there || gauge.read(pid, connection.as_ref())?.is_none() {
        refuse!(
            "there is no PostgreSQL process {pid}; take a pid from pg_stat_activity, of this machine or of the server that --dsn names"
        );
    }
    let home = Home::open()?;
    let mut store = Store::open(&home, flags.output.store.as_deref(), &[])?;
    let soak = follow(pid, gauge, connection.as_ref(), flags.duration.0)?;
    // Here Ctrl-C means "enough": the verdict is still wanted.
    interrupt::forgive();

    let variant = format!("pid {pid}");
    let design = Design {
        variants: vec![VariantEntry { name: variant.clone(), position: 1, role: None }],
        cells: vec![CellEntry {
            cell: 1,
            workload: "watch".into(),
            measure: Measure::Leak,
            load: None,
        }],
        ..Design::default()
    };
    let mut recorder = Recorder::begin(&home, &store, &flags.name, &run::command_line(), design)?;
    recorder.add(Record::Soak { cell: 1, variant: &variant, soak: &soak })?;
    recorder.add(Record::DONE)?;
    let journal = recorder.journal;
    store.holds(&journal.path, &journal.id);
    report::show(&store, &journal.id, None, &flags.output)
}

fn follow(
    pid: i32,
    gauge: Gauge,
    connection: Option<&Connection>,
    duration: Duration,
) -> Result<Soak> {
    let (clock, start, birth) = (Clock::start(), Instant::now(), process::start_time(pid));
    let mut trace = Trace::new(INTERVAL);
    let mut loaded_jit = None;
    while start.elapsed() < duration && !interrupt::happened() {
        let same = matches!(gauge, Gauge::Extension) || process::start_time(pid) == birth;
        let reading = gauge
            .read(pid, connection)
            .or_else(|error| if interrupt::happened() { Ok(None) } else { Err(error) })?;
        let Some(reading) = reading.filter(|_| same) else { break };
        trace.add(clock.now(), reading);
        if loaded_jit != Some(true) && trace.samples.len() % 16 == 2 {
            loaded_jit = gauge.sees_jit(pid, connection).or(loaded_jit);
        }
        let left = duration.saturating_sub(start.elapsed());
        progress::status(format_args!(
            "{} left; private memory {} kB",
            progress::roughly(left),
            reading.private / 1024
        ));
        std::thread::sleep(trace.interval.min(left));
    }
    if trace.samples.len() < 3 {
        return Ok(Soak::skipped("the backend did nothing while it was watched"));
    }
    Ok(Soak { used_jit: loaded_jit.unwrap_or(true), ..trace.by_clock() })
}
