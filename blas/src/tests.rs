//! What Netlib's testers never call, through the exported symbols.

use anyaccel::num_complex::{Complex32, Complex64};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::c_int;

unsafe extern "C" {
    fn crotg_(a: &mut Complex32, b: &Complex32, c: &mut f32, s: &mut Complex32);
    fn cblas_zrotg(a: &mut Complex64, b: &Complex64, c: &mut f64, s: &mut Complex64);
    fn csrot_(
        n: &c_int,
        x: *mut Complex32,
        incx: &c_int,
        y: *mut Complex32,
        incy: &c_int,
        c: &f32,
        s: &f32,
    );
    fn cblas_zdrot(
        n: c_int,
        x: *mut Complex64,
        incx: c_int,
        y: *mut Complex64,
        incy: c_int,
        c: f64,
        s: f64,
    );
    fn cblas_srotm(
        n: c_int,
        x: *mut f32,
        incx: c_int,
        y: *mut f32,
        incy: c_int,
        parameters: &[f32; 5],
    );
    fn cblas_drotm(
        n: c_int,
        x: *mut f64,
        incx: c_int,
        y: *mut f64,
        incy: c_int,
        parameters: &[f64; 5],
    );
    fn cblas_srotmg(d1: &mut f32, d2: &mut f32, x1: &mut f32, y1: f32, parameters: &mut [f32; 5]);
    fn cblas_drotmg(d1: &mut f64, d2: &mut f64, x1: &mut f64, y1: f64, parameters: &mut [f64; 5]);
    fn cblas_dsdot(n: c_int, x: *const f32, incx: c_int, y: *const f32, incy: c_int) -> f64;
    fn cblas_sdsdot(
        n: c_int,
        start: f32,
        x: *const f32,
        incx: c_int,
        y: *const f32,
        incy: c_int,
    ) -> f32;
    fn cblas_ddot(n: c_int, x: *const f64, incx: c_int, y: *const f64, incy: c_int) -> f64;
    fn cblas_daxpy(n: c_int, alpha: f64, x: *const f64, incx: c_int, y: *mut f64, incy: c_int);
    fn cblas_dcopy(n: c_int, x: *const f64, incx: c_int, y: *mut f64, incy: c_int);
    fn cblas_dgemm(
        layout: c_int,
        a_form: c_int,
        b_form: c_int,
        m: c_int,
        n: c_int,
        k: c_int,
        alpha: f64,
        a: *const f64,
        lda: c_int,
        b: *const f64,
        ldb: c_int,
        beta: f64,
        c: *mut f64,
        ldc: c_int,
    );
    fn cblas_dtrsm(
        layout: c_int,
        side: c_int,
        triangle: c_int,
        form: c_int,
        diagonal: c_int,
        m: c_int,
        n: c_int,
        alpha: f64,
        a: *const f64,
        lda: c_int,
        b: *mut f64,
        ldb: c_int,
    );
    fn cblas_dgemmtr(
        layout: c_int,
        triangle: c_int,
        a_form: c_int,
        b_form: c_int,
        n: c_int,
        k: c_int,
        alpha: f64,
        a: *const f64,
        lda: c_int,
        b: *const f64,
        ldb: c_int,
        beta: f64,
        c: *mut f64,
        ldc: c_int,
    );
}

const ROW_MAJOR: c_int = 101;
const PLAIN: c_int = 111;
const UPPER: c_int = 121;
const UNIT: c_int = 132;
const LEFT: c_int = 141;

#[test]
fn complex_rotations_are_made() {
    let (mut a, b) = (Complex64::new(0.0, 3.0), Complex64::new(4.0, 0.0));
    let (mut c, mut s) = (0.0, Complex64::ZERO);
    // SAFETY: the arguments are references.
    unsafe { cblas_zrotg(&mut a, &b, &mut c, &mut s) };
    assert_eq!((a, c, s), (Complex64::new(0.0, 5.0), 0.6, Complex64::new(0.0, 0.8)));

    let (mut a, b) = (Complex32::ZERO, Complex32::new(3e30, -4e30));
    let (mut c, mut s) = (1.0, Complex32::ZERO);
    // SAFETY: the arguments are references.
    unsafe { crotg_(&mut a, &b, &mut c, &mut s) };
    assert!(
        c == 0.0 && (a / 5e30 - 1.0).norm() < 1e-6 && (s - Complex32::new(0.6, 0.8)).norm() < 1e-6
    );
}

#[test]
fn real_rotations_turn_complex_vectors() {
    let (mut x, mut y) =
        ([1.0, 2.0].map(|re| Complex32::new(re, 1.0)), [10.0, 20.0].map(Complex32::from));
    // SAFETY: each vector has two elements.
    unsafe { csrot_(&2, x.as_mut_ptr(), &1, y.as_mut_ptr(), &-1, &2.0, &3.0) };
    assert_eq!(x, [62.0, 34.0].map(|re| Complex32::new(re, 2.0)));
    assert_eq!(y, [14.0, 37.0].map(|re| Complex32::new(re, -3.0)));

    let (mut x, mut y) = ([Complex64::I, 7.0.into(), Complex64::ONE], [Complex64::ONE; 2]);
    // SAFETY: each vector has two elements at its step.
    unsafe { cblas_zdrot(2, x.as_mut_ptr(), 2, y.as_mut_ptr(), 1, 0.0, 1.0) };
    assert_eq!((x, y), ([1.0, 7.0, 1.0].map(Complex64::from), [-Complex64::I, -Complex64::ONE]));
}

