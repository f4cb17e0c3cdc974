// A thread for each element of a small product, or of a batch of tiny ones. The host defines Real and
// PARTS, which is 2 for complex numbers.

struct alignas(PARTS * sizeof(Real)) Number {
    Real parts[PARTS];
};

struct Matrices {
    Number* first;
    long long step, row_stride, column_stride;
};

struct Job {
    Matrices c, a, b;
    double alpha[2], beta[2];
    unsigned total, rows, columns, terms;
    int conjugate[2];
};

__device__ inline Number conjugated(Number x, bool yes) {
    if (PARTS == 2 && yes) x.parts[PARTS - 1] = -x.parts[PARTS - 1];
    return x;
}

__device__ inline void add_product(Number& sum, Number x, Number y) {
    sum.parts[0] += x.parts[0] * y.parts[0];
    if constexpr (PARTS == 2) {
        sum.parts[0] -= x.parts[PARTS - 1] * y.parts[PARTS - 1];
        sum.parts[PARTS - 1] += x.parts[0] * y.parts[PARTS - 1];
        sum.parts[PARTS - 1] += x.parts[PARTS - 1] * y.parts[0];
    }
}

__device__ inline void add_weighed(Number& sum, const double (&weight)[2], Number x) {
    Number narrowed;
    for (int part = 0; part < PARTS; part++) narrowed.parts[part] = weight[part];
    // A real weight must not turn an infinite part into NaN.
    if (weight[1] != 0) return add_product(sum, narrowed, x);
    for (int part = 0; part < PARTS; part++) sum.parts[part] += narrowed.parts[0] * x.parts[part];
}

extern "C" __global__ void entry(const Job job) {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= job.total) return;
    const unsigned column = index % job.columns, line = index / job.columns, row = line % job.rows, matrix = line / job.rows;
    const Number* a = job.a.first + matrix * job.a.step + row * job.a.row_stride;
    const Number* b = job.b.first + matrix * job.b.step + column * job.b.column_stride;
    Number* const c = job.c.first + matrix * job.c.step + row * job.c.row_stride + column * job.c.column_stride;
    Number sum = {}, result = {};
    // Many loads in flight hide the memory's latency, which is most of a small product's time.
#pragma unroll 16
    for (unsigned term = 0; term < job.terms; term++, a += job.a.column_stride, b += job.b.row_stride)
        add_product(sum, conjugated(*a, job.conjugate[0]), conjugated(*b, job.conjugate[1]));
    add_weighed(result, job.alpha, sum);
    if (job.beta[0] != 0 || job.beta[1] != 0) add_weighed(result, job.beta, *c);
    *c = result;
}
