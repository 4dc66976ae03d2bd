//! The harness's modules, and the crates, import only downwards and never in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use proc_macro2::{TokenStream, TokenTree};
use walkdir::WalkDir;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// From the top. Those in one layer may import each other, in one direction.
type Layers = &'static [&'static [&'static str]];

const MODULES: Layers = &[
    &["cli"],
    &["bisect"],
    &["schedule", "import", "export"],
    &["target", "load", "instrument", "build"],
    &["plan", "store"],
    &["spec", "pg", "sys"],
];
const CRATES: Layers =
    &[&["judge", "report"], &["formats", "capture", "answers"], &["model", "stats", "script"]];
/// It imports none of the other crates, and none of them imports it.
const HOST: &str = "host";

/// What each thing imports. A module is named like `load::pgbench`.
type Graph = BTreeMap<String, BTreeSet<String>>;

fn is_separator(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [TokenTree::Punct(a), TokenTree::Punct(b), ..] if a.as_char() == ':' && b.as_char() == ':')
}

/// The paths that start at the first token and go on from `path`, one for each member of a group.
fn follow(tokens: &[TokenTree], mut path: Vec<String>, found: &mut Vec<Vec<String>>) {
    match tokens.first() {
        Some(TokenTree::Ident(name)) => {
            match name.to_string().as_str() {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                name => path.push(name.to_owned()),
            }
            if is_separator(&tokens[1..]) {
                follow(&tokens[3..], path, found)
            } else {
                found.push(path)
            }
        }
        Some(TokenTree::Group(group)) => {
            let members = Vec::from_iter(group.stream());
            let members =
                members.split(|token| token.to_string() == ",").filter(|member| !member.is_empty());
            members.for_each(|member| follow(member, path.clone(), found));
        }
        _ => found.push(path),
    }
}

/// Every path in the code of `module`, also in macros, taken as relative to that module.
fn paths(code: TokenStream, module: &[String], found: &mut Vec<Vec<String>>) {
    let tokens = Vec::from_iter(code);
    for (at, token) in tokens.iter().enumerate() {
        let before = &tokens[at.saturating_sub(2)..at];
        match (before, token) {
            _ if is_separator(before) => {}
            ([keyword, name], TokenTree::Group(body)) if keyword.to_string() == "mod" => {
                paths(body.stream(), &[module, &[name.to_string()]].concat(), found)
            }
            (_, TokenTree::Group(group)) => paths(group.stream(), module, found),
            (_, TokenTree::Ident(_)) if is_separator(&tokens[at + 1..]) => {
                follow(&tokens[at..], module.to_vec(), found)
            }
            _ => {}
        }
    }
}

/// From each module's source text.
fn imports(sources: &BTreeMap<String, String>) -> Graph {
    let of_module = |(module, code): (&String, &String)| {
        let mut found = Vec::new();
        paths(
            code.parse().unwrap(),
            &Vec::from_iter(module.split("::").map(String::from)),
            &mut found,
        );
        let file_of = |path: &Vec<String>| {
            let prefixes = (1..=path.len()).rev().map(|length| path[..length].join("::"));
            prefixes.into_iter().find(|prefix| sources.contains_key(prefix))
        };
        (module.clone(), found.iter().filter_map(file_of).filter(|file| file != module).collect())
    };
    sources.iter().map(of_module).collect()
}

fn top(module: &str) -> &str {
    module.split("::").next().unwrap()
}

/// A fault for each import that is part of a circle.
fn circles(graph: &Graph) -> Vec<String> {
    let leads_to = |start: &String, goal: &String| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(node) = next.pop() {
            if seen.insert(node) {
                next.extend(graph.get(node).into_iter().flatten());
            }
        }
        seen.contains(goal)
    };
    let edges = graph.iter().flat_map(|(from, all)| all.iter().map(move |to| (from, to)));
    edges
        .filter(|(from, to)| leads_to(to, from))
        .map(|(from, to)| format!("circle: {from} imports {to}"))
        .collect()
}

