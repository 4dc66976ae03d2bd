# PGXS is not included: its `make clean` would delete results/.

PG_CONFIG ?= pg_config
PREFIX    ?= /usr/local
DESTDIR   ?=
# Extra arguments for `make run` and `make bench`.
ARGS      ?=

TARGET := $(or $(CARGO_TARGET_DIR),target)
BIN    := $(TARGET)/release/benchprobe
# The extension as it would be installed. The command finds it here, beside itself.
STAGE  := $(TARGET)/release/stage

# These expand late, because `deps` may be what installs PostgreSQL.
pg        = $(shell $(PG_CONFIG) --$(1))
PG_EXACT  = $(call pg,bindir)/pg_config
FEATURES  = --no-default-features --features pg$(shell $(PG_CONFIG) --version | sed -E 's/^[^ ]+ ([0-9]+).*/\1/')
CARGO     = PATH="$(abspath $(TARGET))/tools/bin:$$PATH" PGRX_PG_CONFIG_PATH="$(PG_EXACT)" \
            BENCHPROBE_PG_CONFIG="$(PG_EXACT)" cargo
STAGED    = $(STAGE)$(call pg,pkglibdir)/benchprobe.so
REGRESS   = $(basename $(notdir $(sort $(wildcard expected/*.out))))

EXTENSION_SOURCES := Cargo.toml Cargo.lock benchprobe.control \
	$(shell find src crates/*/src sql/schema sql/jit -type f)
COMMAND_SOURCES := Cargo.toml Cargo.lock harness/Cargo.toml \
	$(shell find harness/src harness/sql harness/suites crates/*/src sql/jit -type f)

.PHONY: build deps extension run test install uninstall installcheck lint bench clean help
.NOTPARALLEL:

build: extension $(BIN) ## Build the extension and the command (the default)

deps: ## Install what is missing: Debian packages and cargo-pgrx
	@scripts/deps "$(PG_CONFIG)" "$(TARGET)/tools"

# Nothing calls cargo when all is up to date, so `sudo make install` needs no Rust for root.
extension:
	@[ -f "$(STAGED)" ] && [ -z "$$(find $(EXTENSION_SOURCES) -newer "$(STAGED)")" ] || { \
	  scripts/deps --check "$(PG_CONFIG)" "$(TARGET)/tools" && \
	  $(CARGO) pgrx package -p benchprobe $(FEATURES) -c "$(PG_EXACT)" --out-dir "$(STAGE)" >&2 && \
	  touch "$(STAGED)"; }

$(BIN): $(COMMAND_SOURCES)
	@$(CARGO) build --locked --release -p benchprobe-harness
	@touch $@

run: deps build ## Build, then run the probes on a throwaway cluster
	@"$(BIN)" run --pg "$(PG_EXACT)" $(ARGS)

test: deps build ## Run every test, on servers of its own
	scripts/with-server "$(PG_EXACT)" "$(STAGE)" $(MAKE) installcheck
	cargo test --locked --release -p benchprobe-stats -p benchprobe-formats -p benchprobe-host
	$(CARGO) test --locked --release -p benchprobe-harness

install: build ## Install the extension and the command (PG_CONFIG, PREFIX, DESTDIR)
	install -D -m 755 -t "$(DESTDIR)$(call pg,pkglibdir)" "$(STAGED)"
	install -D -m 644 -t "$(DESTDIR)$(call pg,sharedir)/extension" "$(STAGE)$(call pg,sharedir)"/extension/*
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/bin" "$(BIN)"

uninstall: ## Remove what install put in place
	rm -f "$(DESTDIR)$(call pg,pkglibdir)/benchprobe.so" "$(DESTDIR)$(PREFIX)/bin/benchprobe" \
	  "$(DESTDIR)$(call pg,sharedir)"/extension/benchprobe.control \
	  "$(DESTDIR)$(call pg,sharedir)"/extension/benchprobe--*.sql

installcheck: ## Run the pgTAP tests on the server that PGHOST, PGPORT and PGUSER name
	@out="$(TARGET)/regress"; { mkdir -p "$$out" && [ -w "$$out" ]; } 2>/dev/null || out=$$(mktemp -d); \
	"$(dir $(call pg,pgxs))../test/regress/pg_regress" --bindir="$(call pg,bindir)" \
	  --inputdir=. --outputdir="$$out" --dbname=benchprobe_regression \
	  --load-extension=pgtap --load-extension=benchprobe $(REGRESS) \
	  || { cat "$$out/regression.diffs"; exit 1; }

lint: ## Check formatting, clippy and shellcheck
	cargo fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets $(FEATURES) -- -D warnings
	shellcheck -x .ci/run scripts/* bench/*.sh harness/src/*/*.sh examples/*/guest

bench: build ## Measure the figures in docs/performance.md; ARGS picks some
	PATH="$(abspath $(dir $(BIN))):$(call pg,bindir):$$PATH" bench/run.sh "$(PG_EXACT)" "$(STAGE)" $(ARGS)

clean: ## Remove what was built; results/ stays
	rm -rf "$(TARGET)/release" "$(TARGET)/debug" "$(TARGET)/regress"

help: ## List these targets
	@sed -nE 's/^([a-z-]+):.*## /\1\t/p' Makefile | expand -t 14
