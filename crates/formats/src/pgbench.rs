//! What pgbench 8 to 18 prints, with its standard error before, among or after it.

use benchprobe_model::import::Doubt;
use benchprobe_model::notice::NoticeCode;

use crate::field::{count, number, value, whole};
use crate::pace;
use crate::summary::Summary;

/// In the order in which pgbench prints them. One that comes too early starts another run.
const LABELS: [&str; 13] = [
    "transaction type",
    "scaling factor",
    "query mode",
    "number of clients",
    "number of threads",
    "duration",
    "number of transactions per client",
    "number of transactions actually processed",
    "number of failed transactions",
    "number of transactions skipped",
    "latency average",
    "rate limit schedule lag",
    "tps",
];
const ABRIDGED: Doubt =
    (NoticeCode::Abridged, "Runs without a header were taken to repeat the run before them");
const WITH_CONNECTING: Doubt =
    (NoticeCode::ConnectionTime, "The only tps includes the time to connect");
const SLOW_CONNECTING: Doubt = (
    NoticeCode::ConnectionTime,
    "Runs spent so long connecting that they may have done so for each transaction, and their tps includes that time",
);
const SHORT: Doubt =
    (NoticeCode::ShortRun, "Runs lasted under half of their duration, and may have been aborted");
const ANCIENT: Doubt = (
    NoticeCode::OldPgbench,
    "Summaries without a count of threads were taken for those of pgbench 8, with one thread and by default simple queries",
);
const MOST_SCRIPTS: usize = 128;

#[derive(Default)]
struct Draft {
    run: Summary,
    has_banner: bool,
    /// It has printed what pgbench prints as it starts.
    has_started: bool,
    /// The last of [`LABELS`] so far.
    reached: Option<usize>,
    /// Figures for single scripts or statements have begun.
    is_in_details: bool,
    tps_with_connecting: Option<f64>,
    has_final_tps: bool,
    /// Its last tps leaves out every connection, as pgbench's did up to 13.
    excludes_connecting: bool,
    /// Its tps is worded as since 14.
    has_modern_tps: bool,
    /// Of the progress lines that give a latency: their tps, and their tps times their latency.
    progress_sums: (f64, f64),
    planned: Option<f64>,
    skipped: f64,
    /// It names its workload as pgbench did before 9.6.
    has_old_type: bool,
    /// Of several scripts, each one's path and the percentage that it was meant to have.
    scripts: Vec<(String, Option<f64>)>,
}

impl Draft {
    /// Whether a tps is bare digits, and fewer of them than the rest of the summary calls for.
    fn is_cut_tps(&self, text: &str) -> bool {
        let run = &self.run;
        let by_duration = run.transactions.zip(run.seconds).map(|(done, seconds)| done / seconds);
        let by_latency = run
            .clients
            .zip(run.latency_ms)
            .filter(|_| !run.is_paced)
            .map(|(clients, ms)| f64::from(clients) * 1e3 / ms);
        let expected = self.tps_with_connecting.or(by_duration).or(by_latency);
        !self.has_final_tps
            && text.bytes().all(|byte| byte.is_ascii_digit())
            && number(text).zip(expected).is_some_and(|(tps, expected)| tps < expected / 5.0)
    }
}

#[derive(Default)]
pub struct Parser {
    draft: Draft,
    /// Errors between the last run and this one, for which the last has been failed.
    stray_failure: Option<String>,
    /// The last run's standard error stood before its summary, and that showed nothing amiss.
    last_looked_sound: bool,
    pub runs: Vec<Summary>,
    /// Those that began, and then printed no summary.
    pub cut_off: Vec<Summary>,
}

/// The tps that the other lines of a summary give, if they agree.
fn implied_tps(run: &Summary) -> Option<f64> {
    let by_duration = run.transactions? / run.seconds.filter(|&seconds| seconds > 0.0)?;
    let by_latency = f64::from(run.clients?) * 1e3 / run.latency_ms?;
    Some(by_duration)
        .filter(|&tps| tps > 0.0 && (run.is_paced || (tps / by_latency - 1.0).abs() < 0.1))
}

/// With `-C`, the tps "excluding connections" leaves out much of the work. Nothing but the gap
/// between the two figures tells that it was given.
fn count_reconnections(run: &mut Summary, including: f64) {
    let Some(excluding) = run.tps else { return };
    // Connecting once is much of a very short run too.
    let seconds = run.transactions.map(|done| done / including - done / excluding);
    let gap = excluding / including;
    if gap > 1.02 && seconds.map_or(gap > 1.25, |seconds| seconds > 0.25) {
        run.as_printed();
        (run.tps, run.reconnects, run.may_reconnect) = (Some(including), gap > 1.25, gap <= 1.25);
        run.doubts.extend(run.may_reconnect.then_some(SLOW_CONNECTING));
    }
}