fn faults(graph: &Graph, layers: Layers) -> BTreeSet<String> {
    let depth = |name: &str| layers.iter().position(|layer| layer.contains(&top(name)));
    let (mut faults, mut tops) = (BTreeSet::new(), Graph::new());
    for (from, all) in graph {
        faults.extend(depth(from).is_none().then(|| format!("in no layer: {}", top(from))));
        for to in all.iter().filter(|to| top(to) != top(from)) {
            faults
                .extend((depth(to) < depth(from)).then(|| format!("upwards: {from} imports {to}")));
            tops.entry(top(from).into()).or_default().insert(top(to).into());
        }
    }
    faults.extend([graph, &tops].into_iter().flat_map(circles));
    faults
}

#[test]
fn modules_import_only_downwards() {
    let folder = format!("{ROOT}/harness/src/");
    let files = WalkDir::new(&folder).into_iter().map(|entry| entry.unwrap().into_path());
    let sources = files.filter_map(|path| {
        let name = path.to_str()?.strip_prefix(&folder)?.strip_suffix(".rs")?;
        let module = name.trim_end_matches("/mod").replace('/', "::");
        (module != "main").then(|| (module, fs::read_to_string(&path).unwrap()))
    });
    let graph = imports(&sources.collect());
    assert!(graph["cli::run"].contains("schedule"), "{graph:#?}");
    assert_eq!(faults(&graph, MODULES), BTreeSet::new());
}

#[test]
fn crates_import_only_downwards() {
    let mut graph = Graph::new();
    for folder in fs::read_dir(format!("{ROOT}/crates")).unwrap().map(Result::unwrap) {
        let manifest: toml::Table =
            fs::read_to_string(folder.path().join("Cargo.toml")).unwrap().parse().unwrap();
        let needed = manifest.get("dependencies").and_then(toml::Value::as_table);
        let ours =
            needed.into_iter().flatten().filter_map(|(name, _)| name.strip_prefix("benchprobe-"));
        graph.insert(folder.file_name().into_string().unwrap(), ours.map(String::from).collect());
    }
    assert!(graph["formats"].contains("model"), "{graph:#?}");
    assert_eq!(graph.remove(HOST), Some(BTreeSet::new()));
    assert_eq!(faults(&graph, CRATES), BTreeSet::new());
}

/// The faults of a made-up harness, in which all other modules are empty.
fn faults_with(files: &[(&str, &str)]) -> Vec<String> {
    let empty = ["cli", "load", "load::log", "target", "plan", "sys"].map(|module| (module, ""));
    let sources = empty.iter().chain(files).map(|&(module, code)| (module.into(), code.into()));
    Vec::from_iter(faults(&imports(&BTreeMap::from_iter(sources)), MODULES))
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    for code in [
        "use crate::cli::Run;",
        "use crate::{sys, cli};",
        "use crate::{sys::{self, a}, cli::{b as c, d::*}};",
        "use super::super::cli::*;",
        "fn f() -> Vec<u8> { g::<u8>(crate::cli::h()) }",
        "fn f() { println!(\"{}\", super::super::cli::NAME) }",
        "macro_rules! m { () => { $crate::cli::f() } }",
        "mod tests { use super::super::super::cli; }",
    ] {
        assert_eq!(
            faults_with(&[("plan::cell", code)]),
            ["upwards: plan::cell imports cli"],
            "{code}"
        );
    }
    let harmless =
        "use crate::sys; use other::{cli::A}; /* crate::cli */ const A: &str = \"crate::cli\";";
    assert_eq!(faults_with(&[("plan::cell", harmless)]), [""; 0]);
}

#[test]
fn a_circle_is_found_between_modules_and_between_files() {
    assert_eq!(
        faults_with(&[("load::log", "use crate::target;"), ("target", "use crate::load::Load;")]),
        ["circle: load imports target", "circle: target imports load"]
    );
    assert_eq!(
        faults_with(&[("load", "mod log; fn f() { log::g() }"), ("load::log", "use super::f;")]),
        ["circle: load imports load::log", "circle: load::log imports load"]
    );
}

#[test]
fn a_new_module_must_be_given_a_layer() {
    assert_eq!(faults_with(&[("util", "")]), ["in no layer: util"]);
}
