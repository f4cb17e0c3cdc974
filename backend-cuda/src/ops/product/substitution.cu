// x = alpha · a⁻¹ · x in f32, for a lower triangle of order up to 512. The host turns an upper one round by its strides.
//
// A block keeps 16 · COLUMNS columns of x in its registers, and each thread every 32nd row. Each step solves for 32 rows,
// and takes those from the rest.

typedef unsigned u32;
typedef long long i64;

constexpr int THREADS = 512;
constexpr int STEP = 32;
constexpr int MAX_STEPS = 16;
constexpr int PITCH = STEP + 4;  // which spreads neighbouring rows over the banks

struct Matrix {
    float* data;
    i64 row_stride, column_stride;

    __device__ float* at(i64 row, i64 column) const { return data + row * row_stride + column * column_stride; }
    __device__ bool lies_by_rows() const { return abs(column_stride) < abs(row_stride); }
};

struct Job {
    Matrix a, x;
    int order, width;
    float alpha;
    int has_unit_diagonal;
};

// Shared memory has the panels of two steps in turn.
__device__ inline float* panel_of(const Job& job, int step) {
    extern __shared__ float4 panels[];
    return (float*)panels + step % 2 * ((job.order + STEP - 1) / STEP) * STEP * PITCH;
}

// Starts to copy a step's columns of `a`, from the diagonal down. Rows past the last are left as they are.
__device__ inline void start_panel(const Job& job, int first, float* panel) {
    const bool by_rows = job.a.lies_by_rows();
    const int column = threadIdx.x / (by_rows ? 1 : 8) % STEP, own = by_rows ? threadIdx.x / STEP : threadIdx.x / 256 * 8 + threadIdx.x % 8;
    const float* from = job.a.at(first + own, first + column);
    u32 to = __cvta_generic_to_shared(panel + own * PITCH + column);
    if (first + column >= job.order) return;
#pragma unroll 4
    for (int row = first + own; row < job.order; row += 16, from += 16 * job.a.row_stride, to += 16 * PITCH * 4)
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
}

// A warp solves for four columns, and each of its threads has every eighth row of one. What lies past the last row spoils
// only rows that come after it.
template <int X_PITCH>
__device__ inline void solve_columns(const Job& job, const float* triangle, int rows, float* column) {
    const int lane = threadIdx.x % 32, own_row = lane / 4;
    const float pivot = job.has_unit_diagonal || lane >= rows ? 1 : triangle[lane * PITCH + lane], reciprocal = 1 / pivot;
    if (__all_sync(~0u, fabsf(pivot) >= 0x1p-126f && fabsf(pivot) <= 0x1p126f)) {
        float x[4], reciprocals[4];
#pragma unroll
        for (int i = 0; i < 4; i++) x[i] = column[(8 * i + own_row) * X_PITCH], reciprocals[i] = __shfl_sync(~0u, reciprocal, 8 * i + own_row);
#pragma unroll
        for (int first = 0; first < STEP; first += 4) {
            float4 a[4];
#pragma unroll
            for (int i = first / 8; i < 4; i++) a[i] = *(const float4*)(triangle + (8 * i + own_row) * PITCH + first);
#pragma unroll
            for (int k = first; k < first + 4; k++) {
                const float solved = __shfl_sync(~0u, x[k / 8] * reciprocals[k / 8], k % 8 * 4 + lane % 4);
#pragma unroll
                for (int i = k / 8; i < 4; i++) x[i] = 8 * i + own_row > k ? fmaf(-(&a[i].x)[k % 4], solved, x[i]) : x[i];
            }
        }
#pragma unroll
        for (int i = 0; i < 4; i++) column[(8 * i + own_row) * X_PITCH] = x[i] * reciprocals[i];
        return;
    }
    // A reciprocal is out of range.
#pragma unroll 1
    for (int row = 0; row < rows && own_row == 0; row++) {
        float rest = column[row * X_PITCH];
#pragma unroll 1
        for (int known = 0; known < row; known++) rest = fmaf(-triangle[row * PITCH + known], column[known * X_PITCH], rest);
        column[row * X_PITCH] = rest / triangle[row * PITCH + row];
    }
}

// Neighbouring threads write neighbouring memory.
template <int WIDTH>
__device__ inline void write_rows(const Matrix& x, const float* known, int first_row, int first_column, int rows, int columns) {
    const bool by_rows = x.lies_by_rows();
    int row = by_rows ? threadIdx.x / WIDTH : threadIdx.x % STEP, column = by_rows ? threadIdx.x % WIDTH : threadIdx.x / STEP;
    const int row_step = by_rows ? THREADS / WIDTH : 0, column_step = by_rows ? 0 : THREADS / STEP;
    float* at = x.at(first_row + row, first_column + column);
    const i64 step = by_rows ? row_step * x.row_stride : column_step * x.column_stride;
#pragma unroll 1
    for (; row < rows && column < columns; row += row_step, column += column_step, at += step) *at = known[row * (WIDTH + 4) + column];
}

