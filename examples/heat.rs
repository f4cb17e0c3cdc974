//! Heat spreads from three hot discs through a plate with insulated edges and two slits. It writes
//! `heat.png`.

#[path = "common/picture.rs"]
mod picture;

use anyaccel::kernel::Input;
use anyaccel::{Device, kernel};

const SIDE: usize = 256;
const STEPS: usize = 1000;
/// The explicit scheme is stable up to 0.25.
const RATE: f32 = 0.2;

/// Row, column and radius.
const DISCS: [[f32; 3]; 3] = [[90.0, 100.0, 24.0], [170.0, 108.0, 16.0], [200.0, 190.0, 12.0]];

#[kernel]
fn discs(#[index] [i, j]: [usize; 2]) -> f32 {
    for [row, column, radius] in DISCS {
        if (i as f32 - row).hypot(j as f32 - column) < radius {
            return 1.0;
        }
    }
    0.0
}

/// Whether heat can be at a point. An index that has wrapped below zero is outside too.
#[kernel(helper)]
fn conducts(i: usize, j: usize) -> bool {
    let is_wall = j / 4 == SIDE / 8 && !is_in_a_slit(i);
    i < SIDE && j < SIDE && !is_wall
}

#[kernel(helper)]
fn is_in_a_slit(i: usize) -> bool {
    i.abs_diff(90) < 8 || i.abs_diff(170) < 8
}

#[kernel]
fn diffuse(#[index] [i, j]: [usize; 2], next: &mut f32, heat: &Input<f32, 2>, rate: f32) {
    let mut inflow = 0.0;
    for [row, column] in [[i.wrapping_sub(1), j], [i + 1, j], [i, j.wrapping_sub(1)], [i, j + 1]] {
        if conducts(i, j) && conducts(row, column) {
            inflow += heat[[row, column]] - heat[[i, j]];
        }
    }
    *next = heat[[i, j]] + rate * inflow;
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::auto()?;
    let mut heat = discs::with().on(&device).over([SIDE, SIDE]).collect()?;
    let mut next = heat.try_clone()?;
    let before = heat.sum()?.item()?;

    for _ in 0..STEPS {
        diffuse::launch(&mut next, &heat, RATE)?;
        std::mem::swap(&mut heat, &mut next);
    }

    let (after, hottest) = (heat.sum()?.item()?, heat.max()?.item()?);
    println!(
        "{STEPS} steps on {device}: the heat was {before:.2} and is {after:.2}; the hottest point is at {hottest:.4}"
    );
    if (after / before - 1.0).abs() > 1e-4 {
        return Err("the plate lost heat".into());
    }
    // The root brings the faint parts out.
    picture::write_png("heat.png", &heat.sqrt()?.download()?.into_dimensionality()?)?;
    println!("wrote heat.png");
    Ok(())
}
