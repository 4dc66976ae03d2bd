//! A process's memory. Reading one's own allocates nothing, so it does not move what it measures.

use std::fs::File;
use std::io::Read;

/// The memory lines of `/proc/PID/status`, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    /// Resident pages that no other process shares.
    pub rss_anon: u64,
    pub swap: u64,
    /// All resident pages. This grows as a backend touches shared buffers.
    pub rss: u64,
}

impl Memory {
    /// The calling process's memory.
    pub fn own() -> Option<Self> {
        Self::read("/proc/self/status")
    }

    /// Another process's memory; `None` once it has gone.
    pub fn of(pid: i32) -> Option<Self> {
        Self::read(&format!("/proc/{pid}/status"))
    }

    /// What a leak grows: private pages, resident or not.
    pub fn private(&self) -> u64 {
        self.rss_anon + self.swap
    }

    fn read(path: &str) -> Option<Self> {
        let mut buffer = [0; 8192];
        let length = File::open(path).ok()?.read(&mut buffer).ok()?;
        Self::parse(&buffer[..length])
    }

    fn parse(status: &[u8]) -> Option<Self> {
        let field = |name: &[u8]| {
            let rest = status.split(|&b| b == b'\n').find_map(|line| line.strip_prefix(name))?;
            let kb: u64 = str::from_utf8(rest).ok()?.strip_suffix("kB")?.trim().parse().ok()?;
            kb.checked_mul(1024)
        };
        Some(Self {
            rss_anon: field(b"RssAnon:")?,
            swap: field(b"VmSwap:").unwrap_or(0),
            rss: field(b"VmRSS:")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_memory_is_anonymous_pages_plus_swap() {
        let status = b"Name:\tpg\xff\nVmRSS:\t  900 kB\nRssAnon:\t   30 kB\nVmSwap:\t    2 kB\n";
        let memory = Memory::parse(status).unwrap();
        assert_eq!((memory.private(), memory.rss), (32 * 1024, 900 * 1024));
    }

    #[test]
    fn a_zombie_has_unknown_memory_not_zero() {
        assert_eq!(Memory::parse(b"Name:\tpostgres\nState:\tZ (zombie)\n"), None);
    }
}
