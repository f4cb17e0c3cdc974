// What the code of print.rs calls. It needs no headers, and is compiled without fused multiply-adds.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef i64 isize;
typedef u64 usize;
typedef float f32;
typedef double f64;

// A GPU's own integers have 32 bits, so counts and offsets do too where the launch allows it.
template <bool WIDE> struct Sizes { typedef u64 Count; typedef i64 Offset; };
template <> struct Sizes<false> { typedef u32 Count; typedef i32 Offset; };
typedef Sizes<IS_WIDE>::Count Count;
typedef Sizes<IS_WIDE>::Offset Offset;

// Keeps the compiler from doing the arithmetic before it in another width. The move must be written out: given an empty
// template with a tied operand, NVVM can leave the output register unset.
u32 opaque(u32 x) {
    u32 copy;
    asm("mov.b32 %0, %1;" : "=r"(copy) : "r"(x));
    return copy;
}
i64 widened(u32 offset) { return opaque(offset); }
i64 widened(u64 offset) { return offset; }

// `index < len`, in a form whose upper half the compiler can often prove.
bool is_below(usize index, usize len) { return IS_WIDE ? index < len : (index >> 32 == 0) & (u32(index) < u32(len)); }

struct f16 { u16 bits; };
struct bf16 { u16 bits; };
template <typename T, int N> struct Array { T items[N]; };

// Unless TEAM is zero, a kernel's blocks are so small that several are packed into a warp, as teams of that many threads.
constexpr u32 TEAMS = TEAM == 0 ? 1 : 32 / TEAM;
u32 team() { return TEAM == 0 ? 0 : threadIdx.x / (32 / TEAMS); }
u32 place_in_team() { return threadIdx.x - team() * TEAM; }
u32 team_mask() { return TEAM == 0 ? ~0u : ((1u << TEAM) - 1) << team() * TEAM; }
void barrier() { TEAM == 0 ? __syncthreads() : __syncwarp(team_mask()); }

// A thread's first fault, as `Fault` in anyaccel-core encodes it. Later ones may come of made-up values.
struct Faults {
    // Every `Fault` of a source line has a greater code. This one stands for that of another thread in the block.
    enum : u32 { ELSEWHERE = 3 };
    u32 code;
    bool check(bool holds, u32 fault) {
        if (!holds) code = code != 0 ? code : fault;
        return holds;
    }
    // Afterwards all of a block's threads agree on whether there has been a fault, so they leave loops together.
    void share() { check(TEAM == 0 ? !__syncthreads_or(code) : !__any_sync(team_mask(), code), ELSEWHERE); }
};

template <typename To, typename From> To bitcast(From x) {
    To y;
    memcpy(&y, &x, sizeof y);
    return y;
}

template <typename U> u32 count_ones(U x) { return __popcll(x); }
template <typename U> u32 leading_zeros(U x) { return __clzll(x) - (64 - 8 * sizeof x); }
template <typename U> u32 trailing_zeros(U x) { return x == 0 ? 8 * sizeof x : __ffsll(x) - 1; }
template <typename U> U reverse_bits(U x) { return U(__brevll(x) >> (64 - 8 * sizeof x)); }

template <typename F, typename T> T saturate(F x, T least, T greatest) {
    return x != x ? T(0) : x <= F(least) ? least : x >= F(greatest) ? greatest : T(x);
}

