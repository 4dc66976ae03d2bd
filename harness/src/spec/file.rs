//! The experiment file. `docs/experiments.md` describes every key.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use benchprobe_model::defaults;
use benchprobe_model::experiment::Measure;
use benchprobe_model::metric::Judge;
use benchprobe_model::verdict::Until;
use serde::{Deserialize, Serialize};

use super::keywords::{Builtin, Probe, Protocol, Schedule};
use super::scripts::{Rewrites, Scripts};
use super::source::{self, Source};
use super::units::{Assignments, Axis, Count, Percent, Scale, Size, Span, Words};
use crate::pg::installation::release_number;
use crate::pg::launch::Mitigations;
use crate::sys::error::{bad_input, nearest};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Experiment {
    pub name: String,
    pub budget: Span,
    pub margin: Percent,
    pub confidence: Percent,
    pub until: Until,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub judge: Vec<Judge>,
    pub schedule: Schedule,
    pub slice: Option<Span>,
    pub rounds: Option<u32>,
    pub cores: Option<u32>,
    pub seed: Option<u32>,
    pub control: bool,
    pub causes: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_other_results: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub profile: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layouts: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub configure: Vec<String>,
    pub pgbench: Option<PathBuf>,
    pub memory_limit: Option<Size>,
    pub xid_share: Percent,
    pub boots: Option<u32>,
    pub command_timeout: Span,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub load_hosts: Vec<String>,
    #[serde(skip_serializing_if = "Words::is_empty")]
    pub launcher: Words,
    pub load_pgbench: Option<String>,
    /// The file that it was read from.
    #[serde(skip)]
    pub origin: Option<PathBuf>,
    #[serde(skip_serializing_if = "Assignments::is_empty")]
    pub settings: Assignments,
    #[serde(rename = "variant")]
    pub variants: Vec<Variant>,
    #[serde(rename = "workload")]
    pub workloads: Vec<Workload>,
}

