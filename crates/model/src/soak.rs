//! One backend's memory over one long run.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::experiment::CellId;

words! {
    #[derive(Default)]
    SoakStatus { #[default] Ok, Failed, Skipped }
}

words! {
    EndedBy { Completion, Budget, MemoryCap }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Soak {
    pub status: SoakStatus,
    pub message: Option<String>,
    pub ended_by: Option<EndedBy>,
    pub iterations: Option<u64>,
    pub seconds: Option<f64>,
    /// For one iteration. Without it, the positions are seconds.
    pub margin_bytes: Option<f64>,
    /// It may have compiled queries.
    #[serde(default, deserialize_with = "or_default")]
    pub used_jit: bool,
    #[serde(default, deserialize_with = "or_default")]
    pub positions: Vec<f64>,
    #[serde(default, deserialize_with = "or_default", serialize_with = "as_counted")]
    pub private_bytes: Vec<f64>,
    /// In order of position.
    #[serde(default, deserialize_with = "or_default")]
    pub censuses: Vec<Census>,
    /// Private bytes once the statement had ended,
    #[serde(serialize_with = "as_counted")]
    pub after_statement: Option<f64>,
    /// and the transaction.
    #[serde(serialize_with = "as_counted")]
    pub after_transaction: Option<f64>,
    /// It comes in a record of its own.
    #[serde(default, skip_serializing)]
    pub stack: Option<LeakStack>,
}

/// Who allocated the memory that a backend lost outside its memory contexts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeakStack {
    /// The file whose code allocated most of it, such as `libxml2.so.2.9.14`,
    pub library: String,
    /// and its share of all that was seen to grow.
    pub share: f64,
    /// The stack that allocated most of that, from the innermost function outwards.
    pub functions: Vec<String>,
}

/// A backend's memory contexts at one position of a soak, in bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Census {
    #[serde(serialize_with = "as_counted")]
    pub at: Option<f64>,
    /// Of the whole process.
    #[serde(serialize_with = "as_counted")]
    pub private: Option<f64>,
    #[serde(serialize_with = "as_counted")]
    pub total: Option<f64>,
    #[serde(default, deserialize_with = "or_default", serialize_with = "as_counted")]
    pub by_name: BTreeMap<String, f64>,
    /// How much of `total` is in use, where that was measured,
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "as_counted")]
    pub used: Option<f64>,
    /// and of `by_name`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", serialize_with = "as_counted")]
    pub used_by_name: BTreeMap<String, f64>,
}

/// A row of the table `soak`.
#[derive(Debug, Deserialize)]
pub struct StoredSoak {
    pub cell: CellId,
    pub variant: String,
    #[serde(flatten)]
    pub soak: Soak,
}

impl Soak {
    pub fn skipped(reason: impl Into<String>) -> Self {
        Self { status: SoakStatus::Skipped, message: Some(reason.into()), ..Self::default() }
    }

    pub fn failed(message: String) -> Self {
        Self { status: SoakStatus::Failed, message: Some(message), ..Self::default() }
    }
}

/// Reads a null column as empty.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// Writes whole numbers without a fraction.
fn as_counted<S: Serializer>(figures: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
    fn counted(value: Value) -> Value {
        match (value.as_f64(), value) {
            (Some(figure), _) if figure == figure as u64 as f64 => (figure as u64).into(),
            (_, Value::Array(items)) => items.into_iter().map(counted).collect(),
            (_, Value::Object(fields)) => {
                fields.into_iter().map(|(name, field)| (name, counted(field))).collect()
            }
            (_, other) => other,
        }
    }
    counted(serde_json::to_value(figures).map_err(serde::ser::Error::custom)?).serialize(to)
}
