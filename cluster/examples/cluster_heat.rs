//! Heat spreads through a plate with insulated edges, whose rows are divided among the ranks.
//!
//! `mpirun -n 3 cluster_heat [RESULT.npy]` gives the same answer as one process does.

use anyaccel::kernel;
use anyaccel::kernel::Input;
use anyaccel_cluster::{Boundary, Cluster, DistributedTensor};

const SHAPE: [usize; 2] = [250, 256];
const STEPS: usize = 500;
/// The explicit scheme is stable up to 0.25.
const RATE: f64 = 0.2;

/// Row, column and radius.
const DISCS: [[f64; 3]; 3] = [[80.0, 100.0, 24.5], [170.0, 108.0, 16.5], [200.0, 190.0, 12.5]];

#[kernel]
fn discs(#[index] [i, j]: [usize; 2], first_row: usize) -> f64 {
    for [row, column, radius] in DISCS {
        if ((first_row + i) as f64 - row).hypot(j as f64 - column) < radius {
            return 1.0;
        }
    }
    0.0
}

/// `heat` has one row of halo on each side, so its row `i + 1` is `next`'s row `i`.
#[kernel]
fn diffuse(#[index] [i, j]: [usize; 2], next: &mut f64, heat: &Input<f64, 2>, first_row: usize) {
    let (own, mut inflow) = (heat[[i + 1, j]], 0.0);
    for [row, column] in [[i, j], [i + 2, j], [i + 1, j.wrapping_sub(1)], [i + 1, j + 1]] {
        if (first_row + row).wrapping_sub(1) < SHAPE[0] && column < SHAPE[1] {
            inflow += heat[[row, column]] - own;
        }
    }
    *next = own + RATE * inflow;
}

/// Depends on where the heat is, which its sum does not.
#[kernel]
fn weighted_square(#[index] [i, j]: [usize; 2], heat: &f64, first_row: usize) -> f64 {
    *heat * *heat * (1.0 + (first_row + i + j) as f64 / 512.0)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cluster = Cluster::join()?;
    let start = DistributedTensor::from_fn(&cluster, SHAPE, 0, |device, rows| {
        discs::with(rows.start).on(device).over([rows.len(), SHAPE[1]]).collect()
    })?;
    let first_row = start.range().start;

    let (mut heat, mut next) =
        (start.with_halo(1, Boundary::Fixed)?, start.with_halo(1, Boundary::Fixed)?);
    for _ in 0..STEPS {
        diffuse::launch(&mut next.interior_mut()?, heat.padded(), first_row)?;
        next.exchange()?;
        std::mem::swap(&mut heat, &mut next);
    }

    let heat = heat.to_distributed()?;
    if (heat.sum()?.item()? / start.sum()?.item()? - 1.0).abs() > 1e-10 {
        return Err("the plate lost heat".into());
    }
    let checksum = heat.map(|own| weighted_square::launch(own, first_row))?.sum()?.item()?;
    if let Some(path) = std::env::args_os().nth(1) {
        heat.write_npy(path)?;
    }
    if cluster.rank() == 0 {
        println!("ranks: {}\nchecksum: {checksum:.6}", cluster.size());
    }
    Ok(())
}
