//! What must not be kept, and what must not be shown.

use benchprobe_capture::Reason;

use crate::{capture, left_out, log, sent};

#[test]
fn a_password_is_counted_and_kept_nowhere() {
    for sql in [
        "CREATE ROLE r LOGIN PASSWORD 'hunter2'",
        "alter user r encrypted password /* new */ $$hunter2$$",
        "SELECT 1; ALTER ROLE r PASSWORD E'hunter2'",
        "CREATE USER MAPPING FOR r SERVER s OPTIONS (password 'hunter2')",
        "CREATE SUBSCRIPTION s CONNECTION 'host=h password=hunter2' PUBLICATION p",
        "SELECT dblink_connect('password=hunter2 dbname=d')",
        "INSERT INTO hooks VALUES ('postgres://r:hunter2@h/d')",
        "DO $$ BEGIN EXECUTE 'ALTER ROLE r PASSWORD ''hunter2'''; END $$",
        "SELECT crypt('hunter2', gen_salt('bf'))",
        "SET app.jwt_secret = 'hunter2'",
        "SELECT set_config('app.jwt_secret', 'hunter2', false)",
    ] {
        let found = capture(sent(["SELECT set_config('a.b', 'c', false)", "BEGIN", sql, "COMMIT"]));
        assert_eq!(left_out(&found), [(Reason::Password, 1)], "{sql}");
        assert!(!serde_json::to_string(&found).unwrap().contains("hunter2"), "{sql}");
    }
}

#[test]
fn what_acts_outside_the_database_is_left_out() {
    for sql in [
        "COPY t TO PROGRAM 'true'",
        "COPY (SELECT a FROM t) TO '/absent'",
        "ALTER SYSTEM SET work_mem = '1GB'",
        "SELECT * FROM public.dblink('other', 'SELECT 1') AS t (a int)",
        "SELECT \"pg_terminate_backend\"(1)",
        "SELECT 1; DROP DATABASE d",
        "CREATE FOREIGN TABLE f () SERVER s",
        "DO $$ BEGIN COPY t TO '/absent'; END $$",
        "SELECT cron.schedule('* * * * *', 'VACUUM')",
    ] {
        assert_eq!(left_out(&capture(sent([sql]))), [(Reason::Outside, 1)], "{sql}");
    }
    let prepared = capture(sent(["PREPARE p AS SELECT pg_read_file($1)", "EXECUTE p('x')"]));
    assert!(prepared.units.is_empty());
    let harmless = ["SELECT password FROM users WHERE a = 'dblink(x)'", "COPY t TO STDOUT"];
    assert_eq!(left_out(&capture(sent(harmless))), []);
}

#[test]
fn no_value_is_in_what_can_be_shown() {
    let mut text = sent([
        "SELECT 'MARKED', E'\\'MARKED', $a$MARKED$a$, U&'MARKED', N'MARKED', 'a'\n'MARKED'",
        "SELECT 424242, -424242.5, 1e424242, x'424242' ORDER BY 424242 LIMIT 424242",
        "SELECT /* MARKED /* MARKED */ MARKED */ 1 -- MARKED",
        "SET app.tenant = MARKED",
        "SET ROLE MARKED",
        "NOTIFY MARKED, 'MARKED'",
        "DO $$ BEGIN PERFORM 'MARKED'; END $$",
        "SELECT 'cut MARKED",
        "SELECT 'a\\' MARKED \\'b'",
        "MARKED",
    ]);
    text += &log(&[
        (70, "LOG:  execute MARKED: SELECT $1"),
        (70, "DETAIL:  parameters: $1 = 'MARKED'"),
    ]);
    let found = capture(text);
    let shown = format!("{found:?}").to_uppercase();
    assert!(!shown.contains("MARKED") && !shown.contains("424242"), "{shown}");
    assert_eq!(left_out(&found), [(Reason::Unreadable, 3)]);
}
