//! What a setup file depends on besides its own text: other files, variables, settings and chance.
//!
//! It is read by lines, with the files that it includes, and errs towards finding too much.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::source::{self, Source};

/// Parts of the names of functions that give other values each time.
const CHANCE: [&str; 10] = [
    "random",
    "uuid",
    "now(",
    "'now'",
    "_timestamp",
    "current_date",
    "current_time",
    "localtime",
    "tablesample",
    "gen_salt",
];
const WORD: &str = r"('(?:[^']|'')*'|[^\s;\\]+)";

macro_rules! pattern {
    ($($text:tt)*) => {{
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&format!($($text)*)).expect("the pattern is valid"));
        &*PATTERN
    }};
}

#[derive(Debug, Default)]
pub struct Reach {
    pub files: BTreeSet<PathBuf>,
    /// Those of them that it names by an absolute path.
    pub fixed_files: BTreeSet<PathBuf>,
    /// It runs a program, or reads a file that is not known beforehand.
    pub has_unseen_input: bool,
    /// That input is SQL, which may do anything.
    has_unseen_sql: bool,
    has_chance: bool,
    /// From anything but `random()`.
    has_unseeded_chance: bool,
    pub analyses: bool,
    pub prepares_transactions: bool,
    variables: BTreeSet<String>,
    /// Variables of which it asks whether they have a value.
    pub tested: BTreeSet<String>,
    /// Variables that it gives a value of its own before it looks at them.
    pub overwritten: BTreeSet<String>,
    settings: BTreeSet<String>,
    reads_any_setting: bool,
}

/// Where the scan of one file stands.
struct Place<'a> {
    /// psql's working folder.
    folder: &'a Path,
    file: &'a Path,
    /// A COPY statement that has not ended yet.
    copy: String,
    is_in_rows: bool,
}

impl Reach {
    pub fn of(setup: &Source) -> Self {
        let mut reach = Self::default();
        let folder = setup.path.parent().unwrap_or(Path::new("/"));
        reach.scan(folder, &setup.path, setup.text.as_bytes());
        reach
    }

    /// Whether a value that it is given for this variable can have an effect.
    pub fn reads_variable(&self, name: &str) -> bool {
        self.names_variable(name) || (self.has_unseen_sql && !self.overwritten.contains(name))
    }

    /// Whether it is seen to use that value.
    pub fn names_variable(&self, name: &str) -> bool {
        self.variables.contains(name) && !self.overwritten.contains(name)
    }

    pub fn names_setting(&self, name: &str) -> bool {
        self.settings.contains(name)
    }

    pub fn may_read_setting(&self, name: &str) -> bool {
        self.has_unseen_sql || self.reads_any_setting || self.names_setting(name)
    }

    /// Whether two runs of it may load other rows.
    pub fn is_random(&self) -> bool {
        self.has_chance || self.has_unseen_input
    }

    /// Whether two runs of it load the same rows if `random()` has the same seed.
    pub fn follows_seed(&self) -> bool {
        !self.has_unseeded_chance && !self.has_unseen_input
    }

