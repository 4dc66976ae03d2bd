//! Applies a variant's change to a running server for one run, and undoes it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::undoing::{self, Undoing};
use crate::pg::connection::{Connection, Endpoint};
use crate::plan::layout::Layout;
use crate::plan::trial::Steps;
use crate::plan::variant::Variant;
use crate::spec::source::Source;
use crate::sys::error::refuse;
use crate::sys::{interrupt, progress};

/// How long other people's transactions may keep a new index from being used.
const RIPENING: Duration = Duration::from_secs(10);

thread_local! {
    /// The variant whose run is under way, in an experiment in which any has a change.
    static AWAKE: RefCell<Option<usize>> = const { RefCell::new(None) };
}

/// Every variant on a running server has one, since none may be measured with another's change.
pub struct Trial<'plan> {
    variant: &'plan Variant,
    endpoint: Endpoint,
    pub must_be_alone: bool,
    /// Whether the server may hold a record of this variant's.
    is_due: bool,
    /// While the change is in place, its lock keeps `clean` away.
    holder: Option<Connection>,
    /// What the first apply changed, once its rehearsal has shown that nobody else did any of it.
    rehearsed: Option<BTreeSet<String>>,
}

impl<'plan> Trial<'plan> {
    /// It changes nothing yet.
    pub fn new(
        layout: &Layout<'plan>,
        endpoint: &Endpoint,
        connection: &Connection,
    ) -> Result<Self> {
        undoing::check_none(connection)?;
        if layout.variant.trial().is_some() && !connection.is_direct()? {
            refuse!("apply and undo need a session of their own; connect without the pooler");
        }
        Ok(Self {
            variant: layout.variant,
            endpoint: endpoint.clone(),
            must_be_alone: layout.peers.iter().any(|peer| peer.trial().is_some()),
            is_due: false,
            holder: None,
            rehearsed: None,
        })
    }

    /// Before a run. `schema` holds the cell's tables, if they are the harness's own.
    pub fn begin(&mut self, watcher: &Connection, schema: Option<&str>) -> Result<()> {
        self.end()?;
        if self.must_be_alone {
            ensure!(
                AWAKE.with_borrow(Option::is_none),
                "on a running server, variants with apply cannot be awake together; use a script, or a copy (--dump)"
            );
            AWAKE.set(Some(self.variant.position));
        }
        let applied = undoing::check_none(watcher).and_then(|()| match self.variant.trial() {
            Some(files) => self.apply(files, schema),
            None => Ok(()),
        });
        // An undo may have built an index too.
        let ready = applied.and_then(|()| match self.must_be_alone {
            true => await_indexes(watcher),
            false => Ok(()),
        });
        ready.inspect_err(|_| self.end_or_warn())
    }

    fn apply(&mut self, [apply, undo]: [&Source; 2], schema: Option<&str>) -> Result<()> {
        let [apply_file, undo_file] = [apply, undo].map(|file| file.path.display());
        progress::status(format_args!("{}: applying {apply_file}", self.variant.spec.name));
        let connection = undoing::take_charge(&self.endpoint)?;
        let path = connection
            .column("SELECT reset_val FROM pg_settings WHERE name = 'search_path'", &[])?;
        let own = self.variant.settings.get("search_path").map(String::as_str);
        let mut undoing = Undoing {
            variant: self.variant.spec.name.clone(),
            sql: undo.text.clone(),
            search_path: schema.or(own).map_or(path.concat(), str::to_owned),
            changed: None,
            before: undoing::catalog(&connection)?,
        };
        let steps = Steps::of(&apply.text)?;
        let can_rehearse = steps.are_atomic() && Steps::of(&undo.text)?.are_atomic();
        let mut all = || {
            undoing.begin(&connection)?;
            undoing.enter(&connection)?;
            undoing::send(&connection, &steps.0).with_context(|| format!("{apply_file} failed"))?;
            let mut changed = undoing::changes(&undoing.before, &undoing::catalog(&connection)?);
            // Other sessions may have changed their own objects meanwhile.
            if let Some(rehearsed) = &self.rehearsed {
                ensure!(
                    rehearsed.is_subset(&changed),
                    "{apply_file} no longer changes what it did at first; give each object that it makes a name that nobody else uses"
                );
                changed.clone_from(rehearsed);
            } else if !can_rehearse {
                changed.retain(|title| undoing::is_open_to_concurrently(title));
            }
            ensure!(
                !changed.is_empty(),
                "{apply_file} changes nothing; if what it makes is there already, swap the two files"
            );
            undoing.narrow(&connection, changed)?;
            if can_rehearse && self.rehearsed.is_none() {
                connection.execute("SAVEPOINT rehearsal")?;
                let rehearsed = undoing.run_and_check(&connection);
                rehearsed
                    .with_context(|| format!("nothing was changed, since {undo_file} fails"))?;
                connection.execute("ROLLBACK TO rehearsal")?;
            }
            Ok(())
        };
        self.is_due = true;
        if steps.are_atomic() { undoing::atomically(&connection, all) } else { all() }?;
        (self.holder, self.rehearsed) =
            (Some(connection), undoing.changed.filter(|_| can_rehearse));
        Ok(())
    }

    /// After a run, even after Ctrl-C.
    pub fn end(&mut self) -> Result<()> {
        AWAKE.with_borrow_mut(|awake| awake.take_if(|awake| *awake == self.variant.position));
        // A new connection works whatever has become of this one.
        self.holder = None;
        match std::mem::take(&mut self.is_due) {
            true => interrupt::despite(|| undoing::finish_any(&self.endpoint)),
            false => Ok(()),
        }
    }

    pub fn end_or_warn(&mut self) {
        if let Err(error) = self.end() {
            progress::warn(format_args!("note: run \"benchprobe clean --dsn ...\": {error:#}"));
        }
    }
}

/// Otherwise an index that helps would be reported to make no difference.
fn await_indexes(connection: &Connection) -> Result<()> {
    let mut names = Vec::new();
    let usable = interrupt::poll(RIPENING, || {
        names = connection.column(include_str!("../../sql/trial/unusable.sql"), &[])?;
        Ok(names.is_empty().then_some(()))
    })?;
    usable.with_context(|| {
        format!(
            "PostgreSQL will not use the new index {} while an older transaction is open; end that (see backend_xid in pg_stat_activity), or build the index CONCURRENTLY",
            names.join(", ")
        )
    })
}
