//! How much of a statement's result its text leaves to chance, to the server or to the plan.
//!
//! It errs towards chance, since calling two right answers different is the worse mistake.

use std::ops::Range;

use super::tokens::{self, Kind, Token};

/// Names whose values depend on the moment, the server, the session or a row's place on disk.
const VARYING: &str = "now current_timestamp current_time current_date localtime localtimestamp \
    clock_timestamp statement_timestamp transaction_timestamp timeofday tablesample nextval currval \
    lastval setval current_setting set_config current_user session_user current_role system_user \
    current_catalog current_schema current_schemas current_database current_query ctid xmin xmax cmin \
    cmax tableoid oid regclass information_schema benchprobe locked gen_salt crypt uuidv4 uuidv7 \
    array_sample array_shuffle any_value";
/// These are common names of columns too, so they count only as calls.
const VARYING_CALLS: [&str; 3] = ["version", "age", "random"];
const VARYING_STARTS: [&str; 9] = [
    "pg_",
    "txid_",
    "random_",
    "gen_random",
    "uuid_generate",
    "inet_server",
    "inet_client",
    "lo_",
    "dblink",
];
const STEADY_STARTS: [&str; 6] =
    ["pg_catalog", "pg_temp", "pg_sleep", "pg_typeof", "pg_size_", "pg_advisory_"];
const MOMENTS: [&str; 4] = ["now", "today", "tomorrow", "yesterday"];
/// Window functions whose values depend on the order of rows that tie.
const BY_PLACE: [&str; 8] =
    ["row_number", "lag", "lead", "first_value", "last_value", "nth_value", "ntile", "mode"];

/// What must be the same in every right answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sure {
    Nothing,
    /// The number of rows.
    Count,
    /// That, and the values that they are ordered by.
    Keys,
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chance {
    pub sure: Sure,
    /// The same, once [`with_ties`] has shown that no LIMIT cuts through rows that tie.
    pub untied: Sure,
    /// Even equal results are then equal only by luck.
    pub varies: bool,
}

impl Chance {
    pub const NONE: Self = Self { sure: Sure::Everything, untied: Sure::Everything, varies: false };
    pub const ANY: Self = Self { sure: Sure::Nothing, untied: Sure::Nothing, varies: true };

    pub fn of(sql: &str) -> Self {
        let tokens = tokens::of(sql);
        let mut chance = Self::NONE;
        if tokens.first().is_some_and(|verb| verb.is(&["show", "explain", "fetch", "execute"]))
            || (0..tokens.len()).any(|at| varies(&tokens, at))
        {
            return Self::ANY;
        } else if tokens.first().is_some_and(|verb| verb.is(&["do", "create"])) {
            let bodies = tokens.iter().filter(|token| token.kind == Kind::Text);
            bodies.for_each(|body| chance.add_hidden(Self::of(&body.text)));
        }
        for level in levels(&tokens) {
            // What is left open inside may be counted, joined or filtered further out.
            let outside = |sure| if level.is_top { sure } else { Sure::Nothing };
            let is_ordered = level.pair("order", "by").is_some();
            let has_offset = level.tokens.iter().any(|token| token.is(&["offset"]));
            if level.limit().is_some() || has_offset {
                let sure = outside(if is_ordered { Sure::Keys } else { Sure::Count });
                let can_try = is_ordered && !has_offset && level.limit().flatten().is_some();
                let untied = if can_try { Sure::Everything } else { sure };
                chance.add(Self { sure, untied, varies: !is_ordered });
            }
            let by_place = level.tokens.windows(2).any(|p| p[0].is(&BY_PLACE) && p[1].is(&["("]));
            if by_place || level.pair("distinct", "on").is_some() {
                chance.add(Self::only(outside(Sure::Count), false));
            }
            if level.caller.is_some_and(gathers) && !level.is_ordered_by_itself() {
                chance.add(Self::only(Sure::Nothing, !is_ordered));
            } else if is_ordered
                && level.tokens.iter().any(|token| token.is(&["rows"]))
                && level.limit().is_none()
                && !has_offset
            {
                // A window's frame.
                chance.add(Self::only(Sure::Nothing, false));
            }
        }
        chance
    }

