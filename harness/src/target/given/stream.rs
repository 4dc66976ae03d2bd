//! A dump of any format as a stream of SQL.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::pg::connection::without_libpq_environment;
use crate::pg::installation::newest_client;
use crate::plan::variant::Variant;
use crate::spec::given::{Form, Given};
use crate::spec::statements::Script;
use crate::sys::error::bad_input;
use crate::sys::process::child::Job;
use crate::sys::{interrupt, progress};

const BAR_INTERVAL: Duration = Duration::from_millis(100);

pub type Sql = Script<Box<dyn BufRead>>;

/// How far a dump has been read.
pub struct Bar {
    title: String,
    total: u64,
    /// It shares its position with whatever reads the file.
    file: File,
    /// pg_restore, which opens a folder's files itself.
    reader: Option<i32>,
    shown: Option<Instant>,
}

impl Bar {
    pub fn show(&mut self) -> Result<()> {
        if self.shown.is_none_or(|shown| shown.elapsed() >= BAR_INTERVAL) {
            self.shown = Some(Instant::now());
            let read = |pid| {
                let counts = fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
                counts.strip_prefix("rchar: ")?.lines().next()?.parse().ok()
            };
            let done = match self.reader {
                Some(pid) => read(pid).unwrap_or(self.total),
                None => self.file.stream_position()?,
            };
            progress::status(format_args!("{} {}", self.title, progress::bar(done, self.total)));
        }
        interrupt::check()
    }
}

/// The newest at hand, which reads the most archives.
fn pg_restore(variants: &[Variant]) -> Result<PathBuf> {
    newest_client("pg_restore", variants.iter().filter_map(Variant::installation)).ok_or_else(
        || bad_input!("pg_restore was not found; install it, or make the dump in plain format"),
    )
}

/// Lets `take` read all of it.
pub fn read<T>(
    given: &Given,
    variants: &[Variant],
    title: String,
    take: impl FnOnce(&mut Sql, &mut Bar) -> Result<T>,
) -> Result<T> {
    let file = File::open(&given.path)?;
    let mut bar = Bar { title, total: given.file_bytes, file, reader: None, shown: None };
    let mut commands = Vec::new();
    if let Some(unpacker) = given.unpacker {
        let mut command = Command::new(unpacker);
        command.arg("-dc");
        commands.push((command, "make the dump again"));
    }
    if given.form == Form::Archive {
        let mut command = Command::new(pg_restore(variants)?);
        without_libpq_environment(&mut command);
        command.args(["--create", "--file=-"]).args(given.path.is_dir().then_some(&given.path));
        let remedy = "if the dump is whole, put the pg_restore of the release that made it, or of a newer one, on PATH, or make the dump in plain format";
        commands.push((command, remedy));
    }
    let (mut output, mut jobs) = (bar.file.try_clone()?, Vec::new());
    for (mut command, remedy) in commands {
        let (reader, writer) = std::io::pipe()?;
        let input = std::mem::replace(&mut output, std::os::fd::OwnedFd::from(reader).into());
        let job = Job::start(command.env("LC_ALL", "C"), Stdio::from(input), Some(writer.into()))?;
        bar.reader = given.path.is_dir().then(|| job.pid());
        jobs.push((job, command.get_program().to_owned(), remedy));
    }
    // PowerShell's ">" saves UTF-16. Without a byte-order mark, the bytes pass as they are.
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(output);
    let decoded: Box<dyn Read> = Box::new(decoded);
    let mut sql: Sql = Script::new(Box::new(BufReader::with_capacity(1 << 16, decoded)));
    let taken = take(&mut sql, &mut bar);
    // A program that has failed explains SQL that ends early. One that still waits to write has not.
    for (job, program, remedy) in jobs.iter_mut().rev() {
        let patience = if taken.is_ok() { Duration::from_secs(10) } else { BAR_INTERVAL * 5 };
        if job.wait(patience)?.is_some_and(|status| status.code().is_some_and(|code| code != 0)) {
            let said = job.last_lines();
            return Err(bad_input!("{} cannot read it ({said}); {remedy}", program.display()));
        }
    }
    taken
}
