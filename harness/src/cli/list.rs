//! `benchprobe list`.

use anyhow::Result;

use super::args::{self, Format};
use crate::store::Store;
use crate::store::home::Home;
use crate::sys::error::{Exit, refuse};

pub fn execute(flags: &args::List) -> Result<Exit> {
    let home = Home::open()?;
    let mut store = Store::open(&home, flags.store.as_deref(), &[])?;
    store.synchronise(&home)?;
    let lines = match flags.format {
        Format::Json => {
            let sql = "SELECT jsonb_pretty(to_jsonb(ARRAY(SELECT e FROM benchprobe.experiments e ORDER BY started_at)))";
            store.lines(sql, &[])?
        }
        Format::Html => refuse!("a list has no HTML form; use text, json or markdown"),
        format => {
            let markdown = (format == Format::Markdown).to_string();
            store.lines("SELECT benchprobe._list_experiments($1)", &[Some(&markdown)])?
        }
    };
    super::print(&lines.join("\n")).map(|()| Exit::Done)
}
