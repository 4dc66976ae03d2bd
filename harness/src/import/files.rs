//! Finds the files to import, and turns each into text.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use benchprobe_formats::version::natural;
use walkdir::WalkDir;

use crate::store::journal::COPY_NAME;
use crate::sys::error::{bad_input, refuse};
use crate::sys::text;

const MOST_FILES: usize = 100_000;
/// Real output shrinks to about a fifth. A file may unpack to this, and 200 times its own size more.
const FREE_BYTES: u64 = 64 << 20;
const MOST_EXPANSION: u64 = 200;
const GZIP: [u8; 2] = [0x1f, 0x8b];

pub struct Input {
    /// `-` is standard input.
    pub path: PathBuf,
    /// The argument that led to it.
    pub root: PathBuf,
}

impl Input {
    pub fn is_named(&self) -> bool {
        self.path == self.root
    }

    /// Below its folder; a file that was named has only the path that it was given by.
    pub fn relative(&self) -> String {
        let below = self.path.strip_prefix(&self.root).ok().filter(|_| !self.is_named());
        below.unwrap_or(&self.path).to_string_lossy().into_owned()
    }

    /// As UTF-8. What a legacy encoding loses that way is no label or number.
    pub fn open(&self) -> io::Result<Box<dyn Read>> {
        let source: Box<dyn Read> = if self.path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.path)?)
        };
        let taken = Rc::new(Cell::new(0));
        let mut source = BufReader::new(Counted(source, taken.clone()));
        let bytes: Box<dyn Read> = match source.fill_buf()?.starts_with(&GZIP) {
            true => Box::new(Bounded {
                source: flate2::bufread::MultiGzDecoder::new(source),
                taken,
                given: 0,
            }),
            false => Box::new(source),
        };
        Ok(Box::new(text::decoded(bytes)))
    }
}

struct Counted<R>(R, Rc<Cell<u64>>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&length| self.1.set(self.1.get() + length as u64))
    }
}

struct Bounded<R> {
    source: R,
    taken: Rc<Cell<u64>>,
    given: u64,
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer).map_err(|error| {
            io::Error::other(format!("its gzip data is damaged or cut off ({error})"))
        })?;
        self.given += length as u64;
        if self.given > FREE_BYTES + MOST_EXPANSION * self.taken.get() {
            return Err(io::Error::other(format!(
                "it unpacks to over 64 MB and {MOST_EXPANSION} times its size, which is the limit; unpack it yourself"
            )));
        }
        Ok(length)
    }
}

/// Each path that is a file, and the files below each folder in natural order. What cannot be
/// entered goes to `skip`.
pub fn find(paths: &[PathBuf], skip: &mut dyn FnMut(&Path, String)) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for root in paths {
        let is_folder = root != Path::new("-")
            && root
                .metadata()
                .map_err(|error| {
                    bad_input!("cannot read {}: {error}; check the path", root.display())
                })?
                .is_dir();
        if !is_folder {
            inputs.push(Input { path: root.clone(), root: root.clone() });
            continue;
        }
        let walk = WalkDir::new(root)
            .follow_links(true)
            .sort_by_key(|entry| natural(&entry.file_name().to_string_lossy()));
        let is_shown = |entry: &walkdir::DirEntry| {
            let (name, beside) =
                (entry.file_name(), |name| entry.path().with_file_name(name).is_file());
            // The rest of an --out folder only repeats its experiment's file.
            let is_repeat = name != COPY_NAME && beside(COPY_NAME) && beside("repeat.sh");
            entry.depth() == 0 || !(name.to_string_lossy().starts_with('.') || is_repeat)
        };
        for entry in walk.into_iter().filter_entry(is_shown) {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) if entry.file_type().is_file() => {
                    inputs.push(Input { path: entry.into_path(), root: root.clone() })
                }
                Ok(entry) => skip(entry.path(), "it is not a regular file".into()),
                Err(error) => skip(
                    error.path().unwrap_or(root),
                    error.io_error().map_or("it is a loop of links".into(), io::Error::to_string),
                ),
            }
            if inputs.len() > MOST_FILES {
                refuse!(
                    "there are more than {MOST_FILES} files; import them in parts, with --name"
                );
            }
        }
    }
    Ok(inputs)
}
