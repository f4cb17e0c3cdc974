// Enough of CUDA C for a host compiler to run the kernels, one GPU thread after another.

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <utility>

#define __device__
#define __global__
#define __launch_bounds__(...)
#define __shared__ static thread_local
#define __CUDA_ARCH__ 900

struct Dim { unsigned x, y, z; };
static thread_local Dim threadIdx, blockIdx, blockDim, gridDim;

struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) double2 { double x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

template <typename To, typename From> To same_bits(From x) { return __builtin_bit_cast(To, x); }
inline float __uint_as_float(unsigned x) { return same_bits<float>(x); }
inline unsigned __float_as_uint(float x) { return same_bits<unsigned>(x); }
inline double __longlong_as_double(long long x) { return same_bits<double>(x); }
inline float from_half(unsigned short x) { return same_bits<_Float16>(x); }
inline unsigned short to_half(float x) { return same_bits<unsigned short>(_Float16(x)); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; bit++) reversed |= (x >> bit & 1) << (63 - bit);
    return reversed;
}

template <typename T> T atomicAdd(T* at, T x) { return std::exchange(*at, *at + x); }
template <typename T> T atomicMin(T* at, T x) { return std::exchange(*at, x < *at ? x : *at); }
template <typename T> T atomicMax(T* at, T x) { return std::exchange(*at, x > *at ? x : *at); }
template <typename T> T atomicCAS(T* at, T expected, T x) { return std::exchange(*at, *at == expected ? x : *at); }

// Mirrors `Texture` in emulator.rs. Sampling follows the CUDA programming guide's formulas for
// normalised coordinates.
struct EmulatedTexture {
    const float* values;
    long lens[3];
    int modes[3], is_linear;
    float border;
    int channels;
};

inline float fetch(unsigned long long object, int axes, const float (&point)[3], int channel) {
    enum { WRAP, CLAMP, MIRROR, BORDER };
    const EmulatedTexture& t = *(const EmulatedTexture*)object;
    double sum = 0;
    for (int corner = 0; corner < (t.is_linear ? 1 << axes : 1); corner++) {
        double weight = 1;
        long offset = 0;
        bool outside = false;
        for (int axis = axes - 1; axis >= 0; axis--) {
            const long len = t.lens[axis], upper = corner >> axis & 1;
            const double x = double(point[axis]) * len - (t.is_linear ? 0.5 : 0), share = rint((x - floor(x)) * 256) / 256;
            if (t.is_linear) weight *= upper ? share : 1 - share;
            long i = long(floor(x)) + upper;
            const long folded = (i % (2 * len) + 2 * len) % (2 * len);
            outside |= t.modes[axis] == BORDER && (i < 0 || i >= len);
            i = t.modes[axis] == WRAP ? folded % len : t.modes[axis] == MIRROR ? (folded < len ? folded : 2 * len - 1 - folded) : i;
            offset = offset * len + (i < 0 ? 0 : i >= len ? len - 1 : i);
        }
        sum += weight * (outside ? t.border : t.values[offset * t.channels + channel]);
    }
    return sum;
}
template <typename T> T fetch(unsigned long long object, int axes, const float (&point)[3]) {
    T texel;
    for (int channel = 0; channel < sizeof texel / sizeof(float); channel++) ((float*)&texel)[channel] = fetch(object, axes, point, channel);
    return texel;
}
template <typename T> T tex1D(unsigned long long object, float x) { return fetch<T>(object, 1, {x}); }
template <typename T> T tex2D(unsigned long long object, float x, float y) { return fetch<T>(object, 2, {x, y}); }
template <typename T> T tex3D(unsigned long long object, float x, float y, float z) { return fetch<T>(object, 3, {x, y, z}); }

// With HAS_BARRIERS a block's threads are coroutines, and a barrier passes control to the next.
struct Block {
    enum { STACK_BYTES = 32 << 10 };
    void (*run)(void**);
    void** parameters;
    unsigned threads, current;
    jmp_buf scheduler, places[1024];
};
static thread_local Block* block;

inline Dim position(unsigned index, Dim size) { return {index % size.x, index / size.x % size.y, index / size.x / size.y}; }

static void __syncthreads() {
    if (!HAS_BARRIERS) abort();
    if (!_setjmp(block->places[block->current])) _longjmp(block->scheduler, 1);
}

