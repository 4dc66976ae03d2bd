//! Patterns such as `{variant}/{workload}-{clients}.log`, which take labels from a path or a heading.

use std::str::FromStr;

use anyhow::Result;
use benchprobe_formats::heading;
use benchprobe_formats::record::Labels;
use regex_lite::Regex;

use crate::sys::error::nearest;

const TEXTS: [&str; 4] = ["variant", "workload", "protocol", "run"];
const NUMBERS: [&str; 3] = ["clients", "threads", "scale"];

#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    /// Texts match as much as they can in the first, and as little in the second.
    readings: [Regex; 2],
    /// The same for a heading, in which a slash is a letter like any other.
    with_slashes: [Regex; 2],
    names: Vec<String>,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let piece = Regex::new(r"\{[^{}]*\}|\*\*/|\*|[^{}*]+|[{}]").expect("the pattern is valid");
        let (mut names, mut regex) = (Vec::new(), String::new());
        for piece in
            piece.find_iter(text.trim().trim_start_matches("./")).map(|piece| piece.as_str())
        {
            let name =
                piece.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).map(str::trim);
            regex += &match (piece, name) {
                ("{" | "}", _) => return Err("a brace is not closed".into()),
                ("*", _) => "\x01*?".into(),
                ("**/", _) => "(?:.*?/)?".into(),
                (_, None) => regex_lite::escape(piece),
                (_, Some("protocol")) => "(simple|extended|prepared)".into(),
                (_, Some(name)) if TEXTS.contains(&name) => "(\x01+\0)".into(),
                (_, Some(name)) if NUMBERS.contains(&name) => r"0*([1-9]\d{0,8})".into(),
                (_, Some(name)) => {
                    let near = nearest(name, TEXTS.into_iter().chain(NUMBERS)).unwrap_or_default();
                    return Err(format!(
                        "there is no label {{{name}}}; did you mean {{{near}}}? Labels: {}, {}",
                        TEXTS.join(", "),
                        NUMBERS.join(", ")
                    ));
                }
            };
            names.extend(name.map(str::to_owned));
        }
        let compile = |letter, laziness| {
            let regex = regex.replace('\0', laziness).replace('\x01', letter);
            Regex::new(&format!(r"(?i)^{regex}(?:\.gz)?$")).map_err(|_| "it is too long")
        };
        Ok(Self {
            text: text.to_owned(),
            readings: [compile("[^/]", "")?, compile("[^/]", "?")?],
            with_slashes: [compile(".", "")?, compile(".", "?")?],
            names,
        })
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl Pattern {
    pub fn has(&self, label: &str) -> bool {
        self.names.iter().any(|name| name == label)
    }

    /// Adds the labels in `text`, and returns whether it matched. A label that stands twice, as in
    /// `{variant}/{variant}.log`, has its parts joined.
    pub fn read(&self, text: &str, labels: &mut Labels) -> Result<bool, String> {
        self.read_by(&self.readings, text, labels)
    }

    /// The same for a heading, with or without its marks.
    pub fn read_heading(&self, line: &str, labels: &mut Labels) -> Result<bool, String> {
        for text in [line, heading::bare(line)] {
            if self.read(text, labels)? || self.read_by(&self.with_slashes, text, labels)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a line begins like the headings that this is for.
    pub fn resembles(&self, line: &str) -> bool {
        let start = self.text.split(['{', '*']).next().unwrap_or_default().trim().to_lowercase();
        match heading::marks(self.text.trim()) {
            Some(marks) => heading::marks(line) == Some(marks),
            None => !start.is_empty() && heading::bare(line).to_lowercase().starts_with(&start),
        }
    }

    fn read_by(
        &self,
        readings: &[Regex; 2],
        text: &str,
        labels: &mut Labels,
    ) -> Result<bool, String> {
        let [Some(most), Some(least)] = readings.each_ref().map(|regex| regex.captures(text))
        else {
            return Ok(false);
        };
        let mut found = Labels::default();
        for (place, name) in (1..).zip(&self.names) {
            let value = &most[place];
            // With a star beside it, the shorter reading is no rival.
            if *value != least[place] && !self.text.contains(&format!("{{{name}}}*")) {
                return Err(format!(
                    "in \"{text}\", {{{name}}} may be \"{value}\" or \"{}\"; make the pattern more exact",
                    &least[place]
                ));
            }
            let joined = |before: Option<String>| {
                Some(before.map_or(value.trim().to_owned(), |before| format!("{before} {value}")))
            };
            match name.as_str() {
                "variant" => found.variant = joined(found.variant),
                "workload" => found.workload = joined(found.workload),
                "run" => found.run = joined(found.run),
                "protocol" => found.protocol = Some(value.to_lowercase()),
                "clients" => found.clients = value.parse().ok(),
                "threads" => found.threads = value.parse().ok(),
                _ => found.scale = value.parse().ok(),
            }
        }
        let old = std::mem::take(labels);
        *labels = Labels {
            variant: found.variant.or(old.variant),
            workload: found.workload.or(old.workload),
            protocol: found.protocol.or(old.protocol),
            run: found.run.or(old.run),
            clients: found.clients.or(old.clients),
            threads: found.threads.or(old.threads),
            scale: found.scale.or(old.scale),
        };
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pattern: &str, text: &str) -> Result<Option<Labels>, String> {
        let mut labels = Labels::default();
        Ok(pattern.parse::<Pattern>()?.read(text, &mut labels)?.then_some(labels))
    }

    #[test]
    fn labels_are_taken_from_a_path() {
        let found = read("*/{variant}/{workload}-{clients}.log", "i5/4.6-rc3/read-only-016.LOG.gz")
            .unwrap()
            .unwrap();
        assert_eq!(
            (found.variant.unwrap(), found.workload.unwrap(), found.clients),
            ("4.6-rc3".into(), "read-only".into(), Some(16))
        );
        assert_eq!(read("{variant}/*.log", "a/b/c.log"), Ok(None));
        assert_eq!(read("**/{variant}/*.log", "a/b/c.log").unwrap().unwrap().variant.unwrap(), "b");
    }

    #[test]
    fn two_readings_or_a_misspelt_label_are_errors() {
        assert!(read("{variant}-{workload}", "a-b-c").unwrap_err().contains("more exact"));
        assert!(read("{varient}", "a").unwrap_err().contains("did you mean {variant}"));
        assert!(read("{variant", "a").is_err());
    }
}
