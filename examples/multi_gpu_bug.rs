//! Finds two multi-GPU bugs on a machine with no GPU, by running the program on simulated ones.

use anyaccel::ndarray::{Array2, ArrayD};
use anyaccel::sim::{Fault, Simulation, When};
use anyaccel::{Reduction, Result, Runtime, collective};

type Program = fn(&Runtime, &Array2<f64>) -> Result<ArrayD<f64>>;

/// `xᵀ·x`, summed over the devices. It passes every test on one device.
fn first_draft(runtime: &Runtime, x: &Array2<f64>) -> Result<ArrayD<f64>> {
    let parts = collective::scatter(&runtime.cpu().upload(x)?, 0, runtime.devices())?;
    let mut gram = runtime.device()?.zeros([x.ncols(); 2])?;
    for part in &parts {
        // The bug: `gram` is on the first device, and `part` need not be.
        gram.gemm(1.0, part, anyaccel::Form::Transposed, part, anyaccel::Form::Plain, 1.0)?;
    }
    gram.download()
}

/// Right while every device works.
fn second_draft(runtime: &Runtime, x: &Array2<f64>) -> Result<ArrayD<f64>> {
    let parts = collective::scatter(&runtime.cpu().upload(x)?, 0, runtime.devices())?;
    let mut grams = parts.iter().map(|part| part.t().matmul(part)).collect::<Result<Vec<_>>>()?;
    collective::all_reduce(&mut grams, Reduction::Sum)?;
    grams[0].download()
}

/// Starts again on whatever is left if a device fails.
fn final_version(runtime: &Runtime, x: &Array2<f64>) -> Result<ArrayD<f64>> {
    match second_draft(runtime, x) {
        Err(error) if error.is_device_failure() => runtime
            .with_fallback(|device| device.upload(x).and_then(|x| x.t().matmul(&x)?.download())),
        outcome => outcome,
    }
}

fn main() -> Result<()> {
    let x = Array2::from_shape_fn((90, 4), |(i, j)| ((i * 7 + j * 3) % 11) as f64);
    let machines = [
        ("one GPU", Simulation::new(1)),
        ("three GPUs, two of them linked", Simulation::new(3).links([(0, 1)])),
        (
            "three GPUs, one of which dies",
            Simulation::new(3).fault(2, Fault::LostDevice, When::Nth(2)),
        ),
    ];
    let programs: [(&str, Program); 3] = [
        ("first draft", first_draft),
        ("second draft", second_draft),
        ("final version", final_version),
    ];
    for (name, program) in programs {
        println!("{name}");
        for (machine, simulation) in &machines {
            let runtime = Runtime::builder()
                .ignore_environment()
                .simulate(simulation.clone())
                .fallback(true)
                .build()?;
            match program(&runtime, &x) {
                Ok(gram) if gram == x.t().dot(&x).into_dyn() => println!("  {machine}: right"),
                Ok(_) => println!("  {machine}: WRONG"),
                Err(error) => println!("  {machine}: {error}"),
            }
        }
    }
    Ok(())
}
