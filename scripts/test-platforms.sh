#!/usr/bin/env bash
# Runs the tests for Linux on aarch64 under qemu-user, and for Windows under Wine:
# test-platforms.sh [--no-run] [--short] [aarch64] [windows]
# On Debian, as root, it installs what it needs.
set -euo pipefail
cd "$(dirname "$0")/.."

build=(--package anyaccel --test suite)
# The first calls rustc, and the second times the real CPU.
tests=(--skip compile_errors:: --skip auto_starts)
runs=true
if [ "${1:-}" = --no-run ]; then
    shift
    runs=false
fi
if [ "${1:-}" = --short ]; then
    shift
    build+=(--profile unoptimised)
    tests+=(loading products::reported fft::reported small_calls:: views:: errors::bad kernels::complex
        kernels::numbers::basic recording::what solvers::equilibration::ordinary solvers::matrix_market::files --skip views::copies)
else
    build+=(--package=anyaccel-{core,cpu,cuda,blas} --lib --no-fail-fast)
fi

# require COMMAND PACKAGE...
require() {
    command -v "$1" >/dev/null || { apt-get update && apt-get install --yes --no-install-recommends "${@:2}"; }
}

# prepare TARGET LINKER RUNNER SUFFIX: sets cargo up, and puts the driver double beside the tests.
# With --no-run, the platform's subshell ends here.
prepare() {
    target=$1
    local name=${1//-/_}
    name=CARGO_TARGET_${name^^}
    export "${name}_LINKER=$2" "${name}_RUNNER=$3"
    local sysroot
    sysroot=$(scripts/cross-std.sh "$target")
    export "${name}_RUSTFLAGS=--sysroot=$sysroot"
    compile=(rustc --edition=2024 --crate-type=cdylib -O -Cstrip=symbols --target "$target" --sysroot "$sysroot" "-Clinker=$2")
    folder=$(cargo test --locked --target "$target" "${build[@]}" --no-run --message-format=json-render-diagnostics |
        sed -n 's|.*"executable":"\([^"]*\)/suite-[^"]*".*|\1|p')
    "${compile[@]}" tests/double/cuda.rs -o "$folder/cuda-double.$4"
    $runs || exit 0
}

aarch64() {
    require qemu-aarch64 qemu-user
    require aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    export QEMU_CPU=cortex-a72 QEMU_LD_PREFIX=/usr/aarch64-linux-gnu ANYACCEL_TEST_EMULATOR=qemu-aarch64
    prepare aarch64-unknown-linux-gnu aarch64-linux-gnu-gcc qemu-aarch64 so
}

windows() {
    require wine wine wine64
    require x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64-win32
    prepare x86_64-pc-windows-gnu x86_64-w64-mingw32-gcc wine dll
    export WINEPREFIX=$PWD/target/wine WINEDEBUG=-all
    [ -d "$WINEPREFIX" ] || wineboot --init
    # Rust's standard library needs this, and Wine has had it only since 8.15.
    [ -e "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" ] ||
        "${compile[@]}" -Cpanic=abort scripts/bcryptprimitives.rs -o "$folder/bcryptprimitives.dll"
}

[ $# -gt 0 ] || set -- aarch64 windows
for platform; do
    [[ $platform =~ ^(aarch64|windows)$ ]] || { echo "there is no platform named $platform" >&2 && exit 2; }
    (
        "$platform"
        cargo test --locked --target "$target" "${build[@]}" -- "${tests[@]}"
    )
done
