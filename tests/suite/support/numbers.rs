//! Random numbers, and each element type's accuracy.

use anyaccel::Float;
use anyaccel::half::{bf16, f16};
use anyaccel::ndarray::ArrayD;
use anyaccel::num_complex::{Complex32, Complex64};

/// A 64-bit linear congruential generator, of which only the high bits are used.
pub struct Random(pub u64);

impl Random {
    /// Uniform on [0, 1).
    pub fn unit(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.unit() * bound as f64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn shuffled(&mut self, len: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..len).collect();
        (1..len).for_each(|i| order.swap(i, self.below(i + 1)));
        order
    }

    /// Each part is uniform on [-1, 1).
    pub fn number<T: Number>(&mut self) -> T {
        T::nearest(Complex64::new(2.0 * self.unit() - 1.0, 2.0 * self.unit() - 1.0))
    }

    pub fn array<T: Number>(&mut self, shape: &[usize]) -> ArrayD<T> {
        ArrayD::from_shape_simple_fn(shape, || self.number())
    }
}

pub trait Number: Float {
    /// The spacing of the type's numbers at 1, and that of the type it accumulates in.
    const EPSILON: f64;
    const SUM_EPSILON: f64;
    /// The smallest normal number.
    const TINY: f64;
    fn nearest(value: Complex64) -> Self;
    fn exact(self) -> Complex64;

    fn of(value: f64) -> Self {
        Self::nearest(value.into())
    }
}

macro_rules! numbers {
    ($($type:ty: $part:ty, $sum:ty, $nearest:expr, $exact:expr;)*) => {$(
        impl Number for $type {
            const EPSILON: f64 = 1.0 / (1u64 << (<$part>::MANTISSA_DIGITS - 1)) as f64;
            const SUM_EPSILON: f64 = <$sum>::EPSILON as f64;
            const TINY: f64 = if <$part>::MIN_EXP > -20 { 6.103515625e-5 } else { <$sum>::MIN_POSITIVE as f64 };
            fn nearest(value: Complex64) -> Self {
                ($nearest as fn(Complex64) -> Self)(value)
            }
            fn exact(self) -> Complex64 {
                ($exact as fn(Self) -> Complex64)(self)
            }
        }
    )*};
}

numbers! {
    f32: f32, f32, |z| z.re as f32, |x| f64::from(x).into();
    f64: f64, f64, |z| z.re, |x| x.into();
    f16: f16, f32, |z| f16::from_f64(z.re), |x| x.to_f64().into();
    bf16: bf16, f32, |z| bf16::from_f64(z.re), |x| x.to_f64().into();
    Complex32: f32, f32, |z| Complex32::new(z.re as f32, z.im as f32), |z| Complex64::new(z.re.into(), z.im.into());
    Complex64: f64, f64, |z| z, |z| z;
}

/// Calls a generic function once for each type that products take.
macro_rules! for_each_float {
    ($function:ident $arguments:tt) => {{
        $function::<f32> $arguments;
        $function::<f64> $arguments;
        $function::<anyaccel::num_complex::Complex32> $arguments;
        $function::<anyaccel::num_complex::Complex64> $arguments;
        $function::<anyaccel::half::f16> $arguments;
        $function::<anyaccel::half::bf16> $arguments;
    }};
}
pub(crate) use for_each_float;

/// Calls a generic function once for each type of linear algebra.
macro_rules! for_each_field {
    ($function:ident $arguments:tt) => {{
        $function::<f32> $arguments;
        $function::<f64> $arguments;
        $function::<anyaccel::num_complex::Complex32> $arguments;
        $function::<anyaccel::num_complex::Complex64> $arguments;
    }};
}
pub(crate) use for_each_field;
