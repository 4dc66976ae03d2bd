//! Doubts that are noted while an experiment is gathered. Reports give them as warnings.

use serde::{Deserialize, Serialize};

use crate::experiment::CellId;

words! {
    NoticeCode {
        // From a run.
        AgedData, NoMemoryLimit, NoStatements, NoTimeouts, NotRestored, OtherActivity, OutOfIds,
        PlainProbes, SetupRepeated, UnknownSetting, SettingOverridden, ScriptOverrides, OwnStatistics,
        CopyDiffers, CpuQuota, IoWorkers, MixedCores, PageImages,
        OtherResult, UncheckedResult, NoProfile, NoSymbols, NoStack,
        // These make a comparison unfair, and so withhold its verdict.
        DataDiffers, PlanByChance, RestingWork,
        // From a replay.
        Conflicts, DumpAfterLog, FailsOnBaseline, FewValues, RolledBack, TypesGuessed,
        // From an import.
        Abridged, BaselineGuessed, ConnectionTime, Copies, Headings, LogThreads, OldPgbench,
        OtherProcesses, PlainRss, SampledLog, ShortRun, SkippedFiles, UnnamedTest, VariantsInferred,
        WarmUp, WarmUpDropped, RateMissed, UnfinishedRun, MixedSources,
    }
}

/// The code is kept as text, since a later release may have written it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Notice {
    code: String,
    pub message: String,
    /// Without one, it is about every cell;
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cell: Option<CellId>,
    /// and likewise about every variant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
}

impl Notice {
    pub fn new(code: NoticeCode, message: impl Into<String>) -> Self {
        Self { code: code.to_string(), message: message.into(), cell: None, variant: None }
    }

    pub fn about(self, cell: Option<CellId>, variant: &str) -> Self {
        Self { cell, variant: Some(variant.into()), ..self }
    }

    pub fn code(&self) -> &str {
        &self.code
    }

    pub fn is(&self, code: NoticeCode) -> bool {
        self.code.parse().ok() == Some(code)
    }
}
