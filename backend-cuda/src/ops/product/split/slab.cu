// Multiplies a *slab* by `mma.sync`. That is 64 bytes of each line in shared memory, in four planes: A's high and low parts,
// and then B's. They hold 32 halves or 16 TF32 numbers, whose fragments lie alike. A block has two groups.

constexpr int SLAB_PLANE_BYTES = TILE * 64;
constexpr int SLAB_BYTES = 4 * SLAB_PLANE_BYTES;
typedef Fragments<4> SlabFragments;

// Where 16 bytes of a line lie in a plane, so that those of any eight lines cover the banks.
__device__ inline int slab_unit(int line, int unit) { return line * 64 + (unit ^ line / 2 % 4) * 16; }

__device__ inline void load_fragments(u32 (&x)[4], u32 at) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(at) : "memory");
}

#define MMA(shape, type) \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

template <bool IS_TF32>
__device__ inline void add_product(float* d, const u32* a, const u32* b) {
    if (IS_TF32) MMA("m16n8k8", "tf32"); else MMA("m16n8k16", "f16");
}

template <bool IS_TF32>
__device__ inline void multiply_slab(u32 slab, Sums& sum, Sums& small) {
    const int lane = threadIdx.x % 32, row = threadIdx.x / 128 * 64 + lane % 16, column = threadIdx.x / 32 % 4 * 32 + lane % 8;
    u32 b[4][2][4];
#pragma unroll
    for (int j = 0; j < 4; j++)
#pragma unroll
        for (int part = 0; part < 2; part++) load_fragments(b[j][part], slab + (2 + part) * SLAB_PLANE_BYTES + slab_unit(column, lane / 8) + j * 8 * 64);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        float large[4][4] = {};
#pragma unroll
        for (int step = 0; step < 2; step++) {
            u32 a[2][4];
#pragma unroll
            for (int part = 0; part < 2; part++) load_fragments(a[part], slab + part * SLAB_PLANE_BYTES + slab_unit(row, 2 * step + lane / 16) + i * 16 * 64);
#pragma unroll
            for (int j = 0; j < 4; j++) add_product<IS_TF32>(small + 16 * i + 4 * j, a[0], b[j][1] + 2 * step);
#pragma unroll
            for (int j = 0; j < 4; j++) add_product<IS_TF32>(large[j], a[0], b[j][0] + 2 * step);
#pragma unroll
            for (int j = 0; j < 4; j++) add_product<IS_TF32>(small + 16 * i + 4 * j, a[1], b[j][0] + 2 * step);
        }
#pragma unroll
        for (int j = 0; j < 16; j++) sum[16 * i + j] += large[j / 4][j % 4];
    }
}
