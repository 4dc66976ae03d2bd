//! Whether two variants gave the same answers.

use std::collections::HashMap;

use benchprobe_model::experiment::{Cell, CellId, Experiment, Variant};
use benchprobe_model::judged::Reason;
use benchprobe_model::replay::StatementError;
use benchprobe_model::verdict::Answers;

/// What one variant returned in each cell.
struct Side<'e> {
    digests: HashMap<CellId, &'e str>,
    errors: HashMap<CellId, &'e StatementError>,
}

/// The baseline's and one variant's.
pub struct Results<'e>([Side<'e>; 2]);

impl<'e> Results<'e> {
    pub fn of(e: &'e Experiment, base: &Variant, other: &Variant) -> Self {
        Self([base, other].map(|variant| {
            let answers = e.answers.iter().filter(|answer| answer.variant == variant.name);
            let errors = e.replay.iter().flat_map(|replay| &replay.errors);
            let errors = errors.filter(|error| error.variant == variant.name);
            Side {
                digests: answers.map(|answer| (answer.cell, answer.digest.as_str())).collect(),
                errors: errors.rev().map(|error| (error.cell, error)).collect(),
            }
        }))
    }

    /// An error in place of the baseline's rows is another answer too. The reason says why the
    /// speeds cannot be compared.
    pub fn in_cell(&self, cell: &Cell) -> (Answers, Option<Reason<'e>>) {
        let [before, after] = self.0.each_ref().map(|side| side.errors.get(&cell.cell).copied());
        if let Some(StatementError { variant, sqlstate, message, .. }) = after.or(before) {
            let result = if before.is_none() { Answers::Differs } else { Answers::Unchecked };
            return (result, Some(Reason::StatementFails { variant, sqlstate, message }));
        }
        match self.0.each_ref().map(|side| side.digests.get(&cell.cell).copied()) {
            [Some(baseline_digest), Some(digest)] if baseline_digest != digest => {
                (Answers::Differs, Some(Reason::ResultsDiffer { baseline_digest, digest }))
            }
            [Some(_), Some(_)] => (Answers::Same, None),
            _ => (Answers::Unchecked, None),
        }
    }
}
