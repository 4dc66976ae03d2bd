//! Saved output of each tool, as it is printed and as people keep it.

use benchprobe_formats::reader::{self, Reader, Refusal};
use benchprobe_formats::record::{Batch, Labels};
use benchprobe_formats::summary::{Summary, Tool};
use benchprobe_model::notice::NoticeCode;

const NEW: &str = include_str!("samples/pgbench-16.txt");
const OLD: &str = include_str!("samples/pgbench-8.txt");
const SCRIPTS: &str = include_str!("samples/pgbench-scripts.txt");
const SYSBENCH: &str = include_str!("samples/sysbench-1.1.txt");
const PIDSTAT: &str = include_str!("samples/pidstat.txt");
const LOG: &str = include_str!("samples/transactions.log");
const AGGREGATE: &str = include_str!("samples/aggregate.log");

fn runs(text: &str) -> Vec<Summary> {
    let reading = reader::read(text.as_bytes()).unwrap();
    let runs = reading.runs.into_iter().chain(reading.log.map(|log| log.summary()));
    runs.map(|run| Summary {
        line: 0,
        last_line: 0,
        preamble: Vec::new(),
        earlier: Vec::new(),
        heading: None,
        ..run
    })
    .collect()
}

#[track_caller]
fn run(text: &str) -> Summary {
    let [run] = runs(text).try_into().unwrap();
    run
}

fn failures(text: &str) -> Vec<bool> {
    runs(text).iter().map(|run| run.failure.is_some()).collect()
}

#[test]
fn each_version_gives_its_total_without_connection_time() {
    let figures = |text| {
        let run = run(text);
        (run.workload.unwrap(), run.clients.unwrap(), run.tps.unwrap(), run.latency_ms, run.failure)
    };
    assert_eq!(figures(NEW), ("tpcb-like".into(), 4, 1000.50025, Some(3.998), None));
    assert_eq!(figures(OLD), ("select-only".into(), 8, 420.0, None, None));
    assert_eq!(figures(SCRIPTS), ("a.sql 100%".into(), 2, 50.1, Some(40.0), None));
    assert_eq!(figures(SYSBENCH), ("sb-write-only".into(), 4, 90.75, Some(44.02), None));
    assert_eq!(run(NEW).server_version.unwrap(), "15.6");
    assert_eq!(run(SYSBENCH).tool, Tool::Sysbench);
    assert!(
        run(&NEW.replace("without initial connection time", "including reconnection times"))
            .reconnects
    );
}

#[test]
fn runs_in_any_order_and_dress_read_as_they_do_alone() {
    let mut rng = fastrand::Rng::with_seed(17);
    for _ in 0..500 {
        let parts: Vec<_> =
            (0..rng.usize(1..5)).map(|_| [NEW, OLD, SCRIPTS, SYSBENCH][rng.usize(..4)]).collect();
        let between = [
            "",
            "\n",
            "```\n## Run: 2\nWe saw tps = 7 here.\n```text\n",
            "$ pgbench -T 10 -c 9\n",
            "LOG:  duration: 3.1 ms\n",
        ];
        let text: String =
            parts.iter().map(|part| [between[rng.usize(..5)], part].concat()).collect();
        let prefix =
            ["", "    ", "> ", "db_1  | ", "2026-01-02T03:04:05.678Z ", "\x1b[32m"][rng.usize(..6)];
        let end = ["\n", "\r\n", "\r", " \n\n"][rng.usize(..4)];
        let text: String = text.lines().map(|line| [prefix, line, end].concat()).collect();
        let text = if rng.bool() {
            text.replace("0.5", "0,5").replace(".998", ",998").replace(".75", ",75")
        } else {
            text
        };
        let text = if rng.bool() { text.replace(' ', "\u{a0}") } else { text };
        assert_eq!(runs(text.trim_end()), Vec::from_iter(parts.into_iter().map(run)), "{text}");

        let mut reader = Reader::default();
        text.as_bytes().chunks(rng.usize(1..99)).for_each(|chunk| reader.push(chunk).unwrap());
        assert_eq!(reader.finish().unwrap().runs, reader::read(text.as_bytes()).unwrap().runs);
    }
}

