// LU with row exchanges of a few columns of an f32 matrix that lies by columns.
//
// One cluster keeps those columns in its registers, so choosing a pivot costs a message between neighbouring
// multiprocessors, and not a trip through the GPU's memory. No row moves until the end: each only notes its place.

typedef unsigned u32;
typedef long long i64;

constexpr int BLOCKS = 16;
constexpr int THREADS = 512;
constexpr int WARPS = THREADS / 32;
static_assert(WARPS == BLOCKS, "each warp writes to one block");

struct Job {
    float* matrix;
    int* swaps;  // which count from 1
    int rows, columns;
    int first, width;  // the columns to factorise, from the diagonal down
};

// A row that might be the pivot's. Its values start at the pivot's column.
template <int WIDTH>
struct alignas(16) Candidate {
    float values[WIDTH];
    u32 size, place;
};

// The lane with the greatest size, and of those the first place.
__device__ inline bool is_best(u32 size, u32 place) {
    const bool is_greatest = size == __reduce_max_sync(~0u, size);
    return (place == __reduce_min_sync(~0u, is_greatest ? place : ~0u)) & is_greatest;
}

template <int WIDTH>
__device__ inline const Candidate<WIDTH>& best_of(const Candidate<WIDTH> (&all)[WARPS]) {
    const uint2 key = *(const uint2*)&all[threadIdx.x % WARPS].size;
    return all[__ffs(__ballot_sync(~0u, is_best(key.x, key.y))) - 1];
}

__device__ inline u32 in_block(const void* own, int block) {
    u32 address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"((u32)__cvta_generic_to_shared(own)), "r"(block));
    return address;
}

__device__ inline void send(u32 to, uint4 x, u32 barrier) {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(to), "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w), "r"(barrier)
                 : "memory");
}

__device__ inline void await(u32 barrier, int parity) {
    asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(barrier), "r"(parity)
                 : "memory");
}

__device__ inline int after_swap(int place, int first, int second) { return place == first ? second : place == second ? first : place; }

