//! Has pgbench run a script against the harness, which plays the server's part and so sees each
//! statement with its values. pgbench alone knows what its variables, `\if` and `\gset` come to.
//!
//! Each transaction has a client of its own. A client's random numbers follow from the seed and its
//! number, so what one transaction draws does not move those of the next.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::poll::{PollFd, PollFlags, poll};

use super::Request;
use super::pgbench::{Pgbench, ScriptFile};
use super::workspace::Workspace;
use crate::pg::connection::Endpoint;
use crate::pg::failure::{Failure, Fault};
use crate::plan::cell::Cell;
use crate::spec::keywords::Protocol;
use crate::sys::interrupt;

const STARTING_TIME: Duration = Duration::from_secs(10);
const SETTINGS: [&str; 3] =
    ["server_version\x0015.0\0", "client_encoding\0UTF8\0", "standard_conforming_strings\0on\0"];
const TEXT: u32 = 25;

/// A row's values, or its columns' names.
pub type Row = Vec<Option<Vec<u8>>>;

/// What pgbench is told of a statement's result. `\gset` needs to know only whether there is one row,
/// and `\aset` takes the last, so two are enough.
#[derive(Default)]
pub struct Reply {
    pub names: Option<Vec<String>>,
    pub rows: Vec<Row>,
}

/// Is given a command, which may have several statements, and the values of `$1` and on.
pub type Answerer<'a> = &'a mut dyn FnMut(&str, &[Option<&str>]) -> Result<Vec<Reply>>;

pub struct Relay {
    _pgbench: Pgbench,
    clients: VecDeque<Client>,
    _workspace: Workspace,
}

impl Relay {
    /// For so many transactions of one script. The request's endpoint is not used.
    pub fn start(request: Request, script: ScriptFile, transactions: u32) -> Result<Self> {
        let workspace = Workspace::new(request.scratch)?;
        // A socket's path is limited to about 100 bytes, and the folder's own may be longer.
        let folder = File::open(workspace.file(""))?;
        let path = PathBuf::from(format!("/proc/{}/fd/{}", std::process::id(), folder.as_raw_fd()));
        let listener = UnixListener::bind(path.join(".s.PGSQL.5432"))?;
        listener.set_nonblocking(true)?;
        // Preparing would block pgbench on a client whose turn has not come.
        let is_simple = request.cell.protocol == Protocol::Simple;
        let protocol = if is_simple { Protocol::Simple } else { Protocol::Extended };
        let cell = Cell {
            clients: transactions,
            threads: 1,
            rate: None,
            protocol,
            ..request.cell.clone()
        };
        let mut variant = request.variant.clone();
        if !cell.workload.variables.0.contains_key("client_id") {
            variant.spec.variables.0.entry("client_id".into()).or_insert("0".into());
        }
        let endpoint = Endpoint::private(&path, "relay");
        let request = Request {
            cell: &cell,
            variant: &variant,
            endpoint: &endpoint,
            iterations: Some(1),
            ..request
        };
        let mut pgbench = Pgbench::launch_with(request, &[script])?;
        let mut clients = VecDeque::new();
        while clients.len() <= transactions as usize {
            clients.push_back(Client::greet(accept(&listener, &mut pgbench)?)?);
        }
        // With its first connection pgbench only looks at the server's version.
        clients.pop_front();
        Ok(Self { _pgbench: pgbench, clients, _workspace: workspace })
    }

    /// Serves the next transaction to its end; false if there is none.
    pub fn serve(&mut self, deadline: Instant, answer: Answerer) -> Result<bool> {
        let Some(mut client) = self.clients.pop_front() else { return Ok(false) };
        let (mut sql, mut values) = (String::new(), Vec::new());
        loop {
            let kind = client.read(1, deadline)?[0];
            let body = client.body(deadline)?;
            let mut fields = Fields(&body);
            match kind {
                b'Q' => {
                    let replies = answer(&fields.text()?, &[])?;
                    replies.iter().for_each(|reply| client.reply(reply));
                    if replies.is_empty() {
                        client.send(b'I', &[]);
                    }
                    client.send(b'Z', b"I");
                }
                b'P' => {
                    sql = fields.text().and_then(|_| fields.text())?;
                    client.send(b'1', &[]);
                }
                b'B' => {
                    values = fields.bound_values()?;
                    client.send(b'2', &[]);
                }
                b'E' => {
                    let values = Vec::from_iter(values.iter().map(Option::as_deref));
                    let reply = answer(&sql, &values)?.pop().unwrap_or_default();
                    if reply.names.is_none() {
                        client.send(b'n', &[]);
                    }
                    client.reply(&reply);
                }
                b'S' => client.send(b'Z', b"I"),
                // Describe is answered with the Execute that always follows it.
                b'D' | b'H' => {}
                b'X' => return Ok(true),
                other => bail!("pgbench sent the unknown message {other}"),
            }
        }
    }
}

