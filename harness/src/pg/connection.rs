//! Connections through libpq, so that a connection string means what it means to psql.

pub mod loading;
mod streaming;

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString, c_char, c_void};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use indexmap::IndexMap;
use libpq::result::ErrorField;
use libpq::{Format, PQResult, Status};
use nix::poll::{PollFd, PollFlags, poll};
use serde::de::DeserializeOwned;

use super::failure::{Failure, Fault};
use crate::sys::error::{bad_input, refuse};
use crate::sys::interrupt;

/// Keywords that, unlike `password`, no environment variable can carry.
const SECRETS: [&str; 4] =
    ["sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key"];
/// Keywords that name a file or a folder.
const PATHS: [&str; 6] = ["passfile", "sslcert", "sslkey", "sslrootcert", "sslcrl", "sslcrldir"];

/// Where to connect.
#[derive(Clone)]
pub struct Endpoint {
    keywords: IndexMap<String, String>,
    /// A throwaway cluster. The user's PG* variables must not redirect or change its connections.
    private: bool,
}

fn libpq_environment() -> Vec<(OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")).collect()
}

pub fn without_libpq_environment(command: &mut Command) {
    for (name, _) in libpq_environment() {
        command.env_remove(name);
    }
}

/// Settings, each `name=value`, as libpq's `options` takes them.
pub fn options(settings: &[impl AsRef<str>]) -> String {
    let escaped = |setting: &str| setting.replace('\\', "\\\\").replace(' ', "\\ ");
    settings
        .iter()
        .map(|setting| format!("-c {}", escaped(setting.as_ref())))
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// As SQL, whatever standard_conforming_strings is.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

impl Endpoint {
    pub fn private(socket_folder: &Path, database: &str) -> Self {
        let host = socket_folder.display().to_string();
        let pairs =
            [("host", host.as_str()), ("port", "5432"), ("user", "postgres"), ("dbname", database)];
        Self {
            keywords: pairs.into_iter().map(|(k, v)| (k.into(), v.into())).collect(),
            private: true,
        }
    }

    /// A connection string, a URI or a database's name.
    pub fn parse(conninfo: &str) -> Result<Self> {
        if conninfo.trim().is_empty() || conninfo.contains('\0') {
            refuse!("the connection string is empty; write it like \"host=db dbname=bench\"");
        }
        if !conninfo.contains('=') && !conninfo.contains("://") {
            return Ok(Self {
                keywords: [("dbname".into(), conninfo.into())].into(),
                private: false,
            });
        }
        // libpq's own message quotes the string, and so perhaps a password.
        let options = libpq::connection::Info::from(conninfo).map_err(|_| {
            bad_input!("the connection string is not valid; write it like \"host=db dbname=bench\", or as a URI")
        })?;
        let given = options.into_iter().filter_map(|option| Some((option.keyword, option.val?)));
        let keywords: IndexMap<_, _> = given.collect();
        if let Some(secret) = SECRETS.iter().find(|&&secret| keywords.contains_key(secret)) {
            refuse!("{secret} would show on pgbench's command line; put it in a service file");
        }
        Ok(Self { keywords, private: false })
    }

    pub fn with(&self, keyword: &str, value: &str) -> Self {
        let mut changed = self.clone();
        changed.keywords.insert(keyword.into(), value.into());
        changed
    }

    /// Adds settings, each `name=value`, for every connection.
    pub fn with_settings(&self, settings: &[impl AsRef<str>]) -> Self {
        if settings.is_empty() {
            return self.clone();
        }
        let before =
            self.keywords.get("options").map_or(String::new(), |before| format!("{before} "));
        self.with("options", &(before + &options(settings)))
    }

    /// A short name for it.
    pub fn label(&self) -> String {
        let part = |keyword| self.keywords.get(keyword).map(String::as_str);
        let host =
            part("host").or(part("hostaddr")).map(|host| host.rsplit('/').next().unwrap_or(host));
        let server =
            host.map(|host| part("port").map_or(host.to_owned(), |port| format!("{host}:{port}")));
        let parts: Vec<_> =
            [part("service"), server.as_deref(), part("dbname")].into_iter().flatten().collect();
        if parts.is_empty() { "server".into() } else { parts.join("/") }
    }

    pub fn without_password(&self) -> String {
        let mut public = self.clone();
        public
            .keywords
            .retain(|keyword, _| keyword != "password" && !SECRETS.contains(&keyword.as_str()));
        public.conninfo()
    }

    fn conninfo(&self) -> String {
        let quoted = |value: &str| value.replace('\\', "\\\\").replace('\'', "\\'");
        let pairs =
            self.keywords.iter().map(|(keyword, value)| format!("{keyword}='{}'", quoted(value)));
        pairs.collect::<Vec<_>>().join(" ")
    }

    /// The connection string for a program's command line.
    pub fn for_clients(&self) -> String {
        self.with("client_encoding", "UTF8").without_password()
    }

    /// With what libpq found for `connection` in a service file, the environment or its own build,
    /// since another program may look elsewhere, or in another order. Secrets stay where they are.
    pub fn resolved(&self, connection: &Connection) -> Result<Self> {
        let mut resolved = self.clone();
        for (keyword, option) in connection.keywords()? {
            let Some(value) = option.val.filter(|value| !value.is_empty()) else { continue };
            let is_passed = match keyword.as_str() {
                "port" | "sslmode" => true,
                "password" | "passfile" | "service" | "servicefile" => false,
                // The harness gives its own connections these.
                "application_name" | "client_encoding" | "connect_timeout" => false,
                "sslcertmode" => value != "allow",
                // An older libpq refuses a keyword that it does not know, even at its default.
                other => !SECRETS.contains(&other) && option.compiled.as_ref() != Some(&value),
            };
            resolved.keywords.extend(is_passed.then_some((keyword, value)));
        }
        if !["host", "hostaddr"].iter().any(|keyword| resolved.get(keyword).is_some()) {
            // .pgpass takes only a build's own socket folder for localhost.
            resolved = resolved.with("host", &connection.0.host()?).with_password_of(connection);
        }
        // A program may run in another folder, and libpq passes over a missing certificate.
        for (keyword, value) in &mut resolved.keywords {
            if PATHS.contains(&keyword.as_str()) && value != "system" && Path::new(value).exists() {
                *value = std::path::absolute(&value)?.display().to_string();
            }
        }
        Ok(resolved)
    }

    fn with_password_of(self, connection: &Connection) -> Self {
        match connection.0.pass() {
            Ok(Some(password)) if !password.is_empty() => self.with("password", &password),
            _ => self,
        }
    }

    /// For another machine, which has none of this one's service files, passwords and environment.
    pub fn spelt_out(&self) -> Result<Self> {
        let connection = self.connect()?;
        let mut whole = self.resolved(&connection)?.with_password_of(&connection);
        whole.keywords.retain(|keyword, _| !keyword.starts_with("service"));
        let secrets = connection.keywords()?.into_iter().filter_map(|(keyword, option)| {
            SECRETS.contains(&keyword.as_str()).then_some((keyword, option.val?))
        });
        whole.keywords.extend(secrets);
        // With `require`, libpq checks the server's certificate only if it finds the root's.
        let usual = || Some(std::env::home_dir()?.join(".postgresql/root.crt"));
        let root = whole.get("sslrootcert").map(PathBuf::from).or_else(usual);
        if whole.get("sslmode") == Some("require") && root.is_some_and(|root| root.exists()) {
            whole = whole.with("sslmode", "verify-ca");
        }
        Ok(Self { private: false, ..whole })
    }

    /// Of several servers with ports of their own, only the one that libpq chooses now.
    pub fn with_one_port(&self) -> Result<Self> {
        let list = |keyword| Vec::from_iter(self.get(keyword).unwrap_or_default().split(','));
        if list("port").len() == 1 {
            return Ok(self.clone());
        }
        let connection = self.connect()?.0;
        let (host, port) = (connection.host()?, connection.port()?);
        let is_at = |keyword, value: &str, at: usize| list(keyword).get(at) == Some(&value);
        let at = (0..list("port").len()).find(|&at| {
            is_at("port", &port, at) && (is_at("host", &host, at) || is_at("hostaddr", &host, at))
        });
        let address = at.and_then(|at| list("hostaddr").get(at).copied()).unwrap_or_default();
        Ok(self.with("host", &host).with("hostaddr", address).with("port", &port))
    }

    /// The lines of a service file that carry its secrets, but for the password.
    pub fn secret_lines(&self) -> String {
        SECRETS.iter().filter_map(|name| Some(format!("{name}={}\n", self.get(name)?))).collect()
    }

    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.keywords.get(keyword).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn password(&self) -> Option<&str> {
        self.keywords.get("password").map(String::as_str)
    }

    /// A program with the environment in which to connect here.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        if self.private {
            without_libpq_environment(&mut command);
        }
        // Anyone can read a command line, but not an environment.
        command.envs(self.password().map(|password| ("PGPASSWORD", password))).env("LC_ALL", "C");
        command
    }

    /// One of PostgreSQL's client programs, which take the connection string last.
    pub fn client(
        &self,
        program: &Path,
        options: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Command {
        let mut command = self.program(program);
        command.args(options).arg(self.for_clients());
        command
    }

    /// A connection as an application would get it, which sends nothing of its own.
    pub fn open(&self, name: &str) -> Result<libpq::Connection> {
        let mut ours = self.with("client_encoding", "UTF8").with("application_name", name);
        ours.keywords.entry("connect_timeout".into()).or_insert("20".into());
        let hidden = if self.private { libpq_environment() } else { Vec::new() };
        // SAFETY: the harness has one thread. libpq has no other way to ignore PGSERVICE.
        let connection = unsafe {
            hidden.iter().for_each(|(name, _)| std::env::remove_var(name));
            let connection = libpq::Connection::new(&ours.conninfo());
            hidden.iter().for_each(|(name, value)| std::env::set_var(name, value));
            connection
        };
        let connection = connection.map_err(|error| Failure::read(error.to_string().trim()))?;
        extern "C" fn ignore(_: *mut c_void, _: *const c_char) {}
        // SAFETY: the callback reads nothing.
        unsafe { connection.set_notice_processor(Some(ignore), std::ptr::null_mut()) };
        Ok(connection)
    }

    pub fn connect(&self) -> Result<Connection> {
        let connection = Connection(self.open("benchprobe")?);
        // Whoever can create objects there must not have them run in place of the catalog's. Behind a
        // pooler, whose pids are made up, the setting would stay with someone else's connection.
        if !self.private {
            connection.execute(&format!(
                "SELECT pg_catalog.set_config('search_path', 'pg_catalog', false)
                 WHERE pg_catalog.pg_backend_pid() OPERATOR(pg_catalog.=) {}",
                connection.pid()
            ))?;
        }
        Ok(connection)
    }
}

