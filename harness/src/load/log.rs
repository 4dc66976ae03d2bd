//! Follows pgbench's per-transaction logs as they are written.
//!
//! What has been read is punched out of the file, so the disk stays flat. A pipe would do that too,
//! but would stall the load whenever the harness fell behind.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use benchprobe_formats::pgbench_log::{self, Transaction};
use nix::fcntl::{FallocateFlags, fallocate};

const CHUNK: usize = 1 << 18;
const PUNCH_BYTES: i64 = 1 << 18;

struct Log {
    path: PathBuf,
    file: Option<File>,
    /// The start of a line whose end is not written yet.
    partial: Vec<u8>,
    read: i64,
    punched: i64,
}

pub struct Logs {
    logs: Vec<Log>,
    buffer: Vec<u8>,
}

impl Logs {
    /// `first` is the file of thread 0; the others add `.N` to it.
    pub fn new(first: &str, threads: u32) -> Self {
        let path =
            |thread| if thread == 0 { first.into() } else { format!("{first}.{thread}").into() };
        let log = |thread| Log {
            path: path(thread),
            file: None,
            partial: Vec::new(),
            read: 0,
            punched: 0,
        };
        Self { logs: (0..threads).map(log).collect(), buffer: vec![0; CHUNK] }
    }

    pub fn exist(&self) -> bool {
        self.logs[0].path.exists()
    }

    /// Gives `take` each transaction that was written since the last call. What is not read by
    /// `deadline` waits for the next.
    pub fn drain(
        &mut self,
        mut take: impl FnMut(Transaction),
        deadline: Option<Instant>,
    ) -> Result<()> {
        let has_time = || deadline.is_none_or(|deadline| Instant::now() < deadline);
        for log in &mut self.logs {
            while has_time() && log.read_chunk(&mut self.buffer, &mut take)? {}
        }
        Ok(())
    }
}

impl Log {
    /// Returns whether there may be more.
    fn read_chunk(
        &mut self,
        buffer: &mut [u8],
        take: &mut impl FnMut(Transaction),
    ) -> Result<bool> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => match File::options().read(true).write(true).open(&self.path) {
                Ok(file) => closed.insert(file),
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
                Err(error) => return Err(error).context("cannot read pgbench's log"),
            },
        };
        let kept = self.partial.len();
        buffer[..kept].copy_from_slice(&self.partial);
        let length = file.read(&mut buffer[kept..])?;
        self.read += length as i64;
        let text = &buffer[..kept + length];
        let whole = text.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        for line in text[..whole].split_inclusive(|&byte| byte == b'\n') {
            take(
                pgbench_log::parse_line(line)
                    .context("pgbench's log is damaged; is the disk full?")?,
            );
        }
        self.partial.clear();
        self.partial.extend(&text[whole..]);
        if self.read - self.punched >= PUNCH_BYTES {
            let flags = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
            // Where a file system cannot, the log only lasts until the end of the run.
            self.punched = self.read / PUNCH_BYTES * PUNCH_BYTES;
            _ = fallocate(&*file, flags, 0, self.punched);
        }
        Ok(length > 0 && text.len() == buffer.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn lines_cut_anywhere_are_each_read_once() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log.1");
        let mut logs = Logs::new(path.to_str().unwrap(), 2);
        let text: String = (0..60_000).map(|n| format!("0 {n} 7 0 1700000000 {n}\n")).collect();
        let mut file = File::create(&path).unwrap();
        let (mut rng, mut rest, mut seen) =
            (fastrand::Rng::with_seed(6), text.as_bytes(), Vec::new());
        while !rest.is_empty() {
            let (piece, later) = rest.split_at(rng.usize(1..400_000).min(rest.len()));
            file.write_all(piece).unwrap();
            let deadline = (rng.bool() && !later.is_empty()).then(Instant::now);
            logs.drain(|transaction| seen.push(transaction.ended_us % 1_000_000), deadline)
                .unwrap();
            rest = later;
        }
        assert!(seen.into_iter().eq(0..60_000));
    }
}
