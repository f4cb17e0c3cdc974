#!/usr/bin/env bash
# Type-checks and lints the code for the platforms that this machine cannot run. It needs rustup.
set -euo pipefail
cd "$(dirname "$0")/.."
for target in x86_64-pc-windows-gnu aarch64-unknown-linux-gnu aarch64-apple-darwin; do
    rustup target add "$target"
    cargo clippy --locked --target "$target" -p anyaccel -p anyaccel-cli -p anyaccel-blas -- -D warnings
done
