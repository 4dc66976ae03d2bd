//! All that a script would run, in one spelling that patterns can be matched against.
//!
//! Each statement is a line, and one space parts its tokens. Only `a.b` and `:name` stay together.
//! A string that is run, such as a function's body, adds its own lines. Any other is `''`, unless it
//! is a plain name.

use super::tokens::{self, Kind, Token};

/// How many strings deep code is looked for.
const DEPTH: usize = 8;
/// Parts of the names of functions that run their arguments.
const RUNNERS: [&str; 6] = ["dblink", "exec", "eval", "query_to_xml", "run_", "schedule"];

pub fn of(script: &str) -> String {
    let mut lines = String::new();
    add(script, false, 0, &mut lines);
    lines
}

fn add(text: &str, is_body: bool, depth: usize, lines: &mut String) {
    let statements = statements(tokens::of(text), is_body);
    let variables: Vec<_> = statements.iter().filter_map(|s| run_variable(s, is_body)).collect();
    for (index, statement) in statements.iter().enumerate() {
        *lines += &spelt(statement, is_body);
        if depth == DEPTH {
            continue;
        }
        for body in bodies(statement) {
            add(body, true, depth + 1, lines);
        }
        let is_generator = statements.get(index + 1).is_some_and(|next| next[0].text == "\\gexec")
            || !statement[0].is(&["raise"]) && statement.iter().any(|token| token.is(&variables));
        let expression = match executed(statement, is_body) {
            None if is_generator => Some(&statement[..]),
            found => found.or_else(|| arguments_of_runner(statement)),
        };
        for code in expression.map(strings).unwrap_or_default() {
            add(&code, false, depth + 1, lines);
        }
    }
}

/// None is empty. A meta-command is its name, and then its arguments.
fn statements(tokens: Vec<Token>, is_body: bool) -> Vec<Vec<Token>> {
    let (mut all, mut open, mut cases) = (Vec::new(), Vec::<Token>::new(), 0);
    for token in tokens {
        if let Some((name, arguments)) = token.command() {
            let name = Token { text: name.into(), ..token.clone() };
            let arguments = tokens::of(&arguments.replace('\\', " "));
            all.extend([std::mem::take(&mut open), [vec![name], arguments].concat()]);
            continue;
        }
        // In an expression, THEN and ELSE begin no statement.
        if token.is(&["case"]) && open.last().is_some_and(|last| !last.is(&["end"])) {
            cases += 1;
        } else if token.is(&["end"]) && cases > 0 {
            cases -= 1;
        }
        let is_dropped = token.is(&[";", "\\;"]) || is_body && token.is(&["begin"]);
        let is_last = is_body && cases == 0 && token.is(&["then", "else", "loop"])
            || token.is(&["atomic"]) && open.last().is_some_and(|last| last.is(&["begin"]));
        open.extend((!is_dropped).then_some(token));
        if is_dropped || is_last {
            all.push(std::mem::take(&mut open));
            cases = 0;
        }
    }
    all.push(open);
    all.retain(|statement| !statement.is_empty());
    all
}

fn spelt(statement: &[Token], is_body: bool) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut line = String::new();
    for (at, token) in statement.iter().enumerate() {
        let follows = |words| at > 0 && statement[at - 1].is(words);
        // There it fills a variable, and makes no table.
        if is_body && token.is(&["into"]) && !follows(&["insert", "merge"]) {
            continue;
        }
        if at > 0 && !token.is(&["."]) && !follows(&[".", ":"]) {
            line.push(' ');
        }
        let text = &token.text;
        let is_no_keyword =
            follows(&["."]) || statement.get(at + 1).is_some_and(|next| next.is(&["(", "."]));
        line += &match token.kind {
            Kind::Text if text.chars().all(|c| is_plain(c) || c == '.') => format!("'{text}'"),
            Kind::Text => "''".into(),
            Kind::Quoted if is_no_keyword && text.chars().all(is_plain) => text.clone(),
            Kind::Quoted => format!("\"{}\"", text.replace(|c| !is_plain(c), "_")),
            _ => text.clone(),
        };
    }
    line.replace(" pg_temp.", " ") + "\n"
}

/// Of `DO`, or of a function or procedure.
fn bodies(statement: &[Token]) -> impl Iterator<Item = &str> {
    let is_do = statement[0].is(&["do"]);
    let is_routine = statement[0].is(&["create"])
        && statement.iter().take(4).any(|token| token.is(&["function", "procedure"]));
    let is_body = move |before: &Token| is_do || is_routine && before.is(&["as"]);
    let pairs = statement.windows(2).filter(move |p| p[1].kind == Kind::Text && is_body(&p[0]));
    pairs.map(|pair| pair[1].text.as_str())
}

/// What follows PL/pgSQL's `EXECUTE`. Outside a body, that word takes a prepared statement's values.
fn executed(statement: &[Token], is_body: bool) -> Option<&[Token]> {
    let at = statement.iter().position(|token| is_body && token.is(&["execute"]))?;
    statement[at + 1..].split(|token| token.is(&["using", "into"])).next()
}

/// The variable whose value is the statement, in PL/pgSQL or in psql.
fn run_variable(statement: &[Token], is_body: bool) -> Option<&str> {
    match (executed(statement, is_body), statement) {
        (Some([_, next, ..]), _) if next.is(&["("]) => None,
        (Some([name, ..]), _) => Some(name),
        (None, [colon, name, ..]) if colon.is(&[":"]) => Some(name),
        _ => None,
    }
    .filter(|name| name.kind == Kind::Word)
    .map(|name| name.text.as_str())
}

fn arguments_of_runner(statement: &[Token]) -> Option<&[Token]> {
    let is_runner = |at: usize| {
        statement[at].kind != Kind::Text
            && RUNNERS.iter().any(|part| statement[at].text.contains(part))
            || at >= 2 && statement[at - 2].text == "benchprobe"
    };
    let start = (1..statement.len()).find(|&at| statement[at].is(&["("]) && is_runner(at - 1))?;
    Some(&statement[start..])
}

/// The texts that expressions build, with `?` for each part that is not known.
fn strings(expressions: &[Token]) -> Vec<String> {
    let mut texts = Vec::<String>::new();
    let selected = expressions.split(|token| token.is(&["where"])).next().unwrap_or_default();
    for expression in selected.split(|token| token.is(&[","])) {
        let mut text = String::new();
        for (at, token) in expression.iter().enumerate() {
            let is_joined = at > 0 && expression[at - 1].is(&["|"]) && !token.is(&["|"]);
            match token.kind {
                Kind::Text => text += &token.text,
                _ if is_joined => text.push('?'),
                _ => {}
            }
        }
        // format() quotes the arguments that follow.
        let quotes_the_rest = (text.contains("%L") || text.contains("%I")) && !text.contains("%s");
        texts.push(text);
        if quotes_the_rest {
            break;
        }
    }
    texts
}