pub struct Connection(libpq::Connection);

impl Connection {
    /// Such as 150006.
    pub fn version(&self) -> i32 {
        self.0.server_version()
    }

    pub fn pid(&self) -> i32 {
        self.0.backend_pid() as i32
    }

    /// False behind a pooler, which makes up its pids.
    pub fn is_direct(&self) -> Result<bool> {
        Ok(self.value::<i32>("SELECT pg_backend_pid()", &[])? == self.pid())
    }

    /// Every keyword that libpq knows, with its value here.
    fn keywords(&self) -> Result<BTreeMap<String, libpq::connection::Info>> {
        let all = self.0.info().map_err(|_| anyhow!("cannot read the connection's options"))?;
        Ok(all.into_iter().collect())
    }

    /// Runs one statement or several.
    pub fn execute(&self, sql: &str) -> Result<()> {
        self.batch(sql).map(drop)
    }

    /// Runs statements in one transaction, and returns the first column of the last.
    pub fn batch(&self, sql: &str) -> Result<Vec<String>> {
        self.0.send_query(sql).map_err(|_| self.lost())?;
        self.receive()
    }

    /// The first column of each row.
    pub fn column(&self, sql: &str, parameters: &[Option<&str>]) -> Result<Vec<String>> {
        self.send(sql, parameters)?;
        self.receive()
    }

