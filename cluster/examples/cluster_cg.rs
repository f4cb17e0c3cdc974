//! Solves Poisson's equation on a grid by conjugate gradients. Each rank assembles and holds only its own rows.
//!
//! `mpirun -n 3 cluster_cg` gives the same answer as one process does.

use anyaccel::iterative::Solver;
use anyaccel::ndarray::Array1;
use anyaccel_cluster::{Cluster, DistributedCsr, DistributedTensor};

const SIDE: usize = 128;
const UNKNOWNS: usize = SIDE * SIDE;

fn main() -> Result<(), anyaccel::Error> {
    let cluster = Cluster::join()?;
    let b = DistributedTensor::from_fn(&cluster, [UNKNOWNS], 0, |device, points| {
        let source = |point: usize| (point / SIDE + 2 * (point % SIDE)) as f64 / UNKNOWNS as f64;
        device.upload(&Array1::from_iter(points.map(source)))
    })?;

    let (mut rows, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for point in b.range() {
        let (i, j) = (point / SIDE, point % SIDE);
        let stencil =
            [[i, j], [i.wrapping_sub(1), j], [i + 1, j], [i, j.wrapping_sub(1)], [i, j + 1]];
        for [row, column] in stencil.into_iter().filter(|at| at[0] < SIDE && at[1] < SIDE) {
            rows.push(point);
            columns.push(row * SIDE + column);
            values.push(if [row, column] == [i, j] { 4.0 } else { -1.0 });
        }
    }
    let a = DistributedCsr::from_triplets(&cluster, [UNKNOWNS; 2], &rows, &columns, &values)?;

    let solution = Solver::new().tolerance(1e-11).cg(&a, b.local())?;
    let (iterations, residual) = (solution.iterations(), solution.residual());
    let checksum = DistributedTensor::from_local(&cluster, solution.into_x(), 0)?.norm()?.item()?;
    if cluster.rank() == 0 {
        println!(
            "{UNKNOWNS} unknowns took {iterations} iterations, to a residual of {residual:.1e}"
        );
        println!("ranks: {}\nchecksum: {checksum:.5}", cluster.size());
    }
    Ok(())
}
