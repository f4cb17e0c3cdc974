// Accesses that the compiler cannot branch round, which would make it wait for one load after another.

__device__ inline float load_if(bool is_wanted, const float* at) {
    float x = 0;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.f32 %0, [%1]; }" : "+f"(x) : "l"(at), "r"(unsigned(is_wanted)));
    return x;
}

__device__ inline void store_if(bool is_wanted, float* at, float x) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.f32 [%1], %0; }" ::"f"(x), "l"(at), "r"(unsigned(is_wanted)));
}
