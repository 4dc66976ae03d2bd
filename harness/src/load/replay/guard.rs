//! What keeps a replay from harming someone else's server.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::omission::Omission;

/// For a session. Only a transaction that will be rolled back is let write.
pub const SESSION: &str = "SET default_transaction_read_only = on; SET lock_timeout = '1s'";
/// Others queue behind a statement that waits for a lock.
pub const LOCAL_LOCK_TIMEOUT: &str = "SET LOCAL lock_timeout = '1s'";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

pub fn lifts_read_only(sql: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\bread\s+write\b"));
    SIGN.is_match(sql)
}

/// Why a statement or a function's body may not run even if it is rolled back. Strings count too,
/// since they may be code.
pub fn harm(sql: &str) -> Option<Omission> {
    static SETVAL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)\bsetval"?\s*\("#));
    static TRUNCATE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?im)(^|[;'$/]|\b(begin|then|else|loop))\s*truncate[\s"]"#));
    let rewinds = SETVAL.is_match(sql).then_some(Omission::Unguarded);
    rewinds.or_else(|| TRUNCATE.is_match(sql).then_some(Omission::Locks))
}
