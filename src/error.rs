//! Errors in PostgreSQL's style: a SQLSTATE, the symptom, and the remedy as a hint.

use pgrx::pg_sys::panic::ErrorReport;
use pgrx::{PgLogLevel, PgSqlErrorCode};

#[track_caller]
pub fn raise(code: PgSqlErrorCode, message: impl Into<String>, hint: impl Into<String>) -> ! {
    ErrorReport::new(code, message.into(), "benchprobe").set_hint(hint).report(PgLogLevel::ERROR);
    unreachable!("an ERROR does not return")
}

/// The argument's value. The functions are not STRICT, so that NULL cannot pass for a measurement.
#[track_caller]
pub fn required<T>(value: Option<T>, name: &str, hint: &str) -> T {
    let Some(value) = value else {
        let code = PgSqlErrorCode::ERRCODE_NULL_VALUE_NOT_ALLOWED;
        raise(code, format!("{name} must not be null"), hint)
    };
    value
}

/// A count from `least` to `most`.
#[track_caller]
pub fn count(value: Option<i64>, name: &str, least: i64, most: i64) -> i64 {
    match value {
        Some(value) if (least..=most).contains(&value) => value,
        _ => {
            let hint = format!("Give a number from {least} to {most}.");
            let value = required(value, name, &hint);
            let code = PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE;
            raise(code, format!("{name} is out of range: {value}"), hint)
        }
    }
}
