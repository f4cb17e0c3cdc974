#!/usr/bin/env bash
# Checks the project against NVIDIA's wheels of CUDA 11.8, 12 and 13, with no GPU: check-cuda.sh [FOLDER]
# The wheels take 6 GB, and are kept in FOLDER, by default target/cuda-wheels.
set -euo pipefail
cd "$(dirname "$0")/.."
wheels=${1:-$PWD/target/cuda-wheels}

fetch() {
    [ -d "$wheels/$1" ] || python3 -m pip install --quiet --no-deps --target "$wheels/$1" "${@:2}"
}
fetch 11 nvidia-{cublas,cufft,cusparse,cusolver,cuda-{nvrtc,runtime,nvcc,cccl}}-cu11
fetch 12 nvidia-{cublas,cufft,cusparse,cusolver,nvjitlink,cuda-{nvrtc,runtime,nvcc,cccl}}-cu12
fetch 13 nvidia-{cublas,cufft,cusparse,cusolver,nvjitlink,cuda-{nvrtc,runtime,crt,cccl}}
# The oldest that the split product's kernels claim to compile with.
fetch 12.0 'nvidia-cuda-nvrtc-cu12==12.0.*'

driver=$(mktemp -d -p target)
trap 'rm -rf "$driver"' EXIT
rustc --edition=2024 --crate-type=cdylib tests/double/cuda.rs -o "$driver/libcuda.so.1"
cargo build --locked --workspace --bins
for release in 11 12 13; do
    python3 scripts/check_headers.py "$wheels/$release"
    # The real loader opens the real libraries, beside a pretend driver.
    ACCEL=cuda ACCEL_CUDA_PATH=$PWD/$driver:$wheels/$release DOUBLE_DRIVER=$PWD/$driver/libcuda.so.1 \
        DOUBLE_VERSION=${release}090 DOUBLE_GPUS=9.0/2/4096/1 target/debug/anyaccel doctor --json |
        python3 -c '
import json, sys
libraries = [library for library in json.load(sys.stdin)["libraries"] if library["name"] != "cudart"]
print(*(library["name"] + " " + str(library["problem"] or library["version"]) for library in libraries), sep=", ")
sys.exit(any(library["problem"] for library in libraries))'
done

export ANYACCEL_TEST_NVRTC=$wheels/11:$wheels/12.0:$wheels/12:$wheels/13
cargo test --workspace --lib every_kernel_compiles
scripts/emulate.sh cargo test --workspace --test suite -- kernels:: ops:: blas::rotations::rotg blas::rotations::a_modified
