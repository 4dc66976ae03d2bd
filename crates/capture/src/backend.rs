//! One session's state, as its backend had it: the open transaction, the settings, and the prepared
//! statements. Executions go in, and whole units come out.

use std::collections::HashSet;
use std::rc::Rc;

use crate::entry::{Entry, parameters};
use crate::limits::{ENTRY_PARTS, SETTINGS, TRANSACTION_BYTES, TRANSACTION_EXECUTIONS};
use crate::log::message;
use crate::parts::{Group, Part, Shapes, groups};
use crate::prepared::Prepared;
use crate::sample::{Draft, Sample, Step, session_bytes};
use crate::sql::effect::{self, Change};
use crate::sql::tokens::{self, Sql, Token};
use crate::sql::{danger, shape};
use crate::tally::{Key, Tally};
use crate::{Kind, Protocol, Reason, Session};

/// What all sessions write to.
pub struct Books {
    pub tally: Tally,
    pub sample: Sample,
    shapes: Shapes,
    tokens: Vec<Token>,
}

impl Books {
    pub fn new() -> Self {
        let (tally, sample) = (Tally::new(), Sample::new());
        Self { tally, sample, shapes: Shapes::default(), tokens: Vec::new() }
    }
}

#[derive(Default)]
struct Transaction {
    is_aborted: bool,
    writes: bool,
    /// Why none of it is kept.
    refusal: Option<Reason>,
    cursors: HashSet<String>,
    /// They hold only if it commits.
    changes: Vec<Change>,
    /// Of its cursors and changes.
    bytes: usize,
}

#[derive(Default)]
pub struct Backend {
    /// Its place in the tally.
    pub database: usize,
    session: Rc<Session>,
    transaction: Option<Transaction>,
    /// A cursor WITH HOLD that was declared outside a transaction. Its unit goes on while only it is used.
    held: Option<String>,
    draft: Draft,
    prepared: Prepared,
}

/// What the steps of one entry share.
#[derive(Clone, Copy, Default)]
struct Sending<'a> {
    /// The entry's whole text, with the comments around it, which may hold hints.
    text: Option<&'a str>,
    protocol: Protocol,
    values: &'a str,
    seems_cut: bool,
    ms: Option<f64>,
    is_counted: bool,
    refusal: Option<Reason>,
}

impl Backend {
    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn rename(&mut self, user: &str, database: &str, place: usize) {
        let session = Rc::make_mut(&mut self.session);
        [session.user, session.database] =
            [user, database].map(|name| (!name.is_empty()).then(|| name.into()));
        self.database = place;
    }

    pub fn bytes(&self) -> usize {
        let open = self.transaction.as_ref().map_or(0, |transaction| transaction.bytes);
        self.draft.bytes() + open + self.prepared.bytes + session_bytes(&self.session)
    }

    pub fn execute(&mut self, entry: &Entry, books: &mut Books) {
        if let Some(reason) = entry.refusal.or(entry.has_failed.then_some(Reason::Failed)) {
            books.tally.leave_out(self.database, reason, 1);
            if entry.has_failed {
                self.fail(&entry.sql, books);
            }
            return;
        }
        let mut tokens = std::mem::take(&mut books.tokens);
        let outcome = if tokens::cut(&entry.sql, &mut tokens) {
            self.run(Sql { source: &entry.sql, tokens: &tokens }, entry, books)
        } else {
            // An export may have put a backslash before each quote.
            let source = &entry.sql.replace("\\\"", "\"");
            let is_sound = source.len() < entry.sql.len() && tokens::cut(source, &mut tokens);
            let sql = Sql { source, tokens: &tokens };
            if is_sound { self.run(sql, entry, books) } else { Err(Reason::Unreadable) }
        };
        books.tokens = tokens;
        if let Err(reason) = outcome {
            books.tally.leave_out(self.database, reason, 1);
        }
    }

