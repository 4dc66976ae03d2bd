# PGXS is not included: its `make clean` would delete results/.

PG_CONFIG ?= pg_config
PREFIX    ?= /usr/local
DESTDIR   ?=
# Extra arguments for `make run` and `make bench`.
ARGS      ?=
# For `make test-all`: a folder with a prefix for each release. 15.2 meets a module from newer headers.
PG_BUILDS ?= /var/tmp/benchprobe-pg
RELEASES  ?= 13 14 15.2 16 17 18

TARGET  := $(or $(CARGO_TARGET_DIR),target)
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
BIN     := $(TARGET)/release/benchprobe
# The extension as it would be installed. The command finds it here, beside itself.
STAGE   := $(TARGET)/release/stage

# These expand late, because `deps` may be what installs PostgreSQL.
pg        = $(shell $(PG_CONFIG) --$(1))
PG_EXACT  = $(call pg,bindir)/pg_config
FEATURES  = --no-default-features --features pg$(shell $(PG_CONFIG) --version | sed -E 's/^[^ ]+ ([0-9]+).*/\1/')
# Where the command looks for its store's server, after PATH. A package that can be moved leaves it empty.
STORE_PG_CONFIG ?= $(PG_EXACT)
CARGO     = PGRX_PG_CONFIG_PATH="$(PG_EXACT)" BENCHPROBE_PG_CONFIG="$(STORE_PG_CONFIG)" cargo
# With the same packages each time, cargo builds each dependency once.
ALL       = --locked --release --workspace $(FEATURES)
# The module links only into a server, so pgTAP tests it.
TESTED    = --locked --release --workspace --exclude benchprobe --exclude benchprobe-script
CRATE_TESTS = $(basename $(notdir $(wildcard crates/*/tests/*.rs) $(patsubst %/main.rs,%,$(wildcard crates/*/tests/*/main.rs))))
STAGED    = $(STAGE)$(call pg,pkglibdir)/benchprobe.so
STAGED_PLOT = $(STAGE)$(call pg,sharedir)/extension/benchprobe_plot--$(VERSION).sql
REGRESS   = $(basename $(notdir $(sort $(wildcard expected/*.out))))

EXTENSION_SOURCES := Cargo.toml Cargo.lock build.rs benchprobe.control \
	$(shell find src crates/*/src schema -type f)
COMMAND_SOURCES := Cargo.toml Cargo.lock harness/Cargo.toml \
	$(shell find harness/src harness/sql harness/suites docs/schemas crates/*/src schema/jit -type f)

COMPLETIONS := bash:bash-completion/completions/benchprobe zsh:zsh/site-functions/_benchprobe \
	fish:fish/vendor_completions.d/benchprobe.fish

.PHONY: build deps extension run test test-all install install-command install-extension uninstall package snapshot \
	installcheck lint bench fuzz clean help
.NOTPARALLEL:

build: $(BIN) extension ## Build the extension and the command (the default)

deps: ## Install what is missing: Debian packages
	@scripts/deps "$(PG_CONFIG)"

# Nothing calls cargo when all is up to date, so `sudo make install` needs no Rust for root.
extension:
	@[ -f "$(STAGED)" ] && [ -z "$$(find $(EXTENSION_SOURCES) -newer "$(STAGED)")" ] || { \
	  scripts/deps --check "$(PG_CONFIG)" && $(CARGO) build $(ALL) --lib --bin benchprobe-script && \
	  scripts/stage "$(PG_EXACT)" "$(VERSION)" "$(dir $(BIN))"; }
	@[ -z "$$(find plot scripts/stage-plot -newer "$(STAGED_PLOT)" 2>&1)" ] || \
	  scripts/stage-plot "$(VERSION)" "$(dir $(STAGED_PLOT))"

$(BIN): $(COMMAND_SOURCES)
	@scripts/deps --check "$(PG_CONFIG)" && $(CARGO) build $(ALL)
	@touch $@

run: deps build ## Build, then run the probes on a throwaway cluster
	@"$(BIN)" run --pg "$(PG_EXACT)" $(ARGS)

test: deps build ## Run every test, on servers of its own
	scripts/with-server "$(PG_EXACT)" "$(STAGE)" $(MAKE) installcheck
	$(CARGO) test $(TESTED) --no-fail-fast --lib --bins $(CRATE_TESTS:%=--test %)
	$(CARGO) test $(TESTED) --no-run
	@# Much of a live test is waiting, so two files run at a time. A crowd would starve the other.
	basename -s .rs harness/tests/*.rs | grep -vx crowds | xargs -P 2 -n 1 env $(CARGO) test -q $(TESTED) --test
	$(CARGO) test -q $(TESTED) --test crowds

test-all: deps extension ## Run installcheck on PostgreSQL 13 to 18 (PG_BUILDS, RELEASES)
	@MAKE="$(MAKE)" scripts/test-all "$(PG_EXACT)" "$(TARGET)" "$(PG_BUILDS)" $(RELEASES)

install: install-command install-extension ## Install the extensions and the command (PG_CONFIG, PREFIX, DESTDIR)

install-command: $(BIN)
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/bin" "$(BIN)"
	umask 022 && cd "$(DESTDIR)$(PREFIX)" && bin/benchprobe man share/man/man1 && for each in $(COMPLETIONS); do \
	  file=share/$${each#*:} && mkdir -p "$${file%/*}" && bin/benchprobe completions "$${each%:*}" >"$$file" || exit; done

install-extension: extension ## Install only the extensions, as on a server under test
	install -D -m 755 -t "$(DESTDIR)$(call pg,pkglibdir)" "$(STAGED)"
	install -D -m 644 -t "$(DESTDIR)$(call pg,sharedir)/extension" "$(STAGE)$(call pg,sharedir)"/extension/*

uninstall: ## Remove what install put in place
	rm -f "$(DESTDIR)$(call pg,pkglibdir)/benchprobe.so" "$(DESTDIR)$(call pg,sharedir)"/extension/benchprobe[-._]* \
	  "$(DESTDIR)$(PREFIX)/bin/benchprobe" "$(DESTDIR)$(PREFIX)"/share/man/man1/benchprobe*.1 \
	  $(foreach each,$(COMPLETIONS),"$(DESTDIR)$(PREFIX)/share/$(lastword $(subst :, ,$(each)))")

package: build ## Make a tarball and .deb files in target/package
	@MAKE="$(MAKE)" scripts/package "$(PG_EXACT)" "$(VERSION)" "$(dir $(BIN))" "$(TARGET)/package"

snapshot: build ## Store a new version's files as fixtures; see docs/development.md
	scripts/snapshot "$(PG_EXACT)" "$(dir $(BIN))" "$(VERSION)"

installcheck: ## Run the pgTAP tests on the server that PGHOST, PGPORT and PGUSER name
	@out="$(TARGET)/regress"; { mkdir -p "$$out" && [ -w "$$out" ]; } 2>/dev/null || out=$$(mktemp -d); \
	"$(dir $(call pg,pgxs))../test/regress/pg_regress" --bindir="$(call pg,bindir)" \
	  --inputdir=. --outputdir="$$out" --dbname=benchprobe_regression \
	  --load-extension=pgtap --load-extension=benchprobe $(REGRESS) \
	  || { cat "$$out/regression.diffs"; exit 1; }

lint: $(TARGET)/python/bin/mypy ## Check formatting, clippy, shellcheck, ruff and mypy
	cargo fmt --all --check
	rustfmt --check --edition 2024 fuzz/src/bin/*.rs
	$(CARGO) clippy --locked --workspace --all-targets $(FEATURES) -- -D warnings
	shellcheck -x .ci/run scripts/* bench/*.sh harness/src/*/*.sh examples/*/guest packaging/conda/build.sh
	cd plot && PATH="$(abspath $(TARGET))/python/bin:$$PATH" && ruff format --no-cache --check . && \
	  ruff check --no-cache . && mypy --cache-dir "$(abspath $(TARGET))/mypy" .

# This matplotlib has the type stubs that Debian's lacks.
$(TARGET)/python/bin/mypy:
	python3 -m venv "$(TARGET)/python"
	"$(TARGET)/python/bin/pip" install -q ruff==0.13.0 mypy==1.18.1 matplotlib==3.10.6

bench: build ## Measure the figures in docs/performance.md; ARGS picks some
	PATH="$(abspath $(dir $(BIN))):$(call pg,bindir):$$PATH" bench/run.sh "$(PG_EXACT)" "$(STAGE)" $(ARGS)

# libFuzzer's own instrumentation, which needs no nightly Rust.
FUZZ_FLAGS := --cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
	-Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
	-Cllvm-args=-sanitizer-coverage-trace-compares
FUZZED ?= formats capture
fuzz: ## Fuzz the parsers of each crate in FUZZED for ten minutes; ARGS goes to libFuzzer
	for crate in $(FUZZED); do mkdir -p "$(TARGET)/fuzz/found/$$crate" && \
	  RUSTFLAGS="$(FUZZ_FLAGS)" cargo run --release --manifest-path fuzz/Cargo.toml --target-dir "$(TARGET)/fuzz" \
	  --target "$$(rustc --print host-tuple)" --bin $$crate -- "$(TARGET)/fuzz/found/$$crate" crates/$$crate/tests/samples \
	  -artifact_prefix="$(TARGET)/fuzz/" -max_len=4096 -max_total_time=600 $(ARGS) || exit; done

clean: ## Remove what was built; results/ stays
	rm -rf "$(TARGET)/release" "$(TARGET)/debug" "$(TARGET)/regress" "$(TARGET)/all" \
	  "$(TARGET)/package" "$(TARGET)/fuzz"

help: ## List these targets
	@sed -nE 's/^([a-z-]+):.*## /\1\t/p' Makefile | expand -t 19
