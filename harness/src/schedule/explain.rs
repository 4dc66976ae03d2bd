//! The plans of a workload's statements, with the values that pgbench gives them and in the session
//! that its script sets up. It takes only EXPLAIN, so any role can have them, on any server.

use anyhow::Result;

use super::conditions::Conditions;
use super::rehearsal::{self, Rehearsal, Statement};
use crate::instrument::shapes::{self, Plan, Plans};
use crate::load::Request;
use crate::load::pgbench;
use crate::load::relay::Reply;
use crate::pg::connection::{Connection, literal};
use crate::plan::variant::Variant;
use crate::spec::keywords::Protocol;
use crate::sys::interrupt;
use crate::target::access::Access;

const EXPLAIN: &str = "EXPLAIN (FORMAT JSON)";
const PLANNED: [&str; 10] =
    ["select", "with", "values", "table", "(", "insert", "update", "delete", "merge", "execute"];
/// Of a script that may take another branch each time.
const BRANCHING_TRANSACTIONS: u32 = 32;
/// A prepared statement may change to its generic plan at the sixth execution.
const PREPARED_EXECUTIONS: u32 = 7;

/// As many as are found within the wait that is allowed. A statement is run only where a later one may
/// depend on it, so a slow query is not waited for.
pub fn plans(variant: &Variant, access: &Access, conditions: Conditions) -> Result<Plans> {
    // With a frame, one of pgbench's own scripts comes as text too.
    let request =
        Request { frame: ("", "\n"), ..conditions.request(variant, access, &access.endpoint) };
    let (mut plans, scripts) = (Plans::new(), pgbench::scripts(request)?);
    let is_prepared = conditions.cell.protocol == Protocol::Prepared && access.takes_settings;
    let mut wait = conditions.untimed_wait;
    for script in &scripts {
        let branches = rehearsal::draws(&script.text) && script.text.contains("\\if");
        let transactions = if branches { BRANCHING_TRANSACTIONS } else { 1 };
        let mut rehearsal =
            Rehearsal::begin(conditions, (variant, access), script, (transactions, wait))?;
        let reads_results = rehearsal::reads_results(&script.text);
        let mut has_made_state = false;
        let mut run = |connection: &Connection, statement: Statement| {
            let (is_planned, name) =
                (statement.tokens[0].is(&PLANNED), shapes::name(statement.sql));
            if is_planned && !plans.contains_key(&name) {
                plans.extend(plan(connection, statement, is_prepared)?.map(|plan| (name, plan)));
            }
            // A temporary table, say, must be filled before it is analysed.
            has_made_state |= statement.tokens[0].is(&["create"]);
            let sets = statement.tokens.iter().any(|token| token.is(&["set_config", "into"]))
                && statement.tokens[0].is(&["select"]);
            match !is_planned || reads_results || sets || (has_made_state && !statement.is_query())
            {
                true => statement.run(connection, statement.sql, |_, _| {}),
                false => Ok(Reply::default()),
            }
        };
        let ended = loop {
            match rehearsal.next(&mut run) {
                Ok(Some(_)) => {}
                ended => break ended,
            }
        };
        interrupt::check()?;
        // So that the waits for a mix's slow scripts do not add up.
        wait /= if ended.is_err() { 2 } else { 1 };
    }
    Ok(plans)
}

fn plan(connection: &Connection, statement: Statement, is_prepared: bool) -> Result<Option<Plan>> {
    let Statement { sql, values, deadline, .. } = statement;
    let mut json = String::new();
    let mut ask = |sql: &str, values| {
        connection.stream(sql, values, deadline, |result| {
            if result.ntuples() > 0 {
                json = String::from_utf8_lossy(result.value(0, 0).unwrap_or_default()).into();
            }
        })
    };
    if is_prepared && !values.is_empty() {
        let literals =
            Vec::from_iter(values.iter().map(|value| value.map_or("NULL".into(), literal)));
        ask(&format!("PREPARE benchprobe_plan AS {sql}"), &[])?;
        let explain = format!("{EXPLAIN} EXECUTE benchprobe_plan ({})", literals.join(", "));
        let explained = (0..PREPARED_EXECUTIONS).try_for_each(|_| ask(&explain, &[]));
        explained.and_then(|()| ask("DEALLOCATE benchprobe_plan", &[]))?;
    } else {
        ask(&format!("{EXPLAIN} {sql}"), values)?;
    }
    Ok(Plan::explained(&json))
}
