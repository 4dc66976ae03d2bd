//! What loading a dump needs of a connection: statements in any encoding, and COPY.

use std::ffi::CString;

use anyhow::Result;
use libpq::Status;
use libpq::result::ErrorField;

use super::Connection;

/// A server's error without its DETAIL and CONTEXT, which quote rows.
#[derive(Debug)]
pub struct Refusal {
    pub sqlstate: String,
    /// It may quote a value too.
    pub message: String,
}

pub enum Answer {
    Done,
    /// It waits for [`Connection::send_rows`] and [`Connection::end_rows`].
    WantsRows,
    Refused(Refusal),
}

impl Connection {
    /// Runs a statement that is in the session's client encoding.
    pub fn run_bytes(&self, sql: &[u8]) -> Result<Answer> {
        let sql = CString::new(sql).map_err(|_| anyhow::anyhow!("a statement has a zero byte"))?;
        // SAFETY: the connection is open, and libpq copies the text.
        match unsafe { libpq_sys::PQsendQuery((&self.0).into(), sql.as_ptr()) } {
            1 => self.answer(),
            _ => Err(self.lost()),
        }
    }

    pub fn send_rows(&self, rows: &[u8]) -> Result<()> {
        self.0.put_copy_data(rows).map_err(|_| self.lost())
    }

    pub fn end_rows(&self) -> Result<Answer> {
        self.0.put_copy_end(None).map_err(|_| self.lost())?;
        self.answer()
    }

    pub fn is_in_transaction(&self) -> bool {
        self.0.transaction_status() != libpq::transaction::Status::Idle
    }

    fn answer(&self) -> Result<Answer> {
        let mut answer = Answer::Done;
        loop {
            self.await_answer()?;
            let Some(result) = self.0.result() else { return Ok(answer) };
            match result.status() {
                Status::CopyIn => return Ok(Answer::WantsRows),
                Status::CopyOut | Status::CopyBoth => anyhow::bail!("COPY TO cannot be loaded"),
                Status::FatalError | Status::BadResponse => {
                    // A message in another encoding than UTF-8 is done without.
                    let field = |field| result.error_field(field).ok().flatten().map(str::to_owned);
                    let sqlstate = field(ErrorField::Sqlstate).ok_or_else(|| self.lost())?;
                    let message = field(ErrorField::MessagePrimary).unwrap_or_default();
                    answer = Answer::Refused(Refusal { sqlstate, message });
                }
                _ => {}
            }
        }
    }
}
