#!/usr/bin/env bash
# Runs what pack.sh packed: run.sh [doctor] [tests] [examples] [sanitizer] [benchmarks]
# With no arguments it runs them all. ACCEL defaults to cuda, so a missing GPU is a failure.
set -uo pipefail
cd "$(dirname "$0")" || exit
export ACCEL=${ACCEL:-cuda}

failures=()
step() {
    echo "== $*"
    "$@" || failures+=("$*")
}

# compute-sanitizer deadlocks inside the driver when cuFFT loads its kernels while other threads
# make calls. So each test gets its own process, and the one with sixteen threads is left out.
# Failed API calls are not reported, since the tests run out of memory on purpose.
sanitize() {
    tests/suite --list products:: fft:: views:: errors:: copies:: pipeline:: streams:: \
        --skip on_a_real_gpu --skip sixteen_threads |
        sed -n 's/: test$//p' |
        xargs -P 8 -n 1 timeout --verbose 600 compute-sanitizer --error-exitcode 1 \
            --report-api-errors no --require-cuda-init no tests/suite --exact
}

[ $# -gt 0 ] || set -- doctor tests examples sanitizer benchmarks
for part; do
    case $part in
        doctor) step bin/anyaccel doctor ;;
        tests)
            step tests/suite --quiet --include-ignored
            step tests/quickstart --quiet
            ;;
        examples) for example in examples/*; do step "$example"; done ;;
        sanitizer) step sanitize ;;
        benchmarks)
            for name in resident host placement latency; do step bin/anyaccel-benches "$name"; done
            ;;
        *) failures+=("there is no part named $part") ;;
    esac
done

[ ${#failures[@]} -eq 0 ] || { printf 'FAILED: %s\n' "${failures[@]}"; exit 1; }
echo "all passed"
