//! The command line.

use std::path::PathBuf;

use anyhow::Result;
use benchprobe_model::metric::Judge;
use benchprobe_model::verdict::{Finding, Until};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::import;
use crate::spec::keywords::{Protocol, Schedule};
use crate::spec::sweep::Sweep;
use crate::spec::units::{Count, Percent, Scale, Size, Span};
use crate::store::queries::Format;

const EXIT_CODES: &str = "\
Exit codes: 0 done; 1 a --fail-on finding; 2 bad input; 3 the run failed, or did not test what --fail-on names.
BENCHPROBE_HOME moves the experiment files, the private store and the clusters.";

/// Did this change make PostgreSQL slower or make it leak, by how much, and how sure are we?
#[derive(Parser)]
#[command(name = "benchprobe", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print no progress
    #[arg(long, short, global = true)]
    pub quiet: bool,
}

impl Cli {
    pub fn read() -> Self {
        let matches = Self::command().get_matches();
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let run = match &mut cli.command {
            Command::Run(run) => Some(&mut **run),
            Command::Bisect(bisect) => Some(&mut bisect.run),
            _ => None,
        };
        if let Some((run, (_, given))) = run.zip(matches.subcommand()) {
            run.server_places =
                ["pg", "dsn"].into_iter().filter_map(|id| given.indices_of(id)).flatten().collect();
        }
        cli
    }
}

fn rate(text: &str) -> Result<u32, &'static str> {
    text.trim().parse().map_err(|_| "give a whole number of transactions a second")
}

fn finding() -> impl TypedValueParser<Value = Finding> {
    PossibleValuesParser::new([
        "slower",
        "leak",
        "inconclusive",
        "not_tested",
        "not_cleared",
        "result_differs",
        "step",
    ])
    .try_map(|word| word.parse::<Finding>())
}

fn judge() -> impl TypedValueParser<Value = Judge> {
    PossibleValuesParser::new(["throughput", "p99", "memory"]).try_map(|word| word.parse::<Judge>())
}

fn until() -> impl TypedValueParser<Value = Until> {
    PossibleValuesParser::new(["decided", "cleared"]).try_map(|word| word.parse::<Until>())
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a built-in suite or an experiment file, and print its report
    Run(Box<Run>),
    /// Find the release, commit or setting's value at which speed or a leak changed
    ///
    /// The variants, in the order given, are the candidates: several --pg, --git with --good and
    /// --bad, or --set NAME=A,B,C. To look for a leak, name the suite leak. The budget is 15min.
    Bisect(Box<Bisect>),
    /// Go on with an interrupted experiment or bisection
    Resume(Resume),
    /// Print the report of a stored experiment
    Report(Report),
    /// Judge saved output of pgbench, sysbench or pidstat, or take in an experiment's file
    Import(Box<Import>),
    /// Say which statements a server log holds, and save them for `run --replay`
    Capture(super::capture::Flags),
    /// List the stored experiments
    List(List),
    /// Follow the memory of a backend that someone else is using; it only reads
    Watch(Watch),
    /// Check the set-up, and measure the smallest change that this machine can see
    Doctor(Doctor),
    /// Write an experiment file with comments: a short one, or a suite's
    Init(Init),
    /// List loaded data and builds, and remove them if you agree; experiments stay
    Clean(Clean),
    /// Print a dataset as a script for psql
    #[command(subcommand)]
    Generate(Generate),
    /// Print the JSON Schema of experiment files, or of the JSON report
    Schema { of: Described },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
}

#[derive(Args, Default)]
pub struct Run {
    /// A suite (probes, minor-upgrade, leak, syscalls, oltp, olap, cloud) or an experiment file [default: probes]
    #[arg(value_name = "SUITE | FILE.toml")]
    pub experiment: Option<String>,
    /// Run a suite at the size of the study that it comes from
    #[arg(long)]
    pub full: bool,
    /// The experiment's name; a name means the latest experiment that has it
    #[arg(long)]
    pub name: Option<String>,
    /// Print the targets, statements, connections, disk and time, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Keep the reports, raw output, logs and a script that repeats the run, in a new folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,