    fn only(sure: Sure, varies: bool) -> Self {
        Self { sure, untied: sure, varies }
    }

    pub fn add(&mut self, other: Self) {
        self.sure = self.sure.min(other.sure);
        self.untied = self.untied.min(other.untied);
        self.varies |= other.varies;
    }

    /// Adds that of a view or a function which the statement uses, or of an earlier statement.
    pub fn add_hidden(&mut self, other: Self) {
        if other != Self::NONE {
            self.add(Self::only(Sure::Nothing, other.varies));
        }
    }
}

fn varies(tokens: &[Token], at: usize) -> bool {
    let (token, name) = (&tokens[at], tokens[at].text.as_str());
    let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let is_call = tokens.get(at + 1).is_some_and(|next| next.is(&["("]));
    match token.kind {
        Kind::Text => MOMENTS.contains(&name.trim().to_lowercase().as_str()),
        Kind::Word | Kind::Quoted => {
            VARYING.split(' ').any(|word| word == name)
                && (name != "locked" || at > 0 && tokens[at - 1].is(&["skip"]))
                || is_call && VARYING_CALLS.contains(&name)
                || starts(&VARYING_STARTS)
                    && !starts(&STEADY_STARTS)
                    && (is_call || name.starts_with("pg_"))
        }
        Kind::Sign | Kind::Meta => false,
    }
}

/// Whether this puts rows into one value, in the order in which they come.
fn gathers(name: &Token) -> bool {
    name.kind == Kind::Word
        && (name.text.ends_with("agg") || name.text.contains("_agg_") || name.text == "array")
}

/// The tokens of a statement, or of a pair of brackets, without those in further brackets.
struct Level<'a> {
    tokens: Vec<&'a Token>,
    /// What stands before its bracket.
    caller: Option<&'a Token>,
    is_top: bool,
}

/// The top one is last.
fn levels(tokens: &[Token]) -> Vec<Level<'_>> {
    let (mut done, mut open) = (Vec::new(), Vec::new());
    let mut level = Level { tokens: Vec::new(), caller: None, is_top: true };
    for token in tokens {
        if token.is(&[")"])
            && let Some(outer) = open.pop()
        {
            done.push(std::mem::replace(&mut level, outer));
        }
        let caller = level.tokens.last().copied();
        level.tokens.push(token);
        if token.is(&["("]) {
            open.push(std::mem::replace(
                &mut level,
                Level { tokens: Vec::new(), caller, is_top: false },
            ));
        }
    }
    done.push(level);
    done.extend(open.into_iter().rev());
    done
}

impl<'a> Level<'a> {
    fn pair(&self, first: &str, second: &str) -> Option<usize> {
        self.tokens.windows(2).position(|pair| pair[0].is(&[first]) && pair[1].is(&[second]))
    }

    /// The items of its ORDER BY, each without its direction and collation.
    fn keys(&self) -> Vec<&[&'a Token]> {
        let Some(at) = self.pair("order", "by") else { return Vec::new() };
        let clause = until(&self.tokens[at + 2..], &["limit", "offset", "fetch", "for", ";"]);
        let items = clause.split(|token| token.is(&[","]));
        items.map(|item| until(item, &["asc", "desc", "nulls", "collate", "using"])).collect()
    }