    /// An error means that nothing of the entry was counted.
    fn run(&mut self, sql: Sql, entry: &Entry, books: &mut Books) -> Result<(), Reason> {
        let rewritten = self.prepared.rewrite(sql, entry);
        let mut tokens = Vec::new();
        let sql = match &rewritten {
            Some(source) if tokens::cut(source, &mut tokens) => Sql { source, tokens: &tokens },
            _ => sql,
        };
        let parts = sql.split(b';').take(ENTRY_PARTS + 1).map(|part| books.shapes.part(part));
        let parts: Vec<_> = parts.collect();
        match parts.len() {
            0 => return Err(Reason::Empty),
            count if count > ENTRY_PARTS => return Err(Reason::TooLarge),
            _ => {}
        }
        let values = entry.values();
        let (mut given, mut seems_cut) = (0, false);
        let is_whole = message::values(values, |value| {
            given += 1;
            seems_cut |= value.is_some_and(|value| books.tally.seems_cut(value));
        });
        let is_secret = [&entry.sql, &entry.detail, rewritten.as_ref().unwrap_or(&String::new())]
            .iter()
            .any(|text| !text.is_empty() && danger::has_credentials(text));
        // Elsewhere, `$1` belongs to a function or to a PREPARE.
        let takes_values =
            matches!(parts[0].shape.kind, Ok(Kind::Read | Kind::Write | Kind::Setting));
        let lacks_values = takes_values
            && (0..parts[0].sql.len()).any(|at| parts[0].sql.parameter(at) > Some(given));
        let sets_secret = parts.iter().any(|part| {
            part.shape.kind == Ok(Kind::Setting)
                && effect::config_argument(part.sql, &parameters(values), 0)
                    .is_some_and(|name| danger::is_secret_name(&name))
        });
        let refusal = ((is_secret || sets_secret).then_some(Reason::Password))
            .or((!is_whole).then_some(Reason::ValuesCut))
            .or(lacks_values.then_some(Reason::ValuesMissing));
        let text = (parts.len() == 1).then_some(sql.source);
        for (group, is_counted) in groups(&parts) {
            let (protocol, ms) = (entry.protocol, entry.ms.filter(|_| is_counted));
            let sending = Sending { text, protocol, values, seems_cut, ms, is_counted, refusal };
            self.send(group, sending, books);
        }
        Ok(())
    }

    fn send(&mut self, group: Group, sending: Sending, books: &mut Books) {
        let kind = group.kind();
        let (first, is_alone) = (group.0[0].sql, group.0.len() == 1);
        let uses_held = is_alone
            && kind == Ok(Kind::Cursor)
            && self.held.as_ref().is_some_and(|name| *name == first.name(first.len() - 1));
        if !uses_held {
            self.release(books);
        }
        let is_open = self.transaction.is_some();
        let is_aborted = self.transaction.as_ref().is_some_and(|open| open.is_aborted);
        let refusal = match kind {
            _ if sending.refusal == Some(Reason::Password) => sending.refusal,
            Err(reason @ (Reason::Password | Reason::Outside)) => Some(reason),
            _ if sending.refusal.is_some() => sending.refusal,
            Err(reason) => Some(reason),
            Ok(Kind::Commit | Kind::Rollback | Kind::Savepoint) if !is_open => {
                Some(Reason::Unfinished)
            }
            Ok(Kind::Commit) if is_aborted => Some(Reason::Failed),
            Ok(_) => (!uses_held && !self.has_cursors(group)).then_some(Reason::Undefined),
        };
        if let Some(reason) = refusal {
            books.tally.leave_out(self.database, reason, sending.is_counted.into());
            return group.0.iter().for_each(|part| self.pass_over(part, books));
        }
        let Ok(kind) = kind else { return };
        if kind == Kind::Begin {
            self.abandon(Some(Reason::Unfinished), books);
            self.transaction = Some(Transaction::default());
        }
        let ends = matches!(kind, Kind::Commit | Kind::Rollback);
        let chains = ends && first.find(&["chain"]).is_some() && first.find(&["no"]).is_none();
        if chains {
            let word = if kind == Kind::Commit { "COMMIT" } else { "ROLLBACK" };
            self.supply(word, Sending { text: None, ..sending }, books);
            return self.supply("BEGIN", Sending::default(), books);
        }
        self.add(group, kind, sending, books);
        if !is_open && is_alone && first.is(0, &["declare"]) && group.0[0].shape.traits.lingers {
            self.held = Some(first.name(1));
        }
        // A unit that was refused has lost its DECLARE.
        self.held.take_if(|_| first.is(0, &["close"]) || self.draft.steps.is_empty());
        if ends || (self.transaction.is_none() && self.held.is_none()) {
            self.close(kind == Kind::Commit, books);
        }
        group.0.iter().for_each(|part| self.apply(part, sending.values));
    }

