//! Any call from any thread, rayon's workers included. A hang here is the failure.

use crate::support::assert_fails;
use crate::support::devices::{builder, has_gpu, on_every_device};
use anyaccel::ErrorKind::{InvalidArgument, NotRecordable};
use anyaccel::ndarray::Array2;
use anyaccel::num_complex::Complex32;
use anyaccel::raw::{Grid, RawKernel};
use anyaccel::sparse::CsrMatrix;
use anyaccel::{Device, Family, Form, Result, Runtime, blas, iterative, linalg};
use rayon::prelude::*;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

fn in_rayon<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap().install(work)
}

/// Large enough that the CPU shares each among threads.
const N: usize = 400;
const FAMILIES: usize = 12;

/// One number that depends on all of a family's result.
fn checksum(runtime: &Runtime, device: &Device, family: usize) -> Result<f32> {
    let noise = device.normal::<f32>([N, N], 1)?;
    let a = noise.add(noise.t())?.add(&device.eye::<f32>(N)?.mul(100.0)?)?;
    let result = match family {
        0 => linalg::lu(&a)?.inverse()?,
        1 => linalg::cholesky(&a)?.solve(&noise)?,
        2 => linalg::qr(&a)?.into_parts().0,
        3 => linalg::eigh(&a)?.into_parts().1,
        4 => linalg::svd(&a)?.into_parts().0,
        5 => a.matmul(&noise)?,
        6 => a
            .rfft()?
            .mul(Complex32::I)?
            .irfft(N)?
            .convolve(&noise.slice(anyaccel::ndarray::s![..1, ..9])?)?,
        7 => noise.exp()?.cumsum(1)?.to(runtime.cpu())?,
        8 => {
            let mut x = noise.try_clone()?;
            let (lower, stored) = (blas::Triangle::Lower, blas::Diagonal::Stored);
            blas::trsm(blas::Side::Left, 1.0, &a, lower, stored, Form::Plain, &mut x).map(|()| x)?
        }
        9 => CsrMatrix::from_dense(&a)?.matmul(&noise)?,
        10 => iterative::Solver::new().cg(&a, &*device.ones([N])?)?.into_x(),
        _ => {
            let host = a.download()?;
            device.upload(&runtime.solve(&host, &runtime.matmul(&host, &host)?)?)?
        }
    };
    result.norm()?.item()
}

#[test]
fn every_family_runs_from_nested_rayon_tasks_and_gives_the_same_bits() {
    on_every_device(Some(Family::Decomposition), |runtime, device| {
        if device != &runtime.devices()[0] {
            return drop(linalg::lu(&device.eye::<f32>(1).unwrap()));
        }
        let run = |family| checksum(runtime, device, family).unwrap();
        let alone: Vec<_> = (0..FAMILIES).map(run).collect();
        let twice = |family| rayon::join(|| run(family), || run(family));
        let pairs: Vec<_> = in_rayon(|| (0..FAMILIES).into_par_iter().map(twice).collect());
        assert_eq!(pairs, alone.iter().map(|&sum| (sum, sum)).collect::<Vec<_>>());
    });
}

#[test]
fn a_short_factorisation_does_not_wait_for_a_long_one() {
    let device = builder("cpu").build().unwrap().device().unwrap();
    let [small, large] = [N, 1200].map(|n| device.normal::<f64>([n, n], 1).unwrap());
    let is_busy = AtomicBool::new(true);
    let overtakings = thread::scope(|scope| {
        scope.spawn(|| (linalg::svd(&large).map(drop), is_busy.store(false, SeqCst)));
        let rounds = std::iter::repeat_with(|| linalg::lu(&small).unwrap());
        rounds.take_while(|_| is_busy.load(SeqCst)).take(20).count()
    });
    // The SVD has a thousand times the arithmetic of one.
    assert_eq!(overtakings, 20);
}