#[test]
fn an_aborted_run_fails_wherever_its_errors_stand_and_spares_its_neighbours() {
    let errors = "pgbench: error: client 0 aborted in command 4 (SQL) of script 0\npgbench: error: Run was aborted; the above results are incomplete.\n";
    let among = NEW.replace("transaction type", &format!("{errors}transaction type"));
    assert_eq!(failures(&[NEW, &among, NEW].concat()), [false, true, false]);
    assert_eq!(failures(&[NEW, errors, NEW].concat()), [true, false]);
    assert_eq!(failures(&[errors, NEW, NEW].concat()), [true, false]);
    assert_eq!(failures(&[NEW, NEW, errors].concat()), [false, true]);
    assert_eq!(
        failures(
            &[OLD, &OLD.replace("end.\n", "end.\nClient 3 aborted in state 1: ERROR\n")].concat()
        ),
        [false, true]
    );
    assert_eq!(run(&among).tps, Some(1000.50025));
}

#[test]
fn an_incomplete_run_fails_whatever_it_printed() {
    for text in [
        OLD.replace("800/800", "700/800"),
        NEW.replace("failed transactions: 0", "failed transactions: 3"),
        NEW.replace("1000.500250", "NaN"),
        NEW.replace("1000.500250", "1,000"),
        NEW[..NEW.find("latency average").unwrap()].to_owned(),
        SYSBENCH[..SYSBENCH.find("SQL stat").unwrap()].to_owned(),
        SYSBENCH.replace("Threads started!", "FATAL: PQexecPrepared() failed"),
        format!("{LOG}0 3 10"),
    ] {
        assert_eq!(failures(&text), [true], "{text}");
    }
    let progress: String = NEW.lines().take(4).map(|line| format!("{line}\n")).collect();
    assert_eq!(failures(&progress), [true]);
}

#[test]
fn an_abridged_run_repeats_the_last_only_if_its_figures_agree() {
    let tail = &NEW[NEW.find("duration").unwrap()..];
    assert_eq!(runs(&[NEW, tail].concat())[1].clients, Some(4));
    assert_eq!(runs(&[NEW, &tail.replace("3.998", "16.000")].concat())[1].clients, None);
}

#[test]
fn a_log_gives_tps_only_if_it_is_whole() {
    let whole = run(LOG);
    assert_eq!((whole.clients, whole.tps, whole.latency_ms), (Some(2), Some(2000.0), Some(0.975)));
    let sampled = run(&LOG.replace("0 2 1000", "0 90 1000"));
    assert_eq!((sampled.tps, sampled.latency_ms, sampled.failure), (None, Some(0.975), None));
    assert_eq!((run(AGGREGATE).tps, run(AGGREGATE).latency_ms), (Some(60.0), Some(0.5)));

    let thread =
        |client| LOG.lines().filter(|line| line.starts_with(client)).collect::<Vec<_>>().join("\n");
    let [mut first, second] =
        ['0', '1'].map(|client| reader::read(thread(client).as_bytes()).unwrap().log.unwrap());
    assert_eq!(second.summary().tps, None);
    first.merge(second);
    assert_eq!(first.summary().tps, whole.tps);
    assert_eq!(runs("1 2 3 4 5 6\n7 8 9 10 11 12\n"), []);
}

#[test]
fn pidstat_reads_alike_on_any_clock_and_in_any_language() {
    for (first, second) in [
        ("11:59:59 PM", "12:00:01 AM"),
        ("23:59:59", "00:00:01"),
        ("23.59.59", "00.00.01"),
        ("23时59分59秒", "00时00分01秒"),
        ("23시 59분 59초", "00시 00분 01초"),
        ("1767398399", "1767398401"),
    ] {
        let text = PIDSTAT
            .replace("11:59:59 PM", first)
            .replace("12:00:01 AM", second)
            .replace("0.28", "0,28");
        let processes = reader::read(text.as_bytes()).unwrap().processes;
        assert_eq!(
            (processes.len(), &processes[0].samples),
            (1, &vec![(0.0, 92_160_000.0), (2.0, 92_262_400.0)]),
            "{first}"
        );
    }
    let wide = format!(
        "# Time UID PID minflt/s {0} RSS Command\n1767398399 0 6 0 {0} 0 idle",
        "0 ".repeat(20)
    );
    assert_eq!((reader::read(wide.as_bytes()).unwrap().processes.len(), runs(&wide)), (1, vec![]));
    let human = reader::read(PIDSTAT.replace("90000", "87,5M").as_bytes()).unwrap();
    assert_eq!(human.processes[0].samples[0].1, 87.5 * 1_048_576.0);
}

