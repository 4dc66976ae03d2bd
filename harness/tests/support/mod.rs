//! Runs the real command in a folder of its own, against real servers.
#![allow(dead_code)] // each test file uses a part

pub mod schema;
pub mod source;

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::statvfs::{FsFlags, Statvfs, statvfs};
use nix::unistd::Pid;
use serde_json::Value;

pub struct Sandbox(tempfile::TempDir);

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn complains(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no \"{words}\" in: {}", self.stderr);
        self
    }

    /// A report must also be as its JSON Schema says.
    #[track_caller]
    pub fn json(&self) -> Value {
        let value: Value = serde_json::from_str(&self.stdout).unwrap();
        if value.get("headline").is_some() {
            assert_eq!(schema::breaches("report", &value), "");
        }
        value
    }
}

/// The command, still at work. A test that fails does not leave it running.
pub struct Running(Child);

impl Running {
    pub fn pid(&self) -> i32 {
        self.0.id() as i32
    }

    pub fn send(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid()), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    pub fn end(mut self, signal: Signal) -> ExitStatus {
        self.send(signal);
        self.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// One field of each row. A missing field does not pass for a null one.
pub fn column(rows: &Value, field: &str) -> Vec<Value> {
    let take =
        |row: &Value| row.get(field).unwrap_or_else(|| panic!("no {field} in {row}")).clone();
    rows.as_array().unwrap().iter().map(take).collect()
}

/// What a machine does not tell, such as the I/O scheduler of a folder in memory, is left out.
pub fn known_differences(report: &Value) -> Vec<Value> {
    let all = report["differences"].as_array().unwrap().iter();
    all.filter(|row| row["known"] == true).map(|row| row["name"].clone()).collect()
}

#[track_caller]
pub fn await_that(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Someone else's server, with the extension available: `scripts/with-server`, until this is dropped.
pub struct Server {
    script: Child,
    pub host: String,
}

impl Server {
    pub fn start() -> Self {
        let stage = Path::new(env!("CARGO_BIN_EXE_benchprobe")).with_file_name("stage");
        let mut script =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/with-server"));
        script.arg(Self::pg_config()).arg(stage).args(["sh", "-c", "echo $PGHOST; cat"]);
        let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut host = String::new();
        BufReader::new(script.stdout.take().unwrap()).read_line(&mut host).unwrap();
        assert!(host.starts_with('/'), "the server did not start");
        Self { script, host: host.trim().to_owned() }
    }

    /// A standby needs no primary to be one.
    pub fn restarted_as_standby(self) -> Self {
        let data = format!("{}/data", self.host);
        let owner = fs::metadata(&data).unwrap();
        fs::write(format!("{data}/standby.signal"), "").unwrap();
        chown(format!("{data}/standby.signal"), Some(owner.uid()), None).unwrap();
        let mut pg_ctl = self.client("pg_ctl");
        pg_ctl
            .args(["-D", &data, "-l", &format!("{}/log", self.host), "restart"])
            .uid(owner.uid())
            .gid(owner.gid())
            .current_dir("/");
        assert!(pg_ctl.stdout(Stdio::null()).status().unwrap().success());
        self
    }

    pub fn pg_config() -> &'static str {
        option_env!("BENCHPROBE_PG_CONFIG").unwrap_or("pg_config")
    }

    pub fn dsn(&self, user: &str) -> String {
        format!("host={} port=5432 user={user} dbname=postgres", self.host)
    }

    pub fn client(&self, program: &str) -> Command {
        let mut command = Command::new(Path::new(Self::pg_config()).with_file_name(program));
        command.envs([
            ("PGHOST", self.host.as_str()),
            ("PGPORT", "5432"),
            ("PGUSER", "postgres"),
            ("PGDATABASE", "postgres"),
        ]);
        command
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.sql_in("postgres", sql)
    }

    /// `database` is a name, or a connection string.
    #[track_caller]
    pub fn sql_in(&self, database: &str, sql: &str) -> String {
        let output = self.client("psql").args(["-XqAt", "-d", database, "-c", sql]).output();
        Ran::from(output.unwrap()).exits(0).stdout.trim().to_owned()
    }

    /// Changes a setting for every session to come.
    pub fn configure(&self, name: &str, value: &str) {
        self.sql(&format!("ALTER SYSTEM SET {name} = '{value}'"));
        self.sql("SELECT pg_reload_conf()");
        await_that("the reload", || self.sql(&format!("SHOW {name}")) == value);
    }

    /// Runs a file of the sandbox's through psql, from that folder. Any error fails the test.
    #[track_caller]
    pub fn run_file(&self, sandbox: &Sandbox, name: &str) {
        let mut psql = self.client("psql");
        psql.args(["-XvON_ERROR_STOP=1", "-f", name]).current_dir(sandbox.path(""));
        Ran::from(psql.output().unwrap()).exits(0);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.script.wait();
    }
}

/// The tests make hundreds of clusters, which is much quicker in memory, where that has room.
fn quick_folder() -> &'static str {
    let is_fit = |memory: Statvfs| {
        memory.blocks_available() * memory.fragment_size() > 6 << 30
            && !memory.flags().contains(FsFlags::ST_NOEXEC)
    };
    if statvfs("/dev/shm").is_ok_and(is_fit) { "/dev/shm" } else { "/tmp" }
}

impl Sandbox {
    pub fn new() -> Self {
        let folder =
            tempfile::Builder::new().prefix("bp-test-").tempdir_in(quick_folder()).unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_benchprobe"));
        command.args(shlex::split(line).unwrap()).current_dir(self.0.path());
        command.env("BENCHPROBE_HOME", self.path("home")).env("CCACHE_DIR", self.path("ccache"));
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    /// What it says goes to the file `stderr`.
    pub fn start(&self, line: &str) -> Running {
        let stderr = fs::File::create(self.path("stderr")).unwrap();
        Running(self.command(line).stdout(Stdio::null()).stderr(stderr).spawn().unwrap())
    }

    pub fn journals(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("home/experiments")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// How many rounds the experiment files hold.
    pub fn rounds(&self) -> usize {
        let texts = self.journals().into_iter().map(|path| fs::read_to_string(path).unwrap());
        texts.map(|text| text.matches(r#""kind":"round""#).count()).sum()
    }

    /// The living processes that work in this folder: pid, and the letter of its state.
    pub fn processes(&self) -> Vec<(i32, char)> {
        let pids = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|e| e.ok()?.file_name().to_str()?.parse().ok());
        let here = |pid: &i32| {
            fs::read_link(format!("/proc/{pid}/cwd"))
                .is_ok_and(|cwd| cwd.starts_with(self.0.path()))
        };
        pids.filter(here)
            .filter_map(|pid| Some((pid, benchprobe_host::process::state(pid)?)))
            .collect()
    }

    /// Whether any file below `folder` has this text.
    pub fn holds_text(folder: &Path, text: &str) -> bool {
        let grep = Command::new("grep").args(["-rqF", "--", text]).arg(folder).status().unwrap();
        assert!(matches!(grep.code(), Some(0 | 1)), "{folder:?} could not be searched");
        grep.success()
    }
}
