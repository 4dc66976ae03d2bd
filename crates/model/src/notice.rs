//! Doubts that are noted while an experiment is gathered. Reports give them as warnings.

use serde::{Deserialize, Serialize};

words! {
    NoticeCode {
        // From a run.
        AgedData, NoMemoryLimit, NoStatements, NoTimeouts, NotRestored, OtherActivity, OutOfIds,
        PlainProbes, SetupRepeated, UnknownSetting,
        // From an import.
        Abridged, BaselineGuessed, ConnectionTime, Copies, Headings, LogThreads, OldPgbench,
        OtherProcesses, PlainRss, SampledLog, ShortRun, SkippedFiles, UnnamedTest, VariantsInferred,
        WarmUp, WarmUpDropped,
    }
}

/// The code is kept as text, since a later release may have written it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Notice {
    code: String,
    pub message: String,
}

impl Notice {
    pub fn new(code: NoticeCode, message: impl Into<String>) -> Self {
        Self { code: code.to_string(), message: message.into() }
    }

    pub fn code(&self) -> &str {
        &self.code
    }

    pub fn is(&self, code: NoticeCode) -> bool {
        self.code.parse().ok() == Some(code)
    }
}