    /// A query's one value, which is JSON or a number.
    pub fn value<T: DeserializeOwned>(&self, sql: &str, parameters: &[Option<&str>]) -> Result<T> {
        let rows = self.column(sql, parameters)?;
        let text = rows.first().filter(|text| !text.is_empty()).map_or("null", String::as_str);
        serde_json::from_str(text).context("the server gave an unexpected answer")
    }

    /// Starts a query without waiting for it.
    pub fn send(&self, sql: &str, parameters: &[Option<&str>]) -> Result<()> {
        let texts = parameters.iter().map(|parameter| parameter.map(CString::new).transpose());
        let texts = texts.collect::<Result<Vec<_>, _>>()?;
        let values: Vec<_> =
            texts.iter().map(|text| text.as_deref().map(|t| t.to_bytes_with_nul())).collect();
        self.0.send_query_params(sql, &[], &values, &[], Format::Text).map_err(|_| self.lost())
    }

    /// Whether [`Self::receive`] has something to return.
    pub fn has_answer(&self) -> bool {
        self.0.consume_input().is_err() || !self.0.is_busy()
    }

    /// Waits for what was sent, and returns the first column of the last result.
    pub fn receive(&self) -> Result<Vec<String>> {
        let mut outcome = Ok(Vec::new());
        loop {
            self.await_answer()?;
            let Some(result) = self.0.result() else { return outcome };
            outcome = outcome.and_then(|_| self.first_column(&result));
            if self.0.status() == libpq::connection::Status::Bad {
                return outcome.and_then(|_| Err(self.lost()));
            }
        }
    }

