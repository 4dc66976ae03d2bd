//! When an experiment's cells stop, as its file has it. A later command may have changed that.

use std::path::Path;

use anyhow::Result;
use benchprobe_model::verdict::Until;
use serde::Deserialize;

use super::journal;

pub fn recorded(path: &Path) -> Result<Until> {
    #[derive(Deserialize)]
    struct Line {
        until: Option<Until>,
        plan: Option<Box<Line>>,
    }

    let mut latest = Until::default();
    journal::read(path, |line| {
        if let Ok(Line { until, plan }) = serde_json::from_str(line) {
            latest = until.or(plan.and_then(|plan| plan.until)).unwrap_or(latest);
        }
        Ok(())
    })?;
    Ok(latest)
}
