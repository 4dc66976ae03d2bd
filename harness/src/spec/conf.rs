//! The settings in a data directory's files. They are read here, since its server would act on them.

use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use regex_lite::Regex;

/// As in the server.
const MOST_DEPTH: u32 = 10;

/// Debian keeps it elsewhere, and the server's last command line says where. That holds only on the
/// machine, and in the place, where it ran.
pub fn main_file(data: &Path) -> Option<PathBuf> {
    let elsewhere = || {
        let words = shlex::split(&fs::read_to_string(data.join("postmaster.opts")).ok()?)?;
        let file = PathBuf::from(words.iter().find_map(|word| word.strip_prefix("config_file="))?);
        let mut settings = IndexMap::new();
        read(&file, 0, &mut settings);
        let place = Path::new(settings.get("data_directory")?).canonicalize().ok()?;
        (place == data.canonicalize().ok()?).then_some(file)
    };
    elsewhere().or(Some(data.join("postgresql.conf")).filter(|file| file.exists()))
}

pub fn settings(data: &Path) -> IndexMap<String, String> {
    let mut settings = IndexMap::new();
    for file in main_file(data).into_iter().chain([data.join("postgresql.auto.conf")]) {
        read(&file, 0, &mut settings);
    }
    settings
}

fn read(file: &Path, depth: u32, settings: &mut IndexMap<String, String>) {
    let line = r"(?m)^[ \t]*([\w.]+)[ \t]*=?[ \t]*(?:'((?:[^'\\\n]|''|\\.)*)'|([^\s#']+))";
    let line = Regex::new(line).expect("the pattern is valid");
    let text = fs::read(file).ok().filter(|_| depth <= MOST_DEPTH).unwrap_or_default();
    for found in line.captures_iter(&String::from_utf8_lossy(&text)) {
        let value = found.get(2).or(found.get(3)).map_or("", |value| value.as_str());
        let value = value.replace("''", "'").replace("\\'", "'").replace("\\\\", "\\");
        let path = file.parent().unwrap_or(file).join(&value);
        match found[1].to_lowercase().as_str() {
            "include" | "include_if_exists" => read(&path, depth + 1, settings),
            "include_dir" => {
                let entries = fs::read_dir(path).into_iter().flatten().flatten();
                let mut files = Vec::from_iter(entries.map(|entry| entry.path()));
                files.retain(|file| file.extension().is_some_and(|end| end == "conf"));
                files.sort();
                files.iter().for_each(|file| read(file, depth + 1, settings));
            }
            name => _ = settings.insert(name.into(), value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debians_files_are_found_and_the_last_value_wins() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        let main = format!(
            "data_directory = '{}'\n#jit = on\nwork_mem 1MB # x\r\nA.b = 'it''s # so'\ninclude_dir 'conf.d'",
            at("data").display()
        );
        let options = format!("postgres \"-c\" \"config_file={}\"", at("etc/main.conf").display());
        for (name, text) in [
            ("etc/main.conf", main.as_str()),
            ("etc/conf.d/1.conf", "work_mem=2MB\ngeqo=on"),
            ("data/postgresql.auto.conf", "geqo = 'off'"),
            ("data/postmaster.opts", &options),
            ("copy/postmaster.opts", &options),
        ] {
            fs::create_dir_all(at(name).parent().unwrap()).unwrap();
            fs::write(at(name), text).unwrap();
        }
        let found =
            settings(&at("data")).into_iter().map(|(name, value)| format!("{name}={value}"));
        assert_eq!(Vec::from_iter(found)[1..], ["work_mem=2MB", "a.b=it's # so", "geqo=off"]);
        assert_eq!(main_file(&at("copy")), None);
    }
}
