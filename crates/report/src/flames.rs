//! Lays out a differential flame graph, which `page.html` draws.

use std::collections::HashMap;

use benchprobe_model::profile::{Frame, Profile, Profiled};
use serde::Serialize;

use crate::numbers::microseconds;
use crate::table::one_line;

/// In percent of the whole.
const LEAST_WIDTH: f64 = 0.15;
const MOST_DEPTH: usize = 200;

#[derive(Serialize)]
pub struct Graph {
    title: String,
    /// The variant whose times give the widths.
    widths_of: String,
    rows: usize,
    boxes: Vec<Drawn>,
}

#[derive(Debug, Serialize)]
struct Drawn {
    /// These two are in percent.
    left: f64,
    width: f64,
    /// From the top.
    row: usize,
    name: String,
    times: String,
    /// The change in its own time, from -4 to 4.
    heat: i32,
}

/// A frame with the number of its path, which is the same in both profiles.
struct Placed<'p> {
    frame: &'p Frame,
    path: usize,
    start: f64,
    own: f64,
}

/// Each path is known by its caller's path and its function.
type Paths<'p> = HashMap<(Option<usize>, &'p str), usize>;

fn place<'p>(profile: &'p Profile, paths: &mut Paths<'p>) -> (Vec<Placed<'p>>, f64) {
    let (mut placed, mut callers, mut total) = (Vec::<Placed>::new(), Vec::<usize>::new(), 0.0);
    for frame @ Frame(depth, name, time) in &profile.frames {
        if *depth > callers.len().min(MOST_DEPTH) {
            continue;
        }
        callers.truncate(*depth);
        let (above, start) = match callers.last().map(|&caller| &mut placed[caller]) {
            Some(caller) => {
                let taken = caller.frame.2 - caller.own;
                caller.own -= time;
                (Some(caller.path), caller.start + taken)
            }
            None => (None, total),
        };
        total += if above.is_none() { *time } else { 0.0 };
        let next = paths.len();
        callers.push(placed.len());
        placed.push(Placed {
            frame,
            path: *paths.entry((above, name)).or_insert(next),
            start,
            own: *time,
        });
    }
    (placed, total)
}

/// The widths are those of the side that takes longer, so that a function that has gone still shows.
pub fn graph(profiled: &Profiled, title: String, names: [&str; 2]) -> Graph {
    let mut paths = Paths::new();
    let sides = profiled.profiles.map(|profile| place(profile, &mut paths));
    let mut times = vec![[(0.0, 0.0); 2]; paths.len()];
    for (side, (placed, _)) in sides.iter().enumerate() {
        placed.iter().for_each(|p| times[p.path][side] = (p.frame.2, p.own));
    }
    let wider = usize::from(sides[1].1 >= sides[0].1);
    let (placed, total) = &sides[wider];
    let shown = Vec::from_iter(placed.iter().filter(|p| 100.0 * p.frame.2 / total >= LEAST_WIDTH));
    let change = |p: &Placed| times[p.path][1].1 - times[p.path][0].1;
    // Where nothing has changed, the largest noise must not look hot.
    let hottest = shown.iter().map(|p| change(p).abs()).fold(0.02 * total, f64::max);
    let rows = shown.iter().map(|p| p.frame.0 + 1).max().unwrap_or(0);
    let percent = |time: f64| (1e4 * time / total).round() / 100.0;
    let drawn = |p: &&Placed| Drawn {
        left: percent(p.start),
        width: percent(p.frame.2),
        row: rows - 1 - p.frame.0,
        name: one_line(&p.frame.1),
        times: times[p.path].map(|(whole, _)| microseconds(whole)).join(" to "),
        heat: (4.0 * change(p) / hottest).round() as i32,
    };
    let widths_of = one_line(names[wider]);
    Graph { title: one_line(&title), widths_of, rows, boxes: shown.iter().map(drawn).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_function_that_changed_is_hot_and_it_sits_on_its_caller() {
        let profile = |frames: &[(usize, &str, f64)]| Profile {
            functions: Vec::new(),
            frames: frames.iter().map(|&(depth, name, us)| Frame(depth, name.into(), us)).collect(),
        };
        let short = profile(&[(0, "main", 8.0), (1, "a", 4.0), (1, "b", 3.0), (9, "damaged", 1.0)]);
        let long = profile(&[(0, "main", 10.0), (1, "a", 4.0), (1, "b", 5.0), (2, "a", 2.0)]);
        for (profiles, heat) in [([&short, &long], 4), ([&long, &short], -4)] {
            let profiled = Profiled {
                cell: None,
                names: ["", ""],
                profiles,
                rounds: 0,
                functions: Vec::new(),
            };
            let boxes = graph(&profiled, String::new(), profiled.names).boxes;
            assert_eq!(
                Vec::from_iter(boxes.iter().map(|b| (b.left, b.width, b.row, b.heat))),
                [(0.0, 100.0, 2, 0), (0.0, 40.0, 1, 0), (40.0, 50.0, 1, 0), (40.0, 20.0, 0, heat)]
            );
        }
    }
}
