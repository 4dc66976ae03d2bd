//! How a report ends: what it would take to finish, and the command for that.

use benchprobe_model::bisection::Course;
use benchprobe_model::experiment::{Experiment, Status, Unit};
use benchprobe_model::judged::{Comparison, Judged};
use benchprobe_model::resume;
use benchprobe_model::verdict::{Until, Verdict};

use crate::numbers::count;

pub struct Needs {
    pub sentence: String,
    pub command: Option<String>,
}

pub fn of(judged: &Judged) -> Option<Needs> {
    let e = judged.experiment;
    if let Some(all) = judged.bisection.as_ref().filter(|_| e.outcome != Status::Failed) {
        return of_bisection(e, &all.course);
    }
    if e.unit != Unit::Round {
        let open = judged.comparisons.iter().filter(|c| c.verdict == Verdict::Inconclusive).count();
        let sentence = format!("more {}s, for {}", e.unit, count(open, "inconclusive comparison"));
        return (open > 0).then_some(Needs { sentence, command: None });
    }
    let outlook = judged.outlook.as_ref()?;
    let (budget, unit) = rounded_up(outlook.seconds);
    let extent = if outlook.may_need_more { "at least" } else { "about" };
    let time = format!("{extent} {budget} {unit} in all, counting the time spent so far");
    let is_enough =
        e.until() == Until::Decided && judged.counted().all(Comparison::is_wholly_cleared);
    let other_way = match is_enough && e.status == Status::Done {
        true => " If it is enough that nothing is slower, use --until cleared.",
        false => "",
    };
    Some(match outlook.round_limit {
        Some(limit) => Needs {
            sentence: format!(
                "more than its limit of {}. Repeat it with a higher --rounds.{other_way}",
                count(limit, "round")
            ),
            command: None,
        },
        None => Needs {
            sentence: format!("{time}.{other_way}"),
            command: Some(resume(e, Some(format!("{budget}{unit}")))),
        },
    })
}

/// A budget in which each step that is open gets three times what it has had.
fn of_bisection(e: &Experiment, course: &Course) -> Option<Needs> {
    if e.status != Status::Done {
        return Some(Needs {
            sentence: "its remaining steps.".into(),
            command: Some(resume(e, None)),
        });
    }
    let shares = course.wishes.iter().map(|wish| 3.0 * wish.allowed_seconds / wish.share);
    let planned = e.plan["budget"].as_str().and_then(|text| humantime::parse_duration(text).ok());
    let least = planned.unwrap_or_default().as_secs_f64().max(2.0 * course.spent_seconds);
    let (budget, unit) = rounded_up(shares.reduce(f64::max)?.max(least));
    Some(Needs {
        sentence: "more time for what is open. Each step gets only a share of the budget.".into(),
        command: Some(resume(e, Some(format!("{budget}{unit}")))),
    })
}

fn resume(e: &Experiment, budget: Option<String>) -> String {
    resume::command(&e.id, budget.as_deref(), e.command.as_deref().unwrap_or_default())
}

/// A time that `--budget` takes, and never less than `seconds`.
fn rounded_up(seconds: f64) -> (f64, &'static str) {
    const MOST_HOURS: f64 = 28.0 * 24.0;
    let in_steps = |value: f64, step: f64| (value / step).ceil().max(1.0) * step;
    match seconds {
        ..=120.0 => (in_steps(seconds, 5.0), "s"),
        ..=1800.0 => (in_steps(seconds / 60.0, 1.0), "min"),
        ..=18000.0 => (in_steps(seconds / 60.0, 10.0), "min"),
        _ => (in_steps(seconds / 3600.0, 1.0).min(MOST_HOURS), "h"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_budget_is_rounded_up() {
        let expected = [(5.0, "s"), (105.0, "s"), (3.0, "min"), (40.0, "min"), (6.0, "h")];
        assert_eq!([0.0, 100.1, 121.0, 1801.0, 18001.0].map(super::rounded_up), expected);
    }
}
