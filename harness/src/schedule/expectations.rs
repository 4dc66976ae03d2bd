//! Whether a variant is what its key `expect` says.

use anyhow::{Result, bail};
use benchprobe_model::experiment::Environment;
use serde_json::Value;

use crate::plan::variant::Variant;

/// Whether `wanted` stands in `text` as whole words, so that 6.1 is in 6.1.0 and not in 6.12.
fn mentions(text: &str, wanted: &str) -> bool {
    text.match_indices(wanted).any(|(at, _)| {
        !text[..at].ends_with(|c: char| c.is_alphanumeric() || "._".contains(c))
            && !text[at + wanted.len()..].starts_with(char::is_alphanumeric)
    })
}

pub fn check(variant: &Variant, environment: &Environment) -> Result<()> {
    let name = &variant.spec.name;
    for (key, wanted) in &variant.spec.expect.0 {
        let found = environment.get(key).or(environment["settings"].get(key));
        match found.map(Value::as_str) {
            Some(Some(text)) if mentions(text, wanted) => {}
            Some(Some(text)) => bail!(
                "{name} expects {key} to have \"{wanted}\", but it is \"{text}\"; is the right one booted?"
            ),
            Some(None) => bail!(
                "{name} expects {key}, which cannot be seen; connect as a superuser, or install the extension there"
            ),
            None => {
                let keys = environment.keys().map(String::as_str);
                let near = crate::sys::error::nearest(key, keys).unwrap_or_default();
                bail!(
                    "{name} expects {key}, which is neither a fact nor a setting that is set; did you mean \"{near}\"?"
                )
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::mentions;

    #[test]
    fn an_expectation_matches_whole_words_only() {
        for (text, wanted) in
            [("6.1.0-59-cloud", "6.1"), ("ro pti=on quiet", "pti=on"), ("Mitigation: PTI", "PTI")]
        {
            assert!(mentions(text, wanted), "{wanted}");
        }
        for (text, wanted) in [("6.12.3", "6.1"), ("5.6.1", "6.1"), ("nopti", "pti")] {
            assert!(!mentions(text, wanted), "{wanted}");
        }
    }
}