static thread_local int any_vote;
static int __syncthreads_or(int vote) {
    any_vote |= vote != 0;
    __syncthreads();
    const int outcome = any_vote;
    __syncthreads();
    any_vote = 0;
    __syncthreads();
    return outcome;
}

// The teams of a warp run one after another, as blocks do.
static void check_team(unsigned mask) {
    if (__builtin_popcount(mask) != TEAM_THREADS || (mask >> threadIdx.x & 1) == 0) abort();
}
static void __syncwarp(unsigned mask) { check_team(mask), __syncthreads(); }
static int __any_sync(unsigned mask, int vote) { return check_team(mask), __syncthreads_or(vote); }

// Two sets of words take turns, so that one pause in each shuffle is enough.
static thread_local unsigned posted[2][1024], shuffles[1024], shuffling;
static unsigned __shfl_sync(unsigned, unsigned word, int lane) {
    unsigned* const words = posted[shuffles[threadIdx.x]++ % 2];
    words[threadIdx.x] = word, shuffling++;
    __syncthreads();
    return words[threadIdx.x / 32 * 32 + lane % 32];
}

static thread_local unsigned finished;
static void thread_main() {
    for (;;) {
        __syncthreads();
        block->run(block->parameters);
        finished++;
    }
}

static void __attribute__((noinline)) resume(unsigned thread, const ucontext_t* first_time) {
    block->current = thread;
    threadIdx = position(thread, blockDim);
    if (_setjmp(block->scheduler)) return;
    if (first_time) setcontext(first_time);
    _longjmp(block->places[thread], 1);
}

static void run_grid(void (*run)(void**), const Dim* sizes, void** parameters) {
    gridDim = sizes[0], blockDim = sizes[1];
    const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
    char* stacks = HAS_BARRIERS ? (char*)malloc(size_t(threads) * Block::STACK_BYTES) : nullptr;
    block = (Block*)malloc(sizeof(Block));
    memset(shuffles, 0, sizeof shuffles);
    block->run = run, block->parameters = parameters;
    ucontext_t start;
    if (HAS_BARRIERS) getcontext(&start);
    for (unsigned thread = 0; HAS_BARRIERS && thread < threads; thread++) {
        start.uc_stack = {stacks + size_t(thread) * Block::STACK_BYTES, 0, Block::STACK_BYTES};
        start.uc_link = nullptr;
        makecontext(&start, thread_main, 0);
        resume(thread, &start);
    }
    // Backwards, since nothing may count on the order of blocks or threads.
    const unsigned together = TEAM_THREADS ? TEAM_THREADS : threads, teams = threads / together;
    for (unsigned index = gridDim.x * gridDim.y * gridDim.z * teams; index-- > 0;) {
        blockIdx = position(index / teams, gridDim);
        const unsigned lowest = index % teams * together;
        for (finished = 0; finished < together;) {
            // Every thread must reach each barrier.
            if (finished != 0) abort();
            // A warp goes on by itself through its shuffles, which all its threads must reach.
            for (unsigned end = lowest + together; end > lowest;) {
                const unsigned first = lowest + (end - lowest - 1) / 32 * 32;
                shuffling = 0;
                for (unsigned thread = end; thread-- > first;) {
                    if (HAS_BARRIERS) resume(thread, nullptr);
                    else threadIdx = position(thread, blockDim), run(parameters), finished++;
                }
                if (shuffling == 0) end = first;
                else if (shuffling != end - first) abort();
            }
        }
    }
    free(block), free(stacks);
}

template <typename T> T parameter(const void* bytes) {
    T value;
    memcpy(&value, bytes, sizeof value);
    return value;
}
template <typename... A, size_t... I> void call_with(void (*entry)(A...), void** p, std::index_sequence<I...>) { entry(parameter<A>(p[I])...); }
template <typename... A> void call_with(void (*entry)(A...), void** p) { call_with(entry, p, std::index_sequence_for<A...>()); }

namespace anyaccel {}
#define EXPORT(name) \
    extern "C" __attribute__((externally_visible)) void emulate_##name(const Dim* sizes, void** parameters) { \
        using namespace anyaccel; \
        run_grid([](void** p) { call_with(name, p); }, sizes, parameters); \
    }
