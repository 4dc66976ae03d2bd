//! What can be told about a workload from its text, without running it. These are hints and early
//! refusals; on someone else's server, the real guards are the read-only transaction and the fence
//! around a setup file.

use regex_lite::Regex;

use super::code;
use super::keywords::Builtin;
use super::workload::{Sends, Workload};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The first of these runs of whole tokens in what the script would run. [`code`] says how they are
/// spelt; `^` and `$` are a statement's ends.
fn find(script: &str, runs: &[&str]) -> Option<String> {
    let (code, runs) = (code::of(script), runs.join("|"));
    Some(pattern(&format!("(?m)(?:^| )({runs})(?: |$)")).captures(&code)?[1].to_owned())
}

/// A call of one of these functions.
fn call(names: &str) -> String {
    format!(r"(\S+\.)?({names}) \(")
}

/// A statement's options, in brackets or as words.
const OPTIONS: &str = r"( \([^)\n]*\)| (full|freeze|verbose|analy[sz]e))*";

/// What would change the server itself, or work on tables that it does not name.
pub fn reconfigures(script: &str) -> Option<String> {
    find(
        script,
        &[
            "^alter (system|database|role|user|group)",
            "^(create|drop|alter) extension",
            "^drop (database|role|user|group|owned)",
            &format!("^reindex{OPTIONS} (database|system|schema)"),
            &format!("^(checkpoint|cluster|vacuum|analy[sz]e){OPTIONS}$"),
            &call(r"pg_stat\w*_reset\w*|pg_reload_conf|pg_promote|pg_wal_replay_(pause|resume)"),
            &call("pg_backup_start|pg_start_backup"),
        ],
    )
}

/// What would take a setup file outside the schema that it is given, or out of sight.
pub fn leaves_its_schema(script: &str) -> Option<String> {
    let qualified = r"[^\s\d.?'][^\s.]*\.\S+";
    let others =
        format!(r"( (if|not|exists|only|concurrently))* (\S+( \([^)\n]*\))? , )*{qualified}");
    let in_schemas = r"((materialized|foreign) )?(table|view|index|sequence|function|procedure|routine|aggregate|type|domain|collation|conversion|statistics|operator( class| family)?|text search \w+)";
    let shared = "(schema|database|role|user|group|tablespace|publication|subscription|extension|event trigger|server|foreign (server|data wrapper)|(procedural )?language|access method|large object|parameter|default privileges)";
    let create = "create( (or replace|unlogged|unique|recursive|constraint|default|trusted))*";
    let label = r"(comment|security label( for \S+)?) on";
    let verb = format!("^({create}|alter|drop|refresh|reindex{OPTIONS}|{label})");
    find(
        script,
        &[
            &format!("{verb} ({in_schemas}{others}|{shared})"),
            &format!(
                r"{verb} (index|trigger|policy|rule|constraint)( [^\s(]+)*? on( domain)?{others}"
            ),
            &format!(r"^{create} (rule \S+ as on \w+ to|statistics .* from){others}"),
            &format!(r"^{label} column [^\s.]+\.{qualified}"),
            &format!(
                r"^(grant|revoke) .* on( {shared}| all \w+ in schema|( {in_schemas})?{others})"
            ),
            r"^(grant|revoke( \w+ option for)?) \S+( , \S+)* (to|from)",
            &format!("(into( unlogged)?( table)?|update|delete from){others}"),
            &format!(r"^(truncate( table)?|(vacuum|analy[sz]e|cluster){OPTIONS}){others}"),
            &format!(r"^\\?copy {qualified}( \([^)\n]*\))? from"),
            &format!(
                r"(references|inherit|inherits \(|partition of|(at|de)tach partition){others}"
            ),
            "^(reassign owned|import foreign schema|prepare transaction)",
            r#"^(re)?set( session| local)? ("?search_path"?|schema)|^alter .* set schema"#,
            &format!("{} 'search_path'", call("set_config")),
            &format!(r"{} '\w+\.\w+'", call("setval")),
            &call(r"pg_(create|copy|drop)_\w*replication_slot|pg_replication_origin_(create|drop)"),
            r"^\\(c|connect|ir?|include\w*|!\S*)",
        ],
    )
}

