# Every cargo command here covers the whole workspace, so that those of one profile share one build of the dependencies.

# Public data for the benchmarks and two tests. docs/performance.md and docs/testing.md say what goes in it.
export CUSTODY_DATA ?= $(abspath ../shared/data)

TARGET = $(shell cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
VERSION = $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)
# The command that the stubs' tests start their fleet with. Naming another skips the build.
CUSTODY_BIN ?=
# For `make drill`.
SEED ?= 1
FAULTS ?= 200
# For `make test`: one area, such as journal. scripts/test.sh lists them.
ONLY ?=
# The `custody` command, as the tests build it.
TESTED = $(TARGET)/debug/custody-under-test
BUF = "$$(scripts/conda-install.sh buf buf=1.66)/bin/buf"
DESCRIBE = cargo run --locked --profile test --example with_stores -- scripts/describe-queries.sh
STUB_SOURCES = $(shell find proto/custody proto/python proto/typescript scripts/stubs -not -name __pycache__) Cargo.toml LICENSE

.PHONY: demo build setup stubs test test-quick test-stubs run-stubs-tests drill bench lint lint-others lint-stubs docs baseline sqlx sqlx-check

demo: build
	demo/tour.sh "$(TARGET)/debug/custody"

build:
	cargo build --locked --workspace --bin custody

setup:
	cargo test --locked --workspace --no-run
	"$(TESTED)" setup --with s3,vault

stubs: target/stubs/built

target/stubs/built: $(STUB_SOURCES)
	scripts/stubs/build.sh
	touch $@

test: setup
	scripts/test.sh $(ONLY)

test-quick: setup
	scripts/test.sh --quick $(ONLY)

test-stubs: $(if $(CUSTODY_BIN),,setup)
	$(MAKE) run-stubs-tests

run-stubs-tests: stubs
	scripts/stubs/test.sh "$(or $(CUSTODY_BIN),$(TESTED))"

drill: setup
	CUSTODY_RECOVERY_SECONDS=30 cargo test --locked --workspace --test contract -- --nocapture --test-threads=1 drills::failover
	CUSTODY_SEED=$(SEED) CUSTODY_FAULTS=$(FAULTS) cargo test --locked --workspace --test contract -- --nocapture drills::chaos

bench:
	cargo bench --locked --workspace --bench bench -- $(CASE)

lint: lint-others
	cargo clippy --locked --workspace --all-targets -- -D warnings

lint-others: lint-stubs
	cargo fmt --all --check
	$(BUF) lint proto
	$(BUF) format --diff --exit-code proto
	scripts/breaking.sh $(BUF)
	"$$(scripts/conda-install.sh cargo-deny cargo-deny=0.19)/bin/cargo-deny" --locked check licenses bans sources
	ruff="$$(scripts/conda-install.sh ruff ruff=0.16)/bin/ruff" && "$$ruff" check && "$$ruff" format --check

docs:
	CUSTODY_WRITE_DOCS=1 cargo test --locked --workspace --test contract -- reference::api reference::commands

# What later releases are held to: this one's API, a backup, and its answers. It refuses a version that has them.
baseline: setup
	mkdir tests/released/$(VERSION)
	$(BUF) build proto --exclude-source-info -o tests/released/$(VERSION)/api.binpb
	CUSTODY_WRITE_RELEASE=1 cargo test --locked --workspace --test contract -- --nocapture runtime::released

lint-stubs: stubs
	scripts/stubs/lint.sh

sqlx:
	$(DESCRIBE)

sqlx-check:
	$(DESCRIBE) --check
