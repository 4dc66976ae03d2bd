//! One side of a comparison. Each of its executions has a subtransaction that is rolled back, which
//! also undoes the setting.

use std::ffi::{CStr, CString};
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use benchprobe_answers::chance::{Chance, Sure};
use benchprobe_answers::hidden;
use pgrx::PgSqlErrorCode::*;
use pgrx::pg_sys::panic::CaughtError;
use pgrx::prelude::*;

use super::digest::{Digest, Order, Receiver};
use super::{clock, statement};
use crate::error::raise;

/// These act where a transaction begins or commits, so any two values would seem equivalent.
const UNSEEN: [&str; 9] = [
    "commit_delay",
    "commit_siblings",
    "default_transaction_deferrable",
    "default_transaction_isolation",
    "default_transaction_read_only",
    "synchronous_commit",
    "transaction_deferrable",
    "transaction_isolation",
    "transaction_read_only",
];

pub struct Setting {
    name: CString,
    value: CString,
}

fn c_string(text: &[u8]) -> CString {
    CString::new(text).expect("text has no zero byte")
}

impl Setting {
    pub fn new(name: &[u8], value: &[u8]) -> Self {
        let name = name.to_ascii_lowercase();
        if let Some(name) = UNSEEN.iter().find(|unseen| unseen.as_bytes() == name) {
            raise(
                ERRCODE_FEATURE_NOT_SUPPORTED,
                format!("{name} cannot be compared inside one transaction"),
                format!("Use the command: benchprobe run --script FILE --set {name}=A,B"),
            );
        }
        Self { name: c_string(&name), value: c_string(value) }
    }

    /// As SET LOCAL would, with the same checks of the caller's rights.
    fn apply(&self) {
        use pg_sys::GucContext::{PGC_SUSET, PGC_USERSET};
        // SAFETY: a transaction is open, and both are C strings.
        unsafe {
            pg_sys::set_config_option(
                self.name.as_ptr(),
                self.value.as_ptr(),
                if pg_sys::superuser() { PGC_SUSET } else { PGC_USERSET },
                pg_sys::GucSource::PGC_S_SESSION,
                pg_sys::GucAction::GUC_ACTION_LOCAL,
                true,
                0,
                false,
            );
            // A function or a prepared statement would keep the plan that it made under the other
            // value. The one setting that is about keeping plans needs them kept.
            if self.name.as_c_str() != c"plan_cache_mode" {
                pg_sys::ResetPlanCache();
            }
        }
    }
}

/// Lets every execution in `body` see the same data, whatever others commit meanwhile.
pub fn with_one_snapshot<T>(body: impl FnOnce() -> T) -> T {
    // SAFETY: a transaction is open. After an error, its abort pops the snapshot.
    unsafe {
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let result = body();
        pg_sys::PopActiveSnapshot();
        result
    }
}

/// They are read as bytes, because the server's encoding need not be UTF-8.
fn definitions(names: &str) -> spi::Result<Vec<String>> {
    let sql = format!(
        "SELECT pg_catalog.convert_to(d, pg_catalog.getdatabaseencoding()) FROM ({}) AS found (d)",
        hidden::DEFINITIONS
    );
    Spi::connect(|client| {
        let texts = client.select(&sql, None, &[names.into()])?.map(|row| row.get::<Vec<u8>>(1));
        texts.map(|text| Ok(String::from_utf8_lossy(&text?.unwrap_or_default()).into())).collect()
    })
}

pub struct Side {
    sql: CString,
    setting: Option<Setting>,
    may_write: bool,
}

impl Side {
    /// Refuses what cannot be compared, before anything has run.
    pub fn new(sql: &[u8], setting: Option<Setting>, may_write: bool) -> Self {
        let side = Self { sql: c_string(sql), setting, may_write };
        side.undone(statement::check);
        side
    }

    /// The time to parse, plan and run it once.
    pub fn time(&self) -> Duration {
        self.undone(|sql| {
            // SAFETY: the receiver is PostgreSQL's own constant.
            clock::time(|| _ = unsafe { statement::run(sql, pg_sys::None_Receiver) })
        })
    }

    pub fn order(&self) -> Order {
        self.undone(statement::order)
    }

    /// What must be the same in every right answer to it.
    pub fn sure(&self) -> Sure {
        self.undone(|sql| {
            let sql = sql.to_string_lossy();
            let mut chance = Chance::of(&sql);
            let used = hidden::definitions(&sql, definitions);
            chance.add_hidden(used.map_or(Chance::ANY, |used| hidden::chance(&used)));
            chance.sure
        })
    }

    pub fn digest(&self, order: &Order) -> Digest {
        self.undone(|sql| {
            let mut receiver = Receiver::new(order);
            // SAFETY: the receiver outlives the call.
            let changed = unsafe { statement::run(sql, receiver.as_dest()) };
            receiver.finish(changed)
        })
    }

    fn undone<T>(&self, body: impl FnOnce(&CStr) -> T) -> T {
        check_for_interrupts!();
        // SAFETY: the subtransaction is closed on every way out, since a caller's exception handler
        // would close only its own. The rollback frees CurTransactionContext, and restores
        // XactReadOnly.
        unsafe {
            let (context, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
            pg_sys::BeginInternalSubTransaction(std::ptr::null());
            PgTryBuilder::new(AssertUnwindSafe(|| {
                pg_sys::CurrentMemoryContext = pg_sys::CurTransactionContext;
                pg_sys::XactReadOnly |= !self.may_write;
                self.setting.iter().for_each(Setting::apply);
                body(&self.sql)
            }))
            .catch_when(ERRCODE_READ_ONLY_SQL_TRANSACTION, |error| match error {
                CaughtError::PostgresError(error) if !self.may_write => raise(
                    ERRCODE_READ_ONLY_SQL_TRANSACTION,
                    error.message(),
                    "Pass allow_writes => true. Each execution is then rolled back, but leaves dead rows and uses up sequence values.",
                ),
                error => error.rethrow(),
            })
            .finally(|| {
                pg_sys::CurrentMemoryContext = context;
                pg_sys::RollbackAndReleaseCurrentSubTransaction();
                (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (context, owner);
            })
            .execute()
        }
    }
}
