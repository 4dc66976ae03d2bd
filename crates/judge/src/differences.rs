//! What the variants' environments differ in.

use std::collections::BTreeSet;

use benchprobe_model::experiment::{Experiment, Variant, text_of};
use benchprobe_model::judged::Difference;
use itertools::Itertools;
use serde_json::Value;

/// Facts that are objects, and what the names of their members begin with.
const GROUPS: [(&str, &str); 3] = [("settings", ""), ("variables", ":"), ("env", "$")];
/// Where or when something was built matters only when its version does not tell it apart.
const BUILDS: [(&str, &str); 2] = [("build", "version"), ("kernel_build", "kernel")];

fn value(variant: &Variant, fact: &str, member: Option<&str>) -> Option<String> {
    let Some(member) = member else { return variant.fact(fact) };
    let members = variant.environment.get(fact)?.as_object()?;
    Some(members.get(member).and_then(text_of).unwrap_or("default".into()))
}

/// A fact that could not be seen is listed too, since unknown is not equal.
pub fn find(e: &Experiment) -> Vec<Difference<'_>> {
    let seen = Vec::from_iter(e.variants.iter().filter(|variant| !variant.environment.is_empty()));
    let prefix = |fact: &str| GROUPS.iter().find(|group| group.0 == fact).map(|group| group.1);
    let mut items = BTreeSet::new();
    for (fact, value) in seen.iter().flat_map(|variant| &variant.environment) {
        let members = value.as_object().into_iter().flatten().map(|(name, _)| Some(name.as_str()));
        let whole = (prefix(fact).is_none() && members.clone().next().is_none()).then_some(None);
        items.extend(members.chain(whole).map(|member| (fact != "version", fact.as_str(), member)));
    }
    let kinds_of = |fact| {
        seen.iter().filter_map(|v| v.environment.get(fact)).map(Value::to_string).unique().count()
    };
    let difference = |(_, fact, member): (bool, &str, Option<&str>)| {
        let values = Vec::from_iter(seen.iter().map(|&v| (v, value(v, fact, member))));
        let kinds = values.iter().filter_map(|(_, value)| value.as_ref()).unique().count();
        let differs = kinds > 1 || values.iter().any(|(_, value)| value.is_none());
        let is_implied = BUILDS.iter().any(|&(build, by)| fact == build && kinds <= kinds_of(by));
        let name = [prefix(fact).unwrap_or_default(), member.unwrap_or(fact)].concat();
        (seen.len() > 1 && differs && !is_implied).then_some(Difference { name, values })
    };
    items.into_iter().filter_map(difference).collect()
}
