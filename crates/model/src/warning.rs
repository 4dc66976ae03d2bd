//! Reasons to doubt an experiment.

use crate::experiment::{Cell, Unit};
use crate::notice::Notice;

pub enum Warning<'e> {
    /// The rules found it in the data, in these places.
    Found(Doubt, Vec<Place<'e>>),
    Noted(&'e Notice),
}

words! {
    /// Reports give them in this order.
    Doubt {
        AssertBuild, BaselineOrder, ClientSaturated, ControlDiffers, CpuDisagrees, CpuSteal, ExtraBoots,
        FewCores, FewLayouts, MayBeLayout, MixedEnvironment, MixedKernel, MixedRuns, NoCheckpoint, OneBoot,
        RateNotReached, RecordsLost, SameKernel, SharedBoot, SlicedSleep, UnequalRuns, UnoptimisedBuild,
        Unpaired, UnsteadyRun,
    }
}

pub enum Place<'e> {
    Cell(&'e Cell),
    /// A variant in a cell, and what its runs differ in.
    Unlike(&'e str, &'e Cell, Unlikeness<'e>),
    /// A run whose tps was the second of `tps` between these `seconds`, and else the first.
    Slump {
        variant: &'e str,
        cell: &'e Cell,
        tps: [f64; 2],
        seconds: [f64; 2],
    },
    /// One variant, or several that are in doubt together.
    Variants(Vec<&'e str>),
    /// Of an environment.
    Fact(&'e str),
    Samples(Unit),
}

/// Each with two of the values.
pub enum Unlikeness<'e> {
    Version([&'e str; 2]),
    Program([&'e str; 2]),
    Tps([f64; 2]),
}

impl Warning<'_> {
    pub fn code(&self) -> String {
        match self {
            Self::Found(doubt, _) => doubt.to_string(),
            Self::Noted(notice) => notice.code().to_owned(),
        }
    }
}
