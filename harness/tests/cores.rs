//! What the machine does to a comparison: its CPUs, a quota on them, and a fresh start's WAL.

mod support;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use support::{Ran, Sandbox, column};

const TWO: &str = "
    causes = false
    rounds = 1
    [[variant]]
    name = 'a'
    [[variant]]
    name = 'b'";

fn warns(report: &Value, code: &str) -> bool {
    column(&report["warnings"], "code").contains(&code.into())
}

/// A cgroup with half a core. Its processes are one level down, as in a container's pod.
struct HalfCore(PathBuf);

impl HalfCore {
    /// `None` without the right to make one.
    fn new() -> Option<Self> {
        let first = Path::new("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").exists();
        let (root, file, quota) = match first {
            true => ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "50000"),
            false => ("/sys/fs/cgroup", "cpu.max", "50000 100000"),
        };
        // Leaving a cgroup of version 2 would also leave its other limits.
        fs::read_to_string("/proc/self/cgroup").ok().filter(|own| first || own == "0::/\n")?;
        let group = Self(Path::new(root).join(format!("bp-test-{}", std::process::id())));
        fs::create_dir_all(group.0.join("inner")).ok()?;
        fs::metadata(group.0.join(file)).and_then(|_| fs::write(group.0.join(file), quota)).ok()?;
        Some(group)
    }

    fn run(&self, sandbox: &Sandbox, line: &str) -> Ran {
        let own = sandbox.command(line);
        let mut sh = std::process::Command::new("sh");
        sh.args(["-c", r#"echo $$ >"$0" && exec "$@""#]).arg(self.0.join("inner/cgroup.procs"));
        sh.arg(own.get_program()).args(own.get_args()).current_dir(sandbox.path(""));
        sh.env("BENCHPROBE_HOME", sandbox.path("home")).output().unwrap().into()
    }
}

impl Drop for HalfCore {
    fn drop(&mut self) {
        // The janitor outlives the command by a moment.
        for _ in 0..500 {
            _ = fs::remove_dir(self.0.join("inner"));
            if fs::remove_dir(&self.0).is_ok() || !self.0.exists() {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }
}

#[test]
fn under_a_quota_variants_do_not_share_periods_unless_asked_to_and_then_with_a_warning() {
    let Some(group) = HalfCore::new() else { return eprintln!("skipped: no cgroup can be made") };
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "SELECT 1;");
    sandbox.write("e.toml", format!("{TWO}\n[[workload]]\nscript = 's.sql'\nduration = '300ms'"));
    let report = group.run(&sandbox, "run e.toml --format json").json();
    assert_eq!(report["cells"][0]["schedule"], "blocks");
    assert_eq!(report["cells"][0]["schedule_reason"], "a CPU quota does not keep to slices");
    let report = group.run(&sandbox, "run e.toml --format json --schedule sliced").json();
    assert!(report["cells"][0]["cores"] == 1 && warns(&report, "cpu_quota"), "{report}");
}

/// The logger is a helper that every release has, and that a script can keep busy.
#[test]
fn busy_helpers_get_cores_and_the_report_names_the_cpus() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "DO $$BEGIN RAISE LOG '%', repeat('x', 20000); END$$;");
    let settings = "settings = { logging_collector = true }\nschedule = 'sliced'";
    let workload = "[[workload]]\nscript = 's.sql'\nduration = '200ms'";
    sandbox.write("e.toml", format!("{settings}{TWO}\n{workload}"));
    let cores = std::thread::available_parallelism().unwrap().get();
    let report = sandbox.run("run e.toml --format json").json();
    assert!(report["cells"][0]["cores"].as_u64() >= Some(cores as u64), "{report}");
    assert!(!warns(&report, "io_workers"));

    let text = sandbox.run("run e.toml --cores 1").stdout;
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(text.contains("on 1 core, CPU "), "{text}");
    assert!(cores == 1 || text.contains("had no core of their own"), "{text}");
}

#[test]
fn images_that_favour_a_variant_are_reported_when_the_warm_up_is_too_short_for_them() {
    let sandbox = Sandbox::new();
    let off = "settings = { full_page_writes = false }";
    let workload = "[[workload]]\nbuiltin = 'simple-update'\nscale = 1\niterations = 50";
    sandbox.write("e.toml", format!("{TWO}\n{off}\n{workload}"));
    let text = sandbox.run("run e.toml").stdout;
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(text.contains("The variants differ in their WAL"), "{text}");
    assert!(text.contains("PostgreSQL 13") || text.contains("warm-up included"), "{text}");
}
