//! What sysbench 0.4 to 1.1 prints for an OLTP run.

use crate::field::{after, count, number};
use crate::summary::Summary;

/// Adds what one line says to its run, and returns whether it is a line of sysbench's.
pub fn read_line(run: &mut Summary, line: &str) -> bool {
    let line = line.trim();
    if let Some(point) = progress(line) {
        run.progress.push(point);
    } else if let Some(bucket) = bucket(line) {
        run.histogram.push(bucket);
    } else if line.starts_with("FATAL:") || line.starts_with("PANIC:") {
        run.failure.get_or_insert(line.chars().take(500).collect());
    } else if let Some((label, value)) = line.split_once(':') {
        return read_field(run, label.trim(), value);
    } else {
        return false;
    }
    true
}

/// `[ 2s ] thds: 16 tps: 1012.86 ...`
fn progress(line: &str) -> Option<(f64, f64)> {
    let (time, rest) = line.strip_prefix('[')?.split_once(']')?;
    Some((number(time)?, after(rest, " tps:")?))
}

/// `12.345 |*****   17`
fn bucket(line: &str) -> Option<(u64, u64)> {
    let (ms, bar) = line.split_once(" |")?;
    let count = bar.trim_start_matches(['*', ' ']).parse().ok()?;
    Some(((number(ms)? * 1e3).round() as u64, count))
}

/// Before 1.0 each latency has its unit, which may be seconds.
fn milliseconds(value: &str) -> Option<f64> {
    let unit =
        value.trim_start().trim_start_matches(|c: char| c.is_ascii_digit() || ".,".contains(c));
    Some(number(value)? * if unit.starts_with('s') { 1e3 } else { 1.0 })
}

fn read_field(run: &mut Summary, label: &str, value: &str) -> bool {
    let percentile =
        label.strip_suffix("percentile").map(|rank| rank.trim_start_matches("approx."));
    match label {
        "Number of threads" => run.clients = count(value),
        "transactions" if value.contains("per sec") => {
            (run.transactions, run.tps) = (number(value), after(value, "("));
        }
        "ignored errors" | "deadlocks" => run.errors = number(value),
        "total time" | "time elapsed" => run.seconds = number(value),
        "avg" if run.transactions.is_some() => run.latency_ms = milliseconds(value),
        _ => match percentile.and_then(number) {
            // With --percentile=0 the line says 0.00.
            Some(95.0) => run.p95_ms = milliseconds(value).filter(|&ms| ms > 0.0),
            Some(99.0) => run.p99_ms = milliseconds(value),
            _ => return false,
        },
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Summary {
        let mut run = Summary::default();
        text.lines().for_each(|line| _ = read_line(&mut run, line));
        run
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
        let run =
            read("transactions: 9 (4.5 per sec.)\navg: 0.2500s\napprox.  99 percentile: 310.5ms");
        assert_eq!((run.latency_ms, run.p99_ms), (Some(250.0), Some(310.5)));
    }
}
