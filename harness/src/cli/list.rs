//! `benchprobe list`.

use anyhow::Result;

use super::args;
use super::stdout::print;
use crate::store::Store;
use crate::store::home::Home;
use crate::sys::error::Exit;

pub fn execute(flags: &args::List) -> Result<Exit> {
    let home = Home::open()?;
    let mut store = Store::open(&home, flags.store.as_deref(), &[])?;
    store.synchronise(&home)?;
    print(&store.list(flags.format)?).map(|()| Exit::Done)
}
