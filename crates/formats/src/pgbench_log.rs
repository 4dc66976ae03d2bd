//! pgbench's per-transaction log (`-l`).
//!
//! A line is: client, transaction number, latency in microseconds, script, and the time of its end
//! as epoch seconds and microseconds. With `-R` the schedule lag follows.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done {
        latency_us: u64,
    },
    /// Too late to start, under `-R` with `-L`.
    Skipped,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transaction {
    pub client: u64,
    pub outcome: Outcome,
    /// Microseconds since the epoch.
    pub ended_us: u64,
}

fn number(field: &[u8]) -> Option<u64> {
    // 18 digits cannot overflow.
    if field.is_empty() || field.len() > 18 {
        return None;
    }
    field.iter().try_fold(0, |sum, &b| b.is_ascii_digit().then(|| sum * 10 + u64::from(b - b'0')))
}

/// `None` if this is not such a line.
pub fn parse_line(line: &[u8]) -> Option<Transaction> {
    let mut fields = line.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty());
    let client = number(fields.next()?)?;
    number(fields.next()?)?;
    let outcome = match fields.next()? {
        b"skipped" => Outcome::Skipped,
        b"failed" | b"serialization" | b"deadlock" | b"other" => Outcome::Failed,
        latency => Outcome::Done { latency_us: number(latency)? },
    };
    number(fields.next()?)?;
    let seconds = number(fields.next()?)?;
    let micros = number(fields.next()?).filter(|&micros| micros < 1_000_000)?;
    Some(Transaction {
        client,
        outcome,
        ended_us: seconds.checked_mul(1_000_000)?.checked_add(micros)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn microseconds_are_not_zero_padded() {
        let found = parse_line(b"3 17 250 0 1700000000 42\n").unwrap();
        assert_eq!(found.ended_us, 1_700_000_000_000_042);
        assert_eq!(found.outcome, Outcome::Done { latency_us: 250 });
    }

    #[test]
    fn the_latency_can_be_a_word() {
        assert_eq!(parse_line(b"0 1 failed 0 1 2").unwrap().outcome, Outcome::Failed);
        assert_eq!(parse_line(b"0 1 skipped 0 1 2 900").unwrap().outcome, Outcome::Skipped);
        assert_eq!(parse_line(b"0 1 slow 0 1 2"), None);
    }

    #[test]
    fn written_lines_read_back_and_damaged_ones_never_panic() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let (client, latency_us, ended_us) =
                (rng.u64(..9999), rng.u64(..1 << 40), rng.u64(..1 << 55));
            let (seconds, micros) = (ended_us / 1_000_000, ended_us % 1_000_000);
            let mut line = format!("{client} 1 {latency_us} 0 {seconds} {micros}").into_bytes();
            let outcome = Outcome::Done { latency_us };
            assert_eq!(parse_line(&line), Some(Transaction { client, outcome, ended_us }));
            let at = rng.usize(..line.len());
            line[at] = *rng.choice(b"9 -\xff\0").unwrap();
            parse_line(&line);
        }
    }
}
