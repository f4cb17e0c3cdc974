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

[ $# -gt 0 ] || set -- doctor tests examples sanitizer benchmarks
for part; do
    case $part in
        doctor) step bin/anyaccel doctor ;;
        tests)
            step tests/suite --quiet --include-ignored
            step tests/quickstart --quiet
            ;;
        examples) for example in examples/*; do step "$example"; done ;;
        sanitizer)
            # Failed API calls are left out, since the tests run out of memory on purpose.
            step compute-sanitizer --error-exitcode 1 --report-api-errors no \
                tests/suite --quiet products:: fft:: views:: errors:: copies:: pipeline:: streams:: \
                --skip on_a_real_gpu
            ;;
        benchmarks)
            for name in resident host placement latency; do step bin/anyaccel-benches "$name"; done
            ;;
        *) failures+=("there is no part named $part") ;;
    esac
done

[ ${#failures[@]} -eq 0 ] || { printf 'FAILED: %s\n' "${failures[@]}"; exit 1; }
echo "all passed"
