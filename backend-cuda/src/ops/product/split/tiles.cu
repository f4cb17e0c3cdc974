// Which tile of the result a block takes, and how its sums are checked and written.
//
// A tile is high·high + (high·low + low·high) / 2048, and a group of 128 threads has 64 of its rows. Tensor cores round
// towards zero as they add, so each run of high·high starts from zero, and joins the sum by ordinary arithmetic.

constexpr int SUMS = 64;  // for each thread
typedef float Sums[SUMS];

extern __shared__ __align__(128) char dynamic_shared[];
// The swizzles of wgmma's operands repeat every 1024 bytes.
__device__ inline u32 aligned_shared() { return ((u32)__cvta_generic_to_shared(dynamic_shared) + 1023) & ~1023u; }

// Where the tensor cores leave a thread's sums, if each warp has ACROSS fragments of 16 × 8 side by side.
template <int ACROSS>
struct Fragments {
    static constexpr int DOWN = SUMS / 4 / ACROSS, WARPS_ACROSS = TILE / 8 / ACROSS;
    __device__ static int first_row(int group) { return group * 64 + threadIdx.x % 128 / 32 / WARPS_ACROSS * DOWN * 16 + threadIdx.x % 32 / 4; }
    __device__ static int first_column() { return threadIdx.x / 32 % WARPS_ACROSS * ACROSS * 8 + threadIdx.x % 4 * 2; }
    // These count from the first.
    __device__ static constexpr int row(int i) { return i / (4 * ACROSS) * 16 + i % 4 / 2 * 8; }
    __device__ static constexpr int column(int i) { return i / 4 % ACROSS * 8 + i % 2; }
};

// Blocks go down bands of rows, so that those at work together share their lines in the L2 cache. A triangle is folded
// into a rectangle, in which each short row of tiles is continued by a long one. The column of an absent tile is past the last.
__device__ inline int2 place_of_tile(const Job& job, int tile) {
    constexpr int BAND = 16;
    tile %= job.tile_rows * job.tile_columns;
    const int first = tile / (BAND * job.tile_columns) * BAND, within = tile - first * job.tile_columns;
    const int height = min(BAND, job.tile_rows - first), row = first + within % height, column = within / height;
    if (job.triangle == 0) return make_int2(row, column);
    // A complex square is two tiles wide.
    const int square = column >> COMPLEX, opposite = job.a.tiles - 1 - row;
    if (square > row && opposite == row) return make_int2(0, job.b.tiles);
    const int greater = square <= row ? row : opposite, less = square <= row ? square : job.a.tiles - square;
    return make_int2(job.triangle > 0 ? greater : less, (job.triangle > 0 ? less : greater) << COMPLEX | (column & COMPLEX));
}

// Those of both factors.
__device__ inline uint2 flaws_of(const Job& whole, int tile) {
    if (tile >= whole.tiles) return make_uint2(ABSENT, 0);
    const Job job = product_of(whole, tile);
    const int2 place = place_of_tile(job, tile);
    return place.y < job.b.tiles ? make_uint2(job.a.flaws[place.x], job.b.flaws[place.y]) : make_uint2(ABSENT, 0);
}

// Whether halves are not even worth a try.
__device__ inline bool is_unfit(uint2 flaws) { return ((flaws.x | flaws.y) & NOT_FINITE) | (flaws.x & flaws.y & MOSTLY_TINY); }

// Calls `work` for each of the block's tiles that halves are to try. The flaws are fetched a tile ahead.
template <typename Work>
__device__ inline void for_own_tiles(const Job& job, Work work) {
    uint2 next = flaws_of(job, blockIdx.x);
    for (int tile = blockIdx.x; tile < job.tiles; tile += gridDim.x) {
        const uint2 flaws = next;
        next = flaws_of(job, tile + gridDim.x);
        if (flaws.x != ABSENT && !is_unfit(flaws)) work(tile, (flaws.x | flaws.y) != 0);
    }
}

// Weighs the sums for an even column and the next. A real weight must not turn an infinite part into NaN.
__device__ inline float2 times(float2 w, float2 x) {
    if (!COMPLEX) return make_float2(w.x * x.x, w.x * x.y);
    return make_float2(w.x * x.x - w.y * (w.y == 0 ? 0 : x.y), w.x * x.y + w.y * (w.y == 0 ? 0 : x.x));
}

// A *whole* tile has all of its elements, in aligned pairs. Every load comes before the first store, so that they overlap.
template <typename F, bool IS_WHOLE>
__device__ inline void store_as(const Job& job, int row, int column, Sums& sum) {
    const i64 column_stride = IS_WHOLE ? 1 << COMPLEX : job.column_stride;
    float* const first = job.c + row * job.row_stride + (column >> COMPLEX) * column_stride;
    const auto at = [&](int i) { return first + F::row(i) * job.row_stride + (F::column(i) >> COMPLEX) * column_stride + (i & COMPLEX); };
    const auto diagonal = [&](int i) { return ((row + F::row(i)) << COMPLEX) - column; };
    const auto has = [&](int i) {
        const int start = job.triangle < 0 ? diagonal(i) : 0, end = job.triangle > 0 ? diagonal(i) + (1 << COMPLEX) : job.b.lines - column;
        return u32(F::column(i) - start) < u32(row + F::row(i) < job.a.lines ? max(end - start, 0) : 0);
    };
    if (job.reads_output) {
#pragma unroll
        for (int i = 0; i < SUMS; i += 2) {
            const float2 old = times(job.beta, IS_WHOLE ? *(float2*)at(i) : make_float2(load_if(has(i), at(i)), load_if(has(i + 1), at(i + 1))));
            sum[i] += old.x, sum[i + 1] += old.y;
        }
    }
#pragma unroll
    for (int i = 0; i < SUMS; i += 2) {
        if (IS_WHOLE) {
            *(float2*)at(i) = make_float2(sum[i], sum[i + 1]);
        } else {
            store_if(has(i), at(i), sum[i]);
            store_if(has(i + 1), at(i + 1), COMPLEX & job.is_hermitian & (F::column(i) == diagonal(i)) ? 0 : sum[i + 1]);
        }
    }
}

