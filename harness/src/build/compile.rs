//! Runs `configure` and `make`, with the same options for every variant.

use std::fmt;
use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal;

use super::cache::Draft;
use super::link;
use crate::sys::error::{BadInput, bad_input, refuse};
use crate::sys::process::child::{self, Child};
use crate::sys::process::placement;
use crate::sys::{progress, text};

/// Few machines have their headers, and the user's own options come later and win.
const OPTIONS: [&str; 2] = ["--without-icu", "--without-readline"];
/// PostgreSQL's makefiles read this. A section for each function lets the linker shuffle them, and
/// frame pointers let perf see their callers.
const CUSTOM: &str =
    "COPT += -ffunction-sections -fno-omit-frame-pointer\nrpathdir = $$ORIGIN/../lib\n";
const WITH_CCACHE: &str = "CC := ccache $(CC)\nCLANG := ccache $(CLANG)\n";
/// The variables of the environment that change what is built.
const HEEDED: &str = "AR CC CFLAGS CFLAGS_SL CLANG CONFIG_SITE COPT CPATH CPP CPPFLAGS CUSTOM_COPT CXX CXXFLAGS \
    C_INCLUDE_PATH LDFLAGS LDFLAGS_EX LDFLAGS_EX_BE LDFLAGS_SL LIBRARY_PATH LIBS LLVM_CONFIG PKG_CONFIG_PATH PROFILE";
/// What a `make` that runs benchprobe would pass on. PostgreSQL's makefiles go by the level.
const INHERITED: [&str; 5] = ["MAKEFLAGS", "MAKELEVEL", "MFLAGS", "MAKEOVERRIDES", "DESTDIR"];

/// The context of an error that is the fault of one variant's source.
#[derive(Debug)]
pub struct DoesNotBuild(pub String);

impl fmt::Display for DoesNotBuild {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} does not build", self.0)
    }
}

pub struct Recipe {
    options: Vec<String>,
    /// As it introduces itself.
    compiler: String,
}

/// The options that give a build its JIT, if this machine has an LLVM with its clang.
fn llvm() -> Vec<String> {
    if std::env::var_os("LLVM_CONFIG").is_some() {
        return vec!["--with-llvm".into()];
    }
    let mut endings = [String::new()].into_iter().chain((10..40).rev().map(|n| format!("-{n}")));
    let tools = endings.find_map(|ending| {
        let [config, clang] =
            ["llvm-config", "clang"].map(|name| which::which(format!("{name}{ending}")).ok());
        Some([format!("LLVM_CONFIG={}", config?.display()), format!("CLANG={}", clang?.display())])
    });
    tools.into_iter().flat_map(|tools| ["--with-llvm".into()].into_iter().chain(tools)).collect()
}

impl Recipe {
    pub fn new(own: &[String], needs_jit: bool) -> Result<Self> {
        let words = own.iter().map(|line| shlex::split(line)).collect::<Option<Vec<_>>>();
        let own =
            words.ok_or_else(|| bad_input!("--configure has a quote that is not closed"))?.concat();
        let is_place = |option: &&String| {
            let name = option.split('=').next().unwrap_or_default();
            name.starts_with("--") && (name.ends_with("prefix") || name.ends_with("dir"))
        };
        if let Some(option) = own.iter().find(is_place) {
            refuse!(
                "--configure cannot have {option}, since benchprobe places its builds itself; remove it"
            );
        }
        let has = |option: &str| own.iter().any(|given| given == option);
        let jit = ((needs_jit || has("--with-llvm")) && !has("--without-llvm"))
            .then(llvm)
            .unwrap_or_default();
        let named =
            own.iter().rev().find_map(|option| option.strip_prefix("CC=").map(String::from));
        let compiler = named.or(std::env::var("CC").ok()).unwrap_or("cc".into());
        // It may come with options, or behind a wrapper.
        let mut version = Command::new("env");
        version.arg("LC_ALL=C").args(shlex::split(&compiler).unwrap_or_default()).arg("--version");
        let compiler = child::run(&mut version).ok();
        match compiler.filter(|_| which::which("make").is_ok()) {
            Some(compiler) => Ok(Self {
                options: [OPTIONS.map(String::from).into(), jit, own].concat(),
                compiler,
            }),
            None => refuse!(
                "a build needs a C compiler and make; on Debian: apt install build-essential bison flex zlib1g-dev"
            ),
        }
    }

    /// All that decides a build, besides its source.
    pub fn fingerprint(&self) -> String {
        let environment =
            HEEDED.split(' ').filter_map(|name| Some((name, std::env::var(name).ok()?)));
        let environment = Vec::from_iter(environment);
        serde_json::json!([self.options, self.compiler, CUSTOM, environment]).to_string()
    }

