//! Several values of a setting or a variable, which make a variant each.

use std::str::FromStr;

use anyhow::Result;

use super::checks::MAX_VARIANTS;
use super::file::Variant;
use super::units::Assignments;
use crate::sys::error::refuse;
use crate::sys::secret;

/// `NAME=A,B`. Double quotes keep a comma inside a value.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    name: String,
    values: Vec<String>,
}

impl Sweep {
    pub fn count(&self) -> usize {
        self.values.len()
    }
}

impl FromStr for Sweep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, list) = text.split_once('=').ok_or("write it as NAME=VALUE or NAME=A,B")?;
        let mut quoted = false;
        let values = list.split(|c| {
            quoted ^= c == '"';
            c == ',' && !quoted
        });
        let values = values.map(|value| value.trim().trim_matches('"').to_owned()).collect();
        if quoted {
            return Err("a double quote is not closed".into());
        }
        Ok(Self { name: name.trim().to_owned(), values })
    }
}

/// Multiplies the variants by each sweep's values.
pub fn apply(
    variants: &mut Vec<Variant>,
    sweeps: &[Sweep],
    place: fn(&mut Variant) -> &mut Assignments,
) -> Result<()> {
    for (position, Sweep { name, values }) in sweeps.iter().enumerate() {
        if sweeps[..position].iter().any(|earlier| earlier.name.eq_ignore_ascii_case(name)) {
            refuse!("{name} is given twice; to compare values, write {name}=A,B");
        }
        let mut held = variants.iter_mut().map(|variant| {
            place(variant)
                .0
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|pair| pair.1.clone())
        });
        let first = held.next();
        if held.any(|value| Some(value) != first) {
            refuse!(
                "the file's variants differ in {name}, and the flag would undo that; change it in the file"
            );
        }
        if variants.len() * values.len() > MAX_VARIANTS {
            refuse!("these flags make more than {MAX_VARIANTS} variants; give fewer values");
        }
        let pairs =
            variants.iter().flat_map(|model| values.iter().map(move |value| (model, value)));
        *variants = pairs
            .map(|(model, value)| {
                let mut variant = model.clone();
                place(&mut variant).0.insert(name.clone(), value.clone());
                variant
                    .tags
                    .extend((values.len() > 1).then(|| secret::redact(&format!("{name}={value}"))));
                variant
            })
            .collect();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_keep_a_comma_in_a_value() {
        let sweep: Sweep = r#"search_path="a,b", c,"#.parse().unwrap();
        assert_eq!(sweep.values, ["a,b", "c", ""]);
        assert!("a=\"b".parse::<Sweep>().is_err());
        assert!("work_mem".parse::<Sweep>().is_err());
    }
}