template <int COLUMNS>
__device__ inline void substitute(const Job& job) {
    constexpr int WIDTH = 16 * COLUMNS, X_PITCH = WIDTH + 4;
    struct alignas(4 * COLUMNS) Row { float own[COLUMNS]; };
    __shared__ __align__(16) float all_known[2][STEP][X_PITCH];
    const int steps = (job.order + STEP - 1) / STEP, t = threadIdx.x;
    // Lanes share their addresses in pairs, which halves the cost of a wide load.
    const int own_row = t % 2 + t / 8 % 2 * 2 + t / 32 % 8 * 4, own_column = (t / 2 % 4 + t / 16 % 2 * 4 + t / 256 * 8) * COLUMNS;
    const int first_column = blockIdx.x * WIDTH, columns = min(job.width - first_column, WIDTH);
    start_panel(job, 0, panel_of(job, 0));
    // The rows move up by one place at each step.
    float x[MAX_STEPS][COLUMNS];
#pragma unroll
    for (int j = 0; j < COLUMNS; j++) {
        const float* at = job.x.at(own_row, first_column + own_column + j);
        const int rows_left = own_column + j < columns ? job.order - own_row : 0;
#pragma unroll
        for (int i = 0; i < MAX_STEPS; i++, at += STEP * job.x.row_stride) x[i][j] = load_if(i * STEP < rows_left, at);
    }
#pragma unroll
    for (int i = 0; i < MAX_STEPS * COLUMNS; i++) x[i / COLUMNS][i % COLUMNS] *= job.alpha;
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
        float(&known)[STEP][X_PITCH] = all_known[step % 2];
        const float* const panel = panel_of(job, step);
        const int rows = min(job.order - step * STEP, STEP);
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) {
            known[own_row][own_column + j] = x[0][j];
#pragma unroll
            for (int i = 1; i < MAX_STEPS; i++) x[i - 1][j] = x[i][j];
        }
        asm volatile("cp.async.wait_all;" ::: "memory");
        __syncthreads();
        if (t / 32 * 4 < columns) solve_columns<X_PITCH>(job, panel, rows, &known[0][t / 32 * 4 + t % 4]);
        start_panel(job, (step + 1) * STEP, panel_of(job, step + 1));
        __syncthreads();
        write_rows<WIDTH>(job.x, &known[0][0], step * STEP, first_column, rows, columns);
#pragma unroll 1
        for (int term = 0; term < STEP && step + 1 < steps && t / 256 * 8 * COLUMNS < columns; term += 8) {
            Row solved[8];
#pragma unroll
            for (int k = 0; k < 8; k++) solved[k] = *(const Row*)&known[term + k][own_column];
#pragma unroll
            for (int i = 0; i < MAX_STEPS - 1; i++) {
                if (step + 1 + i >= steps) break;
                const float4* const at = (const float4*)(panel + ((i + 1) * STEP + own_row) * PITCH + term);
                const float a[] = {at[0].x, at[0].y, at[0].z, at[0].w, at[1].x, at[1].y, at[1].z, at[1].w};
#pragma unroll
                for (int k = 0; k < 8; k++)
#pragma unroll
                    for (int j = 0; j < COLUMNS; j++) x[i][j] = fmaf(-a[k], solved[k].own[j], x[i][j]);
            }
        }
    }
}

// With up to four columns for each block, a thread has one row, and the time goes to waiting for each step.
extern "C" __global__ void __launch_bounds__(THREADS, 1) substitute_4(const Job job) {
    __shared__ float4 all_known[2][STEP];
    const int steps = (job.order + STEP - 1) / STEP, row = threadIdx.x, own_step = row / STEP, columns = min(job.width - 4 * int(blockIdx.x), 4);
    start_panel(job, 0, panel_of(job, 0));
    for (int line = 1; line <= own_step && row < job.order; line++) {
        const float* const at = job.a.lies_by_rows() ? job.a.at(row, line * STEP) : job.a.at(own_step * STEP, min(line * STEP + row % STEP, job.order - 1));
        asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
    }
    const auto at = [&](int column) { return job.x.at(row, 4 * blockIdx.x + column); };
    const auto given = [&](int column) { return job.alpha * load_if(row < job.order && column < columns, at(column)); };
    float4 x = {given(0), given(1), given(2), given(3)};
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
        float4* const known = all_known[step % 2];
        const float* const panel = panel_of(job, step);
        if (own_step == step) known[row % STEP] = x;
        asm volatile("cp.async.wait_all;" ::: "memory");
        __syncthreads();
        // All wait for the warp that solves, so it starts its copies afterwards.
        if (own_step == step) solve_columns<4>(job, panel, min(job.order - step * STEP, STEP), &known->x + row % 4);
        if (own_step != step) start_panel(job, (step + 1) * STEP, panel_of(job, step + 1));
        __syncthreads();
        if (own_step == step) x = known[row % STEP], start_panel(job, (step + 1) * STEP, panel_of(job, step + 1));
        if (own_step <= step || own_step >= steps) continue;
#pragma unroll
        for (int first = 0; first < STEP; first += 4) {
            const float4 four = *(const float4*)(panel + (row - step * STEP) * PITCH + first);
#pragma unroll
            for (int k = 0; k < 4; k++) {
                const float a = -(&four.x)[k];
                const float4 y = known[first + k];
                x = {fmaf(a, y.x, x.x), fmaf(a, y.y, x.y), fmaf(a, y.z, x.z), fmaf(a, y.w, x.w)};
            }
        }
    }
#pragma unroll
    for (int column = 0; column < 4; column++) store_if(row < job.order && column < columns, at(column), (&x.x)[column]);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) substitute_32(const Job job) { substitute<2>(job); }
extern "C" __global__ void __launch_bounds__(THREADS, 1) substitute_64(const Job job) { substitute<4>(job); }
