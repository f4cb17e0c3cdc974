//! Routines on single numbers, which never leave the calling thread.

use anyaccel::__private::blas::{givens, modified_givens};
use anyaccel::Field;
use anyaccel::kernel::{Cast, RealFloat};
use anyaccel::num_complex::{Complex, Complex32, Complex64};
use std::ffi::c_int;

unsafe fn rotg<T: Field>(a: *mut T, b: *mut T, c: *mut T::Part, s: *mut T) {
    // SAFETY: the program passes four numbers. A complex `b` is an input, and may be constant.
    unsafe {
        let made = givens((*a).cast(), (*b).cast(), T::DTYPE.is_complex());
        (*a, *c, *s) = (made.0.cast(), made.2.cast(), made.3.cast());
        if !T::DTYPE.is_complex() {
            *b = made.1.cast();
        }
    }
}

unsafe fn rotmg<T: RealFloat>(state: [*mut T; 3], y1: T, parameters: *mut T) {
    // SAFETY: the program passes three numbers, and room for five.
    unsafe {
        let (changed, made) = modified_givens(state.map(|number| (*number).cast()), y1.cast());
        state.into_iter().zip(changed).for_each(|(number, value)| *number = value.cast());
        // The elements that the flag implies are left as they were.
        let written: &[usize] = match made[0] {
            -1.0 => &[0, 1, 2, 3, 4],
            0.0 => &[0, 2, 3],
            1.0 => &[0, 1, 4],
            _ => &[0],
        };
        written.iter().for_each(|&index| *parameters.add(index) = made[index].cast());
    }
}

macro_rules! symbols {
    ($([$($name:ident)+] $arguments:tt $(-> $result:ty)? = $body:expr;)*) => {
        $(symbols!(@each [$($name)+] $arguments [$($result)?] $body);)*
    };
    (@each [$($name:ident)+] $arguments:tt $result:tt $body:expr) => {
        $(symbols!(@one $name $arguments $result $body);)+
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) [$($result:ty)?] $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: the program passes what the routine's interface says.
            unsafe { $body }
        }
    };
}

unsafe fn cabs1<T: RealFloat>(z: *const Complex<T>) -> T {
    // SAFETY: the program passes a number.
    unsafe { (*z).re.norm() + (*z).im.norm() }
}

symbols! {
    [srotg_ cblas_srotg] (a: *mut f32, b: *mut f32, c: *mut f32, s: *mut f32) = rotg(a, b, c, s);
    [drotg_ cblas_drotg] (a: *mut f64, b: *mut f64, c: *mut f64, s: *mut f64) = rotg(a, b, c, s);
    [crotg_ cblas_crotg] (a: *mut Complex32, b: *mut Complex32, c: *mut f32, s: *mut Complex32) = rotg(a, b, c, s);
    [zrotg_ cblas_zrotg] (a: *mut Complex64, b: *mut Complex64, c: *mut f64, s: *mut Complex64) = rotg(a, b, c, s);
    [srotmg_] (d1: *mut f32, d2: *mut f32, x1: *mut f32, y1: *const f32, h: *mut f32) = rotmg([d1, d2, x1], *y1, h);
    [drotmg_] (d1: *mut f64, d2: *mut f64, x1: *mut f64, y1: *const f64, h: *mut f64) = rotmg([d1, d2, x1], *y1, h);
    [cblas_srotmg] (d1: *mut f32, d2: *mut f32, x1: *mut f32, y1: f32, h: *mut f32) = rotmg([d1, d2, x1], y1, h);
    [cblas_drotmg] (d1: *mut f64, d2: *mut f64, x1: *mut f64, y1: f64, h: *mut f64) = rotmg([d1, d2, x1], y1, h);
    [scabs1_ cblas_scabs1] (z: *const Complex32) -> f32 = cabs1(z);
    [dcabs1_ cblas_dcabs1] (z: *const Complex64) -> f64 = cabs1(z);
    [scabs1sub_] (z: *const Complex32, size: *mut f32) = *size = cabs1(z);
    [dcabs1sub_] (z: *const Complex64, size: *mut f64) = *size = cabs1(z);
    [lsame_] (a: *const u8, b: *const u8) -> c_int = (*a).eq_ignore_ascii_case(&*b).into();
}
