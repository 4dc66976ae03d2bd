//! What can be told about a workload from its text, without running it. These are hints and early
//! refusals; on someone else's server, the read-only transaction is the real guard.

use regex_lite::Regex;

use super::keywords::Builtin;
use super::workload::{Sends, Workload};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The first match outside comments and strings, in any case.
fn find(script: &str, words: &str) -> Option<String> {
    find_outside(script, r"|'[^']*'", words)
}

/// A function's name counts in a string too, which may be a statement for a probe or for EXECUTE.
fn find_call(script: &str, words: &str) -> Option<String> {
    find_outside(script, "", words)
}

fn find_outside(script: &str, strings: &str, words: &str) -> Option<String> {
    let code = pattern(&format!(r"(?s)--[^\n]*|/\*.*?\*/{strings}")).replace_all(script, " ");
    let found = pattern(&format!("(?im){words}")).find(&code)?;
    Some(found.as_str().trim_start_matches(';').split_whitespace().collect::<Vec<_>>().join(" "))
}

/// What would change the server itself, or work on tables that it does not name.
pub fn reconfigures(script: &str) -> Option<String> {
    let statements = r"alter\s+(system|database|role|user)|(create|drop|alter)\s+extension|drop\s+(database|role|user|owned)";
    let alone = r"checkpoint|cluster|(vacuum|analy[sz]e)(\s*\([^)]*\)|\s+(full|freeze|verbose|analy[sz]e))*";
    find(script, &format!(r"\b({statements}|reindex\b[^;]*\b(database|system|schema))\b|(^|;)\s*({alone})\s*(;|\s*\z)"))
        .or_else(|| find_call(script, r"\b(pg_stat\w*_reset\w*|pg_reload_conf)\s*\("))
}

/// What would take a setup file outside the schema that it is given, or out of sight.
pub fn leaves_its_schema(script: &str) -> Option<String> {
    let verbs = r"table|view|index|sequence|function|procedure|type|truncate|into|update|copy|delete\s+from|vacuum|cluster|(index|trigger|policy)\b[^;(]*?\bon";
    let name = r#"("[^"]+"|\w+)"#;
    let named =
        format!(r"\b({verbs})(\s+(if|not|exists|only|full))*\s+({name}\s*,\s*)*{name}\.[^\s;(]+");
    let others = r"\b(create|drop)\s+schema\b|\b(re)?set\s+(\w+\s+)?(search_path|schema)\b|^\s*\\(c|connect|ir?|include\w*|!)\s";
    find(script, &format!("{named}|{others}"))
        .or_else(|| find_call(script, r"set_config\(\s*'search_path'"))
}

/// Whether a setup file takes statements or rows from other files.
pub fn reads_files(script: &str) -> bool {
    find_call(script, r"^\s*\\(ir?|include\w*)\s|\bcopy\b[^;]*\bfrom\s+('|program\b)|^\s*\\copy\b.*\bfrom\s+\S*[./]").is_some()
}

pub fn names_pgbench_tables(script: &str) -> bool {
    find(script, r"(^|[^.\w])pgbench_(accounts|branches|tellers|history)\b").is_some()
}

/// What a workload would change on a server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    SpendsIds,
    LoadsTables,
    Writes,
}

impl Workload {
    fn says(&self, words: &str) -> bool {
        self.source().is_some_and(|script| find(&script.text, words).is_some())
    }

    fn calls(&self, words: &str) -> bool {
        self.source().is_some_and(|script| find_call(&script.text, words).is_some())
    }

    pub fn calls_extension(&self) -> bool {
        self.is_probe() || self.says(r"\bbenchprobe\.")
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
        self.is_sysbench()
            || matches!(
                self.sends(),
                Some(Sends::Script(_) | Sends::Builtin(Builtin::SimpleUpdate | Builtin::TpcbLike))
            )
    }

    fn takes_ids(&self) -> bool {
        matches!(self.sends(), Some(Sends::TxidProbe | Sends::Builtin(Builtin::TxidCurrent)))
            || self.calls(r"\b(txid_current|pg_current_xact_id|benchprobe\.(txid|run))\s*\(")
    }

    /// pg_stat_statements takes a lock at each statement, which could mask contention for ids.
    pub fn suits_statement_counts(&self) -> bool {
        !self.takes_ids()
    }

    pub fn writes(&self) -> Option<Change> {
        let verbs = r"(^|[;(])\s*(insert\s+into|update\s+\S+(\s+\w+){0,2}\s+set|delete\s+from|merge\s+into|truncate|create|drop|alter|grant|revoke|vacuum|analyze|reindex|cluster|checkpoint)\b";
        if self.takes_ids() {
            Some(Change::SpendsIds)
        } else if self.setup.is_some() || self.has_dataset() {
            Some(Change::LoadsTables)
        } else if self.says(verbs) || self.calls(r"\bread\s+write\b|transaction_read_only|\b(nextval|setval|pg_stat\w*_reset\w*)\s*\(") {
            Some(Change::Writes)
        } else {
            None
        }
    }

    /// Whether a value that pgbench is given for `name` reaches the script.
    pub fn reads_variable(&self, name: &str) -> bool {
        let Some(script) = self.source() else { return false };
        let first = |text: String| pattern(&text).find(&script.text);
        let used = first(format!(r"(^|[^:]):{name}\b"));
        let assigned = first(format!(r"(?m)^\\set[ \t]+{name}\b.*"));
        used.is_some_and(|used| assigned.is_none_or(|assigned| used.end() <= assigned.end()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::{file, source::Source};

    fn script(text: &str) -> Workload {
        let script = Some(Source { path: "s".into(), text: text.into(), is_loaded: true });
        file::Workload { script, ..Default::default() }.resolve().unwrap()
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
    fn what_reaches_beyond_its_own_tables_is_found() {
        for text in [
            "alter\nSYSTEM set x = 1",
            "SELECT 1; CHECKPOINT;",
            "CREATE EXTENSION x",
            "SELECT pg_stat_reset()",
        ] {
            assert!(reconfigures(text).is_some(), "{text}");
        }
        for text in [
            "DROP TABLE IF EXISTS public.t",
            "SET search_path = public",
            "\\c other",
            "insert into \"a b\".t",
        ] {
            assert!(leaves_its_schema(text).is_some(), "{text}");
        }
        for text in ["SELECT 1;\nVACUUM ANALYZE;", "vacuum (full)\n", "REINDEX DATABASE d"] {
            assert!(reconfigures(text).is_some(), "{text}");
        }
        for text in [
            "DELETE FROM public.t",
            "DROP TABLE t, public.u",
            "CREATE INDEX i ON public.t (x)",
            "\\i more.sql",
        ] {
            assert!(leaves_its_schema(text).is_some(), "{text}");
        }
        assert!(script("SELECT benchprobe.statement('SELECT txid_current()')").writes().is_some());
        assert_eq!(reconfigures("VACUUM ANALYZE\n  t; ANALYZE t"), None);
        let harmless =
            "CREATE TABLE checkpoint AS SELECT t.x FROM public.t; -- alter system\n\\copy t from f";
        assert_eq!((reconfigures(harmless), leaves_its_schema(harmless)), (None, None));
    }

    #[test]
    fn a_setup_that_reads_other_files_is_told_from_one_with_its_rows_inline() {
        for text in [
            "\\i more.sql",
            "\\copy t from d.csv",
            "COPY t (a)\nFROM '/d'",
            "COPY t FROM PROGRAM 'x'",
        ] {
            assert!(reads_files(text), "{text}");
        }
        assert!(!reads_files("COPY t FROM stdin;\n1\n\\.\n-- \\i more.sql"));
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
