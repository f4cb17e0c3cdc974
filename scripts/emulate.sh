#!/usr/bin/env bash
# Runs a command with the driver double as its GPU, so that the CUDA backend and the CUDA C of its
# kernels run on a machine that has none: emulate.sh COMMAND...
# It needs g++ 12 or later. Each NVRTC under the folders in ANYACCEL_TEST_NVRTC compiles every kernel too.
# What goes to cuBLAS or cuFFT computes nothing.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

machine=$(mktemp -d -p "$root/target")
trap 'rm -rf "$machine"' EXIT
rustc --edition=2024 --crate-type=cdylib -Cstrip=symbols "$root/tests/double/cuda.rs" -o "$machine/libcuda.so.1"
for library in cublas.so.13 cublasLt.so.13 cufft.so.12 nvrtc.so.13 nvrtc-builtins.so.13.8; do
    cp "$machine/libcuda.so.1" "$machine/lib$library"
done

IFS=: read -ra folders <<<"${ANYACCEL_TEST_NVRTC:-}"
compilers=
[ ${#folders[@]} -eq 0 ] || compilers=$(find "${folders[@]}" -name 'libnvrtc.so.*' -printf '%p:')
[ -n "$compilers" ] || echo "SKIPPED, for ANYACCEL_TEST_NVRTC names none: compiling with the real NVRTC" >&2

ACCEL=${ACCEL:-cuda} ACCEL_CUDA_PATH=$machine ACCEL_CACHE_DIR=${ACCEL_CACHE_DIR:-$machine/cache} \
    DOUBLE_DRIVER=$machine/libcuda.so.1 DOUBLE_VERSION=13000 DOUBLE_GPUS=9.0/2/4096/1 \
    DOUBLE_CXX=${CXX:-g++} DOUBLE_NVRTC=$compilers "$@"
