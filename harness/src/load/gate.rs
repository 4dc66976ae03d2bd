//! Holds a load's clients between transactions, where they have no lock and no statement in flight.
//!
//! Each client has a thread of its own, which writes a line to its log as each transaction ends. That
//! log is a terminal, so the C library sends every line at once, and while the terminal's output is
//! suspended every thread comes to wait in `write`. The lines are copied to an ordinary file.

use std::fs::{self, File};
use std::io::{Cursor, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::fcntl::OFlag;
use nix::libc;
use nix::pty::{self, PtyMaster};
use nix::sys::termios::{self, FlowArg, SetArg};
use nix::unistd::{geteuid, symlinkat};

use super::log::Logs;

/// No line has it.
const END: u8 = 0;
/// Waking for each line would take time from the load.
const COPY_INTERVAL: Duration = Duration::from_millis(2);

pub struct Gate {
    terminal: File,
    /// What the load is to write to.
    pub path: PathBuf,
    copy: PathBuf,
    copier: Option<JoinHandle<std::io::Result<()>>>,
}

fn open_master() -> nix::Result<PtyMaster> {
    let master = pty::posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
    pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).map(|()| master)
}

/// Whether this machine has terminals to give, and shows where a child's threads wait.
pub fn is_available() -> bool {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let may_look = match scope.trim() {
        "" | "0" | "1" => true,
        "2" => geteuid().is_root(),
        _ => false,
    };
    may_look && fs::read("/proc/self/syscall").is_ok() && open_master().is_ok()
}

/// The copy appears with its first line.
fn copy(mut master: PtyMaster, to: &Path) -> std::io::Result<()> {
    let mut buffer = [0; 4096];
    let mut length = master.read(&mut buffer)?;
    let mut file = File::create(to)?;
    loop {
        match &buffer[..length] {
            [] => return Ok(()),
            [lines @ .., END] => return file.write_all(lines),
            lines => file.write_all(lines)?,
        }
        if length < buffer.len() / 2 {
            std::thread::sleep(COPY_INTERVAL);
        }
        length = master.read(&mut buffer)?;
    }
}

impl Gate {
    /// It is open at first.
    pub fn new(copy_to: PathBuf) -> Result<Self> {
        let master = open_master().context("cannot open a terminal; use --schedule blocks")?;
        let path = PathBuf::from(pty::ptsname_r(&master)?);
        let terminal = File::options().write(true).custom_flags(libc::O_NOCTTY).open(&path)?;
        let mut modes = termios::tcgetattr(&terminal)?;
        termios::cfmakeraw(&mut modes);
        termios::tcsetattr(&terminal, SetArg::TCSANOW, &modes)?;
        let to = copy_to.clone();
        let copier = std::thread::Builder::new().spawn(move || copy(master, &to))?;
        Ok(Self { terminal, path, copy: copy_to, copier: Some(copier) })
    }

    /// What has passed it.
    pub fn logs(&self) -> Logs {
        Logs::new(&self.copy.to_string_lossy(), 1)
    }

    /// Leads the logs of a pgbench with the prefix `folder/log` here. Their names hold its pid, so
    /// only the child itself can make them in time.
    pub fn take_logs(&self, command: &mut Command, folder: &Path, threads: u32) -> Result<()> {
        let (terminal, folder) = (self.path.clone(), File::open(folder)?);
        let link = move || {
            for thread in 0..threads {
                let mut name = Cursor::new([0; 32]);
                write!(name, "log.{}", std::process::id())?;
                if thread > 0 {
                    write!(name, ".{thread}")?;
                }
                symlinkat(&terminal, &folder, &name.get_ref()[..name.position() as usize])?;
            }
            Ok(())
        };
        // SAFETY: it allocates nothing, and getpid and symlinkat are safe between fork and exec.
        unsafe { command.pre_exec(link) };
        Ok(())
    }

    pub fn open(&self) {
        // It fails only once the copier has, which `finish` reports.
        _ = termios::tcflow(&self.terminal, FlowArg::TCOON);
    }

    pub fn close(&self) {
        _ = termios::tcflow(&self.terminal, FlowArg::TCOOFF);
    }

    /// Once the load has ended: waits until the copy is whole.
    pub fn finish(&mut self) -> Result<()> {
        let Some(copier) = self.copier.take() else { return Ok(()) };
        self.open();
        _ = self.terminal.write_all(&[END]);
        let copied = copier.join().map_err(|_| anyhow!("the copy of the load's log broke off"))?;
        copied.context("cannot keep the load's log")
    }
}

/// Whether each thread of a process waits at the gate, or for another thread. A wrong yes costs only
/// precision, since that thread's client goes on as far as the gate.
pub fn have_all_arrived(pid: i32) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut calls = threads.flat_map(|thread| fs::read_to_string(thread.path().join("syscall")));
    calls.all(|call| {
        let number = call.split(' ').next().and_then(|number| number.parse().ok());
        matches!(number, Some(libc::SYS_write | libc::SYS_writev | libc::SYS_futex))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::interrupt;

    #[test]
    fn a_writer_waits_while_it_is_closed_and_no_line_is_lost() {
        if !is_available() {
            return;
        }
        let folder = tempfile::tempdir().unwrap();
        let mut gate = Gate::new(folder.path().join("copy")).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", "exec seq 20000 >log.$$.1"]).current_dir(folder.path());
        gate.take_logs(&mut shell, folder.path(), 2).unwrap();
        gate.close();
        let mut writer = shell.spawn().unwrap();
        let arrived = || Ok(have_all_arrived(writer.id() as i32).then_some(()));
        interrupt::poll(Duration::from_secs(60), arrived).unwrap().unwrap();
        assert!(writer.try_wait().unwrap().is_none() && !folder.path().join("copy").exists());
        gate.open();
        assert!(writer.wait().unwrap().success());
        gate.finish().unwrap();
        let lines: String = (1..=20000).map(|n| format!("{n}\n")).collect();
        assert_eq!(fs::read_to_string(folder.path().join("copy")).unwrap(), lines);
    }
}
