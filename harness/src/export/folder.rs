//! The folder of `--out`.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::repeat;
use crate::load::workspace::Workspace;
use crate::plan::Plan;
use crate::plan::cell::Cell;
use crate::plan::variant::Variant;
use crate::spec::file::Experiment;
use crate::spec::reading;
use crate::store::journal::slug;
use crate::sys::error::{bad_input, refuse};
use crate::sys::{progress, secret, text};

/// Of each log, this much of the end is kept.
const LOG_BYTES: u64 = 1 << 20;

pub struct OutFolder(PathBuf);

impl OutFolder {
    /// Refuses a folder with anything in it, so that nothing is overwritten.
    pub fn create(folder: &Path) -> Result<Self> {
        let name = folder.display();
        let entries = fs::create_dir_all(folder).and_then(|()| fs::read_dir(folder));
        if entries
            .map_err(|error| bad_input!("--out: cannot use {name}: {error}"))?
            .next()
            .is_some()
        {
            refuse!("--out: {name} is not empty; name a new folder");
        }
        tempfile::tempfile_in(folder)
            .map_err(|error| bad_input!("--out: cannot write in {name}: {error}"))?;
        Ok(Self(folder.to_owned()))
    }

    /// Writes a file whose text is already free of passwords.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.0.join(name);
        let written = fs::create_dir_all(path.parent().unwrap_or(&self.0))
            .and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn copy(&self, from: &Path, name: &str) -> Result<()> {
        fs::copy(from, self.0.join(name)).map(drop).with_context(|| format!("cannot write {name}"))
    }

    /// The resolved experiment file with its scripts, and a shell script that does the same.
    pub fn keep_plan(&self, plan: &Plan) -> Result<()> {
        let mut experiment = plan.experiment.clone();
        let mut paths = Vec::new();
        for source in experiment.sources() {
            if !paths.contains(&source.path) {
                paths.push(source.path.clone());
            }
            source.path = script_name(&paths, &source.path).into();
            let text = secret::redact(&source.text);
            if text != source.text {
                progress::warn(format_args!(
                    "note: passwords are replaced by *** in the kept {}",
                    source.path.display()
                ));
            }
            if reading::reads_files(&source.text) {
                progress::warn(format_args!(
                    "note: the files that {} reads are not kept; copy them beside it",
                    source.path.display()
                ));
            }
            self.write(&source.path.to_string_lossy(), &text)?;
        }
        let mut public = serde_json::json!(experiment);
        secret::redact_json(&mut public);
        self.write(
            "experiment.toml",
            &toml::to_string(&serde_json::from_value::<Experiment>(public)?)?,
        )?;
        let script = repeat::script(plan, &|path| script_name(&paths, path))?;
        self.write("repeat.sh", &script)?;
        Ok(fs::set_permissions(self.0.join("repeat.sh"), fs::Permissions::from_mode(0o755))?)
    }

    /// What the load and the server printed during a run. Round 0 is the discarded warm-up, or a soak.
    pub fn keep_run(
        &self,
        cell: &Cell,
        round: u32,
        variant: &Variant,
        workspace: Option<&Workspace>,
        server_log: Option<PathBuf>,
    ) -> Result<()> {
        let (name, position) = (&variant.spec.name, variant.position);
        let run = format!(
            "{position}-{}/{}-{}-round{round}",
            slug(name),
            cell.number,
            slug(&cell.title())
        );
        let text = |path: &Path| {
            text::tail(&File::open(path)?, LOG_BYTES).map(|text| secret::redact(&text))
        };
        if let Some(workspace) = workspace {
            let [stdout, stderr] = ["stdout", "stderr"].map(|name| workspace.file(name));
            self.write(&format!("raw/{run}.txt"), &(text(&stderr)? + &text(&stdout)?))?;
        }
        server_log.map_or(Ok(()), |log| self.write(&format!("logs/{run}.log"), &text(&log)?))
    }
}

/// Numbered, because two scripts in different folders may share a name.
fn script_name(paths: &[PathBuf], path: &Path) -> String {
    let number = paths.iter().position(|known| known == path).unwrap_or(0) + 1;
    format!("scripts/{number}-{}", slug(&path.file_name().unwrap_or_default().to_string_lossy()))
}
