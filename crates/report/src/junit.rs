//! The report as JUnit XML, which CI services show as tests. `junit.xml` is its template.

use benchprobe_model::judged::Judged;
use minijinja::{Environment, context};

use crate::{checks, text};

pub fn report(judged: &Judged) -> Result<String, minijinja::Error> {
    let (e, checks) = (judged.experiment, checks::all(judged));
    let xml = Environment::new().render_named_str("junit.xml", include_str!("junit.xml"), context! {
        name => e.name, started => e.started_utc.replace(' ', "T") + ":00", id => e.id,
        errors => checks.iter().filter(|check| check.is_error).count(),
        failures => checks.iter().filter(|check| !check.is_error && check.finding.is_some()).count(),
        skipped => usize::from(checks.iter().all(|check| !check.is_error && check.finding.is_none()) && !judged.gate().judged),
        checks, report => text::report(judged).join("\n"),
    })?;
    // XML has no way to write these.
    let is_barred = |c: char| c.is_control() && c != '\n' || matches!(c, '\u{fffe}' | '\u{ffff}');
    Ok(xml.replace("&#x2f;", "/").replace(is_barred, " "))
}