// A kernel that seldom runs is not worth the time that compiling for whole tiles takes.
template <typename F, bool IS_USUAL = true>
__device__ inline void store(const Job& job, int2 tile, int group, Sums& sum) {
#pragma unroll
    for (int i = 0; i < SUMS; i += 2) {
        const float2 weighed = times(job.alpha, make_float2(sum[i], sum[i + 1]));
        sum[i] = weighed.x, sum[i + 1] = weighed.y;
    }
    const int row = tile.x * TILE + F::first_row(group), column = tile.y * TILE + F::first_column();
    const bool is_inside = (tile.x + 1) * TILE <= job.a.lines && (tile.y + 1) * TILE <= job.b.lines;
    const bool is_cut = job.triangle != 0 && tile.x == tile.y >> COMPLEX;
    if (IS_USUAL && is_inside && !is_cut && job.column_stride == 1 << COMPLEX && ((u64)job.c / 4 | job.row_stride) % 2 == 0) {
        store_as<F, true>(job, row, column, sum);
    } else {
        store_as<F, false>(job, row, column, sum);
    }
}

// Has the cache fetch a group's old results while it multiplies.
__device__ inline void prefetch_output(const Job& job, int2 tile, int group) {
    const int row = tile.x * TILE + group * 64 + threadIdx.x % 128 / 2;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        const int column = tile.y * TILE + threadIdx.x % 2 * 64 + i * 32;
        const float* const at = job.c + row * job.row_stride + (column >> COMPLEX) * job.column_stride;
        if (row < job.a.lines && column < job.b.lines) asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
    }
}

// A barrier for one group, which says whether any of its threads has voted.
__device__ inline bool any_of_group(int group, bool vote) {
    u32 any;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; bar.red.or.pred p, %1, 128, p; selp.u32 %0, 1, 0, p; }"
                 : "=r"(any) : "r"(group + 1), "r"(u32(vote)) : "memory");
    return any;
}

// One group's rows of the block's tiles. `accumulate` finds a tile's sums of high·high, and those of the small terms.
template <int ACROSS, typename Accumulate>
__device__ inline void multiply_halves(const Job& whole, int group, Accumulate accumulate) {
    typedef Fragments<ACROSS> F;
    // The columns' exponents: for each group, and for two tiles in turn.
    __shared__ int all_exponents[2][2][TILE];
    int turn = 0;
    for_own_tiles(whole, [&](int tile, bool has_tiny) {
        const Job job = product_of(whole, tile);
        const int2 place = place_of_tile(job, tile);
        const int thread = threadIdx.x % 128;
        u32 of_rows[2 * F::DOWN];
#pragma unroll
        for (int i = 0; i < 2 * F::DOWN; i++) of_rows[i] = job.a.greatest[place.x * TILE + F::first_row(group) + 8 * i];
        const u32 of_column = job.b.greatest[place.y * TILE + thread];
        if (job.reads_output) prefetch_output(job, place, group);
        Sums sum = {}, small = {};
        accumulate(job, place, sum, small);
#pragma unroll
        for (int i = 0; i < SUMS; i++) sum[i] = fmaf(small[i], 1 / LOW_SCALE, sum[i]);

        int* const exponents = all_exponents[group][turn ^= 1];
        exponents[thread] = line_exponent(of_column);
        any_of_group(group, false);
        const auto row_exponent = [&](int i) { return line_exponent(of_rows[F::row(i) / 8]); };
        const auto column_exponent = [&](int i) { return exponents[F::first_column() + F::column(i)]; };
        if (has_tiny) {
            // A tiny element's term is off by less than 2^-19. All of those together are within sqrt(k) ε / 2 of the sum of
            // the terms' sizes if that is 32 sqrt(k), which either of the two sums can show.
            const float least_sum = 32 * sqrtf(job.terms), least_small = 72.0f * job.terms;
            bool fails = false;
#pragma unroll
            for (int i = 0; i < SUMS; i++) {
                const bool is_exact = min(row_exponent(i), column_exponent(i)) == EXPONENT_OF_ZEROS;
                fails |= !((fabsf(sum[i]) >= least_sum) | (fabsf(small[i]) >= least_small) | is_exact);
            }
            if (any_of_group(group, fails)) {
                if (thread == 0) atomicOr(job.redo + tile, 1 << group);
                return;
            }
        }
#pragma unroll
        for (int i = 0; i < SUMS; i++) sum[i] = scaled(sum[i], row_exponent(i) + column_exponent(i));
        store<F>(job, place, group, sum);
    });
}
