// The tiles that halves cannot stand for, from the factors themselves on the f64 tensor cores. Those
// are as fast as f32 arithmetic, and have the range for anything.

constexpr int SLAB = 16;         // terms
constexpr int PITCH = SLAB + 4;  // which spreads a warp's reads over the banks

// A thread's share of a slab is two lines, eight apart, and every fourth term.
struct Share {
    Place first;
    i64 line_step, term_step;
    bool has_line[2];

    __device__ Share(const Factor& f, int line, int term)
        : first(place_of(f, line, term)),
          line_step((8 >> (COMPLEX & f.is_columns)) * f.line_stride),
          term_step((4 >> COMPLEX) * f.term_stride),
          has_line{line < f.lines, line + 8 < f.lines} {}

    __device__ void fetch(float (&values)[8], int terms_left) {
#pragma unroll
        for (int i = 0; i < 8; i++)
            values[i] = has_line[i / 4] && i % 4 * 4 < terms_left ? __ldg(first.at + i / 4 * line_step + i % 4 * term_step) : 0;
        first.at += SLAB / 4 * term_step;
    }

    __device__ void put(const float (&values)[8], double* to) const {
#pragma unroll
        for (int i = 0; i < 8; i++) to[i / 4 * 8 * PITCH + i % 4 * 4] = first.sign * values[i];
    }
};

// `halves` has a bit for each 64 rows that are wanted.
__device__ inline void multiply_tile_plainly(const Job& job, int2 tile, u32 halves) {
    extern __shared__ double slabs[];  // A's and B's, twice over
    const int warp = threadIdx.x / 32, line = threadIdx.x % 32 / 4, term = threadIdx.x % 4;
    const int own_line = warp * 16 + line, row = warp / 4 * 64 + line, first_column = warp % 4 * 32;
    Share of_a(job.a, tile.x * TILE + own_line, term), of_b(job.b, tile.y * TILE + own_line, term);
    float next_a[8], next_b[8];
    const auto slab = [&](int done) { return slabs + done / SLAB % 2 * (2 * TILE * PITCH) + term; };
    const auto fetch = [&](int done) { of_a.fetch(next_a, job.terms - done - term), of_b.fetch(next_b, job.terms - done - term); };
    const auto put = [&](int done) { of_a.put(next_a, slab(done) + own_line * PITCH), of_b.put(next_b, slab(done) + (TILE + own_line) * PITCH); };
    fetch(0), put(0), fetch(SLAB);
    double sums[4][4][4] = {};
    for (int done = 0; done < job.terms; done += SLAB) {
        const double *const a = slab(done), *const b = a + TILE * PITCH;
        __syncthreads();
#pragma unroll
        for (int step = 0; step < SLAB; step += 8) {
            // The two warps of a tensor core prepare the next slab in turn, so that one is always multiplying.
            if (step == warp / 4 * 8) put(done + SLAB), fetch(done + 2 * SLAB);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const double* const x = a + (row + i * 16) * PITCH + step;
#pragma unroll
                for (int j = 0; j < 4; j++) {
                    const double* const y = b + (first_column + j * 8 + line) * PITCH + step;
                    double(&d)[4] = sums[i][j];
                    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                        : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
                        : "d"(x[0]), "d"(x[8 * PITCH]), "d"(x[4]), "d"(x[8 * PITCH + 4]), "d"(y[0]), "d"(y[4]));
                }
            }
        }
    }
    if ((halves >> warp / 4 & 1) == 0) return;
#pragma unroll
    for (int i = 0; i < 8; i++)
#pragma unroll
        for (int j = 0; j < 4; j++) {
            const double* const pair = sums[i / 2][j] + i % 2 * 2;
            store(job, tile.x * TILE + row + i * 8, tile.y * TILE + first_column + j * 8 + term * 2, make_float2(pair[0], pair[1]));
        }
}

// Mostly there is nothing to do, so a block looks at many tiles at once.
extern "C" __global__ void __launch_bounds__(256, 1) multiply_plainly(const Job job) {
    __shared__ u32 wanted[256];
    for (int first = blockIdx.x; first < job.tiles; first += 256 * gridDim.x) {
        const int own = first + threadIdx.x * gridDim.x;
        const u32 halves = own >= job.tiles ? 0 : is_unfit(flaws_of(job, own)) ? 3 : job.redo[own];
        wanted[threadIdx.x] = halves;
        if (!__syncthreads_or(halves)) continue;
        for (int turn = 0, tile = first; turn < 256 && tile < job.tiles; turn++, tile += gridDim.x) {
            if (wanted[turn]) multiply_tile_plainly(product_of(job, tile), place_of_tile(job, tile), wanted[turn]);
            __syncthreads();
        }
    }
}
