//! What a variant is, so that a report can list what differs. Null means that it could not be seen.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::Result;
use serde_json::{Value, json};

use crate::experiment::plan::Planned;
use crate::server::connection::Connection;

/// Options of configure that say where a build lives rather than what it is.
fn is_location(option: &str) -> bool {
    option.contains('/') || option.starts_with("--with-extra-version")
}

fn flags(text: Option<String>, keep: impl Fn(&str) -> bool) -> Option<String> {
    let words = shlex::split(&text?)?;
    Some(words.into_iter().filter(|word| keep(word)).collect::<Vec<_>>().join(" "))
}

pub fn describe(variant: &Planned, connection: &Connection) -> Result<Value> {
    let settings: Value = connection.value(include_str!("../../sql/settings.sql"), &[])?;
    let show = |name| {
        connection.column("SELECT current_setting($1)", &[Some(name)]).map(|rows| rows.concat())
    };
    let setup = variant.spec.setup.as_ref().map_or(String::new(), |setup| {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&setup.text) as u32;
        format!("{} #{hash:08x}", setup.stem())
    });
    let build = &variant.installation;
    let mut environment = json!({
        "version": show("server_version")?.split(' ').next(),
        "debug_assertions": show("debug_assertions")?,
        "build": build.bindir,
        "configure": flags(build.config("--configure"), |option| option.starts_with("--") && !is_location(option)),
        "cflags": flags(build.config("--cflags"), |flag| !flag.starts_with("-W") && !is_location(flag)),
        "setup": setup,
        "settings": settings,
    });
    environment["variables"] = json!(variant.spec.variables);
    Ok(environment)
}
