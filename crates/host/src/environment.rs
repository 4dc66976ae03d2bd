//! The facts about a machine that can change a benchmark.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use procfs::process::Process;

/// `None` stands for what could not be read; a facility that the kernel lacks is "none".
pub type Facts = BTreeMap<String, Option<String>>;

const FILES: [(&str, &str); 7] = [
    ("kernel", "/proc/sys/kernel/osrelease"),
    ("kernel_command_line", "/proc/cmdline"),
    ("governor", "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
    ("smt", "/sys/devices/system/cpu/smt/control"),
    ("huge_pages_reserved", "/proc/sys/vm/nr_hugepages"),
    ("transparent_huge_pages", "/sys/kernel/mm/transparent_hugepage/enabled"),
    ("clock_source", "/sys/devices/system/clocksource/clocksource0/current_clocksource"),
];
const OTHERS: [&str; 7] =
    ["cpu", "cpu_count", "microcode", "pcid", "file_system", "io_scheduler", "vulnerabilities"];

/// In a list such as `always [madvise] never`, the choice is in brackets.
fn chosen(text: &str) -> &str {
    text.split_once('[')
        .and_then(|(_, rest)| rest.split_once(']'))
        .map_or(text, |(choice, _)| choice)
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    match fs::read_to_string(path) {
        Ok(text) => Some(text.trim().to_owned()),
        Err(error) if error.kind() == ErrorKind::NotFound && Path::new("/sys/devices").exists() => {
            Some("none".into())
        }
        Err(_) => None,
    }
}

/// The facts of a machine that cannot be seen.
pub fn unknown() -> Facts {
    FILES.iter().map(|file| file.0).chain(OTHERS).map(|name| (name.into(), None)).collect()
}

/// This machine, and the disk under `data`.
pub fn describe(data: Option<&Path>) -> Facts {
    let mut facts = unknown();
    for (name, path) in FILES {
        let text = read(path);
        facts.insert(
            name.into(),
            text.map(|t| if path.starts_with("/sys") { chosen(&t).to_owned() } else { t }),
        );
    }
    facts.extend(read("/proc/cpuinfo").map(|text| processor(&text)).unwrap_or_default());
    if let Ok(entries) = fs::read_dir("/sys/devices/system/cpu/vulnerabilities") {
        facts.remove("vulnerabilities");
        let name = |entry: &fs::DirEntry| format!("vulnerability {}", entry.file_name().display());
        facts.extend(entries.flatten().map(|entry| (name(&entry), read(entry.path()))));
    }
    facts.insert("file_system".into(), data.and_then(file_system));
    facts.insert("io_scheduler".into(), data.and_then(io_scheduler));
    facts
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
