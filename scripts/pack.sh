#!/usr/bin/env bash
# Packs the tests, examples, benchmarks and the anyaccel command into dist/anyaccel.tar.gz, to run
# on a Linux GPU machine that has no Rust. Unpack it there and run anyaccel/run.sh.
set -euo pipefail
cd "$(dirname "$0")/.."

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
root=$stage/anyaccel
mkdir -p "$root"/{bin,examples,tests} dist

# Prints the path of each executable that a cargo command builds.
executables() {
    cargo "$@" --locked --message-format=json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
}

executables build --release --workspace --lib --bins --examples | while read -r path; do
    case $path in
        */examples/*) strip -o "$root/examples/${path##*/}" "$path" ;;
        *) strip -o "$root/bin/${path##*/}" "$path" ;;
    esac
done
# The same binaries that `cargo test --workspace` runs, with their debug assertions.
executables test --workspace --no-run | while read -r path; do
    name=${path##*/}
    case $name in
        suite-* | cluster-* | quickstart-* | flow-*) strip -o "$root/tests/${name%-*}" "$path" ;;
    esac
done
rustc --edition=2024 --crate-type=cdylib -O -Cstrip=symbols tests/double/cuda.rs -o "$root/tests/cuda-double.so"
cargo build --locked --release --manifest-path examples/python/Cargo.toml --target-dir target
strip -o "$root/tests/libkernels.so" target/release/libkernels.so
cp examples/python/check.py scripts/cluster-examples.sh "$root/tests"
cp scripts/run-packed.sh "$root/run.sh"
[ -z "${ANYACCEL_TEST_DATA:-}" ] || cp -r "$ANYACCEL_TEST_DATA" "$root/data"

mkdir "$root/blas"
strip -o "$root/blas/libblas.so.3" target/release/libanyaccel_blas.so
cp scripts/netlib.sh benches/{dgemm.c,nvblas.sh} "$root/blas"
# This run fetches the testers, for a machine that has no network.
NETLIB_CACHE=$root/blas/testers scripts/netlib.sh "$root/blas" | tail -n 1

tar -czf dist/anyaccel.tar.gz -C "$stage" anyaccel
du -h dist/anyaccel.tar.gz
