//! Values that read the same in a flag and in a file.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use indexmap::IndexMap;
use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::keywords::Fit;

fn scalar_text(value: toml::Value) -> Result<String, String> {
    match value {
        toml::Value::String(text) => Ok(text),
        toml::Value::Array(_) | toml::Value::Table(_) => Err("expected a single value".into()),
        other => Ok(other.to_string()),
    }
}

/// Reads a type through `FromStr`, from a string or a number, and writes it through `Display`.
macro_rules! as_text {
    ($($name:ident),*) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let text = scalar_text(toml::Value::deserialize(from)?);
                text.and_then(|text| text.parse()).map_err(de::Error::custom)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                match self.to_string().parse() {
                    Ok(number) => to.serialize_u32(number),
                    Err(_) => to.collect_str(self),
                }
            }
        }
    )*};
}

as_text!(Span, Percent, Count, Scale, Size);

/// A length of time. A bare number is seconds, as in pgbench.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const LIMIT: Duration = Duration::from_secs(28 * 24 * 3600);
        let lower = text.trim().to_lowercase();
        let time = match lower.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(&lower).ok(),
        };
        time.filter(|&time| time <= LIMIT).map(Self).ok_or_else(|| {
            format!(
                "\"{text}\" is not a time of up to 28 days; write it like 500ms, 30s, 5min or 2h"
            )
        })
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A percentage above 0 and under 100. The sign is required: 0.5 could mean a half or 0.5%.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Percent(pub f64);

impl Percent {
    pub fn share(self) -> f64 {
        self.0 / 100.0
    }
}

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
        number.filter(|n| (0.001..=99.999).contains(n)).map(Self).ok_or_else(|| {
            format!("\"{text}\" is not a percentage from 0.001 to 99.999; write it like 2% or 0.5%")
        })
    }
}

impl Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

/// Bytes, with PostgreSQL's units: 1kB is 1,024.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = parse_size::Config::new().with_binary().parse_size(text.trim());
        let size = size.ok().filter(|&bytes| bytes > 0).map(Self);
        size.ok_or_else(|| format!("\"{text}\" is not a size; write it like 16B, 4kB or 512MB"))
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}B", self.0)
    }
}

/// A number of clients or threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    Exactly(u32),
    /// `4x`: so many for each core of this machine.
    PerCore(u32),
    /// `clients`: a thread for each client.
    Clients,
}

impl Count {
    pub const LIMIT: u32 = 10_000;
}

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |digits: &str| digits.parse().ok().filter(|n| (1..=Self::LIMIT).contains(n));
        let count = match text.trim() {
            "clients" => Some(Self::Clients),
            text => match text.strip_suffix('x') {
                Some(factor) => number(factor).map(Self::PerCore),
                None => number(text).map(Self::Exactly),
            },
        };
        count.ok_or_else(|| {
            format!("\"{text}\" is not a count; give 1 to {}, or 4x for four a core", Self::LIMIT)
        })
    }
}

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exactly(count) => write!(f, "{count}"),
            Self::PerCore(factor) => write!(f, "{factor}x"),
            Self::Clients => f.write_str("clients"),
        }
    }
}

/// The size of pgbench's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    Exactly(u32),
    Fitting(Fit),
}

impl FromStr for Scale {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().parse().ok().filter(|n| (1..=1_000_000).contains(n));
        number
            .map(Self::Exactly)
            .or(Fit::from_str(text.trim(), true).ok().map(Self::Fitting))
            .ok_or_else(|| {
                format!("\"{text}\" is not a scale; give 1 to 1000000, or buffers, ram or disk (olap takes a scale factor)")
            })
    }
}

impl Display for Scale {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exactly(scale) => scale.fmt(f),
            Self::Fitting(fit) => fit.fmt(f),
        }
    }
}

/// One value or a list of them. It is empty only where it was left out.
#[derive(Clone, Debug, Serialize)]
pub struct Axis<T>(pub Vec<T>);

impl<T> Default for Axis<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Axis<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each value, or a single `None` where it was left out.
    pub fn each(&self) -> impl Iterator<Item = Option<&T>> {
        self.0.iter().map(Some).chain(self.is_empty().then_some(None))
    }
}

// By hand, because serde's untagged enums lose the reason why a value was refused.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for Axis<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a value or a list of values")
            }

            fn visit_i64<E: de::Error>(self, value: i64) -> Result<Vec<T>, E> {
                T::deserialize(value.into_deserializer()).map(|one| vec![one])
            }

            fn visit_str<E: de::Error>(self, value: &str) -> Result<Vec<T>, E> {
                T::deserialize(value.into_deserializer()).map(|one| vec![one])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                let items = Vec::deserialize(de::value::SeqAccessDeserializer::new(items))?;
                if items.is_empty() {
                    return Err(de::Error::custom("the list is empty; give at least one value"));
                }
                Ok(items)
            }
        }

        from.deserialize_any(Visitor(PhantomData)).map(Self)
    }
}

/// A command without a shell: a list of words, or a string that is split as a shell would.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Words(pub Vec<String>);

impl Words {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let words = match toml::Value::deserialize(from)? {
            toml::Value::Array(words) => words.into_iter().map(scalar_text).collect(),
            line => scalar_text(line)
                .and_then(|line| shlex::split(&line).ok_or("a quote is not closed".into())),
        };
        words.map(Self).map_err(de::Error::custom)
    }
}

/// Names with their values as text: settings or variables.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Assignments(pub IndexMap<String, String>);

impl Assignments {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// TOML reads `auto_explain.log_analyze = true` as a table within a table.
    fn add(&mut self, prefix: &str, table: toml::Table) -> Result<(), String> {
        for (name, value) in table {
            let name = format!("{prefix}{name}");
            match value {
                toml::Value::Table(inner) => self.add(&format!("{name}."), inner)?,
                value => {
                    let text = scalar_text(value).map_err(|reason| format!("{name}: {reason}"))?;
                    self.0.insert(name, text);
                }
            }
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Assignments {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut assignments = Self::default();
        assignments.add("", toml::Table::deserialize(from)?).map_err(de::Error::custom)?;
        Ok(assignments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_as_people_write_them() {
        for (text, ms) in
            [("5min", 300_000), ("5 MIN", 300_000), ("5M", 300_000), ("1.5", 1500), ("20ms", 20)]
        {
            assert_eq!(text.parse(), Ok(Span(Duration::from_millis(ms))), "{text}");
        }
        for text in ["", "-1", "nan", "inf", "1e30", "1year", "soon"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_percentage_needs_its_sign() {
        assert_eq!("0.5 %".parse(), Ok(Percent(0.5)));
        for text in ["0.02", "2", "0%", "100%", "NaN%", "0,5%"] {
            assert!(text.parse::<Percent>().is_err(), "{text}");
        }
    }

    #[test]
    fn what_is_written_reads_back() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..1000 {
            let span = Span(Duration::from_millis(rng.u64(..1 << 31)));
            assert_eq!(span.to_string().parse(), Ok(span));
            let percent = Percent(0.01 + rng.f64() * 99.0);
            assert_eq!(percent.to_string().parse(), Ok(percent));
            let n = rng.u32(1..=Count::LIMIT);
            let count = [Count::Exactly(n), Count::PerCore(n), Count::Clients][rng.usize(..3)];
            assert_eq!(count.to_string().parse(), Ok(count));
        }
    }
}