    fn release(&mut self, books: &mut Books) {
        if self.held.take().is_some() {
            self.close(false, books);
        }
    }

    /// Sends a statement that the log implies.
    fn supply(&mut self, source: &str, sending: Sending, books: &mut Books) {
        let mut tokens = Vec::new();
        tokens::cut(source, &mut tokens);
        let part = books.shapes.part(Sql { source, tokens: &tokens });
        self.send(Group(&[part]), sending, books);
    }

    /// Follows what a statement that is left out did to the session.
    fn pass_over(&mut self, part: &Part, books: &mut Books) {
        let sql = part.sql;
        let is_aborted = self.transaction.as_ref().is_some_and(|open| open.is_aborted);
        let implied = match part.shape.kind {
            Ok(Kind::Begin) => "BEGIN",
            _ if part.bounds_transaction() && self.transaction.is_none() => return,
            Ok(Kind::Commit) if !is_aborted => "COMMIT",
            _ if shape::is_two_phase(sql) && !is_aborted => "COMMIT",
            _ if part.bounds_transaction() => "ROLLBACK",
            _ => return self.keep_house(sql),
        };
        self.supply(implied, Sending::default(), books);
    }

    fn keep_house(&mut self, sql: Sql) {
        self.prepared.follow(sql);
        if sql.is(0, &["discard"]) && sql.is(1, &["all"]) && !self.session.settings.is_empty() {
            Rc::make_mut(&mut self.session).settings.clear();
        }
    }

    /// Whether each cursor that the group uses was declared in its unit.
    fn has_cursors(&self, group: Group) -> bool {
        let mut declared = HashSet::new();
        group.0.iter().all(|Part { sql, shape, .. }| {
            let last = sql.len() - 1;
            if sql.is(0, &["declare"]) {
                declared.insert(sql.name(1));
            }
            let is_current =
                last > 2 && sql.is(last - 2, &["current"]) && sql.is(last - 1, &["of"]);
            (shape.kind != Ok(Kind::Cursor) && !is_current) || {
                let name = sql.name(last);
                declared.contains(&name)
                    || self.transaction.as_ref().is_some_and(|open| open.cursors.contains(&name))
            }
        })
    }

    /// Follows what a statement that is kept did to the session.
    fn apply(&mut self, part: &Part, values: &str) {
        let sql = part.sql;
        let change = match part.shape.kind {
            Ok(Kind::Setting) => effect::change(sql, &parameters(values)),
            Err(_) => return self.keep_house(sql),
            _ => None,
        };
        let Some(open) = &mut self.transaction else {
            return change.into_iter().for_each(|change| self.change(change));
        };
        open.is_aborted &= !sql.is(0, &["rollback"]);
        open.writes |= part.shape.kind.is_ok_and(Kind::writes);
        if open.refusal.is_none() && sql.is(0, &["declare"]) {
            open.bytes += 64 + sql.raw(1).len();
            open.cursors.insert(sql.name(1));
        }
        if let Some(change) = change.filter(|_| open.changes.len() < SETTINGS) {
            open.bytes += change.bytes();
            open.changes.push(change);
        }
    }

    fn change(&mut self, change: Change) {
        let settings = &mut Rc::make_mut(&mut self.session).settings;
        match change {
            // As in the server, it leaves the role alone.
            Change::ResetAll => settings
                .retain(|own| ["role", "session_authorization"].contains(&own.name.as_str())),
            Change::Reset(name) => settings.retain(|own| own.name != name),
            Change::Set(setting) => {
                settings.retain(|own| own.name != setting.name);
                if settings.len() < SETTINGS {
                    settings.push(setting);
                }
            }
        }
    }

