//! Kernels on the GPU, against its own copy and against PyTorch.

use crate::Outcome;
use crate::data::check_elements;
use crate::kernels::*;
use crate::peer::Peer;
use crate::timing::{heading, race, seconds};
use anyaccel::{Device, Result, Runtime, Tensor, TensorRef};

const SIDE: usize = 1 << 14;

type Work<'a> = &'a dyn Fn(&TensorRef<f32>, &TensorRef<f32>) -> Result<Tensor<f32>>;

/// Two square inputs on the GPU, and the same on the CPU, whose results the GPU's must match.
struct Bench {
    on_gpu: [Tensor<f32>; 2],
    on_cpu: [Tensor<f32>; 2],
}

impl Bench {
    fn new(runtime: &Runtime, side: usize) -> Result<Self> {
        let inputs = |device: &Device| {
            Result::Ok([device.normal([side, side], 1)?, device.normal([side, side], 2)?])
        };
        Ok(Self { on_gpu: inputs(&runtime.device()?)?, on_cpu: inputs(runtime.cpu())? })
    }

    fn check(&self, work: Work<'_>) -> Outcome {
        let [result, expected] = [&self.on_gpu, &self.on_cpu].map(|[x, y]| work(x, y)?.download());
        check_elements(&result?, &expected?)
    }

    fn time(&self, work: Work<'_>, repeats: usize) -> Outcome<f64> {
        let [x, y] = &self.on_gpu;
        seconds(|| {
            Ok((0..repeats)
                .try_for_each(|_| work(x, y)?.evaluate())
                .and_then(|()| x.device().synchronize())?)
        })
    }
}

pub fn run() -> Outcome {
    let runtime = Runtime::builder().select("cuda").build()?;
    println!("{}", runtime.report());
    let (bench, mut peer) = (Bench::new(&runtime, SIDE)?, Peer::start()?);

    heading(&[
        "Work",
        "TB/s",
        "Copy, TB/s",
        "Share of the copy's",
        "anyaccel, ms",
        "PyTorch",
        "Ratio",
    ]);
    // The number is how many arrays pass through memory.
    let cases: [(&str, f64, Work<'_>); 8] = [
        ("scale", 2.0, &|x, _| x.mul(1.5)),
        ("add", 3.0, &|x, y| x.add(y)),
        ("exp", 2.0, &|x, _| x.exp()),
        ("five_operations", 3.0, &|x, y| five_operations::launch(x, y)),
        ("sum", 1.0, &|x, _| x.sum()),
        ("row_sums", 1.0, &|x, _| x.sum_axes([1])),
        ("column_sums", 1.0, &|x, _| x.sum_axes([0])),
        ("cumsum", 2.0, &|x, _| x.cumsum(1)),
    ];
    for (name, arrays, work) in cases {
        bench.check(work)?;
        peer.ask(&format!("formula {name} {SIDE}"))?;
        let [ours, copy, theirs] = race(
            9,
            0.03,
            [
                &mut |repeats| bench.time(work, repeats),
                &mut |repeats| bench.time(&|x, _| x.try_clone(), repeats),
                &mut |repeats| peer.time(repeats),
            ],
        )?;
        let [speed, copy_speed] =
            [arrays / ours, 2.0 / copy].map(|rate| rate * (4 * SIDE * SIDE) as f64 / 1e12);
        let (share, [ours, theirs]) = (100.0 * speed / copy_speed, [ours * 1e3, theirs * 1e3]);
        println!(
            "| {name} | {speed:.2} | {copy_speed:.2} | {share:.0}% | {ours:.3} | {theirs:.3} | {:.2} |",
            theirs / ours
        );
    }
    drop(bench);
    specialisation(&Bench::new(&runtime, 4096)?)
}

fn specialisation(bench: &Bench) -> Outcome {
    heading(&["Box blur", "Arguments, ms", "Registers", "Constants, ms", "Registers", "Gain"]);
    let (image, shape) = (&bench.on_gpu[0], bench.on_gpu[0].shape());
    for width in [3, 7] {
        let general: Work<'_> = &|x, _| blur::with(x, shape[0], width).over(shape).collect();
        let special: Work<'_> =
            &|x, _| specialised_blur::with(x, shape[0], width).over(shape).collect();
        [general, special].into_iter().try_for_each(|work| bench.check(work))?;
        let [slow, fast] = race(
            9,
            0.03,
            [&mut |repeats| bench.time(general, repeats), &mut |repeats| {
                bench.time(special, repeats)
            }],
        )?;
        let registers = |launch: anyaccel::kernel::Launch<'_, f32>| {
            launch.over(shape).code().map(|code| code.registers().unwrap_or(0))
        };
        let (more, fewer) = (
            registers(blur::with(image, shape[0], width))?,
            registers(specialised_blur::with(image, shape[0], width))?,
        );
        println!(
            "| {width} × {width} | {:.3} | {more} | {:.3} | {fewer} | {:.2} |",
            slow * 1e3,
            fast * 1e3,
            slow / fast
        );
    }
    Ok(())
}