#[test]
fn a_label_that_the_contents_contradict_is_an_error() {
    let add = |labels: Labels| {
        Batch::default().add_run(run(NEW), &labels, labels.variant.as_deref().unwrap_or("v"), "f")
    };
    assert!(
        add(Labels { clients: Some(8), ..Labels::default() })
            .unwrap_err()
            .contains("clients 8, but it says 4")
    );
    assert!(add(Labels { workload: Some("select-only".into()), ..Labels::default() }).is_err());
    for (variant, is_fine) in [
        ("15.6", true),
        ("pg15", true),
        ("6.12", true),
        ("64", true),
        ("16.2", false),
        ("pg16", false),
    ] {
        assert_eq!(
            add(Labels { variant: Some(variant.into()), ..Labels::default() }).is_ok(),
            is_fine,
            "{variant}"
        );
    }
}

#[test]
fn limits_are_refused_and_damage_never_panics() {
    assert_eq!(reader::read(&vec![b'x'; 2 << 20]).err(), Some(Refusal::LongLine(1)));
    assert_eq!(reader::read(&[0; 9]).err(), Some(Refusal::NotText));
    let mut rng = fastrand::Rng::with_seed(18);
    for _ in 0..3000 {
        let mut bytes = [NEW, OLD, SCRIPTS, SYSBENCH, PIDSTAT, LOG, AGGREGATE][rng.usize(..7)]
            .as_bytes()
            .to_vec();
        for _ in 0..rng.usize(1..9) {
            let at = rng.usize(..bytes.len());
            let piece: &[u8] =
                [&b"99999999999999999"[..], b"\n", b" ", b",", b"-", "İ".as_bytes(), b"\xff", b""]
                    [rng.usize(..8)];
            bytes.splice(at..=at, piece.iter().copied());
        }
        let mut batch = Batch::default();
        runs(&String::from_utf8_lossy(&bytes))
            .into_iter()
            .for_each(|run| batch.add_run(run, &Labels::default(), "v", "f").unwrap());
        batch.complete(false).unwrap();
        let figures = batch.runs.iter().flat_map(|run| {
            let pace = run.claim.pace.into_iter().flat_map(|p| [p.rate, p.low, p.high]);
            pace.chain(run.tps)
        });
        assert!(figures.into_iter().all(|figure| figure > 0.0 && figure.is_finite()));
    }
}

#[test]
fn skipped_transactions_fail_a_run_with_their_share() {
    let summary = |skipped| {
        format!(
            "transaction type: a.sql\nnumber of transactions actually processed: 88\nnumber of transactions skipped: {skipped}\ntps = 8.8 (without initial connection time)\n"
        )
    };
    assert_eq!(run(&summary(0)).failure, None);
    for text in [
        summary(12),
        "1767398400 88 880 8800 10 10 88 88 1 1 12 0 0 0 0\n".to_owned(),
        (0..100)
            .map(|n| {
                format!("0 {n} {} 0 1767398400 {n} 900\n", if n < 12 { "skipped" } else { "10" })
            })
            .collect(),
    ] {
        assert!(run(&text).failure.unwrap().contains("12 transactions (12.000%) were skipped"));
    }
}