    fn add(&mut self, group: Group, kind: Kind, sending: Sending, books: &mut Books) {
        let Sending { protocol, seems_cut, ms, is_counted, .. } = sending;
        let text = sending.text.map_or_else(|| group.text(), Into::into);
        // Leaving out one of these would tear its transaction.
        let seems_cut = seems_cut && !group.0[0].bounds_transaction();
        let key = Key { statement: group.key(), database: self.database, seems_cut };
        let slot = books.tally.slot(key, kind, || group.statement(kind));
        let bytes = self.draft.text.len() + text.len() + sending.values.len();
        if bytes > TRANSACTION_BYTES || self.draft.steps.len() >= TRANSACTION_EXECUTIONS {
            self.refuse(Reason::TooLarge, books);
        } else if slot.is_none() {
            self.refuse(Reason::TooMany, books);
        }
        match (self.transaction.as_ref().and_then(|open| open.refusal), slot) {
            (None, Some(slot)) => {
                let (sql, parameters) =
                    (self.draft.add_text(&text), self.draft.add_text(sending.values));
                self.draft.steps.push(Step { slot, sql, parameters, protocol, is_counted, ms });
            }
            (reason, _) => {
                let reason = reason.unwrap_or(Reason::TooMany);
                books.tally.leave_out(self.database, reason, is_counted.into());
            }
        }
    }

    /// Leaves out the open transaction: what it has so far, and all that follows.
    fn refuse(&mut self, reason: Reason, books: &mut Books) {
        let counted = self.draft.steps.iter().filter(|step| step.is_counted).count();
        books.tally.leave_out(self.database, reason, counted as u64);
        self.draft = Draft::default();
        if let Some(open) = &mut self.transaction {
            open.refusal = open.refusal.or(Some(reason));
        }
    }

    fn close(&mut self, commits: bool, books: &mut Books) {
        for step in &self.draft.steps {
            let statement = &mut books.tally.slots[step.slot].1;
            statement.executions += u64::from(step.is_counted);
            if let Some(ms) = step.ms {
                *statement.logged_ms.get_or_insert(0.0) += ms;
            }
        }
        if !self.draft.steps.is_empty() {
            books.sample.offer(&self.draft, &self.session);
        }
        self.draft.text.clear();
        self.draft.steps.clear();
        if self.draft.bytes() > 1 << 13 {
            self.draft = Draft::default();
        }
        let changes = self.transaction.take().filter(|_| commits).map(|open| open.changes);
        changes.into_iter().flatten().for_each(|change| self.change(change));
    }

    /// An error has left the open transaction fit only to be rolled back.
    pub fn abort(&mut self) {
        self.transaction.iter_mut().for_each(|open| open.is_aborted = true);
    }

    /// A COMMIT that fails still ends its transaction.
    pub fn fail(&mut self, source: &str, books: &mut Books) {
        let mut tokens = Vec::new();
        if self.transaction.is_some() && source.len() < 1000 && tokens::cut(source, &mut tokens) {
            let sql = Sql { source, tokens: &tokens };
            if sql.is(0, &["commit", "end"]) || shape::is_two_phase(sql) {
                self.supply("ROLLBACK", Sending::default(), books);
            }
        }
    }

    /// Ends the open transaction, whose end is not logged. It is kept, with a ROLLBACK, if its
    /// session ended (there is no `reason`) or if it only read: both are then all that it did.
    pub fn abandon(&mut self, reason: Option<Reason>, books: &mut Books) {
        self.release(books);
        let Some(open) = &self.transaction else { return };
        let only_read = !open.writes && self.draft.steps.len() > 1;
        match reason.filter(|&reason| !(only_read && reason == Reason::Unfinished)) {
            Some(reason) => {
                self.refuse(reason, books);
                self.transaction = None;
            }
            None => self.supply("ROLLBACK", Sending::default(), books),
        }
    }
}
