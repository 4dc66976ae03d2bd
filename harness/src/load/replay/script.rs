//! A capture's sample, as it is sent: without what may not run, and with what was mended.

use std::collections::HashMap;
use std::ffi::CString;
use std::rc::Rc;
use std::sync::LazyLock;

use benchprobe_capture::{Capture, Kind, Protocol, Session, Statement};
use libpq::Oid;

use super::guard;
use super::omission::Omission;
use super::room::Room;
use crate::pg::connection::literal;
use crate::spec::reading;

/// A session's settings that are ours to choose, by how their names begin.
const OURS: [&str; 9] = [
    "application_name",
    "client_",
    "log_",
    "statement_timeout",
    "lock_timeout",
    "idle_",
    "transaction_timeout",
    "transaction_read_only",
    "default_transaction_read_only",
];

/// What becomes of the log's writes.
#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    /// The data is restored before each round.
    Committed,
    RolledBack,
    LeftOut,
}

#[derive(Clone, Copy)]
pub struct Rules {
    pub writes: Writes,
    /// Some variant is on someone else's server.
    pub is_borrowed: bool,
    /// Nothing may outlast a transaction, since the next may get another connection.
    pub is_pooled: bool,
}

/// One execution.
#[derive(Clone)]
pub struct Step<'c> {
    /// Its statement's place in the capture.
    pub number: usize,
    pub statement: &'c Statement,
    pub sql: Rc<str>,
    pub protocol: Protocol,
    /// The same for the same text and types.
    pub form: usize,
    pub types: Vec<Oid>,
    pub values: Vec<Option<CString>>,
    pub room: Room,
    /// Whether it returned or changed any row in the first pass.
    pub had_rows: bool,
    /// It is prepared, and not run.
    pub is_idle: bool,
}

impl Step<'_> {
    /// SQL of our own.
    pub fn plain(sql: String) -> Self {
        static OWN: LazyLock<Statement> = LazyLock::new(Statement::default);
        Self {
            number: 0,
            statement: &OWN,
            sql: sql.into(),
            protocol: Protocol::Simple,
            form: 0,
            types: Vec::new(),
            values: Vec::new(),
            room: Room::default(),
            had_rows: false,
            is_idle: false,
        }
    }

    /// BEGIN, SET and the like are only sent. A COMMIT does work of its own.
    pub fn is_timed(&self) -> bool {
        !self.kind().is_control() || self.kind() == Kind::Commit
    }

    pub fn kind(&self) -> Kind {
        self.statement.kind
    }

    pub fn texts(&self) -> impl Iterator<Item = Option<&str>> {
        self.values.iter().map(|value| value.as_deref()?.to_str().ok())
    }

    /// With another text, sent with the same values.
    pub fn reworded(&self, sql: String) -> Self {
        Self {
            sql: sql.into(),
            protocol: Protocol::Extended,
            room: Room::default(),
            ..self.clone()
        }
    }

    fn mentions(&self, word: &str) -> bool {
        let mut texts = self.texts().flatten().chain([&*self.sql]);
        texts.any(|text| text.to_lowercase().contains(word))
    }

    fn is_about_temporary(&self) -> bool {
        let text = self.statement.text.to_lowercase();
        text.split_whitespace().take(3).any(|word| ["temp", "temporary"].contains(&word))
    }
}

/// One autocommit execution, or a transaction. One that has lost its COMMIT is rolled back.
#[derive(Clone)]
pub struct Unit<'c> {
    /// The statements that give a new connection its session's settings.
    pub session: Rc<[String]>,
    pub settings: &'c [benchprobe_capture::Setting],
    pub weight: f64,
    pub steps: Vec<Step<'c>>,
    pub omitted: Vec<(usize, Omission)>,
    /// By its text, or as the first pass has found.
    pub writes: bool,
    /// It may change a setting for those that follow.
    pub sets: bool,
}

impl<'c> Unit<'c> {
    /// One that is not from the log, and may write.
    pub fn of(step: Step<'c>) -> Self {
        let (session, steps, omitted) = (Rc::default(), vec![step], Vec::new());
        Self { session, settings: &[], weight: 0.0, steps, omitted, writes: true, sets: false }
    }

