//! The CPU quotas of cgroups. A quota is one pool for each period, which all members share, and
//! which fills up again whether or not they are frozen.

use std::path::{Path, PathBuf};

use procfs::process::MountInfo;

use crate::environment::Files;

#[derive(Debug)]
struct Limited {
    folder: PathBuf,
    cores: f64,
    /// Seconds so far: of periods in which it had work, and for which its CPUs were held back.
    active: f64,
    throttled: f64,
}

/// The cgroups with a quota that some processes are in or below, at one moment.
#[derive(Debug, Default)]
pub struct Quotas(Vec<Limited>);

/// The folders of the cgroups that may control a process's CPU time, with their visible ancestors.
fn folders(cgroups: &str, mounts: &[MountInfo]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for (controllers, path) in cgroups.lines().filter_map(|l| l.split_once(':')?.1.split_once(':'))
    {
        let has_cpu = controllers.split(',').any(|controller| controller == "cpu");
        let mounts = mounts.iter().filter(|mount| match mount.fs_type.as_str() {
            "cgroup2" => controllers.is_empty(),
            "cgroup" => has_cpu && mount.super_options.contains_key("cpu"),
            _ => false,
        });
        for mount in mounts {
            // A container's mount may begin at its own cgroup.
            let below = Path::new(path).strip_prefix(&mount.root).into_iter();
            folders.extend(below.flat_map(Path::ancestors).map(|up| mount.mount_point.join(up)));
        }
    }
    folders
}

fn limited(files: &impl Files, folder: PathBuf) -> Option<Limited> {
    let read = |file: &str| files.read(folder.join(file).to_str()?);
    let positive = |text: &str| text.trim().parse::<u64>().ok().filter(|&us| us > 0);
    let second_version = || {
        let text = read("cpu.max")?;
        let (quota, period) = text.split_once(' ')?;
        positive(quota).zip(positive(period))
    };
    let first_version =
        || Some((positive(&read("cpu.cfs_quota_us")?)?, positive(&read("cpu.cfs_period_us")?)?));
    let (quota, period) = second_version().or_else(first_version)?;
    let stat = read("cpu.stat").unwrap_or_default();
    let count = |name: &str| {
        let figure = stat.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        figure.and_then(positive).unwrap_or(0) as f64
    };
    Some(Limited {
        cores: quota as f64 / period as f64,
        active: count("nr_periods") * period as f64 / 1e6,
        throttled: count("throttled_usec") / 1e6 + count("throttled_time") / 1e9,
        folder,
    })
}

impl Quotas {
    /// Of this process, and of another if one is given.
    pub fn read(files: &impl Files, other: Option<i32>) -> Self {
        let mounts = files.read("/proc/self/mountinfo").unwrap_or_default();
        let mounts = mounts.lines().filter(|line| line.contains(" - cgroup"));
        let mounts = Vec::from_iter(mounts.flat_map(MountInfo::from_line));
        let processes = other.map(|pid| pid.to_string()).into_iter().chain(["self".into()]);
        let cgroups = processes.filter_map(|pid| files.read(&format!("/proc/{pid}/cgroup")));
        let mut all = Vec::from_iter(cgroups.flat_map(|cgroups| folders(&cgroups, &mounts)));
        all.sort();
        all.dedup();
        Self(all.into_iter().filter_map(|folder| limited(files, folder)).collect())
    }

    /// The tightest, in cores.
    pub fn cores(&self) -> Option<f64> {
        self.0.iter().map(|group| group.cores).reduce(f64::min)
    }

