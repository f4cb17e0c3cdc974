//! Routines on vectors. They report no errors: a length below 1 leaves nothing to do.

use crate::abi::export;
use crate::call::Call;
use anyaccel::__private::blas::modified_rotation;
use anyaccel::kernel::Number;
use anyaccel::num_complex::Complex64;
use anyaccel::{DType, Result};
use anyaccel_core::ops::blas::{self, Routine};
use anyaccel_core::ops::{self, Op};
use anyaccel_core::{Address, Layout, Operand};
use std::ffi::c_int;

/// Runs what `describe` makes of two vectors. Where an element would be used twice, as programs
/// written for the reference loops may want, they go one pair at a time.
#[inline]
unsafe fn pairwise(
    call: Call,
    n: isize,
    [(x, incx), (y, incy)]: [(Address, isize); 2],
    describe: impl Fn(&Operand, &Operand) -> Result<Op>,
) {
    let distance = x.as_ptr::<u8>().addr().abs_diff(y.as_ptr::<u8>().addr());
    let step = incx.unsigned_abs() * call.dtype.size();
    let is_shifted = incx == incy
        && distance > 0
        && distance < step.saturating_mul(n as usize)
        && distance.is_multiple_of(step);
    let (x, y) = (call.vector(x, n, incx), call.vector(y, n, incy));
    // SAFETY: the program keeps BLAS's promises.
    unsafe {
        if incy != 0 && !is_shifted && (incx != 0 || describe(&x, &y).is_ok()) {
            return call.run(&describe(&x, &y));
        }
        for index in 0..x.shape()[0] {
            call.run(&describe(&x.narrow(0, index..index + 1), &y.narrow(0, index..index + 1)));
        }
    }
}

unsafe fn swap(call: Call, n: isize, x: Address, incx: isize, y: Address, incy: isize) {
    // SAFETY: the program keeps BLAS's promises.
    unsafe { pairwise(call, n, [(x, incx), (y, incy)], |x, y| blas::mix(Routine::Swap, x, y)) }
}

unsafe fn copy(call: Call, n: isize, x: Address, incx: isize, y: Address, incy: isize) {
    let assign = |x: &Operand, y: &Operand| {
        let is_same =
            x.address() == y.address() && (x.strides() == y.strides() || x.shape() == [1]);
        if is_same { Ok(Op::Nothing) } else { ops::assign(x, y) }
    };
    // SAFETY: the program keeps BLAS's promises.
    unsafe { pairwise(call, n, [(x, incx), (y, incy)], assign) }
}

unsafe fn axpy(
    call: Call,
    n: isize,
    alpha: Complex64,
    x: Address,
    incx: isize,
    y: Address,
    incy: isize,
) {
    // SAFETY: the program keeps BLAS's promises.
    unsafe { pairwise(call, n, [(x, incx), (y, incy)], |x, y| blas::axpy(alpha, x, y)) }
}

unsafe fn rot(
    call: Call,
    n: isize,
    x: Address,
    incx: isize,
    y: Address,
    incy: isize,
    c: Complex64,
    s: Complex64,
) {
    // SAFETY: the program keeps BLAS's promises.
    unsafe {
        pairwise(call, n, [(x, incx), (y, incy)], |x, y| blas::mix(blas::rotation(c.re, s), x, y))
    }
}

unsafe fn rotm(
    call: Call,
    n: isize,
    x: Address,
    incx: isize,
    y: Address,
    incy: isize,
    parameters: Address,
) {
    // SAFETY: the program keeps BLAS's promises, and so passes five numbers.
    unsafe {
        let parameters = match call.dtype {
            DType::F32 => (*parameters.as_ptr::<[f32; 5]>()).map(f64::from),
            _ => *parameters.as_ptr(),
        };
        if parameters[0] != -2.0 {
            let routine = Routine::Rotate(modified_rotation(parameters).map(Complex64::from));
            pairwise(call, n, [(x, incx), (y, incy)], |x, y| blas::mix(routine, x, y));
        }
    }
}

unsafe fn scal(call: Call, n: isize, alpha: Complex64, x: Address, incx: isize) {
    if incx > 0 {
        // SAFETY: the program keeps BLAS's promises.
        unsafe { call.run(&Ok(ops::scale(&call.vector(x, n, incx), alpha))) }
    }
}

#[inline]
unsafe fn reduce<R: Number>(call: Call, routine: Routine, start: f32, vectors: &[&Operand]) -> R {
    let mut value = R::ZERO;
    let result = Operand::new(Address::new(&raw mut value), R::DTYPE, Layout::default());
    // SAFETY: the program keeps BLAS's promises, and the result is a local.
    unsafe { call.run(&blas::reduce(routine, start, vectors, &result)) };
    value
}

