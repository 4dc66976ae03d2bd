//! Samples a server's stacks with Linux's perf. A timer drives it, so it needs no hardware counters.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use benchprobe_host::process;
use nix::sys::stat::Mode;
use nix::time::ClockId;
use tempfile::TempDir;

use super::stacks::Stacks;
use crate::sys::error::{bad_input, refuse};
use crate::sys::process::child::Job;
use crate::sys::process::scratch;
use crate::sys::{interrupt, text};

/// Of CPU time, between samples. It is no round number, so that it keeps step with nothing.
const PERIOD: Duration = Duration::from_micros(251);
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_TRIES: u32 = 4;

fn perf(folder: &Path) -> Command {
    let mut perf = Command::new("perf");
    perf.current_dir(folder)
        .env("LC_ALL", "C")
        .env("PERF_CONFIG", "/dev/null")
        .env_remove("DEBUGINFOD_URLS");
    perf
}

/// It writes `perf.data`, and takes orders through the pipes in its folder. It samples from the start,
/// since it would not learn of a backend that is born while it is paused.
fn record(folder: &Path, period: Duration) -> Result<(Command, [File; 2])> {
    let pipe = |name: &str| -> Result<File> {
        nix::unistd::mkfifo(&folder.join(name), Mode::S_IRUSR | Mode::S_IWUSR)?;
        Ok(File::options()
            .read(true)
            .write(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(folder.join(name))?)
    };
    let mut perf = perf(folder);
    perf.args([
        "record",
        "-e",
        "cpu-clock",
        "-g",
        "-c",
        &period.as_nanos().to_string(),
        "-o",
        "perf.data",
    ]);
    perf.args([
        "--no-buildid",
        "--no-buildid-cache",
        "--no-bpf-event",
        "--clockid=CLOCK_MONOTONIC",
        "--control=fifo:orders,answers",
    ]);
    Ok((perf, [pipe("orders")?, pipe("answers")?]))
}

/// Refuses a machine on which it would not work.
pub fn check() -> Result<()> {
    if which::which("perf").is_err() {
        refuse!("--profile needs perf; install it (on Debian: apt install linux-perf)");
    }
    let folder = scratch::folder(Path::new("/tmp"))?;
    let (mut perf, _pipes) = record(folder.path(), PERIOD)?;
    let mut job = Job::start(perf.args(["--", "true"]), Stdio::null(), None)?;
    job.finish(None).map(drop).map_err(|_| {
        let said = job.printed();
        let first = said.lines().find(|line| line.len() > "Warning:".len()).unwrap_or_default();
        match ["perf_event_paranoid", "ermission", "not permitted"].iter().any(|words| said.contains(words)) {
            true => bad_input!(
                "--profile lacks the right to sample; run \"sudo sysctl kernel.perf_event_paranoid=1\", and give a container CAP_PERFMON. perf says: {first}"
            ),
            false => bad_input!("--profile needs a perf of version 5.11 or later that works on this kernel; this one says: {first}"),
        }
    })
}

/// perf refuses the whole list if one process has ended since it was made.
fn with_living<T>(list: impl Fn() -> Vec<i32>, attach: impl Fn(&[i32]) -> Result<T>) -> Result<T> {
    for _ in 1..MOST_TRIES {
        let pids = list();
        let attached = attach(&pids);
        if attached.is_ok() || !pids.into_iter().any(process::has_ended) {
            return attached;
        }
    }
    attach(&list())
}

pub struct Sampler {
    // First, so that it has ended before its folder goes.
    job: Job,
    pipes: [File; 2],
    period: Duration,
    /// Of the measured window, by perf's clock.
    edges: Vec<Duration>,
    folder: TempDir,
}

impl Sampler {
    /// Follows the processes that `list` gives, and those that they start from now on. `work` is the most
    /// CPU time that they can use; a long run is sampled less often, so that its samples stay few.
    pub fn attach(list: impl Fn() -> Vec<i32>, work: Duration, scratch: &Path) -> Result<Self> {
        with_living(list, |pids| Self::attach_to(pids, work, scratch))
    }

    fn attach_to(pids: &[i32], work: Duration, scratch: &Path) -> Result<Self> {
        let (folder, period) = (scratch::folder(scratch)?, PERIOD.max(work / 20_011));
        let (mut perf, pipes) = record(folder.path(), period)?;
        perf.arg("-p").arg(Vec::from_iter(pids.iter().map(i32::to_string)).join(","));
        let mut sampler = Self {
            job: Job::start(&mut perf, Stdio::null(), None)?,
            pipes,
            period,
            edges: Vec::new(),
            folder,
        };
        // It answers once it is ready.
        sampler.order("enable").map(|()| sampler)
    }

    fn order(&mut self, order: &str) -> Result<()> {
        let [orders, answers] = &mut self.pipes;
        orders.write_all(format!("{order}\n").as_bytes())?;
        let answered = interrupt::poll(PATIENCE, || {
            let is_running = self.job.is_running();
            let has_answered = answers.read(&mut [0; 16]).is_ok();
            ensure!(is_running || has_answered, "perf ended: {}", self.job.last_lines());
            Ok(has_answered.then_some(()))
        });
        answered?.context("perf does not answer")
    }

    /// The first call opens the window whose samples count, and the second closes it.
    pub fn mark_edge(&mut self) {
        self.edges.extend(ClockId::CLOCK_MONOTONIC.now().map(Duration::from));
    }

    pub fn finish(mut self) -> Result<Stacks> {
        self.order("stop")?;
        self.job.finish(None).context("perf failed")?;
        let mut printed = tempfile::tempfile_in(self.folder.path())?;
        let mut script = perf(self.folder.path());
        script.args(["script", "-i", "perf.data", "--no-inline", "-F", "tid,ip,sym,dso"]);
        let edges = self.edges.iter().map(|at| format!("{:.6}", at.as_secs_f64()));
        script.arg(format!("--time={}", Vec::from_iter(edges).join(",")));
        Job::start(&mut script, Stdio::null(), Some(printed.try_clone()?.into()))?
            .finish(None)
            .context("perf could not read its samples")?;
        printed.rewind()?;
        Ok(Stacks::parse(text::lines(printed), self.period.as_secs_f64() * 1e6))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn only_a_process_that_has_ended_earns_another_try_and_not_without_end() {
        let (living, ended) = (std::process::id() as i32, i32::MAX);
        let outcome = |stale_lists: u32, is_broken: bool| {
            let lists = Cell::new(0);
            let list =
                || vec![if lists.replace(lists.get() + 1) < stale_lists { ended } else { living }];
            let attach =
                |pids: &[i32]| (pids == [living] && !is_broken).then_some(()).context("no");
            (with_living(list, attach).is_ok(), lists.get())
        };
        assert_eq!([outcome(0, false), outcome(1, false)], [(true, 1), (true, 2)]);
        assert_eq!([outcome(0, true), outcome(99, false)], [(false, 1), (false, MOST_TRIES)]);
    }
}
