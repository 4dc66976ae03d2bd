//! One connection, which sends a request and times it without waiting for the answer.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::CString;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use libpq::{Format, Oid, PQResult, Status, connection, transaction};

use super::refusal::Refusal;
use crate::pg::connection::Endpoint;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Simple,
    Unnamed,
    /// Prepared under this number, before it is first timed.
    Named(usize),
    /// The same, but it is not run.
    Idle(usize),
}

pub struct Request<'a> {
    pub sql: Cow<'a, str>,
    pub way: Way,
    pub types: &'a [Oid],
    pub values: &'a [Option<CString>],
}

impl<'a> Request<'a> {
    pub fn plain(sql: impl Into<Cow<'a, str>>) -> Self {
        Self { sql: sql.into(), way: Way::Simple, types: &[], values: &[] }
    }
}

pub fn prepared_name(number: usize) -> String {
    format!("s{number}")
}

#[derive(Default)]
pub struct Answer {
    /// From before the request was sent until the last of its answer had come.
    pub time: Duration,
    /// Returned or changed.
    pub rows: u64,
    /// These two are filled only if that was asked for.
    pub results: Vec<PQResult>,
    pub copied: Vec<Vec<u8>>,
}

pub struct Client {
    connection: libpq::Connection,
    socket: i32,
    prepared: HashSet<usize>,
    is_preparing: bool,
    sent_at: Instant,
    answer: Answer,
    refusal: Option<Refusal>,
}

impl Client {
    pub fn connect(endpoint: &Endpoint) -> Result<Self> {
        let connection = endpoint.open("benchprobe replay")?;
        Ok(Self {
            socket: connection.socket().ok().context("the connection was lost")?,
            connection,
            prepared: HashSet::new(),
            is_preparing: false,
            sent_at: Instant::now(),
            answer: Answer::default(),
            refusal: None,
        })
    }

    pub fn pid(&self) -> i32 {
        self.connection.backend_pid() as i32
    }

    /// Only while it is not lost.
    pub fn socket(&self) -> BorrowedFd<'_> {
        // SAFETY: libpq closes the socket only with the connection, or when that is lost.
        unsafe { BorrowedFd::borrow_raw(self.socket) }
    }

    pub fn is_lost(&self) -> bool {
        self.connection.status() == connection::Status::Bad
    }

    pub fn is_in_transaction(&self) -> bool {
        use transaction::Status::{InError, InTrans};
        matches!(self.connection.transaction_status(), InTrans | InError)
    }

    pub fn waited(&self) -> Duration {
        self.sent_at.elapsed()
    }

    pub fn cancel(&self) {
        _ = self.connection.cancel().request();
    }

    pub fn send(&mut self, request: &Request) -> Result<(), Box<Refusal>> {
        let values = request.values.iter().map(|v| v.as_deref().map(|v| v.to_bytes_with_nul()));
        let (values, sql, to) = (Vec::from_iter(values), &request.sql, &self.connection);
        self.is_preparing =
            matches!(request.way, Way::Named(n) | Way::Idle(n) if !self.prepared.contains(&n));
        self.sent_at = Instant::now();
        let sent = match request.way {
            Way::Simple => to.send_query(sql),
            Way::Unnamed => to.send_query_params(sql, request.types, &values, &[], Format::Text),
            Way::Named(number) | Way::Idle(number) if self.is_preparing => {
                to.send_prepare(Some(&prepared_name(number)), sql, request.types)
            }
            Way::Idle(_) => to.send_query(""),
            Way::Named(number) => {
                to.send_query_prepared(Some(&prepared_name(number)), &values, &[], Format::Text)
            }
        };
        sent.map_err(|_| Refusal::lost().into())
    }

    /// Takes in what has come for `request`, and gives its outcome once that is whole.
    pub fn receive(
        &mut self,
        request: &Request,
        keeps_rows: bool,
    ) -> Option<Result<Answer, Box<Refusal>>> {
        if self.connection.consume_input().is_err() || self.is_lost() {
            return Some(Err(Refusal::lost().into()));
        }
        loop {
            if self.connection.is_busy() {
                return None;
            }
            let Some(result) = self.connection.result() else { break };
            match result.status() {
                Status::FatalError | Status::BadResponse => {
                    self.refusal.get_or_insert_with(|| Refusal::of(&result));
                }
                Status::CopyOut if self.copy(keeps_rows) => {}
                Status::CopyOut => return None,
                Status::CopyIn | Status::CopyBoth => {
                    _ = self.connection.put_copy_end(Some("no rows"))
                }
                Status::TuplesOk => {
                    self.answer.rows += result.ntuples() as u64;
                    self.answer.results.extend(keeps_rows.then_some(result));
                }
                _ => self.answer.rows += result.cmd_tuples().unwrap_or(0) as u64,
            }
            if self.is_lost() {
                return Some(Err(Refusal::lost().into()));
            }
        }
        let answer = Answer { time: self.waited(), ..std::mem::take(&mut self.answer) };
        match (self.refusal.take(), request.way) {
            (Some(refusal), _) => Some(Err(refusal.into())),
            (None, Way::Named(number) | Way::Idle(number)) if self.is_preparing => {
                self.prepared.insert(number);
                self.send(request).err().map(Err)
            }
            (None, _) => Some(Ok(answer)),
        }
    }

    /// Takes in the lines that have come, and says whether they were the last.
    fn copy(&mut self, keeps_rows: bool) -> bool {
        loop {
            let mut line = std::ptr::null_mut();
            // SAFETY: the connection is open. A line has the length that is returned, and is ours to free.
            unsafe {
                let length = libpq_sys::PQgetCopyData((&self.connection).into(), &mut line, 1);
                if length <= 0 {
                    return length < 0;
                }
                let bytes = std::slice::from_raw_parts(line.cast::<u8>(), length as usize);
                self.answer.copied.extend(keeps_rows.then(|| bytes.to_vec()));
                libpq_sys::PQfreemem(line.cast());
            }
        }
    }
}
