//! A run of initdb that is under way.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::sys::interrupt;
use crate::sys::process::child::Job;

/// It usually takes under a second.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Initdb(Job);

impl Initdb {
    pub fn start(command: &mut Command) -> Result<Self> {
        Job::start(command, Stdio::null(), None).map(Self).context("initdb failed")
    }

    pub fn finish(mut self) -> Result<()> {
        self.0.finish(None).map(drop).context("initdb failed")
    }
}

impl Drop for Initdb {
    /// If it were killed, the server that it runs would leave its shared memory until the next boot.
    fn drop(&mut self) {
        _ = interrupt::despite(|| self.0.wait(PATIENCE));
    }
}
