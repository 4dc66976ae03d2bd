//! The words that keys and flags take.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// Defines keywords that are spelt the same in a file, in a flag and in a message.
macro_rules! keywords {
    ($($name:ident { $($(#[$choice_meta:meta])* $choice:ident),* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name { $($(#[$choice_meta])* $choice),* }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

keywords! {
    Schedule { Auto, Sliced, Blocks }
    Protocol { Simple, Extended, Prepared }
    Fit { Buffers, Ram, Disk }
    Probe { Empty, Txid, Jit }
    Builtin { Noop, #[serde(rename = "select-1")] Select1, TxidCurrent, SelectOnly, SimpleUpdate, TpcbLike }
}

impl Builtin {
    /// Whether pgbench itself has it; these run on pgbench's tables.
    pub fn is_pgbenchs(self) -> bool {
        matches!(self, Self::SelectOnly | Self::SimpleUpdate | Self::TpcbLike)
    }
}
