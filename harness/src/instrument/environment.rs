//! What a variant is, so that a report can list what differs. Null means that it could not be seen.

use anyhow::Result;
use benchprobe_host::environment::{self as host, BOOT_ID, Facts, Files};
use benchprobe_model::digest;
use benchprobe_model::experiment::Environment;
use serde_json::{Value, json};

use crate::pg::cluster::Cluster;
use crate::pg::connection::Connection;
use crate::pg::installation::is_location;
use crate::plan::variant::Variant;

/// The values of the settings, and as `:name` of the variables, that a variant has left alone.
pub const DEFAULTS: &str = "defaults";
/// A digest of each file that its server runs, by name;
pub const PROGRAMS: &str = "programs";
/// and of each that its setup files read, by path.
pub const SETUP_FILES: &str = "setup_files";
/// What its setup files loaded, where the next variant is loaded in another boot.
pub const LOADED: &str = "loaded";
/// The facts that 0.1.0 did not record.
pub const LATER_FACTS: [&str; 4] = [DEFAULTS, LOADED, PROGRAMS, SETUP_FILES];
/// What the harness sets on a running server. They follow the budget and the flags of each command.
pub const GUARDS: [&str; 4] = [
    "statement_timeout",
    "idle_in_transaction_session_timeout",
    "client_connection_check_interval",
    "default_transaction_read_only",
];

fn flags(text: Option<String>, keep: impl Fn(&str) -> bool) -> Option<String> {
    let words = shlex::split(&text?)?;
    Some(words.into_iter().filter(|word| keep(word)).collect::<Vec<_>>().join(" "))
}

fn named<const N: usize>(facts: [(&str, Value); N]) -> Environment {
    facts.map(|(name, fact)| (name.to_owned(), fact)).into()
}

pub fn of_cluster(
    variant: &Variant,
    connection: &Connection,
    cluster: &Cluster,
) -> Result<Environment> {
    let build = &cluster.installation;
    let mut machine = host::describe(&host::Here, connection.pid());
    machine.extend(host::disk(&cluster.data()));
    let mut environment =
        describe(variant, connection, machine, |flag| build.config(&format!("--{flag}")))?;
    let spec = &variant.spec;
    environment.extend(named([
        ("build", json!(build.bindir)),
        ("env", json!(spec.env)),
        ("wrapper", spec.wrapper.0.join(" ").into()),
    ]));
    if let Some(commit) = &spec.rev {
        let patches = spec.patches.iter().map(|patch| {
            format!(" + {} #{:08x}", patch.stem(), digest::of_text(&patch.text) as u32)
        });
        environment
            .insert("source".into(), format!("{commit:.10}{}", String::from_iter(patches)).into());
    }
    Ok(environment)
}

/// A server's files, as a superuser can read them.
struct ThroughSql<'a>(&'a Connection);

impl Files for ThroughSql<'_> {
    fn read(&self, path: &str) -> Option<String> {
        self.0
            .column("SELECT coalesce(pg_read_file($1, 0, 1000000, true), 'none')", &[Some(path)])
            .ok()?
            .pop()
    }

    fn list(&self, folder: &str) -> Option<Vec<String>> {
        self.0.column("SELECT pg_ls_dir($1)", &[Some(folder)]).ok()
    }
}

/// Only the server itself can say what it runs on.
fn remote_machine(connection: &Connection) -> Result<Facts> {
    let ways = include_str!("../../sql/machine_access.sql");
    let (has_extension, is_superuser, pid): (bool, bool, i32) = connection.value(ways, &[])?;
    let told =
        has_extension.then(|| connection.value("SELECT benchprobe._host()", &[]).ok()).flatten();
    let files = ThroughSql(connection);
    Ok(match told {
        Some(facts) => facts,
        None if is_superuser && files.list("/proc/sys/kernel").is_some() => {
            host::describe(&files, pid)
        }
        None => host::unknown(),
    })
}

pub fn server_start(connection: &Connection) -> Result<String> {
    Ok(connection
        .column("SELECT 'server ' || extract(epoch FROM pg_postmaster_start_time())", &[])?
        .concat())
}

pub fn remote_boot(connection: &Connection) -> Result<Option<String>> {
    Ok(remote_machine(connection)?.remove(BOOT_ID).flatten())
}

pub fn own_boot() -> Option<String> {
    host::describe(&host::Here, std::process::id() as i32).remove(BOOT_ID).flatten()
}

pub fn of_remote(variant: &Variant, connection: &Connection) -> Result<Environment> {
    let machine = remote_machine(connection)?;
    describe(variant, connection, machine, |flag| {
        connection
            .column("SELECT setting FROM pg_config WHERE name = upper($1)", &[Some(flag)])
            .ok()?
            .pop()
    })
}

fn describe(
    variant: &Variant,
    connection: &Connection,
    mut machine: Facts,
    config: impl Fn(&str) -> Option<String>,
) -> Result<Environment> {
    let mut both: [serde_json::Map<String, Value>; 2] =
        connection.value(include_str!("../../sql/settings.sql"), &[])?;
    if variant.installation().is_none() {
        let is_guard = |name: &str| GUARDS.contains(&name) && !variant.settings.contains_key(name);
        both.iter_mut().for_each(|settings| settings.retain(|name, _| !is_guard(name)));
    }
    let [settings, defaults] = both;
    let show = |name| {
        connection.column("SELECT current_setting($1)", &[Some(name)]).map(|rows| rows.concat())
    };
    let setups = variant.spec.setup.iter().chain(&variant.spec.apply).map(|setup| {
        let hash = digest::of_text(&setup.text) as u32;
        format!("{} #{hash:08x}", setup.stem())
    });
    let mut environment = named([
        ("version", show("server_version")?.split(' ').next().into()),
        ("debug_assertions", show("debug_assertions")?.into()),
        (
            "configure",
            flags(config("configure"), |option| option.starts_with("--") && !is_location(option))
                .into(),
        ),
        (
            "cflags",
            flags(config("cflags"), |flag| !flag.starts_with("-W") && !is_location(flag)).into(),
        ),
        ("setup", Vec::from_iter(setups).join(", ").into()),
        ("causes", if variant.spec.causes == Some(false) { "off" } else { "on" }.into()),
        ("settings", settings.into()),
        (DEFAULTS, defaults.into()),
        ("variables", json!(variant.spec.variables)),
        ("env", json!({})),
    ]);
    if let Some(own) = &variant.spec.script {
        let names = Vec::from_iter(own.0.iter().map(|source| source.stem()));
        environment.insert("script".into(), names.join(", ").into());
    }
    machine.remove(BOOT_ID);
    environment.extend(machine.into_iter().map(|(name, fact)| (name, fact.into())));
    Ok(environment)
}
