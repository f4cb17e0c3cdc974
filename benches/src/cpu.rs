//! CPU products against OpenBLAS, both writing into an existing array.

use crate::Outcome;
use crate::data::{check_product, product_flops, random};
use crate::openblas::OpenBlas;
use crate::timing::{heading, race, seconds};
use anyaccel::ndarray::ArrayD;
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::{Float, Runtime};
use std::ffi::c_int;
use std::path::Path;

type FortranGemm<T> = unsafe extern "C" fn(
    &u8,
    &u8,
    &c_int,
    &c_int,
    &c_int,
    &T,
    *const T,
    &c_int,
    *const T,
    &c_int,
    &T,
    *mut T,
    &c_int,
);

pub fn run(path: &Path, thread_counts: &[usize], sizes: &[usize]) -> Outcome {
    let openblas = OpenBlas::open(path)?;
    heading(&["Threads", "n", "f32", "f64", "Complex32", "Complex64"]);
    for &threads in thread_counts {
        openblas.set_threads(threads)?;
        let runtime = Runtime::builder().select("cpu").threads(threads).build()?;
        for &n in sizes {
            let cells = [
                compare::<f32>(&runtime, &openblas, 's', n)?,
                compare::<f64>(&runtime, &openblas, 'd', n)?,
                compare::<Complex32>(&runtime, &openblas, 'c', n)?,
                compare::<Complex64>(&runtime, &openblas, 'z', n)?,
            ];
            println!("| {threads} | {n} | {} |", cells.join(" | "));
        }
    }
    println!("\nEach cell is anyaccel / OpenBLAS in GFLOP/s, and their ratio.");
    Ok(())
}

fn compare<T: Float>(
    runtime: &Runtime,
    openblas: &OpenBlas,
    prefix: char,
    n: usize,
) -> Outcome<String> {
    // SAFETY: the prefix is `T`'s, so this is the routine's signature.
    let gemm = unsafe { openblas.routine::<FortranGemm<T>>(&format!("{prefix}gemm_"))? };
    let [a, b, mut ours, mut theirs]: [ArrayD<T>; 4] = [(); 4].map(|()| random(&[n, n]));
    let (side, one, zero) = (&c_int::try_from(n)?, &T::narrow(1.0.into()), &T::narrow(0.0.into()));
    let mut run_ours = |repeats| {
        seconds(|| (0..repeats).try_for_each(|_| Ok(runtime.matmul_into(&a, &b, &mut ours)?)))
    };
    let mut run_theirs = |repeats| {
        let taken = seconds(|| {
            for _ in 0..repeats {
                // SAFETY: all three are n × n. Swapping the factors accounts for the column order.
                unsafe {
                    gemm(
                        &b'N',
                        &b'N',
                        side,
                        side,
                        side,
                        one,
                        b.as_ptr(),
                        side,
                        a.as_ptr(),
                        side,
                        zero,
                        theirs.as_mut_ptr(),
                        side,
                    )
                };
            }
            Ok(())
        });
        openblas.settle();
        taken
    };
    let rounds = if product_flops(T::DTYPE, n) > 2e10 { 5 } else { 9 };
    let [our_time, their_time] = race(rounds, 0.03, [&mut run_ours, &mut run_theirs])?;
    check_product(&a, &b, &ours)?;
    check_product(&a, &b, &theirs)?;
    let rate = |time: f64| product_flops(T::DTYPE, n) / time / 1e9;
    Ok(format!("{:.0} / {:.0} = {:.2}", rate(our_time), rate(their_time), their_time / our_time))
}
