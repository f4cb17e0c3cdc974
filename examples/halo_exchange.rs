//! Heat spreads on a grid whose rows are divided among the devices. Before each step, neighbours
//! exchange their edge rows.
//!
//! Try `ACCEL=sim:3`, or `ACCEL=logical:2` on one GPU.

// In `s![1..-1]`, a negative end counts from the back.
#![allow(clippy::reversed_empty_ranges)]

use anyaccel::ndarray::{Array2, ArrayD, Axis, concatenate, s};
use anyaccel::{Device, Form, Result, Runtime, Tensor};

const SIDE: usize = 192;
const STEPS: usize = 100;
const RATE: f64 = 0.2;

/// Some rows of the grid, between two halo rows.
struct Strip {
    heat: Tensor<f64>,
    next: Tensor<f64>,
    /// The five-point stencil as two products: `next = down · heat + inner rows · across`.
    down: Tensor<f64>,
    across: Tensor<f64>,
}

/// A band matrix with `middle` on the diagonal that starts `offset` columns in.
fn band(rows: usize, columns: usize, offset: usize, middle: f64) -> Array2<f64> {
    Array2::from_shape_fn((rows, columns), |(i, j)| {
        [middle, RATE, 0.0][(i + offset).abs_diff(j).min(2)]
    })
}

impl Strip {
    fn new(device: &Device, rows: &Array2<f64>) -> Result<Self> {
        let height = rows.nrows();
        let mut heat = device.zeros([height + 2, SIDE])?;
        heat.slice_mut(s![1..-1, ..])?.upload_from(rows)?;
        Ok(Self {
            next: heat.try_clone()?,
            heat,
            down: device.upload(&band(height, height + 2, 1, 1.0 - 4.0 * RATE))?,
            across: device.upload(&band(SIDE, SIDE, 0, 0.0))?,
        })
    }

    fn step(&mut self) -> Result<()> {
        let (inner, mut next) =
            (self.heat.slice(s![1..-1, ..])?, self.next.slice_mut(s![1..-1, ..])?);
        self.down.matmul_into(&self.heat, &mut next)?;
        next.gemm(1.0, &inner, Form::Plain, &self.across, Form::Plain, 1.0)?;
        std::mem::swap(&mut self.heat, &mut self.next);
        Ok(())
    }
}

fn simulate(devices: &[Device], start: &Array2<f64>) -> Result<ArrayD<f64>> {
    let rows = start.axis_chunks_iter(Axis(0), SIDE.div_ceil(devices.len()));
    let mut strips = devices
        .iter()
        .zip(rows)
        .map(|(device, rows)| Strip::new(device, &rows.to_owned()))
        .collect::<Result<Vec<_>>>()?;
    for _ in 0..STEPS {
        // No waiting is needed: each copy is ordered after the step that made its row.
        for border in 1..strips.len() {
            let [upper, lower] = &mut strips[border - 1..=border] else { unreachable!() };
            upper.heat.slice(s![-2, ..])?.copy_to(&mut lower.heat.slice_mut(s![0, ..])?)?;
            lower.heat.slice(s![1, ..])?.copy_to(&mut upper.heat.slice_mut(s![-1, ..])?)?;
        }
        strips.iter_mut().try_for_each(Strip::step)?;
    }
    let parts = strips
        .iter()
        .map(|strip| strip.heat.slice(s![1..-1, ..])?.download())
        .collect::<Result<Vec<_>>>()?;
    let views: Vec<_> = parts.iter().map(|part| part.view()).collect();
    Ok(concatenate(Axis(0), &views).expect("the strips have one width"))
}

fn main() -> Result<()> {
    let runtime = Runtime::global()?;
    runtime.device()?;
    let devices = runtime.devices();
    for pair in devices.windows(2) {
        println!("{} to {}: {:?}", pair[0], pair[1], pair[0].copy_strategy(&pair[1])?);
    }
    let start =
        Array2::from_shape_fn((SIDE, SIDE), |(i, j)| f64::from(i.abs_diff(j) < 10 && i % 16 < 8));
    let divided = simulate(devices, &start)?;
    println!("{}", runtime.stats());
    let whole = simulate(&[Device::cpu()], &start)?;
    let difference = (&divided - &whole).fold(0.0, |largest, x| x.abs().max(largest));
    println!(
        "after {STEPS} steps in {} strip(s), the largest difference from one CPU is {difference:.1e}",
        devices.len()
    );
    assert!(difference < 1e-12);
    Ok(())
}