pub fn says_writing(script: &str) -> bool {
    let writing = [
        r"insert into|update( only)? \S+( \S+){0,2} set|delete from|merge into",
        "^(truncate|create|drop|alter|grant|revoke|comment on|refresh|reassign)",
        "^(vacuum|analy[sz]e|reindex|cluster|checkpoint)",
        r#"read write|(set|reset|session|local) "?\w*transaction_read_only"?"#,
        &format!(r"{} '\w*transaction_read_only'", call("set_config")),
        // A read-only transaction lets most of these pass.
        &call(r"nextval|setval|pg_stat\w*_reset\w*|pg_switch_wal|pg_logical_emit_message"),
        &call(r"pg_(create|copy|drop)_\w*replication_slot|pg_logical_slot_get_\w+"),
        &call("pg_replication_slot_advance|pg_create_restore_point"),
    ];
    find(script, &writing).is_some()
}

pub fn names_pgbench_tables(script: &str) -> bool {
    find(script, &[r#""?pgbench_(accounts|branches|tellers|history)"?(\.\S+)?"#]).is_some()
}

/// What a workload would change on a server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    SpendsIds,
    LoadsTables,
    Writes,
}

impl Workload {
    fn says(&self, runs: &[&str]) -> bool {
        self.source().is_some_and(|script| find(&script.text, runs).is_some())
    }

    pub fn calls_extension(&self) -> bool {
        self.is_probe() || self.says(&[r"benchprobe\.\S+"])
    }

    /// Whether the script gives this setting a value of its own.
    pub fn sets(&self, setting: &str) -> bool {
        let name = regex_lite::escape(&setting.to_lowercase());
        self.says(&[
            &format!(r#"^set( session| local)? "?{name}"?"#),
            &format!("{} '{name}'", call("set_config")),
        ])
    }

    /// Whether it asks for an isolation level at which transactions are expected to conflict.
    pub fn isolates(&self) -> bool {
        self.says(&["isolation level (serializable|repeatable read)"])
            || self.sets("default_transaction_isolation")
    }

    pub fn sleeps_in_client(&self) -> bool {
        self.says(&[r"^\\sleep"])
    }

    /// Whether a client that is stopped at any point soon holds nothing on the server.
    pub fn has_only_lone_statements(&self) -> bool {
        let lasting = [
            "^(begin|start transaction|declare|lock|copy|call|do|listen)",
            r"^(:\w+|\\(startpipeline|sleep|shell|setshell))",
        ];
        let is_block = matches!(self.sends(), Some(Sends::Builtin(_))) && self.may_write_rows();
        !(self.is_sysbench() || self.reconnects || is_block || self.says(&lasting))
    }

    pub fn takes_session_locks(&self) -> bool {
        self.says(&[&call("pg_(try_)?advisory_lock(_shared)?")])
    }

    /// Whether one execution may be a long loop inside the server.
    pub fn may_loop(&self) -> bool {
        self.says(&["^(do|call)", r"benchprobe\.\w+ \( [^)\s]+"])
    }

    pub fn shows_a_loop(&self) -> bool {
        self.says(&["loop"])
    }

    pub fn fits_in_a_transaction(&self) -> bool {
        !self.says(&["^(begin|start transaction|commit|rollback|call|vacuum)", "concurrently"])
    }

    /// False only where it is known to leave every table as it was.
    pub fn may_write_rows(&self) -> bool {
        self.is_sysbench()
            || self.replay().is_some()
            || matches!(
                self.sends(),
                Some(Sends::Script(_) | Sends::Builtin(Builtin::SimpleUpdate | Builtin::TpcbLike))
            )
    }

    fn takes_ids(&self) -> bool {
        matches!(self.sends(), Some(Sends::TxidProbe | Sends::Builtin(Builtin::TxidCurrent)))
            || self.says(&[&call(r"txid_current|pg_current_xact_id|benchprobe\.(txid|run)")])
    }

    /// pg_stat_statements takes a lock at each statement, which could mask contention for ids.
    pub fn suits_statement_counts(&self) -> bool {
        !self.takes_ids()
    }

    pub fn says_that_it_writes(&self) -> bool {
        self.sources().any(|script| says_writing(&script.text))
    }

    pub fn writes(&self) -> Option<Change> {
        if self.takes_ids() {
            Some(Change::SpendsIds)
        } else if self.setup.is_some() || self.has_dataset() {
            Some(Change::LoadsTables)
        } else if self.says_that_it_writes() {
            Some(Change::Writes)
        } else {
            None
        }
    }

    /// Whether a value that pgbench is given for `name` reaches the script. pgbench puts it in
    /// without regard to quotes, so this reads the text and not its tokens.
    pub fn reads_variable(&self, name: &str) -> bool {
        self.sources().any(|script| {
            let first = |text: String| pattern(&text).find(&script.text);
            let used = first(format!(r"(^|[^:]):{name}\b"));
            let assigned = first(format!(r"(?m)^\\set[ \t]+{name}\b.*"));
            used.is_some_and(|used| assigned.is_none_or(|assigned| used.end() <= assigned.end()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::{file, source::Source};

    fn script(text: &str) -> Workload {
        let source = Source { path: "s".into(), text: text.into(), is_loaded: true };
        let script = Some(crate::spec::scripts::Scripts(vec![source]));
        file::Workload { script, ..Default::default() }.resolve().unwrap()
    }

    #[test]
    fn a_setting_is_set_only_by_set() {
        for text in [
            "SET work_mem='8MB';",
            "BEGIN; set local WORK_MEM to 64;",
            "SELECT set_config('work_mem', '1MB', true);",
        ] {
            assert!(script(text).sets("work_mem"), "{text}");
        }
        for text in
            ["SET maintenance_work_mem = 64;", "UPDATE t SET work_mem = 1;", "SHOW work_mem;"]
        {
            assert!(!script(text).sets("work_mem"), "{text}");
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
    fn no_way_of_quoting_hides_a_statement() {
        for text in [
            "SELECT $$--$$; CHECKPOINT;",
            "SELECT $$it's$$;\nCHECKPOINT;\nSELECT 'done';",
            "SELECT $a$ $$ a$ $a$; CHECKPOINT",
            r"SELECT E'\''; CHECKPOINT; SELECT ''",
            "SELECT E'a'\n'\\''; CHECKPOINT; SELECT ''",
            r"SELECT '\'; CHECKPOINT; SELECT ''",
            "SELECT '--', '/*'; CHECKPOINT; SELECT '*/'",
            "/* /* */ ' */ CHECKPOINT; SELECT ''",
            "SELECT 1 AS \"it's\", a$$b; CHECKPOINT; SELECT ''",
            "ALTER/**/SYSTEM RESET ALL",
            r#"SELECT pg_catalog . "pg_reload_conf" ()"#,
            r#"SELECT U&"pg_st\0061t_reset"()"#,
            "\\set n 1\nCHECKPOINT\n\\sleep 1",
            "\\shell echo it's\nCHECKPOINT;",
            "SELECT 1 \\; CHECKPOINT;",
            "SELECT 1 AS n \\gset\nCHECKPOINT;",
            "\\echo a \\\\ CHECKPOINT;",
            "\\set s 'CHECKPOINT'\n:s;",
            "COPY t FROM stdin;\nit's\n\\.\nCHECKPOINT;",
            "\\copy t from stdin\nit's\n\\.\nCHECKPOINT;",
            "DO $$BEGIN CHECKPOINT; END$$",
            "DO LANGUAGE plpgsql 'BEGIN IF true THEN CHECKPOINT; END IF; END'",
            r"DO E'BEGIN\n\x43HECKPOINT; END'",
            "DO $$BEGIN EXECUTE 'CHECK' || 'POINT'; END$$",
            "DO 'BEGIN EXECUTE format(''ALTER ROLE %I SET jit = off'', user); END'",
            "DO $$DECLARE s text := 'CHECKPOINT'; BEGIN EXECUTE s; END$$",
            "CREATE OR REPLACE FUNCTION f() RETURNS void AS $f$CHECKPOINT$f$ LANGUAGE sql",
            "CREATE PROCEDURE p() BEGIN ATOMIC SELECT pg_stat_reset(); END",
            "SELECT 'ALTER DATABASE ' || datname || ' SET jit = off' FROM pg_database \\gexec",
            "SELECT benchprobe.statement('CHECKPOINT', 3)",
            "SELECT dblink_exec('dbname=d', 'ALTER SYSTEM RESET ALL')",
        ] {
            assert!(reconfigures(text).is_some(), "{text}");
        }
    }

    #[test]
    fn words_that_are_never_run_are_harmless() {
        for text in [
            "SELECT $$alter system$$;",
            "SELECT 'pg_reload_conf()', length('; CHECKPOINT;'), 'nextval(', 'checkpoint'",
            r"SELECT E'\'; CHECKPOINT; ', U&'; drop table public.t'",
            "SELECT 1 AS \"alter system\", \"checkpoint\" /* /* */ ; CHECKPOINT; */",
            "SELECT CASE WHEN a THEN cluster ELSE checkpoint END FROM t",
            "SELECT current_setting('transaction_read_only')",
            "\\shell echo ; checkpoint\nSELECT 1",
            "EXECUTE prepared('checkpoint')",
            "DO $$BEGIN RAISE NOTICE 'alter system'; PERFORM CASE WHEN a THEN cluster END; END$$",
            "DO $$BEGIN EXECUTE 'SELECT $1' INTO r.x USING 'checkpoint'; END$$",
            "DO $$BEGIN EXECUTE format('SELECT %L', 'checkpoint'); END$$",
        ] {
            let found = (reconfigures(text), leaves_its_schema(text), script(text).writes());
            assert_eq!(found, (None, None, None), "{text}");
        }
        assert!(script("DO $$BEGIN PERFORM 'commit'; END$$").fits_in_a_transaction());
        assert!(!script("SELECT $$--$$; BEGIN; END").fits_in_a_transaction());
        assert!(!script("SELECT $$loop$$").shows_a_loop());
        assert!(!names_pgbench_tables("SELECT $$pgbench_accounts$$ FROM public.pgbench_tellers"));
    }

    #[test]
    fn a_setup_may_read_anything_but_changes_only_its_own() {
        for text in [
            "GRANT SELECT ON public.payroll TO PUBLIC",
            "REVOKE ALL (id) ON TABLE t, \"My\".\"pay roll\" FROM r",
            "GRANT SELECT ON ALL TABLES IN SCHEMA public TO r",
            "GRANT CREATE ON DATABASE d TO r",
            "GRANT pg_monitor TO r",
            "COMMENT ON COLUMN public.payroll.id IS 'x'",
            "COMMENT ON CONSTRAINT c ON public.t IS 'x'",
            "COMMENT ON DATABASE d IS NULL",
            "ALTER TABLE ONLY public.t OWNER TO r",
            "ALTER SCHEMA public OWNER TO r",
            "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO r",
            "ALTER TABLE t SET SCHEMA public",
            "CREATE ROLE r",
            "CREATE PUBLICATION p FOR TABLE t",
            "CREATE DOMAIN public.d int",
            "CREATE TABLE t (id int REFERENCES public.u)",
            "CREATE TABLE t () INHERITS (public.u)",
            "CREATE RULE r AS ON INSERT TO public.t DO NOTHING",
            "REFRESH MATERIALIZED VIEW public.m",
            "SELECT 1 INTO public.t",
            "SELECT setval('public.s', 1)",
            "\\copy public.t from f",
            "DO $$BEGIN EXECUTE 'TRUNCATE public.' || t; END$$",
        ] {
            assert!(leaves_its_schema(text).is_some(), "{text}");
        }
        for text in [
            "GRANT SELECT ON t TO PUBLIC; COMMENT ON COLUMN t.id IS 'on public.t'",
            "CREATE TABLE t (LIKE public.t); INSERT INTO t TABLE public.t",
            "CREATE INDEX ON t (public.f(x)); ALTER TABLE t DROP role",
            "CREATE TRIGGER g AFTER UPDATE ON t EXECUTE FUNCTION public.f()",
            "CREATE FUNCTION pg_temp.f() RETURNS int SET search_path = public RETURN 1",
            "DO $$BEGIN EXECUTE 'ANALYZE ' || t; EXECUTE format('DROP TABLE %I.t', s); END$$",
            "COPY t FROM stdin;\n; drop table public.t; checkpoint;\n\\.",
        ] {
            assert_eq!((reconfigures(text), leaves_its_schema(text)), (None, None), "{text}");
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
