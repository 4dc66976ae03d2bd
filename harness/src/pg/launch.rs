//! What a variant puts around its server: environment, wrapper and speculation control.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use benchprobe_host::environment::{INDIRECT_BRANCH, STORE_BYPASS};
use benchprobe_model::experiment::Environment;
use indexmap::IndexMap;
use nix::libc::{self, c_ulong};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::account::Account;

// From <linux/prctl.h>.
const PR_SET_SPECULATION_CTRL: i32 = 53;
const PR_SPEC_ENABLE: c_ulong = 2;
const PR_SPEC_DISABLE: c_ulong = 4;

#[derive(Default)]
pub struct Launch {
    pub env: IndexMap<String, String>,
    pub wrapper: Vec<String>,
    pub mitigations: Mitigations,
    /// The major version of a server that must not connect to anything.
    pub sealed: Option<u32>,
    /// Which link order of the server runs.
    pub layout: Option<u32>,
    /// Its processes write something as they exit, which an immediate shutdown would cut off.
    pub writes_at_exit: bool,
}

/// One kind of speculation: its number for prctl, its name in an environment, and what a process's
/// status says when it alone is mitigated, and when it is not.
type Control = (c_ulong, &'static str, [&'static str; 2]);

/// `None` leaves it as the kernel has it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mitigations {
    pub store_bypass: Option<bool>,
    pub indirect_branch: Option<bool>,
}

impl Mitigations {
    pub fn is_empty(&self) -> bool {
        self.store_bypass.or(self.indirect_branch).is_none()
    }

    fn asked(self) -> impl Iterator<Item = (Control, bool)> {
        let store_bypass = (0, STORE_BYPASS, ["thread mitigated", "thread vulnerable"]);
        let indirect_branch = (1, INDIRECT_BRANCH, ["conditional disabled", "conditional enabled"]);
        [(store_bypass, self.store_bypass), (indirect_branch, self.indirect_branch)]
            .into_iter()
            .filter_map(|(control, on)| Some((control, on?)))
    }

    /// Why a server with this environment is not under these mitigations by its own choice.
    pub fn unmet(self, environment: &Environment) -> Option<String> {
        self.asked().find_map(|((_, name, states), on)| {
            let state = environment.get(name).and_then(Value::as_str).unwrap_or("unknown");
            (state != states[usize::from(!on)]).then(|| {
                format!(
                    "this kernel offers no control of {name} for one process (it is \"{state}\")"
                )
            })
        })
    }
}

impl Launch {
    pub fn command(&self, account: &Account, program: &Path) -> Command {
        let mut words = self.wrapper.iter().map(Path::new).chain([program]);
        let mut command = account.command(words.next().unwrap_or(program));
        command.args(words).envs(&self.env);
        for ((number, ..), on) in self.mitigations.asked() {
            let state = if on { PR_SPEC_DISABLE } else { PR_SPEC_ENABLE };
            // SAFETY: prctl is safe between fork and exec. Whether it worked is read from a backend.
            unsafe {
                command.pre_exec(move || {
                    libc::prctl(PR_SET_SPECULATION_CTRL, number, state, 0 as c_ulong, 0 as c_ulong);
                    Ok(())
                })
            };
        }
        self.sealed.into_iter().for_each(|major| super::seal::apply(&mut command, major));
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_processs_own_mitigation_counts() {
        let asked = Mitigations { store_bypass: Some(true), indirect_branch: None };
        let unmet = |state: &str| asked.unmet(&[(STORE_BYPASS.into(), state.into())].into());
        assert_eq!(unmet("thread mitigated"), None);
        for state in
            ["thread vulnerable", "thread force mitigated", "globally mitigated", "not vulnerable"]
        {
            assert!(unmet(state).unwrap().contains(state));
        }
    }
}
