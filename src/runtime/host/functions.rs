//! The default runtime's host functions, as free functions.

pub use super::fft::{fftfreq, rfftfreq};

use crate::{
    ConvolveOptions, Device, Element, FftOptions, Field, Float, Form, MatmulDim, Real, Result,
    Runtime,
};
use ndarray::{Array, ArrayRef, Dimension};
use num_complex::Complex;

macro_rules! on_the_default_runtime {
    ($($summary:literal fn $name:ident[$($generics:tt)*]($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        #[doc = concat!($summary, "\n\nThis is [`Runtime::", stringify!($name), "`] on the [default runtime](Runtime::global).")]
        pub fn $name<$($generics)*>($($argument: $type),*) -> Result<$output> {
            Runtime::global()?.$name($($argument),*)
        }
    )*};
}

on_the_default_runtime! {
    "Runs a computation on the best device, and again on the CPU if that fails."
    fn with_fallback[R](computation: impl FnMut(&Device) -> Result<R>) -> R;

    "The matrix product, with batches and vectors as in NumPy."
    fn matmul[T: Float, A: MatmulDim<B>, B: Dimension](a: &ArrayRef<T, A>, b: &ArrayRef<T, B>)
        -> Array<T, <A as MatmulDim<B>>::Output>;
    "The matrix product, into a given output."
    fn matmul_into[T: Float, A: Dimension, B: Dimension, C: Dimension](
        a: &ArrayRef<T, A>, b: &ArrayRef<T, B>, output: &mut ArrayRef<T, C>) -> ();
    "`c = alpha · a · b + beta · c`."
    fn gemm[T: Float, A: Dimension, B: Dimension, C: Dimension](
        alpha: T, a: &ArrayRef<T, A>, a_form: Form, b: &ArrayRef<T, B>, b_form: Form, beta: T,
        c: &mut ArrayRef<T, C>) -> ();

    "The `x` for which `a · x = b`."
    fn solve[T: Field, A: Dimension, B: Dimension](a: &ArrayRef<T, A>, b: &ArrayRef<T, B>) -> Array<T, B>;

    "The full convolution with a filter along the last axis."
    fn convolve[T: Field, D: Dimension](signal: &ArrayRef<T, D>, filter: &ArrayRef<T, D>) -> Array<T, D>;
    "The convolution with a filter over any axes, in any mode."
    fn convolve_with[T: Field, D: Dimension](
        signal: &ArrayRef<T, D>, filter: &ArrayRef<T, D>, options: &ConvolveOptions) -> Array<T, D>;
    "The convolution with a filter, into a given output."
    fn convolve_into[T: Field, D: Dimension](
        signal: &ArrayRef<T, D>, filter: &ArrayRef<T, D>, output: &mut ArrayRef<T, D>, options: &ConvolveOptions) -> ();

    "The Fourier transform along the last axis."
    fn fft[T: Real, D: Dimension](input: &ArrayRef<Complex<T>, D>) -> Array<Complex<T>, D>;
    "The Fourier transform over any axes."
    fn fft_with[T: Real, D: Dimension](input: &ArrayRef<Complex<T>, D>, options: &FftOptions)
        -> Array<Complex<T>, D>;
    "The Fourier transform, into a given output."
    fn fft_into[T: Real, D: Dimension](
        input: &ArrayRef<Complex<T>, D>, output: &mut ArrayRef<Complex<T>, D>, options: &FftOptions) -> ();
    "The Fourier transform, replacing the input."
    fn fft_in_place[T: Real, D: Dimension](data: &mut ArrayRef<Complex<T>, D>, options: &FftOptions) -> ();

    "The inverse Fourier transform along the last axis."
    fn ifft[T: Real, D: Dimension](input: &ArrayRef<Complex<T>, D>) -> Array<Complex<T>, D>;
    "The inverse Fourier transform over any axes."
    fn ifft_with[T: Real, D: Dimension](input: &ArrayRef<Complex<T>, D>, options: &FftOptions)
        -> Array<Complex<T>, D>;
    "The inverse Fourier transform, into a given output."
    fn ifft_into[T: Real, D: Dimension](
        input: &ArrayRef<Complex<T>, D>, output: &mut ArrayRef<Complex<T>, D>, options: &FftOptions) -> ();
    "The inverse Fourier transform, replacing the input."
    fn ifft_in_place[T: Real, D: Dimension](data: &mut ArrayRef<Complex<T>, D>, options: &FftOptions) -> ();

    "The spectrum of a real signal along the last axis."
    fn rfft[T: Real, D: Dimension](signal: &ArrayRef<T, D>) -> Array<Complex<T>, D>;
    "The spectrum of a real signal over any axes."
    fn rfft_with[T: Real, D: Dimension](signal: &ArrayRef<T, D>, options: &FftOptions) -> Array<Complex<T>, D>;
    "The spectrum of a real signal, into a given output."
    fn rfft_into[T: Real, D: Dimension](
        signal: &ArrayRef<T, D>, output: &mut ArrayRef<Complex<T>, D>, options: &FftOptions) -> ();

    "The real signal of `len` samples that has these bins along the last axis."
    fn irfft[T: Real, D: Dimension](bins: &ArrayRef<Complex<T>, D>, len: usize) -> Array<T, D>;
    "The real signal that has these bins over any axes."
    fn irfft_with[T: Real, D: Dimension](bins: &ArrayRef<Complex<T>, D>, len: usize, options: &FftOptions)
        -> Array<T, D>;
    "The real signal that has these bins, into a given output."
    fn irfft_into[T: Real, D: Dimension](
        bins: &ArrayRef<Complex<T>, D>, output: &mut ArrayRef<T, D>, options: &FftOptions) -> ();

    "Moves the zero frequency to the middle of every axis."
    fn fftshift[T: Element, D: Dimension](input: &ArrayRef<T, D>) -> Array<T, D>;
    "Moves the zero frequency to the middle of some axes."
    fn fftshift_with[T: Element, D: Dimension](input: &ArrayRef<T, D>, options: &FftOptions) -> Array<T, D>;
    "Moves the zero frequency back to the start of every axis."
    fn ifftshift[T: Element, D: Dimension](input: &ArrayRef<T, D>) -> Array<T, D>;
    "Moves the zero frequency back to the start of some axes."
    fn ifftshift_with[T: Element, D: Dimension](input: &ArrayRef<T, D>, options: &FftOptions) -> Array<T, D>;
}
