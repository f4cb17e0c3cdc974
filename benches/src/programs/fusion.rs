//! Formulas written from parts, against the device's own copy and the same parts in the peers.

use super::twin::{Twins, describe};
use crate::Outcome;
use crate::timing::{heading, race, seconds};
use anyaccel::ndarray::{arr0, s};
use anyaccel::{Fusion, Keep, Result, Runtime, Tensor, formula};

type Formula = fn(&[Tensor<f32>; 3]) -> Result<Tensor<f32>>;

/// The inputs are copies of so many random rows, which the peers get too.
const ROWS: usize = 128;
const ROW_LENGTHS: [usize; 8] = [32, 100, 384, 1024, 4096, 5001, 16384, 32768];

/// Each has a name, and how many arrays must pass through memory.
pub const FORMULAS: [(&str, f64, Formula); 3] = [
    ("chain", 3.0, |[x, y, _]| {
        formula!((((x * 1.5 + y) * x - 0.25).abs() + 1).sqrt() * 0.5 / 3 - y)
    }),
    ("softmax", 2.0, |[x, ..]| {
        let e = formula!((x - x.max_axes(Keep([-1]))).exp())?;
        formula!(e / e.sum_axes(Keep([-1])))
    }),
    ("layer_norm", 2.0, |[x, _, row]| {
        let d = formula!(x - x.mean_axes(Keep([-1])))?;
        formula!(d / ((d * d).mean_axes(Keep([-1])) + 1e-5).sqrt() * row + row)
    }),
];

pub fn run() -> Outcome {
    let device = Runtime::builder().fusion(Fusion::Blocking).build()?.device()?;
    println!("{}", device.info());
    let (mut twins, elements) =
        (Twins::start(&device, false)?, if device.is_cpu() { 1 << 24 } else { 1 << 27 });
    heading(&["Formula", "Shape", "anyaccel, ms", "Share of a copy's bandwidth", "Peers"]);
    for (name, arrays, formula) in FORMULAS {
        for len in ROW_LENGTHS.into_iter().filter(|&len| name != "chain" || len == 5001) {
            let copies = elements / (ROWS * len);
            let [x, y] = [1, 2].map(|seed| device.normal::<f32>([ROWS, len], seed));
            let (x, y, row) = (x?, y?, device.normal([len], 3)?);
            twins.prepare(name, &|archive| {
                archive.add("copies", &arr0(copies as i64))?;
                [("x", &x), ("y", &y), ("row", &row)]
                    .iter()
                    .try_for_each(|(name, own)| archive.add(name, &own.download()?))
            })?;
            let inputs = [x.tile([copies, 1])?, y.tile([copies, 1])?, row];
            twins.check(
                name,
                &formula(&inputs)?.slice(s![(copies - 1) * ROWS.., ..])?.download()?,
                1e-5,
            )?;
            let time = |repeats: usize, work: Formula| {
                seconds(|| {
                    Ok((0..repeats)
                        .try_for_each(|_| work(&inputs)?.evaluate())
                        .and_then(|()| device.synchronize())?)
                })
            };
            let mut ours = |repeats| time(repeats, formula);
            let [fused, copy] =
                race(7, 0.02, [&mut ours, &mut |repeats| time(repeats, |[x, ..]| x.try_clone())])?;
            let (share, peers) =
                (arrays / fused / (2.0 / copy), describe(&twins.race(3, &mut ours)?));
            println!(
                "| {name} | {} × {len} | {:.3} | {share:.2} | {peers} |",
                copies * ROWS,
                fused * 1e3
            );
        }
    }
    Ok(())
}