fn accept(listener: &UnixListener, pgbench: &mut Pgbench) -> Result<UnixStream> {
    let accepted = interrupt::poll(STARTING_TIME, || {
        _ = poll(&mut [PollFd::new(listener.as_fd(), PollFlags::POLLIN)], 20u8);
        let accepted = listener.accept().ok();
        if accepted.is_none() && pgbench.status()?.is_some() {
            return Err(pgbench.workspace.failure("pgbench ended early".into()));
        }
        Ok(accepted)
    })?;
    Ok(accepted.context("pgbench did not connect")?.0)
}

struct Client {
    stream: UnixStream,
    unsent: Vec<u8>,
}

impl Client {
    fn greet(stream: UnixStream) -> Result<Self> {
        stream.set_read_timeout(Some(Duration::from_millis(20)))?;
        stream.set_write_timeout(Some(STARTING_TIME))?;
        let mut client = Self { stream, unsent: Vec::new() };
        client.body(Instant::now() + STARTING_TIME)?;
        client.send(b'R', &[0; 4]);
        SETTINGS.iter().for_each(|setting| client.send(b'S', setting.as_bytes()));
        client.send(b'Z', b"I");
        client.flush().map(|()| client)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.stream.write_all(&std::mem::take(&mut self.unsent))?)
    }

    fn read(&mut self, length: usize, deadline: Instant) -> Result<Vec<u8>> {
        self.flush()?;
        let (mut bytes, mut filled) = (vec![0; length], 0);
        while filled < length {
            interrupt::check()?;
            match self.stream.read(&mut bytes[filled..]) {
                Ok(0) => bail!("pgbench ended early"),
                Ok(more) => filled += more,
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    ensure!(
                        Instant::now() < deadline,
                        Failure::new(Fault::Timeout, "the script took too long")
                    )
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(bytes)
    }

    fn body(&mut self, deadline: Instant) -> Result<Vec<u8>> {
        let length = Fields(&self.read(4, deadline)?).number(4)?;
        self.read(length.saturating_sub(4), deadline)
    }

    fn send(&mut self, kind: u8, body: &[u8]) {
        self.unsent.push(kind);
        self.unsent.extend((body.len() as u32 + 4).to_be_bytes());
        self.unsent.extend(body);
    }

    fn reply(&mut self, reply: &Reply) {
        let count = |n: usize| (n as u16).to_be_bytes().to_vec();
        if let Some(names) = &reply.names {
            let mut body = count(names.len());
            for name in names {
                // No table and no column; then the type, with no size, no modifier and text format.
                body.extend(
                    [name.as_bytes(), &[0; 7], &TEXT.to_be_bytes(), &[0xff; 6], &[0; 2]].concat(),
                );
            }
            self.send(b'T', &body);
        }
        for row in &reply.rows {
            let mut body = count(row.len());
            for value in row {
                body.extend(
                    value.as_ref().map_or(u32::MAX, |value| value.len() as u32).to_be_bytes(),
                );
                body.extend(value.iter().flatten());
            }
            self.send(b'D', &body);
        }
        self.send(b'C', b"OK\0");
    }
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).context("pgbench sent a short message")
    }

    fn number(&mut self, length: usize) -> Result<usize> {
        Ok(self.bytes(length)?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }

    fn text(&mut self) -> Result<String> {
        let text = CStr::from_bytes_until_nul(self.0)?.to_str()?.to_owned();
        self.bytes(text.len() + 1).map(|_| text)
    }

    /// Of a Bind message.
    fn bound_values(&mut self) -> Result<Vec<Option<String>>> {
        let _names = (self.text()?, self.text()?);
        let formats = self.number(2)?;
        self.bytes(2 * formats)?;
        let count = self.number(2)?;
        let value = |_| match self.number(4)? {
            null if null == u32::MAX as usize => Ok(None),
            length => Ok(Some(str::from_utf8(self.bytes(length)?)?.to_owned())),
        };
        (0..count).map(value).collect()
    }
}
