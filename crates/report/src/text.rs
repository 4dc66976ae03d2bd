//! The report for a terminal, within 72 columns.

use benchprobe_model::judged::Judged;
use regex_lite::Regex;
use textwrap::{Options, WordSplitter};

use crate::note::{Label, Note};
use crate::table::{COLUMNS, Room, Table, cut, one_line, width};
use crate::titles::Titles;
use crate::{headline, needs, notes, replay, scope, tables};

pub fn report(judged: &Judged) -> Vec<String> {
    let (titles, headline) = (Titles::of(judged.experiment), headline::of(judged));
    let mut lines = wrap(&format!("{}  ", headline.word), &headline.sentence);
    let whole_mix = replay::whole_mix(judged);
    lines.extend(scope::lines(judged).into_iter().filter(|_| whole_mix.is_none()));
    for each in tables::all(judged, &titles, Room::Narrow) {
        lines.push(String::new());
        lines.extend(table(&each));
    }
    lines.push(String::new());
    if let Some(whole_mix) = whole_mix {
        lines.extend(wrap("Whole mix  ", &whole_mix));
        lines.extend(scope::lines(judged).into_iter().chain([String::new()]));
    }
    lines.extend(notes::all(judged, &titles, Room::Narrow).iter().flat_map(note));
    lines.extend(judged.experiment.command.iter().flat_map(|line| command("Repeat", line)));
    if let Some(needs) = needs::of(judged) {
        lines.extend(note(&Note::new(Label::Needs, needs.sentence)));
        lines.extend(needs.command.iter().flat_map(|line| command("Resume", line)));
    }
    lines
}

/// A paragraph whose later lines are indented as far as `lead`.
fn wrap(lead: &str, body: &str) -> Vec<String> {
    let indent = " ".repeat(lead.len());
    let options = Options::new(COLUMNS).initial_indent(lead).subsequent_indent(&indent);
    let options = options.break_words(false).word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(one_line(body).trim_matches(' '), options)
        .into_iter()
        .filter(|line| !line.is_empty())
        .map(String::from)
        .collect()
}

pub(crate) fn note(Note { label, body, block }: &Note) -> Vec<String> {
    let mut lines = wrap(&format!("{:9}", format!("{label:?}")), body);
    lines.extend(block.iter().map(|line| cut(&format!("{:9}{line}", ""), COLUMNS)));
    lines
}

pub(crate) fn table(table: &Table) -> Vec<String> {
    let mut lines = Vec::from_iter(table.title.iter().flat_map(|title| wrap("", title)));
    let grid = table.grid(str::to_owned, (0, 2));
    let mut grid = grid.lines().map(|line| line.trim_end().to_owned());
    lines.extend(grid.next());
    for (row, line) in table.rows.iter().zip(grid) {
        lines.extend(row.above.as_deref().map(one_line));
        lines.push(line);
        for below in &row.below {
            // One that fits keeps its own indent.
            let line = format!("  {below}");
            lines.extend(if width(&line) <= COLUMNS { vec![line] } else { wrap("  ", below) });
        }
    }
    lines.extend(table.legend.iter().flat_map(|legend| wrap("", legend)));
    lines
}

/// It is folded with backslashes between words, so that it can be pasted into a shell.
fn command(label: &str, command: &str) -> Vec<String> {
    const INDENT: usize = 10;
    let words = Regex::new(r#"(?:[^ '"]|'[^']*'|"(?:[^"\\]|\\.)*")+"#).expect("it is valid");
    let (mut lines, mut line) = (Vec::new(), format!("{label:8}"));
    for word in words.find_iter(&one_line(command)).map(|word| word.as_str()) {
        if width(&line) > INDENT && width(&line) + width(word) + "  \\".len() > COLUMNS {
            lines.push(std::mem::replace(&mut line, " ".repeat(INDENT)) + " \\");
        }
        line = line + " " + word;
    }
    lines.push(line);
    lines
}
