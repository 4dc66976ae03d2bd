//! Rounds with over 64 clients. These starve whatever runs beside them, so `make test` runs them alone.

mod support;

use serde_json::Value;
use support::{Sandbox, column};

const CROWD: &str = "
    schedule = 'sliced'
    budget = '1h'
    causes = false
    rounds = 1
    [[workload]]
    script = 's.sql'
    clients = 66
    duration = '100ms'";

#[test]
fn a_crowd_warms_up_by_a_count_and_is_then_measured_on_its_cores() {
    let sandbox = Sandbox::new();
    sandbox.write("e.toml", CROWD);
    let command = "run e.toml --control --cores 1 --format json";
    let report = sandbox.write("s.sql", "SELECT 1;").run(command).json();
    let counts = column(&report["runs"], "all_transactions");
    let is_enough = |count: &Value| (66 * 250..1_000_000).contains(&count.as_u64().unwrap());
    assert!(counts.len() == 2 && counts.iter().all(is_enough), "{report}");

    // This fails in a backend that has one CPU and the policy SCHED_BATCH.
    let script = r"SELECT 1 / (split_part(pg_read_file('/proc/self/stat'), ' ', 41) <> '3'
        OR pg_read_file('/proc/self/status') !~ 'Cpus_allowed_list.\s*[0-9]+\n')::int;";
    sandbox.write("e.toml", sandbox.read("e.toml") + "\nwarmup = '2s'");
    let report = sandbox.write("s.sql", script).run(command).json();
    let messages = column(&report["runs"], "message");
    let has_failed = |message: &Value| message.to_string().contains("division by zero");
    assert!(messages.len() == 2 && messages.iter().all(has_failed), "{report}");
}

#[test]
fn a_crowd_warms_up_even_if_its_first_transactions_show_a_huge_change() {
    let sandbox = Sandbox::new();
    sandbox.write("e.toml", CROWD);
    // Each client's first ten transactions are slow on one variant.
    let script = "\\if :cold > 0\n\\set cold :cold - 1\n\
                  SELECT count(*) > 0 FROM generate_series(1, 50000);\n\\endif\nSELECT 1;";
    let command = "run e.toml -D cold=0,10 --format json";
    let report = sandbox.write("s.sql", script).run(command).json();
    let counts = column(&report["runs"], "all_transactions");
    let is_enough = |count: &Value| count.as_u64().unwrap() >= 66 * 250;
    assert!(counts.len() == 2 && counts.iter().all(is_enough), "{report}");
}
