//! Follows the log's sessions, and joins each execution with its values, its duration and its error,
//! which come in records of their own.

use std::collections::HashMap;

use crate::backend::{Backend, Books};
use crate::entry::Entry;
use crate::limits::{ENTRY_BYTES, SESSION_BYTES, SESSIONS};
use crate::log::message::{self, Detail, Message};
use crate::log::{Loss, Origin, Record, Sink, Tag};
use crate::tally::UNNAMED;
use crate::{Options, Reason};

/// The users, databases and applications with which managed services watch their servers.
#[rustfmt::skip]
const PROVIDERS: &[&str] = &[
    "rdsadmin", "rdsrepladmin", "rdsproxyadmin", "rdstopmgr", "cloudsqladmin", "cloudsqlagent",
    "cloudsqlreplica", "cloudsqlobservability", "alloydbadmin", "alloydbagent", "alloydbmetadata",
    "azuresu", "azure_superuser", "azure_maintenance", "azure_sys", "cnpg-instance-manager",
    "cnpg_metrics_exporter", "heroku_admin", "supabase_admin", "cloud_admin", "_aiven",
];
/// The server's names have at most 63 bytes, and some more once they are made UTF-8.
const NAME_BYTES: usize = 128;

/// What the session's last record was, for the DETAIL or STATEMENT that may follow it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Last {
    Execution,
    Error,
    Fatal,
    #[default]
    Other,
}

#[derive(Default)]
struct Follower {
    backend: Backend,
    /// Its names come from the message of its connection, which is surer than a prefix.
    is_announced: bool,
    /// Why all its work is left out.
    refusal: Option<Reason>,
    /// The latest execution, which waits for what may still be said of it.
    entry: Entry,
    is_waiting: bool,
    has_error: bool,
    last: Last,
    preparation_ms: f64,
    used: u64,
}

pub struct Sessions {
    pub books: Books,
    pub records: u64,
    pub executions: u64,
    /// Executions whose session the log does not name.
    pub anonymous: u64,
    /// The shortest logged duration of an execution, or 0 if one had none.
    pub shortest_ms: f64,
    wanted: Option<String>,
    followers: HashMap<u64, Box<Follower>>,
    bytes: usize,
}

impl Follower {
    fn bytes(&self) -> usize {
        self.backend.bytes() + self.entry.sql.capacity() + self.entry.detail.capacity()
    }

    fn settle(&mut self, books: &mut Books) {
        if std::mem::take(&mut self.is_waiting) {
            self.entry.refusal = self.refusal.or(self.entry.refusal);
            self.backend.execute(&self.entry, books);
        }
        if std::mem::take(&mut self.has_error) {
            self.backend.abort();
        }
    }

    fn close(&mut self, open_work: Option<Reason>, books: &mut Books) {
        self.settle(books);
        self.backend.abandon(open_work, books);
        *self = Self { used: self.used, ..Self::default() };
    }

    fn name(&mut self, origin: Origin, wanted: Option<&str>, books: &mut Books) {
        let [user, database] = [origin.user, origin.database]
            .map(|name| &name[..name.floor_char_boundary(NAME_BYTES)]);
        let place = books.tally.database(database);
        self.backend.abandon(Some(Reason::Unfinished), books);
        self.backend.rename(user, database, place.unwrap_or(UNNAMED));
        let is_provider = [user, database].iter().any(|name| PROVIDERS.contains(name));
        self.refusal = match wanted {
            _ if is_provider && !wanted.is_some_and(|name| PROVIDERS.contains(&name)) => {
                Some(Reason::Provider)
            }
            Some(wanted) if !database.is_empty() && database != wanted => {
                Some(Reason::OtherDatabase)
            }
            _ => place.is_none().then_some(Reason::TooMany),
        };
    }

    /// Without messages of connections, other names are the only sign that a pid was used again.
    fn recognise(&mut self, origin: Origin, wanted: Option<&str>, books: &mut Books) {
        let known = self.backend.session();
        let pairs = [(&known.user, origin.user), (&known.database, origin.database)];
        let is_news = |(own, name): &(&Option<String>, &str)| {
            !name.is_empty()
                && own.as_deref() != Some(&name[..name.floor_char_boundary(NAME_BYTES)])
        };
        if !self.is_announced && pairs.iter().any(is_news) {
            if pairs.iter().any(|pair| is_news(pair) && pair.0.is_some()) {
                self.close(Some(Reason::Unfinished), books);
            }
            self.name(origin, wanted, books);
        }
    }

    fn add_detail(&mut self, record: Record, books: &mut Books) {
        let (text, is_values) = match message::detail(record.text) {
            Some(Detail::Parameters(list)) => (list, true),
            Some(Detail::Prepared(text)) => (text, false),
            None => return,
        };
        books.tally.with_parameters += u64::from(is_values);
        self.entry.has_values = is_values;
        match loss(record, Reason::ValuesCut) {
            Some(reason) => self.entry.refusal = self.entry.refusal.or(Some(reason)),
            None => self.entry.detail.push_str(text),
        }
    }

    /// An execution that was logged at its start, and has no duration yet, may be the one that failed.
    fn may_be_running(&self) -> bool {
        self.is_waiting && !self.entry.has_ended
    }

