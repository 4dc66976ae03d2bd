//! Runs a bisection: takes the steps that the store asks for, for as long as the budget lasts.

pub mod series;
mod step;
mod summary;

use anyhow::Result;
use benchprobe_model::bisection::{Course, Purpose, Question, Wish};
use benchprobe_model::experiment::Status;
use benchprobe_model::record::Record;

use crate::plan::Plan;
use crate::plan::build::Options;
use crate::store::home::Home;
use crate::store::recorder::Recorder;
use crate::sys::error::{self, BadInput};
use crate::sys::interrupt;
use crate::{build, schedule};
pub use series::Bisection;

/// No step is given less, unless the whole budget has less left.
const LEAST_SECONDS: f64 = 30.0;

impl Bisection {
    /// The plan of its first step, which shows up what is wrong with all. It builds nothing.
    pub fn first_plan(&self, home: &Home) -> Result<Plan> {
        let ends = Question {
            before: 0,
            after: self.series.candidates.len() - 1,
            purpose: Purpose::Confirm,
        };
        let mut experiment = step::experiment(self, ends)?;
        experiment.name = self.experiment.name.clone();
        build::pretend(&mut experiment, home)?;
        step::plan(experiment, Options { allow_writes: self.allow_writes, ..Options::default() })
    }
}

/// Takes steps until none is wished for. Once there is one, a failure is part of the record and no error.
pub fn execute(
    bisection: &Bisection,
    home: &Home,
    recorder: &mut Recorder,
    command: &str,
) -> Result<()> {
    let budget = bisection.experiment.budget.0.as_secs_f64();
    let mut take_steps = || -> Result<()> {
        while let Some((wish, allowed)) = choose(&recorder.store.course(recorder.id())?, budget) {
            let step = step::take(bisection, &wish, allowed, home, recorder)?;
            recorder.add(Record::BisectionStep { step: &step })?;
        }
        Ok(())
    };
    let outcome = take_steps();
    let (status, message) = match &outcome {
        Ok(()) => (Status::Done, None),
        Err(_) if interrupt::happened() => (Status::Interrupted, None),
        Err(error) => (Status::Failed, Some(error::describe(error))),
    };
    interrupt::despite(|| recorder.add(Record::Status { status, message }))?;
    if interrupt::happened() {
        schedule::say_how_to_resume(recorder.id(), command);
    }
    interrupt::check()?;
    outcome.or_else(|error| if error.is::<BadInput>() { Err(error) } else { Ok(()) })
}

/// The first wish that can be given clearly more time than it has had, with all the time that it may take.
fn choose(course: &Course, budget: f64) -> Option<(Wish, f64)> {
    let left = budget - course.spent_seconds;
    let allowed = |wish: &Wish| (wish.share * budget).max(LEAST_SECONDS).min(wish.seconds + left);
    let mut all = course.wishes.iter().map(|wish| (*wish, allowed(wish)));
    all.find(|(wish, allowed)| *allowed > 1.2 * wish.allowed_seconds && left > budget / 50.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_gets_its_share_once_and_more_only_from_a_larger_budget() {
        let allowed = |had: f64, spent_seconds, budget| {
            let question = Question { before: 0, after: 1, purpose: Purpose::Rest };
            let (share, margin, confidence, most_rounds) = (0.1, 0.02, 0.95, None);
            let wish = Wish {
                question,
                share,
                allowed_seconds: had,
                seconds: had,
                margin,
                confidence,
                most_rounds,
            };
            choose(&Course { spent_seconds, wishes: vec![wish] }, budget)
                .map(|(_, allowed)| allowed)
        };
        assert_eq!(allowed(0.0, 100.0, 900.0), Some(90.0));
        assert_eq!(allowed(90.0, 190.0, 900.0), None);
        assert_eq!(allowed(90.0, 190.0, 2000.0), Some(200.0));
        assert_eq!(allowed(0.0, 860.0, 900.0), Some(40.0));
        assert_eq!(allowed(0.0, 899.0, 900.0), None);
    }
}
