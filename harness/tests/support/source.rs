//! A repository that builds like PostgreSQL's, in a second. Its server is a small program that starts
//! the real one, with a constant from its source in the setting `app.cost`.

use std::path::Path;
use std::process::Command;

use super::{Ran, Sandbox, Server};

/// It returns the same whatever it costs.
pub const SCRIPT: &str =
    "SELECT min(g) FROM generate_series(1, current_setting('app.cost')::int) AS g";
pub const COST: &str = "repo/src/backend/executor/cost.c";

const CONFIGURE: &str = r#"for option; do case $option in --prefix=*) echo "prefix = ${option#*=}" >src/Makefile.global; esac; done"#;
const MAKEFILE: &str = "include src/Makefile.global
all:
\t$(MAKE) -C src/backend postgres
install:
\tinstall -D -t $(DESTDIR)$(prefix)/bin src/backend/postgres
\tfor each in initdb pgbench pg_config psql; do ln -s REAL/$$each $(DESTDIR)$(prefix)/bin; done
";
const BACKEND: &str = "-include ../Makefile.custom
CFLAGS = $(COPT)
postgres: main.o executor/cost.o
\t$(CC) $^ -o $@
";
const MAIN: &str = r#"#include <stdio.h>
#include <string.h>
#include <unistd.h>
int cost(void);
int main(int count, char **given) {
    char setting[99], name[99], *all[999] = {"REAL/postgres"};
    memcpy(all + 1, given + 1, (count - 1) * sizeof *all);
    sprintf(setting, "--app.cost=%d", cost());
    sprintf(name, "--log_line_prefix=%s ", strrchr(given[0], '/') + 1);
    if (count > 2) all[count] = setting, all[count + 1] = name;
    return execv(all[0], all);
}"#;

impl Sandbox {
    pub fn git(&self, line: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"]);
        let git = git.args(shlex::split(line).unwrap()).current_dir(self.path("repo"));
        Ran::from(git.output().unwrap()).exits(0).stdout
    }

    pub fn set_cost(&self, cost: &str) -> &Self {
        self.write(COST, format!("int cost(void)\n{{\n    return {cost};\n}}\n"))
    }

    /// Returns the commit's name.
    pub fn commit(&self, subject: &str) -> String {
        self.git("add -A");
        self.git(&format!("commit -q --allow-empty -m {}", shlex::try_quote(subject).unwrap()));
        self.git("rev-parse HEAD").trim().into()
    }

    /// With `repo`, whose one commit is tagged `first`, and the script `s.sql`.
    pub fn with_source() -> Self {
        let (sandbox, real) = (Self::new(), Path::new(Server::pg_config()).parent().unwrap());
        let files = [
            ("configure", CONFIGURE),
            ("Makefile", MAKEFILE),
            ("src/backend/Makefile", BACKEND),
            ("src/backend/main.c", MAIN),
        ];
        for (name, text) in files {
            sandbox.write(&format!("repo/{name}"), text.replace("REAL", real.to_str().unwrap()));
        }
        sandbox.write("s.sql", SCRIPT).set_cost("1").git("init -q");
        sandbox.commit("Begin");
        sandbox.git("tag first");
        sandbox
    }
}