    /// A PostgreSQL to test: its prefix, bin directory, pg_config or number. The first is the baseline
    #[arg(long, value_name = "PATH", help_heading = "Variants")]
    pub pg: Vec<PathBuf>,
    /// A running server to test, which is only read unless you allow more
    #[arg(long, value_name = "CONNINFO", help_heading = "Variants")]
    pub dsn: Vec<String>,
    /// A repository of PostgreSQL's source to build from; it is only read
    #[arg(long, value_name = "REPO", help_heading = "Variants", conflicts_with_all = ["pg", "dsn"])]
    pub git: Option<PathBuf>,
    /// A branch, tag or commit to build; several make a variant each [default: HEAD]
    #[arg(long, value_name = "REV", help_heading = "Variants", requires = "git")]
    pub rev: Vec<String>,
    /// A patch. Together, in order and on top of the last --rev, they make one more variant
    #[arg(long, value_name = "FILE", help_heading = "Variants", requires = "git")]
    pub patch: Vec<PathBuf>,
    /// Options for configure, the same in every build, such as --configure=--with-libxml
    #[arg(long, value_name = "OPTIONS", help_heading = "Variants", allow_hyphen_values = true)]
    pub configure: Vec<String>,
    /// Where each `--pg`, and then each `--dsn`, stood among the arguments.
    #[arg(skip)]
    pub server_places: Vec<usize>,
    /// Let workloads write, or spend transaction ids, on a --dsn server
    #[arg(long, help_heading = "Variants")]
    pub allow_writes: bool,
    /// A server setting; several values make a variant each. Put "a,b" in double quotes
    #[arg(long, value_name = "NAME=A,B", help_heading = "Variants")]
    pub set: Vec<Sweep>,
    /// A pgbench variable; several values make a variant each
    #[arg(long, short = 'D', value_name = "NAME=A,B", help_heading = "Variants")]
    pub define: Vec<Sweep>,
    /// A variant that runs this script in place of the workload's, and must return the same rows
    #[arg(long, value_name = "FILE", help_heading = "Variants")]
    pub rewrite: Vec<PathBuf>,
    /// SQL that makes a second variant of each, such as a CREATE INDEX
    #[arg(long, value_name = "FILE", help_heading = "Variants")]
    pub apply: Option<PathBuf>,
    /// SQL that undoes --apply after each of its runs on a --dsn server
    #[arg(long, value_name = "FILE", help_heading = "Variants", requires = "apply")]
    pub undo: Option<PathBuf>,
    /// Measure only this variant, in this boot, and add it to the experiment of this name
    #[arg(long, value_name = "VARIANT", help_heading = "Variants")]
    pub only: Option<String>,
    /// What each variant costs, for tps per dollar
    #[arg(long, value_name = "0.5,1.0", value_delimiter = ',', help_heading = "Variants")]
    pub cost_per_hour: Vec<f64>,
    /// Also compare the baseline with itself
    #[arg(long, help_heading = "Variants")]
    pub control: bool,
    /// Judge a script's speed without comparing its rows, as for a sweep of sizes
    #[arg(long, help_heading = "Variants")]
    pub allow_other_results: bool,

