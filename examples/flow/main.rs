//! Two-dimensional turbulence decays, and its eddies merge. It writes the vorticity to `flow.png`.
//!
//! Give a number for a shorter or longer run than 600 steps.

#[path = "../common/picture.rs"]
mod picture;
mod solver;

use anyaccel::Device;
use solver::Flow;

const SIDE: usize = 256;
const DT: f32 = 0.005;
const VISCOSITY: f32 = 1e-3;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let steps: usize = match std::env::args().nth(1) {
        Some(text) => text.parse().map_err(|_| format!("{text:?} is not a number of steps"))?,
        None => 600,
    };
    let device = Device::auto()?;
    let mut flow = Flow::new(&solver::eddies(&device, SIDE)?, VISCOSITY)?;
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
