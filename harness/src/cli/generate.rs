//! `benchprobe generate`.

use anyhow::Result;

use super::args::Generate;
use crate::spec::tpch;
use crate::sys::error::{Exit, refuse};
use crate::target::generate;

pub fn execute(flags: &Generate) -> Result<Exit> {
    let quoted = |schema: &str| format!("\"{}\"", schema.replace('"', "\"\""));
    match flags {
        Generate::Pgbench { scale, fillfactor, schema } => {
            generate::pgbench(&quoted(schema), *scale, *fillfactor)
        }
        Generate::Tpch { scale_factor, .. } if !tpch::FACTORS.contains(scale_factor) => {
            refuse!("the scale factor must be from 0.01 to 10000")
        }
        Generate::Tpch { scale_factor, schema } => generate::tpch(&quoted(schema), *scale_factor),
    }
    .map(|()| Exit::Done)
}