#[test]
fn rayon_tasks_record_their_own_work_or_are_told_why_not() {
    on_every_device(None, |_, device| {
        let task = |index: i32| {
            let mut x = device.zeros::<i32>([]).unwrap();
            let has_loop = index % 2 == 0;
            let outcome = device.record(|| {
                x.add_assign(index)?;
                if has_loop {
                    (0..64).into_par_iter().for_each(|_| thread::yield_now());
                }
                x.add_assign(1)
            });
            if has_loop && outcome.is_err() {
                return assert_fails(outcome, NotRecordable, &["rayon", "out of `record`"]);
            }
            let (recording, ()) = outcome.unwrap();
            assert_eq!(format!("{recording:?}"), format!("Recording of 2 operations on {device}"));
            recording.replay().unwrap();
            assert_eq!(x.item().unwrap(), 2 * (index + 1));
        };
        in_rayon(|| (0..200).into_par_iter().for_each(task));
    });
}

#[test]
fn a_task_that_interrupts_a_recording_runs_as_usual() {
    let device = builder("cpu").build().unwrap().device().unwrap();
    let mut x = device.zeros::<i32>([]).unwrap();
    let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let interrupted = || {
        x.add_assign(1)?;
        while rayon::yield_now() == Some(rayon::Yield::Executed) {}
        Ok(())
    };
    let other = || device.ones::<i32>([3])?.sum()?.item();
    let (recorded, sum) = alone.join(|| device.record(interrupted), other);
    assert_fails(recorded, NotRecordable, &["rayon"]);
    assert_eq!(sum.unwrap(), 3);
}

#[test]
fn a_raw_closure_cannot_see_half_of_a_replay() {
    let kernel = RawKernel::cuda_c("", "unused").unwrap();
    let device = builder("cpu").build().unwrap().device().unwrap();
    let [mut lent, mut other] = [0; 2].map(|_| device.zeros::<i32>([50_000]).unwrap());
    let (on_lent, ()) = device.record(|| lent.add_assign(1)).unwrap();
    let (on_other, ()) = device.record(|| other.add_assign(1)).unwrap();
    let spread = |x: &anyaccel::TensorRef<i32>| x.download().map(|x| x[0] - x[49_999]).unwrap();
    let closure = |(elements,): (&[i32],)| {
        let first = elements[0];
        assert_fails(on_lent.replay(), InvalidArgument, &["`raw` closure"]);
        (0..20).for_each(|_| assert_eq!(spread(&other), 0));
        // A replay is waiting for this closure, and a helper must not queue behind it.
        assert_eq!(thread::scope(|scope| scope.spawn(|| spread(&lent)).join().unwrap()), 0);
        assert!(elements.iter().all(|&element| element == first));
    };
    thread::scope(|scope| {
        for recording in [&on_lent, &on_other] {
            scope.spawn(|| (0..300).for_each(|_| recording.replay().unwrap()));
        }
        for _ in 0..20 {
            // SAFETY: the CPU runs only the closure.
            unsafe { kernel.launch(&device, Grid::new([1; 3], [1; 3]), (&lent,), closure) }
                .unwrap();
        }
    });
}

#[test]
fn a_programs_own_criteria_may_use_rayon() {
    let counts =
        |_: &anyaccel::DeviceInfo| (0..1000).into_par_iter().map(|_| thread::yield_now()).count();
    let runtime = builder("sim:2").rank_by(move |info| counts(info) as f64).build().unwrap();
    let product = |_| runtime.matmul(&Array2::<f32>::eye(2), &Array2::eye(2)).unwrap()[[1, 1]];
    assert_eq!(in_rayon(|| (0..64).into_par_iter().map(product).sum::<f32>()), 64.0);
}

#[test]
fn recording_does_not_break_other_threads_plans_on_a_real_gpu() {
    if !has_gpu("planning transforms during captures") {
        return;
    }
    let device = &builder("cuda").build().unwrap().device().unwrap();
    let transform = move |first: usize| {
        for len in (first..400).step_by(3) {
            let spectrum =
                device.ones::<Complex32>([len]).and_then(|x| x.fft()?.abs()?.max()?.item());
            assert!((spectrum.unwrap() - len as f32).abs() < 0.01);
        }
    };
    thread::scope(|scope| {
        let others = [100, 101, 102].map(|first| scope.spawn(move || transform(first)));
        let mut x = device.zeros::<f32>([64]).unwrap();
        while !others.iter().all(|other| other.is_finished()) {
            let (recording, ()) = device.record(|| x.add_assign(1.0)).unwrap();
            assert!(recording.is_graph());
        }
    });
}
