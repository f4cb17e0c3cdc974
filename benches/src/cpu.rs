//! CPU products against OpenBLAS, and on one thread against faer and matrixmultiply, all writing into an existing array.

use crate::Outcome;
use crate::chart::Headlines;
use crate::data::{check_product, describe, product_flops, random};
use crate::openblas::OpenBlas;
use crate::rust_libraries::{Multiplied, Product};
use crate::timing::{geometric_mean, heading, race, seconds};
use anyaccel::Runtime;
use anyaccel::ndarray::Ix2;
use anyaccel::num_complex::{Complex32, Complex64};
use std::ffi::c_int;
use std::hint::black_box;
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

const SIDES: [usize; 11] = [4, 8, 16, 32, 64, 100, 128, 256, 512, 1024, 2048];
const SKINNY: [[usize; 3]; 7] = [
    [8, 2048, 2048],
    [32, 2048, 2048],
    [2048, 8, 2048],
    [2048, 32, 2048],
    [2048, 2048, 8],
    [2048, 2048, 32],
    [64, 64, 16384],
];
/// Products whose left factor is the transpose of a row-major array.
const TRANSPOSED: [[usize; 3]; 2] = [[1024; 3], [64, 64, 16384]];

pub fn run(path: &Path, thread_counts: &[usize], headlines: &mut Headlines) -> Outcome {
    let openblas = OpenBlas::open(path)?;
    heading(&["Threads", "m × n × k", "f32", "f64", "Complex32", "Complex64"]);
    let mut all = Vec::new();
    for &threads in thread_counts {
        openblas.set_threads(threads)?;
        let runtime = Runtime::builder().select("cpu").threads(threads).build()?;
        let mut ratios = Vec::new();
        // Neither side uses a second thread on less.
        let sides = SIDES.into_iter().filter(|&side| threads == 1 || side >= 100);
        let plain = sides.map(|side| [side; 3]).chain(SKINNY).map(|shape| (shape, false));
        for (shape, is_transposed) in plain.chain(TRANSPOSED.map(|shape| (shape, true))) {
            let figures = [
                compare::<f32>(&runtime, &openblas, 's', shape, is_transposed)?,
                compare::<f64>(&runtime, &openblas, 'd', shape, is_transposed)?,
                compare::<Complex32>(&runtime, &openblas, 'c', shape, is_transposed)?,
                compare::<Complex64>(&runtime, &openblas, 'z', shape, is_transposed)?,
            ];
            ratios.extend(figures.iter().map(|(_, ratios)| ratios[0]));
            let cells = figures.map(|(rate, ratios)| {
                ratios
                    .iter()
                    .fold(format!("{rate:.0}"), |cell, ratio| format!("{cell}, {ratio:.2}"))
            });
            let form = if is_transposed { ", aᵀ" } else { "" };
            println!("| {threads} | {}{form} | {} |", describe(shape), cells.join(" | "));
        }
        let least = ratios.iter().copied().fold(f64::INFINITY, f64::min);
        println!(
            "| {threads} | Geometric mean {:.2}, least {least:.2} | | | | |",
            geometric_mean(&ratios)
        );
        all.extend(ratios);
    }
    println!(
        "\nEach cell is anyaccel's GFLOP/s, and how many times as fast it is as OpenBLAS, faer and matrixmultiply."
    );
    headlines.set("CPU products, mean of all shapes", "OpenBLAS", geometric_mean(&all));
    Ok(())
}

