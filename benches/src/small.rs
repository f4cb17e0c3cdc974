//! Small operations on the GPU against PyTorch, where the cost is that of the call. In the loop, both
//! sides allocate each result.

use crate::Outcome;
use crate::chart::Headlines;
use crate::data::{check_elements, random};
use crate::peer::Peer;
use crate::timing::{heading, race, seconds};
use anyaccel::{Result, Runtime, Tensor, TensorRef};

/// The operations in one recording.
const RECORDED: usize = 100;

type Operation = fn(&TensorRef<f32>, &TensorRef<f32>) -> Result<Tensor<f32>>;

pub fn run(headlines: &mut Headlines) -> Outcome {
    let (runtime, mut peer) = (Runtime::builder().select("cuda").build()?, Peer::start()?);
    let device = runtime.device()?;
    println!("{}", device.info());
    heading(&["f32", "PyTorch, µs", "anyaccel in a loop", "Ratio", "Replayed", "Ratio"]);
    let cases: [(&str, &str, &[usize], Operation); 7] = [
        ("Add, 1024 elements", "add 1024", &[1024], |x, y| x.add(y)),
        ("32 × 32 product", "product f32 32 32 32", &[32, 32], TensorRef::matmul),
        ("64 × 64 product", "product f32 64 64 64", &[64, 64], TensorRef::matmul),
        (
            "100000 products of 4 × 4",
            "product f32 4 4 4 100000",
            &[100_000, 4, 4],
            TensorRef::matmul,
        ),
        (
            "10000 products of 12 × 12",
            "product f32 12 12 12 10000",
            &[10_000, 12, 12],
            TensorRef::matmul,
        ),
        (
            "10000 products of 16 × 16",
            "product f32 16 16 16 10000",
            &[10_000, 16, 16],
            TensorRef::matmul,
        ),
        (
            "2000 products of 32 × 32",
            "product f32 32 32 32 2000",
            &[2000, 32, 32],
            TensorRef::matmul,
        ),
    ];
    for (index, (label, request, shape, operation)) in cases.into_iter().enumerate() {
        peer.ask(request)?;
        let [a, b] = [(); 2].map(|()| random::<f32>(shape));
        let (x, y) = (device.upload(&a)?, device.upload(&b)?);
        let operation = |x: &TensorRef<f32>, y: &TensorRef<f32>| {
            operation(x, y).and_then(|result| result.evaluate().map(|()| result))
        };
        let mut last = operation(&x, &y)?;
        let (recording, mut replayed) = device
            .record(|| (1..RECORDED).try_fold(operation(&x, &y)?, |_, _| operation(&x, &y)))?;
        replayed.fill(f32::NAN)?;
        let timed = |repeats, work: &mut dyn FnMut() -> Result<()>| {
            seconds(|| {
                Ok((0..repeats).try_for_each(|_| work()).and_then(|()| device.synchronize())?)
            })
        };
        let [theirs, in_a_loop, replaying] = race(
            9,
            0.02,
            [
                &mut |repeats| peer.time(repeats),
                &mut |repeats| {
                    timed(repeats, &mut || operation(&x, &y).map(|result| last = result))
                },
                &mut |repeats| timed(repeats, &mut || recording.replay()),
            ],
        )?;
        let expected =
            operation(&runtime.cpu().upload(&a)?, &runtime.cpu().upload(&b)?)?.download()?;
        check_elements(&last.download()?, &expected)
            .and(check_elements(&replayed.download()?, &expected))?;
        let ours = [in_a_loop, replaying / RECORDED as f64];
        let cells = ours.map(|time| format!("{:.2} | {:.2}", time * 1e6, theirs / time));
        println!("| {label} | {:.2} | {} |", theirs * 1e6, cells.join(" | "));
        if index < 2 {
            headlines.set(&format!("{label}, in a loop"), "PyTorch", theirs / ours[0]);
            headlines.set(&format!("{label}, replayed"), "PyTorch", theirs / ours[1]);
        }
    }
    Ok(())
}
