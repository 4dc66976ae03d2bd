//! What sysbench 0.4 to 1.1 prints for an OLTP run.

use benchprobe_model::import::Doubt;
use benchprobe_model::notice::NoticeCode;

use crate::field::{count, number, tidy, value, whole};
use crate::summary::{Summary, Tool};
use crate::sysbench_name::{Name, Statements, UNKNOWN};

/// The tests of one statement a transaction, whose figures look alike.
const SINGLES: [&str; 7] = [
    "oltp_point_select",
    "select_random_points",
    "select_random_ranges",
    "oltp_insert",
    "oltp_delete",
    "oltp_update_index",
    "oltp_update_non_index",
];
pub(crate) const UNNAMED: Doubt = (
    NoticeCode::UnnamedTest,
    "sysbench does not name its test, and runs that print alike were taken for one; if they are not, name each with --workload",
);

#[derive(Default)]
struct Draft {
    run: Summary,
    /// Its threads have started, or it has printed the figures of a database test.
    is_a_run: bool,
    /// Figures of any test have begun.
    has_figures: bool,
    has_started: bool,
    reads: Option<f64>,
    writes: Option<f64>,
    others: Option<f64>,
    total: Option<f64>,
    events: Option<f64>,
    /// Of the latencies.
    avg_ms: Option<f64>,
    sum_ms: Option<f64>,
}

#[derive(Default)]
pub struct Parser {
    draft: Option<Draft>,
    /// The one of [`SINGLES`] that the last command line named. It may have been a loop.
    typed: Option<&'static str>,
    pub runs: Vec<Summary>,
}

/// The last run in these lines.
pub fn parse(lines: impl Iterator<Item = impl AsRef<str>>) -> Option<Summary> {
    let mut parser = Parser::default();
    for line in lines.map(|line| tidy(line.as_ref())) {
        parser.read(&line, &line.to_lowercase());
    }
    parser.close();
    parser.runs.pop()
}

/// `[ 2s ] thds: 16 tps: 1012.86 ...`
fn progress(line: &str) -> Option<(f64, f64)> {
    let (before, rest) = line.split_once("s ] th").or(line.split_once("s] th"))?;
    Some((number(before.rsplit_once('[')?.1)?, number(value(rest, "tps")?)?))
}

/// `12.345 |***** 17`
fn bucket(line: &str) -> Option<(u64, u64)> {
    let (ms, bar) = line.split_once(" |")?;
    let count: u32 = bar.trim_start_matches(['*', ' ']).parse().ok()?;
    Some(((number(ms).filter(|&ms| ms < 1e9)? * 1e3).round() as u64, count.into()))
}

/// Before 1.0 each latency has its unit, which may be seconds.
fn milliseconds(value: &str) -> Option<f64> {
    let unit = value.trim_start_matches(|c: char| c.is_ascii_digit() || ".,".contains(c));
    Some(number(value)? * if unit.starts_with('s') { 1e3 } else { 1.0 }).filter(|&ms| ms > 0.0)
}

