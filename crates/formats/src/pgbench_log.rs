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

/// The fields of a line, read in one pass, since a log can have billions.
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    /// `None`, and nothing but blanks is taken, if the next field is no number.
    #[inline]
    fn number(&mut self) -> Option<u64> {
        self.0 = self.0.trim_ascii_start();
        let (mut sum, mut length) = (0u64, 0);
        while let Some(digit @ b'0'..=b'9') = self.0.get(length) {
            sum = sum.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            length += 1;
        }
        let rest = &self.0[length..];
        // 18 digits cannot overflow.
        ((1..=18).contains(&length) && rest.first().is_none_or(u8::is_ascii_whitespace)).then(
            || {
                self.0 = rest;
                sum
            },
        )
    }

    fn word(&mut self) -> &[u8] {
        self.0
            .split_off(..self.0.iter().take_while(|byte| !byte.is_ascii_whitespace()).count())
            .unwrap_or_default()
    }
}

/// `None` if this is not such a line.
pub fn parse_line(line: &[u8]) -> Option<Transaction> {
    parse_numbered(line).map(|(transaction, ..)| transaction)
}

/// Also the transaction's number, and the seventh column if there is one.
#[inline]
pub(crate) fn parse_numbered(line: &[u8]) -> Option<(Transaction, u64, Option<u64>)> {
    let mut fields = Fields(line);
    let (client, number) = (fields.number()?, fields.number()?);
    let outcome = match fields.number() {
        Some(latency_us) => Outcome::Done { latency_us },
        None => match fields.word() {
            b"skipped" => Outcome::Skipped,
            b"failed" | b"serialization" | b"deadlock" | b"other" => Outcome::Failed,
            _ => return None,
        },
    };
    fields.number()?;
    let seconds = fields.number()?;
    let micros = fields.number().filter(|&micros| micros < 1_000_000)?;
    let ended_us = seconds.checked_mul(1_000_000)?.checked_add(micros)?;
    Some((Transaction { client, outcome, ended_us }, number, fields.number()))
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