    fn scan(&mut self, folder: &Path, file: &Path, text: impl BufRead) {
        let mut place = Place { folder, file, copy: String::new(), is_in_rows: false };
        for line in text.split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            let line = line.trim_start_matches('\u{feff}').trim();
            if place.is_in_rows {
                place.is_in_rows = line != "\\.";
            } else if !line.starts_with("--") {
                let lower = line.to_ascii_lowercase();
                self.note_words(&lower);
                self.note_variables(line);
                self.note_files(line, &lower, &mut place);
            }
        }
    }

    fn note_words(&mut self, lower: &str) {
        self.has_chance |= CHANCE.iter().any(|word| lower.contains(word));
        self.has_unseeded_chance |=
            CHANCE[1..].iter().chain(&["gen_random"]).any(|word| lower.contains(word));
        self.analyses |= lower.contains("analyze") || lower.contains("analyse");
        self.prepares_transactions |= lower.contains("prepare");
        if lower.contains("setting") || lower.contains("show") {
            let asked = pattern!(
                r"current_setting\s*\(\s*'([\w.]+)'\s*[,):]|\bshow\s+(?:all\b|([\w.]+))|current_setting|pg_settings"
            );
            for found in asked.captures_iter(lower) {
                match found.get(1).or(found.get(2)) {
                    Some(name) => drop(self.settings.insert(name.as_str().into())),
                    None => self.reads_any_setting = true,
                }
            }
        }
    }

    fn note_variables(&mut self, line: &str) {
        let name_at = |text: &str| {
            String::from_iter(text.chars().take_while(|&c| c.is_alphanumeric() || c == '_'))
        };
        for (at, _) in line.match_indices(':').filter(|&(at, _)| !line[..at].ends_with(':')) {
            let rest = &line[at + 1..];
            let name = name_at(rest.trim_start_matches(['\'', '"', '{', '?']));
            if rest.starts_with("{?") {
                self.tested.insert(name.clone());
            }
            if !name.bytes().all(|byte| byte.is_ascii_digit()) {
                self.variables.insert(name);
            }
        }
        let assigned = line.strip_prefix("\\set").map(|rest| name_at(rest.trim_start()));
        self.overwritten.extend(assigned.filter(|name| !self.variables.contains(name)));
    }

    fn note_files(&mut self, line: &str, lower: &str, place: &mut Place) {
        if line.contains('\\') {
            self.has_unseen_input |=
                line.starts_with("\\!") || (line.starts_with('\\') && line.contains('`'));
            let include = pattern!(r"(?:^|[\s;])\\(i|ir|include|include_relative)\s+{WORD}");
            for found in include.captures_iter(line) {
                let is_relative = matches!(&found[1], "ir" | "include_relative");
                let base = place.file.parent().filter(|_| is_relative).unwrap_or(place.folder);
                self.include(&found[2], base, place.folder);
            }
        }
        if ["pg_read_", "lo_import", "filename"].iter().any(|word| lower.contains(word)) {
            let call = pattern!(
                r"(?i)(?:(?:pg_read_\w*file|lo_import)\s*\(|\\lo_import\s|[(,]\s*filename\s+(?:'|$))"
            );
            if let Some(found) = call.find(line) {
                let rest = &line[found.end() - usize::from(found.as_str().ends_with('\''))..];
                let word = pattern!("{WORD}").find(rest).map_or("", |word| word.as_str());
                self.note_file(word, place.folder);
            }
        }
        if !place.copy.is_empty() || lower.contains("copy") {
            place.copy += &format!("{line}\n");
            if line.contains(';') || line.starts_with('\\') {
                let copy = pattern!(
                    r#"(?i)\bcopy\s+(?:"[^"]*"|[^\s(])+\s*(?:\([^)]*\)\s*)?from\s*{WORD}"#
                );
                for found in copy.captures_iter(&std::mem::take(&mut place.copy)) {
                    match found[1].to_ascii_lowercase().as_str() {
                        "stdin" | "pstdin" => place.is_in_rows = true,
                        "program" => self.has_unseen_input = true,
                        _ => drop(self.note_file(&found[1], place.folder)),
                    }
                }
            }
        }
    }

    /// The file that a word names, and whether it is new; `None` if there is no such file.
    fn note_file(&mut self, word: &str, base: &Path) -> Option<(PathBuf, bool)> {
        let quoted = word.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        let mut path = PathBuf::from(quoted.map_or(word.into(), |name| name.replace("''", "'")));
        let is_fixed = path.is_absolute() || path.starts_with("~");
        source::rebase(&mut path, base);
        let path = without_dots(&path);
        self.has_unseen_input |= !path.is_file();
        path.is_file().then(|| {
            self.fixed_files.extend(is_fixed.then(|| path.clone()));
            (path.clone(), self.files.insert(path))
        })
    }

    fn include(&mut self, word: &str, base: &Path, folder: &Path) {
        let Some((path, is_new)) = self.note_file(word, base) else {
            return self.has_unseen_sql = true;
        };
        if let Some(file) = File::open(&path).ok().filter(|_| is_new) {
            self.scan(folder, &path, BufReader::new(file));
        }
    }
}

/// As psql resolves the path of a file.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reach(folder: &Path, text: &str) -> Reach {
        Reach::of(&Source { text: text.into(), ..Source::at(&folder.join("setup.sql")) })
    }

    #[test]
    fn files_are_found_as_psql_finds_them() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        std::fs::create_dir(path("sub")).unwrap();
        let inner = "\\ir b.sql\n\\ir ../sub/a.sql\n\\copy t (a, b) from 'it''s.csv' csv";
        for (name, text) in
            [("sub/a.sql", inner), ("sub/b.sql", "SELECT :n"), ("it's.csv", ""), ("d", "")]
        {
            std::fs::write(path(name), text).unwrap();
        }
        let text = format!(
            "SELECT 1; \\i sub/a.sql\nCOPY t (a)\nFROM '{}';\n\\copy (SELECT a FROM t) to out\n\
             COPY t FROM stdin;\n\\i not.sql\n\\.\n-- \\i nor.sql",
            path("d").display()
        );
        let found = reach(folder.path(), &text);
        assert_eq!(found.files, ["sub/a.sql", "sub/b.sql", "it's.csv", "d"].map(path).into());
        assert_eq!(found.fixed_files, [path("d")].into());
        assert!(found.reads_variable("n") && !found.reads_variable("m") && !found.is_random());
        for text in ["\\i :file", "COPY t FROM PROGRAM 'x';", "\\! make", "\\set n `date`"] {
            assert!(reach(folder.path(), text).has_unseen_input, "{text}");
        }
    }

    #[test]
    fn a_variable_counts_where_its_given_value_is_used() {
        let reads = |text| reach(Path::new("/"), text).reads_variable("n");
        for text in [":n", ":'n'", ":\"n\"", "\\if :{?n}\n\\else\n\\set n 1", "\\set n :n 0"] {
            assert!(reads(text), "{text}");
        }
        for text in ["1::n", ":n_rows", "\\set n 1\nSELECT :n", "-- :n"] {
            assert!(!reads(text), "{text}");
        }
    }

    #[test]
    fn a_setting_is_read_by_its_name_or_by_any_other_way() {
        let reads = |text| reach(Path::new("/"), text).may_read_setting("work_mem");
        for text in ["current_setting('WORK_MEM')", "SHOW work_mem \\gset", "current_setting(n)"] {
            assert!(reads(text), "{text}");
        }
        assert!(!reads("SET work_mem = 1; SELECT current_setting('app.user', true)"));
    }

    #[test]
    fn no_text_makes_it_panic() {
        let parts = [
            "\\i ",
            "\\copy ",
            "copy t from ",
            "'",
            "é",
            ":",
            "{?",
            "\n",
            ";",
            "\\set",
            " ",
            "\\.",
            "(filename ",
            "lo_import(",
            "show ",
            "..",
            "~",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text = String::from_iter((0..12).map(|_| parts[rng.usize(..parts.len())]));
            assert!(reach(Path::new("/nowhere"), &text).files.is_empty(), "{text}");
        }
    }
}
