#!/usr/bin/env bash
# Runs what pack.sh packed: run.sh [doctor] [tests] [examples] [cluster] [python] [netlib] [sanitizer] [benchmarks] [soak] [churn]
# With no arguments it runs all but the last two. ACCEL defaults to cuda, so a missing GPU is a failure.
set -uo pipefail
cd "$(dirname "$0")" || exit
export ACCEL=${ACCEL:-cuda} ACCEL_CACHE_DIR=${ACCEL_CACHE_DIR:-$PWD/cache}
[ ! -d data ] || export ANYACCEL_TEST_DATA=$PWD/data

failures=()
step() {
    echo "== $*"
    "$@" || failures+=("$*")
}

# compute-sanitizer deadlocks inside the driver when cuFFT loads its kernels while other threads
# make calls. So each test gets its own process, and the one with sixteen threads is left out.
# Failed API calls are not reported, since the tests run out of memory on purpose.
sanitize() {
    tests/suite --list products:: fft:: views:: errors:: copies:: pipeline:: streams:: kernels:: ops:: blas:: solvers:: recording:: \
        --skip on_a_real_gpu --skip sixteen_threads --skip cache:: --skip compile_errors:: --skip lent:: --skip reference:: |
        sed -n 's/: test$//p' |
        xargs -P 8 -n 1 timeout --verbose 600 compute-sanitizer --error-exitcode 1 \
            --report-api-errors no --require-cuda-init no tests/suite --exact || return
    # The test of the race detector races on purpose.
    for program in 'tests/suite kernels::blocks:: views:: ops:: --skip lines_of_a_race --test-threads 1' examples/block_kernels; do
        compute-sanitizer --tool racecheck --error-exitcode 1 --require-cuda-init no $program || return
    done
}

# A GPU exception leaves a dump, from which cuda-gdb (`target cudacore FILE`) names the kernel.
dumping() {
    CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1 CUDA_COREDUMP_SHOW_PROGRESS=1 \
        CUDA_COREDUMP_GENERATION_FLAGS=skip_global_memory,skip_shared_memory,skip_local_memory "$@"
}

# Repeats the suite on logical devices until it fails.
soak() {
    local end=$((SECONDS + ${SOAK_SECONDS:-240}))
    while [ "$SECONDS" -lt "$end" ]; do
        ACCEL=logical:2 dumping tests/suite --include-ignored --skip soak:: --skip churn:: --skip exit_is_clean --skip kernels:: --skip ops:: --skip blas:: || return
    done
}

[ $# -gt 0 ] || set -- doctor tests examples cluster python netlib sanitizer benchmarks
for part; do
    case $part in
        doctor) for command in doctor check bench; do step bin/anyaccel "$command"; done ;;
        tests)
            step tests/suite --quiet --include-ignored --skip soak:: --skip churn::
            step tests/suite --quiet --ignored soak::
            ACCEL_VERIFY=1 step tests/suite --quiet
            step tests/quickstart --quiet
            step tests/flow --quiet
            ;;
        examples) for example in examples/*; do step "$example"; done ;;
        cluster)
            step tests/cluster --quiet --include-ignored
            ACCEL_NCCL=0 step tests/cluster --quiet --include-ignored
            step tests/cluster-examples.sh examples mpirun
            ;;
        python) step python3 tests/check.py tests/libkernels.so numpy torch torch-cuda cupy ;;
        netlib) NETLIB_CACHE=blas/testers step blas/netlib.sh blas ;;
        sanitizer) step sanitize ;;
        soak) step soak ;;
        churn) ANYACCEL_TEST_SECONDS=300 step dumping tests/suite --ignored churn:: ;;
        benchmarks)
            for name in products small resident kernels block-kernels operations fusion programs first-runs solvers factorisations large-solvers host placement latency; do step bin/anyaccel-benches "$name"; done
            step blas/nvblas.sh blas/libblas.so.3
            ;;
        *) failures+=("there is no part named $part") ;;
    esac
done

[ ${#failures[@]} -eq 0 ] || { printf 'FAILED: %s\n' "${failures[@]}"; exit 1; }
echo "all passed"
