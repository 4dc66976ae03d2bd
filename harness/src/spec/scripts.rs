//! Lists of scripts, as an experiment file gives them.

use std::path::PathBuf;

use indexmap::IndexSet;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::source::Source;
use super::units::Axis;

/// The key `script`: a path, or a list of them. It is never empty.
#[derive(Clone, Debug)]
pub struct Scripts(pub Vec<Source>);

impl Scripts {
    pub fn at(paths: &[PathBuf]) -> Self {
        Self(paths.iter().map(|path| Source::at(path)).collect())
    }
}

impl<'de> Deserialize<'de> for Scripts {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Axis::<PathBuf>::deserialize(from).map(|paths| Self::at(&paths.0))
    }
}

/// One script is a plain path, as in the plans that 0.1.0 stored.
impl Serialize for Scripts {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if let [only] = &self.0[..] { only.serialize(to) } else { self.0.serialize(to) }
    }
}

/// The variants' own scripts. Each list has one for each of the workloads' scripts, in their order.
#[derive(Clone, Debug, Default)]
pub struct Rewrites {
    pub originals: IndexSet<PathBuf>,
    pub lists: Vec<Scripts>,
}
