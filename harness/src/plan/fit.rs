//! Turns the sizes "buffers", "ram" and "disk" into one pgbench scale for all variants.

use anyhow::{Context, Result};

use super::{Planned, Site};
use crate::spec::dataset::SCALE_BYTES;
use crate::spec::file::{Experiment, Fit};
use crate::spec::units::Size;
use crate::sys::error::refuse;
use crate::sys::progress::bytes;

const DEFAULT_SHARED_BUFFERS: u64 = 128 << 20;
/// A memory limit asks for little data. Where it cannot be had, no more than this is loaded.
const LITTLE: u64 = 1 << 30;
/// effective_cache_size is usually three quarters of the memory, if anyone has set it.
const REMOTE_MEMORY: &str = "
    SELECT json_build_array(pg_size_bytes(current_setting('shared_buffers')),
        CASE WHEN source <> 'default' THEN pg_size_bytes(current_setting(name)) / 3 * 4 END)
    FROM pg_settings WHERE name = 'effective_cache_size'";

/// The memory of each variant, in bytes.
pub struct Memories {
    buffers: Vec<u64>,
    /// `None` if some variant's is unknown.
    ram: Option<Vec<u64>>,
    lacks_limit: bool,
}

impl Memories {
    /// `limit` is the memory limit that is in force.
    pub fn of(experiment: &Experiment, variants: &[Planned], limit: Option<Size>) -> Result<Self> {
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

    /// The scale, or else why that size is out of reach.
    pub fn scale(&self, fit: Fit) -> Result<Result<u32, String>> {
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
