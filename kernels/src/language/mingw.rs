//! Replaces MinGW's `fma` and `fmaf`, which round twice.
//!
//! A kernel's `mul_add` calls them wherever it is not inlined into our AVX2 loop, as in a debug build.
//! Only the symbols can mend that, since the kernel calls Rust's own method.

// SAFETY: the name and the signature are C's, and the linker then leaves MinGW's copy out.
#[unsafe(no_mangle)]
extern "C" fn fma(x: f64, factor: f64, addend: f64) -> f64 {
    libm::fma(x, factor, addend)
}

// SAFETY: the name and the signature are C's, and the linker then leaves MinGW's copy out.
#[unsafe(no_mangle)]
extern "C" fn fmaf(x: f32, factor: f32, addend: f32) -> f32 {
    libm::fmaf(x, factor, addend)
}
