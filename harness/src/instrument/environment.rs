//! What a variant is, so that a report can list what differs. Null means that it could not be seen.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::Result;
use benchprobe_host::environment::{self as host, BOOT_ID, Facts, Files};
use serde_json::{Value, json};

use crate::pg::cluster::Cluster;
use crate::pg::connection::Connection;
use crate::plan::Planned;

/// Options of configure that say where a build lives rather than what it is.
fn is_location(option: &str) -> bool {
    option.contains('/') || option.starts_with("--with-extra-version")
}

fn flags(text: Option<String>, keep: impl Fn(&str) -> bool) -> Option<String> {
    let words = shlex::split(&text?)?;
    Some(words.into_iter().filter(|word| keep(word)).collect::<Vec<_>>().join(" "))
}

pub fn of_cluster(variant: &Planned, connection: &Connection, cluster: &Cluster) -> Result<Value> {
    let build = &cluster.installation;
    let mut machine = host::describe(&host::Here, connection.pid());
    machine.extend(host::disk(&cluster.data()));
    let mut environment =
        describe(variant, connection, machine, |flag| build.config(&format!("--{flag}")))?;
    environment["build"] = json!(build.bindir);
    environment["env"] = json!(variant.spec.env);
    environment["wrapper"] = variant.spec.wrapper.0.join(" ").into();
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
    let ways = "SELECT json_build_array(
        EXISTS (SELECT FROM pg_extension WHERE extname = 'benchprobe'), current_setting('is_superuser')::boolean, pg_backend_pid())";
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

pub fn of_remote(variant: &Planned, connection: &Connection) -> Result<Value> {
    let machine = remote_machine(connection)?;
    describe(variant, connection, machine, |flag| {
        connection
            .column("SELECT setting FROM pg_config WHERE name = upper($1)", &[Some(flag)])
            .ok()?
            .pop()
    })
}

fn describe(
    variant: &Planned,
    connection: &Connection,
    mut machine: Facts,
    config: impl Fn(&str) -> Option<String>,
) -> Result<Value> {
    let settings: Value = connection.value(include_str!("../../sql/settings.sql"), &[])?;
    let show = |name| {
        connection.column("SELECT current_setting($1)", &[Some(name)]).map(|rows| rows.concat())
    };
    let setup = variant.spec.setup.as_ref().map_or(String::new(), |setup| {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&setup.text) as u32;
        format!("{} #{hash:08x}", setup.stem())
    });
    let mut environment = json!({
        "version": show("server_version")?.split(' ').next(),
        "debug_assertions": show("debug_assertions")?,
        "configure": flags(config("configure"), |option| option.starts_with("--") && !is_location(option)),
        "cflags": flags(config("cflags"), |flag| !flag.starts_with("-W") && !is_location(flag)),
        "setup": setup,
        "causes": if variant.spec.causes == Some(false) { "off" } else { "on" },
        "settings": settings,
        "variables": variant.spec.variables,
        "env": {},
    });
    machine.remove(BOOT_ID);
    machine.into_iter().for_each(|(name, value)| environment[name] = json!(value));
    Ok(environment)
}