    /// A pgbench script, in place of the workloads. Several make a cell each, or with weights one mix
    #[arg(long, value_name = "FILE[@WEIGHT]", help_heading = "Workload")]
    pub script: Vec<PathBuf>,
    /// Open a new connection for each transaction
    #[arg(long, short = 'C', help_heading = "Workload")]
    pub connect: bool,
    /// Tries for a transaction that meets a serialization failure or a deadlock; 0 is no limit
    #[arg(long, value_name = "N", help_heading = "Workload")]
    pub max_tries: Option<u32>,
    /// A server's log, a folder of logs or a capture file, whose statements are each compared
    #[arg(long, value_name = "LOG|FILE", help_heading = "Workload", conflicts_with = "script")]
    pub replay: Option<PathBuf>,
    /// SQL that psql runs once for each variant, before measuring
    #[arg(long, value_name = "FILE", help_heading = "Workload")]
    pub setup: Option<PathBuf>,
    /// Your data, as a dump in any of pg_dump's formats; it is loaded once, before --setup
    #[arg(long, value_name = "PATH", help_heading = "Workload")]
    pub dump: Option<PathBuf>,
    /// Your data, as a stopped data directory or a base backup, which is copied
    #[arg(long, value_name = "DIR", help_heading = "Workload", conflicts_with = "dump")]
    pub data: Option<PathBuf>,
    /// The database to use, where a log, a dump or a data directory has several
    #[arg(long, value_name = "NAME", help_heading = "Workload")]
    pub database: Option<String>,
    /// Client counts; 4x means four for each core
    #[arg(long, value_name = "1,4", value_delimiter = ',', help_heading = "Workload")]
    pub clients: Vec<Count>,
    /// How pgbench sends statements
    #[arg(long, value_delimiter = ',', help_heading = "Workload")]
    pub protocol: Vec<Protocol>,
    /// Sizes of pgbench's tables: numbers, or buffers, ram, disk
    #[arg(long, value_name = "10,ram", value_delimiter = ',', help_heading = "Workload")]
    pub scale: Vec<Scale>,
    /// Size of olap's tables; 1 is about 1.7 GB [default: 0.1]
    #[arg(long, value_name = "N", help_heading = "Workload")]
    pub scale_factor: Option<f64>,
    /// Fixed loads in transactions a second; latency is then what is compared
    #[arg(long, value_name = "TPS", value_delimiter = ',', value_parser = rate, help_heading = "Workload")]
    pub rate: Vec<u32>,
    /// Measured time of one run [default: about 1s to 2s, or more for slow transactions]
    #[arg(long, value_name = "TIME", help_heading = "Workload")]
    pub duration: Option<Span>,
    /// Transactions for each client, in place of a duration
    #[arg(long, value_name = "N", help_heading = "Workload", conflicts_with = "duration")]
    pub iterations: Option<u32>,
    /// End a soak when the backend's private memory passes this [default: 1GB, or less if short]
    #[arg(long, value_name = "SIZE", help_heading = "Workload")]
    pub memory_cap: Option<Size>,

    /// Stop after this long, set-up not counted [default: 5min]
    #[arg(long, value_name = "TIME", help_heading = "Method")]
    pub budget: Option<Span>,
    /// The size of change that matters; up to half of it counts as equivalent [default: 2%]
    ///
    /// A change beyond the margin is slower or faster. One between half the margin and the margin
    /// may end either way: at three quarters of it, about 15% are called slower or faster, and just
    /// inside it most are. A change near the margin takes longest to decide.
    #[arg(long, value_name = "PERCENT", help_heading = "Method")]
    pub margin: Option<Percent>,
    /// How sure the verdicts are, all together [default: 95%]
    #[arg(long, value_name = "PERCENT", help_heading = "Method")]
    pub confidence: Option<Percent>,
    /// Stop a cell at its verdict, or as soon as a slowdown beyond the margin is ruled out [default: decided]
    #[arg(long, value_name = "GOAL", help_heading = "Method", value_parser = until())]
    pub until: Option<Until>,
    /// Give p99 latency or a backend's peak memory a verdict too; throughput always gets one
    #[arg(long, value_name = "WHAT", value_delimiter = ',', help_heading = "Method", value_parser = judge())]
    pub judge: Vec<Judge>,
    /// Cores for a variant and its clients [default: a core a client when sliced, less one spare]
    #[arg(long, value_name = "N", help_heading = "Method")]
    pub cores: Option<u32>,
    /// How variants take turns [default: auto]
    #[arg(long, help_heading = "Method")]
    pub schedule: Option<Schedule>,
    /// At most this many rounds in a cell [default: 3 with one variant, else no limit]
    #[arg(long, value_name = "N", help_heading = "Method")]
    pub rounds: Option<u32>,
    /// Link each build from --git in this many orders, so that no verdict is about one [default: 20]
    #[arg(long, value_name = "N", help_heading = "Method")]
    pub layouts: Option<u32>,
    /// Afterwards, sample stacks with perf, and name the functions whose time changed
    #[arg(long, help_heading = "Method")]
    pub profile: bool,
}

