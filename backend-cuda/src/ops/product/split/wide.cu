// The tiles that halves cannot stand for, from the factors themselves. Those are split as they are read, into two TF32 numbers,
// which have f32's range. Where even that fails its check, or TF32 is slow, the tile is done in ordinary arithmetic.

constexpr int SLAB_TERMS = 16;

// A thread's share of a factor's slab is one term of eight lines. Neighbouring threads read neighbouring memory.
struct Share {
    Place next;
    i64 line_step, slab_step;
    int lines_left, terms_left, offset;
    float values[8];

    __device__ Share(const Factor& f, int tile, int terms) {
        const bool across = abs(f.line_stride) < abs(f.term_stride);
        const int line = across ? threadIdx.x / 128 * 8 + threadIdx.x % 8 : threadIdx.x / 16, term = threadIdx.x / (across ? 8 : 1) % 16;
        next = place_of(f, tile * TILE + line, term);
        line_step = (16 >> (COMPLEX & f.is_columns)) * f.line_stride, slab_step = (SLAB_TERMS >> COMPLEX) * f.term_stride;
        lines_left = f.lines - tile * TILE - line, terms_left = terms - term, offset = slab_unit(line, term / 4) + term % 4 * 4;
    }

    __device__ void fetch() {
        const int lines = terms_left > 0 ? lines_left : 0;
        const float* at = next.at;
#pragma unroll
        for (int i = 0; i < 8; i++, at += line_step) values[i] = load_if(16 * i < lines, at);
        next.at += slab_step, terms_left -= SLAB_TERMS;
    }

    template <bool IS_SPLIT>
    __device__ void put(char* planes) const {
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const float x = COMPLEX ? next.sign * values[i] : values[i];
            const float high = IS_SPLIT ? __uint_as_float((__float_as_uint(x) + 0x1000) & ~0x1fffu) : x;
            *(float*)(planes + offset + i * 16 * 64) = high;
            if (IS_SPLIT) *(float*)(planes + SLAB_PLANE_BYTES + offset + i * 16 * 64) = (x - high) * LOW_SCALE;
        }
    }
};

__device__ inline void multiply_slab_plainly(const char* slab, Sums& sum) {
    typedef SlabFragments F;
#pragma unroll 1
    for (int unit = 0; unit < 4; unit++) {
        const auto four = [&](int plane, int line) { return *(const float4*)(slab + plane * SLAB_PLANE_BYTES + slab_unit(line, unit)); };
#pragma unroll
        for (int i = 0; i < SUMS; i++) {
            const float4 a = four(0, F::first_row(threadIdx.x / 128) + F::row(i)), b = four(2, F::first_column() + F::column(i));
            sum[i] = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum[i]))));
        }
    }
}

// Shared memory has two slabs, and the next is prepared while one is multiplied.
template <bool IS_SPLIT>
__device__ inline void sum_tile(const Job& job, int2 tile, Sums& sum) {
    char* const slabs = dynamic_shared + (aligned_shared() - (u32)__cvta_generic_to_shared(dynamic_shared));
    Share a(job.a, tile.x, job.terms), b(job.b, tile.y, job.terms);
    const auto prepare = [&](char* slab) { a.put<IS_SPLIT>(slab), b.put<IS_SPLIT>(slab + 2 * SLAB_PLANE_BYTES), publish_slab(), a.fetch(), b.fetch(); };
    Sums small = {};
#pragma unroll
    for (float& own : sum) own = 0;
    a.fetch(), b.fetch(), prepare(slabs);
    for (int done = 0, current = 0; done < job.terms; done += SLAB_TERMS, current ^= SLAB_BYTES) {
        const auto prepare_next = [&] { prepare(slabs + (current ^ SLAB_BYTES)); };
        if (IS_SPLIT) {
            multiply_tf32(aligned_shared() + current, sum, small, prepare_next);
        } else {
            __syncthreads();
            prepare_next();
            multiply_slab_plainly(slabs + current, sum);
        }
    }
#pragma unroll
    for (int i = 0; i < SUMS; i++) sum[i] = IS_SPLIT ? fmaf(small[i], 1 / LOW_SCALE, sum[i]) : sum[i];
}

// A split subnormal number is off by up to 2^-147, times the other factor. All such errors must be lost in the rounding
// of the sum, or below the normal numbers. An overflow on the way leaves a sum that is not finite.
__device__ inline bool holds_in_tf32(const Job& job, int2 tile, const Sums& sum) {
    typedef Tf32Fragments F;
    const int row = tile.x * TILE + F::first_row(threadIdx.x / 128), column = tile.y * TILE + F::first_column();
    u32 greatest = 0;
#pragma unroll
    for (int i = threadIdx.x % 32; i < TILE; i += 32) greatest = max(greatest, max(job.a.greatest[tile.x * TILE + i], job.b.greatest[tile.y * TILE + i]));
    greatest = __reduce_max_sync(~0u, greatest);
    const float reach = __uint_as_float(greatest) * job.terms, least = reach <= 0x1p19f ? 0 : reach * 0x1p-123f;
    bool holds = true;
#pragma unroll
    for (int i = 0; i < SUMS; i++) {
        const bool is_outside = (row + F::row(i) >= job.a.lines) | (column + F::column(i) >= job.b.lines);
        holds &= is_outside | (isfinite(sum[i]) & (fabsf(sum[i]) >= least));
    }
    return holds;
}

// Mostly there is nothing to do, so a block looks at many tiles at once. It notes a bit for each group that is wanted.
extern "C" __global__ void __launch_bounds__(256, 1) multiply_wide(const Job whole) {
    __shared__ u32 wanted[256];
    for (int first = blockIdx.x; first < whole.tiles; first += 256 * gridDim.x) {
        const int own = first + threadIdx.x * gridDim.x;
        const uint2 own_flaws = flaws_of(whole, own);
        const u32 groups = own_flaws.x == ABSENT ? 0 : is_unfit(own_flaws) ? 3 : whole.redo[own];
        wanted[threadIdx.x] = groups;
        if (!__syncthreads_or(groups)) continue;
        for (int turn = 0, tile = first; turn < 256 && tile < whole.tiles; turn++, tile += gridDim.x) {
            if (wanted[turn]) {
                const Job job = product_of(whole, tile);
                const int2 place = place_of_tile(job, tile);
                const uint2 flaws = flaws_of(whole, tile);
                const bool tries_tf32 = HAS_FAST_TF32 && ((flaws.x | flaws.y) & NOT_FINITE) == 0;
                const int group = threadIdx.x / 128, is_wanted = wanted[turn] >> group & 1;
                Sums sum;
                if (tries_tf32) sum_tile<true>(job, place, sum);
                if (tries_tf32 && __syncthreads_and(holds_in_tf32(job, place, sum))) {
                    if (is_wanted) store<Tf32Fragments, false>(job, place, group, sum);
                } else {
                    sum_tile<false>(job, place, sum);
                    if (is_wanted) store<SlabFragments, false>(job, place, group, sum);
                }
            }
            __syncthreads();
        }
    }
}