impl Parser {
    /// Takes a tidy line, also in lower case, and returns the run to which it belongs if it is sysbench's.
    pub fn read(&mut self, line: &str, lower: &str) -> Option<&mut Summary> {
        let is_banner = ["sysbench 0.", "sysbench 1.", "sysbench v0.", "running the test with"]
            .iter()
            .any(|words| lower.contains(words));
        let threads = value(lower, "number of threads")
            .filter(|_| self.draft.is_some() || line.contains("Number of"));
        let rate = value(lower, "transactions").filter(|text| text.contains("per sec"));
        let is_heading = lower.contains("sql statistics") || lower.contains("oltp test statistics");
        let point = progress(lower);
        let is_over =
            self.draft.as_ref().is_some_and(|draft| match is_banner || threads.is_some() {
                true => draft.has_started || draft.has_figures,
                false => {
                    (is_heading || rate.is_some() || point.is_some())
                        && draft.run.transactions.is_some()
                }
            });
        let last = self.draft.as_ref().and_then(|draft| draft.run.progress.last());
        if is_over || point.zip(last).is_some_and(|(point, last)| point.0 < last.0) {
            self.close();
        }
        if is_banner || is_heading || threads.or(rate).is_some() || point.is_some() {
            self.draft.get_or_insert_default();
        }
        let draft = self.draft.as_mut()?;
        let run = &mut draft.run;
        if let Some((_, rest)) = lower.split_once("sysbench ").filter(|_| is_banner) {
            let version = rest.trim_start_matches('v').split([' ', ':']).next().unwrap_or_default();
            run.printed_by = Some(format!("sysbench {version:.40}"));
        }
        if let Some(threads) = threads {
            (run.clients, draft.has_started) = (count(threads), true);
        } else if let Some(text) = rate {
            run.transactions = whole(text);
            run.tps =
                text.split_once('(').and_then(|(_, tps)| number(tps)).filter(|&tps| tps > 0.0);
            (draft.is_a_run, draft.has_figures) = (true, true);
        } else if let Some(point) = point {
            run.add_progress(point);
            run.clients =
                run.clients.or(value(lower, "thds").or(value(lower, "threads")).and_then(count));
        } else if let Some(bucket) = bucket(lower) {
            run.histogram.extend((run.histogram.len() < Summary::MOST_POINTS).then_some(bucket));
        } else if let Some(at) = line.find("FATAL:") {
            run.fail(&line[at..]);
        } else if !is_banner && !is_heading {
            draft.read_field(lower)?;
        }
        Some(&mut draft.run)
    }

    /// Ends the run that is being read.
    pub fn close(&mut self) {
        let Some(mut draft) = self.draft.take() else { return };
        let is_a_command =
            |line: &&String| line.contains("oltp_") || line.contains("select_random_");
        let command = draft.run.preamble.iter().rfind(is_a_command);
        // Other text since the last command line may have been another command.
        let is_stale = self.typed.is_some() && command.is_none() && !draft.run.preamble.is_empty();
        if let Some(line) = command {
            let mut named = SINGLES.into_iter().filter(|test| line.contains(test));
            self.typed = named.next().filter(|_| named.next().is_none());
        }
        draft.run.tool = Tool::Sysbench;
        draft.run.threads = draft.run.clients;
        draft.run.workload =
            Some(draft.statements().map_or(UNKNOWN.into(), |s| s.key_name(self.typed)));
        draft.run.as_printed();
        draft.fill_in();
        let name = draft.statements().map(|statements| statements.name(self.typed));
        let Draft { mut run, is_a_run, has_figures, has_started, .. } = draft;
        // Loading, and the tests of CPU, memory and files, are no runs.
        let was_cut_off =
            !has_figures && (!run.progress.is_empty() || has_started && run.failure.is_some());
        if !is_a_run && !was_cut_off {
            return;
        } else if !is_a_run {
            run.end_with_progress();
        } else if run.tps.is_none() {
            run.fail("no transaction ran");
        }
        let is_ambiguous = name.as_ref().is_some_and(|name| name.is_ambiguous);
        run.doubts.extend((is_ambiguous || is_stale).then_some(UNNAMED));
        if let Some(Name { name, or, .. }) = name {
            (run.workload, run.or_workload) = (Some(name), or);
        }
        self.runs.push(run);
    }
}

impl Draft {
    fn statements(&self) -> Option<Statements> {
        Some(Statements {
            reads: self.reads?,
            writes: self.writes?,
            others: self.others,
            transactions: self.run.transactions.filter(|&done| done > 0.0)?,
            retries: self.run.errors.unwrap_or(0.0),
        })
    }

