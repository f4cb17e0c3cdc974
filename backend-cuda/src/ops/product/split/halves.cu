// The two passes that turn both factors into halves. A block takes one tile's chunk.

constexpr int PASS_THREADS = 256;
constexpr int PER_THREAD = TILE * CHUNK / PASS_THREADS;

struct Piece {
    Factor factor;
    int tile, chunk;
    bool lines_are_adjacent;
};

__device__ inline Piece piece_of(const Job& job, int block) {
    const int of_a = job.a.tiles * job.chunks;
    const Factor f = block < of_a ? job.a : job.b;
    if (block >= of_a) block -= of_a;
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

extern "C" __global__ void __launch_bounds__(PASS_THREADS, 4) split(const Job job) {
    __shared__ float shared[TILE][CHUNK + 1];
    const Piece piece = piece_of(job, blockIdx.x);
    load_piece(job, piece, shared);
    const Factor& f = piece.factor;
    char* const planes = f.halves + ((i64)piece.tile * job.chunks + piece.chunk) * (2 * PLANE_BYTES);
    const int unit = threadIdx.x % 8;
    bool fits = true;
#pragma unroll
    for (int line = threadIdx.x / 8; line < TILE; line += PASS_THREADS / 8) {
        const int exponent = line_exponent(f, piece.tile * TILE + line);
        u32 high[4], low[4];
#pragma unroll
        for (int pair = 0; pair < 4; pair++) {
            const float* const given = &shared[line][unit * 8 + pair * 2];
            const float x = scaled(given[0], -exponent), y = scaled(given[1], -exponent);
            const bool x_is_large = fabsf(x) >= job.least, y_is_large = fabsf(y) >= job.least;
            // A complex number's error is measured against its larger part.
            fits &= (COMPLEX && (x_is_large || y_is_large)) || ((x_is_large || given[0] == 0) && (y_is_large || given[1] == 0));
            high[pair] = to_halves(x, y);
            const float2 rounded = from_halves(high[pair]);
            low[pair] = to_halves((x - rounded.x) * LOW_SCALE, (y - rounded.y) * LOW_SCALE);
        }
        fits &= f.greatest[piece.tile * TILE + line] < 0x7f800000;
        // The 128-byte swizzle of wgmma's operands.
        char* const at = planes + line * (CHUNK * 2) + (unit ^ line % 8) * 16;
        *(uint4*)at = make_uint4(high[0], high[1], high[2], high[3]);
        *(uint4*)(at + PLANE_BYTES) = make_uint4(low[0], low[1], low[2], low[3]);
    }
    if (!fits) f.unfit[piece.tile] = 1;
}
