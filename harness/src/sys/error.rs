//! How the command ends.

use std::fmt;

const FULL_DISK: &str = "the disk is full: free some space (\"benchprobe clean\" removes loaded data), or use a smaller scale";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Finding = 1,
    BadInput = 2,
    Failed = 3,
}

/// A mistake in what the user gave. The message names the cause and the remedy.
#[derive(Debug)]
pub struct BadInput(pub String);

impl fmt::Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadInput {}

impl From<&anyhow::Error> for Exit {
    fn from(error: &anyhow::Error) -> Self {
        if error.is::<BadInput>() { Self::BadInput } else { Self::Failed }
    }
}

macro_rules! bad_input {
    ($($message:tt)*) => { anyhow::Error::new($crate::sys::error::BadInput(format!($($message)*))) };
}

/// Returns a [`BadInput`] error.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::sys::error::bad_input!($($message)*)) };
}

pub(crate) use {bad_input, refuse};

/// The candidate that `word` most likely meant.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |candidate: &str| strsim::jaro_winkler(&word.to_lowercase(), candidate);
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// An error's whole chain, with a remedy where its cause is a common one.
pub fn describe(error: &anyhow::Error) -> String {
    let message = format!("{error:#}");
    let is_full = ["No space left on device", "Disk quota exceeded"]
        .iter()
        .any(|words| message.contains(words));
    if is_full && !message.contains(FULL_DISK) {
        format!("{message}; {FULL_DISK}")
    } else {
        message
    }
}
