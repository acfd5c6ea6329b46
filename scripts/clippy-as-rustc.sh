#!/bin/bash
# As RUSTC_WORKSPACE_WRAPPER, it has clippy lint each of our crates while it compiles it. So CI compiles them only once.
# It needs bash: other shells drop variables with a hyphen in their names, and cargo sets some.
exec clippy-driver "$@" -D warnings
