#!/usr/bin/env bash
# Runs dgemm.c, unchanged, through our library and through NVBLAS: nvblas.sh LIBANYACCEL_BLAS [N]
# It needs cc, NVBLAS in CUDA_HOME, and OpenBLAS, which NVBLAS requires for what it leaves to the CPU.
set -euo pipefail
ours=$(realpath "$1")
openblas=$(ldconfig -p | awk '/libopenblas\.so\.0 / { path = $NF } END { print path }')
nvblas=$(find "${CUDA_HOME:-/usr/local/cuda}/lib64/" -name 'libnvblas.so.[0-9][0-9]')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cc -O2 "$(dirname "$0")/dgemm.c" "$openblas" -lm -o "$scratch/dgemm"

printf 'anyaccel: '
ACCEL=auto LD_PRELOAD=$ours "$scratch/dgemm" "${2:-8192}"
for tile in 2048 4096 8192; do
    for pinning in '' NVBLAS_AUTOPIN_MEM_ENABLED; do
        printf '%s\n' "NVBLAS_CPU_BLAS_LIB $openblas" 'NVBLAS_GPU_LIST ALL' "NVBLAS_TILE_DIM $tile" \
            "NVBLAS_LOGFILE $scratch/log" "$pinning" >"$scratch/nvblas.conf"
        printf 'NVBLAS, tiles of %s%s: ' "$tile" "${pinning:+, pinning}"
        NVBLAS_CONFIG_FILE=$scratch/nvblas.conf LD_PRELOAD=$nvblas "$scratch/dgemm" "${2:-8192}" 2>/dev/null
    done
done
