//! `benchprobe generate`.

use anyhow::Result;

use super::args::Generate;
use crate::spec::tpch;
use crate::sys::error::Exit;
use crate::target::generate;

pub fn execute(flags: &Generate) -> Result<Exit> {
    let quoted = |schema: &str| format!("\"{}\"", schema.replace('"', "\"\""));
    match flags {
        Generate::Pgbench { scale, fillfactor, schema } => {
            generate::pgbench(&quoted(schema), *scale, *fillfactor)
        }
        Generate::Tpch { scale_factor, schema } => {
            tpch::check_factor(*scale_factor)?;
            generate::tpch(&quoted(schema), *scale_factor)
        }
    }
    .map(|()| Exit::Done)
}