    /// As in `string_agg(name, ',' ORDER BY name)`, where rows that tie look alike.
    fn is_ordered_by_itself(&self) -> bool {
        let first =
            self.tokens.iter().take_while(|token| token.is(&["select", "distinct"])).count();
        let value = until(&self.tokens[first..], &[",", "order", "from"]);
        let is_plain = !value.iter().any(|token| token.is(&["("]));
        let is_alone = !self.caller.is_some_and(|name| name.text.contains("object"));
        is_alone
            && self
                .keys()
                .iter()
                .any(|key| is_plain && is_same(key, value) || matches!(key, [n] if n.is(&["1"])))
    }

    /// `Some` if it has a limit; and within that, the change that makes it keep ties, if one is known.
    fn limit(&self) -> Option<Option<(Range<usize>, String)>> {
        if let Some(at) = self.pair("rows", "only").or(self.pair("row", "only")) {
            return Some(Some((self.tokens[at + 1].span.clone(), "WITH TIES".into())));
        }
        let at = self.tokens.iter().position(|token| token.is(&["limit"]))?;
        match until(&self.tokens[at + 1..], &["offset", "for", ";"]) {
            [all] if all.is(&["all"]) => None,
            [count] if count.kind == Kind::Sign => {
                let span = self.tokens[at].span.start..count.span.end;
                Some(Some((span, format!("FETCH FIRST ({}) ROWS WITH TIES", count.text))))
            }
            _ => Some(None),
        }
    }
}

fn until<'s, 'a>(tokens: &'s [&'a Token], ends: &[&str]) -> &'s [&'a Token] {
    tokens.split(|token| token.is(ends)).next().unwrap_or_default()
}

fn is_same(a: &[&Token], b: &[&Token]) -> bool {
    a.iter().map(|token| &token.text).eq(b.iter().map(|token| &token.text))
}

/// The statement with each ordered LIMIT made to keep the rows that tie with its last.
pub fn with_ties(sql: &str) -> String {
    let tokens = tokens::of(sql);
    let ordered = levels(&tokens).into_iter().filter(|level| level.pair("order", "by").is_some());
    let mut changes = Vec::from_iter(ordered.filter_map(|level| level.limit().flatten()));
    changes.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));
    let mut sql = sql.to_owned();
    changes.into_iter().for_each(|(span, text)| sql.replace_range(span, &text));
    sql
}

