//! How one variant's run ended.

use anyhow::Result;
use benchprobe_model::record::{self, FailedMetrics};

use crate::instrument::measured::Measured;

pub struct Run {
    pub variant: String,
    pub outcome: Result<Measured, Failed>,
}

pub struct Failed {
    pub message: String,
    pub errors: u64,
    pub was_starved: bool,
    /// On a server that is not ours, a lost connection need not be the variant's doing.
    pub is_lost: bool,
}

impl Run {
    pub fn measured(&self) -> Option<&Measured> {
        self.outcome.as_ref().ok()
    }

    pub fn is_cut_short(&self) -> bool {
        self.measured().is_some_and(Measured::is_cut_short)
    }

    pub fn record(&self) -> record::Run<'_> {
        let variant = &self.variant;
        match &self.outcome {
            Ok(measured) => record::Run::Ok { variant, figures: &measured.figures },
            &Err(Failed { ref message, errors, is_lost, .. }) => {
                record::Run::Failed { variant, message, errors, metrics: FailedMetrics { is_lost } }
            }
        }
    }
}
