//! The user's own data: a dump, or a data directory. Only its path and a digest are ever stored.

use std::cell::RefCell;
use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use benchprobe_model::digest;
use walkdir::WalkDir;

use super::{directory, file, source};
use crate::pg::installation::Installation;
use crate::sys::error::{bad_input, refuse};
use crate::sys::process::child;
use crate::sys::{interrupt, progress, text};

/// The programs that unpack a file, by its first bytes.
const UNPACKERS: [(&[u8], &str); 5] = [
    (b"\x1f\x8b", "gzip"),
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\x04\x22\x4d\x18", "lz4"),
    (b"\xfd7zXZ\0", "xz"),
    (b"BZh", "bzip2"),
];
const HEAD_BYTES: u64 = 4096;
/// How much larger than its dump a database is taken to be, with its indexes.
const GROWTH: [u64; 2] = [2, 6];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// SQL for one database,
    Script,
    /// or pg_dumpall's for several.
    ClusterScript,
    /// pg_dump's custom, tar or directory format.
    Archive,
    DataDirectory {
        major: u32,
    },
}

#[derive(Debug, PartialEq)]
pub struct Given {
    pub path: PathBuf,
    pub form: Form,
    /// The program that unpacks it.
    pub unpacker: Option<&'static str>,
    /// Which of several databases.
    pub database: Option<String>,
    pub digest: u64,
    /// As it lies on disk.
    pub file_bytes: u64,
    /// About what it takes once it is loaded.
    pub bytes: u64,
}

thread_local! {
    /// Each is read once, and lives as long as the command, so that a `Dataset` stays `Copy`.
    static KNOWN: RefCell<Vec<&'static Given>> = const { RefCell::new(Vec::new()) };
}

impl Given {
    pub fn dump(path: &Path, database: Option<&str>) -> Result<&'static Self> {
        Self::once(path, database, false, |path| {
            let (form, unpacker, is_packed) = look_at(&path)?;
            let (digest, file_bytes) = digest_of_contents(&path)?;
            let database = database.filter(|_| form == Form::ClusterScript).map(str::to_owned);
            let bytes = file_bytes * GROWTH[usize::from(is_packed)];
            Ok(Self { path, form, unpacker, database, digest, file_bytes, bytes })
        })
    }

    pub fn data(path: &Path, database: Option<&str>) -> Result<&'static Self> {
        Self::once(path, database, true, |path| {
            let major = directory::check(&path)?;
            let (digest, bytes) = directory::digest(&path, major)?;
            let (form, database) = (Form::DataDirectory { major }, database.map(str::to_owned));
            Ok(Self { path, form, unpacker: None, database, digest, file_bytes: bytes, bytes })
        })
    }

    fn once(
        path: &Path,
        database: Option<&str>,
        is_directory: bool,
        read: impl FnOnce(PathBuf) -> Result<Self>,
    ) -> Result<&'static Self> {
        let path = std::path::absolute(path)?;
        let is_it = |given: &&Self| {
            let has_one = matches!(given.form, Form::Script | Form::Archive);
            (&given.path, given.is_directory()) == (&path, is_directory)
                && (has_one || given.database.as_deref() == database)
        };
        if let Some(known) = KNOWN.with_borrow(|known| known.iter().copied().find(is_it)) {
            return Ok(known);
        }
        let given = Box::leak(Box::new(read(path)?));
        KNOWN.with_borrow_mut(|known| known.push(given));
        Ok(given)
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.form, Form::DataDirectory { .. })
    }

    /// The flag that gives it, and the key.
    pub fn key(&self) -> &'static str {
        if self.is_directory() { "data" } else { "dump" }
    }

    /// For a dry run.
    pub fn summary(&self) -> String {
        let [file, loaded] = [self.file_bytes, self.bytes].map(progress::bytes);
        format!("{self} ({file}); the cache keeps a loaded copy of about {loaded}")
    }

    /// Equal for equal contents, wherever they lie.
    pub fn identity(&self) -> String {
        let database = self.database.as_deref().map_or(0, digest::of_text);
        format!("{:016x}", self.digest ^ database)
    }
}

impl file::Workload {
    /// The user's own data, if it runs on that.
    pub fn given(&self) -> Result<Option<&'static Given>> {
        let database = self.database.as_deref();
        let has_tables = !self.scale.is_empty() || !self.tpch.is_empty() || self.sysbench.is_some();
        match (&self.dump, &self.data) {
            (None, None) => Ok(None),
            (Some(_), Some(_)) => refuse!("a workload has both dump and data; keep one"),
            _ if has_tables => refuse!(
                "a workload with scale, tpch or sysbench loads tables of its own, so it cannot have dump or data; remove one of them"
            ),
            (Some(path), _) => Given::dump(path, database).map(Some),
            (_, Some(path)) => Given::data(path, database).map(Some),
        }
    }
}

impl fmt::Display for Given {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = if self.is_directory() { "data directory" } else { "dump" };
        write!(f, "the {kind} {}", self.path.display())
    }
}

fn unreadable(path: &Path, error: impl fmt::Display) -> anyhow::Error {
    bad_input!("cannot read {}: {error}; check the path", path.display())
}

