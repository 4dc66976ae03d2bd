//! The folder of `--out`.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexMap;

use super::included::{self, Tree};
use super::repeat;
use crate::load::workspace::Workspace;
use crate::plan::Plan;
use crate::plan::cell::Cell;
use crate::plan::variant::Variant;
use crate::spec::file::Experiment;
use crate::spec::source::Source;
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
        experiment.forget_builds();
        let mut kept = IndexMap::new();
        for source in experiment.sources() {
            if !kept.contains_key(&source.path) {
                let mut setups = plan.variants.iter().flat_map(|variant| &variant.setups);
                let tree = setups.find(|setup| setup.source == *source).map(Tree::of);
                kept.insert(source.path.clone(), self.keep_script(kept.len() + 1, source, tree)?);
            }
            source.path = kept[&source.path].clone();
        }
        let mut public = serde_json::json!(experiment);
        secret::redact_json(&mut public);
        self.write(
            "experiment.toml",
            &toml::to_string(&serde_json::from_value::<Experiment>(public)?)?,
        )?;
        let script = repeat::script(plan, &|path| kept[path].display().to_string())?;
        self.write("repeat.sh", &script)?;
        Ok(fs::set_permissions(self.0.join("repeat.sh"), fs::Permissions::from_mode(0o755))?)
    }

    /// Returns the copy's path. It is numbered, because two scripts in different folders may share a
    /// name. A setup file that reads others gets a folder, in which they lie as they did.
    fn keep_script(&self, number: usize, source: &Source, tree: Option<Tree>) -> Result<PathBuf> {
        let name = slug(&source.path.file_name().unwrap_or_default().to_string_lossy());
        let mut path = PathBuf::from(format!("scripts/{number}-{name}"));
        let mut redacted = Vec::new();
        if let Some(tree) = tree.as_ref().filter(|tree| !tree.files.is_empty()) {
            let folder = PathBuf::from(format!("scripts/{number}"));
            path = folder.join(&tree.setup);
            for (from, to) in &tree.files {
                let had_password = included::copy(from, &self.0.join(&folder).join(to))
                    .with_context(|| format!("cannot keep {}", from.display()))?;
                redacted.extend(had_password.then(|| folder.join(to)));
            }
        }
        let text = secret::redact(&source.text);
        redacted.extend((text != source.text).then(|| path.clone()));
        for file in redacted.iter().map(|file| file.display()) {
            progress::warn(format_args!("note: passwords are replaced by *** in the kept {file}"));
        }
        if tree.is_some_and(|tree| !tree.is_whole) {
            progress::warn(format_args!(
                "note: not all that {} reads is kept: no program, and no file that is over 256 MB or named by a variable or an absolute path",
                path.display()
            ));
        }
        self.write(&path.to_string_lossy(), &text).map(|()| path)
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
