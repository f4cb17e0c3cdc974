//! Many threads and many operations, with exact answers.

use crate::support::announce;
use crate::support::devices::on_every_selection;
use crate::support::numbers::Random;
use anyaccel::blas::{self, Diagonal, Side, Triangle};
use anyaccel::ndarray::{Array2, ArrayD, s};
use anyaccel::sparse::CsrMatrix;
use anyaccel::{Device, Form, Result, Runtime, Tensor, linalg};

const THREADS: u64 = 16;
const OPERATIONS: u64 = 100_000;
const PHASES: u64 = 5;
const SIDES: [usize; 4] = [3, 17, 64, 96];

/// One operation of some family, which should give a known multiple of `x`.
fn step(
    runtime: &Runtime,
    device: &Device,
    shared: &Tensor<f32>,
    random: &mut Random,
) -> Result<()> {
    let n = random.pick(&SIDES);
    let values = Array2::from_shape_simple_fn((n, n), || random.below(9) as f32);
    let (mut x, double) = (device.upload(&values)?, shared.slice(s![..n, ..n])?);
    let (result, factor): (ArrayD<f32>, f32) = match random.below(9) {
        0 => (x.matmul(&double)?.download()?, 2.0),
        1 => (runtime.matmul(&values, &Array2::eye(n))?.into_dyn(), 1.0),
        2 => (x.rfft()?.irfft(n)?.download()?, 1.0),
        3 => (x.t().add(x.t())?.t().mul(1.5)?.download()?, 3.0),
        4 => (x.broadcast([4, n, n])?.sum_axes([0])?.download()?, 4.0),
        5 => (linalg::solve(&double, &x)?.download()?, 0.5),
        6 => (CsrMatrix::from_dense(&double)?.matmul(&x)?.download()?, 2.0),
        7 => (
            blas::trsm(
                Side::Left,
                6.0,
                &double,
                Triangle::Lower,
                Diagonal::Stored,
                Form::Plain,
                &mut x,
            )
            .and_then(|()| x.download())?,
            3.0,
        ),
        _ => {
            let (recording, ()) = device.record(|| x.matmul(&double).and_then(|y| x.assign(&y)))?;
            (recording.replay().and_then(|()| x.download())?, 4.0)
        }
    };
    assert!(
        result.iter().zip(&values).all(|(result, x)| (result - factor * x).abs() < 1e-3),
        "{result}, not {factor} times {values}"
    );
    Ok(())
}

/// What the process holds of the host's memory, where the system says.
fn resident_bytes() -> u64 {
    let figures = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    figures.split(' ').nth(1).map_or(0, |pages| pages.parse::<u64>().unwrap() * 4096)
}

#[test]
#[ignore = "it is long, and needs the process to itself"]
fn sixteen_threads_run_100_000_operations_in_flat_memory() {
    on_every_selection(|builder| {
        let runtime = builder.build().unwrap();
        let device = runtime.device().unwrap();
        let shared = device.eye::<f32>(96).unwrap().mul(2.0).unwrap();
        let phase = |phase: u64| {
            std::thread::scope(|scope| {
                let work = |thread: u64| {
                    let (runtime, device, shared) = (&runtime, &device, &shared);
                    scope.spawn(move || {
                        let random = &mut Random(phase * THREADS + thread);
                        (0..OPERATIONS / PHASES / THREADS)
                            .try_for_each(|_| step(runtime, device, shared, random))
                    })
                };
                (0..THREADS)
                    .map(work)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|thread| thread.join().unwrap().unwrap());
            });
            let memory = device.synchronize().and_then(|()| device.memory()).unwrap();
            [memory.used(), memory.available(), resident_bytes()]
        };
        let readings: Vec<_> = (0..PHASES).map(phase).collect();
        announce(&format!(
            "{device}, MiB used, available and resident: {:?}",
            readings.iter().map(|x| x.map(|x| x >> 20)).collect::<Vec<_>>()
        ));
        // The libraries' handles reach their number in the first two phases.
        let ([_, available, resident], last) = (readings[1], readings[PHASES as usize - 1]);
        assert!(readings.iter().all(|reading| reading[0] == 96 * 96 * 4));
        assert!(last[1] + (256 << 20) > available && last[2] < resident + (64 << 20));
    });
}
