//! The note on the functions whose time changed.

use benchprobe_model::judged::Judged;
use benchprobe_model::profile::{FunctionChange, Profiled};

use crate::note::{Label, Note};
use crate::numbers::{count, microseconds};
use crate::table::{Room, one_line};
use crate::titles::Titles;

/// The baseline's and the variant's, as people read them.
pub fn names<'j>(judged: &'j Judged, profiled: &Profiled<'j>) -> [&'j str; 2] {
    let series = judged.bisection.as_ref().map(|bisection| &bisection.series);
    profiled.names.map(|name| {
        let label =
            series.and_then(|s| Some(s.label(s.candidates.iter().position(|c| c.name == name)?)));
        label.unwrap_or(name)
    })
}

/// Who is compared with whom, and where.
pub fn title(judged: &Judged, titles: &Titles, profiled: &Profiled) -> String {
    let [base, other] = names(judged, profiled);
    let cell = profiled.cell.filter(|_| judged.experiment.cells.len() > 1);
    format!(
        "{other} against {base}{}",
        cell.map_or(String::new(), |c| format!(" in {}", titles.title(c)))
    )
}

fn signed(us: f64) -> String {
    format!("{}{}", if us > 0.0 { "+" } else { "" }, microseconds(us))
}

pub fn notes(judged: &Judged, titles: &Titles, room: Room) -> Vec<Note> {
    let figures = |f: &FunctionChange| {
        let (low, high) = f.bounds?;
        Some(format!("{} [{}, {}]", signed(f.change_us), signed(low), signed(high)))
    };
    let note = |profiled: &Profiled| {
        let proven = profiled.functions.iter().filter(|f| f.is_proven());
        let shown = proven.take(if room == Room::Narrow { 5 } else { 20 });
        let shown = Vec::from_iter(shown.filter_map(|f| Some((figures(f)?, one_line(f.function)))));
        let width = shown.iter().map(|(figures, _)| figures.len()).max().unwrap_or(0);
        let (title, rounds) =
            (title(judged, titles, profiled), count(profiled.rounds, "more round"));
        Note {
            label: Label::Profile,
            body: match shown.is_empty() {
                true => {
                    format!("{title}: in {rounds}, no function's time changed beyond its noise")
                }
                false => format!("{title}: each function's own time a transaction, from {rounds}"),
            },
            block: shown
                .iter()
                .map(|(figures, name)| format!("{figures:width$}  {name}"))
                .collect(),
        }
    };
    judged.profiled.iter().map(note).collect()
}
