//! pgbench on one other machine, driven through the standard input of an `sh` there.
//!
//! Its log stays on that machine until the run has ended, so that fetching it disturbs nothing. The
//! edges of the measured window are read from that machine's own clock.

use std::fs::File;
use std::io::{ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use benchprobe_formats::pgbench_log;
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::tally::Tally;
use super::workspace::Workspace;
use super::{Totals, pgbench};
use crate::pg::failure::{Failure, Fault};
use crate::sys::interrupt;
use crate::sys::process::child::Job;

const BEAT_INTERVAL: Duration = Duration::from_millis(250);
/// Less than the silence after which `host.sh` ends its pgbench.
const SILENCE: Duration = Duration::from_secs(10);
const LOGIN: Duration = Duration::from_secs(120);

pub struct Host {
    pub name: String,
    // Before the launcher, so that the shell hears the end of its input.
    input: Option<PipeWriter>,
    output: PipeReader,
    launcher: Job,
    partial: Vec<u8>,
    workspace: Workspace,
    tally: Tally,
    threads: u32,
    /// pgbench's, at each edge.
    cpu_seconds: Vec<f64>,
    beat_sent: Instant,
    /// Since when an answer is owed.
    asked: Option<Instant>,
    pub is_ready: bool,
    pub is_running: bool,
    pub edges: usize,
    pub status: Option<i32>,
    is_fetched: bool,
}

pub fn quoted(words: impl IntoIterator<Item = impl AsRef<str>>) -> Result<String> {
    let words: Vec<_> = words.into_iter().collect();
    Ok(shlex::try_join(words.iter().map(AsRef::as_ref))?)
}

impl Host {
    /// Logs in. `launcher` has `{host}` where the name goes, or else it goes last.
    pub fn open(
        name: &str,
        launcher: &[String],
        threads: u32,
        tally: Tally,
        workspace: Workspace,
    ) -> Result<Self> {
        let mut words: Vec<_> = launcher.iter().map(|word| word.replace("{host}", name)).collect();
        words.extend((words == launcher).then(|| name.to_owned()));
        let ((their_input, input), (output, their_output)) = (std::io::pipe()?, std::io::pipe()?);
        fcntl(&output, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        fcntl(&input, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).arg("sh");
        let mut host = Self {
            name: name.to_owned(),
            input: Some(input),
            output,
            launcher: Job::start(&mut command, their_input.into(), Some(their_output.into()))?,
            partial: Vec::new(),
            workspace,
            tally,
            threads,
            cpu_seconds: Vec::new(),
            beat_sent: Instant::now(),
            asked: Some(Instant::now()),
            is_ready: false,
            is_running: false,
            edges: 0,
            status: None,
            is_fetched: false,
        };
        host.send(include_str!("host.sh"))?;
        Ok(host)
    }

    /// Sends a line for its shell.
    pub fn send(&mut self, line: &str) -> Result<()> {
        let text = format!("{line}\n");
        let mut rest = text.as_bytes();
        let sent = interrupt::poll(LOGIN, || {
            match self.input.as_mut().context("it is closed")?.write(rest) {
                Ok(length) => rest = &rest[length..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => return Err(self.lost("the connection ended")),
            }
            Ok(rest.is_empty().then_some(()))
        })?;
        sent.ok_or_else(|| self.lost("it takes no input"))
    }

    fn lost(&mut self, how: &str) -> anyhow::Error {
        _ = self.launcher.wait(Duration::from_millis(200));
        let printed = self.launcher.printed();
        let last = printed
            .lines()
            .rfind(|line| !line.trim().is_empty())
            .map_or(String::new(), |line| format!(": {:.300}", line.trim()));
        match self.is_ready {
            true => anyhow!(Failure::new(
                Fault::Lost,
                format!("the load host {} was lost; {how}{last}", self.name)
            )),
            false => anyhow!(
                "cannot run pgbench on the load host {}; {how}{last}; it needs a login without a prompt, and pgbench on its PATH",
                self.name
            ),
        }
    }

    /// Takes in what it has said, and shows it that the harness is alive.
    pub fn listen(&mut self) -> Result<()> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            interrupt::check()?;
            match self.output.read(&mut buffer) {
                Ok(0) => return Err(self.lost("the connection ended")),
                Ok(length) => self.partial.extend(&buffer[..length]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error.into()),
            }
            let whole = self.partial.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
            let lines: Vec<_> = self.partial.drain(..whole).collect();
            lines.split(|&byte| byte == b'\n').try_for_each(|line| self.hear(line))?;
            if self.is_ready {
                self.asked = self.asked.map(|_| Instant::now());
            }
        }
        let limit = if self.is_ready { SILENCE } else { LOGIN };
        if self.asked.is_some_and(|since| since.elapsed() > limit) {
            return Err(self.lost(&format!("it did not answer for {} s", limit.as_secs())));
        }
        if self.asked.is_none() && self.beat_sent.elapsed() >= BEAT_INTERVAL {
            (self.beat_sent, self.asked) = (Instant::now(), Some(Instant::now()));
            self.send("beat")?;
        }
        Ok(())
    }

    fn hear(&mut self, line: &[u8]) -> Result<()> {
        let Some(answer) = line.strip_prefix(b"@") else {
            // A line that is damaged shows as one too few.
            pgbench_log::parse_line(line)
                .into_iter()
                .for_each(|transaction| self.tally.add(transaction));
            return Ok(());
        };
        let answer = String::from_utf8_lossy(answer);
        match answer.split_once(' ').unwrap_or((&answer, "")) {
            ("ready", _) => (self.is_ready, self.asked) = (true, None),
            ("beat", _) => self.asked = None,
            ("running", _) => self.is_running = true,
            ("status", code) => self.status = Some(code.parse()?),
            ("edge", figures) => {
                let figures =
                    figures.split_whitespace().map(str::parse).collect::<Result<Vec<u64>, _>>()?;
                self.tally.mark_edge(figures.first().context("a load host gave no time")? / 1000);
                self.cpu_seconds
                    .extend((figures.len() == 3).then(|| (figures[1] + figures[2]) as f64 / 100.0));
                self.edges += 1;
            }
            (stream @ ("stdout" | "stderr"), text) => writeln!(
                File::options().create(true).append(true).open(self.workspace.file(stream))?,
                "{text}"
            )?,
            ("fetched", _) => self.is_fetched = true,
            _ => {}
        }
        Ok(())
    }

    /// Once pgbench has ended: brings what it printed and logged.
    pub fn fetch(&mut self) -> Result<()> {
        if !self.is_fetched {
            self.send("fetch")?;
            while !self.is_fetched {
                self.listen()?;
                std::thread::sleep(Duration::from_micros(200));
            }
        }
        match self.status {
            Some(0) => Ok(()),
            status => {
                let ended = format!("pgbench ended with status {}", status.unwrap_or(-1));
                Err(self
                    .workspace
                    .failure(ended)
                    .context(format!("on the load host {}", self.name)))
            }
        }
    }

    pub fn count(&mut self) -> Result<Totals> {
        self.fetch()?;
        ensure!(self.edges == 2, "pgbench ended early on the load host {}", self.name);
        pgbench::check_log(&self.tally, self.workspace.lines("stdout"))
            .with_context(|| format!("on the load host {}", self.name))?;
        let count = self.tally.count();
        let spent = self.cpu_seconds.get(1).map(|last| last - self.cpu_seconds[0]);
        Ok(Totals {
            client_busy: spent.map(|cpu| cpu / count.seconds / f64::from(self.threads)),
            ..count
        })
    }

    pub fn printed(&self, stream: &str) -> impl Iterator<Item = String> {
        self.workspace.lines(stream).map(|line| format!("{}: {line}\n", self.name))
    }
}

impl Drop for Host {
    /// At the end of its input, the shell ends pgbench and removes its folder.
    fn drop(&mut self) {
        self.input = None;
        let start = Instant::now();
        while self.launcher.is_running() && start.elapsed() < Duration::from_secs(2) {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
