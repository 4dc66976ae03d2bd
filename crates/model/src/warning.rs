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
        FewCores, MixedEnvironment, MixedKernel, MixedRuns, NoCheckpoint, OneBoot, RateNotReached,
        RecordsLost, SameKernel, SharedBoot, SlicedSleep, UnequalRuns, UnoptimisedBuild, Unpaired,
    }
}

pub enum Place<'e> {
    Cell(&'e Cell),
    VariantInCell(&'e str, &'e Cell),
    /// One variant, or several that are in doubt together.
    Variants(Vec<&'e str>),
    /// Of an environment.
    Fact(&'e str),
    Samples(Unit),
}

impl Warning<'_> {
    pub fn code(&self) -> String {
        match self {
            Self::Found(doubt, _) => doubt.to_string(),
            Self::Noted(notice) => notice.code().to_owned(),
        }
    }
}
