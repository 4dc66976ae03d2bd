//! Links a build's server again, with its functions in other orders.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::{Context, Result};

use super::cache::{Draft, Entry};
use crate::sys::process::{child, scratch};
use crate::sys::{interrupt, progress};

/// Where the server is linked in the source.
pub const FOLDER: &str = "src/backend";
/// In a build's prefix: the server's objects, and the command that links them.
const INPUTS: &str = "link";
const COMMAND: &str = "command.json";

/// Why a build cannot have several layouts.
#[derive(Debug)]
pub struct Unavailable(String);

impl std::fmt::Display for Unavailable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

/// Keeps what the server was linked from. `printed` is what `make` said as it did that.
pub fn keep_inputs(printed: &[String], draft: &Draft) -> Result<()> {
    let line = printed.iter().rfind(|line| line.trim_end().ends_with(" -o postgres"));
    let Some(mut words) = line.and_then(|line| shlex::split(line)) else { return Ok(()) };
    words.truncate(words.len() - 2);
    words.retain(|word| word != "ccache");
    let (from, to) = (draft.source().join(FOLDER), draft.prefix().join(INPUTS));
    fs::create_dir(&to)?;
    for (number, word) in words.iter_mut().enumerate() {
        let ending = [".o", ".a"].into_iter().find(|ending| word.ends_with(ending));
        if let Some(ending) = ending.filter(|_| from.join(&word).is_file()) {
            let name = format!("{number}{ending}");
            fs::copy(from.join(&word), to.join(&name))?;
            *word = name;
        }
    }
    Ok(fs::write(to.join(COMMAND), serde_json::to_string(&words)?)?)
}

/// The options that put the sections in the order of this number.
fn shuffling(layout: u32) -> Option<[String; 2]> {
    let linkers = [("lld", "*="), ("mold", "")];
    let (name, pattern) =
        linkers.into_iter().find(|(name, _)| which::which(format!("ld.{name}")).is_ok())?;
    Some([format!("-fuse-ld={name}"), format!("-Wl,--shuffle-sections={pattern}{layout}")])
}

/// Links those of the first `count` layouts that the build does not have yet.
pub fn provide(entry: &Entry, count: u32, name: &str) -> Result<()> {
    let server = |layout| entry.bindir().join(format!("postgres-{layout}"));
    let missing = Vec::from_iter((1..=count).filter(|&layout| !server(layout).exists()));
    if missing.is_empty() {
        return Ok(());
    }
    let inputs = entry.folder.join(INPUTS);
    let command = fs::read_to_string(inputs.join(COMMAND)).ok();
    let command = command.and_then(|json| serde_json::from_str::<Vec<String>>(&json).ok());
    let Some((compiler, arguments)) = command.as_ref().and_then(|words| words.split_first()) else {
        return Err(
            Unavailable(format!("make did not show how the server of {name} is linked")).into()
        );
    };
    let drafts = scratch::folder(entry.folder.parent().context("no folder")?)?;
    let draft = drafts.path().join("postgres");
    for layout in missing {
        progress::status(format_args!("{name}: linking layout {layout} of {count}"));
        let no_linker = || {
            Unavailable(
                "there is neither lld nor mold; install one (on Debian: apt install lld)".into(),
            )
        };
        let mut link = Command::new(compiler);
        link.args(arguments).args(shuffling(layout).ok_or_else(no_linker)?).arg("-o").arg(&draft);
        let linked = child::run(link.current_dir(&inputs).env("LC_ALL", "C"));
        interrupt::check()?;
        linked
            .map_err(|why| Unavailable(format!("linking {name} in another order failed: {why}")))?;
        fs::set_permissions(&draft, Permissions::from_mode(0o755))?;
        File::open(&draft)?.sync_all()?;
        fs::rename(&draft, server(layout))?;
    }
    Ok(())
}
