//! A dataset as a script for psql. Every name has its schema, so that no search_path can send a
//! statement to someone else's table.
//!
//! The harness runs this as a process of its own, because the TPC-H generator keeps 300 MB of text.

use std::fmt::Display;
use std::io::{BufWriter, Write, stdout};
use std::time::{Duration, Instant};

use anyhow::Result;
use tpchgen::generators::*;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

struct Script<'a> {
    out: BufWriter<std::io::StdoutLock<'static>>,
    schema: &'a str,
}

impl<'a> Script<'a> {
    fn new(schema: &'a str) -> Self {
        Self { out: BufWriter::with_capacity(1 << 16, stdout().lock()), schema }
    }

    fn say(&mut self, sql: &str) -> Result<()> {
        Ok(writeln!(self.out, "{}", sql.replace(":schema", self.schema))?)
    }

    /// Each row's columns end with `|`. `expected` is about how many there are.
    fn copy(
        &mut self,
        table: &str,
        expected: f64,
        rows: impl Iterator<Item = impl Display>,
    ) -> Result<()> {
        self.say(&format!("COPY :schema.{table} FROM stdin (DELIMITER '|', FREEZE);"))?;
        let (mut line, mut shown) = (Vec::new(), Instant::now());
        for (done, row) in rows.enumerate() {
            line.clear();
            write!(line, "{row}")?;
            line.pop();
            line.push(b'\n');
            self.out.write_all(&line)?;
            if done % 4096 == 0 && shown.elapsed() >= PROGRESS_INTERVAL {
                crate::sys::interrupt::check()?;
                shown = Instant::now();
                eprintln!("{table}: {:.0}%", (100.0 * done as f64 / expected).min(100.0));
            }
        }
        self.say("\\.")
    }

    fn end(mut self, sql: &str) -> Result<()> {
        self.say("\\warn indexing and analysing")?;
        self.say(sql)?;
        Ok(self.out.flush()?)
    }
}

/// A template's statements before and after its data.
fn halves(template: &str) -> (&str, &str) {
    template.split_once("-- The rows go here.\n").expect("the template has a place for rows")
}

/// The same tables and rows as `pgbench -i`.
pub fn pgbench(schema: &str, scale: u32, fillfactor: u32) -> Result<()> {
    struct Row(u64, u64, &'static str);
    impl Display for Row {
        fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            write!(f, "{}|{}|{}", self.0 + 1, self.0 / self.1 + 1, self.2)
        }
    }

    let scale = u64::from(scale);
    let template = include_str!("../../sql/pgbench.sql")
        .replace(":fillfactor", &fillfactor.to_string())
        .replace(":aid", if scale < 20_000 { "integer" } else { "bigint" });
    let (before, after) = halves(&template);
    let mut script = Script::new(schema);
    script.say(before)?;
    let branches = (1..=scale).map(|branch| format!("{branch}|0|\\N|"));
    script.copy("pgbench_branches", scale as f64, branches)?;
    for (table, each, rest) in
        [("pgbench_tellers", 10, "0|\\N|"), ("pgbench_accounts", 100_000, "0||")]
    {
        let rows = (0..scale * each).map(|n| Row(n, each, rest));
        script.copy(table, (scale * each) as f64, rows)?;
    }
    script.end(after)
}

pub fn tpch(schema: &str, factor: f64) -> Result<()> {
    let (before, after) = halves(include_str!("../../sql/tpch.sql"));
    let mut script = Script::new(schema);
    script.say(before)?;
    macro_rules! copy {
        ($($table:literal $generator:ident $rows:literal),*) => {
            $(script.copy($table, $rows * factor, $generator::new(factor, 1, 1).iter())?;)*
        };
    }
    copy!(
        "region" RegionGenerator 5.0, "nation" NationGenerator 25.0, "supplier" SupplierGenerator 1e4,
        "customer" CustomerGenerator 15e4, "part" PartGenerator 2e5, "partsupp" PartSuppGenerator 8e5,
        "orders" OrderGenerator 15e5, "lineitem" LineItemGenerator 6e6
    );
    script.end(after)
}