f32 widen(f16 x) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}
f32 widen(bf16 x) { return bitcast<f32>(u32(x.bits) << 16); }
f16 to_f16(f32 x) {
    f16 narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
    return narrow;
}
// GPUs before capability 8.0 cannot convert to bf16, so this rounds to even with integers.
bf16 to_bf16(f32 x) {
    const u32 bits = bitcast<u32>(x);
    return {u16(x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

template <int N, typename T> Array<T, N> repeated(T item) {
    Array<T, N> array;
    for (int i = 0; i < N; i++) array.items[i] = item;
    return array;
}

// Neighbouring elements, aligned so that they move in one access.
template <typename T, int N> struct alignas(N * sizeof(T)) Pack { T items[N]; };
template <int N, typename T> Pack<T, N>& pack_at(T* first) { return *(Pack<T, N>*)first; }

// A shared variable, aligned and padded so that it can be read and cleared 16 bytes at a time.
template <typename T, int N = (sizeof(T) + 15) / 16> union Shared {
    T value;
    Pack<u32, 4> words[N];
};

// A block's threads set a shared variable to zero together. The caller adds the barrier.
template <u32 THREADS, typename T, int N> void clear(Shared<T, N>& shared) {
#pragma unroll
    for (u32 first = 0; first < N; first += THREADS) {
        if (first + THREADS <= N || first + place_in_team() < N) shared.words[first + place_in_team()] = {};
    }
}

void prefetch_line(const void* address) { asm volatile("prefetch.global.L2 [%0];" : : "l"(address)); }

template <typename T> T shuffle(T own, usize thread) {
    u32 words[(sizeof own + 3) / 4] = {};
    memcpy(words, &own, sizeof own);
#pragma unroll
    for (u32& word : words) word = __shfl_sync(team_mask(), word, int(thread + team() * TEAM));
    memcpy(&own, words, sizeof own);
    return own;
}

template <typename Bits, typename T, typename Change> T exchange(T* element, Change change) {
    Bits seen = *(volatile Bits*)element, expected;
    do {
        expected = seen;
        seen = atomicCAS((Bits*)element, expected, bitcast<Bits>(change(bitcast<T>(expected))));
    } while (seen != expected);
    return bitcast<T>(seen);
}
template <typename T> T atomic_add(T* element, T x) { return atomicAdd(element, x); }
i64 atomic_add(i64* element, i64 x) { return atomicAdd((u64*)element, u64(x)); }
#if __CUDA_ARCH__ < 600
f64 atomic_add(f64* element, f64 x) { return exchange<u64>(element, [=](f64 old) { return old + x; }); }
#endif
#define EXTREME(name, native, beats) \
    template <typename T> T name(T* element, T x) { return native(element, x); } \
    f32 name(f32* element, f32 x) { return exchange<u32>(element, [=](f32 old) { return x beats old || old != old ? x : old; }); } \
    f64 name(f64* element, f64 x) { return exchange<u64>(element, [=](f64 old) { return x beats old || old != old ? x : old; }); }
EXTREME(atomic_min, atomicMin, <) EXTREME(atomic_max, atomicMax, >)

// Its layout is that of `push_whole` in arguments.rs.
template <typename T, int N> struct Tensor {
    typedef Array<usize, N> Index;
    T* data;
    Index lens;
    i64 strides[N];
    usize len(int axis) const { return Count(lens.items[axis]); }
    // One expression, which the compiler can match with a kernel's own test.
    template <int AXES = N> bool has(Index index) const {
        if constexpr (AXES == 0) return true;
        else return bool(has<AXES - 1>(index) & is_below(index.items[AXES - 1], len(AXES - 1)));
    }
    T* find(Index index) const {
        Count offset = 0;
#pragma unroll
        for (int axis = 0; axis < N; axis++) {
            offset += Count(index.items[axis]) * (HAS_PACKED_ROWS && axis == N - 1 ? 1 : Count(strides[axis]));
        }
        return data + widened(offset);
    }
#define ACCESS(name, access, ...) \
    T name(Faults& faults, u32 fault, __VA_ARGS__) const { return faults.check(has(index), fault) ? T(access) : T{}; }
    ACCESS(read, pack_at<1>(find(index)).items[0], Index index)
    ACCESS(write, pack_at<1>(find(index)).items[0] = x, Index index, T x)
    ACCESS(fetch_add, atomic_add(find(index), x), Index index, T x)
    ACCESS(fetch_min, atomic_min(find(index), x), Index index, T x)
    ACCESS(fetch_max, atomic_max(find(index), x), Index index, T x)
};

// A texture with normalised coordinates. Its layout is that of `push_texture` in arguments.rs.
template <int N, int CHANNELS> struct Texture {
    u64 object;
    u32 is_linear;
    // How many lengths it takes to repeat, or zero.
    f32 period;
    f32 lens[4];
    usize len(int axis) const { return usize(lens[axis]); }
    // The hardware has few bits for a coordinate, so it gets one that is near the texture.
    f32 coordinate(f32 x, int axis) const {
        const f32 len = lens[axis], repeat = period * len;
        if (period == 0) x = x < -1 ? -1 : x > len ? len : x;
        else if (::fabs(x) >= repeat) x = ::fmod(x, repeat);
        if (x != x) x = 0;
        return ((is_linear ? x : ::floor(x + 0.5f)) + 0.5f) / len;
    }
    template <typename T> T fetch(Array<f32, N> at) const {
        for (int axis = 0; axis < N; axis++) at.items[axis] = coordinate(at.items[axis], axis);
        if constexpr (N == 1) return tex1D<T>(object, at.items[0]);
        else if constexpr (N == 2) return tex2D<T>(object, at.items[1], at.items[0]);
        else return tex3D<T>(object, at.items[2], at.items[1], at.items[0]);
    }
    auto sample(Array<f32, N> at) const {
        if constexpr (CHANNELS == 1) return fetch<f32>(at);
        else if constexpr (CHANNELS == 2) return bitcast<Array<f32, 2>>(fetch<float2>(at));
        else return bitcast<Array<f32, 4>>(fetch<float4>(at));
    }
};
