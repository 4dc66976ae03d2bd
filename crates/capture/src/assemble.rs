//! Makes the capture once the whole log is read: chooses the database, and keeps what belongs to it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use crate::backend::Books;
use crate::entry::parameters;
use crate::sample::Step;
use crate::tally::{Tally, UNNAMED};
use crate::{Capture, Counts, Execution, FORMAT, Kind, Reason, Statement, Unit};

/// The database with the most executions of an application's statements, or else of any.
fn busiest(tally: &Tally) -> Option<usize> {
    let mut work = vec![(0, 0); tally.databases.len()];
    for (key, statement) in &tally.slots {
        let is_work =
            matches!(statement.kind, Kind::Read | Kind::Write) && !statement.traits.catalog;
        work[key.database].0 += if is_work { statement.executions } else { 0 };
        work[key.database].1 += statement.executions;
    }
    let named = (0..work.len()).filter(|&at| at != UNNAMED && work[at].1 > 0);
    named.min_by_key(|&at| Reverse(work[at]))
}

pub fn capture(books: Books, wanted: Option<&str>) -> Capture {
    let Books { tally, sample, .. } = books;
    let chosen = match wanted {
        Some(name) => tally.databases.iter().position(|database| database.name == name),
        None => busiest(&tally),
    };
    let is_chosen = |database| database == UNNAMED || Some(database) == chosen;
    let mut counts = Counts { with_parameters: tally.with_parameters, ..Counts::default() };
    let mut left_out = BTreeMap::new();
    let mut leave_out = |reason, executions| *left_out.entry(reason).or_insert(0) += executions;
    for (at, database) in tally.databases.iter().enumerate() {
        counts.executions += database.executions;
        if at != UNNAMED && database.executions > 0 {
            counts.databases.insert(database.name.clone(), database.executions);
        }
        for (&reason, &executions) in &database.left_out {
            let is_own = is_chosen(at) || chosen.is_none() || reason == Reason::Provider;
            leave_out(if is_own { reason } else { Reason::OtherDatabase }, executions);
        }
    }

    let were_cut = tally.were_values_cut();
    let refusals: Vec<_> = (tally.slots.iter())
        .map(|(key, _)| match is_chosen(key.database) {
            true => (key.seems_cut && were_cut).then_some(Reason::ValuesCut),
            false => Some(Reason::OtherDatabase),
        })
        .collect();
    let mut kept = sample.finish();
    let mut is_sampled = vec![false; tally.slots.len()];
    for (unit, ..) in &mut kept {
        unit.draft.steps.retain(|step| refusals[step.slot].is_none());
        unit.draft.steps.iter().for_each(|step| is_sampled[step.slot] = true);
    }

    let keys: Vec<_> = tally.slots.iter().map(|slot| slot.0.statement).collect();
    let (mut statements, mut places) = (Vec::<(u64, Statement)>::new(), HashMap::new());
    for (slot, (key, statement)) in tally.slots.into_iter().enumerate() {
        if let Some(reason) = refusals[slot].or((!is_sampled[slot]).then_some(Reason::TooMany)) {
            leave_out(reason, statement.executions);
        } else if let Some(&place) = places.get(&key.statement) {
            let (_, same): &mut (u64, Statement) = &mut statements[place];
            same.executions += statement.executions;
            same.logged_ms =
                same.logged_ms.into_iter().chain(statement.logged_ms).reduce(|a, b| a + b);
        } else {
            places.insert(key.statement, statements.len());
            statements.push((key.statement, statement));
        }
    }
    statements.sort_by_key(|(_, statement)| Reverse(statement.executions));
    let places: HashMap<_, _> = statements.iter().enumerate().map(|(at, s)| (s.0, at)).collect();
    let mut statements: Vec<_> = statements.into_iter().map(|pair| pair.1).collect();
    tell_apart(&mut statements);

    let (mut sessions, mut session_places) = (Vec::new(), HashMap::new());
    let mut units = Vec::new();
    for (unit, weight) in kept.into_iter().filter(|kept| !kept.0.draft.steps.is_empty()) {
        let session = *session_places.entry(unit.session).or_insert_with_key(|session| {
            sessions.push((**session).clone());
            sessions.len() - 1
        });
        let execution = |step: &Step| Execution {
            statement: places[&keys[step.slot]],
            sql: unit.draft.text[step.sql.clone()].into(),
            protocol: step.protocol,
            parameters: parameters(&unit.draft.text[step.parameters.clone()]),
        };
        let executions = unit.draft.steps.iter().map(execution).collect();
        units.push(Unit { session, weight, executions });
    }
    left_out.retain(|_, executions| *executions > 0);
    counts.left_out = left_out;
    let database =
        chosen.map(|at| tally.databases[at].name.clone()).filter(|name| !name.is_empty());
    Capture { format: FORMAT, counts, database, statements, sessions, units }
}

/// Reports know a statement by its text, which DO blocks and very long statements may share.
fn tell_apart(statements: &mut [Statement]) {
    let mut seen = HashMap::new();
    let numbers: Vec<usize> = (statements.iter())
        .map(|statement| *seen.entry(&statement.text).and_modify(|count| *count += 1).or_insert(1))
        .collect();
    for (statement, number) in statements.iter_mut().zip(numbers) {
        // Sums of decimal fractions leave noise in the last digits.
        statement.logged_ms = statement.logged_ms.map(|ms| (ms * 1e3).round() / 1e3);
        if number > 1 {
            statement.text += &format!(" /* {number} */");
        }
    }
}
