# Every cargo command here covers the whole workspace, so that all of them share one build of the dependencies.

# Public data for the benchmarks. docs/performance.md says what goes in it.
export CUSTODY_DATA ?= $(abspath ../shared/data)

TARGET = $(shell cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
VERSION = $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)
# The command that the stubs' tests start their fleet with. Naming another skips the build.
CUSTODY_BIN ?=
# For `make drill`.
SEED ?= 1
FAULTS ?= 200
TEST = cargo test --locked --workspace --no-fail-fast -- --test-threads=4
BUF = "$$(scripts/conda-install.sh buf buf=1.66)/bin/buf"
DESCRIBE = cargo run --locked --quiet --example with_stores -- scripts/describe-queries.sh

.PHONY: demo build setup stubs test test-quick test-stubs drill bench lint lint-stubs docs baseline sqlx sqlx-check

demo: build
	demo/tour.sh "$(TARGET)/debug/custody"

build:
	cargo build --locked --workspace --bin custody

setup: build
	"$(TARGET)/debug/custody" setup --with s3,vault

stubs:
	scripts/stubs/build.sh

test: setup
	$(TEST)
	$(MAKE) test-stubs

test-quick: setup
	$(TEST) --skip drills::

test-stubs: stubs $(if $(CUSTODY_BIN),,build)
	scripts/stubs/test.sh "$(or $(CUSTODY_BIN),$(TARGET)/debug/custody)"

drill: setup
	CUSTODY_SEED=$(SEED) CUSTODY_FAULTS=$(FAULTS) cargo test --locked --workspace --test contract -- --nocapture drills::chaos

bench:
	cargo bench --locked --workspace --bench bench -- $(CASE)

lint: lint-stubs
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(BUF) lint proto
	$(BUF) format --diff --exit-code proto
	for released in tests/released/*/api.binpb; do $(BUF) breaking proto --against "$$released" || exit; done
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