// Makes the swaps in the matrix's other columns. Each lane knows where one of the first rows comes from, and where the one
// that was there goes.
__device__ inline void swap_elsewhere(const Job& job, int origin, int destination) {
    constexpr int AT_ONCE = 4;
    const int lane = threadIdx.x % 32, others = job.columns - job.width;
    for (int start = blockIdx.x + threadIdx.x / 32 * BLOCKS; start < others; start += AT_ONCE * BLOCKS * WARPS) {
        const auto other = [&](int i) { return start + i * BLOCKS * WARPS; };
        const auto column = [&](int i) { return job.matrix + i64(other(i) + (other(i) < job.first ? 0 : job.width)) * job.rows + job.first; };
        float rising[AT_ONCE], sinking[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (other(i) < others && lane < job.width) rising[i] = column(i)[origin], sinking[i] = column(i)[lane];
        __syncwarp();
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (other(i) < others && lane < job.width) {
                column(i)[lane] = rising[i];
                if (destination >= job.width) column(i)[destination] = sinking[i];
            }
    }
}

template <int ROWS, int WIDTH>
__device__ inline void eliminate(const Job& job) {
    // Steps take these in turn, since no block gets more than one step ahead.
    __shared__ Candidate<WIDTH> of_warps[2][WARPS], of_blocks[2][BLOCKS];
    __shared__ unsigned long long barriers[2];
    constexpr int UNITS = sizeof(Candidate<WIDTH>) / 16;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, height = job.rows - job.first;
    float* const corner = job.matrix + (i64)job.first * job.rows + job.first;
    if (threadIdx.x < 2) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"((u32)__cvta_generic_to_shared(barriers + threadIdx.x)) : "memory");
    asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.aligned;" ::: "memory");
    // The values rotate by one place at each step, so that the column at work is always the first.
    float values[ROWS][WIDTH];
    int places[ROWS];
#pragma unroll
    for (int i = 0; i < ROWS; i++) {
        places[i] = (i * BLOCKS + blockIdx.x) * THREADS + threadIdx.x;
#pragma unroll
        for (int j = 0; j < WIDTH; j++) values[i][j] = places[i] < height && j < job.width ? corner[(i64)j * job.rows + places[i]] : 0;
    }
    asm volatile("barrier.cluster.wait.aligned;" ::: "memory");

    int origin = 0, destination = lane, partner = 0;
#pragma unroll 1
    for (int step = 0; step < job.width; step++) {
        const int turn = step % 2;
        u32 size = 0, place = ~0u;
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            const u32 own = __float_as_uint(values[i][0]) & 0x7fffffff;
            if (places[i] >= step && (own > size || (own == size && places[i] < place))) size = own, place = places[i];
        }
        if (is_best(size, place)) {
            Candidate<WIDTH>& offer = of_warps[turn][warp];
            offer.size = size, offer.place = place;
#pragma unroll
            for (int i = 0; i < ROWS; i++)
                if (places[i] == place)
#pragma unroll
                    for (int j = 0; j < WIDTH; j += 4) *(float4*)(offer.values + j) = make_float4(values[i][j], values[i][j + 1], values[i][j + 2], values[i][j + 3]);
        }
        const u32 barrier = __cvta_generic_to_shared(barriers + turn);
        if (threadIdx.x == 0) asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(BLOCKS * UNITS * 16) : "memory");
        __syncthreads();
        const Candidate<WIDTH>& offer = best_of(of_warps[turn]);
        if (lane < UNITS) {
            // The columns that are done have rotated to the end, and zeros there leave them as they are.
            uint4 unit = ((const uint4*)&offer)[lane];
            const int live = lane < UNITS - 1 ? WIDTH - step - 4 * lane : 4;
            unit = make_uint4(live > 0 ? unit.x : 0, live > 1 ? unit.y : 0, live > 2 ? unit.z : 0, live > 3 ? unit.w : 0);
            send(in_block((const uint4*)&of_blocks[turn][blockIdx.x] + lane, warp), unit, in_block(barriers + turn, warp));
        }
        await(barrier, step / 2 % 2);

        const Candidate<WIDTH>& pivot = best_of(of_blocks[turn]);
        const int chosen = pivot.place;
        float factors[ROWS], kept[ROWS];
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            places[i] = after_swap(places[i], step, chosen);
            const bool is_below = places[i] > step && values[i][0] != 0;
            factors[i] = is_below ? values[i][0] / pivot.values[0] : 0;
            kept[i] = is_below ? factors[i] : values[i][0];
        }
#pragma unroll
        for (int j = 1; j < WIDTH; j++)
#pragma unroll
            for (int i = 0; i < ROWS; i++) values[i][j - 1] = fmaf(-factors[i], pivot.values[j], values[i][j]);
#pragma unroll
        for (int i = 0; i < ROWS; i++) values[i][WIDTH - 1] = kept[i];

        const u32 holder = __ballot_sync(~0u, destination == chosen);
        if (lane == step) origin = holder ? __ffs(holder) - 1 : chosen, partner = chosen;
        destination = after_swap(destination, step, chosen);
    }

#pragma unroll
    for (int i = 0; i < ROWS; i++)
#pragma unroll
        for (int j = 0; j < WIDTH; j++) {
            const int column = j - (WIDTH - job.width);
            if (places[i] < height && column >= 0) corner[(i64)column * job.rows + places[i]] = values[i][j];
        }
    if (blockIdx.x == 0 && threadIdx.x < job.width) job.swaps[job.first + lane] = job.first + partner + 1;
    swap_elsewhere(job, origin, destination);
}

#define KERNEL(ROWS, WIDTH) \
    extern "C" __global__ void __cluster_dims__(BLOCKS, 1, 1) __launch_bounds__(THREADS, 1) eliminate_##ROWS(const Job job) { eliminate<ROWS, WIDTH>(job); }
KERNEL(1, 32)
KERNEL(2, 32)
KERNEL(4, 16)
KERNEL(8, 8)
