// The kernels that move, scale and combine elements around library calls. NVRTC compiles one at a time,
// with no headers, and an appended `entry` that calls it.

typedef long long i64;
typedef unsigned long long u64;

// The two loops that some kernels treat specially come after the ordinary ones.
enum { ROWS = 8, COLUMNS = 9 };

// Mirrors `Arguments` in launch.rs. Loops are outermost first, and strides count elements.
struct Arguments {
    void* output;
    const void* input;
    u64 total;
    i64 rank;
    u64 counts[10];
    i64 output_strides[10];
    i64 input_strides[10];
    union {
        double factor[2];
        u64 bits[2];
    };
};

struct Offsets {
    i64 output, input;
};

// Division is most of a strided kernel's work, and much faster in 32 bits.
template <typename Index>
__device__ Offsets locate_as(const Arguments& a, Index index, int rank) {
    Offsets at = {0, 0};
#pragma unroll
    for (int level = 7; level >= 0; level--) {
        if (level < rank) {
            Index position = index;
            if (level > 0) {
                index /= (Index)a.counts[level];
                position -= index * (Index)a.counts[level];
            }
            at.output += (i64)position * a.output_strides[level];
            at.input += (i64)position * a.input_strides[level];
        }
    }
    return at;
}

__device__ Offsets locate(const Arguments& a, u64 index) {
    return a.total >> 32 ? locate_as<u64>(a, index, a.rank) : locate_as<unsigned>(a, index, a.rank);
}

#define FOR_EACH(index, total) \
    for (u64 index = (u64)blockIdx.x * blockDim.x + threadIdx.x; index < total; index += (u64)gridDim.x * blockDim.x)

template <typename T>
__device__ void copy(const Arguments& a) {
    FOR_EACH(index, a.total) {
        Offsets at = locate(a, index);
        ((T*)a.output)[at.output] = ((const T*)a.input)[at.input];
    }
}

// `bits` holds the value repeated to 16 bytes.
template <typename T>
__device__ void fill(const Arguments& a) {
    union {
        u64 bits[2];
        T element;
    } value = {{a.bits[0], a.bits[1]}};
    FOR_EACH(index, a.total) ((T*)a.output)[locate(a, index).output] = value.element;
}

// A copy whose input is dense along ROWS and whose output along COLUMNS. Each block of 256
// threads turns 32 x 32 tiles in shared memory, so that both sides are coalesced. `total` counts
// tiles.
template <typename T>
__device__ void transpose(const Arguments& a) {
    __shared__ T tile[32][33];
    const u64 rows = a.counts[ROWS], columns = a.counts[COLUMNS];
    const u64 down = (rows + 31) / 32, across = (columns + 31) / 32;
    const unsigned x = threadIdx.x % 32, first_y = threadIdx.x / 32;
    for (u64 index = blockIdx.x; index < a.total; index += gridDim.x) {
        const u64 row = index / across % down * 32, column = index % across * 32;
        Offsets at = locate(a, index / across / down);
        for (unsigned y = first_y; y < 32; y += 8) {
            if (row + x < rows && column + y < columns) {
                i64 offset = (i64)(row + x) * a.input_strides[ROWS] + (i64)(column + y) * a.input_strides[COLUMNS];
                tile[y][x] = ((const T*)a.input)[at.input + offset];
            }
        }
        __syncthreads();
        for (unsigned y = first_y; y < 32; y += 8) {
            if (row + y < rows && column + x < columns) {
                i64 offset = (i64)(row + y) * a.output_strides[ROWS] + (i64)(column + x) * a.output_strides[COLUMNS];
                ((T*)a.output)[at.output + offset] = tile[x][y];
            }
        }
        __syncthreads();
    }
}

struct Half {
    unsigned short bits;
};

struct Brain {
    unsigned short bits;
};

__device__ float times(float x, double re, double) { return x * (float)re; }

__device__ double times(double x, double re, double) { return x * re; }

// Four real numbers, or two complex ones under a real factor.
__device__ float4 times(float4 x, double re, double) {
    const float f = re;
    return {x.x * f, x.y * f, x.z * f, x.w * f};
}

template <typename Pair>
__device__ Pair times(Pair z, double re, double im) {
    const decltype(z.x) r = re, i = im;
    if (im == 0) return {z.x * r, z.y * r};
    return {z.x * r - z.y * i, z.x * i + z.y * r};
}