    /// Whether the log gives this setting a value for it.
    pub fn sets_itself(&self, name: &str) -> bool {
        self.settings.iter().any(|setting| setting.name == name)
            || self.steps.iter().any(|step| {
                let mut words = step.statement.text.split([' ', '=']);
                step.kind() == Kind::Setting && words.any(|word| word.eq_ignore_ascii_case(name))
            })
    }

    pub fn is_transaction(&self) -> bool {
        self.steps.first().is_some_and(|step| step.kind() == Kind::Begin)
    }

    /// Whether what is written depends on this step of it. Where no text shows the write, any query may.
    pub fn writes_by(&self, step: &Step) -> bool {
        let is_hidden = || self.steps.iter().all(|other| !other.kind().writes());
        match step.kind() {
            Kind::Begin | Kind::Commit => self.writes,
            Kind::Read => self.writes && is_hidden(),
            kind => kind.writes(),
        }
    }

    pub fn omit_all(&mut self, why: Omission) {
        self.omitted.extend(self.steps.drain(..).map(|step| (step.number, why)));
    }

    /// Takes a step out, and the rest too if they only began and ended its transaction.
    pub fn omit(&mut self, at: usize, why: Omission) {
        let step = self.steps.remove(at);
        self.omitted.push((step.number, why));
        let is_idle = self.steps.iter().all(|other| other.kind().is_control());
        if step.kind() == Kind::Begin || (is_idle && !step.kind().is_control()) {
            self.omit_all(why);
        }
    }

    pub fn omit_where(&mut self, mut why: impl FnMut(&Step) -> Option<Omission>) {
        for at in (0..self.steps.len()).rev() {
            if let Some(why) = self.steps.get(at).and_then(&mut why) {
                self.omit(at, why);
            }
        }
    }

    /// Notes that it writes.
    pub fn set_writing(&mut self, rules: Rules) {
        self.writes = true;
        if rules.writes == Writes::RolledBack {
            self.omit_commit();
        }
    }

    fn omit_commit(&mut self) {
        self.omit_where(|step| (step.kind() == Kind::Commit).then_some(Omission::RolledBack));
    }

    /// A unit with only `steps`, in the place of its step `at`, after the settings that came before.
    pub fn with_only(&self, at: usize, steps: impl IntoIterator<Item = Step<'c>>) -> Self {
        let settings = self.steps[..at].iter().filter(|step| step.kind() == Kind::Setting);
        let steps = settings.cloned().chain(steps).collect();
        Self { session: self.session.clone(), steps, omitted: Vec::new(), writes: false, ..*self }
    }
}

pub struct Script<'c> {
    pub capture: &'c Capture,
    pub rules: Rules,
    pub units: Vec<Unit<'c>>,
    forms: usize,
}

fn session(session: &Session, rules: Rules) -> Rc<[String]> {
    // A throwaway cluster has only its superuser, and the application's own schema must still be found.
    let path = session.user.iter().filter(|_| !rules.is_borrowed).map(|user| {
        let user = literal(user);
        format!(
            "SELECT set_config('search_path', replace(current_setting('search_path'), '\"$user\"', quote_ident({user})), false)"
        )
    });
    let theirs = session.settings.iter().filter(|setting| {
        let unguards = setting.sql.to_lowercase().split_whitespace().any(|word| word == "write");
        !unguards && !OURS.iter().any(|start| setting.name.starts_with(start))
    });
    theirs
        .map(|setting| setting.sql.clone())
        .chain(path)
        .filter(|sql| !sql.contains('\0'))
        .collect()
}

