//! The capture file: one JSON object, readable only by its owner.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use serde::Deserialize;

use crate::{Capture, Error, FORMAT};

const MARK: &[u8] = b"\"benchprobe_capture\"";

/// Whether a file that starts with these bytes is a capture file, even one that was indented since.
pub(crate) fn is_capture(start: &[u8]) -> bool {
    let inside = start.trim_ascii_start().strip_prefix(b"{");
    inside.is_some_and(|rest| rest.trim_ascii_start().starts_with(MARK))
}

impl Capture {
    /// The parser's own message is dropped, because it may quote a value.
    pub(crate) fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Version {
            benchprobe_capture: u32,
        }
        let damaged = |_| Error::Damaged(path.into());
        let format = serde_json::from_slice::<Version>(bytes).map_err(damaged)?.benchprobe_capture;
        if format > FORMAT {
            return Err(Error::Newer(path.into(), format));
        }
        let capture: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        let is_sound = capture.units.iter().all(|unit| {
            unit.session < capture.sessions.len()
                && unit.weight > 0.0
                && !unit.executions.is_empty()
                && unit.executions.iter().all(|e| e.statement < capture.statements.len())
        });
        if is_sound { Ok(capture) } else { Err(Error::Damaged(path.into())) }
    }

    /// Refuses a place that holds anything but a capture file or an empty file.
    pub fn check_place(path: &Path) -> Result<(), Error> {
        let failed = |cause| Error::Write(path.into(), cause);
        match fs::symlink_metadata(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                fs::metadata(folder(path)).map(drop).map_err(failed)
            }
            Err(cause) => Err(failed(cause)),
            Ok(found) if !found.is_file() => Err(Error::Occupied(path.into())),
            Ok(_) => {
                let mut start = Vec::new();
                File::open(path)
                    .and_then(|f| f.take(256).read_to_end(&mut start))
                    .map_err(failed)?;
                let is_free = start.is_empty() || is_capture(&start);
                if is_free { Ok(()) } else { Err(Error::Occupied(path.into())) }
            }
        }
    }

    /// The file appears whole or not at all, with mode 0600.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        Self::check_place(path)?;
        let write = || -> io::Result<()> {
            let file = tempfile::Builder::new().prefix(".capture").tempfile_in(folder(path))?;
            let mut out = BufWriter::new(file.as_file());
            serde_json::to_writer(&mut out, self)?;
            out.write_all(b"\n")?;
            out.into_inner()?.sync_all()?;
            file.persist(path).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(|cause| Error::Write(path.into(), cause))
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
