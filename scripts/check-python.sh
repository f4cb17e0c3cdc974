#!/usr/bin/env bash
# Builds the Python example, and tests it against the libraries that are named, or NumPy: check-python.sh [torch]...
set -euo pipefail
cd "$(dirname "$0")/.."

# The package check has built most of the dependencies there.
export CARGO_TARGET_DIR=$PWD/target/outside CARGO_PROFILE_DEV_DEBUG=false
cargo clippy --locked --manifest-path examples/python/Cargo.toml -- -D warnings
cargo build --locked --manifest-path examples/python/Cargo.toml
python3 examples/python/check.py "$CARGO_TARGET_DIR/debug/libkernels.so" "$@"
