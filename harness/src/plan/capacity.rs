//! What a plan takes from the machine: its cores, and the pgbench scales that the sizes "buffers",
//! "ram" and "disk" come to for all variants.

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::variant::{Site, Variant};
use crate::spec::dataset::SCALE_BYTES;
use crate::spec::file::Experiment;
use crate::spec::keywords::Fit;
use crate::spec::units::{Scale, Size};
use crate::sys::error::refuse;
use crate::sys::process::placement;
use crate::sys::progress::bytes;

const DEFAULT_SHARED_BUFFERS: u64 = 128 << 20;
/// A memory limit asks for little data. Where it cannot be had, no more than this is loaded.
const LITTLE: u64 = 1 << 30;

const REMOTE_MEMORY: &str = include_str!("../../sql/memory.sql");

/// What a plan took from the machine. An experiment keeps these when it is continued, although
/// another boot may have other cores or memory.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Capacity {
    pub cores: u32,
    /// The most, where a workload names no number.
    pub threads: u32,
    /// For "buffers", "ram" and "disk": the scale, or why there is none.
    scales: IndexMap<String, Result<u32, String>>,
    /// The experiment's, if it can be had for every variant.
    pub memory_limit: Option<Size>,
}

impl Capacity {
    /// `pairs` is whether a round has a run of each of several variants.
    pub fn take(
        experiment: &Experiment,
        variants: &[Variant],
        pairs: bool,
        memory_limit: Option<Size>,
    ) -> Result<Self> {
        let (mut scales, mut memories) = (IndexMap::new(), None);
        for scale in experiment.workloads.iter().flat_map(|workload| &workload.scale.0) {
            if let &Scale::Fitting(fit) = scale {
                let known = memories
                    .take()
                    .map_or_else(|| Memories::of(experiment, variants, memory_limit), Ok)?;
                scales.insert(fit.to_string(), memories.insert(known).scale(fit)?);
            }
        }
        let cores = placement::usable_cores();
        let threads =
            experiment.cores.unwrap_or(if pairs { placement::working_cores() } else { cores });
        Ok(Self { cores, threads, scales, memory_limit })
    }

    /// The scale, or else why that size is out of reach.
    pub fn scale(&self, fit: Fit) -> Result<u32, String> {
        self.scales.get(&fit.to_string()).cloned().unwrap_or(Err("it was not planned".into()))
    }
}

/// The memory of each variant, in bytes.
struct Memories {
    buffers: Vec<u64>,
    /// `None` if some variant's is unknown.
    ram: Option<Vec<u64>>,
    lacks_limit: bool,
}

impl Memories {
    /// `limit` is the memory limit that is in force.
    fn of(experiment: &Experiment, variants: &[Variant], limit: Option<Size>) -> Result<Self> {
        let (mut buffers, mut ram) = (Vec::new(), Vec::new());
        for variant in variants {
            let (own, seen) = match &variant.site {
                Site::Build(_) => (
                    variant.bytes_of("shared_buffers", 8192).unwrap_or(DEFAULT_SHARED_BUFFERS),
                    limit.map(|limit| limit.0).or_else(benchprobe_host::machine::memory_total),
                ),
                Site::Remote(endpoint) => endpoint
                    .connect()
                    .and_then(|connection| connection.value(REMOTE_MEMORY, &[]))
                    .with_context(|| format!("cannot ask {} for its memory", variant.spec.name))?,
            };
            buffers.push(own);
            ram.push(variant.spec.memory.map(|memory| memory.0).or(seen));
        }
        let lacks_limit = experiment.memory_limit.is_some() && limit.is_none();
        Ok(Self { buffers, ram: ram.into_iter().collect(), lacks_limit })
    }

    fn scale(&self, fit: Fit) -> Result<Result<u32, String>> {
        let extremes = |all: &[u64]| {
            all.iter().fold((u64::MAX, 0), |(least, most), &n| (least.min(n), most.max(n)))
        };
        let (least_buffers, most_buffers) = extremes(&self.buffers);
        let data = match (fit, self.ram.as_deref().map(extremes)) {
            (Fit::Buffers, _) if self.lacks_limit => least_buffers.min(LITTLE / 4) / 2,
            (Fit::Buffers, _) => least_buffers / 2,
            // Data is cached twice, so the kernel has only what shared buffers leave.
            (Fit::Ram, Some((least, _))) => (most_buffers * if self.lacks_limit { 2 } else { 4 })
                .min(least.saturating_sub(most_buffers) / 3 * 2),
            (Fit::Disk, Some((_, most))) => 2 * most,
            _ if self.lacks_limit => {
                return Ok(Err(
                    "the server's memory is unknown; give the variant the key memory".into()
                ));
            }
            _ => refuse!(
                "scale = \"{fit}\" needs the server's memory; give the variant a key such as memory = \"16GB\", or give a number"
            ),
        };
        Ok(if fit == Fit::Ram && data < most_buffers / 2 * 3 {
            Err("shared_buffers leaves too little memory for data that is beyond it".into())
        } else if fit == Fit::Buffers && least_buffers < SCALE_BYTES {
            Err("shared_buffers is smaller than pgbench's smallest tables".into())
        } else if self.lacks_limit && data > LITTLE {
            Err(format!(
                "memory cannot be limited here, so it takes {} of data; use --full",
                bytes(data)
            ))
        } else {
            Ok((data / SCALE_BYTES).clamp(1, 1_000_000) as u32)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_lies_where_its_name_says_for_every_variant() {
        let mut rng = fastrand::Rng::with_seed(10);
        for _ in 0..1000 {
            let ram = vec![rng.u64(256..1 << 20) << 20, rng.u64(256..1 << 20) << 20];
            let buffers: Vec<_> = ram.iter().map(|ram| ram / rng.u64(2..8)).collect();
            let memories =
                Memories { buffers: buffers.clone(), ram: Some(ram.clone()), lacks_limit: false };
            let data =
                |fit| memories.scale(fit).unwrap().map(|scale| u64::from(scale) * SCALE_BYTES);
            for (&buffers, &ram) in buffers.iter().zip(&ram) {
                assert!(data(Fit::Buffers).unwrap() < buffers);
                assert!(
                    data(Fit::Ram).ok().is_none_or(|data| buffers < data && data + buffers < ram)
                );
                assert!(data(Fit::Disk).unwrap() > ram);
            }
        }
    }

    #[test]
    fn without_the_limit_that_was_asked_for_nothing_large_is_loaded() {
        let memories =
            Memories { buffers: vec![128 << 20], ram: Some(vec![16 << 30]), lacks_limit: true };
        let scales =
            [Fit::Buffers, Fit::Ram, Fit::Disk].map(|fit| memories.scale(fit).unwrap().ok());
        assert_eq!(scales, [Some(4), Some(17), None]);
    }
}