#[test]
fn modified_rotations_use_only_what_the_flag_names() {
    let nan = f32::NAN;
    let cases = [
        ([-2.0, nan, nan, nan, nan], [1.0, 10.0]),
        ([-1.0, 2.0, 3.0, 4.0, 5.0], [42.0, 53.0]),
        ([0.0, nan, 3.0, 4.0, nan], [41.0, 13.0]),
        ([1.0, 2.0, nan, nan, 5.0], [12.0, 49.0]),
    ];
    for (parameters, expected) in cases {
        let ([mut x, mut y], [mut u, mut v]) = ([1.0, 10.0], [1.0, 10.0]);
        // SAFETY: each vector has one element.
        unsafe {
            cblas_srotm(1, &mut x, 1, &mut y, 1, &parameters);
            cblas_drotm(1, &mut u, 1, &mut v, 1, &parameters.map(f64::from));
        }
        assert_eq!(([x, y], [u, v]), (expected, expected.map(f64::from)));
    }
}

#[test]
fn modified_rotations_are_made() {
    let ([mut d1, mut d2, mut x1], mut parameters) = ([5.0, 5.0, 2.0], [9.0; 5]);
    // SAFETY: the arguments are references.
    unsafe { cblas_drotmg(&mut d1, &mut d2, &mut x1, 1.0, &mut parameters) };
    assert_eq!(([d1, d2, x1], parameters), ([4.0, 4.0, 2.5], [0.0, 9.0, -0.5, 0.5, 9.0]));

    let ([mut d1, mut d2, mut x1], mut parameters) = ([5.0, 5.0, 1.0], [9.0; 5]);
    // SAFETY: the arguments are references.
    unsafe { cblas_srotmg(&mut d1, &mut d2, &mut x1, 2.0, &mut parameters) };
    assert_eq!(([d1, d2, x1], parameters), ([4.0, 4.0, 2.5], [1.0, 0.5, 9.0, 9.0, 0.5]));
}

#[test]
fn wide_dots_sum_in_double_precision() {
    let (x, y) = ([1e8f32, 1.0, -1e8], [1.0f32, 9.0, 2.0, 9.0, 1.0]);
    // SAFETY: each vector has three elements at its step.
    unsafe {
        assert_eq!(cblas_dsdot(3, x.as_ptr(), 1, y.as_ptr(), -2), 2.0);
        assert_eq!(cblas_sdsdot(3, 0.5, x.as_ptr(), 1, y.as_ptr(), 2), 2.5);
        assert_eq!(cblas_sdsdot(-1, 0.5, x.as_ptr(), 1, y.as_ptr(), 2), 0.5);
    }
}

#[test]
fn steps_of_zero_and_shifted_vectors_act_as_in_the_reference_loops() {
    let (mut x, mut total) = ([1.0, 2.0, 3.0, 4.0], 10.0);
    let first = x.as_mut_ptr();
    // SAFETY: every element that is named lies in `x`, or is `total`.
    unsafe {
        cblas_daxpy(4, 1.0, first, 1, &mut total, 0);
        cblas_daxpy(3, 1.0, first, 1, first.add(1), 1);
        assert_eq!((total, *first.cast::<[f64; 4]>()), (20.0, [1.0, 3.0, 6.0, 10.0]));
        cblas_dcopy(3, first.add(1), 1, first, 1);
        cblas_dcopy(2, &total, 0, first.add(2), 1);
    }
    assert_eq!(x, [3.0, 6.0, 20.0, 20.0]);
}

#[test]
fn gemmtr_writes_one_triangle() {
    let (a, mut c) = ([1.0, 2.0, 3.0, 4.0], [-1.0; 4]);
    // SAFETY: all three are 2 × 2.
    unsafe {
        cblas_dgemmtr(
            ROW_MAJOR,
            UPPER,
            PLAIN,
            PLAIN,
            2,
            2,
            1.0,
            a.as_ptr(),
            2,
            a.as_ptr(),
            2,
            0.0,
            c.as_mut_ptr(),
            2,
        )
    };
    assert_eq!(c, [7.0, 10.0, -1.0, 22.0]);
}

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every request goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: `System` needs what `GlobalAlloc`'s caller already guarantees of the layout and the memory.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: `System` needs what `GlobalAlloc`'s caller already guarantees of the layout and the memory.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn small_calls_allocate_nothing() {
    if std::env::var_os("ACCEL").is_some_and(|selection| selection != "cpu") {
        return eprintln!("SKIPPED, for ACCEL may send small calls to a GPU");
    }
    let (a, mut c) = ([0.5; 256], [0.0; 256]);
    let (a, c) = (a.as_ptr(), c.as_mut_ptr());
    // SAFETY: both arrays are 16 × 16.
    let calls = || unsafe {
        cblas_dgemm(ROW_MAJOR, PLAIN, PLAIN, 16, 16, 16, 1.0, a, 16, a, 16, 0.0, c, 16);
        cblas_dtrsm(ROW_MAJOR, LEFT, UPPER, PLAIN, UNIT, 16, 16, 1.0, a, 16, c, 16);
        cblas_dgemmtr(ROW_MAJOR, UPPER, PLAIN, PLAIN, 16, 16, 1.0, a, 16, a, 16, 1.0, c, 16);
        cblas_daxpy(256, 1.0, a, 1, c, 1);
        cblas_ddot(16, a, 16, c, 1)
    };
    let (first, before) = (calls(), ALLOCATIONS.get());
    assert_eq!((calls(), ALLOCATIONS.get()), (first, before));
}
