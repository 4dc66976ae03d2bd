//! The arithmetic behind benchprobe's summaries and verdicts. `docs/verdicts.md` explains the rules.
#![forbid(unsafe_code)]

mod carryover;
pub mod clearing;
pub mod coarse;
pub mod histogram;
pub mod leak;
pub mod mix;
pub mod sequence;
mod staircase;
pub mod steps;
pub mod unpaired;
pub mod verdict;