impl Default for Experiment {
    fn default() -> Self {
        Self {
            name: String::new(),
            budget: Span(Duration::from_secs(300)),
            margin: Percent(100.0 * defaults::MARGIN),
            confidence: Percent(100.0 * defaults::CONFIDENCE),
            until: Until::default(),
            judge: Vec::new(),
            schedule: Schedule::Auto,
            slice: None,
            rounds: None,
            cores: None,
            seed: None,
            control: false,
            causes: true,
            allow_other_results: false,
            profile: false,
            layouts: None,
            configure: Vec::new(),
            pgbench: None,
            memory_limit: None,
            xid_share: Percent(2.0),
            boots: None,
            command_timeout: Span(Duration::from_secs(600)),
            load_hosts: Vec::new(),
            launcher: Words::default(),
            load_pgbench: None,
            origin: None,
            settings: Assignments::default(),
            variants: Vec::new(),
            workloads: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Variant {
    pub name: String,
    pub pg: Option<PathBuf>,
    pub dsn: Option<String>,
    /// Once it has been built, `pg` is that build, and `rev` is the commit's whole name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rev: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Source>,
    pub memory: Option<Size>,
    pub cost_per_hour: Option<f64>,
    pub causes: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub initdb: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apply: Option<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<Scripts>,
    pub setup: Option<Source>,
    #[serde(skip_serializing_if = "Assignments::is_empty")]
    pub settings: Assignments,
    #[serde(skip_serializing_if = "Assignments::is_empty")]
    pub variables: Assignments,
    #[serde(skip_serializing_if = "Assignments::is_empty")]
    pub env: Assignments,
    #[serde(skip_serializing_if = "Words::is_empty")]
    pub wrapper: Words,
    #[serde(skip_serializing_if = "Mitigations::is_empty")]
    pub mitigations: Mitigations,
    pub start: Option<String>,
    pub stop: Option<String>,
    #[serde(skip_serializing_if = "Assignments::is_empty")]
    pub expect: Assignments,
    /// What the flags changed, for a variant that they made.
    #[serde(skip)]
    pub tags: Vec<String>,
    #[serde(skip)]
    pub needs_server_in_name: bool,
    /// What its build is called, where the version would not tell.
    #[serde(skip)]
    pub build_name: Option<String>,
}

/// A workload's keys, in any combination; `resolve` makes a sound one of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    pub name: String,
    pub script: Option<Scripts>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub weights: Vec<u32>,
    #[serde(skip)]
    pub rewrites: Rewrites,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub connect: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tries: Option<u32>,
    pub probe: Option<Probe>,
    pub builtin: Option<Builtin>,
    pub sysbench: Option<String>,
    /// In a plan, each query is a workload of its own.
    #[serde(skip_serializing_if = "Axis::is_empty")]
    pub tpch: Axis<u32>,
    pub setup: Option<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dump: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    pub measure: Measure,
    #[serde(skip_serializing_if = "Axis::is_empty")]
    pub clients: Axis<Count>,
    #[serde(skip_serializing_if = "Axis::is_empty")]
    pub threads: Axis<Count>,
    #[serde(skip_serializing_if = "Axis::is_empty")]
    pub protocol: Axis<Protocol>,
    #[serde(skip_serializing_if = "Axis::is_empty")]
    pub scale: Axis<Scale>,
    #[serde(skip_serializing_if = "Axis::is_empty")]
    pub rate: Axis<u32>,
    pub fillfactor: Option<u32>,
    pub scale_factor: Option<f64>,
    pub tables: Option<u32>,
    pub timeout: Option<Span>,
    pub duration: Option<Span>,
    pub warmup: Option<Span>,
    pub iterations: Option<u32>,
    pub leak_margin: Option<Size>,
    pub memory_cap: Option<Size>,
    /// For the JIT probe, or in each of sysbench's tables.
    pub rows: Option<u32>,
    #[serde(skip_serializing_if = "Assignments::is_empty")]
    pub variables: Assignments,
}

impl Experiment {
    pub fn read(path: &Path) -> Result<Self> {
        let mut experiment = Self::parse(&source::read_text(path)?, &path.display().to_string())?;
        if experiment.name.is_empty() {
            experiment.name = Source::at(path).stem();
        }
        let origin = std::path::absolute(path)?;
        let wrappers = experiment.variants.iter_mut().map(|variant| &mut variant.wrapper);
        for program in wrappers
            .chain([&mut experiment.launcher])
            .filter_map(|words| words.0.first_mut())
            .filter(|word| word.contains('/'))
        {
            let mut path = PathBuf::from(&program);
            source::rebase(&mut path, origin.parent().unwrap_or(&origin));
            *program = path.display().to_string();
        }
        experiment.origin = Some(origin);
        let folder = path.parent().unwrap_or(Path::new(""));
        let programs = experiment.variants.iter_mut().map(|variant| &mut variant.pg);
        let is_path = |p: &&mut PathBuf| release_number(p).is_none() || folder.join(p).exists();
        let programs = programs.flatten().filter(is_path).chain(&mut experiment.pgbench);
        programs.for_each(|path| source::rebase(path, folder));
        let repositories = experiment.variants.iter_mut().flat_map(|variant| &mut variant.git);
        repositories.for_each(|path| source::rebase(path, folder));
        experiment.given_paths().for_each(|path| source::rebase(path, folder));
        let logs = experiment.workloads.iter_mut().flat_map(|workload| &mut workload.replay);
        logs.for_each(|path| source::rebase(path, folder));
        experiment.sources().for_each(|script| source::rebase(&mut script.path, folder));
        Ok(experiment)
    }

    pub fn parse(text: &str, origin: &str) -> Result<Self> {
        // Text from a web page or a word processor has no-break spaces where TOML wants plain ones.
        let parsed = toml::from_str(text);
        let text = &text.replace(['\u{a0}', '\u{202f}'], " ");
        parsed.or_else(|_| toml::from_str(text)).map_err(|error| {
            let before = text.as_bytes().iter().take(error.span().map_or(0, |span| span.start));
            let line = before.filter(|&&byte| byte == b'\n').count() + 1;
            bad_input!("{origin}, line {line}: {}", explain(error.message()))
        })
    }

    /// Whether variants bring their machines up and down.
    pub fn has_commands(&self) -> bool {
        self.variants.iter().any(|variant| variant.start.is_some() || variant.stop.is_some())
    }

    /// Of its dumps and data directories.
    pub fn given_paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.workloads.iter_mut().flat_map(|w| [&mut w.dump, &mut w.data]).flatten()
    }

    pub fn sources(&mut self) -> impl Iterator<Item = &mut Source> {
        let workloads = self.workloads.iter_mut().flat_map(|w| {
            w.script.iter_mut().flat_map(|scripts| &mut scripts.0).chain(&mut w.setup)
        });
        workloads.chain(self.variants.iter_mut().flat_map(|v| {
            let files = [&mut v.setup, &mut v.apply, &mut v.undo].into_iter().flatten();
            v.script
                .iter_mut()
                .flat_map(|scripts| &mut scripts.0)
                .chain(files)
                .chain(&mut v.patches)
        }))
    }

    /// Leaves only the source of what was built from git, since the build may have gone.
    pub fn forget_builds(&mut self) {
        for variant in self.variants.iter_mut().filter(|variant| variant.git.is_some()) {
            let is_built_here = |pgbench: &mut PathBuf| pgbench.parent() == variant.pg.as_deref();
            self.pgbench.take_if(is_built_here);
            variant.pg = None;
        }
    }
}

fn is_top_level(key: &str) -> bool {
    ["settings", "load_hosts", "launcher", "profile", "layouts", "configure"].contains(&key)
        || serde_json::json!(Experiment::default()).get(key).is_some()
}

/// serde says "unknown field `x`, expected one of `a`, `b`". This names the nearest instead.
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let (word, known) = (quoted.next().unwrap_or_default(), quoted.collect::<Vec<_>>());
    match nearest(word, known.iter().copied()) {
        Some(_) if message.starts_with("unknown field") && is_top_level(word) => {
            format!("\"{word}\" belongs at the top of the file, before any [section]")
        }
        Some(near) if message.starts_with("unknown field") => {
            format!(
                "unknown key \"{word}\"; did you mean \"{near}\"? Keys here: {}",
                known.join(", ")
            )
        }
        Some(_) if message.starts_with("unknown variant") => {
            format!("unknown value \"{word}\"; use one of: {}", known.join(", "))
        }
        _ if message == "invalid type: map, expected a sequence" => {
            "write [[variant]] and [[workload]] with double brackets".into()
        }
        _ => message.trim().replace("expected u32", "expected a whole number, without quotes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> String {
        Experiment::parse(text, "x.toml").unwrap_err().to_string()
    }

    #[test]
    fn an_unknown_key_names_its_line_and_the_nearest_key() {
        let message = refusal("name = 'x'\n\n[[workload]]\nclinets = 4\n");
        assert!(
            message
                .starts_with("x.toml, line 4: unknown key \"clinets\"; did you mean \"clients\"?")
        );
    }

    #[test]
    fn a_bad_value_keeps_its_reason() {
        assert!(refusal("[[workload]]\nclients = [1, 0]").contains("line 2: \"0\" is not a count"));
        assert!(refusal("[[workload]]\nprotocol = 'fast'").contains("simple, extended, prepared"));
        assert!(refusal("[[workload]]\nclients = []").contains("the list is empty"));
        assert!(refusal("[workload]\nclients = 1").contains("double brackets"));
    }

    #[test]
    fn a_no_break_space_is_a_space_unless_only_texts_have_them() {
        let name = |text| Experiment::parse(text, "").unwrap().name;
        assert_eq!(name("\u{a0}name\u{a0}=\u{a0}'a\u{a0}b'"), "a b");
        assert_eq!(name("name = 'a\u{a0}b'"), "a\u{a0}b");
    }

    #[test]
    fn settings_take_any_scalar_and_dotted_names() {
        let text = "[settings]\njit = false\nwork_mem = 64\nauto_explain.sample_rate = 0.5";
        let settings = Experiment::parse(text, "").unwrap().settings.0;
        let pairs: Vec<_> =
            settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(pairs, ["jit=false", "work_mem=64", "auto_explain.sample_rate=0.5"]);
    }
}
