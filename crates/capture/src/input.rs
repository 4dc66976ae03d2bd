//! Paths as streams of bytes: folders opened, gzip unpacked, UTF-16 made UTF-8, the oldest file first.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::log::starts_like;
use crate::{Error, Note};

/// The form of a file is told from this much.
pub const HEAD_BYTES: u64 = 256 << 10;

/// How files that we cannot unpack start, and a command that can.
const PACKED: [(&[u8], &str); 5] = [
    (b"BZh", "bzcat"),
    (b"\xfd7zXZ\0", "xzcat"),
    (b"\x28\xb5\x2f\xfd", "zstdcat"),
    (b"\x04\x22\x4d\x18", "lz4cat"),
    (b"PK\x03\x04", "unzip -p"),
];

pub struct Source {
    pub path: PathBuf,
    /// Otherwise it was found in a folder, which may hold other things than logs.
    pub is_named: bool,
}

pub fn sources(paths: &[PathBuf], notes: &mut Vec<Note>) -> Result<Vec<Source>, Error> {
    let (mut sources, mut seen) = (Vec::<Source>::new(), HashSet::new());
    for path in paths {
        let failed = |cause| Error::Read(path.clone(), cause);
        let is_folder = path != "-" && fs::metadata(path).map_err(failed)?.is_dir();
        let files = if is_folder { folder(path)? } else { vec![path.clone()] };
        let is_new = |file: &PathBuf| seen.insert(fs::canonicalize(file).unwrap_or(file.clone()));
        let new = files.into_iter().filter(is_new);
        sources.extend(new.map(|path| Source { path, is_named: !is_folder }));
    }
    // Rotation gives names that sort in any order, such as Mon and Tue, or .1 and .2. A pipe can be read only once.
    if sources.len() > 1 && sources.iter().all(|source| source.path.is_file()) {
        let all = sources.iter().map(|source| source.path.clone()).collect();
        let copies = sources.extract_if(.., |source| is_copy(&source.path, &all));
        notes.extend(copies.map(|source| Note::Copy(source.path)));
        sources.sort_by_cached_key(|source| first_time(&source.path));
    }
    Ok(sources)
}

fn folder(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for found in walkdir::WalkDir::new(path).sort_by_file_name() {
        let found = found.map_err(|cause| {
            Error::Read(cause.path().unwrap_or(path).into(), io::Error::from(cause))
        })?;
        files.extend(found.path().is_file().then(|| found.into_path()));
    }
    Ok(files)
}

/// A server with several destinations writes each entry to files that differ only in their ending.
fn is_copy(file: &Path, all: &HashSet<PathBuf>) -> bool {
    let better: &[&str] = match file.extension().and_then(|ending| ending.to_str()) {
        Some("log") => &["csv", "json"],
        Some("json") => &["csv"],
        _ => &[],
    };
    let mut twins = better.iter().map(|ending| file.with_extension(ending));
    twins.any(|twin| {
        all.contains(&twin) && first_time(&twin).is_some_and(|t| Some(t) == first_time(file))
    })
}

/// The first date and time in it, as its digits.
fn first_time(path: &Path) -> Option<Vec<u8>> {
    let count = Cell::new(0);
    let mut head = Vec::new();
    _ = open(path, &count).ok()?.take(4096).read_to_end(&mut head);
    let is_time =
        |text: &&[u8]| starts_like(text, b"9999-99-99") && starts_like(&text[11..], b"99:99:99");
    Some(head.windows(19).find(is_time)?.iter().copied().filter(u8::is_ascii_digit).collect())
}

struct Counted<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&length| self.1.set(self.1.get() + length as u64))
    }
}

/// The bytes that are read of the file are added to `count`.
pub fn open<'a>(path: &Path, count: &'a Cell<u64>) -> Result<Box<dyn Read + 'a>, Error> {
    let failed = |cause| Error::Read(path.into(), cause);
    let file: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).map_err(failed)?)
    };
    let (mut file, mut start) = (Counted(file, count), Vec::new());
    (&mut file).take(8).read_to_end(&mut start).map_err(failed)?;
    if let Some((_, command)) = PACKED.iter().find(|packed| start.starts_with(packed.0)) {
        return Err(Error::Packed(path.into(), command));
    }
    let is_gzip = start.starts_with(b"\x1f\x8b");
    let file = Cursor::new(start).chain(file);
    let file: Box<dyn Read> =
        if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)))
}
