// Multiplies the halves on any GPU from capability 8.0. Three slabs fit the least shared memory among those.

constexpr int STAGES = 3;

// Starts the copies of one slab, which is half of a chunk, or none past the last. Either way that is one group of copies.
__device__ inline void start_slab(const Job& job, int2 tile, int slab, u32 to) {
    if (slab < 2 * job.chunks) {
        const int line = threadIdx.x / 4, unit = threadIdx.x % 4;
#pragma unroll
        for (int side = 0; side < 2; side++) {
            const char* const from = unit_at(job, side ? job.b : job.a, side ? tile.y : tile.x, slab / 2, line, slab % 2 * 4 + unit);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const u32 place = to + side * 2 * SLAB_PLANE_BYTES + slab_unit(line, unit) + i * (SLAB_PLANE_BYTES / 2);
                asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(place), "l"(from + i * (PLANE_BYTES / 2)) : "memory");
            }
        }
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
}

extern "C" __global__ void __launch_bounds__(256, 1) multiply_slabs(const Job whole) {
    const u32 stages = __cvta_generic_to_shared(dynamic_shared);
    multiply_halves<4>(whole, threadIdx.x / 128, [&](const Job& job, int2 tile, Sums& sum, Sums& small) {
        // The other group may still be reading the last tile's slabs.
        __syncthreads();
        for (int slab = 0; slab < STAGES - 1; slab++) start_slab(job, tile, slab, stages + slab * SLAB_BYTES);
        for (int slab = 0, stage = 0; slab < 2 * job.chunks; slab++, stage = stage == STAGES - 1 ? 0 : stage + 1) {
            asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
            __syncthreads();
            start_slab(job, tile, slab + STAGES - 1, stages + (stage == 0 ? STAGES - 1 : stage - 1) * SLAB_BYTES);
            multiply_slab<false>(stages + stage * SLAB_BYTES, sum, small);
        }
    });
}

typedef SlabFragments Tf32Fragments;

// A barrier is all that `ldmatrix` needs.
__device__ inline void publish_slab() {}

// Waits for the block to write a slab, and multiplies it. The two warps of a tensor core call `meanwhile` in turn, so that
// one is always multiplying.
template <typename Work>
__device__ inline void multiply_tf32(u32 slab, Sums& sum, Sums& small, Work meanwhile) {
    __syncthreads();
    if (threadIdx.x < 128) meanwhile();
    multiply_slab<true>(slab, sum, small);
    if (threadIdx.x >= 128) meanwhile();
}