/// A file's first bytes, unpacked, and the program that did that.
fn head(path: &Path) -> Result<(Vec<u8>, Option<&'static str>)> {
    let first = |from: &mut dyn Read| {
        let mut bytes = Vec::new();
        from.take(HEAD_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = File::open(path).and_then(|mut file| first(&mut file));
    let bytes = bytes.map_err(|error| unreadable(path, error))?;
    let Some(&(_, program)) = UNPACKERS.iter().find(|(magic, _)| bytes.starts_with(magic)) else {
        return Ok((bytes, None));
    };
    let mut command = Command::new(program);
    command.arg("-dc").stdin(File::open(path)?).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(|_| {
        bad_input!("{} is packed with {program}; install that, or unpack it", path.display())
    })?;
    let bytes = child.stdout.take().map(|mut output| first(&mut output));
    _ = child.kill().and_then(|()| child.wait());
    Ok((bytes.transpose()?.unwrap_or_default(), Some(program)))
}

fn text_of(head: &[u8]) -> String {
    std::io::read_to_string(text::decoded(head)).unwrap_or_default()
}

/// Its form, its unpacker, and whether its rows are likely to be compressed.
fn look_at(path: &Path) -> Result<(Form, Option<&'static str>, bool)> {
    let name = path.display();
    let metadata = fs::metadata(path).map_err(|error| unreadable(path, error))?;
    if metadata.is_dir() && path.join("toc.dat").exists() {
        return Ok((Form::Archive, None, true));
    } else if path.join("PG_VERSION").exists() {
        refuse!("{name} is a data directory; give it with --data");
    } else if !metadata.is_file() {
        refuse!(
            "{name} is neither a file nor a folder of pg_dump's, which has a toc.dat; save the dump as a file, and name that"
        );
    }
    let (bytes, unpacker) = head(path)?;
    let (text, is_tar) = (text_of(&bytes), bytes.get(257..262) == Some(b"ustar"));
    let is_custom = bytes.starts_with(b"PGDMP");
    let form = if is_custom || is_tar && bytes.starts_with(b"toc.dat\0") {
        Form::Archive
    } else if is_tar || bytes.starts_with(b"PK\x03\x04") {
        refuse!(
            "{name} is an archive, but not one of pg_dump's; extract it, and give a dump with --dump or a base backup with --data"
        );
    } else if text.trim().is_empty() || text.contains('\0') {
        refuse!("{name} is empty, damaged or no dump; make one with pg_dump");
    } else if text.lines().any(|line| line == "-- PostgreSQL database cluster dump") {
        Form::ClusterScript
    } else {
        Form::Script
    };
    Ok((form, unpacker, is_custom || unpacker.is_some()))
}

/// Whether it is a dump that psql cannot run as a setup file: one that is large or not UTF-8 text,
/// that needs roles, or that has what one of the `builds` does not know.
pub fn needs_loading(path: &Path, mut builds: impl Iterator<Item = Installation>) -> bool {
    let (form, start) = match (look_at(path), head(path)) {
        (Ok((form @ (Form::Script | Form::ClusterScript), None, _)), Ok((bytes, _))) => {
            (form, text_of(&bytes))
        }
        (found, _) => return found.is_ok(),
    };
    let has = |begin| start.lines().any(|line| line.starts_with(begin));
    let knows_restrict = |build: &Installation| {
        let help = child::run(Command::new(build.program("psql")).arg("--help=commands"));
        help.is_ok_and(|help| help.contains("\\restrict"))
    };
    has("-- PostgreSQL database ")
        && (form == Form::ClusterScript
            || source::read_text(path).ok().is_none_or(|text| lacks_roles(&text))
            || builds.any(|build| {
                has("SET transaction_timeout") && build.major < 17
                    || has("\\restrict ") && !knows_restrict(&build)
            }))
}

/// Whether it gives an object to a role that a new cluster has not, and that it cannot have made.
fn lacks_roles(dump: &str) -> bool {
    let dump = dump.to_lowercase();
    let alters = dump.lines().filter(|line| line.starts_with("alter "));
    let mut owners = alters.filter_map(|line| line.strip_suffix(';')?.split(" owner to ").nth(1));
    let is_there = |owner: &str| {
        ["postgres", "current_user"].contains(&owner)
            || owner.starts_with("pg_")
            || owner.starts_with(':')
    };
    owners.any(|owner| !is_there(owner.trim_matches('"')))
        && !["create role", "create user", "\\i"].iter().any(|words| dump.contains(words))
}

/// Of a file, or of a folder's files; and their size.
fn digest_of_contents(path: &Path) -> Result<(u64, u64)> {
    let mut files = Vec::new();
    for entry in WalkDir::new(path).follow_links(true).max_depth(1).sort_by_file_name() {
        let entry = entry.map_err(|error| unreadable(path, error))?;
        files.extend(entry.file_type().is_file().then(|| entry.into_path()));
    }
    let total = files.iter().flat_map(fs::metadata).map(|file| file.len()).sum();
    let (mut hash, mut done, mut chunk) = (0u64, 0, Vec::new());
    for path in &files {
        let mut file = File::open(path).map_err(|error| unreadable(path, error))?;
        loop {
            chunk.clear();
            chunk.extend(hash.to_le_bytes());
            let read = file.by_ref().take(1 << 20).read_to_end(&mut chunk)?;
            (hash, done) = (digest::of_encoded(&chunk), done + read as u64);
            if read == 0 {
                break;
            } else if total > 1 << 28 {
                progress::status(format_args!("reading the dump {}", progress::bar(done, total)));
            }
            interrupt::check()?;
        }
    }
    Ok((hash, total))
}