    /// Works out what was printed too coarsely, or on a line that is lost.
    fn fill_in(&mut self) {
        let run = &mut self.run;
        let counts = [&mut self.reads, &mut self.writes, &mut self.others];
        let known: f64 = counts.iter().filter_map(|count| **count).sum();
        if let [lost] = &mut Vec::from_iter(counts.into_iter().filter(|count| count.is_none()))[..]
        {
            **lost = self.total.map(|total| total - known).filter(|&rest| rest >= 0.0);
        }
        if !self.is_a_run && self.reads.is_some() && self.events.zip(run.seconds).is_some() {
            (self.is_a_run, run.transactions) = (true, self.events);
            let tps = self.events.zip(run.seconds).map(|(events, seconds)| events / seconds);
            run.tps = tps.filter(|&tps| tps > 0.0 && tps.is_finite());
        }
        // The mean is printed to 0.01 ms. A sum that does not round to it has been damaged, or
        // is of events that are not transactions.
        let mean =
            self.sum_ms.zip(self.events.or(run.transactions)).map(|(sum, count)| sum / count);
        let agrees =
            |mean: &f64| self.avg_ms.is_none_or(|avg| (mean - avg).abs() < 0.011 + avg * 1e-3);
        run.latency_ms =
            mean.filter(|&ms| ms > 0.0 && ms.is_finite()).filter(agrees).or(run.latency_ms);
    }

    fn read_field(&mut self, lower: &str) -> Option<()> {
        const LABELS: [&str; 17] = [
            "read",
            "write",
            "other",
            "ignored errors",
            "deadlocks",
            "total time",
            "time elapsed",
            "avg",
            "target transaction rate",
            "95th percentile",
            "95 percentile",
            "99th percentile",
            "99 percentile",
            "total number of events",
            "total",
            "sum",
            "total time taken by event execution",
        ];
        let (label, text) = LABELS.iter().find_map(|&label| Some((label, value(lower, label)?)))?;
        let run = &mut self.run;
        match label {
            "read" => self.reads = whole(text),
            "write" => self.writes = whole(text),
            "other" => self.others = whole(text),
            "ignored errors" | "deadlocks" => run.errors = whole(text),
            "total time" | "time elapsed" => run.seconds = number(text),
            "avg" => {
                run.latency_ms = run.latency_ms.or(milliseconds(text));
                self.avg_ms = run.latency_ms.or(number(text));
            }
            "target transaction rate" => {
                (run.is_paced, run.rate) = (true, whole(text).filter(|&rate| rate > 0.0))
            }
            "total" if run.transactions.is_none() => self.total = whole(text),
            "total" => return None,
            "sum" if self.sum_ms.is_none() => self.sum_ms = milliseconds(text),
            "sum" => return None,
            "total time taken by event execution" => self.sum_ms = number(text).map(|s| s * 1e3),
            "95th percentile" | "95 percentile" => run.p95_ms = milliseconds(text),
            "99th percentile" | "99 percentile" => run.p99_ms = milliseconds(text),
            _ => (self.has_figures, self.events) = (true, whole(text)),
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Summary {
        parse(text.lines()).unwrap()
    }

    #[test]
    fn the_summary_the_series_and_the_histogram_are_read() {
        let run = read(
            "Number of threads: 4\n\
             [ 1s ] thds: 4 tps: 90.50 qps: 543.00 (r/w/o: 0/362/181) lat (ms,95%): 50.11 err/s 0.00\n\
             Latency histogram (values are in milliseconds)\n\
             value  ------------- distribution ------------- count\n\
             40.370 |****************************************  88\n\
             50.107 |                                          3\n\
             transactions:       91 (90.75 per sec.)\n\
             queries:            546 (544.50 per sec.)\n\
             ignored errors:     2  (1.99 per sec.)\n\
             total time:         1.0028s\n\
             avg:                41.02\n\
             95th percentile:    40.37\n\
             events (avg/stddev): 22.7500/0.43",
        );
        assert_eq!((run.clients, run.tps, run.errors), (Some(4), Some(90.75), Some(2.0)));
        assert_eq!((run.latency_ms, run.p95_ms), (Some(41.02), Some(40.37)));
        assert_eq!(run.progress, [(1.0, 90.5)]);
        assert_eq!(run.histogram, [(40_370, 88), (50_107, 3)]);
    }

    #[test]
    fn old_versions_give_each_latency_a_unit() {
        let run = read(
            "OLTP test statistics:\ntransactions: 9 (4.5 per sec.)\navg: 0.2500s\napprox.  99 percentile: 310.5ms",
        );
        assert_eq!((run.latency_ms, run.p99_ms), (Some(250.0), Some(310.5)));
    }
}
