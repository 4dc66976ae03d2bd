//! The vocabulary that the harness, the store, the rules and the reports share. It holds no rule.
//!
//! What is gathered: [`experiment`], [`run`], [`soak`] and [`notice`]. What is concluded from it:
//! [`judged`], with [`verdict`], [`cause`], [`leak`] and [`warning`].
//!
//! An enum's name in SQL and JSON is its name here, in snake case.
#![forbid(unsafe_code)]

/// Defines an enum whose variants are words in SQL, JSON and reports.
#[macro_export]
macro_rules! words {
    ($(#[$outer:meta])* $name:ident { $($(#[$inner:meta])* $variant:ident),+ $(,)? }) => {
        $(#[$outer])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { $($(#[$inner])* $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }
        $crate::serde_plain::derive_display_from_serialize!($name);
        $crate::serde_plain::derive_fromstr_from_deserialize!($name);
    };
}

#[doc(hidden)]
pub use serde_plain;

pub mod bisection;
pub mod cause;
pub mod digest;
pub mod experiment;
pub mod import;
pub mod judged;
pub mod leak;
pub mod metric;
pub mod notice;
pub mod profile;
pub mod record;
pub mod replay;
pub mod replayed;
pub mod resume;
pub mod run;
pub mod scope;
pub mod soak;
pub mod verdict;
pub mod warning;
pub mod work;

/// The version of experiment files and JSON reports.
pub const FORMAT: u32 = 1;
/// The version of the rules that judge a new experiment.
pub const METHOD: u32 = 2;

/// What holds unless the user says otherwise.
pub mod defaults {
    pub const MARGIN: f64 = 0.02;
    pub const CONFIDENCE: f64 = 0.95;
    /// For each variant, where variants need boots of their own.
    pub const BOOTS: u32 = 3;

    /// The bytes an iteration below which memory is stable.
    pub const fn leak_margin(uses_jit: bool) -> f64 {
        if uses_jit { 4096.0 } else { 16.0 }
    }
}
