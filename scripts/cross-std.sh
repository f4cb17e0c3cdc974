#!/usr/bin/env bash
# Prints a sysroot that has the standard library for a target: cross-std.sh TARGET
# Where micromamba is at hand, a missing one is built from conda-forge's copy of Rust's source, since
# conda-forge has none for Windows's gnu target and rustup's server cannot be reached everywhere.
set -euo pipefail
target=$1
installed=$(rustc --print sysroot)
if [ -d "$installed/lib/rustlib/$target" ] || ! command -v micromamba >/dev/null; then
    rustup target add "$target" >&2
    echo "$installed"
    exit
fi

version=$(rustc --version | cut -d ' ' -f 2)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/anyaccel-cross/$version
libraries=$tools/sysroot/lib/rustlib/$target/lib
if [ ! -d "$libraries" ]; then
    [ -d "$tools/source" ] ||
        micromamba create --quiet --yes --no-deps --prefix "$tools/source" --channel conda-forge "rust-src=$version" >&2
    source=$tools/source/lib/rustlib/src/rust/library
    build=$(mktemp -d)
    trap 'rm -rf "$build"' EXIT
    export RUSTC_BOOTSTRAP=1
    (cd "$source" && RUSTFLAGS='-Zforce-unstable-if-unmarked --cap-lints=allow' CARGO_PROFILE_RELEASE_DEBUG=false \
        cargo build --quiet --release --package sysroot --features panic-unwind --target "$target" --target-dir "$build")
    mkdir "$build/lib"
    cp "$build/$target"/release/deps/*.{rlib,rmeta} "$build/lib"
    if [[ $target == *-windows-gnu ]]; then
        for object in rsbegin rsend; do
            rustc --target "$target" --cap-lints=allow --emit=obj "$source/rtstartup/$object.rs" -o "$build/lib/$object.o"
        done
    fi
    mkdir -p "${libraries%/*}"
    mv "$build/lib" "$libraries"
fi
echo "$tools/sysroot"
