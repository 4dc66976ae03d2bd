//! What a variant is, so that a report can list what differs. Null means that it could not be seen.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::Result;
use benchprobe_host::environment::{self as host, Facts};
use serde_json::{Value, json};

use crate::experiment::plan::Planned;
use crate::server::cluster::Cluster;
use crate::server::connection::Connection;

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
    let machine = host::describe(Some(&cluster.data()));
    let mut environment =
        describe(variant, connection, machine, |flag| build.config(&format!("--{flag}")))?;
    environment["build"] = json!(build.bindir);
    Ok(environment)
}

/// Only the server itself can say what it runs on: through the extension, if it has that.
pub fn of_remote(variant: &Planned, connection: &Connection) -> Result<Value> {
    let machine =
        connection.value("SELECT benchprobe._host()", &[]).unwrap_or_else(|_| host::unknown());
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
    machine: Facts,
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
    });
    machine.into_iter().for_each(|(name, value)| environment[name] = json!(value));
    Ok(environment)
}
