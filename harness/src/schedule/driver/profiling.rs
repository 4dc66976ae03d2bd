//! Rounds in which stacks are sampled. They come after the last timed round, and outside the budget.

use anyhow::Result;
use benchprobe_model::notice::{Notice, NoticeCode};
use benchprobe_model::record::Record;
use benchprobe_model::verdict::Verdict;

use super::Driver;
use crate::instrument::stacks::{self, Stacks};
use crate::schedule::state::CellState;
use crate::store::queries::Past;
use crate::sys::{interrupt, progress};

const ROUNDS: u32 = 10;
const MOST_CELLS: usize = 4;
const MOST_UNNAMED: f64 = 0.1;

impl Driver<'_, '_, '_> {
    /// The cells that changed, slower ones first; or else one of the others.
    pub(super) fn profile(
        &mut self,
        cells: &mut [CellState],
        past: &Past,
        rng: &mut fastrand::Rng,
    ) -> Result<()> {
        let has = |state: &CellState, verdict| state.standings.iter().any(|s| s.verdict == verdict);
        let rank = |state: &CellState| {
            let ranked =
                [Verdict::Slower, Verdict::Faster, Verdict::Inconclusive, Verdict::Equivalent];
            ranked.iter().position(|&verdict| has(state, verdict))
        };
        let is_fit = |state: &&mut CellState| rank(state).is_some() && state.order.len() > 1;
        let mut chosen = Vec::from_iter(
            cells.iter_mut().filter(|_| self.context.plan.experiment.profile).filter(is_fit),
        );
        chosen.sort_by_key(|state| rank(state));
        chosen.truncate(
            chosen.iter().filter(|state| rank(state) < Some(2)).count().clamp(1, MOST_CELLS),
        );
        chosen.retain(|state| !past.cells[&state.cell.number].is_profiled);
        chosen.into_iter().try_for_each(|state| self.profile_cell(state, rng))
    }

    fn profile_cell(&mut self, state: &mut CellState, rng: &mut fastrand::Rng) -> Result<()> {
        let (plan, cell) = (self.context.plan, state.cell);
        let give_up = |why: &str| {
            Record::Warning(Notice::new(
                NoticeCode::NoProfile,
                format!("{} could not be profiled: {why}", cell.title()),
            ))
        };
        if state.method.lengths.cut_after.is_some() {
            return self
                .recorder
                .add(give_up("its transactions took too long to finish. Raise --duration."));
        }
        // Each has a layout of its own, and so is a sample.
        let rounds = plan
            .experiment
            .layouts
            .filter(|&layouts| layouts > 1)
            .map_or(ROUNDS, |n| n.min(ROUNDS));
        let (method, mut taken) =
            (state.method.profiling(), indexmap::IndexMap::<String, Vec<Stacks>>::new());
        for round in 1..=rounds {
            progress::status(format_args!("profiling {}: round {round} of {rounds}", cell.title()));
            state.order.rotate_left(1);
            // After the one that explains.
            let round = state.number + 1 + round;
            for run in self.play(state, &method, round, rng.u32(..))? {
                if run.measured().is_none() {
                    // A crash counts wherever it happens.
                    let runs = vec![run.record()];
                    return self.recorder.add(Record::Round {
                        cell: cell.number,
                        round,
                        timing: None,
                        runs,
                    });
                }
                match run.outcome.ok().and_then(|measured| measured.stacks) {
                    Some(Ok(stacks)) => taken.entry(run.variant).or_default().push(stacks),
                    Some(Err(why)) => {
                        return interrupt::check()
                            .and_then(|()| self.recorder.add(give_up(&format!("{why:#}"))));
                    }
                    None => return self.recorder.add(give_up("its server was not found")),
                }
            }
        }
        for (variant, rounds) in &taken {
            let profile = stacks::profile(rounds);
            if profile.functions.is_empty() {
                return self.recorder.add(give_up("perf took no sample of the server."));
            }
            self.recorder.add(Record::Profile { cell: cell.number, variant, profile: &profile })?;
            if stacks::unnamed_share(&profile) > MOST_UNNAMED {
                self.recorder.warn(NoticeCode::NoSymbols, format!(
                    "Many functions of {variant} have no names, and count together as [postgres]. Install its debug symbols (on Debian: postgresql-NN-dbgsym), or build it with --git."
                ))?;
            }
        }
        self.record_notices()
    }
}
