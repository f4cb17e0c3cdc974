//! The drop-in library against OpenBLAS on the CPU, both through their Fortran symbols.

use crate::Outcome;
use crate::data::{check_agreement, random};
use crate::openblas::OpenBlas;
use crate::timing::{heading, race, seconds};
use anyaccel::Float;
use anyaccel::num_complex::{Complex32, Complex64};
use libloading::Library;
use std::ffi::{c_int, c_void};
use std::path::Path;

/// Fortran passes everything by address, and a routine ignores any further arguments.
type Arguments = [*const c_void; 13];
type Routine<R> = unsafe extern "C" fn(P, P, P, P, P, P, P, P, P, P, P, P, P) -> R;
type P = *const c_void;

const CASES: [(&str, usize); 7] = [
    ("gemm", 2048),
    ("trsm", 2048),
    ("syrk", 2048),
    ("gemv", 4096),
    ("gemv, transposed", 4096),
    ("dot", 1 << 24),
    ("axpy", 1 << 24),
];

pub fn run(ours: &Path, theirs: &Path) -> Outcome {
    let theirs = OpenBlas::open(theirs)?;
    // Our library reads the same variable.
    let threads = anyaccel::Device::cpu().info().processors() as usize;
    theirs.set_threads(threads)?;
    // SAFETY: the user names our library, which is never unloaded.
    let ours = Box::leak(Box::new(unsafe { Library::new(ours)? }));
    heading(&["Threads", "Routine", "n", "f32", "f64", "Complex32", "Complex64"]);
    for (case, n) in CASES {
        let cells = [
            compare::<f32>(ours, &theirs, 's', case, n)?,
            compare::<f64>(ours, &theirs, 'd', case, n)?,
            compare::<Complex32>(ours, &theirs, 'c', case, n)?,
            compare::<Complex64>(ours, &theirs, 'z', case, n)?,
        ];
        println!("| {threads} | {case} | {n} | {} |", cells.join(" | "));
    }
    println!(
        "\nEach cell is anyaccel's milliseconds, and how many times as fast as OpenBLAS it is."
    );
    Ok(())
}

fn address<T>(value: &T) -> P {
    std::ptr::from_ref(value).cast()
}

fn compare<T: Float>(
    ours: &Library,
    theirs: &OpenBlas,
    prefix: char,
    case: &str,
    n: usize,
) -> Outcome<String> {
    let name = &case[..case.len().min(4)];
    let symbol =
        format!("{prefix}{name}{}_", if name == "dot" && T::DTYPE.is_complex() { "u" } else { "" });
    let elements = |rank: u32| random::<T>(&[n.pow(rank)]).into_raw_vec_and_offset().0;
    let [mut a, b, start] = match name {
        "dot" | "axpy" => [1, 1, 1],
        "gemv" => [2, 1, 1],
        _ => [2, 2, 2],
    }
    .map(elements);
    if name == "trsm" {
        a.iter_mut().step_by(n + 1).for_each(|diagonal| *diagonal = T::narrow((n as f64).into()));
    }
    let (side, [one, zero]) =
        (c_int::try_from(n)?, [1.0, 0.0].map(|weight| T::narrow(weight.into())));
    let [n, step, one, zero] = [address(&side), address(&1), address(&one), address(&zero)];
    let ([plain, transposed, left], a, b) =
        (b"NTL".each_ref().map(address), a.as_ptr().cast(), b.as_ptr().cast());
    let form = if case.ends_with("transposed") { transposed } else { plain };
    let arguments = |c: P| {
        let given: &[P] = match name {
            "gemm" => &[plain, plain, n, n, n, one, a, n, b, n, zero, c, n],
            "trsm" => &[left, left, plain, plain, n, n, one, a, n, c, n],
            "syrk" => &[left, plain, n, n, one, a, n, zero, c, n],
            "gemv" => &[form, n, n, one, a, n, b, step, zero, c, step],
            "dot" => &[n, a, step, b, step],
            _ => &[n, one, a, step, c, step],
        };
        std::array::from_fn(|index| given.get(index).copied().unwrap_or(std::ptr::null()))
    };
    let time = |routine: Routine<T>, output: &mut Vec<T>, repeats: usize| {
        let [a, b, c, d, e, f, g, h, i, j, k, l, m]: Arguments =
            arguments(output.as_mut_ptr().cast());
        (0..repeats).try_fold(0.0, |total, _| {
            // Repeated solves would end in subnormal numbers.
            if name == "trsm" {
                output.copy_from_slice(&start);
            }
            let call = || {
                // SAFETY: the arguments are the routine's, and only a dot's result is used.
                let result = unsafe { routine(a, b, c, d, e, f, g, h, i, j, k, l, m) };
                if name == "dot" {
                    output[0] = result;
                }
                Ok(())
            };
            seconds(call).map(|time| total + time)
        })
    };
    // SAFETY: `time` passes each routine its own arguments.
    let routines: [Routine<T>; 2] =
        unsafe { [*ours.get(symbol.as_str())?, theirs.routine(&symbol)?] };
    let [mut first, mut second] = [start.clone(), start.clone()];
    time(routines[0], &mut first, 1).and(time(routines[1], &mut second, 1))?;
    let compared = if name == "dot" { 1 } else { first.len() };
    check_agreement(&first[..compared], &second[..compared], side as usize)?;
    let mut run_theirs =
        |repeats| time(routines[1], &mut second, repeats).inspect(|_| theirs.settle());
    let [ours, theirs] =
        race(7, 0.05, [&mut |repeats| time(routines[0], &mut first, repeats), &mut run_theirs])?;
    Ok(format!("{:.1}, {:.2}", ours * 1e3, theirs / ours))
}
