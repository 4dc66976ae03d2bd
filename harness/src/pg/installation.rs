//! A build of PostgreSQL on this machine. The harness never writes into one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::sys::error::{bad_input, refuse};

const OLDEST_MAJOR: u32 = 13;
/// In the prefix of a build from git: a digest of the source that decides what it stores.
pub const DATA_FORMAT: &str = "benchprobe-data-format";

#[derive(Clone, Debug)]
pub struct Installation {
    pub bindir: PathBuf,
    /// Such as `15.6` or `19devel`.
    pub version: String,
    pub major: u32,
}

/// Where an installation's copy of the extension is.
pub struct Extension {
    /// A tree that mirrors the installation's, or `/` when it is really installed.
    pub root: PathBuf,
    pub sharedir: PathBuf,
    pub pkglibdir: PathBuf,
}

fn ask(program: &Path, flag: &str) -> Option<String> {
    let output = Command::new(program).arg(flag).output().ok().filter(|o| o.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Whether a build's option says where it lives rather than what it is.
pub fn is_location(option: &str) -> bool {
    option.contains('/') || option.starts_with("--with-extra-version")
}

/// Such as `18` or `15.6`, unless a folder here has that name.
pub fn release_number(given: &Path) -> Option<&str> {
    let is_number = |text: &&str| text.split('.').all(|part| part.parse::<u8>().is_ok());
    given.to_str().filter(is_number).filter(|_| !given.exists())
}

/// `path`, which is absolute, inside the tree at `root`.
pub fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// The prefixes where packages put a server or its clients, newest first.
fn packaged() -> Vec<PathBuf> {
    let list =
        |folder| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let red_hat = list("/usr").filter(|path| path.to_string_lossy().starts_with("/usr/pgsql-"));
    let mut packaged: Vec<_> = list("/usr/lib/postgresql").chain(red_hat).collect();
    packaged.sort_by(|a, b| b.cmp(a));
    packaged
}

/// The newest release of a client program in `builds`, on PATH or in a package, which needs no server.
pub fn newest_client<'a>(
    name: &str,
    builds: impl Iterator<Item = &'a Installation>,
) -> Option<PathBuf> {
    let release = |program: &Path| {
        let banner = ask(program, "--version")?;
        let numbers = banner.split_whitespace().nth(2)?.split(|c: char| !c.is_ascii_digit());
        Some(Vec::from_iter(numbers.map_while(|number| number.parse::<u32>().ok())))
    };
    let on_path = which::which_all(name).into_iter().flatten();
    let packaged = packaged().into_iter().map(|prefix| prefix.join("bin").join(name));
    let all = builds.map(|build| build.program(name)).chain(on_path).chain(packaged);
    all.filter_map(|program| Some((release(&program)?, program))).max().map(|newest| newest.1)
}

impl Installation {
    /// From a prefix, a bin directory, a pg_config or the number of an installed release; without
    /// one, the one on PATH.
    pub fn find(given: Option<&Path>) -> Result<Self> {
        let Some(given) = given else {
            return Self::all().next().ok_or_else(|| {
                bad_input!("there is no PostgreSQL {OLDEST_MAJOR} or later on PATH; install one, or give --pg PATH")
            });
        };
        if let Some(release) = release_number(given) {
            return Self::of_release(release);
        }
        let path = std::path::absolute(given)?;
        let is_pg_config = path.is_file() && path.to_string_lossy().contains("pg_config");
        let reported = is_pg_config.then(|| ask(&path, "--bindir")).flatten().map(PathBuf::from);
        let beside = path.parent().filter(|_| path.is_file()).map(Path::to_owned);
        let places = [reported, beside, Some(path.join("bin")), Some(path)];
        match places.into_iter().flatten().find(|place| place.join("postgres").is_file()) {
            Some(bindir) => Self::at(&bindir),
            None => refuse!(
                "there is no PostgreSQL server at {}; give its prefix, its bin directory or its pg_config",
                given.display()
            ),
        }
    }

    fn of_release(release: &str) -> Result<Self> {
        let mut others = indexmap::IndexSet::new();
        for found in Self::all() {
            if found.version == release || found.major.to_string() == release {
                return Ok(found);
            }
            others.insert(found.version);
        }
        let others = Vec::from_iter(others).join(", ");
        refuse!(
            "PostgreSQL {release} is neither on PATH nor installed as a package (found: {}); install it, or give its prefix, its bin directory or its pg_config",
            if others.is_empty() { "none" } else { &others }
        )
    }

    /// Those on PATH, then those where packages put them, newest first.
    pub fn all() -> impl Iterator<Item = Self> {
        let on_path = ["pg_config", "postgres"].into_iter().flat_map(which::which_all).flatten();
        on_path.chain(packaged()).filter_map(|path| Self::find(Some(&path)).ok())
    }

    fn at(bindir: &Path) -> Result<Self> {
        let server = bindir.join("postgres").canonicalize()?;
        let banner = ask(&server, "--version").unwrap_or_default();
        let version = banner.split_whitespace().nth(2).unwrap_or_default().to_owned();
        let digits = version.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
        match digits.parse() {
            Ok(major @ OLDEST_MAJOR..) => Ok(Self {
                bindir: server.parent().context("no folder")?.to_owned(),
                version,
                major,
            }),
            Ok(_) => refuse!("PostgreSQL {version} is too old; use {OLDEST_MAJOR} or later"),
            Err(_) => refuse!("{} does not run; try it with --version", server.display()),
        }
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.bindir.join(name)
    }

    /// Its server, in one of several link orders or as `make` linked it.
    pub fn server(&self, layout: Option<u32>) -> PathBuf {
        self.program(&layout.map_or("postgres".into(), |layout| format!("postgres-{layout}")))
    }

    /// Builds from git with the same answer store the same.
    pub fn data_format(&self) -> Option<String> {
        fs::read_to_string(self.bindir.with_file_name(DATA_FORMAT)).ok()
    }

    /// What its pg_config prints for a flag.
    pub fn config(&self, flag: &str) -> Option<String> {
        ask(&self.program("pg_config"), flag)
    }

    /// The options of configure that say what it is, rather than where it lives.
    pub fn configure_options(&self) -> Option<String> {
        let mut options = shlex::split(&self.config("--configure")?)?;
        options.retain(|option| option.starts_with("--") && !is_location(option));
        Some(options.join(" "))
    }

    /// The extension that `make` staged beside this command, if the server can load one from
    /// outside its own folders; or else the installed one.
    pub fn extension(&self) -> Option<Extension> {
        let sharedir = PathBuf::from(self.config("--sharedir")?);
        let pkglibdir = PathBuf::from(self.config("--pkglibdir")?);
        let holds =
            |root: &PathBuf| under(root, &sharedir).join("extension/benchprobe.control").exists();
        let staged =
            std::env::current_exe().ok().map(|exe| exe.with_file_name("stage")).filter(holds);
        let loadable = |_: &PathBuf| {
            let settings = ask(&self.program("postgres"), "--describe-config");
            self.major >= 18 || settings.is_some_and(|all| all.contains("extension_destdir"))
        };
        let root = staged.filter(loadable).or(Some("/".into()).filter(holds))?;
        Some(Extension { root, sharedir, pkglibdir })
    }
}

impl Extension {
    /// Its files, as the installation would hold them.
    pub fn files(&self) -> Vec<PathBuf> {
        let folder = self.sharedir.join("extension");
        let entries = fs::read_dir(under(&self.root, &folder)).into_iter().flatten().flatten();
        let ours = entries
            .map(|e| e.file_name())
            .filter(|n| n.to_string_lossy().starts_with("benchprobe"));
        let mut files: Vec<_> = ours.map(|name| folder.join(name)).collect();
        files.push(self.pkglibdir.join("benchprobe.so"));
        files.sort();
        files
    }

    /// Makes it loadable by a server of any user, and returns the settings for that.
    pub fn provide(&self, major: u32, copy: &Path) -> Result<Vec<(String, String)>> {
        use std::os::unix::fs::PermissionsExt;

        if self.root == Path::new("/") {
            return Ok(Vec::new());
        }
        for file in self.files() {
            let to = under(copy, &file);
            fs::create_dir_all(to.parent().context("no folder")?)?;
            fs::copy(under(&self.root, &file), &to)
                .with_context(|| format!("cannot copy {}", file.display()))?;
            for path in to.ancestors().take_while(|path| path.starts_with(copy)) {
                fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
            }
        }
        let path = |dir: &Path, rest: &str| format!("{}:{rest}", under(copy, dir).display());
        Ok(match major {
            ..18 => vec![("extension_destdir".into(), copy.display().to_string())],
            _ => vec![
                ("extension_control_path".into(), path(&self.sharedir, "$system")),
                ("dynamic_library_path".into(), path(&self.pkglibdir, "$libdir")),
            ],
        })
    }
}
