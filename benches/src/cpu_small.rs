//! The smallest host functions against OpenBLAS and FFTW, on one thread. Both sides allocate each result.

use crate::Outcome;
use crate::cpu_fft::{FFTW_FORWARD, FFTW_MEASURE, Fftw, Plan};
use crate::data::{check_agreement, random};
use crate::openblas::OpenBlas;
use crate::timing::{heading, race, seconds};
use anyaccel::ndarray::{Ix1, Ix2};
use anyaccel::num_complex::Complex;
use anyaccel::{Float, Real, Runtime};
use std::ffi::{c_int, c_uint, c_void};
use std::hint::black_box;
use std::path::Path;

const ROW_MAJOR: c_int = 101;
const NOT_TRANSPOSED: c_int = 111;

/// Our nanoseconds and the ratio.
fn compare<A, B>(mut ours: impl FnMut() -> A, mut theirs: impl FnMut() -> B) -> Outcome<String> {
    fn time<R>(repeats: usize, work: &mut impl FnMut() -> R) -> Outcome<f64> {
        seconds(|| {
            (0..repeats).for_each(|_| drop(black_box(work())));
            Ok(())
        })
    }
    let [ours, theirs] = race(
        9,
        0.005,
        [&mut |repeats| time(repeats, &mut ours), &mut |repeats| time(repeats, &mut theirs)],
    )?;
    Ok(format!("{:.0}, {:.2}", ours * 1e9, theirs / ours))
}

/// A new vector that `write` fills.
fn written<T>(len: usize, write: impl FnOnce(*mut T)) -> Vec<T> {
    let mut result = Vec::with_capacity(len);
    write(result.as_mut_ptr());
    // SAFETY: each caller writes that many elements.
    unsafe { result.set_len(len) };
    result
}

fn product<T: Float>(openblas: &OpenBlas, name: &str, side: usize) -> Outcome<String> {
    type Gemm<T> = unsafe extern "C" fn(
        c_int,
        c_int,
        c_int,
        c_int,
        c_int,
        c_int,
        T,
        *const T,
        c_int,
        *const T,
        c_int,
        T,
        *mut T,
        c_int,
    );
    let (a, b) = (
        random::<T>(&[side; 2]).into_dimensionality::<Ix2>()?,
        random::<T>(&[side; 2]).into_dimensionality::<Ix2>()?,
    );
    // SAFETY: that is the function's type.
    let (gemm, n, [one, zero]) = (
        unsafe { openblas.routine::<Gemm<T>>(name)? },
        side as c_int,
        [1.0, 0.0].map(|x| T::narrow(x.into())),
    );
    let theirs = || {
        // SAFETY: all three are packed matrices of this side.
        written(side * side, |c| unsafe {
            gemm(
                ROW_MAJOR,
                NOT_TRANSPOSED,
                NOT_TRANSPOSED,
                n,
                n,
                n,
                one,
                a.as_ptr(),
                n,
                b.as_ptr(),
                n,
                zero,
                c,
                n,
            )
        })
    };
    check_agreement(anyaccel::matmul(&a, &b)?.as_slice().unwrap_or_default(), &theirs(), side)?;
    compare(|| anyaccel::matmul(black_box(&a), &b), theirs)
}

fn transform<T: Real>(fftw: &Fftw, len: usize) -> Outcome<String>
where
    Complex<T>: Float,
{
    type Planner = unsafe extern "C" fn(c_int, *mut c_void, *mut c_void, c_int, c_uint) -> Plan;
    type Execute = unsafe extern "C" fn(Plan, *const c_void, *mut c_void);
    let [signal, mut from, mut to] = [0; 3].map(|_| random::<Complex<T>>(&[len]));
    let signal = signal.into_dimensionality::<Ix1>()?;
    // SAFETY: these are the functions' types. The allocator aligns every array as it does those that are planned for.
    let (plan, execute) = unsafe {
        let planner = fftw.symbol::<Planner>("plan_dft_1d")?;
        (
            planner(
                len as c_int,
                from.as_mut_ptr().cast(),
                to.as_mut_ptr().cast(),
                FFTW_FORWARD,
                FFTW_MEASURE,
            ),
            fftw.symbol::<Execute>("execute_dft")?,
        )
    };
    let theirs = || {
        // SAFETY: both arrays have the plan's length.
        written::<Complex<T>>(len, |bins| unsafe {
            execute(plan, signal.as_ptr().cast(), bins.cast())
        })
    };
    (0..2).try_for_each(|_| {
        check_agreement(anyaccel::fft(&signal)?.as_slice().unwrap_or_default(), &theirs(), len)
    })?;
    compare(|| anyaccel::fft(black_box(&signal)), theirs)
}

pub fn run(openblas: &Path) -> Outcome {
    Runtime::builder().threads(1).build()?.install()?;
    let (openblas, [single, double]) = (OpenBlas::open(openblas)?, Fftw::open_both()?);
    openblas.set_threads(1)?;
    heading(&["Call", "Single precision", "Double precision"]);
    for side in [4, 5, 6, 8, 12, 16, 24, 32, 48, 64] {
        println!(
            "| matmul, {side} | {} | {} |",
            product::<f32>(&openblas, "cblas_sgemm", side)?,
            product::<f64>(&openblas, "cblas_dgemm", side)?
        );
    }
    for len in [16, 20, 32, 48, 64, 100, 128, 256, 512, 1000, 1024, 2048] {
        println!(
            "| fft, {len} | {} | {} |",
            transform::<f32>(&single, len)?,
            transform::<f64>(&double, len)?
        );
    }
    println!(
        "\nEach cell is anyaccel's nanoseconds, and how many times as fast it is as OpenBLAS or FFTW."
    );
    Ok(())
}
