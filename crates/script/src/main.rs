//! Prints the extension's SQL script. It is the only part of `cargo pgrx package` that needs a
//! program, and building all of cargo-pgrx for it would take minutes.
//!
//! Usage: benchprobe-script MODULE CONTROL_FILE

use std::error::Error;

use object::{Object, ObjectSection};
use pgrx_sql_entity_graph::section::decode_entities;
use pgrx_sql_entity_graph::{ControlFile, PgrxSql, SqlGraphEntity};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, module, control] = &Vec::from_iter(std::env::args_os())[..] else {
        return Err("give the module and its control file".into());
    };
    let bytes = std::fs::read(module)?;
    let file = object::File::parse(&*bytes)?;
    let section = file.section_by_name(".pgrxsc").ok_or("the module has been stripped")?;
    let version = env!("CARGO_PKG_VERSION");
    let control = ControlFile::from_path_with_cargo_version(control, version)?;
    let entities = [SqlGraphEntity::ExtensionRoot(control)]
        .into_iter()
        .chain(decode_entities(section.data()?)?);
    print!("{}", PgrxSql::build(entities, "benchprobe".into(), false)?.to_sql()?);
    Ok(())
}