/// The same for every version.
fn workload(name: &str) -> String {
    let lower = name.to_lowercase();
    let builtin = match lower
        .trim_matches(['<', '>'])
        .trim_start_matches("&lt;")
        .trim_end_matches("&gt;")
        .trim_start_matches("builtin:")
        .trim()
    {
        "tpc-b (sort of)" => "tpcb-like",
        "select only" => "select-only",
        "simple update" | "update only accounts" | "update only pgbench_accounts" => {
            "simple-update"
        }
        "" | "-" => "script",
        _ => name.trim_start_matches("./"),
    };
    builtin.chars().take(150).collect()
}

/// A name for several scripts, which is the same only for the same shares of the same ones.
fn mix(scripts: Vec<(String, Option<f64>)>) -> Option<String> {
    let file = |path: &str| path.rsplit(['/', '\\']).next().unwrap_or(path).to_owned();
    let mut parts = Vec::new();
    for &(ref path, share) in &scripts {
        let is_unique = scripts.iter().all(|(other, _)| other == path || file(other) != file(path));
        let name = if is_unique { file(path) } else { path.clone() };
        parts.extend((share? > 0.0).then_some(format!("{name} {}%", share?)));
    }
    parts.sort();
    let whole = parts.join(" + ");
    match whole.len() {
        0 => None,
        1..=44 => Some(whole),
        _ => Some(format!("{} scripts {:08x}", parts.len(), crc32fast::hash(whole.as_bytes()))),
    }
}

fn is_abort(line: &str) -> bool {
    let of_client = line.contains("client ")
        && (line.contains(" aborted in ")
            || line.contains(" aborted while ")
            || line.contains(" aborted:"));
    of_client || line.contains("could not create connection for client")
}

impl Parser {
    /// Whether a summary has begun and not ended.
    pub fn is_open(&self) -> bool {
        self.draft.reached.is_some_and(|reached| reached + 1 < LABELS.len())
    }

    /// Takes a tidy line, also in lower case, and returns the run to which it belongs if it is pgbench's.
    pub fn read(&mut self, line: &str, lower: &str) -> Option<&mut Summary> {
        if let Some(banner) = lower
            .split_once("pgbench (")
            .map(|(_, rest)| rest)
            .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        {
            // Errors after a summary are its own, unless another run has been seen to start.
            if self.draft.has_banner
                || self.draft.reached.is_some()
                || (!self.draft.has_started && !self.runs.is_empty())
            {
                self.close();
            }
            // The server's version is named only where it is not pgbench's own.
            let version = banner.split_once(", server ").map_or(banner, |(_, server)| server);
            let number = |text: &str| -> Option<String> {
                Some(text.split([' ', ')', ',']).next()?.chars().take(40).collect())
            };
            self.draft.run.server_version = number(version);
            self.draft.run.printed_by = number(banner).map(|own| format!("pgbench {own}"));
            self.draft.has_banner = true;
        } else if let Some(point) = value(lower, "progress")
            .and_then(|rest| number(rest).zip(number(rest.split_once(" s, ")?.1)))
        {
            if self.draft.run.progress.last().is_some_and(|last| point.0 < last.0) {
                self.close();
            }
            let draft = self.begin();
            draft.run.add_progress(point);
            draft.run.is_paced |= lower.contains(", lag ");
            draft.has_started = true;
            if let Some(ms) = lower.split_once(", lat ").and_then(|(_, ms)| number(ms)) {
                draft.progress_sums.0 += point.1;
                draft.progress_sums.1 += point.1 * ms;
            }
        } else if lower.contains("starting vacuum") {
            if !self.draft.run.progress.is_empty() {
                self.close();
            }
            self.begin().has_started = true;
        } else if lower.contains("run was aborted") {
            self.draft.run.fail("the run was aborted, and its results are incomplete");
        } else if is_abort(lower) {
            self.begin().run.fail(line);
        } else if ["sql script ", "script statistics", "statement latencies"]
            .iter()
            .any(|words| lower.contains(words))
            && self.draft.reached.is_some()
        {
            self.draft.is_in_details = true;
            let named = line.split_once("cript ").and_then(|(_, rest)| rest.split_once(": "));
            let room = MOST_SCRIPTS - self.draft.scripts.len();
            self.draft
                .scripts
                .extend(named.map(|(_, path)| (workload(path), None)).into_iter().take(room));
        } else if let Some((_, share)) =
            lower.split_once("(targets ").filter(|_| self.draft.is_in_details)
        {
            self.draft.scripts.last_mut()?.1 = number(share);
        } else {
            let (index, text) = LABELS
                .iter()
                .enumerate()
                .find_map(|(index, label)| Some((index, value(lower, label)?)))?;
            let is_detail =
                lower.starts_with('-') || lower.contains(" - ") || lower.contains("of total");
            if !(self.draft.is_in_details && is_detail) {
                self.read_field(index, text, line, lower)?;
            }
        }
        Some(&mut self.draft.run)
    }