#[derive(Args)]
pub struct Bisect {
    #[command(flatten)]
    pub run: Run,
    /// A revision from before the change
    #[arg(long, value_name = "REV", help_heading = "Variants", requires_all = ["git", "bad"], conflicts_with = "rev")]
    pub good: Option<String>,
    /// A revision from after it
    #[arg(long, value_name = "REV", help_heading = "Variants", requires = "good")]
    pub bad: Option<String>,
}

#[derive(Args)]
pub struct Resume {
    /// An experiment's name or id, or its .jsonl file [default: the latest that is unfinished]
    pub name: Option<String>,
    /// A new budget, which counts the time spent so far
    #[arg(long, value_name = "TIME")]
    pub budget: Option<Span>,
    /// Stop a cell at its verdict, or as soon as a slowdown is ruled out [default: as before]
    #[arg(long, value_name = "GOAL", value_parser = until())]
    pub until: Option<Until>,
    /// Let workloads write on a running server; it is not remembered
    #[arg(long)]
    pub allow_writes: bool,
    /// Keep the reports, and the raw output from now on, in a new folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Report {
    /// An experiment's name or id, its .jsonl file, or an --out folder [default: the latest]
    pub name: Option<String>,
    /// Compare with this variant in place of the first
    #[arg(long, value_name = "VARIANT")]
    pub baseline: Option<String>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Import {
    #[command(flatten)]
    pub options: import::options::Options,
    /// Print what would be read as what, and store nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct List {
    #[arg(long, default_value = "text")]
    pub format: Format,
    /// A shared store, in place of the private one
    #[arg(long, value_name = "CONNINFO")]
    pub store: Option<String>,
}

#[derive(Args)]
pub struct Watch {
    /// The backend, as in pg_stat_activity
    #[arg(long, value_name = "N")]
    pub pid: i32,
    /// Its server, if that is another machine; it needs the extension
    #[arg(long, value_name = "CONNINFO")]
    pub dsn: Option<String>,
    /// How long to watch; Ctrl-C or the backend's end stops sooner, with a verdict
    #[arg(long, alias = "budget", value_name = "TIME", default_value = "1min")]
    pub duration: Span,
    /// The name to store it under
    #[arg(long, default_value = "watch")]
    pub name: String,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Doctor {
    /// The PostgreSQL to check [default: the one on PATH]
    #[arg(long, value_name = "PATH")]
    pub pg: Option<PathBuf>,
    /// How long to measure
    #[arg(long, value_name = "TIME", default_value = "1min")]
    pub budget: Span,
}

#[derive(Args)]
pub struct Init {
    /// probes, minor-upgrade, leak, syscalls, oltp, olap or cloud; without one, a short file to start from
    pub suite: Option<String>,
    /// Where to write it [default: SUITE.toml, or experiment.toml]
    pub file: Option<PathBuf>,
    /// At the size of the study that it comes from
    #[arg(long, requires = "suite")]
    pub full: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Described {
    Experiment,
    Report,
}

#[derive(Args)]
pub struct Clean {
    /// Remove benchprobe's schemas from this database and undo what a killed run applied, in place of the data in the home
    #[arg(long, value_name = "CONNINFO")]
    pub dsn: Option<String>,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    /// Only list
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Subcommand)]
pub enum Generate {
    /// The tables of `pgbench -i`
    Pgbench {
        #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
        scale: u32,
        #[arg(long, default_value = "100", value_parser = clap::value_parser!(u32).range(10..=100))]
        fillfactor: u32,
        /// Where the tables go; it must exist
        #[arg(long, default_value = "public")]
        schema: String,
    },
    /// The tables of the suite olap
    Tpch {
        scale_factor: f64,
        /// Where the tables go; it must exist
        #[arg(long, default_value = "public")]
        schema: String,
    },
}

#[derive(Args, Clone, Default)]
pub struct Output {
    #[arg(long, default_value = "text")]
    pub format: Format,
    /// Exit with 1 on any of these findings, and with 3 if one could not be looked for. In a run, leak adds soaks
    #[arg(long, value_name = "FINDINGS", value_delimiter = ',', value_parser = finding())]
    pub fail_on: Vec<Finding>,
    /// A shared store (a database with the extension), in place of the private one
    #[arg(long, value_name = "CONNINFO")]
    pub store: Option<String>,
}
