//! Reports of a judged experiment. This crate decides nothing; it words and lays out.
//!
//! `words` and `numbers` make phrases. `headline`, `tables` and `notes` make a report's parts from
//! them, and each format has a module that puts those together.
#![forbid(unsafe_code)]

pub mod bencher;
mod bisection;
mod changes;
mod checks;
mod circumstances;
mod conflicts;
mod flames;
mod functions;
mod headline;
pub mod html;
pub mod json;
pub mod junit;
mod kind;
mod leak_words;
pub mod list;
mod machine_words;
pub mod markdown;
mod metrics;
mod needs;
mod note;
mod notes;
mod numbers;
mod plans;
pub mod probes;
mod replay;
mod scope;
mod sweep;
mod table;
mod tables;
pub mod text;
pub mod titles;
mod words;
