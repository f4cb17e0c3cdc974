// Multiplies the halves with Hopper's own instructions.
//
// One warpgroup feeds a ring of chunks through the copy engine, and two multiply 64 rows each. A run of
// high·high is added to the sum while the small terms are being multiplied. A block may take several tiles, and
// then the ring fills with the next while the last is being stored.

constexpr int STAGES = 3;
constexpr int STAGE_BYTES = 4 * PLANE_BYTES;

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

// Each of an operand's lines is 128 or 64 swizzled bytes, and they come in groups of eight.
#define WGMMA(shape_and_types, last_operands, layout) \
    asm volatile( \
        "{ .reg .pred adds; setp.ne.b32 adds, %66, 0; wgmma.mma_async.sync.aligned." shape_and_types " {" \
        "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31," \
        "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63" \
        "}, %64, %65, adds, " last_operands "; }" \
        : ALL(d) \
        : "l"((layout) | 1ull << 16 | (a & 0x3ffff) >> 4), "l"((layout) | 1ull << 16 | (b & 0x3ffff) >> 4), "r"(int(adds)))

// These start d = a · b, or d += a · b, for 64 × 128 sums of 32 bytes of terms: from a chunk of halves, and from a slab.
__device__ inline void start_product(Sums& d, u32 a, u32 b, bool adds) { WGMMA("m64n128k16.f32.f16.f16", "1, 1, 0, 0", 1ull << 62 | 64ull << 32); }
__device__ inline void start_tf32_product(Sums& d, u32 a, u32 b, bool adds) { WGMMA("m64n128k8.f32.tf32.tf32", "1, 1", 2ull << 62 | 32ull << 32); }

__device__ inline void end_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING>
__device__ inline void await_groups() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving uses of the sums across this point.
__device__ inline void pin(Sums& d) { asm volatile("" : ALL(d)::"memory"); }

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
__device__ inline void accumulate(int chunks, Ring& ring, int group, Sums& sum, Sums& small) {
    Sums large = {};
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
}

template <int RUN>
__device__ inline void multiply_tiles(const Job& job) {
    __shared__ u64 barriers[2 * STAGES];
    const u32 full = __cvta_generic_to_shared(barriers);
    Ring ring = {aligned_shared(), full, full + 8 * STAGES, 0, 0};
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
        multiply_halves<16>(job, group - 1, [&](const Job&, int2, Sums& sum, Sums& small) { accumulate<RUN>(job.chunks, ring, group - 1, sum, small); });
    }
}

// Shorter runs drift less, which shows in a short sum. In a long one, the additions between them do.
extern "C" __global__ void __launch_bounds__(384, 1) multiply_short(const Job job) { multiply_tiles<CHUNK / 2>(job); }
extern "C" __global__ void __launch_bounds__(384, 1) multiply_long(const Job job) { multiply_tiles<CHUNK>(job); }

typedef Fragments<16> Tf32Fragments;

// Lets wgmma see a thread's part of a slab.
__device__ inline void publish_slab() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Waits for the block to write a slab, and calls `meanwhile` as it multiplies that.
template <typename Work>
__device__ inline void multiply_tf32(u32 slab, Sums& sum, Sums& small, Work meanwhile) {
    const u32 a = slab + threadIdx.x / 128 * (SLAB_PLANE_BYTES / 2), b = slab + 2 * SLAB_PLANE_BYTES;
    Sums large;
    __syncthreads();
    pin(small), pin(large);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int step = 0; step < 64; step += 32) {
        start_tf32_product(large, a + step, b + step, step > 0);
        start_tf32_product(small, a + step, b + SLAB_PLANE_BYTES + step, true);
        start_tf32_product(small, a + SLAB_PLANE_BYTES + step, b + step, true);
    }
    end_group();
    meanwhile();
    await_groups<0>();
    pin(small), pin(large);
#pragma unroll
    for (int i = 0; i < SUMS; i++) sum[i] += large[i];
}
