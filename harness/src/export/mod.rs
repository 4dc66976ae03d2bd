//! What `--out` keeps: all that someone else needs to check a verdict or to repeat it.

pub mod folder;
mod included;
mod repeat;