unsafe fn dot<R: Number>(
    call: Call,
    routine: Routine,
    n: isize,
    x: Address,
    incx: isize,
    y: Address,
    incy: isize,
) -> R {
    // SAFETY: the program keeps BLAS's promises.
    unsafe { reduce(call, routine, 0.0, &[&call.vector(x, n, incx), &call.vector(y, n, incy)]) }
}

unsafe fn sdsdot(
    call: Call,
    n: isize,
    start: Complex64,
    x: Address,
    incx: isize,
    y: Address,
    incy: isize,
) -> f32 {
    let vectors = [&call.vector(x, n, incx), &call.vector(y, n, incy)];
    // SAFETY: the program keeps BLAS's promises.
    unsafe { reduce(call, Routine::WideDot, start.re as f32, &vectors) }
}

unsafe fn nrm2<R: Number>(call: Call, n: isize, x: Address, incx: isize) -> R {
    // SAFETY: the program keeps BLAS's promises.
    unsafe { reduce(call, Routine::Nrm2, 0.0, &[&call.vector(x, n, incx)]) }
}

unsafe fn asum<R: Number>(call: Call, n: isize, x: Address, incx: isize) -> R {
    // SAFETY: the program keeps BLAS's promises.
    unsafe {
        reduce(call, Routine::Asum, 0.0, &[&call.vector(x, if incx > 0 { n } else { 0 }, incx)])
    }
}

/// It counts from 1, and gives 0 for no elements.
unsafe fn iamax(call: Call, n: isize, x: Address, incx: isize) -> c_int {
    if n < 1 || incx < 1 {
        return 0;
    }
    // SAFETY: the program keeps BLAS's promises.
    unsafe { reduce::<i64>(call, Routine::Iamax, 0.0, &[&call.vector(x, n, incx)]) as c_int + 1 }
}

export! {
    vectors swap() for [f32 sswap, f64 dswap, C32 cswap, C64 zswap]
        (n: c_int, x: Address, incx: c_int, y: Address, incy: c_int);
    vectors copy() for [f32 scopy, f64 dcopy, C32 ccopy, C64 zcopy]
        (n: c_int, x: Address, incx: c_int, y: Address, incy: c_int);
    vectors axpy() for [f32 saxpy, f64 daxpy, C32 caxpy, C64 zaxpy]
        (n: c_int, alpha: T, x: Address, incx: c_int, y: Address, incy: c_int);
    vectors rot() for [f32 srot, f64 drot, C32 csrot, C64 zdrot]
        (n: c_int, x: Address, incx: c_int, y: Address, incy: c_int, c: Part<T>, s: Part<T>);
    vectors rotm() for [f32 srotm, f64 drotm]
        (n: c_int, x: Address, incx: c_int, y: Address, incy: c_int, parameters: Address);
    vectors scal() for [f32 sscal, f64 dscal, C32 cscal, C64 zscal] (n: c_int, alpha: T, x: Address, incx: c_int);
    vectors scal() for [C32 csscal, C64 zdscal] (n: c_int, alpha: Part<T>, x: Address, incx: c_int);
    real dot(Routine::Dot) for [f32 sdot, f64 ddot]
        (n: c_int, x: Address, incx: c_int, y: Address, incy: c_int) -> T;
    complex dot(Routine::Dot) for [C32 cdotu, C64 zdotu]
        (n: c_int, x: Address, incx: c_int, y: Address, incy: c_int) -> T;
    complex dot(Routine::ConjugateDot) for [C32 cdotc, C64 zdotc]
        (n: c_int, x: Address, incx: c_int, y: Address, incy: c_int) -> T;
    real dot(Routine::WideDot) for [f32 dsdot]
        (n: c_int, x: Address, incx: c_int, y: Address, incy: c_int) -> f64;
    real sdsdot() for [f32 sdsdot] (n: c_int, start: T, x: Address, incx: c_int, y: Address, incy: c_int) -> T;
    real nrm2() for [f32 snrm2, f64 dnrm2, C32 scnrm2, C64 dznrm2] (n: c_int, x: Address, incx: c_int) -> Part<T>;
    real asum() for [f32 sasum, f64 dasum, C32 scasum, C64 dzasum] (n: c_int, x: Address, incx: c_int) -> Part<T>;
    index iamax() for [f32 isamax, f64 idamax, C32 icamax, C64 izamax] (n: c_int, x: Address, incx: c_int) -> c_int;
}