    /// For what comes before a summary.
    fn begin(&mut self) -> &mut Draft {
        if self.draft.reached.is_some() && !self.is_open() {
            self.close();
        }
        &mut self.draft
    }

    fn read_field(&mut self, index: usize, text: &str, line: &str, lower: &str) -> Option<()> {
        let label = LABELS[index];
        let is_final_tps =
            ["excluding", "without", "reconnection"].iter().any(|word| text.contains(word));
        let is_bare = !lower.split(label).next()?.contains(char::is_alphabetic);
        match label {
            // The server's log and people's prose have these words too.
            "duration" if !text.ends_with(" s") => return None,
            "tps"
                if !is_final_tps
                    && !text.contains("including")
                    && !(is_bare && (self.is_open() || lower.contains("tps ="))) =>
            {
                return None;
            }
            _ => {}
        }
        let is_cut = label == "tps" && self.draft.is_cut_tps(text);
        let is_second_tps = label == "tps" && (is_final_tps || is_cut) && !self.draft.has_final_tps;
        if self.draft.reached.is_some_and(|reached| index <= reached) && !is_second_tps {
            self.close();
        }
        let run = &mut self.draft.run;
        match label {
            "transaction type" => {
                self.draft.has_old_type = ["tpc-b", "select only", "update only", "custom query"]
                    .iter()
                    .any(|name| text.starts_with(name));
                run.workload = Some(workload(
                    line.split_once("ype:")
                        .map_or(text, |(_, name)| name.trim_matches([' ', '*', '`'])),
                ))
            }
            "scaling factor" => run.scale = count(text),
            "query mode" => {
                run.protocol = ["simple", "extended", "prepared"]
                    .into_iter()
                    .find(|mode| text.starts_with(mode))
                    .map(str::to_owned)
            }
            "number of clients" => run.clients = count(text),
            "number of threads" => run.threads = count(text),
            "duration" => run.seconds = whole(text),
            "number of transactions actually processed" => {
                (run.transactions, self.draft.planned) =
                    (whole(text), text.split_once('/').and_then(|(_, planned)| whole(planned)));
            }
            "number of failed transactions" => run.errors = whole(text),
            "number of transactions skipped" => self.draft.skipped = whole(text).unwrap_or(0.0),
            "latency average" => run.latency_ms = number(text).filter(|&ms| ms > 0.0),
            "rate limit schedule lag" => {
                let after = |word| text.split_once(word).and_then(|(_, ms)| number(ms));
                (run.is_paced, run.lag_ms, run.most_lag_ms) = (true, after("avg"), after("max"));
            }
            "tps" => {
                // pgbench prints six decimals, so this was retyped, and may mean either.
                if text
                    .split(' ')
                    .next()?
                    .split_once(',')
                    .is_some_and(|(whole, rest)| rest.len() == 3 && !whole.contains('.'))
                {
                    run.fail("its tps has a comma that may group thousands or start decimals; write it with a point");
                }
                if is_cut {
                    run.fail("its tps is cut off, so its summary is incomplete");
                }
                run.tps = number(text).filter(|&tps| tps > 0.0 && !is_cut);
                run.reconnects = text.contains("reconnection");
                self.draft.has_final_tps = is_final_tps || !text.contains("including");
                self.draft.excludes_connecting = text.contains("excluding");
                self.draft.has_modern_tps = is_final_tps && !text.contains("excluding");
                self.draft.tps_with_connecting = self.draft.tps_with_connecting.or(run.tps);
            }
            _ => {}
        }
        self.draft.reached = Some(index);
        Some(())
    }

