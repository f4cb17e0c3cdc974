// The result's tiles on the f16 tensor cores: high·high + (high·low + low·high) / 2048.
//
// One warpgroup feeds a ring of chunks through the copy engine, and two multiply 64 rows each. Tensor
// cores round towards zero as they add, so each run of high·high starts from zero and is added to the
// sum by ordinary arithmetic, while the small terms are being multiplied. A block may take
// several tiles, and then the ring fills with the next while the last is being stored.

constexpr int STAGES = 3;
constexpr int STAGE_BYTES = 4 * PLANE_BYTES;
constexpr int SUMS = 64;  // for each thread

__device__ inline void await(u32 barrier, int parity) {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(barrier), "r"(parity)
        : "memory");
}

// Starts a copy that counts its bytes at the barrier.
__device__ inline void start_copy(u32 to, const char* from, int bytes, u32 barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to), "l"(from), "r"(bytes), "r"(barrier)
                 : "memory");
}

#define EIGHT(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define ALL(d) EIGHT(d, 0), EIGHT(d, 8), EIGHT(d, 16), EIGHT(d, 24), EIGHT(d, 32), EIGHT(d, 40), EIGHT(d, 48), EIGHT(d, 56)

// Starts d = a · b, or d += a · b, for 64 × 128 sums of 16 terms.
__device__ inline void start_product(float (&d)[SUMS], u32 a, u32 b, bool adds) {
    // Rows of 128 swizzled bytes, in groups of eight.
    constexpr u64 LAYOUT = 1ull << 62 | 64ull << 32 | 1ull << 16;
    asm volatile(
        "{ .reg .pred adds; setp.ne.b32 adds, %66, 0; wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
        "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,"
        "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
        "}, %64, %65, adds, 1, 1, 0, 0; }"
        : ALL(d)
        : "l"(LAYOUT | (a & 0x3ffff) >> 4), "l"(LAYOUT | (b & 0x3ffff) >> 4), "r"(int(adds)));
}

__device__ inline void end_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING>
__device__ inline void await_groups() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving uses of the sums across this point.
__device__ inline void pin(float (&d)[SUMS]) { asm volatile("" : ALL(d)::"memory"); }

// Shared addresses. Each stage has a barrier that says it is full, and one that says it is free.
struct Ring {
    u32 stages, full, free;
    int stage, parity;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }

    // Hands the stage before this one back, for one warpgroup.
    __device__ void release_previous() const {
        const u32 barrier = free + 8 * (stage == 0 ? STAGES - 1 : stage - 1);
        if (threadIdx.x % 128 == 0) asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
    }
};

__device__ inline void feed(const Job& job, int2 tile, Ring& ring) {
    constexpr int PIECE = 2 * PLANE_BYTES;
    const char* a = job.a.halves + (i64)tile.x * job.chunks * PIECE;
    const char* b = job.b.halves + (i64)tile.y * job.chunks * PIECE;
    for (int chunk = 0; chunk < job.chunks; chunk++, a += PIECE, b += PIECE, ring.advance()) {
        const u32 to = ring.stages + ring.stage * STAGE_BYTES, full = ring.full + 8 * ring.stage;
        // A new barrier counts as having just passed the other parity.
        await(ring.free + 8 * ring.stage, ring.parity ^ 1);
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(full), "r"(STAGE_BYTES) : "memory");
        start_copy(to, a, PIECE, full), start_copy(to + PIECE, b, PIECE, full);
    }
}

// A run of RUN terms is summed from zero.
template <int RUN>
__device__ inline void accumulate(int chunks, Ring& ring, int group, float (&sum)[SUMS], float (&small)[SUMS]) {
    float large[SUMS] = {};
    for (int chunk = 0; chunk < chunks; chunk++, ring.advance()) {
        await(ring.full + 8 * ring.stage, ring.parity);
        // Unrolled, each run would want registers of its own.
#pragma unroll 1
        for (int run = 0; run < CHUNK; run += RUN) {
            const u32 base = ring.stages + ring.stage * STAGE_BYTES + run * 2, a = base + group * (PLANE_BYTES / 2), b = base + 2 * PLANE_BYTES;
            pin(large);
            asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
            for (int step = 0; step < RUN * 2; step += 32) start_product(large, a + step, b + step, step > 0);
            end_group();
#pragma unroll
            for (int step = 0; step < RUN * 2; step += 32) {
                start_product(small, a + step, b + PLANE_BYTES + step, true);
                start_product(small, a + PLANE_BYTES + step, b + step, true);
            }
            end_group();
            await_groups<1>();
            pin(large);
            if (run == 0 && chunk > 0) ring.release_previous();
#pragma unroll
            for (int i = 0; i < SUMS; i++) sum[i] += large[i];
        }
    }
    await_groups<0>();
    pin(small);
    ring.release_previous();
#pragma unroll
    for (int i = 0; i < SUMS; i++) sum[i] = fmaf(small[i], 1 / LOW_SCALE, sum[i]);
}

// A barrier for one warpgroup, which says whether any of its threads has voted.
__device__ inline bool any_of_group(int group, bool vote) {
    u32 any;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; bar.red.or.pred p, %1, 128, p; selp.u32 %0, 1, 0, p; }"
                 : "=r"(any) : "r"(group + 1), "r"(u32(vote)) : "memory");
    return any;
}

