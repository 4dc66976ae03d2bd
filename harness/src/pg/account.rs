//! The user that servers run as. PostgreSQL refuses to run as root.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nix::unistd::{Uid, User};

use super::connection::without_libpq_environment;
use crate::sys::error::refuse;

/// Not `postgres`, which owns the machine's real clusters.
const DEFAULT_USER: &str = "nobody";

/// `None` when that is the harness's own user.
#[derive(Clone)]
pub struct Account(Option<User>);

impl Account {
    pub fn for_servers() -> Result<Self> {
        if !Uid::effective().is_root() {
            return Ok(Self(None));
        }
        let name = std::env::var("BENCHPROBE_USER").unwrap_or_else(|_| DEFAULT_USER.into());
        match User::from_name(&name)? {
            Some(user) if !user.uid.is_root() => Ok(Self(Some(user))),
            _ => refuse!(
                "servers cannot run as \"{name}\"; set BENCHPROBE_USER to an unprivileged user"
            ),
        }
    }

    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("this user", |user| &user.name)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        without_libpq_environment(&mut command);
        // A backtrace would be pasted into the DETAIL of the extension's errors.
        command.current_dir("/").env("LC_ALL", "C").env_remove("RUST_BACKTRACE");
        if let Some(user) = &self.0 {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }

    /// Whether the account can run this program, or enter this folder.
    pub fn can_reach(&self, path: &Path) -> bool {
        self.0.is_none()
            || self.command("test").arg("-x").arg(path).status().is_ok_and(|s| s.success())
    }

    /// Makes a folder that only this account can enter.
    pub fn make_folder(&self, path: &Path) -> Result<()> {
        fs::create_dir(path).with_context(|| format!("cannot make {}", path.display()))?;
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
        if let Some(user) = &self.0 {
            chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
        }
        Ok(())
    }
}