#[test]
fn a_cut_tps_fails_and_a_rounded_one_does_not() {
    let head = &NEW[..NEW.find("tps = 1000.5").unwrap()];
    assert!(run(&format!("{head}tps = 100")).failure.unwrap().contains("cut off"));
    assert_eq!(failures(&format!("{head}tps = 1000")), [false]);
    assert_eq!(failures(&OLD[..OLD.rfind("tps = ").unwrap() + 8]), [true]);
}

#[test]
fn a_log_of_two_runs_fails_and_a_slow_one_does_not() {
    let transactions =
        |second: u64| format!("0 {} 1000 0 {} 0\n", second % 3600, 1_767_398_400 + second);
    let intervals = |second: u64| format!("{} 10 100 1000 10 10\n", 1_767_398_400 + second);
    for line in [&transactions as &dyn Fn(u64) -> String, &intervals] {
        let [first, second] = [0..60, 3600..3660].map(|run| run.map(line).collect::<String>());
        assert_eq!(failures(&first), [false]);
        assert!(run(&format!("{first}{second}")).failure.unwrap().contains("gap of 3541 s"));
        assert_eq!(failures(&format!("{second}{first}")), [true]);
    }
    let slow: String =
        (0..20).map(|n| format!("0 {n} 1000 0 {} 0\n", 1_767_398_400 + n * 100)).collect();
    assert_eq!(failures(&slow), [false]);
    assert_eq!(failures(&(0..9).map(|n| intervals(n * 600)).collect::<String>()), [false]);
}

#[test]
fn pidstat_takes_any_interval_between_epochs() {
    let text = PIDSTAT.replace("11:59:59 PM", "1767398400").replace("12:00:01 AM", "1767484800");
    assert_eq!(reader::read(text.as_bytes()).unwrap().processes[0].samples[1].0, 86_400.0);
}

#[test]
fn errors_between_a_sound_run_and_a_short_one_are_the_short_ones() {
    let errors = "pgbench: error: client 0 script 0 aborted in command 0 query 0: ERROR\npgbench: error: Run was aborted; the above results are incomplete.\n";
    let stdout = |done| {
        format!(
            "pgbench (15.20)\ntransaction type: a.sql\nduration: 10 s\nnumber of transactions actually processed: {done}\ntps = 100.0 (without initial connection time)\n"
        )
    };
    let (whole, short) = (stdout(1000), stdout(20));
    assert_eq!(failures(&[NEW, errors, &short].concat()), [false, true]);
    // Here each run's errors may follow it, and one client may have aborted while others went on.
    assert_eq!(failures(&[&whole, errors, &short, errors].concat()), [true, true]);
}

#[test]
fn runs_of_different_transactions_have_different_names() {
    let name = |text: &str| run(text).workload.unwrap();
    let sysbench = |reads, writes, others, errors| {
        format!(
            "SQL statistics:\nread: {reads}\nwrite: {writes}\nother: {others}\ntransactions: 100 (9.9 per sec.)\nignored errors: {errors}\n"
        )
    };
    for (text, expected) in [
        (sysbench(1400, 400, 200, 0), "sb-read-write"),
        (sysbench(1540, 410, 220, 10), "sb-read-write"),
        (sysbench(400, 400, 200, 0), "sb-read-write x10"),
        (sysbench(1300, 1318, 200, 1), "sb-read-write mixed"),
        (sysbench(1300, 1360, 200, 0), "sb-read-write mixed"),
        (sysbench(1400, 0, 200, 0), "sb-read-only"),
        (sysbench(100, 0, 0, 0), "sb-point-select"),
        (sysbench(0, 400, 200, 0), "sb-write-only"),
        (sysbench(0, 60, 40, 0), "sb-one-write"),
        (
            format!("$ sysbench oltp_update_index run\n{}", sysbench(0, 100, 0, 0)),
            "sb-update-index",
        ),
    ] {
        assert_eq!(name(&text), expected, "{text}");
    }
    assert_eq!(run(&sysbench(0, 100, 0, 0)).doubts[0].0, NoticeCode::UnnamedTest);
    let looped =
        format!("for n in 1 2; do sysbench oltp_insert run; done\n{0}{0}", sysbench(0, 100, 0, 0));
    assert_eq!(runs(&looped)[1].workload.as_deref(), Some("sb-insert"));

    let shared =
        SCRIPTS.replace("targets 100.0", "targets 90.0").replace("targets 0.0", "targets 10.0");
    assert_eq!(name(&shared.replace("a.sql", "/tmp/a.sql")), "a.sql 90% + b.sql 10%");
    let twins = shared.replace("a.sql", "x/q.sql").replace("b.sql", "y/q.sql");
    assert_eq!(name(&twins), "x/q.sql 90% + y/q.sql 10%");
    let [one, other] =
        ["x", "y"].map(|end| name(&shared.replace("b.sql", &("b".repeat(60) + end))));
    assert!(one != other && one.starts_with("2 scripts "));
}

