// The kernels of examples/block_kernels as one would write them in CUDA C: for packed arrays, with 32-bit indices and no
// checks but those of the edges.

enum { THREADS = 256, TILE = 32, ROWS_AT_ONCE = THREADS / TILE, STEPS = TILE / ROWS_AT_ONCE, SIDE = TILE + 2 };

extern "C" __global__ void __launch_bounds__(THREADS) transpose(const float* x, float* y, unsigned rows, unsigned columns) {
    __shared__ float tile[TILE][TILE + 1];
    const unsigned top = blockIdx.y * TILE, left = blockIdx.x * TILE, lane = threadIdx.x % TILE;
    for (unsigned step = 0; step < STEPS; step++) {
        const unsigned i = threadIdx.x / TILE + step * ROWS_AT_ONCE;
        if (top + i < rows && left + lane < columns) tile[i][lane] = x[(top + i) * columns + left + lane];
    }
    __syncthreads();
    for (unsigned step = 0; step < STEPS; step++) {
        const unsigned j = threadIdx.x / TILE + step * ROWS_AT_ONCE;
        if (top + lane < rows && left + j < columns) y[(left + j) * rows + top + lane] = tile[lane][j];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) diffuse(const float* x, float* y, unsigned rows, unsigned columns, float rate) {
    __shared__ float tile[SIDE][SIDE];
    const unsigned top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    const unsigned first = threadIdx.x / TILE, lane = threadIdx.x % TILE;
    float loaded[STEPS] = {};
    for (unsigned step = 0; step < STEPS; step++) {
        const unsigned i = first + step * ROWS_AT_ONCE;
        if (top + i < rows && left + lane < columns) loaded[step] = x[(top + i) * columns + left + lane];
    }
    if (first < 4) {
        const unsigned edge = first % 2 * (TILE + 1), i = first < 2 ? edge : lane + 1, j = first < 2 ? lane + 1 : edge;
        const unsigned row = top + i - 1, column = left + j - 1;
        tile[i][j] = row < rows && column < columns ? x[row * columns + column] : 0;
    }
    for (unsigned step = 0; step < STEPS; step++) tile[first + step * ROWS_AT_ONCE + 1][lane + 1] = loaded[step];
    __syncthreads();
    for (unsigned step = 0; step < STEPS; step++) {
        const unsigned i = threadIdx.x / TILE + step * ROWS_AT_ONCE, j = threadIdx.x % TILE;
        if (top + i < rows && left + j < columns) {
            const float own = tile[i + 1][j + 1], around = tile[i][j + 1] + tile[i + 2][j + 1] + tile[i + 1][j] + tile[i + 1][j + 2];
            y[(top + i) * columns + left + j] = fmaf(rate, around - 4 * own, own);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) accelerate(const float4* bodies, float* velocities, unsigned count, float time_step, float softening) {
    __shared__ float4 others[THREADS];
    const unsigned i = blockIdx.x * THREADS + threadIdx.x;
    const float4 own = i < count ? bodies[i] : float4{};
    float pull[3] = {};
    for (unsigned first = 0; first < count; first += THREADS) {
        others[threadIdx.x] = first + threadIdx.x < count ? bodies[first + threadIdx.x] : float4{};
        __syncthreads();
        for (unsigned other = 0; other < THREADS; other++) {
            const float4 body = others[other];
            const float dx = body.x - own.x, dy = body.y - own.y, dz = body.z - own.z;
            const float square = fmaf(dx, dx, fmaf(dy, dy, fmaf(dz, dz, softening))), weight = body.w / (square * sqrtf(square));
            pull[0] = fmaf(weight, dx, pull[0]), pull[1] = fmaf(weight, dy, pull[1]), pull[2] = fmaf(weight, dz, pull[2]);
        }
        __syncthreads();
    }
    for (unsigned axis = 0; axis < 3 && i < count; axis++) velocities[3 * i + axis] = fmaf(time_step, pull[axis], velocities[3 * i + axis]);
}
