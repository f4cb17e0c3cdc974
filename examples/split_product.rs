//! One product on all the devices there are: by the runtime, and by hand.
//!
//! Try `ACCEL=sim:4`, or `ACCEL=logical:2` on one GPU.

use anyaccel::ndarray::Array2;
use anyaccel::{Result, Runtime, collective};

fn main() -> Result<()> {
    let runtime = Runtime::global()?;
    runtime.warm_up()?;
    // Small whole numbers, so that every device gets exactly the same answer.
    let a = Array2::from_shape_fn((3000, 1000), |(i, j)| ((i + 2 * j) % 7) as f32);
    let b = Array2::from_shape_fn((1000, 1200), |(i, j)| ((3 * i + j) % 5) as f32);

    // A host function cuts the product into tiles, and faster devices take more of them.
    let (automatic, placements) = Runtime::explain(|| runtime.matmul(&a, &b));
    println!("placed on {}\n{}", placements[0], runtime.stats());

    // By hand, each device gets some rows of `a` and all of `b`.
    let (devices, cpu) = (runtime.devices(), runtime.cpu());
    let rows = collective::scatter(&cpu.upload(&a)?, 0, devices)?;
    let copies = collective::broadcast(&cpu.upload(&b)?, devices)?;
    let parts =
        rows.iter().zip(&copies).map(|(rows, b)| rows.matmul(b)).collect::<Result<Vec<_>>>()?;
    println!("by hand: {parts:?}");
    let by_hand = collective::gather(&parts, 0, cpu)?.download()?;

    assert_eq!(by_hand, automatic?.into_dyn());
    println!("the two results agree");
    Ok(())
}
