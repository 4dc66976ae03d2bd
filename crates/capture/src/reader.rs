//! Reads all of a user's files into one capture.

use std::cell::Cell;
use std::io::{self, BufReader, Cursor, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::log::{self, Flaws, Sink};
use crate::sessions::Sessions;
use crate::{Capture, Error, Note, Options, Statement, assemble, file, input};

#[derive(Debug)]
pub struct Reading {
    /// It has no statements if all were left out.
    pub capture: Capture,
    pub notes: Vec<Note>,
}

/// Reads logs and folders of logs, or one capture file. `-` is standard input.
/// The same input always gives the same capture, and it has at least one statement.
pub fn load(paths: &[PathBuf], options: &Options) -> Result<Capture, Error> {
    read(paths, options, &|_| ())?.capture.unless_empty()
}

impl Capture {
    pub fn unless_empty(self) -> Result<Self, Error> {
        if self.units.is_empty() { Err(Error::NothingKept(self.counts)) } else { Ok(self) }
    }
}

/// As `load`. `progress` is often told how many bytes of the files are read.
pub fn read(
    paths: &[PathBuf],
    options: &Options,
    progress: &dyn Fn(u64),
) -> Result<Reading, Error> {
    let mut reader = Reader::new(options);
    let sources = input::sources(paths, &mut reader.notes)?;
    let count = Cell::new(0);
    for source in &sources {
        let path = &source.path;
        let mut input = Watched(input::open(path, &count)?, || progress(count.get()));
        let mut head = Vec::new();
        let started = (&mut input).take(input::HEAD_BYTES).read_to_end(&mut head).map(drop);
        if !file::is_capture(&head) {
            let rest: Box<dyn Read> = match started {
                Ok(()) => Box::new(input),
                Err(cause) => Box::new(Broken(Some(cause))),
            };
            reader.log(path, &head, rest)?;
        } else if sources.len() == 1 {
            input.read_to_end(&mut head).map_err(|cause| Error::Read(path.clone(), cause))?;
            let capture = Capture::parse(path, &head)?;
            return check_database(Reading { capture, notes: reader.notes }, options);
        } else if source.is_named {
            return Err(Error::Mixed(path.clone()));
        }
    }
    reader.finish(paths.first().map_or(Path::new(""), |path| path))
}

/// Reads a log that is in memory, and is not compressed.
pub fn read_bytes(log: &[u8], options: &Options) -> Result<Reading, Error> {
    let (head, rest) = log.split_at(log.len().min(input::HEAD_BYTES as usize));
    let mut reader = Reader::new(options);
    reader.log(Path::new("-"), head, rest)?;
    reader.finish(Path::new("-"))
}

struct Watched<R, F>(R, F);

impl<R: Read, F: Fn()> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1();
        self.0.read(buffer)
    }
}

/// Gives an error again, after the bytes that came before it.
struct Broken(Option<io::Error>);

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

struct Reader<'a> {
    options: &'a Options,
    sessions: Sessions,
    notes: Vec<Note>,
    has_invalid_utf8: bool,
    has_bytes: bool,
}

impl<'a> Reader<'a> {
    fn new(options: &'a Options) -> Self {
        let sessions = Sessions::new(options);
        Self { options, sessions, notes: Vec::new(), has_invalid_utf8: false, has_bytes: false }
    }

    fn log(&mut self, path: &Path, head: &[u8], rest: impl Read) -> Result<(), Error> {
        let mut input = BufReader::with_capacity(1 << 17, Cursor::new(head).chain(rest));
        let (before, mut flaws) = (self.sessions.records, Flaws::default());
        let outcome = log::read(head, &mut input, self.options, &mut self.sessions, &mut flaws);
        let has_records = self.sessions.records > before;
        match outcome {
            Ok(()) => {}
            Err(cause)
                if has_records
                    && matches!(
                        cause.kind(),
                        ErrorKind::UnexpectedEof | ErrorKind::InvalidInput
                    ) =>
            {
                self.notes.push(Note::Cut(path.into()));
            }
            Err(cause) => return Err(Error::Read(path.into(), cause)),
        }
        if flaws.misfits_prefix {
            return Err(Error::Prefix(path.into()));
        }
        let has_bytes = !head.trim_ascii().is_empty();
        self.has_bytes |= has_bytes;
        self.has_invalid_utf8 |= flaws.has_invalid_utf8 && has_records;
        if has_bytes && !has_records {
            self.notes.push(Note::NoLog(path.into()));
        }
        Ok(())
    }

    fn finish(self, first: &Path) -> Result<Reading, Error> {
        let Self { mut sessions, mut notes, options, .. } = self;
        sessions.gap();
        if sessions.records == 0 && self.has_bytes {
            return Err(Error::NoLog(first.into()));
        } else if sessions.executions == 0 {
            return Err(Error::NoStatements);
        }
        notes.extend(self.has_invalid_utf8.then_some(Note::InvalidUtf8));
        notes.extend((sessions.anonymous > 0).then_some(Note::NoSessions));
        notes
            .extend((sessions.shortest_ms >= 10.0).then_some(Note::OnlySlow(sessions.shortest_ms)));
        let capture = assemble::capture(sessions.books, options.database.as_deref());
        let is_untimed_write = |s: &Statement| s.kind.writes() && s.logged_ms.is_none();
        if !capture.statements.is_empty() && capture.statements.iter().all(is_untimed_write) {
            notes.push(Note::OnlyWrites);
        }
        check_database(Reading { capture, notes }, options)
    }
}

fn check_database(mut reading: Reading, options: &Options) -> Result<Reading, Error> {
    let Capture { counts, database, .. } = &reading.capture;
    match &options.database {
        Some(_) if counts.databases.is_empty() => reading.notes.push(Note::NoDatabases),
        Some(wanted) if !counts.databases.contains_key(wanted) => {
            return Err(Error::NoSuchDatabase(
                wanted.clone(),
                counts.databases.keys().cloned().collect(),
            ));
        }
        Some(wanted) if database.as_ref() != Some(wanted) => {
            return Err(Error::NoSuchDatabase(wanted.clone(), database.iter().cloned().collect()));
        }
        _ => {}
    }
    Ok(reading)
}
