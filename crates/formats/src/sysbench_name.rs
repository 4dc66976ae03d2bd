//! sysbench does not print the name of its test, so its statements must tell, or its command line.

/// The name of a run whose statements are not known.
pub(crate) const UNKNOWN: &str = "sysbench";

pub(crate) struct Statements {
    pub reads: f64,
    pub writes: f64,
    pub others: Option<f64>,
    pub transactions: f64,
    /// A transaction that was tried again has sent some of its statements twice.
    pub retries: f64,
}

pub(crate) struct Name {
    pub name: String,
    /// Other tests would get it too.
    pub is_ambiguous: bool,
    /// What it is called if its statements came to a whole number only by chance.
    pub or: Option<String>,
}

impl Statements {
    fn each(&self) -> Option<f64> {
        Some((self.reads + self.writes + self.others?) / self.transactions)
    }

    /// The whole number in each transaction that would give this many statements, if `again` of
    /// them are likely to be sent again by a retry.
    fn whole(&self, statements: f64, again: f64) -> Option<f64> {
        // Transactions that were under way at the end of a warm-up count in part.
        const SLACK: f64 = 0.02;
        let per = |retried: f64| statements / (self.transactions + retried * self.retries);
        let (least, most) = ((per(1.0) - SLACK).ceil(), (per(0.0) + SLACK).floor());
        (least <= most).then(|| per(again).round().clamp(least, most))
    }

    fn may_be(&self, count: f64) -> bool {
        let tries = 1.0 + self.retries / self.transactions;
        self.each().is_some_and(|each| (count - 0.1..count * tries + 0.1).contains(&each))
    }

    /// `typed` is the test of one statement that the command line named.
    pub fn name(&self, typed: Option<&str>) -> Name {
        // All the reads come before the write that fails.
        let reads = self.whole(self.reads, 1.0);
        let rest = self.others.and_then(|others| self.whole(self.writes + others, 0.5));
        self.named(typed, reads.zip(rest).map(|(reads, rest)| reads + rest))
    }

    /// The name in its import key, which never changes.
    pub fn key_name(&self, typed: Option<&str>) -> String {
        let usual = self.kind().map(|(_, usual)| usual).filter(|&usual| self.may_be(usual));
        self.named(typed, usual.or(self.each().filter(|each| each.fract() == 0.0))).name
    }

    /// With its usual number of statements.
    fn kind(&self) -> Option<(&'static str, f64)> {
        match (self.reads > 0.0, self.writes > 0.0) {
            (false, false) => None,
            (true, true) => Some(("sb-read-write", 20.0)),
            (true, false) => Some(("sb-read-only", 16.0)),
            (false, true) => Some(("sb-write-only", 6.0)),
        }
    }

    fn named(&self, typed: Option<&str>, count: Option<f64>) -> Name {
        let plain = |name: String, is_ambiguous| Name { name, is_ambiguous, or: None };
        let Some((kind, usual)) = self.kind() else { return plain(UNKNOWN.into(), false) };
        if self.may_be(1.0)
            || (self.others.is_none() && self.reads + self.writes == self.transactions)
        {
            let is_a_read = self.reads > 0.0;
            let unnamed = if is_a_read { "point_select" } else { "one_write" };
            let typed = typed.filter(|test| test.contains("select") == is_a_read);
            let test = typed.unwrap_or(unnamed).trim_start_matches("oltp_");
            return plain(format!("sb-{}", test.replace('_', "-")), typed.is_none());
        }
        let Some(each) = self.each() else { return plain(kind.into(), false) };
        let [mixed, nearest] = [format!("{kind} mixed"), format!("{kind} x{}", each.round())];
        match count.or(self.may_be(usual).then_some(usual)) {
            Some(count) if count == usual => plain(kind.into(), false),
            Some(count) => Name {
                or: ((each - count).abs() > 0.005).then_some(mixed),
                ..plain(format!("{kind} x{count}"), false)
            },
            None => Name {
                or: ((each - each.round()).abs() < 0.1).then_some(nearest),
                ..plain(mixed, true)
            },
        }
    }
}