    fn add_failed_sql(&mut self, sql: &str, books: &mut Books) {
        let is_same = self.may_be_running() && self.entry.sql.trim() == sql.trim();
        self.entry.has_failed = is_same;
        self.settle(books);
        if !is_same {
            self.backend.fail(sql, books);
        }
    }
}

fn loss(record: Record, if_cut: Reason) -> Option<Reason> {
    match record.loss {
        Loss::None if record.text.len() <= ENTRY_BYTES => None,
        Loss::Cut => Some(if_cut),
        _ => Some(Reason::TooLarge),
    }
}

impl Sessions {
    pub fn new(options: &Options) -> Self {
        Self {
            books: Books::new(),
            records: 0,
            executions: 0,
            anonymous: 0,
            shortest_ms: f64::INFINITY,
            wanted: options.database.clone(),
            followers: HashMap::new(),
            bytes: 0,
        }
    }

    /// Closes the sessions that have been silent longest, until `is_enough`.
    fn close(&mut self, open_work: Reason, is_enough: impl Fn(usize, usize) -> bool) {
        let mut order: Vec<_> = self.followers.iter().map(|(id, own)| (own.used, *id)).collect();
        order.sort_unstable();
        for (_, id) in order {
            if is_enough(self.followers.len(), self.bytes) {
                break;
            }
            if let Some(mut follower) = self.followers.remove(&id) {
                self.bytes -= follower.bytes();
                follower.close(Some(open_work), &mut self.books);
            }
        }
    }
}

impl Sink for Sessions {
    fn record(&mut self, record: Record) {
        let (origin, books, wanted) = (record.origin, &mut self.books, self.wanted.as_deref());
        self.records += 1;
        let message =
            if record.tag == Tag::Log { message::parse(record.text) } else { Message::Other };
        let own = match message {
            Message::Execution { .. } | Message::Preparation(_) | Message::Connected { .. } => {
                self.followers.entry(origin.session).or_default()
            }
            _ => match self.followers.get_mut(&origin.session) {
                Some(follower) => follower,
                None => return,
            },
        };
        self.bytes -= own.bytes();
        own.used = self.records;
        let last = std::mem::take(&mut own.last);
        match (record.tag, message) {
            (_, Message::Execution { sql, protocol, ms }) => {
                own.settle(books);
                own.recognise(origin, wanted, books);
                let preparation_ms = std::mem::take(&mut own.preparation_ms);
                let is_provider = wanted.is_none() && PROVIDERS.contains(&origin.application);
                let refusal =
                    is_provider.then_some(Reason::Provider).or(loss(record, Reason::Unreadable));
                own.entry.start(if refusal.is_none() { sql } else { "" }, protocol);
                (own.entry.refusal, own.entry.has_ended) = (refusal, ms.is_some());
                own.entry.ms = ms
                    .map(|ms| ms + preparation_ms)
                    .or(Some(preparation_ms).filter(|&ms| ms > 0.0));
                (own.is_waiting, own.last) = (true, Last::Execution);
                books.tally.databases[own.backend.database].executions += 1;
                self.executions += 1;
                self.anonymous += u64::from(origin.session == 0);
                self.shortest_ms = self.shortest_ms.min(ms.unwrap_or(0.0));
            }
            (_, Message::Preparation(ms)) => {
                own.preparation_ms += ms;
                own.entry.has_ended = true;
            }
            (_, Message::Duration(ms)) if own.may_be_running() => own.entry.end(ms),
            (_, Message::Fetch { sql, ms }) if own.entry.sql == sql => match ms {
                Some(ms) => own.entry.end(ms),
                None => own.entry.has_ended = false,
            },
            // Without a session in the prefix, it says nothing of the work that is under way.
            (_, Message::Connected { .. } | Message::Disconnected) if origin.session == 0 => {}
            (_, Message::Connected { user, database }) => {
                own.close(Some(Reason::Unfinished), books);
                own.name(Origin { user, database, ..origin }, wanted, books);
                own.is_announced = true;
            }
            (_, Message::Disconnected) => {
                own.close(None, books);
                self.followers.remove(&origin.session);
                return;
            }
            (Tag::Error, _) => {
                if own.has_error {
                    own.settle(books);
                }
                own.entry.has_failed = own.may_be_running();
                (own.has_error, own.last, own.preparation_ms) = (true, Last::Error, 0.0);
            }
            (Tag::Fatal, _) => own.last = Last::Fatal,
            (Tag::Detail, _) if last == Last::Execution => own.add_detail(record, books),
            (Tag::Statement, _) if matches!(last, Last::Error | Last::Fatal) => {
                own.add_failed_sql(record.text, books);
            }
            (Tag::Detail | Tag::Other, _) if last != Last::Execution => own.last = last,
            _ => {}
        }
        self.bytes += own.bytes();
        if self.followers.len() > SESSIONS {
            self.close(Reason::TooMany, |sessions, _| sessions <= SESSIONS / 2);
        } else if self.bytes > SESSION_BYTES {
            self.close(Reason::TooMany, |_, bytes| bytes <= SESSION_BYTES / 2);
        }
    }

    fn gap(&mut self) {
        self.close(Reason::Unfinished, |_, _| false);
    }
}
