//! The memory of processes over time, as `pidstat -r` prints it in any language.

use crate::field::number;

/// When a process has this many samples, every other one goes.
const MOST_SAMPLES: usize = 1024;
const MOST_PROCESSES: usize = 10_000;
/// Clocks of 12 and of 24 hours agree on this.
const HALF_DAY: u64 = 12 * 3600;
const FIRST_EPOCH: u64 = 1_000_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub command: String,
    /// Seconds since its first sample, and bytes of RSS. The last is always there.
    pub samples: Vec<(f64, f64)>,
    /// The bytes of VSZ in each sample; 0 if there was no such column, or it was rounded to gigabytes.
    sizes: Vec<f64>,
    pub rows: u64,
    /// It was printed in gigabytes, which hides any leak but a gross one.
    pub is_coarse: bool,
    clock: u64,
    /// Rows between kept samples.
    stride: u64,
}

impl Process {
    /// Whether its address space stood still for the first or the second half of the time after its
    /// warm-up. RSS then grew by touching memory that was there already, such as shared buffers.
    pub fn lacks_allocation(&self) -> bool {
        const LEAST_BYTES: f64 = 512.0 * 1024.0;
        let n = self.sizes.len();
        // The least of an eighth ignores what was taken and given back.
        let floor = |sixteenth: usize| {
            let eighth = &self.sizes[n * sixteenth / 16..(n * (sixteenth + 2)).div_ceil(16)];
            eighth.iter().copied().fold(f64::MAX, f64::min)
        };
        let is_known = self.sizes.iter().zip(&self.samples).all(|(size, sample)| *size >= sample.1);
        let ends = self.samples.first().zip(self.samples.last());
        let has_grown = ends.is_some_and(|(first, last)| last.1 - first.1 > LEAST_BYTES);
        is_known && has_grown && (floor(8) - floor(2)).min(floor(14) - floor(8)) < LEAST_BYTES
    }
}

/// A size in bytes, and the power of 1024 kB that it was printed in.
fn size(text: &str) -> Option<(f64, usize)> {
    let power = ["k", "m", "g", "t"]
        .iter()
        .position(|unit| text.to_lowercase().trim_end_matches('b').ends_with(unit))
        .unwrap_or(0);
    Some((number(text)? * 1024f64.powi(power as i32 + 1), power))
}

/// Places among the columns that follow the time.
#[derive(Clone, Copy)]
struct Columns {
    pid: usize,
    rss: usize,
    vsz: Option<usize>,
    command: usize,
}

#[derive(Default)]
pub struct Parser {
    columns: Option<Columns>,
    places: std::collections::HashMap<u32, usize>,
    pub processes: Vec<Process>,
}

/// The time that a row starts with, in seconds, and the words after it. It is an epoch, or three
/// numbers with any signs and words among them.
fn split_time<'a>(words: &'a [&'a str]) -> Option<(u64, &'a [&'a str])> {
    let mut numbers = Vec::new();
    for (at, word) in words.iter().enumerate().take(4) {
        numbers.extend(
            word.split(|c: char| !c.is_ascii_digit())
                .filter_map(|digits| digits.parse::<u64>().ok()),
        );
        let rest = &words[at + 1..];
        match numbers[..] {
            [epoch @ FIRST_EPOCH..4_000_000_000] => return Some((epoch, rest)),
            [hour @ 0..=24, minute @ 0..60, second @ 0..=60] => {
                let is_half = |word: &str| {
                    ["am", "pm"].contains(&word.to_lowercase().replace('.', "").as_str())
                };
                return Some((
                    hour * 3600 + minute * 60 + second,
                    &rest[usize::from(rest.first().is_some_and(|word| is_half(word)))..],
                ));
            }
            _ => {}
        }
    }
    None
}

impl Parser {
    /// Takes a tidy line, and returns whether it is pidstat's.
    pub fn read(&mut self, line: &str) -> bool {
        let is_header = line.to_lowercase().ends_with(" command");
        if self.columns.is_none() && !is_header {
            return false;
        }
        let words: Vec<_> = line.split(' ').collect();
        let place = |names: &[&str]| {
            words.iter().position(|word| names.iter().any(|name| word.eq_ignore_ascii_case(name)))
        };
        match place(&["UID", "USER", "PID", "TGID"]).filter(|_| is_header) {
            Some(first) => {
                // Each of its reports has a header, and only one has memory. top and ps have no faults.
                let found = place(&["PID", "TGID"])
                    .zip(place(&["RSS"]))
                    .filter(|(pid, rss)| pid < rss && place(&["minflt/s"]).is_some());
                self.columns = found.map(|(pid, rss)| Columns {
                    pid: pid - first,
                    rss: rss - first,
                    vsz: place(&["VSZ"]).and_then(|vsz| vsz.checked_sub(first)),
                    command: words.len() - 1 - first,
                });
                true
            }
            None => self.read_row(&words).is_some(),
        }
    }

    fn read_row(&mut self, words: &[&str]) -> Option<()> {
        let (columns, (clock, fields)) = (self.columns?, split_time(words)?);
        let (pid, rss) = (fields.get(columns.pid)?.parse().ok()?, *fields.get(columns.rss)?);
        let (bytes, power) = size(rss)?;
        let vsz = columns.vsz.and_then(|vsz| size(fields.get(vsz)?));
        let command = fields.get(columns.command..).filter(|words| !words.is_empty())?.join(" ");
        if !self.places.contains_key(&pid) && self.processes.len() < MOST_PROCESSES {
            self.places.insert(pid, self.processes.len());
            self.processes.push(Process {
                pid,
                command: command.chars().take(120).collect(),
                clock,
                stride: 1,
                ..Process::default()
            });
        }
        let process = &mut self.processes[*self.places.get(&pid)?];
        // A clock that is set back, as at the end of summer time, adds nothing.
        let passed = if clock.min(process.clock) >= FIRST_EPOCH {
            clock.checked_sub(process.clock)
        } else {
            Some((clock + HALF_DAY - process.clock % HALF_DAY) % HALF_DAY)
                .filter(|&passed| passed < HALF_DAY / 2)
        };
        let time = process.samples.last().map_or(0.0, |last| last.0) + passed.unwrap_or(0) as f64;
        if process.rows > 0 && !(process.rows - 1).is_multiple_of(process.stride) {
            process.samples.pop();
            process.sizes.pop();
        } else if process.samples.len() == MOST_SAMPLES {
            process.samples = process.samples.iter().copied().step_by(2).collect();
            process.sizes = process.sizes.iter().copied().step_by(2).collect();
            process.stride *= 2;
        }
        process.samples.push((time, bytes));
        process.sizes.push(vsz.filter(|&(_, power)| power < 2).map_or(0.0, |(bytes, _)| bytes));
        (process.clock, process.rows, process.is_coarse) =
            (clock, process.rows + 1, process.is_coarse || power >= 2);
        Some(())
    }
}