#[test]
fn a_run_that_was_killed_among_others_is_kept_as_failed() {
    let killed =
        "pgbench (16.2)\nstarting vacuum...end.\nprogress: 1.0 s, 9.0 tps, lat 1 ms stddev 1\n";
    assert_eq!(failures(&[NEW, killed, NEW].concat()), [false, true, false]);
    assert_eq!(failures(&[NEW, killed].concat()), [false, true]);
}

#[test]
fn pgbench_8_had_one_thread_and_its_reader_is_told() {
    let old = run(OLD);
    assert_eq!(
        (old.threads, old.protocol.unwrap(), old.doubts[0].0),
        (Some(1), "simple".into(), NoticeCode::OldPgbench)
    );
    assert_eq!(run(&OLD.replace("SELECT only", "<builtin: select only>")).threads, None);
}

#[test]
fn a_client_that_names_postgres_is_not_the_server() {
    let commands = ["psql -U postgres", "postgres: me db [local] idle", "/usr/bin/postgres -D d"];
    let rows =
        commands.iter().zip(1..).map(|(command, pid)| format!("10:00:01 0 {pid} 0 9 {command}\n"));
    let text = format!("10:00:00 UID PID minflt/s RSS Command\n{}", String::from_iter(rows));
    let mut batch = Batch::default();
    batch.add_soaks(reader::read(text.as_bytes()).unwrap().processes, &Labels::default(), "v", "f");
    assert_eq!(
        Vec::from_iter(batch.soaks.iter().map(|soak| &soak.source)),
        ["f, pid 2", "f, pid 3"]
    );
}

#[test]
fn an_aggregate_log_reads_alike_wherever_in_a_second_its_run_began() {
    let log = |first: u32| {
        let lines = (0..10).map(|n| {
            format!("{} {} 900 9000 1 9\n", 1_767_398_400 + n, if n == 0 { first } else { 100 })
        });
        reader::read(String::from_iter(lines).as_bytes()).unwrap().log.unwrap()
    };
    let mut merged = log(3);
    assert_eq!([merged.summary().tps, log(97).summary().tps], [Some(100.0); 2]);
    [log(50), log(9)].into_iter().for_each(|thread| merged.merge(thread));
    assert_eq!(merged.summary().tps, Some(300.0));
    assert_eq!(run(&AGGREGATE.repeat(3)).tps, Some(180.0));
}

#[test]
fn a_log_fails_if_a_client_stopped_early_but_not_if_it_was_only_quicker() {
    let client = |client: u32, count: u64, step_us: u64| -> String {
        let ends = (1..=count).map(|n| (n, 1_767_398_400_000_000 + n * step_us));
        ends.map(|(n, end)| {
            format!("{client} {n} {step_us} 0 {} {}\n", end / 1_000_000, end % 1_000_000)
        })
        .collect()
    };
    assert_eq!(failures(&(client(0, 500, 10_000) + &client(1, 100, 10_000))), [true]);
    assert_eq!(failures(&(client(0, 500, 10_000) + &client(1, 500, 2_000))), [false]);
    assert_eq!(failures(&(client(0, 500, 10_000) + &client(1, 100, 50_000))), [false]);
    let overrun =
        client(0, 500, 10_000) + &client(1, 500, 10_000) + "1 501 3000000 0 1767398408 0\n";
    assert_eq!(failures(&overrun), [false]);
}
