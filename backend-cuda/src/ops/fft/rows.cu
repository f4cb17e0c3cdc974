// Scaled transforms of packed rows, each in one trip through memory. The host defines Real, SIGN,
// THREADS and LENGTH, which is a power of two.
//
// This is Stockham's algorithm. A thread holds 16 points, evenly spaced along its row, and the threads
// exchange them through shared memory between passes.

typedef long long i64;

struct alignas(2 * sizeof(Real)) Point {
    Real re, im;
};

struct Job {
    Point* output;
    const Point* input;
    i64 output_stride, input_stride, rows;
    double scale;
};

constexpr int HELD = 16;
constexpr int ROW_THREADS = LENGTH / HELD;

__device__ inline Point times(Point a, Point b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }

__device__ inline void sine_and_cosine(float half_turns, float* s, float* c) { sincospif(half_turns, s, c); }
__device__ inline void sine_and_cosine(double half_turns, double* s, double* c) { sincospi(half_turns, s, c); }

__device__ inline Point root(int power, int order) {
    Point w;
    sine_and_cosine(Real(power) * (Real(2 * SIGN) / order), &w.im, &w.re);
    return w;
}

// x times a 16th root of unity whose power is known when compiling.
__device__ inline Point turned(Point x, int power) {
    constexpr Real COSINES[] = {1, Real(0.92387953251128675613), Real(0.70710678118654752440), Real(0.38268343236508977173)};
    if (power >= 4) x = {-SIGN * x.im, SIGN * x.re};
    return power % 4 ? times(x, {COSINES[power % 4], SIGN * COSINES[4 - power % 4]}) : x;
}

template <int RADIX>
__device__ inline void butterfly(Point (&x)[RADIX]) {
    if constexpr (RADIX > 1) {
        Point even[RADIX / 2], odd[RADIX / 2];
#pragma unroll
        for (int i = 0; i < RADIX / 2; i++) even[i] = x[2 * i], odd[i] = x[2 * i + 1];
        butterfly(even), butterfly(odd);
#pragma unroll
        for (int i = 0; i < RADIX / 2; i++) {
            const Point a = even[i], b = turned(odd[i], i * (16 / RADIX));
            x[i] = {a.re + b.re, a.im + b.im}, x[i + RADIX / 2] = {a.re - b.re, a.im - b.im};
        }
    }
}

// One spare point in 17 spreads the exchange over the banks.
__device__ inline int padded(int index) { return index + index / HELD; }

// Joins transforms of DONE points into longer ones, and goes on until they are whole.
template <int DONE>
__device__ inline void passes(Point (&held)[HELD], int thread, Point* exchange) {
    constexpr int RADIX = LENGTH / DONE < HELD ? LENGTH / DONE : HELD, GROUPS = HELD / RADIX;
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
        const int place = (thread + group * ROW_THREADS) % DONE;
        Point x[RADIX], fine[4], coarse;
#pragma unroll
        for (int i = 0; i < RADIX; i++) {
            x[i] = held[group + i * GROUPS];
            if (DONE == 1 || i == 0) continue;
            // No root is more than one product away from an exact one.
            if (i < 4) fine[i] = root(place * i, DONE * RADIX);
            if (i % 4 == 0) coarse = root(place * i, DONE * RADIX);
            x[i] = times(x[i], i < 4 ? fine[i] : i % 4 ? times(coarse, fine[i % 4]) : coarse);
        }
        butterfly(x);
#pragma unroll
        for (int i = 0; i < RADIX; i++) held[group + i * GROUPS] = x[i];
    }
    if constexpr (DONE * RADIX < LENGTH) {
        if (DONE > 1) __syncthreads();
#pragma unroll
        for (int i = 0; i < HELD; i++) exchange[padded(thread / DONE * DONE * HELD + thread % DONE + i * DONE)] = held[i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < HELD; i++) held[i] = exchange[padded(thread + i * ROW_THREADS)];
        passes<DONE * RADIX>(held, thread, exchange);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 4096 / sizeof(Real) / THREADS) entry(const Job job) {
    extern __shared__ Point exchange[];
    const int own_row = threadIdx.x / ROW_THREADS, thread = threadIdx.x % ROW_THREADS;
    const i64 row = (i64)blockIdx.x * (THREADS / ROW_THREADS) + own_row;
    const Real scale = job.scale;
    Point held[HELD] = {};
    if (row < job.rows) {
#pragma unroll
        for (int i = 0; i < HELD; i++) held[i] = job.input[row * job.input_stride + thread + i * ROW_THREADS];
    }
    passes<1>(held, thread, exchange + own_row * padded(LENGTH));
    if (row < job.rows) {
#pragma unroll
        for (int i = 0; i < HELD; i++)
            job.output[row * job.output_stride + thread + i * ROW_THREADS] = {held[i].re * scale, held[i].im * scale};
    }
}