    /// Builds the draft's source, and installs it in the draft's prefix.
    pub fn follow(&self, draft: &Draft, name: &str) -> Result<()> {
        let (source, start) = (draft.source(), Instant::now());
        let with_ccache = which::which("ccache").is_ok();
        let custom = source.join("src/Makefile.custom");
        let own = fs::read_to_string(&custom).unwrap_or_default();
        fs::create_dir_all(source.join("src"))?;
        fs::write(
            custom,
            [own.as_str(), "\n", CUSTOM, if with_ccache { WITH_CCACHE } else { "" }].concat(),
        )?;
        let hint =
            if with_ccache { "" } else { "; with ccache installed, the next would be quicker" };
        progress::say(format_args!("building {name}, which is kept for later runs{hint}"));

        let run = |command: &mut Command, doing: &str| {
            run(command, draft, &format!("{name}: {doing}"), start)
        };
        let mut configure = Command::new("sh");
        run(
            configure
                .args(["./configure", &format!("--prefix={}", Draft::PREFIX)])
                .args(&self.options),
            "configuring",
        )?;
        let make = |arguments: &[&str]| {
            let mut make = Command::new("make");
            make.arg(format!("-j{}", placement::usable_cores())).args(arguments);
            make.arg(format!("DESTDIR={}", draft.root().display()));
            make
        };
        // Contrib has pg_stat_statements and pg_prewarm.
        for folder in [".", "contrib"].into_iter().filter(|folder| source.join(folder).is_dir()) {
            run(&mut make(&["-C", folder]), "compiling")?;
            run(&mut make(&["-C", folder, "install"]), "installing")?;
        }
        if !draft.prefix().join("bin/postgres").is_file() {
            refuse!(
                "\"make install\" installed no server; give a repository of PostgreSQL's source"
            );
        }
        if fs::remove_file(source.join(link::FOLDER).join("postgres")).is_ok() {
            let printed = run(&mut make(&["-C", link::FOLDER, "postgres"]), "linking")?;
            link::keep_inputs(&printed, draft)?;
        }
        Ok(())
    }
}

/// Runs one command of the build, and returns what it printed.
fn run(command: &mut Command, draft: &Draft, title: &str, start: Instant) -> Result<Vec<String>> {
    let path = draft.root().join("log");
    let log = File::create(&path)?;
    INHERITED.iter().for_each(|name| _ = command.env_remove(name));
    command.current_dir(draft.source()).env("LC_ALL", "C").env("TMPDIR", draft.root());
    // The source was copied a moment ago, and into a folder of another name each time.
    command.env("CCACHE_BASEDIR", draft.source()).env("CCACHE_NOHASHDIR", "1");
    command.env("CCACHE_SLOPPINESS", "include_file_ctime,include_file_mtime");
    let mut child = Child::spawn(command.stdout(log.try_clone()?).stderr(log), Signal::SIGKILL)?;
    let printed = || Ok::<_, std::io::Error>(Vec::from_iter(text::lines(File::open(&path)?)));
    let status = loop {
        if let Some(status) = child.wait(Duration::from_secs(1))? {
            break status;
        }
        let files = printed()?.iter().filter(|line| line.contains(" -c -o ")).count();
        let files =
            if files > 0 { format!(", {}", progress::count(files, "file")) } else { String::new() };
        progress::status(format_args!(
            "{title}{files}; {} so far",
            progress::roughly(start.elapsed())
        ));
    };
    let lines = printed()?;
    if !status.success() {
        fs::rename(&path, draft.failure_log())?;
        refuse!("\n{}\nThe whole log is in {}.", complaint(&lines), draft.failure_log().display());
    }
    Ok(lines)
}

/// The first error with the lines that explain it, or else the end of the log.
fn complaint(lines: &[String]) -> String {
    let is_error = |line: &String| {
        ["error: ", "ERROR: ", "undefined reference", "No space left"]
            .iter()
            .any(|words| line.contains(words))
    };
    let first = lines.iter().position(is_error).unwrap_or(lines.len().saturating_sub(6));
    // Other jobs go on printing their commands.
    let is_ours = |line: &&String| !line.contains(" -o ") && !line.contains("ing directory");
    let shown = lines[first..].iter().filter(is_ours).take(6).map(|line| format!("  {line:.300}"));
    Vec::from_iter(shown).join("\n")
}

/// Says whose fault a failed build is, unless it is the machine's.
pub fn blame(error: anyhow::Error, name: &str) -> anyhow::Error {
    match error.is::<BadInput>() && !error.to_string().contains("No space left") {
        true => error.context(DoesNotBuild(name.into())),
        false => error,
    }
}