/// Our GFLOP/s, and the ratios.
fn compare<T: Multiplied>(
    runtime: &Runtime,
    openblas: &OpenBlas,
    prefix: char,
    shape @ [m, n, k]: [usize; 3],
    is_transposed: bool,
) -> Outcome<(f64, Vec<f64>)> {
    // SAFETY: the prefix is `T`'s, so this is the routine's signature.
    let gemm = unsafe { openblas.routine::<FortranGemm<T>>(&format!("{prefix}gemm_"))? };
    let matrix = |shape: [usize; 2]| random::<T>(&shape).into_dimensionality::<Ix2>();
    let a = if is_transposed { matrix([k, m])?.reversed_axes() } else { matrix([m, k])? };
    let (b, mut ours, mut theirs) = (matrix([k, n])?, matrix([m, n])?, matrix([m, n])?);
    let ([m, n, k], one, zero) =
        (&shape.map(|len| len as c_int), &T::narrow(1.0.into()), &T::narrow(0.0.into()));
    let (form, stride) = if is_transposed { (&b'T', m) } else { (&b'N', k) };
    let mut run_ours = |repeats| {
        seconds(|| {
            (0..repeats).try_for_each(|_| {
                Ok(runtime.matmul_into(black_box(&a), black_box(&b), black_box(&mut ours))?)
            })
        })
    };
    let flops = product_flops(T::DTYPE, shape);
    let mut run_theirs = |repeats| {
        let taken = seconds(|| {
            for _ in 0..repeats {
                // SAFETY: the arrays have these shapes. Swapping the factors accounts for the column order.
                unsafe {
                    gemm(
                        &b'N',
                        form,
                        n,
                        m,
                        k,
                        one,
                        b.as_ptr(),
                        n,
                        a.as_ptr(),
                        stride,
                        zero,
                        theirs.as_mut_ptr(),
                        n,
                    )
                };
            }
            Ok(())
        });
        openblas.settle();
        taken
    };
    let rounds = if flops > 1e10 { 5 } else { 7 };
    let [our_time, their_time] = race(rounds, 0.02, [&mut run_ours, &mut run_theirs])?;
    let (mut ratios, mut results) = (vec![their_time / our_time], vec![theirs]);
    let libraries: [Option<Product<T>>; 2] = [Some(T::FAER), T::MATRIXMULTIPLY];
    for multiply in
        libraries.into_iter().flatten().filter(|_| runtime.cpu().info().processors() == 1)
    {
        let mut c = matrix([shape[0], shape[1]])?;
        let mut run = |repeats| {
            seconds(|| {
                (0..repeats)
                    .for_each(|_| multiply(black_box(&a), black_box(&b), black_box(&mut c)));
                Ok(())
            })
        };
        let [our_time, their_time] = race(rounds, 0.02, [&mut run_ours, &mut run])?;
        ratios.push(their_time / our_time);
        results.push(c);
    }
    let [a, b] = [a, b].map(|matrix| matrix.as_standard_layout().into_owned().into_dyn());
    results.into_iter().chain([ours]).try_for_each(|c| check_product(&a, &b, &c.into_dyn()))?;
    Ok((flops / our_time / 1e9, ratios))
}

/// The same work, shared among ever more threads that each call the library.
pub fn crowd() -> Outcome {
    const PRODUCTS: usize = 1024;
    let runtime = Runtime::builder().select("cpu").build()?;
    println!("{}", runtime.cpu().info());
    heading(&["Calling threads", "f32 products of n = 384, GFLOP/s in all"]);
    let [a, b] = [(); 2].map(|()| random::<f32>(&[384, 384]));
    for callers in [1, 2, 8, 64] {
        let call = || {
            (0..PRODUCTS / callers)
                .try_fold(a.clone(), |mut c, _| runtime.matmul_into(&a, &b, &mut c).map(|()| c))
        };
        let mut all = |_| {
            let mut results = Vec::new();
            let taken = seconds(|| {
                results = std::thread::scope(|scope| {
                    let threads: Vec<_> = (0..callers).map(|_| scope.spawn(call)).collect();
                    threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
                });
                Ok(())
            });
            results.into_iter().try_for_each(|c| check_product(&a, &b, &c?)).and(taken)
        };
        let [time] = race(3, 1e-9, [&mut all])?;
        println!(
            "| {callers} | {:.0} |",
            PRODUCTS as f64 * product_flops(anyaccel::DType::F32, [384; 3]) / time / 1e9
        );
    }
    Ok(())
}
