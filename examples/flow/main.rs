//! Two-dimensional turbulence decays, and its eddies merge. It writes the vorticity to `flow.png`.
//!
//! Give a number for a shorter or longer run than 600 steps.

#[path = "../common/picture.rs"]
mod picture;
mod solver;

use anyaccel::num_complex::Complex32;
use anyaccel::{Device, FftOptions, kernel};
use solver::{Flow, waves};

const SIDE: usize = 256;
const DT: f32 = 0.005;
const VISCOSITY: f32 = 1e-3;

/// Keeps the waves of about eight periods.
#[kernel]
fn band_pass(#[index] bin: [usize; 2], value: &mut Complex32) {
    let (ky, kx) = waves(bin, SIDE);
    *value *= (-(kx.hypot(ky) - 8.0).powi(2) / 8.0).exp();
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let steps: usize = match std::env::args().nth(1) {
        Some(text) => text.parse().map_err(|_| format!("{text:?} is not a number of steps"))?,
        None => 600,
    };
    let (device, plane) = (Device::auto()?, FftOptions::new().axes([-2, -1]));
    let mut spectrum = device.normal::<f32>([SIDE, SIDE], 2024)?.rfft_with(&plane)?;
    band_pass::launch(&mut spectrum)?;
    let mut eddies = spectrum.irfft_with(SIDE, &plane)?;
    let root_mean_square = eddies.norm()?.item()? / SIDE as f32;
    eddies.mul_assign(5.0 / root_mean_square)?;

    let mut flow = Flow::new(&eddies, VISCOSITY)?;
    println!("{SIDE} × {SIDE} points on {device}");
    for step in 0..steps {
        if step % 100 == 0 {
            println!("t = {:.1}: energy {:.4}", step as f32 * DT, flow.energy()?);
        }
        flow.step(DT)?;
    }
    println!("t = {:.1}: energy {:.4}", steps as f32 * DT, flow.energy()?);
    picture::write_png("flow.png", &flow.vorticity()?.download()?.into_dimensionality()?)?;
    println!("wrote flow.png");
    Ok(())
}
