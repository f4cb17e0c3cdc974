// Turns the factors into halves. In general that takes two passes, in which a block has one tile's chunk. Short, packed
// lines take one.

constexpr int PASS_THREADS = 256;
constexpr int PER_THREAD = TILE * CHUNK / PASS_THREADS;

struct Piece {
    Factor factor;
    int tile, chunk;
    bool lines_are_adjacent;
};

// The matrix that a block works on, where each tile of the factors that are read once, or of the others, has so many
// blocks. `block` becomes its number within that matrix.
__device__ inline Factor factor_of(const Job& job, bool is_read_once, int per_tile, int& block) {
    const int of_a = job.a.is_read_once == is_read_once ? job.a.matrices * job.a.tiles * per_tile : 0;
    const Factor f = block < of_a ? job.a : job.b;
    if (block >= of_a) block -= of_a;
    const int matrix = block / (f.tiles * per_tile);
    block -= matrix * f.tiles * per_tile;
    return matrix_of(f, matrix, job.chunks);
}

__device__ inline Piece piece_of(const Job& job, int block) {
    const Factor f = factor_of(job, false, job.chunks, block);
    // Neighbouring blocks read neighbouring memory.
    if (abs(f.line_stride) < abs(f.term_stride)) return {f, block % f.tiles, block / f.tiles, true};
    return {f, block / job.chunks, block % job.chunks, false};
}

__device__ inline void load_piece(const Job& job, const Piece& piece, float (&shared)[TILE][CHUNK + 1]) {
    const bool across = piece.lines_are_adjacent;
    const int line = across ? threadIdx.x % TILE : threadIdx.x / CHUNK, line_step = across ? 0 : PASS_THREADS / CHUNK;
    const int term = across ? threadIdx.x / TILE : threadIdx.x % CHUNK, term_step = across ? PASS_THREADS / TILE : 0;
    const Factor& f = piece.factor;
    const int first_line = piece.tile * TILE + line, first_term = piece.chunk * CHUNK + term;
    float values[PER_THREAD];
    if ((piece.tile + 1) * TILE <= f.lines && (piece.chunk + 1) * CHUNK <= job.terms) {
        // Both steps are even, so all of a thread's elements are the same part with the same sign.
        const Place place = place_of(f, first_line, first_term);
        const i64 step = (line_step >> (COMPLEX & f.is_columns)) * f.line_stride + (term_step >> COMPLEX) * f.term_stride;
#pragma unroll
        for (int i = 0; i < PER_THREAD; i++) values[i] = place.sign * __ldg(place.at + i * step);
    } else {
#pragma unroll
        for (int i = 0; i < PER_THREAD; i++)
            values[i] = element(f, job.terms, first_line + i * line_step, first_term + i * term_step);
    }
#pragma unroll
    for (int i = 0; i < PER_THREAD; i++) shared[line + i * line_step][term + i * term_step] = values[i];
    __syncthreads();
}

extern "C" __global__ void __launch_bounds__(PASS_THREADS, 4) measure(const Job job) {
    __shared__ float shared[TILE][CHUNK + 1];
    // Backwards, so that the next pass starts with what is still in the cache.
    const Piece piece = piece_of(job, gridDim.x - 1 - blockIdx.x);
    load_piece(job, piece, shared);
    if (threadIdx.x >= TILE) return;
    // As integers, NaN is above infinity, and that above every number.
    u32 greatest = 0;
#pragma unroll
    for (int term = 0; term < CHUNK; term++) greatest = max(greatest, __float_as_uint(shared[threadIdx.x][term]) & 0x7fffffff);
    atomicMax(piece.factor.greatest + piece.tile * TILE + threadIdx.x, greatest);
}

__device__ inline u32 to_halves(float first, float second) {
    u32 pair;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}

__device__ inline float2 from_halves(u32 pair) {
    float2 x;
    asm("{ .reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }" : "=f"(x.x), "=f"(x.y) : "r"(pair));
    return x;
}

// The high and the low halves of two neighbours. It counts those that are tiny.
__device__ inline uint2 split_pair(const Job& job, float first, float second, int exponent, int& tiny) {
    const float x = scaled(first, -exponent), y = scaled(second, -exponent);
    const bool x_is_large = fabsf(x) >= job.least, y_is_large = fabsf(y) >= job.least;
    // A complex number's error is measured against its larger part.
    if (!(COMPLEX && (x_is_large || y_is_large))) tiny += (!x_is_large && first != 0) + (!y_is_large && second != 0);
    const u32 high = to_halves(x, y);
    const float2 rounded = from_halves(high);
    return make_uint2(high, to_halves((x - rounded.x) * LOW_SCALE, (y - rounded.y) * LOW_SCALE));
}