    /// Ends the run that is being read.
    pub fn close(&mut self) {
        let Draft {
            mut run,
            has_banner,
            has_started,
            reached,
            tps_with_connecting,
            has_final_tps,
            excludes_connecting,
            has_modern_tps,
            progress_sums,
            planned,
            skipped,
            has_old_type,
            scripts,
            ..
        } = std::mem::take(&mut self.draft);
        let stray_failure = self.stray_failure.take();
        if reached.is_none()
            || (run.workload.is_none() && run.transactions.or(run.tps).is_none() && !has_banner)
        {
            let has_progress = !run.progress.is_empty();
            let is_a_run = has_banner && (has_started || run.failure.is_some());
            // What is left over after a summary may be its standard error.
            let last =
                self.runs.last_mut().filter(|last| !has_progress || last.progress.is_empty());
            if let Some((last, failure)) = last.zip(run.failure.as_ref()).filter(|_| !has_banner) {
                last.fail(failure);
                self.stray_failure = run.failure;
            } else if is_a_run || has_progress {
                let has_failed = has_banner && run.failure.is_some();
                run.end_with_progress();
                let (tps, weighted) = progress_sums;
                run.latency_ms = run.tps.and(Some(weighted / tps)).filter(|&ms| ms > 0.0);
                if has_failed {
                    self.runs.push(run);
                    self.last_looked_sound = false;
                } else {
                    self.cut_off.push(run);
                }
            }
            return;
        }
        let elapsed = run.transactions.zip(tps_with_connecting).map(|(done, tps)| done / tps);
        let is_short =
            elapsed.zip(run.seconds).is_some_and(|(elapsed, seconds)| elapsed < seconds / 2.0);
        let undone = skipped + run.errors.unwrap_or(0.0);
        let ended_early = is_short
            || run.transactions.zip(planned).is_some_and(|(done, all)| done + undone < all);
        // A run that ended early, with no standard error of its own, owns the errors before it.
        if let Some(failure) =
            stray_failure.filter(|_| ended_early && !has_started && run.failure.is_none())
        {
            run.fail(&failure);
            if let Some(last) = self.runs.last_mut().filter(|_| self.last_looked_sound) {
                last.failure = None;
            }
        }
        run.fail_if_errors();
        run.fail_if_skipped(skipped);
        match (run.transactions, planned) {
            (Some(0.0), _) => run.fail("no transaction ran"),
            (Some(done), Some(planned)) if done + undone < planned => {
                run.fail(&format!("only {done} of {planned} transactions ran"))
            }
            _ if run.tps.is_none() => {
                let is_lost = reached < Some(LABELS.len() - 1) && implied_tps(&run).is_some();
                run.flaw(is_lost, "its summary has no tps")
            }
            _ => {}
        }
        run.doubts.extend((is_short && run.failure.is_none()).then_some(SHORT));
        self.last_looked_sound = has_started && !ended_early && run.failure.is_none();
        run.may_reconnect = run.tps.is_some() && !has_final_tps;
        run.doubts.extend(run.may_reconnect.then_some(WITH_CONNECTING));
        if excludes_connecting {
            run.printed_by.get_or_insert("pgbench 13 or older".into());
        } else if run.printed_by.is_none() && has_modern_tps {
            run.printed_by = Some("pgbench 14 or later".into());
        }
        run.seconds = run.seconds.or(elapsed);
        if run.workload.as_deref() == Some("multiple scripts") {
            run.workload = mix(scripts).or(run.workload);
        }
        if has_old_type && run.threads.is_none() && run.latency_ms.is_none() && run.scale.is_some()
        {
            (run.threads, run.protocol) = (Some(1), run.protocol.or(Some("simple".into())));
            run.doubts.push(ANCIENT);
        }
        if let Some(last) = self.runs.last().filter(|last| repeats(&run, last)) {
            run.workload.clone_from(&last.workload);
            run.protocol = run.protocol.or(last.protocol.clone());
            run.server_version = run.server_version.or(last.server_version.clone());
            (run.clients, run.threads, run.scale) = (
                run.clients.or(last.clients),
                run.threads.or(last.threads),
                run.scale.or(last.scale),
            );
            run.is_paced |= last.is_paced;
            run.doubts.push(ABRIDGED);
        }
        if run.tps.is_none() && run.is_measured {
            run.as_printed();
            run.tps = implied_tps(&run);
        }
        let including = tps_with_connecting.filter(|&tps| Some(tps) != run.tps);
        if let Some(including) = including.or(implied_tps(&run)).filter(|_| excludes_connecting) {
            count_reconnections(&mut run, including);
        }
        self.runs.push(run);
    }
}

/// Whether a run without a header can be more of the last. Its tps times its latency is its clients.
fn repeats(run: &Summary, last: &Summary) -> bool {
    let implied = pace::busy_clients(run).filter(|_| !last.is_paced && run.failure.is_none());
    let agrees = implied
        .zip(run.clients.or(last.clients))
        .is_none_or(|(implied, clients)| (implied / f64::from(clients) - 1.0).abs() < 0.15);
    run.workload.is_none() && last.workload.is_some() && agrees
}
