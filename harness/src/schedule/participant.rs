//! A variant in a round, from the start of its run to its outcome.

use std::time::Duration;

use anyhow::{Result, anyhow};

use super::conditions::{Conditions, KeepOutput};
use super::method::Method;
use super::outcome::{Failed, Run};
use super::session::Session;
use crate::instrument::measured::Measured;
use crate::instrument::monitor::OutOfIds;
use crate::pg::failure::Fault;
use crate::sys::interrupt;
use crate::target::Target;

/// How long a server may take to log why a run failed.
const LOGGING_TIME: Duration = Duration::from_secs(2);

/// Its first error takes it out, and leaves the others running.
pub struct Participant<'a, 'plan> {
    pub target: &'a mut Target<'plan>,
    pub session: Option<Session<'a>>,
    error: Option<anyhow::Error>,
}

impl<'a, 'plan> Participant<'a, 'plan> {
    pub fn begin(
        target: &'a mut Target<'plan>,
        conditions: Conditions<'a>,
        method: &'a Method,
    ) -> Self {
        match Session::begin(target, conditions, method) {
            Ok(session) => Self { target, session: Some(session), error: None },
            Err(error) => Self { target, session: None, error: Some(error) },
        }
    }

    pub fn step<T>(&mut self, action: impl FnOnce(&mut Session) -> Result<T>) -> Option<T> {
        let session = self.session.as_mut().filter(|_| self.error.is_none())?;
        let outcome = action(session);
        if outcome.is_err() {
            // Whatever it still does must not take time from the others.
            _ = session.freeze();
        }
        outcome.map_err(|error| self.error = Some(error)).ok()
    }

    /// `measured` is what its session has concluded. A server that `stays` goes on to another cell.
    pub fn conclude(
        mut self,
        measured: Option<Measured>,
        stays: bool,
        keep: KeepOutput,
    ) -> Result<Run> {
        let rested = match measured {
            Some(measured) if stays => Ok(measured),
            Some(measured) => self.target.rest(measured.xids > 0.0).map(|()| measured),
            None => Err(self.error.take().unwrap_or_else(|| anyhow!("the run did not start"))),
        };
        interrupt::check()?;
        if rested.as_ref().is_err_and(|error| error.is::<OutOfIds>()) {
            return Err(OutOfIds.into());
        }
        let outcome = rested.map_err(|error| self.fail(&error));
        keep(self.target, self.session.as_ref().map(|session| session.load.workspace()))?;
        self.session = None;
        if !stays {
            self.target.abandon();
        }
        Ok(Run { variant: self.target.variant.spec.name.clone(), outcome })
    }

    fn fail(&mut self, error: &anyhow::Error) -> Failed {
        if let Some(session) = &mut self.session {
            // A postmaster that is frozen cannot log the crash of its child.
            session.thaw();
            std::thread::sleep(Duration::from_millis(100));
            if let Some(cluster) = self.target.cluster() {
                _ = interrupt::poll(LOGGING_TIME, || Ok(cluster.complaint()));
            }
        }
        let errors = self.session.as_ref().map_or(0, |session| session.load.errors()).max(1);
        let fault = Fault::of(error);
        Failed {
            message: self.target.explain(error),
            errors,
            was_starved: fault == Fault::Starved,
            is_lost: fault == Fault::Lost && self.target.cluster().is_none(),
        }
    }
}
