//! Statements whose rows are taken one at a time, and that must end by a deadline.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use libpq::PQResult;
use nix::poll::{PollFd, PollFlags, poll};

use super::Connection;
use crate::pg::failure::{Failure, Fault};
use crate::sys::interrupt;

/// A cancel is lost if it comes before its statement has begun, so it is repeated.
const CANCELS: u32 = 10;
const CANCEL_PATIENCE: Duration = Duration::from_millis(50);

impl Connection {
    /// Runs one statement. `take` gets a result for each row, and then one without rows. At the
    /// deadline the statement is cancelled, and the connection is of no more use.
    pub fn stream(
        &self,
        sql: &str,
        parameters: &[Option<&str>],
        deadline: Instant,
        mut take: impl FnMut(&PQResult),
    ) -> Result<()> {
        self.send(sql, parameters)?;
        self.0.set_single_row_mode().map_err(|_| self.lost())?;
        let mut outcome = Ok(());
        loop {
            // More is read only when needed, so that libpq's buffer stays small.
            if (self.0.is_busy() && !self.answers_by(deadline)) || Instant::now() > deadline {
                self.cancel_statement();
                interrupt::check()?;
                bail!(Failure::new(Fault::Timeout, "the statement took too long"));
            }
            let Some(result) = self.0.result() else { return outcome };
            match result.status() {
                libpq::Status::SingleTuple | libpq::Status::TuplesOk | libpq::Status::CommandOk => {
                    take(&result)
                }
                libpq::Status::FatalError => {
                    outcome = outcome.and(self.first_column(&result).map(drop))
                }
                _ => bail!("the statement neither returns rows nor ends"),
            }
            if self.0.status() == libpq::connection::Status::Bad {
                return outcome.and_then(|()| Err(self.lost()));
            }
        }
    }

    fn answers_by(&self, deadline: Instant) -> bool {
        while !self.has_answer() {
            if Instant::now() > deadline || interrupt::happened() {
                return false;
            }
            let Ok(socket) = self.0.socket() else { return true };
            // SAFETY: the socket stays open as long as the connection.
            let socket = unsafe { BorrowedFd::borrow_raw(socket) };
            _ = poll(&mut [PollFd::new(socket, PollFlags::POLLIN)], 20u8);
        }
        true
    }

    fn cancel_statement(&self) {
        for _ in 0..CANCELS {
            _ = self.0.cancel().request();
            let end = Instant::now() + CANCEL_PATIENCE;
            while Instant::now() < end && self.answers_by(end) {
                if self.0.result().is_none() {
                    return;
                }
            }
        }
    }
}
