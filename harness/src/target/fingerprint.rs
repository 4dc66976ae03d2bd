//! The hashes in the names of cached clusters and of schemas. Data is found again by them, so the
//! bytes that are hashed must never change.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use benchprobe_model::digest;

type Settings = [(String, String)];

/// `programs` are the server's folder and pgbench.
pub fn of_cluster(
    programs: [&Path; 2],
    user: &str,
    initdb: &[String],
    settings: &Settings,
) -> String {
    let mut bytes = programs.map(path).concat();
    bytes.extend([text(user), count(initdb.len())].concat());
    bytes.extend(initdb.iter().flat_map(|option| text(option)));
    finish(bytes, settings)
}

/// `occasion` is the seed and the variant, for a schema that serves only those.
pub fn of_schema(role: &str, occasion: Option<(Option<u32>, &str)>, settings: &Settings) -> String {
    let mut bytes = [text(role), count(occasion.iter().len())].concat();
    if let Some((seed, variant)) = occasion {
        bytes.extend(count(seed.iter().len()));
        bytes.extend(seed.into_iter().flat_map(u32::to_le_bytes).chain(text(variant)));
    }
    finish(bytes, settings)
}

fn finish(mut bytes: Vec<u8>, settings: &Settings) -> String {
    bytes.extend(count(settings.len()));
    bytes.extend(settings.iter().flat_map(|(name, value)| [text(name), text(value)].concat()));
    format!("{:012x}", digest::of_encoded(&bytes) >> 16)
}

fn count(items: usize) -> Vec<u8> {
    (items as u64).to_le_bytes().into()
}

fn text(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0xff]].concat()
}

/// Its names, and then a number that depends on their lengths.
fn path(path: &Path) -> Vec<u8> {
    let parts = path.components().filter(|part| *part != Component::RootDir);
    let names: Vec<_> = parts.map(|part| part.as_os_str().as_bytes()).collect();
    let lengths =
        names.iter().fold(0u64, |bits, name| bits.wrapping_add(name.len() as u64).rotate_right(2));
    [&names.concat()[..], &lengths.to_le_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_values_are_those_that_0_1_0_stored() {
        let settings = [("default_statistics_target".to_owned(), "500".to_owned())];
        let programs = ["/usr/lib/postgresql/15/bin", "/opt/pg/../18/bin/pgbench"].map(Path::new);
        assert_eq!(of_cluster(programs, "this user", &[], &[]), "2b149552add2");
        assert_eq!(of_cluster(programs, "nobody", &["-k".into()], &settings), "817748ecdeeb");
        assert_eq!(of_schema("postgres", None, &[]), "7a0dcbdbc5fe");
        assert_eq!(of_schema("app", Some((Some(7), "new")), &settings), "5bc8c358230d");
    }
}
