//! How Fortran and C pass each kind of argument, and the macros that export a routine to both.
//!
//! Fortran also passes the length of each character argument, at the end. Those are not declared,
//! which every platform's calling convention allows.

use anyaccel::blas::{Diagonal, Side, Triangle};
use anyaccel::num_complex::{Complex, Complex64};
use anyaccel::{Float, Form, Real};
use anyaccel_core::Address;
use std::ffi::{c_int, c_void};

pub(crate) use anyaccel::num_complex::{Complex32 as C32, Complex64 as C64};

pub(crate) type Part<T> = <T as anyaccel::kernel::Analytic>::Part;

pub(crate) trait Argument {
    type Fortran;
    type C;
    /// What the routine gets.
    type Value;
    unsafe fn from_fortran(passed: Self::Fortran) -> Self::Value;
    unsafe fn from_c(passed: Self::C) -> Self::Value;
}

macro_rules! arguments {
    ($(
        impl[$($generics:tt)*] $kind:ty => $value:ty,
        |$by_fortran:ident: $fortran:ty| $from_fortran:expr, |$by_c:ident: $c:ty| $from_c:expr;
    )*) => {$(
        #[allow(unused_unsafe)]
        impl<$($generics)*> Argument for $kind {
            type Fortran = $fortran;
            type C = $c;
            type Value = $value;

            #[inline(always)]
            unsafe fn from_fortran($by_fortran: $fortran) -> $value {
                // SAFETY: the program passes what the routine's interface says.
                unsafe { $from_fortran }
            }

            #[inline(always)]
            unsafe fn from_c($by_c: $c) -> $value {
                // SAFETY: as for Fortran.
                unsafe { $from_c }
            }
        }
    )*};
}

/// Fortran's choice by its letter, in either case.
fn by_letter<T: Copy, const N: usize>(letter: u8, letters: &[u8; N], choices: [T; N]) -> Option<T> {
    letters.iter().position(|known| known.eq_ignore_ascii_case(&letter)).map(|index| choices[index])
}

/// C's choice by its number, which counts up from `first`.
fn by_number<T: Copy, const N: usize>(number: c_int, first: c_int, choices: [T; N]) -> Option<T> {
    choices.get(usize::try_from(number.checked_sub(first)?).ok()?).copied()
}

const FORMS: [Form; 3] = [Form::Plain, Form::Transposed, Form::Adjoint];
const TRIANGLES: [Triangle; 2] = [Triangle::Upper, Triangle::Lower];
const DIAGONALS: [Diagonal; 2] = [Diagonal::Stored, Diagonal::Unit];
const SIDES: [Side; 2] = [Side::Left, Side::Right];

arguments! {
    impl[] c_int => isize, |n: *const c_int| *n as isize, |n: c_int| n as isize;
    impl[] Address => Address, |x: *mut c_void| Address::new(x), |x: *mut c_void| Address::new(x);
    impl[] f32 => Complex64, |x: *const f32| (*x).widen(), |x: f32| x.widen();
    impl[] f64 => Complex64, |x: *const f64| (*x).widen(), |x: f64| x.widen();
    impl[T: Real] Complex<T> => Complex64, |z: *const Self| (*z).widen(), |z: *const Self| (*z).widen();
    impl[] Form => Option<Self>, |x: *const u8| by_letter(*x, b"NTC", FORMS), |x: c_int| by_number(x, 111, FORMS);
    impl[] Triangle => Option<Self>, |x: *const u8| by_letter(*x, b"UL", TRIANGLES), |x: c_int| by_number(x, 121, TRIANGLES);
    impl[] Diagonal => Option<Self>, |x: *const u8| by_letter(*x, b"NU", DIAGONALS), |x: c_int| by_number(x, 131, DIAGONALS);
    impl[] Side => Option<Self>, |x: *const u8| by_letter(*x, b"LR", SIDES), |x: c_int| by_number(x, 141, SIDES);
}

