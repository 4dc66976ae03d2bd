//! Which CPUs are alike, and which are threads of one core.

use crate::environment::Files;

/// A CPU below this share of the best one's capacity or clock is of a slower kind. Cores of one
/// kind differ by a few percent in their highest clock.
const ALIKE: f64 = 0.85;

/// The CPUs that a process may use, in the order in which they are given to a measurement.
#[derive(Debug)]
pub struct Topology {
    order: Vec<usize>,
    slow: Vec<usize>,
    working: usize,
}

/// The CPUs of a list such as `0-3,8`.
fn parse(list: &str) -> Option<Vec<usize>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<u16>().ok()?..=last.parse().ok()?)
    };
    let ranges = list.trim().split(',').map(range).collect::<Option<Vec<_>>>()?;
    Some(ranges.into_iter().flatten().map(usize::from).collect())
}

/// CPUs as `taskset -c` takes them, such as `0-3,8`.
pub fn list(cpus: &[usize]) -> String {
    let mut cpus = cpus.to_vec();
    cpus.sort();
    let ranges = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    Vec::from_iter(ranges).join(",")
}

fn of_cpu(files: &impl Files, cpu: usize, file: &str) -> Option<String> {
    files.read(&format!("/sys/devices/system/cpu/cpu{cpu}/{file}"))
}

fn number(files: &impl Files, cpu: usize, file: &str) -> Option<u64> {
    of_cpu(files, cpu, file)?.trim().parse().ok()
}

/// Intel names its efficiency cores, Arm gives each core a capacity, and AMD's differ in their clock.
fn slow_ones(files: &impl Files, allowed: &[usize]) -> Vec<usize> {
    let atoms = files.read("/sys/devices/cpu_atom/cpus").and_then(|list| parse(&list));
    let named =
        atoms.map(|atoms| Vec::from_iter(atoms.into_iter().filter(|a| allowed.contains(a))));
    let below_best = |file| {
        let figures = allowed.iter().map(|&cpu| Some((cpu, number(files, cpu, file)? as f64)));
        let figures = figures.collect::<Option<Vec<_>>>()?;
        let best = figures.iter().map(|cpu| cpu.1).fold(0.0, f64::max);
        Some(figures.into_iter().filter(|cpu| cpu.1 < ALIKE * best).map(|cpu| cpu.0).collect())
    };
    let measured = ["cpu_capacity", "cpufreq/cpuinfo_max_freq"].into_iter().filter_map(below_best);
    let mut ways = named.into_iter().chain(measured);
    ways.find(|slow| (1..allowed.len()).contains(&slow.len())).unwrap_or_default()
}

impl Topology {
    /// `allowed` is ascending. CPUs of which sysfs says nothing are taken to be alike and separate.
    pub fn read(files: &impl Files, allowed: &[usize]) -> Self {
        let slow = slow_ones(files, allowed);
        let threads = |cpu: usize| {
            let list = of_cpu(files, cpu, "topology/thread_siblings_list");
            let mut threads = list.and_then(|list| parse(&list)).unwrap_or(vec![cpu]);
            threads.retain(|thread| allowed.contains(thread));
            threads
        };
        // The first core takes most interrupts. Slow cores, where there are any, are spare enough.
        let first = allowed.first().map_or(Vec::new(), |&cpu| threads(cpu));
        let spare = if slow.is_empty() { &first } else { &slow };
        let mut order = allowed.to_vec();
        order.sort_by_cached_key(|cpu| {
            let thread = threads(*cpu).iter().filter(|&other| other > cpu).count();
            let package = number(files, *cpu, "topology/physical_package_id");
            (spare.contains(cpu), thread, first.contains(cpu), std::cmp::Reverse((package, *cpu)))
        });
        Self { working: allowed.len().saturating_sub(spare.len()).max(1), order, slow }
    }

    /// The best so many: fast before slow, and a thread of each core before a second of any.
    pub fn best(&self, count: usize) -> &[usize] {
        &self.order[..count.min(self.order.len())]
    }

    /// How many are of the fastest kind, and leave a whole core to everything else.
    pub fn working(&self) -> usize {
        self.working
    }

