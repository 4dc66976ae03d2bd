//! Finds who allocated what a backend never gave back, with jemalloc's heap profiler.

use std::collections::BTreeMap;
use std::path::Path;

use benchprobe_model::soak::LeakStack;

use super::symbols::{Place, Symbols};

pub const LIBRARY: &str = "libjemalloc.so.2";
/// The leak is sampled about this many times.
const SAMPLES: f64 = 300.0;
/// Of the expected bytes; less could be anyone's. The second holds if start-up cannot be taken off.
const LEAST_SHARES: [f64; 2] = [1.0 / 3.0, 2.0 / 3.0];
const MOST_FRAMES: usize = 24;
/// Files that allocate for others.
const ALLOCATORS: [&str; 4] = ["libjemalloc", "libc.so", "libc-", "libstdc++"];
/// Functions that get blocks for memory contexts.
const CONTEXTS: [&str; 7] =
    ["AllocSet", "Generation", "Slab", "Bump", "MemoryContext", "palloc", "repalloc"];

/// The bytes that each stack held when the process ended. Stacks begin at the innermost call.
#[derive(Default)]
pub struct Heap(BTreeMap<Vec<Place>, f64>);

/// The value of `MALLOC_CONF` with which each process leaves a dump in `folder` as it ends.
pub fn options(folder: &Path, expected_bytes: f64) -> String {
    let spacing = (expected_bytes / SAMPLES).log2().clamp(10.0, 19.0) as u32;
    format!(
        "prof:true,prof_final:true,lg_prof_sample:{spacing},prof_prefix:{}/heap",
        folder.display()
    )
}

/// The addresses of each stack in a dump, with the bytes that its samples stand for.
fn samples(dump: &str) -> Vec<(Vec<u64>, f64)> {
    let spacing =
        dump.lines().next().and_then(|line| line.strip_prefix("heap_v2/")?.parse::<f64>().ok());
    let sample = |(stack, counts): (&str, &str)| {
        let addresses = stack.strip_prefix("@ ")?.split(' ');
        let addresses =
            addresses.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let mut counts =
            counts.trim().strip_prefix("t*: ")?.split([':', ' ']).flat_map(str::parse::<f64>);
        let (objects, bytes) = (counts.next()?, counts.next().filter(|&bytes| bytes > 0.0)?);
        // An allocation is sampled with this chance.
        Some((addresses.collect(), bytes / -(-bytes / objects / spacing?).exp_m1()))
    };
    dump.lines().zip(dump.lines().skip(1)).filter_map(sample).collect()
}

impl Heap {
    /// Of the process that held most, which is the soak's backend. Memory contexts are left out.
    pub fn read(folder: &Path) -> Option<Self> {
        let (mut symbols, files) = (Symbols::default(), std::fs::read_dir(folder).ok()?.flatten());
        let dumps = files.filter_map(|file| {
            Some(String::from_utf8_lossy(&std::fs::read(file.path()).ok()?).into_owned())
        });
        let heaps = dumps.map(|dump| {
            symbols.map(dump.split_once("MAPPED_LIBRARIES:").unwrap_or_default().1);
            let mut heap = Self::default();
            for (addresses, bytes) in samples(&dump) {
                heap.add(addresses.into_iter().filter_map(|address| symbols.place(address)), bytes);
            }
            heap
        });
        heaps.max_by(|a, b| a.0.values().sum::<f64>().total_cmp(&b.0.values().sum()))
    }

    fn add(&mut self, stack: impl Iterator<Item = Place>, bytes: f64) {
        let is_allocator =
            |place: &Place| ALLOCATORS.iter().any(|name| place.file.starts_with(name));
        let stack = Vec::from_iter(stack.skip_while(is_allocator));
        let mut first = stack.iter().take(3).flat_map(|place| &place.function);
        // A server without symbols does not name the functions that get those blocks.
        let is_known =
            |place: &Place| place.function.is_some() || !place.file.starts_with("postgres");
        if stack.first().is_some_and(is_known)
            && !first.any(|name| CONTEXTS.iter().any(|start| name.starts_with(start)))
        {
            *self.0.entry(stack).or_default() += bytes;
        }
    }

    /// Who allocated what this holds beyond `earlier`, if that is near enough to the bytes expected.
    pub fn culprit(mut self, earlier: Option<Self>, expected_bytes: f64) -> Option<LeakStack> {
        let (least, earlier) =
            (LEAST_SHARES[usize::from(earlier.is_none())], earlier.unwrap_or_default());
        earlier.0.into_iter().for_each(|(stack, bytes)| *self.0.entry(stack).or_default() -= bytes);
        let mut files = BTreeMap::<&str, f64>::new();
        self.0.iter().for_each(|(stack, bytes)| *files.entry(&stack[0].file).or_default() += bytes);
        let (&library, &bytes) = files.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        let (stack, _) = self
            .0
            .iter()
            .filter(|(stack, _)| stack[0].file == library)
            .max_by(|a, b| a.1.total_cmp(b.1))?;
        let mut functions = Vec::from_iter(
            stack.iter().map(|place| place.function.clone().unwrap_or(format!("[{}]", place.file))),
        );
        functions.dedup();
        functions.truncate(MOST_FRAMES);
        let grown: f64 = files.values().map(|bytes| bytes.max(0.0)).sum();
        (expected_bytes > 0.0 && bytes >= least * expected_bytes).then(|| LeakStack {
            library: library.into(),
            share: bytes / grown,
            functions,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heap(stacks: &[(&str, f64)]) -> Heap {
        let place = |frame: &str| {
            let (file, function) = frame.split_once(':').unwrap();
            Place { file: file.into(), function: Some(function.into()) }
        };
        let mut heap = Heap::default();
        stacks.iter().for_each(|(stack, bytes)| heap.add(stack.split(' ').map(place), *bytes));
        heap
    }

    #[test]
    fn a_small_allocation_stands_for_many_and_a_large_one_for_itself() {
        let dump = "heap_v2/1024\n  t*: 3: 9 [0: 0]\n@ 0x10 0x2f\n  t*: 2: 16 [0: 0]\n  t0: 2: 16 [0: 0]\n\
            @ 0x30\n  t*: 1: 1000000 [0: 0]\n@ 0x40\n  t*: 0: 0 [0: 0]\n";
        let rounded =
            Vec::from_iter(samples(dump).into_iter().map(|(stack, bytes)| (stack, bytes.round())));
        assert_eq!(rounded, [(vec![0x10, 0x2f], 2056.0), (vec![0x30], 1e6)]);
    }

    #[test]
    fn only_what_grows_outside_memory_contexts_is_blamed_and_only_if_it_is_enough() {
        let culprit = |expected| {
            let once = ("big.so:start", 900.0);
            let leak =
                ("libjemalloc.so.2:malloc libc.so.6:strdup xml.so:parse postgres:main", 100.0);
            heap(&[once, leak, ("postgres:AllocSetAlloc", 500.0)])
                .culprit(Some(heap(&[once])), expected)
        };
        let functions = vec!["parse".into(), "main".into()];
        assert_eq!(
            culprit(120.0),
            Some(LeakStack { library: "xml.so".into(), share: 1.0, functions })
        );
        assert_eq!(culprit(600.0), None);
    }
}
