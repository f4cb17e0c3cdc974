//! Threads that build, use, swap and drop runtimes, with everything at once that has broken a GPU.

use crate::support::announce;
use crate::support::devices::{builder, has_gpu};
use crate::support::numbers::Random;
use anyaccel::ndarray::{Array1, Array2, Dimension};
use anyaccel::num_complex::Complex32;
use anyaccel::sparse::CsrMatrix;
use anyaccel::{Device, ErrorKind, Result, Runtime, Tensor, linalg};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

const THREADS: u64 = 16;
const LIMITS: [Option<u64>; 4] = [None, Some(8 << 20), Some(24 << 20), Some(64 << 20)];

#[track_caller]
fn assert_all(tensor: &Tensor<f32>, expected: f32) -> Result<()> {
    let values = tensor.download()?;
    assert!(values.iter().all(|&x| (x - expected).abs() <= 1e-3 * expected), "{values}");
    Ok(())
}

/// A delayed impulse reads every twiddle factor back.
fn transform_a_new_length(device: &Device, random: &mut Random) -> Result<()> {
    let len = 2 + random.below(20_000);
    let impulse = Array1::from_shape_fn(len, |i| Complex32::from(f32::from(i == 1)));
    for (bin, value) in device.upload(&impulse)?.fft()?.download()?.indexed_iter() {
        let turn = -std::f64::consts::TAU * bin.slice()[0] as f64 / len as f64;
        assert!((value - Complex32::cis(turn as f32)).norm() < 1e-4, "{value} in {bin:?} of {len}");
    }
    Ok(())
}

fn step(runtime: &Runtime, random: &mut Random) -> Result<()> {
    let devices = runtime.devices();
    let [device, other] = [0; 2].map(|_| &devices[random.below(devices.len())]);
    let n = 2 + random.below(200);
    let mut x = device.ones::<f32>([n, n])?;
    match random.below(9) {
        0 | 1 => transform_a_new_length(device, random),
        2 | 3 => {
            let mean = device.full([n, n], 2.0 / n as f32)?;
            let (recording, ()) = device.record(|| {
                let doubled = x.matmul(&mean)?.rfft()?.irfft(n)?;
                x.assign(&doubled)
            })?;
            (0..2).try_for_each(|_| recording.replay())?;
            drop(recording);
            assert_all(&x, 8.0)
        }
        4 => assert_all(&x.add(1.0)?.to(other)?.mul(2.0)?.to(device)?, 4.0),
        // Nearly all that is left, so that plans and workspaces are evicted.
        5 => {
            let len = device.memory()?.available().min(64 << 20) as usize / 4 / 8 * 7;
            assert_all(&device.ones::<f32>([len.max(1)])?.max()?, 1.0)
        }
        6 => {
            let tall = Array2::<f32>::ones((8000, n));
            let product = runtime.matmul(&tall, &Array2::ones((n, 8)))?;
            assert!(product.iter().all(|&x| x == n as f32));
            Ok(())
        }
        7 => assert_all(&CsrMatrix::from_dense(&x)?.matmul(&x)?, n as f32),
        _ => {
            let a = x.add(&device.eye(n)?)?;
            assert_all(&linalg::eigh(&a)?.values().max()?, n as f32 + 1.0)?;
            assert_all(&linalg::solve(&a, &x)?, 1.0 / (n as f32 + 1.0))
        }
    }
}

#[test]
#[ignore = "it is long: ANYACCEL_TEST_SECONDS says how long"]
fn sixteen_threads_build_use_and_drop_runtimes() {
    let selections = match has_gpu("building and dropping runtimes on it") {
        true => ["cuda", "logical:2"],
        false => ["sim:1", "sim:2"],
    };
    let seconds = std::env::var("ANYACCEL_TEST_SECONDS").map_or(5, |text| text.parse().unwrap());
    let (end, has_failed) = (Instant::now() + Duration::from_secs(seconds), AtomicBool::new(false));
    let [runtimes, steps, refusals] = [0; 3].map(AtomicU64::new);
    // A runtime is finished and dropped by another thread, while its maker may still be using it.
    let handed_over = Mutex::new(None::<Runtime>);
    let round = |random: &mut Random| {
        let (settings, limit) = (builder(random.pick(&selections)), random.pick(&LIMITS));
        let own = limit.into_iter().fold(settings, |it, bytes| it.memory_limit(bytes)).build()?;
        let inherited = handed_over.lock().unwrap().replace(own.clone());
        runtimes.fetch_add(1, Relaxed);
        for runtime in [Some(own), inherited].into_iter().flatten() {
            for _ in 0..1 + random.below(12) {
                let count = match step(&runtime, random) {
                    Err(error) if error.kind() == ErrorKind::OutOfMemory => &refusals,
                    outcome => outcome.map(|()| &steps)?,
                };
                count.fetch_add(1, Relaxed);
            }
        }
        Ok(())
    };
    let work = |seed| {
        let mut random = Random(seed);
        while Instant::now() < end && !has_failed.load(Relaxed) {
            let outcome = catch_unwind(AssertUnwindSafe(|| -> Result<()> { round(&mut random) }));
            has_failed.fetch_or(!matches!(outcome, Ok(Ok(()))), Relaxed);
            outcome.unwrap().unwrap();
        }
    };
    std::thread::scope(|scope| (0..THREADS).for_each(|seed| _ = scope.spawn(move || work(seed))));
    let [runtimes, steps, refusals] = [runtimes, steps, refusals].map(AtomicU64::into_inner);
    announce(&format!("{runtimes} runtimes, {steps} steps checked, {refusals} out of memory"));
    assert!(refusals * 10 < steps);
}