// Where eight terms of a line lie in the high plane, under the 128-byte swizzle of wgmma's operands.
__device__ inline char* unit_at(const Job& job, const Factor& f, int tile, int chunk, int line, int unit) {
    return f.halves + ((i64)tile * job.chunks + chunk) * (2 * PLANE_BYTES) + line * (CHUNK * 2) + (unit ^ line % 8) * 16;
}

// Each thread of a warp has seen `tiny` of its `count` elements.
__device__ inline void note_flaws(u32* flaws, u32 greatest, int tiny, int count) {
    tiny = __reduce_add_sync(~0u, tiny), greatest = __reduce_max_sync(~0u, greatest);
    const u32 own = (greatest >= 0x7f800000 ? NOT_FINITE : 0) | (tiny > 0 ? SOME_TINY : 0) | (tiny > 16 * count ? MOSTLY_TINY : 0);
    if (threadIdx.x % 32 == 0 && own != 0 && (own & ~*(volatile u32*)flaws)) atomicOr(flaws, own);
}

extern "C" __global__ void __launch_bounds__(PASS_THREADS, 4) split(const Job job) {
    __shared__ float shared[TILE][CHUNK + 1];
    const Piece piece = piece_of(job, blockIdx.x);
    load_piece(job, piece, shared);
    const Factor& f = piece.factor;
    const int unit = threadIdx.x % 8;
    int tiny = 0;
    u32 greatest = 0;
#pragma unroll
    for (int line = threadIdx.x / 8; line < TILE; line += PASS_THREADS / 8) {
        const u32 bits = f.greatest[piece.tile * TILE + line];
        const float* const given = &shared[line][unit * 8];
        uint2 pairs[4];
#pragma unroll
        for (int pair = 0; pair < 4; pair++) pairs[pair] = split_pair(job, given[2 * pair], given[2 * pair + 1], line_exponent(bits), tiny);
        greatest = max(greatest, bits);
        char* const at = unit_at(job, f, piece.tile, piece.chunk, line, unit);
        *(uint4*)at = make_uint4(pairs[0].x, pairs[1].x, pairs[2].x, pairs[3].x);
        *(uint4*)(at + PLANE_BYTES) = make_uint4(pairs[0].y, pairs[1].y, pairs[2].y, pairs[3].y);
    }
    note_flaws(f.flaws + piece.tile, greatest, tiny, PER_THREAD);
}

// LANES threads hold a real line in their registers, each up to 4 · FOURS of its terms.
template <int LANES, int FOURS>
__device__ inline void split_line(const Job& job) {
    constexpr int LINES = PASS_THREADS / LANES;
    int block = blockIdx.x, tiny = 0;
    const Factor f = factor_of(job, true, TILE / LINES, block);
    const int line = block * LINES + threadIdx.x / LANES, lane = threadIdx.x % LANES;
    float4 values[FOURS];
    u32 greatest = 0;
#pragma unroll
    for (int i = 0; i < FOURS; i++) {
        const int term = (i * LANES + lane) * 4;
        values[i] = line < f.lines && term < job.terms ? __ldg((const float4*)(f.data + line * f.line_stride + term)) : make_float4(0, 0, 0, 0);
    }
    const auto size = [](float x) { return __float_as_uint(x) & 0x7fffffff; };
#pragma unroll
    for (const float4 x : values) greatest = max(max(greatest, max(size(x.x), size(x.y))), max(size(x.z), size(x.w)));
#pragma unroll
    for (int half = 1; half < LANES; half *= 2) greatest = max(greatest, __shfl_xor_sync(~0u, greatest, half));
    if (lane == 0) f.greatest[line] = greatest;
    const int exponent = line_exponent(greatest);
#pragma unroll
    for (int i = 0; i < FOURS; i++) {
        const int four = i * LANES + lane, chunk = four / 16;
        if (chunk >= job.chunks) break;
        const uint2 first = split_pair(job, values[i].x, values[i].y, exponent, tiny), second = split_pair(job, values[i].z, values[i].w, exponent, tiny);
        char* const at = unit_at(job, f, line / TILE, chunk, line % TILE, four % 16 / 2) + four % 2 * 8;
        *(uint2*)at = make_uint2(first.x, second.x);
        *(uint2*)(at + PLANE_BYTES) = make_uint2(first.y, second.y);
    }
    note_flaws(f.flaws + line / TILE, greatest, tiny, job.terms / LANES);
}

extern "C" __global__ void __launch_bounds__(PASS_THREADS) split_shortest_lines(const Job job) { split_line<8, 4>(job); }
extern "C" __global__ void __launch_bounds__(PASS_THREADS) split_short_lines(const Job job) { split_line<32, 4>(job); }
extern "C" __global__ void __launch_bounds__(PASS_THREADS, 2) split_lines(const Job job) { split_line<32, 16>(job); }
