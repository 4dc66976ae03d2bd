//! Reads stored rows into the model's types.
//!
//! `ingest()` takes any value that fits a column, and one odd value from another program must not
//! hide every experiment from the views. So what has no meaning here counts as not measured.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

pub fn read<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    let json = String::from_utf8_lossy(json);
    serde_json::from_str(&json).or_else(|why| {
        let mut value = serde_json::from_str(&json)?;
        loop {
            pgrx::check_for_interrupts!();
            match serde_path_to_error::deserialize(&value) {
                Ok(read) => return Ok(read),
                Err(error) if mend(&mut value, &Vec::from_iter(error.path())).is_some() => {}
                Err(_) => return Err(why),
            }
        }
    })
}

/// Makes 1.0 a whole number, and removes anything else.
fn mend(value: &mut Value, path: &[&Segment]) -> Option<()> {
    let (&step, rest) = path.split_first()?;
    let inner = match step {
        Segment::Seq { index } => value.get_mut(index),
        Segment::Map { key } | Segment::Enum { variant: key } => value.get_mut(key),
        Segment::Unknown => None,
    }?;
    if let Some(whole) = inner.as_f64().filter(|number| inner.is_f64() && number.fract() == 0.0) {
        *inner = (whole as i64).into();
        return Some(());
    }
    mend(inner, rest).or_else(|| match (value, step) {
        (Value::Array(items), Segment::Seq { index }) => {
            items.remove(*index);
            Some(())
        }
        (Value::Object(fields), Segment::Map { key }) => fields.remove(key).map(drop),
        _ => None,
    })
}
