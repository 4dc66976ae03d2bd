//! What can be told about a workload from its text, without running it. These are hints and early
//! refusals; on someone else's server, the read-only transaction is the real guard.

use regex_lite::Regex;

use super::file::{Builtin, Probe, Workload};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

impl Workload {
    /// Whether its script matches, outside comments and strings, in any case.
    fn says(&self, words: &str) -> bool {
        self.script.as_ref().is_some_and(|script| {
            let code = pattern(r"(?s)--[^\n]*|/\*.*?\*/|'[^']*'").replace_all(&script.text, " ");
            pattern(&format!("(?im){words}")).is_match(&code)
        })
    }

    pub fn probes_jit(&self) -> bool {
        self.probe == Some(Probe::Jit)
    }

    pub fn calls_extension(&self) -> bool {
        self.probe.is_some() || self.says(r"\bbenchprobe\.")
    }

    pub fn names_pgbench_tables(&self) -> bool {
        self.says(r"(^|[^.\w])pgbench_(accounts|branches|tellers|history)\b")
    }

    pub fn sleeps_in_client(&self) -> bool {
        self.says(r"^\s*\\sleep")
    }

    /// Whether one execution may be a long loop inside the server.
    pub fn may_loop(&self) -> bool {
        self.says(r"(^|;)\s*(do|call)\s|\bbenchprobe\.\w+\(\s*[^)\s]")
    }

    pub fn shows_a_loop(&self) -> bool {
        self.says(r"\bloop\b")
    }

    pub fn fits_in_a_transaction(&self) -> bool {
        !self.says(r"\b(commit|rollback|call|vacuum|concurrently)\b|\b(begin|start\s+transaction)\s*(;|isolation|read|transaction|work)")
    }

    /// False only where it is known to leave every table as it was.
    pub fn may_write_rows(&self) -> bool {
        self.script.is_some()
            || matches!(self.builtin, Some(Builtin::SimpleUpdate | Builtin::TpcbLike))
    }

    fn takes_ids(&self) -> bool {
        self.probe == Some(Probe::Txid)
            || self.builtin == Some(Builtin::TxidCurrent)
            || self.says(r"\b(txid_current|pg_current_xact_id|benchprobe\.(txid|run))\s*\(")
    }

    /// pg_stat_statements takes a lock at each statement, which could mask contention for ids.
    pub fn suits_statement_counts(&self) -> bool {
        !self.takes_ids()
    }

    /// What it would change on a server.
    pub fn writes(&self) -> Option<&'static str> {
        let verbs = r"(^|[;(])\s*(insert\s+into|update\s+\S+(\s+\w+){0,2}\s+set|delete\s+from|merge\s+into|truncate|create|drop|alter|grant|revoke|vacuum|analyze|reindex|cluster|checkpoint)\b";
        if self.takes_ids() {
            Some("spends transaction ids")
        } else if self.setup.is_some() || !self.scale.is_empty() {
            Some("loads tables")
        } else if self.says(verbs) || self.says(r"\bread\s+write\b|transaction_read_only|\b(nextval|setval|pg_stat\w*_reset\w*)\s*\(") {
            Some("writes")
        } else {
            None
        }
    }

    /// Whether a value that pgbench is given for `name` reaches the script.
    pub fn reads_variable(&self, name: &str) -> bool {
        let Some(script) = &self.script else { return false };
        let first = |text: String| pattern(&text).find(&script.text);
        let used = first(format!(r"(^|[^:]):{name}\b"));
        let assigned = first(format!(r"(?m)^\\set[ \t]+{name}\b.*"));
        used.is_some_and(|used| assigned.is_none_or(|assigned| used.end() <= assigned.end()))
    }
}

#[cfg(test)]
mod tests {
    use super::super::source::Source;
    use super::*;

    fn script(text: &str) -> Workload {
        Workload {
            script: Some(Source { path: "s".into(), text: text.into() }),
            ..Default::default()
        }
    }

    #[test]
    fn a_variable_counts_only_where_its_value_is_used() {
        for text in ["SELECT :n;", "\\set n :n + 1\nSELECT 1;", "\\if :n\n\\set n 0\n\\endif"] {
            assert!(script(text).reads_variable("n"), "{text}");
        }
        for text in ["SELECT :n_rows;", "SELECT 1::n;", "\\set n 10\nSELECT :n;"] {
            assert!(!script(text).reads_variable("n"), "{text}");
        }
    }

    #[test]
    fn writes_are_told_from_words_that_only_look_like_them() {
        for text in [
            "update t a SET x = 1",
            "WITH d AS (DELETE FROM t) SELECT",
            "SELECT txid_current ()",
            "BEGIN READ WRITE",
        ] {
            assert!(script(text).writes().is_some(), "{text}");
        }
        for text in [
            "SELECT 'drop table t' -- insert into t",
            "SELECT created, updated FROM t",
            "SELECT txid_current_snapshot()",
        ] {
            assert_eq!(script(text).writes(), None, "{text}");
        }
    }
}
