//! Rounds from before and after a change must not be taken for one experiment.

use anyhow::Result;
use benchprobe_model::experiment::{Environment, text_of};
use serde_json::Value;

use crate::instrument::environment::{DEFAULTS, GUARDS, LATER_FACTS, PROGRAMS, SETUP_FILES};
use crate::plan::variant::Variant;
use crate::sys::error::refuse;
use crate::sys::secret;

const REMEDY: &str = "put that back, or run a new experiment";

/// Whether 0.1.0 recorded it.
pub fn is_of_first_release(environment: &Environment) -> bool {
    !environment.is_empty() && !environment.contains_key(DEFAULTS)
}

/// 0.1.0 gave setup files no variables, so one that has a default for them loaded other data then.
pub fn check_variables(variant: &Variant) -> Result<()> {
    match variant.setups.iter().find(|setup| setup.tests_a_given_variable()) {
        Some(setup) => refuse!(
            "{} was not given its variables when this experiment began, so its rounds were of other data; run a new experiment",
            setup.source.path.display()
        ),
        None => Ok(()),
    }
}

/// Gives a boot's facts the form of those that 0.1.0 recorded in other boots, so that the two do not
/// seem to differ. That release knew fewer facts, and took its own guards for settings.
pub fn put_as_first_release(
    environment: &mut Environment,
    variant: &Variant,
    variants: &[Variant],
    earlier: &[Environment],
) {
    environment.retain(|fact, _| !LATER_FACTS.contains(&fact.as_str()));
    let remote = variants.iter().zip(earlier).filter(|(other, _)| other.installation().is_none());
    for guard in GUARDS.into_iter().filter(|_| variant.installation().is_none()) {
        let mut guarded = remote.clone().filter(|(other, _)| !other.settings.contains_key(guard));
        let value = guarded.find_map(|(_, facts)| facts.get("settings")?.get(guard));
        let settings = environment.get_mut("settings").and_then(Value::as_object_mut);
        if let Some((settings, value)) = settings.zip(value) {
            settings.entry(guard).or_insert(value.clone());
        }
    }
}

fn stored_form(environment: &Environment) -> Value {
    let mut stored = serde_json::json!(environment);
    secret::redact_json(&mut stored);
    stored
}

/// The first file that both have seen, and with other contents.
fn changed_file<'a>(before: &'a Environment, now: &Value, fact: &str) -> Option<&'a String> {
    let mut files = before.get(fact)?.as_object()?.iter();
    let has_changed =
        |(name, digest): &(&String, &Value)| now[fact].get(name).is_some_and(|now| now != *digest);
    files.find(has_changed).map(|(name, _)| name)
}

/// `before` may be any variant's.
pub fn check_setup_files(before: &Environment, now: &Environment) -> Result<()> {
    match changed_file(before, &stored_form(now), SETUP_FILES) {
        Some(file) => refuse!(
            "{file}, which a setup file reads, has changed since the experiment began; {REMEDY}"
        ),
        None => Ok(()),
    }
}

pub fn check_build(name: &str, before: &Environment, now: &Environment) -> Result<()> {
    match changed_file(before, &stored_form(now), PROGRAMS) {
        Some(file) => refuse!(
            "the build of {name} has changed since the experiment began: its {file} is another file now; {REMEDY}"
        ),
        None => Ok(()),
    }
}

/// Every other fact that was recorded. A new boot may change these, and the report then says so.
pub fn check_facts(
    name: &str,
    is_remote: bool,
    before: &Environment,
    now: &Environment,
) -> Result<()> {
    let now = stored_form(now);
    let shown = |value: &Value| text_of(value).unwrap_or("not set".into());
    for (fact, then) in before.iter().filter(|(fact, _)| !LATER_FACTS.contains(&fact.as_str())) {
        let now = &now[fact];
        let members = [then, now].into_iter().flat_map(Value::as_object).flatten();
        let mut members = members
            .map(|(member, _)| (member, &then[member], &now[member]))
            .filter(|(member, ..)| !(is_remote && GUARDS.contains(&member.as_str())));
        let change = match then.is_object() {
            true => members.find(|(_, then, now)| then != now),
            false => (then != now).then_some((fact, then, now)),
        };
        if let Some((key, then, now)) = change {
            refuse!("{key} of {name} was {} and is now {}; {REMEDY}", shown(then), shown(now));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn environment(facts: Value) -> Environment {
        serde_json::from_value(facts).unwrap()
    }

    #[test]
    fn new_facts_and_the_harnesss_own_limits_are_no_change() {
        let before = environment(json!({"settings": {"statement_timeout": "1min", "jit": "on"}}));
        let now = |jit| environment(json!({"settings": {"jit": jit}, PROGRAMS: {"postgres": "1"}}));
        assert!(check_facts("a", true, &before, &now("on")).is_ok());
        assert!(check_build("a", &before, &now("on")).is_ok());
        assert!(check_facts("a", false, &before, &now("on")).is_err());
        let refusal = check_facts("a", true, &before, &now("off")).unwrap_err().to_string();
        assert!(refusal.starts_with("jit of a was on and is now off;"), "{refusal}");
    }
}