    /// The share of the time for which the worst hit cgroup was held back. The kernel adds up its
    /// CPUs, so this is the most that it can have been.
    pub fn throttled_since(&self, earlier: &Self) -> Option<f64> {
        let shares = self.0.iter().filter_map(|now| {
            let then = earlier.0.iter().find(|then| then.folder == now.folder)?;
            let active = Some(now.active - then.active).filter(|&seconds| seconds > 0.0)?;
            Some(((now.throttled - then.throttled) / active).clamp(0.0, 1.0))
        });
        shares.reduce(f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment::MadeUp;

    const SECOND: &str = "30 23 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";
    const FIRST: &str = "31 23 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
                         32 23 0:28 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct";

    fn quotas(mounts: &str, cgroup: &str, files: &[(&str, &str)]) -> Quotas {
        let own = [("/proc/self/mountinfo", mounts), ("/proc/self/cgroup", cgroup)];
        let files = own.iter().chain(files).map(|file| (file.0.into(), format!("{}\n", file.1)));
        Quotas::read(&MadeUp(files.collect()), Some(7))
    }

    #[test]
    fn the_tightest_quota_counts_wherever_it_is_above_the_process() {
        let mut rng = fastrand::Rng::with_seed(21);
        for _ in 0..200 {
            let limits = [(); 3].map(|()| rng.bool().then(|| rng.u32(1000..800_000)));
            let period = rng.u32(1000..1_000_000);
            let mut files = vec![("/cg/a/other/cpu.max".to_owned(), "1 1000000".to_owned())];
            for (folder, limit) in ["", "/a", "/a/b:c"].into_iter().zip(limits) {
                let or = |none: &str| limit.map_or(none.into(), |limit| limit.to_string());
                files.extend([
                    (format!("/cg{folder}/cpu.max"), format!("{} {period}", or("max"))),
                    (format!("/cg/cpu,cpuacct{folder}/cpu.cfs_quota_us"), or("-1")),
                    (format!("/cg/cpu,cpuacct{folder}/cpu.cfs_period_us"), period.to_string()),
                ]);
            }
            let files = Vec::from_iter(files.iter().map(|file| (&*file.0, &*file.1)));
            let least = limits.into_iter().flatten().min();
            let expected = least.map(|quota| f64::from(quota) / f64::from(period));
            assert_eq!(quotas(SECOND, "0::/a/b:c", &files).cores(), expected);
            let cgroup = "3:cpuset:/\n2:cpu,cpuacct:/a/b:c\n0::/";
            assert_eq!(quotas(FIRST, cgroup, &files).cores(), expected);
        }
    }

    #[test]
    fn a_containers_mount_begins_at_its_own_cgroup() {
        let mounts = "32 23 0:28 /docker/1f /cg/cpu ro - cgroup cgroup rw,cpu";
        let files = [
            ("/cg/cpu/job/cpu.cfs_quota_us", "150000"),
            ("/cg/cpu/job/cpu.cfs_period_us", "100000"),
        ];
        assert_eq!(quotas(mounts, "1:cpu:/docker/1f/job", &files).cores(), Some(1.5));
    }

    #[test]
    fn a_server_may_have_a_quota_of_its_own() {
        let files = [("/proc/7/cgroup", "0::/server"), ("/cg/server/cpu.max", "50000 100000")];
        assert_eq!(quotas(SECOND, "0::/", &files).cores(), Some(0.5));
    }

    #[test]
    fn what_cannot_be_read_is_no_quota() {
        for text in ["", "max", "0 0", "100 0", "-1 100", "x y", "1e999 1"] {
            assert_eq!(quotas(SECOND, "0::/", &[("/cg/cpu.max", text)]).cores(), None);
            assert_eq!(quotas(text, text, &[]).cores(), None);
        }
    }

    #[test]
    fn throttling_is_a_share_of_the_time_in_either_unit() {
        let at = |stat| {
            quotas(SECOND, "0::/", &[("/cg/cpu.max", "100000 100000"), ("/cg/cpu.stat", stat)])
        };
        let before = at("nr_periods 10\nnr_throttled 0");
        for stat in
            ["nr_periods 30\nthrottled_usec 500000", "nr_periods 30\nthrottled_time 500000000"]
        {
            assert_eq!(at(stat).throttled_since(&before), Some(0.25));
        }
        assert_eq!(before.throttled_since(&before), None);
    }
}
