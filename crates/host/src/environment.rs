//! The facts about a machine that can change a benchmark.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use procfs::process::Process;

/// `None` stands for what could not be read; a facility that the kernel lacks is "none".
pub type Facts = BTreeMap<String, Option<String>>;

/// Tells one boot from another. It is no difference between variants.
pub const BOOT_ID: &str = "boot_id";
pub const STORE_BYPASS: &str = "store_bypass";
pub const INDIRECT_BRANCH: &str = "indirect_branch";
const VULNERABILITIES: &str = "/sys/devices/system/cpu/vulnerabilities";

const FILES: [(&str, &str); 9] = [
    (BOOT_ID, "/proc/sys/kernel/random/boot_id"),
    ("kernel", "/proc/sys/kernel/osrelease"),
    ("kernel_build", "/proc/sys/kernel/version"),
    ("kernel_command_line", "/proc/cmdline"),
    ("governor", "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
    ("smt", "/sys/devices/system/cpu/smt/control"),
    ("huge_pages_reserved", "/proc/sys/vm/nr_hugepages"),
    ("transparent_huge_pages", "/sys/kernel/mm/transparent_hugepage/enabled"),
    ("clock_source", "/sys/devices/system/clocksource/clocksource0/current_clocksource"),
];
const OTHERS: [&str; 9] = [
    "cpu",
    "cpu_count",
    "microcode",
    "pcid",
    "file_system",
    "io_scheduler",
    "vulnerabilities",
    STORE_BYPASS,
    INDIRECT_BRANCH,
];

/// In a list such as `always [madvise] never`, the choice is in brackets.
fn chosen(text: &str) -> &str {
    text.split_once('[')
        .and_then(|(_, rest)| rest.split_once(']'))
        .map_or(text, |(choice, _)| choice)
}

/// A way to read a machine's `/proc` and `/sys`.
pub trait Files {
    /// "none" for a file that is not there, and `None` if it cannot be read.
    fn read(&self, path: &str) -> Option<String>;
    fn list(&self, folder: &str) -> Option<Vec<String>>;
}

/// This machine.
pub struct Here;

impl Files for Here {
    fn read(&self, path: &str) -> Option<String> {
        match fs::read_to_string(path) {
            Ok(text) => Some(text),
            Err(error)
                if error.kind() == ErrorKind::NotFound && Path::new("/sys/devices").exists() =>
            {
                Some("none".into())
            }
            Err(_) => None,
        }
    }

    fn list(&self, folder: &str) -> Option<Vec<String>> {
        Some(
            fs::read_dir(folder)
                .ok()?
                .flatten()
                .map(|entry| entry.file_name().display().to_string())
                .collect(),
        )
    }
}

/// A machine that has only these files, each given by its path and its text.
#[cfg(test)]
pub(crate) struct MadeUp(pub Vec<(String, String)>);

#[cfg(test)]
impl Files for MadeUp {
    fn read(&self, path: &str) -> Option<String> {
        let file = self.0.iter().find(|file| Path::new(&file.0) == Path::new(path));
        Some(file.map_or("none".into(), |file| file.1.clone()))
    }

    fn list(&self, _: &str) -> Option<Vec<String>> {
        None
    }
}

/// The facts of a machine that cannot be seen.
pub fn unknown() -> Facts {
    FILES.iter().map(|file| file.0).chain(OTHERS).map(|name| (name.into(), None)).collect()
}

/// A machine, and the speculation control of one of its processes. Its disk stays unknown.
pub fn describe(files: &impl Files, pid: i32) -> Facts {
    let read = |path: &str| files.read(path).map(|text| text.trim().to_owned());
    let mut facts = unknown();
    for (name, path) in FILES {
        facts.insert(
            name.into(),
            read(path).map(|t| if path.starts_with("/sys") { chosen(&t).to_owned() } else { t }),
        );
    }
    facts.extend(read("/proc/cpuinfo").map(|text| processor(&text)).unwrap_or_default());
    if let Some(names) = files.list(VULNERABILITIES) {
        facts.remove("vulnerabilities");
        facts.extend(names.iter().map(|name| {
            (format!("vulnerability {name}"), read(&format!("{VULNERABILITIES}/{name}")))
        }));
    }
    if let Some(status) = read(&format!("/proc/{pid}/status")) {
        for (name, label) in [
            (STORE_BYPASS, "Speculation_Store_Bypass:"),
            (INDIRECT_BRANCH, "SpeculationIndirectBranch:"),
        ] {
            let state = status.lines().find_map(|line| line.strip_prefix(label));
            facts.insert(name.into(), Some(state.map_or("none", str::trim).to_owned()));
        }
    }
    facts
}

/// The disk under a folder of this machine.
pub fn disk(data: &Path) -> Facts {
    Facts::from([
        ("file_system".into(), file_system(data)),
        ("io_scheduler".into(), io_scheduler(data)),
    ])
}

fn processor(cpuinfo: &str) -> Facts {
    let fields = || {
        cpuinfo.lines().filter_map(|line| line.split_once(':')).map(|(k, v)| (k.trim(), v.trim()))
    };
    let field = |name| fields().find(|field| field.0 == name).map(|field| field.1.to_owned());
    let pcid = field("flags").map(|flags| flags.split(' ').any(|flag| flag == "pcid").to_string());
    Facts::from([
        ("cpu".into(), field("model name").or(field("CPU part"))),
        (
            "cpu_count".into(),
            Some(fields().filter(|field| field.0 == "processor").count().to_string()),
        ),
        ("microcode".into(), field("microcode")),
        ("pcid".into(), pcid),
    ])
}

fn file_system(data: &Path) -> Option<String> {
    let data = data.canonicalize().ok()?;
    let mounts = Process::myself().ok()?.mountinfo().ok()?;
    let holding = mounts.into_iter().filter(|mount| data.starts_with(&mount.mount_point));
    holding.max_by_key(|mount| mount.mount_point.as_os_str().len()).map(|mount| mount.fs_type)
}

fn io_scheduler(data: &Path) -> Option<String> {
    let device = fs::metadata(data).ok()?.dev();
    let (major, minor) = ((device >> 8) & 0xfff, (device & 0xff) | ((device >> 12) & 0xfff00));
    // A partition's queue is its disk's.
    let queues =
        ["", "../"].map(|up| format!("/sys/dev/block/{major}:{minor}/{up}queue/scheduler"));
    let text = queues.iter().find_map(|path| fs::read_to_string(path).ok())?;
    Some(chosen(text.trim()).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invpcid_is_not_pcid_and_what_is_missing_is_unknown() {
        let facts = processor(
            "processor\t: 0\nmodel name\t: X 1\nflags\t\t: fpu invpcid\n\nprocessor\t: 1\n",
        );
        let values: Vec<_> = facts.values().map(Option::as_deref).collect();
        assert_eq!(values, [Some("X 1"), Some("2"), None, Some("false")]);
    }

    #[test]
    fn a_list_gives_its_choice() {
        assert_eq!([chosen("always [madvise] never"), chosen("tsc")], ["madvise", "tsc"]);
    }
}
