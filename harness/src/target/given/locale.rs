//! Makes the database for a dump, with its encoding and collation or the nearest that can be had.

use std::collections::BTreeMap;

use anyhow::Result;

use super::notes::Notes;
use crate::pg::connection::{Connection, literal};
use crate::plan::layout::DATABASE;
use crate::plan::variant::Variant;
use crate::spec::statements::Statement;

const OPTIONS: &str =
    "encoding|locale|lc_collate|lc_ctype|locale_provider|icu_locale|icu_rules|builtin_locale";
/// The starts of initdb's options that choose an encoding or a locale.
const CHOICES: [&str; 7] =
    ["-E", "--encoding", "--locale", "--no-locale", "--lc-c", "--icu-", "--builtin-"];

/// What a dump says of its database, by the names of CREATE DATABASE's options.
#[derive(Default)]
pub struct Locale(BTreeMap<String, String>);

impl Locale {
    pub fn read(&mut self, create: &Statement) {
        let places = (3..create.len()).filter(|&at| create.has_at(at, OPTIONS));
        let value = |at: usize| create.value(at + 1 + usize::from(create.has_at(at + 1, "=")));
        self.0 = places.map(|at| (create.value(at), value(at))).collect();
    }

    /// A dump is in its database's encoding, unless pg_dump was told another.
    pub fn suppose(&mut self, encoding: String) {
        self.0.entry("encoding".into()).or_insert(encoding);
    }

    fn get(&self, option: &str) -> Option<&str> {
        self.0.get(option).map(String::as_str)
    }

    pub fn create_database(
        &self,
        server: &Connection,
        variant: &Variant,
        notes: &mut Notes,
    ) -> Result<()> {
        let create = |options: &[(&str, &str)]| {
            let options = options.iter().map(|(name, value)| format!(" {name} {}", literal(value)));
            let options = String::from_iter(options);
            server.execute(&format!("CREATE DATABASE {DATABASE} TEMPLATE template0{options}"))
        };
        let chooses = |option: &String| CHOICES.iter().any(|start| option.starts_with(start));
        if variant.spec.initdb.iter().any(chooses) {
            return create(&[]);
        }
        let encoding = ("encoding", self.get("encoding").unwrap_or("UTF8"));
        let part = |name| self.get(name).or(self.get("locale"));
        let Some((collate, ctype)) = part("lc_collate").zip(part("lc_ctype")) else {
            notes.say("The dump does not name its collation, so text is sorted as in the locale C, which is faster than most. To keep yours, dump with --create or -Fc.");
            return create(&[encoding]).or_else(|_| create(&[]));
        };
        let libc = |collate, ctype| vec![encoding, ("lc_collate", collate), ("lc_ctype", ctype)];
        let provider = self.get("locale_provider").filter(|provider| *provider != "libc");
        let mut wanted = collate.to_owned();
        if let Some(provider) = provider {
            let own = self
                .0
                .iter()
                .filter(|(name, _)| name.contains("_locale") || name.ends_with("rules"));
            let mut own = Vec::from_iter(own.map(|(name, value)| (name.as_str(), value.as_str())));
            wanted = format!("{} of {provider}", own.first().map_or(collate, |option| option.1));
            own.push(("locale_provider", provider));
            let choices = [libc(collate, ctype), libc("C.UTF-8", "C.UTF-8"), libc("C", "C")];
            if choices.iter().any(|rest| create(&[&own[..], rest].concat()).is_ok()) {
                return Ok(());
            }
        }
        // Unlike C, C.UTF-8 knows all letters, and keeps LIKE from plain indexes as a language does.
        let choices = [(collate, ctype), ("C.UTF-8", "C.UTF-8")];
        let made =
            choices.into_iter().find(|&(collate, ctype)| create(&libc(collate, ctype)).is_ok());
        let (made, _) = made.map_or_else(|| create(&libc("C", "C")).map(|()| ("C", "C")), Ok)?;
        if made != wanted {
            notes.say(format!(
                "The dump's locale, {wanted}, is not to be had on PostgreSQL {} here, so text is sorted as in {made}. Install that locale, and run \"benchprobe clean\".",
                server.version() / 10000
            ));
        }
        Ok(())
    }
}