__device__ float widen(Half x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

__device__ void store(Half* to, float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to->bits) : "f"(x)); }

__device__ float widen(Brain x) { return __uint_as_float((unsigned)x.bits << 16); }

// GPUs before capability 8.0 cannot convert to bf16, so this rounds to even with integers.
__device__ void store(Brain* to, float x) {
    const unsigned bits = __float_as_uint(x);
    to->bits = x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

__device__ Half times(Half x, double re, double) { return store(&x, widen(x) * (float)re), x; }

__device__ Brain times(Brain x, double re, double) { return store(&x, widen(x) * (float)re), x; }

template <typename T>
__device__ void scale(const Arguments& a) {
    FOR_EACH(index, a.total) {
        Offsets at = locate(a, index);
        ((T*)a.output)[at.output] = times(((const T*)a.input)[at.input], a.factor[0], a.factor[1]);
    }
}

// `scale` with no index arithmetic, which is what lets it reach the memory's speed.
template <typename T>
__device__ void scale_packed(const Arguments& a) {
    FOR_EACH(index, a.total) ((T*)a.output)[index] = times(((const T*)a.input)[index], a.factor[0], a.factor[1]);
}

template <typename Pair>
__device__ void conjugate(const Arguments& a) {
    FOR_EACH(index, a.total) {
        Offsets at = locate(a, index);
        const Pair z = ((const Pair*)a.input)[at.input];
        ((Pair*)a.output)[at.output] = {z.x, -z.y};
    }
}

// Replaces each plane, of ROWS and COLUMNS, by its Hermitian part (z[k] + conj z[-k]) / 2.
// The rest would only add an imaginary part to a real signal.
template <typename Pair>
__device__ void hermitian(const Arguments& a) {
    const u64 rows = a.counts[ROWS], columns = a.counts[COLUMNS];
    FOR_EACH(index, a.total) {
        const u64 row = index / columns % rows, column = index % columns;
        const u64 mirror_row = (rows - row) % rows, mirror_column = (columns - column) % columns;
        if (row * columns + column > mirror_row * columns + mirror_column) continue;
        Pair* plane = (Pair*)a.output + locate(a, index / columns / rows).output;
        Pair* own = plane + (i64)row * a.output_strides[ROWS] + (i64)column * a.output_strides[COLUMNS];
        Pair* mirror = plane + (i64)mirror_row * a.output_strides[ROWS] + (i64)mirror_column * a.output_strides[COLUMNS];
        if (own == mirror) {
            own->y = 0;
        } else {
            const Pair mean = {own->x / 2 + mirror->x / 2, own->y / 2 - mirror->y / 2};
            *own = mean;
            *mirror = {mean.x, -mean.y};
        }
    }
}

enum { SUM, MIN, MAX };

template <typename T>
__device__ T widen(T x) { return x; }

template <typename T>
__device__ void store(T* to, T x) { *to = x; }

template <typename T>
__device__ T combine(u64 reduction, T best, T x) {
    if (reduction == SUM) return best + x;
    return (reduction == MIN ? x < best : x > best) || x != x ? x : best;
}

// Signed overflow is undefined, so these add without a sign.
__device__ int combine(u64 reduction, int best, int x) {
    return reduction == SUM ? (unsigned)best + (unsigned)x : combine<int>(reduction, best, x);
}

__device__ i64 combine(u64 reduction, i64 best, i64 x) {
    return reduction == SUM ? (u64)best + (u64)x : combine<i64>(reduction, best, x);
}

__device__ float2 combine(u64, float2 sum, float2 z) { return {sum.x + z.x, sum.y + z.y}; }

__device__ double2 combine(u64, double2 sum, double2 z) { return {sum.x + z.x, sum.y + z.y}; }

// Reduces ROWS of the input, by the reduction in `bits[0]`.
template <typename T>
__device__ void fold(const Arguments& a) {
    FOR_EACH(index, a.total) {
        Offsets at = locate(a, index);
        const T* parts = (const T*)a.input + at.input;
        auto result = widen(parts[0]);
        for (i64 part = 1; part < (i64)a.counts[ROWS]; part++) {
            result = combine(a.bits[0], result, widen(parts[part * a.input_strides[ROWS]]));
        }
        store((T*)a.output + at.output, result);
    }
}
