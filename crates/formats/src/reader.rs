//! Reads saved output of any of the tools, in pieces and within limits, and tells them apart.

use std::collections::VecDeque;

use crate::field::tidy;
use crate::heading::{self, Outline};
use crate::log_run::LogRun;
use crate::summary::Summary;
use crate::{pgbench, pidstat, sysbench};

pub const MOST_LINE_BYTES: usize = 1 << 20;
pub const MOST_RUNS: usize = 100_000;
/// Lines that are not of a log take far longer to read.
pub const MOST_TEXT_LINES: u64 = 2_000_000;
/// How far before a run any line may be its heading. One that looks like a heading may be further.
pub const PREAMBLE_LINES: usize = 200;
const MOST_HEADINGS: usize = 500_000;
/// Fewer lines than this are a log only if the file has no more of other text.
const LEAST_LOG_LINES: usize = 8;

/// Why a file was not read to its end.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    NotText,
    LongLine(u64),
    TooMuch,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::NotText => write!(
                f,
                "it is not text; unpack an archive, and save UTF-16 with a byte-order mark"
            ),
            Self::LongLine(line) => write!(f, "line {line} is over the limit of 1 MB; remove it"),
            Self::TooMuch => write!(
                f,
                "it is over the limit of {MOST_RUNS} runs, or {MOST_TEXT_LINES} lines that are not a log's; split it"
            ),
        }
    }
}

#[derive(Default)]
pub struct Reading {
    /// In the order of the file.
    pub runs: Vec<Summary>,
    /// Only if the file is mostly that.
    pub log: Option<LogRun>,
    pub processes: Vec<pidstat::Process>,
}

impl Reading {
    /// Why it holds nothing, if so.
    pub fn lack(&self) -> Option<&'static str> {
        let is_empty = self.runs.is_empty() && self.log.is_none() && self.processes.is_empty();
        is_empty.then_some("it has no output of pgbench, sysbench or pidstat -r")
    }
}

#[derive(Default)]
pub struct Reader {
    partial: Vec<u8>,
    ended_with_return: bool,
    lines: u64,
    text_lines: u64,
    preamble: VecDeque<String>,
    /// What looks like a heading, with its line. Loading between it and its run does not clear it.
    headings: VecDeque<(u64, String)>,
    pgbench: pgbench::Parser,
    sysbench: sysbench::Parser,
    pidstat: pidstat::Parser,
    log: LogRun,
}

impl Reader {
    /// Takes the next bytes. Lines may end in any way.
    pub fn push(&mut self, mut bytes: &[u8]) -> Result<(), Refusal> {
        if self.lines == 0 && bytes.iter().take(512).filter(|&&byte| byte == 0).count() > 1 {
            return Err(Refusal::NotText);
        }
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            let is_rest_of_crlf =
                std::mem::replace(&mut self.ended_with_return, bytes[end] == b'\r')
                    && end == 0
                    && self.partial.is_empty();
            if !self.partial.is_empty() {
                let line = [std::mem::take(&mut self.partial).as_slice(), &bytes[..end]].concat();
                self.read_line(&line)?;
            } else if !is_rest_of_crlf {
                self.read_line(&bytes[..end])?;
            }
            bytes = &bytes[end + 1..];
        }
        if self.partial.len() + bytes.len() > MOST_LINE_BYTES {
            return Err(Refusal::LongLine(self.lines + 1));
        }
        self.partial.extend(bytes);
        Ok(())
    }

    #[inline]
    fn read_line(&mut self, line: &[u8]) -> Result<(), Refusal> {
        self.lines += 1;
        if line.len() > MOST_LINE_BYTES {
            Err(Refusal::LongLine(self.lines))
        } else if self.log.read(line) {
            Ok(())
        } else {
            self.read_text(line)
        }
    }

    fn read_text(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.text_lines += 1;
        if self.text_lines > MOST_TEXT_LINES
            || self.pgbench.runs.len() + self.pgbench.cut_off.len() + self.sysbench.runs.len()
                > MOST_RUNS
        {
            return Err(Refusal::TooMuch);
        }
        // No line of these tools is longer, but for a command that pidstat shows.
        let line = tidy(&String::from_utf8_lossy(&bytes[..bytes.len().min(2000)]));
        if line.is_empty() || self.log.read(line.as_bytes()) || self.pidstat.read(&line) {
            return Ok(());
        }
        if self.log.lines > 0 && line.starts_with(|c: char| c.is_ascii_digit()) {
            self.log.damaged_at.get_or_insert(self.lines);
        }
        let lower = line.to_lowercase();
        // Both print "number of threads", so a run that is under way is asked first.
        let is_pgbenchs = self.pgbench.is_open() || !lower.contains("number of threads");
        // As in "## sysbench 1.0.20, patched". A tool's own lines may be marked up too, with a colon.
        let is_heading = line.starts_with("##") && !line.contains([':', '=']);
        let is_pgbenchs = is_pgbenchs && !is_heading;
        let run = match is_pgbenchs.then(|| self.pgbench.read(&line, &lower)).flatten() {
            None if is_heading => None,
            Some(run) => {
                self.sysbench.close();
                Some(run)
            }
            None => self.sysbench.read(&line, &lower),
        };
        match run {
            Some(run) => {
                if run.line == 0 {
                    (run.line, run.preamble) = (self.lines, self.preamble.drain(..).collect());
                }
                run.last_line = self.lines;
                self.preamble.clear();
            }
            None => {
                let line = String::from_iter(line.chars().take(200));
                if heading::is_likely(&line) && self.headings.len() < MOST_HEADINGS {
                    self.headings.push_back((self.lines, line.clone()));
                }
                self.preamble.drain(..self.preamble.len().saturating_sub(PREAMBLE_LINES - 1));
                self.preamble.push_back(line);
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Reading, Refusal> {
        let last = std::mem::take(&mut self.partial);
        self.read_line(&last)?;
        self.pgbench.close();
        self.sysbench.close();
        let mut runs = self.pgbench.runs;
        runs.append(&mut self.sysbench.runs);
        // Alone and without figures, they may be the standard error of runs in another file.
        let is_alone = runs.is_empty();
        runs.extend(self.pgbench.cut_off.into_iter().filter(|run| run.is_unfinished || !is_alone));
        runs.sort_by_key(|run| run.line);
        let (mut outline, mut last_line) = (Outline::default(), 0);
        for run in &mut runs {
            let before = self.headings.drain(..self.headings.partition_point(|h| h.0 < run.line));
            run.earlier = before.filter(|h| h.0 > last_line).map(|(_, line)| line).collect();
            let in_preamble = run.preamble.iter().filter(|line| heading::is_likely(line)).count();
            run.earlier.truncate(run.earlier.len().saturating_sub(in_preamble));
            (run.heading, last_line) = (outline.over(run), run.last_line);
        }
        let is_log = runs.is_empty()
            && self.pidstat.processes.is_empty()
            && self.log.lines > 0
            && self.log.lines >= self.preamble.len().min(LEAST_LOG_LINES) as u64;
        Ok(Reading { runs, log: is_log.then_some(self.log), processes: self.pidstat.processes })
    }
}

/// Reads a whole text.
pub fn read(bytes: &[u8]) -> Result<Reading, Refusal> {
    let mut reader = Reader::default();
    reader.push(bytes).and_then(|()| reader.finish())
}
