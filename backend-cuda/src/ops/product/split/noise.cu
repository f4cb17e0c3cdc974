// Factors for timing a GPU, which draws less power on zeros than on real data. There is a block for each line of A.
extern "C" __global__ void fill_with_noise(const Job job) {
    for (int term = threadIdx.x; term < job.terms; term += blockDim.x) {
        const u32 mixed = (blockIdx.x * job.terms + term) * 0x9e3779b9u;
        const_cast<float*>(job.a.data)[blockIdx.x * job.a.line_stride + term] = int((mixed ^ mixed >> 15) * 0x85ebca6bu) * 0x1p-31f;
    }
}
