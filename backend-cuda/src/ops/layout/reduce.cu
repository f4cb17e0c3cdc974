// The reductions of a vector that cuBLAS lacks or leaves undefined for NaN. It follows layout.cu. The first
// pass leaves one `Partial` for each block, and the second is one block.

struct Partial {
    double value;
    i64 index;
};

template <bool GREATEST>
__device__ Partial merged(Partial a, Partial b) {
    if (!GREATEST) return {a.value + b.value, 0};
    return b.value > a.value || (b.value == a.value && b.index < a.index) ? b : a;
}

// Thread 0 gets the result.
template <bool GREATEST, typename Term>
__device__ Partial reduce(u64 total, Term term) {
    __shared__ Partial partials[256];
    Partial own = {GREATEST ? -1.0 : 0.0, 0};
    FOR_EACH(index, total) own = merged<GREATEST>(own, term((i64)index));
    for (unsigned half = 128; half > 0; half /= 2) {
        if (threadIdx.x >= half && threadIdx.x < 2 * half) partials[threadIdx.x] = own;
        __syncthreads();
        if (threadIdx.x < half) own = merged<GREATEST>(own, partials[threadIdx.x + half]);
    }
    return own;
}

__device__ double size(float x) { return x < 0 ? -x : x; }

__device__ double size(double x) { return x < 0 ? -x : x; }

template <typename Pair>
__device__ double size(Pair z) { return (decltype(z.x))size(z.x) + (decltype(z.x))size(z.y); }

// As in Netlib's loop, nothing beats a NaN that comes first, and a later one beats nothing.
template <typename T>
__device__ void find_greatest(const Arguments& a) {
    const Partial best = reduce<true>(a.total, [&](i64 index) {
        const double value = size(((const T*)a.input)[index * a.input_strides[0]]);
        return Partial{value != value && index == 0 ? __longlong_as_double(0x7ffLL << 52) : value, index};
    });
    if (threadIdx.x == 0) ((Partial*)a.output)[blockIdx.x] = best;
}

// The second vector is at `bits[0]`, and has the output's stride.
template <typename T>
__device__ void add_products(const Arguments& a) {
    const Partial sum = reduce<false>(a.total, [&](i64 index) {
        const double x = ((const T*)a.input)[index * a.input_strides[0]];
        return Partial{x * ((const T*)a.bits[0])[index * a.output_strides[0]], 0};
    });
    if (threadIdx.x == 0) ((Partial*)a.output)[blockIdx.x] = sum;
}

// An integer result is an index. Any other is a sum, to which `factor[0]` is added.
template <typename T>
__device__ void finish_reduction(const Arguments& a) {
    const bool is_index = T(0.5) == 0;
    const auto partial = [&](i64 index) { return ((const Partial*)a.input)[index]; };
    const Partial all = is_index ? reduce<true>(a.total, partial) : reduce<false>(a.total, partial);
    if (threadIdx.x == 0) *(T*)a.output = is_index ? T(all.index) : T(a.factor[0] + all.value);
}