// One warpgroup's half of a tile. `exponents` has room for those of the columns.
template <int RUN>
__device__ inline void multiply_rows(const Job& whole, int tile, bool has_tiny, Ring& ring, int group, int* exponents) {
    const int thread = threadIdx.x % 128;
    const int first_row = group * 64 + thread / 32 * 16 + thread % 32 / 4, first_column = thread % 4 * 2;
    const Job job = product_of(whole, tile);
    const int2 place = place_of_tile(job, tile);
    const int row = place.x * TILE + first_row, column = place.y * TILE + first_column;
    const u32 greatest[] = {job.a.greatest[row], job.a.greatest[row + 8], job.b.greatest[place.y * TILE + thread]};
    float sum[SUMS] = {}, small[SUMS] = {};
    accumulate<RUN>(job.chunks, ring, group, sum, small);
    const int of_rows[] = {line_exponent(greatest[0]), line_exponent(greatest[1])};
    exponents[thread] = line_exponent(greatest[2]);
    any_of_group(group, false);
    const auto of_column = [&](int i) { return exponents[first_column + i / 4 * 8 + i % 2]; };
    if (has_tiny) {
        // A tiny element's term is off by less than 2^-19. All of those together are within sqrt(k) ε / 2 of the sum of
        // the terms' sizes if that is 32 sqrt(k), which either of the two sums can show.
        const float least_sum = 32 * sqrtf(job.terms), least_small = 72.0f * job.terms;
        bool fails = false;
#pragma unroll
        for (int i = 0; i < SUMS; i++) {
            const bool is_exact = min(of_rows[i / 2 % 2], of_column(i)) == EXPONENT_OF_ZEROS;
            fails |= !(fabsf(sum[i]) >= least_sum || fabsf(small[i]) >= least_small || is_exact);
        }
        if (any_of_group(group, fails)) {
            if (thread == 0) atomicOr(job.redo + tile, 1 << group);
            return;
        }
    }
#pragma unroll
    for (int i = 0; i < SUMS; i++) sum[i] = scaled(sum[i], of_rows[i / 2 % 2] + of_column(i));
    const bool is_inside = (place.x + 1) * TILE <= job.a.lines && (place.y + 1) * TILE <= job.b.lines;
    if (!COMPLEX && is_inside && !job.reads_output && job.column_stride == 1 && ((u64)job.c / 4 | job.row_stride) % 2 == 0) {
        float* const upper = job.c + row * job.row_stride + column, *const lower = upper + 8 * job.row_stride;
#pragma unroll
        for (int i = 0; i < SUMS; i += 2) *(float2*)((i % 4 ? lower : upper) + i / 4 * 8) = make_float2(job.alpha.x * sum[i], job.alpha.x * sum[i + 1]);
        return;
    }
#pragma unroll
    for (int i = 0; i < SUMS; i += 2) store(job, row + i % 4 * 4, column + i / 4 * 8, make_float2(sum[i], sum[i + 1]));
}

// Calls `work` for each of the block's tiles that halves are to try. The flaws are fetched a tile ahead.
template <typename Work>
__device__ inline void for_own_tiles(const Job& job, Work work) {
    uint2 next = flaws_of(job, blockIdx.x);
    for (int tile = blockIdx.x; tile < job.tiles; tile += gridDim.x) {
        const uint2 flaws = next;
        next = flaws_of(job, tile + gridDim.x);
        if (!is_unfit(flaws)) work(tile, (flaws.x | flaws.y) != 0);
    }
}

template <int RUN>
__device__ inline void multiply_tiles(const Job& job) {
    extern __shared__ char dynamic_shared[];
    __shared__ u64 barriers[2 * STAGES];
    // For each warpgroup, and for two tiles in turn.
    __shared__ int exponents[2][2][TILE];
    const u32 full = __cvta_generic_to_shared(barriers);
    // The swizzle repeats every 1024 bytes.
    Ring ring = {((u32)__cvta_generic_to_shared(dynamic_shared) + 1023) & ~1023u, full, full + 8 * STAGES, 0, 0};
    if (threadIdx.x < STAGES) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(ring.full + 8 * threadIdx.x));
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 2;" ::"r"(ring.free + 8 * threadIdx.x));
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncthreads();
    const int group = __shfl_sync(~0u, threadIdx.x / 128, 0);
    if (group == 0) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (threadIdx.x == 0) for_own_tiles(job, [&](int tile, bool) { feed(product_of(job, tile), place_of_tile(job, tile), ring); });
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        int turn = 0;
        for_own_tiles(job, [&](int tile, bool has_tiny) {
            multiply_rows<RUN>(job, tile, has_tiny, ring, group - 1, exponents[group - 1][turn ^= 1]);
        });
    }
}

// Shorter runs drift less, which shows in a short sum. In a long one, the additions between them do.
extern "C" __global__ void __launch_bounds__(384, 1) multiply_short(const Job job) { multiply_tiles<CHUNK / 2>(job); }
extern "C" __global__ void __launch_bounds__(384, 1) multiply_long(const Job job) { multiply_tiles<CHUNK>(job); }