/// Exports `function(call, fixed.., arguments..)` under each name, with `T` as that name's type.
///
/// `matrices` routines have a layout in C. `vectors` routines have none, and a `real`, `complex` or
/// `index` routine returns a result as BLAS does for that kind.
macro_rules! export {
    ($($kind:ident $function:ident $fixed:tt for [$($type:ident $name:ident),*] $arguments:tt $(-> $result:ty)?;)*) => {
        $(export!(@each $kind $function $fixed [$($type $name),*] $arguments [$($result)?]);)*
    };
    (@each $kind:ident $function:ident $fixed:tt [$($type:ident $name:ident),*] $arguments:tt $result:tt) => {$(
        #[allow(unused_imports, dead_code)]
        const _: () = {
            use $crate::abi::{Argument, C32, C64, Part};
            use $crate::call::{Call, Interface};
            type T = $type;
            const fn call(interface: Interface) -> Call {
                Call { name: stringify!($name), dtype: <T as anyaccel::Element>::DTYPE, interface }
            }
            export!(@one $kind $function $fixed $name $arguments $result);
        };
    )*};
    (@one $kind:ident $function:ident ($($fixed:expr),*) $name:ident ($($argument:ident: $passed:ty),*) [$($result:ty)?]) => {
        #[unsafe(export_name = concat!(stringify!($name), "_"))]
        unsafe extern "C" fn fortran($($argument: <$passed as Argument>::Fortran),*) $(-> $result)? {
            // SAFETY: the program keeps BLAS's promises.
            unsafe { $function(call(Interface::Fortran), $($fixed,)* $(<$passed>::from_fortran($argument)),*) }
        }

        unsafe fn from_c(call: Call, $($argument: <$passed as Argument>::C),*) $(-> $result)? {
            // SAFETY: the program keeps BLAS's promises.
            unsafe { $function(call, $($fixed,)* $(<$passed>::from_c($argument)),*) }
        }

        export!(@c $kind $name ($($argument: $passed),*) $($result)?);
    };
    (@c matrices $name:ident ($($argument:ident: $passed:ty),*)) => {
        #[unsafe(export_name = concat!("cblas_", stringify!($name)))]
        unsafe extern "C" fn c(layout: std::ffi::c_int, $($argument: <$passed as Argument>::C),*) {
            let interface = if layout == 101 { Interface::RowMajor } else { Interface::ColumnMajor };
            if call(interface).accepts(&[(0, matches!(layout, 101 | 102))]) {
                // SAFETY: the program keeps BLAS's promises.
                unsafe { from_c(call(interface), $($argument),*) }
            }
        }
    };
    (@c vectors $name:ident ($($argument:ident: $passed:ty),*)) => {
        #[unsafe(export_name = concat!("cblas_", stringify!($name)))]
        unsafe extern "C" fn c($($argument: <$passed as Argument>::C),*) {
            // SAFETY: the program keeps BLAS's promises.
            unsafe { from_c(call(Interface::ColumnMajor), $($argument),*) }
        }
    };
    (@c $kind:ident $name:ident ($($argument:ident: $passed:ty),*) $result:ty) => {
        // The reference library exports these wrappers too.
        #[unsafe(export_name = concat!(stringify!($name), "sub_"))]
        unsafe extern "C" fn sub($($argument: <$passed as Argument>::Fortran,)* result: *mut $result) {
            // SAFETY: the program keeps BLAS's promises.
            unsafe { *result = fortran($($argument),*) }
        }
        export!(@returns $kind $name ($($argument: $passed),*) $result);
    };
    (@returns real $name:ident ($($argument:ident: $passed:ty),*) $result:ty) => {
        #[unsafe(export_name = concat!("cblas_", stringify!($name)))]
        unsafe extern "C" fn c($($argument: <$passed as Argument>::C),*) -> $result {
            // SAFETY: the program keeps BLAS's promises.
            unsafe { from_c(call(Interface::ColumnMajor), $($argument),*) }
        }
    };
    (@returns complex $name:ident ($($argument:ident: $passed:ty),*) $result:ty) => {
        #[unsafe(export_name = concat!("cblas_", stringify!($name), "_sub"))]
        unsafe extern "C" fn c($($argument: <$passed as Argument>::C,)* result: *mut $result) {
            // SAFETY: the program keeps BLAS's promises.
            unsafe { *result = from_c(call(Interface::ColumnMajor), $($argument),*) }
        }
    };
    (@returns index $name:ident ($($argument:ident: $passed:ty),*) $result:ty) => {
        #[unsafe(export_name = concat!("cblas_", stringify!($name)))]
        unsafe extern "C" fn c($($argument: <$passed as Argument>::C),*) -> usize {
            // SAFETY: the program keeps BLAS's promises.
            (unsafe { from_c(call(Interface::ColumnMajor), $($argument),*) } as usize).saturating_sub(1)
        }
    };
}
pub(crate) use export;