    fn await_answer(&self) -> Result<()> {
        while !self.has_answer() {
            if interrupt::happened() {
                _ = self.0.cancel().request();
            }
            interrupt::check()?;
            // SAFETY: the socket stays open as long as the connection.
            let socket =
                unsafe { BorrowedFd::borrow_raw(self.0.socket().map_err(|_| self.lost())?) };
            _ = poll(&mut [PollFd::new(socket, PollFlags::POLLIN)], 100u8);
        }
        Ok(())
    }

    fn first_column(&self, result: &PQResult) -> Result<Vec<String>> {
        if !matches!(result.status(), Status::FatalError | Status::BadResponse) {
            let values = (0..result.ntuples()).map(|row| result.value(row, 0).unwrap_or_default());
            return Ok(values.map(|value| String::from_utf8_lossy(value).into_owned()).collect());
        }
        let field = |field| result.error_field(field).ok().flatten();
        let Some(primary) = field(ErrorField::MessagePrimary) else { return Err(self.lost()) };
        let parts =
            [Some(primary), field(ErrorField::MessageDetail), field(ErrorField::MessageHint)];
        let parts: Vec<_> =
            parts.into_iter().flatten().map(|part| part.trim_end_matches('.')).collect();
        let sqlstate = field(ErrorField::Sqlstate).map(str::to_owned);
        Err(Failure { sqlstate, ..Failure::read(parts.join(". ")) }.into())
    }

    fn lost(&self) -> anyhow::Error {
        let message = self.0.error_message().and_then(|message| message.lines().next());
        message.map_or(Failure::new(Fault::Lost, "the connection was lost"), Failure::read).into()
    }
}