    /// Those of the best so many that are slower than the rest.
    pub fn slow_among(&self, count: usize) -> Vec<usize> {
        self.best(count).iter().copied().filter(|cpu| self.slow.contains(cpu)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment::MadeUp;

    fn each(cpus: usize, file: &str, text: impl Fn(usize) -> String) -> Vec<(String, String)> {
        let path = |cpu| format!("/sys/devices/system/cpu/cpu{cpu}/{file}");
        (0..cpus).map(|cpu| (path(cpu), text(cpu) + "\n")).collect()
    }

    fn siblings(cpus: usize, of: impl Fn(usize) -> Vec<usize>) -> Vec<(String, String)> {
        each(cpus, "topology/thread_siblings_list", |cpu| list(&of(cpu)))
    }

    fn read(files: Vec<(String, String)>, allowed: &str) -> Topology {
        Topology::read(&MadeUp(files), &parse(allowed).unwrap())
    }

    fn working(topology: &Topology) -> String {
        list(topology.best(topology.working()))
    }

    /// Four cores of two threads, and then four efficiency cores.
    fn intel_hybrid() -> Vec<(String, String)> {
        let mut files = siblings(12, |n| if n < 8 { vec![n & !1, n | 1] } else { vec![n] });
        files.push(("/sys/devices/cpu_atom/cpus".into(), "8-11\n".into()));
        files
    }

    #[test]
    fn efficiency_cores_come_last_and_are_the_spare_ones() {
        let topology = read(intel_hybrid(), "0-11");
        assert_eq!((topology.best(5), working(&topology)), (&[7, 5, 3, 1, 6][..], "0-7".into()));
        assert_eq!((topology.slow_among(8), topology.slow_among(10)), (vec![], vec![11, 10]));
    }

    #[test]
    fn efficiency_cores_alone_are_of_one_kind() {
        let topology = read(intel_hybrid(), "8-11");
        assert_eq!((working(&topology), topology.slow_among(4)), ("9-11".into(), vec![]));
    }

    #[test]
    fn a_capacity_or_a_clock_tells_kinds_apart_but_a_favoured_core_is_no_kind() {
        for (file, figures, expected) in [
            ("cpu_capacity", [1024, 1024, 446, 446], "0-1"),
            ("cpu_capacity", [446, 446, 1024, 1024], "2-3"),
            ("cpufreq/cpuinfo_max_freq", [5100000, 3300000, 5100000, 3300000], "0,2"),
            ("cpufreq/cpuinfo_max_freq", [5000000, 5300000, 5000000, 5000000], "1-3"),
        ] {
            let topology = read(each(4, file, |cpu| figures[cpu].to_string()), "0-3");
            assert_eq!(working(&topology), expected, "{file} {figures:?}");
        }
    }

    #[test]
    fn the_spare_core_is_spare_with_all_its_threads_however_they_are_numbered() {
        let apart = read(siblings(8, |n| vec![n % 4, n % 4 + 4]), "0-7");
        assert_eq!((apart.best(3), working(&apart)), (&[7, 6, 5][..], "1-3,5-7".into()));
        let adjacent = read(siblings(8, |n| vec![n & !1, n | 1]), "0-7");
        assert_eq!((adjacent.best(3), working(&adjacent)), (&[7, 5, 3][..], "2-7".into()));
        assert_eq!(working(&read(siblings(2, |_| vec![0, 1]), "0-1")), "1");
    }

    #[test]
    fn one_package_is_filled_before_the_next() {
        let files = each(8, "topology/physical_package_id", |cpu| (cpu % 2).to_string());
        assert_eq!(read(files, "0-7").best(4), [7, 5, 3, 1]);
    }

    #[test]
    fn without_sysfs_the_last_are_taken() {
        assert_eq!(working(&read(vec![], "2-5")), "3-5");
        assert_eq!(working(&read(each(1, "cpu_capacity", |_| "?".into()), "0")), "0");
    }

    #[test]
    fn any_allowed_cpus_are_each_given_once_and_the_working_ones_are_of_one_kind() {
        let mut rng = fastrand::Rng::with_seed(24);
        for _ in 0..500 {
            let surely = rng.usize(..12);
            let allowed = Vec::from_iter((0..12).filter(|&cpu| cpu == surely || rng.bool()));
            assert_eq!(parse(&list(&allowed)).as_ref(), Some(&allowed));
            let topology = read(intel_hybrid(), &list(&allowed));
            assert_eq!(list(topology.best(99)), list(&allowed));
            let working = topology.best(topology.working());
            assert!(working.iter().all(|&cpu| (cpu < 8) == (allowed[0] < 8)), "{allowed:?}");
        }
    }
}
