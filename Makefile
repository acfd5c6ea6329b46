# Every cargo command here covers the whole workspace, so that all of them share one build of the dependencies.

# Public data for the benchmarks. docs/performance.md says what goes in it.
export CUSTODY_DATA ?= $(abspath ../shared/data)

TARGET = $(shell cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
# The command that the stubs' tests start their fleet with. Naming another skips the build.
CUSTODY_BIN ?=
TEST = cargo test --locked --workspace --no-fail-fast -- --test-threads=4
DESCRIBE = cargo run --locked --quiet --example with_stores -- scripts/describe-queries.sh

.PHONY: demo build setup stubs test test-quick test-stubs bench lint lint-stubs docs sqlx sqlx-check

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

bench:
	cargo bench --locked --workspace --bench bench -- $(CASE)

lint: lint-stubs
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	buf="$$(scripts/conda-install.sh buf buf=1.66)/bin/buf" && "$$buf" lint proto && "$$buf" format --diff --exit-code proto
	ruff="$$(scripts/conda-install.sh ruff ruff=0.16)/bin/ruff" && "$$ruff" check && "$$ruff" format --check

docs:
	CUSTODY_WRITE_DOCS=1 cargo test --locked --workspace --test contract -- reference::api reference::commands

lint-stubs: stubs
	scripts/stubs/lint.sh

sqlx:
	$(DESCRIBE)

sqlx-check:
	$(DESCRIBE) --check
