//! What the variants' environments differ in.

use std::collections::BTreeSet;

use benchprobe_model::experiment::{Experiment, Variant, text_of};
use benchprobe_model::judged::Difference;
use itertools::Itertools;
use serde_json::Value;

/// Facts that are objects, and what the names of their members begin with.
const GROUPS: [(&str, &str); 3] = [("settings", ""), ("variables", ":"), ("env", "$")];
/// Where or when something was built matters only when its version does not tell it apart.
const BUILDS: [(&str, &str); 3] =
    [("build", "version"), ("build", "source"), ("kernel_build", "kernel")];
/// What a variant has for the members of groups that it did not set, under the names that are shown.
const DEFAULTS: &str = "defaults";
/// Digests of the files that a server runs.
const PROGRAMS: &str = "programs";
/// Facts that are no difference by themselves. Older experiments lack them.
const UNLISTED: [&str; 4] = [DEFAULTS, PROGRAMS, "setup_files", "loaded"];

fn member(variant: &Variant, fact: &str, name: &str) -> Option<String> {
    variant.environment.get(fact)?.get(name).and_then(text_of)
}

/// `shown` is the name under which it is listed.
fn value(variant: &Variant, fact: &str, name: Option<&str>, shown: &str) -> Option<String> {
    let Some(name) = name else { return variant.fact(fact) };
    variant.environment.get(fact)?.as_object()?;
    let known = member(variant, fact, name).or_else(|| member(variant, DEFAULTS, shown));
    Some(known.unwrap_or("default".into()))
}

/// Files that differ between variants of one path and version, as after a patch is installed.
fn rebuilt<'e>(seen: &[&'e Variant]) -> Vec<Difference<'e>> {
    let files = seen.iter().filter_map(|v| v.environment.get(PROGRAMS)?.as_object()).flatten();
    let difference = |name: &String| {
        let digest = |variant| member(variant, PROGRAMS, name);
        let is_rebuilt = seen.iter().tuple_combinations().any(|(a, b)| {
            ["build", "version"].iter().all(|fact| a.fact(fact) == b.fact(fact))
                && digest(a).zip(digest(b)).is_some_and(|(a, b)| a != b)
        });
        let values = seen.iter().map(|&v| (v, digest(v).or(Some("unused".into())))).collect();
        is_rebuilt.then(|| Difference { name: name.clone(), values })
    };
    files.map(|(name, _)| name).unique().filter_map(difference).collect()
}

/// A fact that could not be seen is listed too, since unknown is not equal.
pub fn find(e: &Experiment) -> Vec<Difference<'_>> {
    let seen = Vec::from_iter(e.variants.iter().filter(|variant| !variant.environment.is_empty()));
    let prefix = |fact: &str| GROUPS.iter().find(|group| group.0 == fact).map(|group| group.1);
    let mut items = BTreeSet::new();
    let facts = seen.iter().flat_map(|variant| &variant.environment);
    for (fact, value) in facts.filter(|(fact, _)| !UNLISTED.contains(&fact.as_str())) {
        let members = value.as_object().into_iter().flatten().map(|(name, _)| Some(name.as_str()));
        let whole = (prefix(fact).is_none() && members.clone().next().is_none()).then_some(None);
        items.extend(members.chain(whole).map(|member| (fact != "version", fact.as_str(), member)));
    }
    let kinds_of = |fact| {
        seen.iter().filter_map(|v| v.environment.get(fact)).map(Value::to_string).unique().count()
    };
    let difference = |(_, fact, member): (bool, &str, Option<&str>)| {
        let name = [prefix(fact).unwrap_or_default(), member.unwrap_or(fact)].concat();
        let values = Vec::from_iter(seen.iter().map(|&v| (v, value(v, fact, member, &name))));
        let kinds = values.iter().filter_map(|(_, value)| value.as_ref()).unique().count();
        let differs = kinds > 1 || values.iter().any(|(_, value)| value.is_none());
        let is_implied = BUILDS.iter().any(|&(build, by)| fact == build && kinds <= kinds_of(by));
        (seen.len() > 1 && differs && !is_implied).then_some(Difference { name, values })
    };
    items.into_iter().filter_map(difference).chain(rebuilt(&seen)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn variant(facts: Value) -> Variant {
        Variant { environment: serde_json::from_value(facts).unwrap(), ..Variant::default() }
    }

    #[test]
    fn a_member_that_was_not_set_has_its_default_where_that_is_known() {
        let of = |facts| value(&variant(facts), "variables", Some("n"), ":n");
        assert_eq!(of(json!({"variables": {"n": "1"}, "defaults": {":n": "2"}})).unwrap(), "1");
        assert_eq!(of(json!({"variables": {}, "defaults": {":n": "2"}})).unwrap(), "2");
        assert_eq!(of(json!({"variables": {}})).unwrap(), "default");
    }

    #[test]
    fn a_program_is_listed_only_where_nothing_else_tells_two_builds_apart() {
        let built =
            |path, digest| variant(json!({"build": path, "programs": {"postgres": digest}}));
        let (first, old) = (built("/a", "1"), variant(json!({"build": "/a"})));
        assert_eq!(rebuilt(&[&first, &built("/a", "2")])[0].name, "postgres");
        assert!(rebuilt(&[&first, &built("/b", "2"), &built("/a", "1"), &old]).is_empty());
    }
}
