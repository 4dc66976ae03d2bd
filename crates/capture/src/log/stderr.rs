//! The stderr form: a prefix, a tag and a message, which goes on in the lines that start with a tab.

use super::prefix::{Layout, time_length};
use super::{Loss, Origin, Record, Sink, Tag, Template, message, words};
use crate::Options;
use crate::limits::ENTRY_BYTES;

/// The prefix is learnt from this much.
const HEAD_LINES: usize = 4000;
const HEAD_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Stderr {
    template: Option<Template>,
    database: Option<String>,
    layout: Option<Layout>,
    /// The first lines, while there is no layout.
    head: Vec<(String, Loss, u64)>,
    head_bytes: usize,
    entry: Entry,
    /// Two spaces follow a tag, unless the log was copied from a web page.
    has_two_spaces: bool,
    /// Entries whose second line had its tab, and those where an export had removed it.
    tabbed: u64,
    untabbed: u64,
    fits: u64,
    misfits: u64,
}

#[derive(Default)]
struct Entry {
    tag: Tag,
    prefix: String,
    text: String,
    loss: Loss,
    /// The session by the envelope that the entry came in.
    sender: u64,
    lines: usize,
    lost_tabs: bool,
}

impl Stderr {
    pub fn new(options: &Options) -> Self {
        let template = options.log_prefix.as_deref().map(Template::new);
        Self { template, database: options.database.clone(), ..Self::default() }
    }

    pub fn misfits_prefix(&self) -> bool {
        self.fits == 0 && self.misfits > 0
    }

    pub fn line(&mut self, line: &str, loss: Loss, sender: u64, sink: &mut dyn Sink) {
        if self.layout.is_none() {
            self.head.push((line.into(), loss, sender));
            self.head_bytes += line.len();
            if self.head.len() >= HEAD_LINES || self.head_bytes >= HEAD_BYTES {
                self.learn(sink);
            }
        } else if let Some(rest) = line.strip_prefix('\t') {
            self.tabbed += u64::from(self.entry.lines == 1);
            self.append(if self.entry.lost_tabs { line } else { rest }, loss);
        } else if let Some(rest) = after_container_name(line) {
            self.append(rest, loss);
        } else if let Some((prefix, tag, text)) = self.start(line) {
            self.flush(sink);
            let entry = &mut self.entry;
            (entry.tag, entry.loss, entry.sender) = (tag, loss, sender);
            (entry.lines, entry.lost_tabs) = (1, false);
            entry.prefix.push_str(prefix);
            entry.text.push_str(text);
        } else if self.continues(line) {
            self.entry.lost_tabs = true;
            self.append(line, loss);
        } else if !line.trim().is_empty() {
            // Another program's output, which may have tabs of its own.
            self.flush(sink);
        }
    }

    pub fn finish(&mut self, sink: &mut dyn Sink) {
        if self.layout.is_none() {
            self.learn(sink);
        }
        self.flush(sink);
    }

    fn learn(&mut self, sink: &mut dyn Sink) {
        let head = std::mem::take(&mut self.head);
        let starts = head.iter().filter(|line| !line.0.starts_with('\t'));
        let entries = starts.filter_map(|line| words::find_tag(&line.0));
        let entries: Vec<_> =
            entries.map(|(prefix, _, text)| (prefix, text.trim_start())).collect();
        self.layout = Some(Layout::learn(&entries, self.database.as_deref()));
        for (line, loss, sender) in &head {
            self.line(line, *loss, *sender, sink);
        }
    }

    fn start<'a>(&mut self, line: &'a str) -> Option<(&'a str, Tag, &'a str)> {
        let (prefix, tag, rest) = words::find_tag(line)?;
        let text = rest.strip_prefix("  ");
        self.has_two_spaces |= text.is_some();
        Some((prefix, tag, text.or((!self.has_two_spaces).then(|| &rest[1..]))?))
    }

    /// Whether a line with neither tag nor tab belongs to the entry before it.
    fn continues(&mut self, line: &str) -> bool {
        let entry = &self.entry;
        let is_foreign = time_length(line.as_bytes()).is_some() || line.contains(" total in ");
        if entry.lines == 0 || is_foreign || line.starts_with("Grand total: ") {
            return false;
        }
        if entry.lines == 1 && !line.trim().is_empty() {
            let is_execution =
                || matches!(message::parse(&entry.text), message::Message::Execution { .. });
            let is_open = entry.text.trim_end().ends_with([',', '(', ':'])
                || entry.text.matches('\'').count() % 2 == 1;
            let is_sql = is_open || line.starts_with("  ") || starts_like_sql(line);
            if !(is_sql && (entry.tag == Tag::Detail || is_execution())) {
                return self.untabbed > self.tabbed;
            }
            self.untabbed += 1;
        }
        self.untabbed > 0 && self.untabbed * 4 >= self.tabbed
    }

    fn append(&mut self, line: &str, loss: Loss) {
        let entry = &mut self.entry;
        if entry.lines == 0 {
            return;
        }
        entry.lines += 1;
        if loss != Loss::None {
            entry.loss = loss;
        } else if entry.text.len() + line.len() > ENTRY_BYTES {
            entry.loss = Loss::TooLarge;
        } else {
            entry.text.push('\n');
            entry.text.push_str(line);
        }
    }

    fn flush(&mut self, sink: &mut dyn Sink) {
        let entry = &mut self.entry;
        if let Some(layout) = self.layout.as_ref().filter(|_| entry.lines > 0) {
            let given = self.template.as_ref().map(|template| template.origin(&entry.prefix));
            self.fits += u64::from(matches!(given, Some(Some(_))));
            self.misfits += u64::from(matches!(given, Some(None)));
            let found = given.flatten().unwrap_or_else(|| layout.origin(&entry.prefix));
            let origin = Origin {
                session: if found.session == 0 { entry.sender } else { found.session },
                user: known(found.user),
                database: known(found.database),
                ..found
            };
            sink.record(Record { origin, tag: entry.tag, text: &entry.text, loss: entry.loss });
        }
        entry.lines = 0;
        entry.prefix.clear();
        entry.text.clear();
    }
}

fn known(name: &str) -> &str {
    if name.starts_with('[') && words::UNKNOWN.contains(&name) { "" } else { name }
}

/// Container tools put a name or a time before every line, and so before the tab.
fn after_container_name(line: &str) -> Option<&str> {
    let tab = memchr::memchr(b'\t', &line.as_bytes()[..line.len().min(80)])?;
    let before = &line[..tab];
    let is_envelope = ["| ", "Z ", " stderr F "].iter().any(|end| before.ends_with(end));
    (is_envelope && !before.contains(": ")).then(|| &line[tab + 1..])
}

fn starts_like_sql(line: &str) -> bool {
    const WORDS: &str = "select from where and or join left inner on group order having limit \
        values set returning union with as when case insert update delete begin declare";
    let line = line.trim_start();
    let first = line.split([' ', '(']).next().unwrap_or(line);
    line.starts_with(['(', ')', ',', '"'])
        || WORDS.split(' ').any(|word| word.eq_ignore_ascii_case(first))
}