/// The places, among columns with these names, of the leading keys of the statement's ORDER BY that
/// its result shows.
pub fn sort_columns(sql: &str, names: &[String]) -> Vec<usize> {
    let tokens = tokens::of(sql);
    let Some(top) = levels(&tokens).pop() else { return Vec::new() };
    let list = Vec::from_iter(
        until(&top.tokens, &["from"]).split(|token| token.is(&[",", "select", "distinct"])),
    );
    let named = |name: &Token| {
        let mut places = (0..names.len()).filter(|&at| names[at] == name.text);
        places.next().filter(|_| places.next().is_none())
    };
    let place = |key: &[&Token]| match key {
        [number] if number.kind == Kind::Sign => number.text.parse::<usize>().ok()?.checked_sub(1),
        [name] => named(name),
        // Another table may have a column of that name.
        [_, dot, name] if dot.is(&["."]) && list.iter().any(|item| is_same(item, key)) => {
            named(name)
        }
        _ => None,
    };
    top.keys().into_iter().map_while(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_may_vary_is_told_from_words_that_only_look_like_it() {
        for sql in [
            "SELECT now()",
            "SELECT * FROM t WHERE at > 'Today'::date",
            "SELECT pg_catalog.\"random\" ()",
            "INSERT INTO t VALUES (nextval('s'))",
            "SELECT txid_current(), 1",
            "SELECT version()",
            "SHOW work_mem",
            "SELECT current_setting('work_mem')",
            "SELECT count(*) FROM pg_class",
            "SELECT * FROM t LIMIT 5",
            "SELECT * FROM (SELECT * FROM t ORDER BY a) s FETCH FIRST 5 ROWS ONLY",
            "SELECT count(*) FROM (SELECT * FROM t OFFSET 5) s WHERE a > 1 ORDER BY 1",
            "SELECT string_agg(a, ',') FROM t",
            "SELECT ARRAY(SELECT a FROM t)",
            "SELECT * FROM q ORDER BY id FOR UPDATE SKIP LOCKED",
            "DO $$BEGIN INSERT INTO t VALUES (random()); END$$",
        ] {
            assert!(Chance::of(sql).varies, "{sql}");
        }
        for sql in [
            "SELECT version, age, random_seed, locked, 'now()' FROM pgbench_accounts -- now()",
            "SELECT pg_catalog.lower(a), pg_sleep(0), ARRAY[1] FROM t ORDER BY a LIMIT ALL",
            "SELECT string_agg(DISTINCT t.a, ',' ORDER BY t.a DESC), rank() OVER (ORDER BY b) FROM t",
        ] {
            assert_eq!(Chance::of(sql), Chance::NONE, "{sql}");
        }
    }

    #[test]
    fn ties_leave_only_a_part_of_the_result_sure() {
        use Sure::*;
        for (sql, expected) in [
            ("SELECT * FROM t LIMIT 5", [Count, Count]),
            ("SELECT * FROM t ORDER BY a LIMIT $1", [Keys, Everything]),
            ("SELECT * FROM t ORDER BY a LIMIT 2 + 3", [Keys, Keys]),
            ("SELECT * FROM t ORDER BY a LIMIT 5 OFFSET 5", [Keys, Keys]),
            ("SELECT (SELECT b FROM t ORDER BY a LIMIT 1)", [Nothing, Everything]),
            ("SELECT DISTINCT ON (a) * FROM t ORDER BY a, b", [Count, Count]),
            (
                "SELECT * FROM (SELECT row_number() OVER (ORDER BY a) n FROM t) s",
                [Nothing, Nothing],
            ),
            ("SELECT sum(a) OVER (ORDER BY b ROWS 2 PRECEDING) FROM t", [Nothing, Nothing]),
            ("SELECT array_agg(a ORDER BY b) FROM t", [Nothing, Nothing]),
        ] {
            let chance = Chance::of(sql);
            assert_eq!([chance.sure, chance.untied], expected, "{sql}");
        }
        assert_eq!(
            with_ties(
                "SELECT (SELECT 1 LIMIT 1), (TABLE u ORDER BY 1 FETCH FIRST ROW ONLY) ORDER BY 1 LIMIT $1"
            ),
            "SELECT (SELECT 1 LIMIT 1), (TABLE u ORDER BY 1 FETCH FIRST ROW WITH TIES) ORDER BY 1 FETCH FIRST ($1) ROWS WITH TIES"
        );
    }

    #[test]
    fn only_keys_that_the_result_shows_are_found() {
        let names = ["a", "B", "c"].map(String::from);
        for (sql, expected) in [
            (
                "SELECT * FROM t ORDER BY c DESC NULLS LAST, \"B\" COLLATE \"C\", 1 LIMIT 2",
                &[2, 1, 0][..],
            ),
            ("SELECT t.a, u.\"B\", u.c FROM t, u ORDER BY t.a, t.c, 2", &[0]),
            ("SELECT * FROM t ORDER BY a + 1, c", &[]),
            ("SELECT * FROM (SELECT * FROM t ORDER BY a) s", &[]),
        ] {
            assert_eq!(sort_columns(sql, &names), expected, "{sql}");
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let pieces = Vec::from_iter(
            "( ) ORDER BY LIMIT 1 0 , ROWS ONLY array é . ' do $$ ; SELECT".split(' '),
        );
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..10_000 {
            let words = (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]);
            let sql = Vec::from_iter(words).join(" ");
            let chance = Chance::of(&sql);
            assert!(chance.sure <= chance.untied && with_ties(&sql).len() >= sql.len(), "{sql}");
            assert!(sort_columns(&sql, &[]).len() <= sql.len());
        }
    }
}