/// Why no execution of a statement may run.
fn objection(step: &Step, rules: Rules) -> Option<Omission> {
    let Statement { text, kind, traits, .. } = step.statement;
    let verb = text.split([' ', '(']).next().unwrap_or_default().to_lowercase();
    let is_lasting = matches!(kind, Kind::Schema | Kind::Maintenance) && !step.is_about_temporary();
    let says_writing = || !kind.is_control() && reading::says_writing(text);
    if rules.writes == Writes::LeftOut && (kind.writes() || says_writing()) {
        Some(Omission::Writes)
    } else if *kind == Kind::Maintenance && ["vacuum", "analyze", "analyse"].contains(&&*verb) {
        Some(Omission::Maintenance)
    } else if (rules.writes != Writes::Committed && is_lasting)
        || (rules.is_borrowed && reading::reconfigures(text).is_some())
    {
        Some(Omission::ChangesSchema)
    } else if (rules.writes == Writes::LeftOut && traits.locks)
        || (rules.is_pooled && traits.lingers)
    {
        Some(Omission::Locks)
    } else {
        None
    }
}

/// Whether it may take the read-only guard off its session.
fn unguards(step: &Step) -> bool {
    (step.kind() == Kind::Setting && step.mentions("write"))
        || (step.statement.traits.several && guard::lifts_read_only(&step.sql))
        || step.mentions("transaction_read_only") && !step.mentions("show ")
}

impl<'c> Script<'c> {
    pub fn new(capture: &'c Capture, rules: Rules) -> Self {
        let mut known = HashMap::<Rc<[String]>, Rc<[String]>>::new();
        let sessions = capture.sessions.iter().map(|logged| {
            let session = session(logged, rules);
            known.entry(session.clone()).or_insert(session).clone()
        });
        let sessions = Vec::from_iter(sessions);
        let (mut forms, mut objections, mut units) = (HashMap::new(), HashMap::new(), Vec::new());
        for logged in &capture.units {
            let steps = logged.executions.iter().map(|execution| {
                let (statement, next) = (&capture.statements[execution.statement], forms.len());
                let without_zeros = |text: &str| text.replace('\0', "");
                let (form, sql) = forms
                    .entry(execution.sql.as_str())
                    .or_insert_with(|| (next, Rc::<str>::from(without_zeros(&execution.sql))))
                    .clone();
                let values = execution.parameters.iter();
                Step {
                    number: execution.statement,
                    statement,
                    sql,
                    protocol: match execution.protocol {
                        _ if statement.traits.several => Protocol::Simple,
                        Protocol::Prepared if rules.is_pooled => Protocol::Extended,
                        protocol => protocol,
                    },
                    form,
                    types: Vec::new(),
                    values: values.map(|v| CString::new(without_zeros(v.as_ref()?)).ok()).collect(),
                    room: Room::default(),
                    had_rows: false,
                    is_idle: false,
                }
            });
            let steps = Vec::from_iter(steps);
            let mut unit = Unit {
                session: sessions[logged.session].clone(),
                settings: &capture.sessions[logged.session].settings,
                weight: logged.weight,
                sets: steps.iter().any(|s| s.kind() == Kind::Setting || s.mentions("set_config")),
                steps,
                omitted: Vec::new(),
                writes: false,
            };
            unit.omit_where(|step| {
                let general =
                    objections.entry(step.number).or_insert_with(|| objection(step, rules));
                general.or_else(|| match rules.writes {
                    _ if !rules.is_borrowed => None,
                    Writes::LeftOut if unguards(step) => Some(Omission::Writes),
                    _ if unguards(step) => Some(Omission::Unguarded),
                    _ => step.kind().writes().then(|| guard::harm(&step.sql)).flatten(),
                })
            });
            if unit.steps.iter().any(|step| step.kind().writes()) {
                unit.set_writing(rules);
            }
            if rules.is_pooled {
                unit.omit_commit();
            }
            units.push(unit);
        }
        Self { capture, rules, units, forms: forms.len() }
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step<'c>> {
        self.units.iter().flat_map(|unit| &unit.steps)
    }

    pub fn writes(&self) -> bool {
        self.units.iter().any(|unit| unit.writes && !unit.steps.is_empty())
    }

    /// Gives types to the parameters of every step of a form, which makes it a new one.
    pub fn retype(&mut self, form: usize, types: &[Oid]) {
        let steps = self.units.iter_mut().flat_map(|unit| &mut unit.steps);
        for step in steps.filter(|step| step.form == form) {
            (step.form, step.types) = (self.forms, types.to_vec());
            // libpq reads a type for each value.
            step.types.resize(step.values.len(), 0);
        }
        self.forms += 1;
    }
}
