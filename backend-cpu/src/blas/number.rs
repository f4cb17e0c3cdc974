//! The arithmetic of BLAS's four types, on single elements and on SIMD registers.

use anyaccel_core::Float;
use num_complex::{Complex, Complex32, Complex64};
use pulp::Simd;
use std::ops::{Add, Mul, Neg};

pub(crate) trait Number:
    Float + Add<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    type Part: Number + PartialOrd + Into<f64>;
    type Register<S: Simd>: Copy;
    const ZERO: Self;
    const ONE: Self;
    const IS_COMPLEX: bool = Self::DTYPE.is_complex();

    fn parts(self) -> [Self::Part; 2];
    fn conj(self) -> Self;
    /// `|re| + |im|`.
    fn size(self) -> Self::Part;
    /// A product with a real factor, in which an infinite part does not spread to the other.
    fn times_part(self, factor: Self::Part) -> Self;
    /// Divides each element. Nothing is squared on the way.
    fn divide(elements: &mut [Self], divisor: Self);
    fn splat<S: Simd>(self, simd: S) -> Self::Register<S>;
    /// `a · b + c`, with `a` conjugated if that is asked for.
    fn multiply_add<S: Simd, const CONJUGATE: bool>(
        simd: S,
        a: Self::Register<S>,
        b: Self::Register<S>,
        c: Self::Register<S>,
    ) -> Self::Register<S>;
    fn total<S: Simd>(simd: S, register: Self::Register<S>) -> Self;

    #[inline(always)]
    fn conj_if(self, conjugate: bool) -> Self {
        if conjugate { self.conj() } else { self }
    }

    #[inline(always)]
    fn real(self) -> Self {
        Self::ONE.times_part(self.parts()[0])
    }

    /// `weight · self`, as BLAS means it: zero does not read, and a real weight stays real.
    #[inline(always)]
    fn weighed(self, weight: Self) -> Self {
        match weight.parts() {
            _ if weight == Self::ZERO => Self::ZERO,
            [re, im] if im == Self::Part::ZERO => self.times_part(re),
            _ => self * weight,
        }
    }
}

macro_rules! numbers {
    ($(
        $real:ty: $reals:ident $splat:ident $multiply_add:ident $total:ident,
        $complex:ty: $complexes:ident $splat_complex:ident $plain:ident $conjugated:ident $total_complex:ident;
    )*) => {$(
        impl Number for $real {
            type Part = Self;
            type Register<S: Simd> = S::$reals;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            #[inline(always)]
            fn parts(self) -> [Self; 2] {
                [self, 0.0]
            }
            #[inline(always)]
            fn conj(self) -> Self {
                self
            }
            #[inline(always)]
            fn size(self) -> Self {
                self.abs()
            }
            #[inline(always)]
            fn times_part(self, factor: Self) -> Self {
                self * factor
            }
            #[inline(always)]
            fn divide(elements: &mut [Self], divisor: Self) {
                for element in elements {
                    *element /= divisor;
                }
            }
            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$reals {
                simd.$splat(self)
            }
            #[inline(always)]
            fn multiply_add<S: Simd, const CONJUGATE: bool>(simd: S, a: S::$reals, b: S::$reals, c: S::$reals) -> S::$reals {
                simd.$multiply_add(a, b, c)
            }
            #[inline(always)]
            fn total<S: Simd>(simd: S, register: S::$reals) -> Self {
                simd.$total(register)
            }
        }

        impl Number for $complex {
            type Part = $real;
            type Register<S: Simd> = S::$complexes;
            const ZERO: Self = Complex::new(0.0, 0.0);
            const ONE: Self = Complex::new(1.0, 0.0);

            #[inline(always)]
            fn parts(self) -> [$real; 2] {
                [self.re, self.im]
            }
            #[inline(always)]
            fn conj(self) -> Self {
                Complex::conj(&self)
            }
            #[inline(always)]
            fn size(self) -> $real {
                self.re.abs() + self.im.abs()
            }
            #[inline(always)]
            fn times_part(self, factor: $real) -> Self {
                self * factor
            }
            #[inline(always)]
            fn divide(elements: &mut [Self], Complex { re, im }: Self) {
                // Smith's method.
                let (turn, scale) = if re.abs() >= im.abs() {
                    (Complex::new(1.0, -im / re), re + im * (im / re))
                } else {
                    (Complex::new(re / im, -1.0), im + re * (re / im))
                };
                for element in elements {
                    *element = *element * turn / scale;
                }
            }
            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$complexes {
                simd.$splat_complex(self)
            }
            #[inline(always)]
            fn multiply_add<S: Simd, const CONJUGATE: bool>(
                simd: S, a: S::$complexes, b: S::$complexes, c: S::$complexes,
            ) -> S::$complexes {
                if CONJUGATE { simd.$conjugated(a, b, c) } else { simd.$plain(a, b, c) }
            }
            #[inline(always)]
            fn total<S: Simd>(simd: S, register: S::$complexes) -> Self {
                simd.$total_complex(register)
            }
        }
    )*};
}

numbers! {
    f32: f32s splat_f32s mul_add_e_f32s reduce_sum_f32s,
    Complex32: c32s splat_c32s mul_add_e_c32s conj_mul_add_e_c32s reduce_sum_c32s;
    f64: f64s splat_f64s mul_add_e_f64s reduce_sum_f64s,
    Complex64: c64s splat_c64s mul_add_e_c64s conj_mul_add_e_c64s reduce_sum_c64s;
}
