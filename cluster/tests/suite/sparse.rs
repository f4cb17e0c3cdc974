//! Divided sparse matrices, and the iterative solvers on them.

use crate::jobs::on_every_size;
use crate::{assert_fails, assert_near, assert_same, divided, random};
use anyaccel::iterative::{Eigensolver, Operator, Preconditioner, Solution, Solver};
use anyaccel::num_complex::Complex64;
use anyaccel::sparse::CsrMatrix;
use anyaccel::{Device, ErrorKind, Result, TensorRef};
use anyaccel_cluster::{Cluster, DistributedCsr, DistributedTensor};

type Entry = (usize, usize, Complex64);

/// Each rank gives every so-manyth entry, wherever its row is.
fn both(
    cluster: &Cluster,
    shape: [usize; 2],
    entries: &[Entry],
) -> (DistributedCsr<Complex64>, CsrMatrix<Complex64>) {
    let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) = entries.iter().copied().collect();
    let whole = CsrMatrix::from_triplets(&Device::cpu(), shape, &rows, &columns, &values).unwrap();
    let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) =
        entries.iter().copied().skip(cluster.rank()).step_by(cluster.size()).collect();
    (DistributedCsr::from_triplets(cluster, shape, &rows, &columns, &values).unwrap(), whole)
}

/// Dominated by its diagonal, with entries far from it, some of them repeated.
fn entries([rows, columns]: [usize; 2], is_hermitian: bool) -> Vec<Entry> {
    let mut all = Vec::from_iter(
        (0..rows.min(columns)).map(|at| (at, at, Complex64::from(12.0 + at as f64))),
    );
    for (row, column) in
        (0..rows).flat_map(|row| [(row, (row + 1) % columns), (row, (7 * row + 3) % columns)])
    {
        let value = Complex64::new(-1.0, (row % 3) as f64);
        all.push((row, column, value));
        all.extend(is_hermitian.then_some((column, row, value.conj())));
    }
    all
}

fn products(cluster: &Cluster, shape: [usize; 2]) -> Result<()> {
    let (a, whole) = both(cluster, shape, &entries(shape, false));
    let [y, x] = shape.map(|len| random::<Complex64>(&[len], 1));
    assert_same(&*a.matmul(&divided(cluster, &x, 0))?.gather()?, &*whole.matmul(&x)?);
    let (mut found, mut wanted) = (divided(cluster, &x, 0), x.try_clone()?);
    a.apply_adjoint(divided(cluster, &y, 0).local(), found.local_mut())?;
    whole.apply_adjoint(&y, &mut wanted)?;
    assert_same(&*found.gather()?, &wanted);
    assert_fails(
        a.matmul(&DistributedTensor::zeros(cluster, [shape[1] + 1], 0)?),
        ErrorKind::InvalidShape,
        &["needs a vector"],
    );
    Ok(())
}

type Solve<'a> =
    &'a dyn Fn(&dyn Operator<Complex64>, &TensorRef<Complex64>) -> Result<Solution<Complex64>>;

/// Returns the iterations of both.
fn solves(
    cluster: &Cluster,
    shape: [usize; 2],
    is_hermitian: bool,
    solve: Solve<'_>,
) -> [usize; 2] {
    let ((a, whole), b) =
        (both(cluster, shape, &entries(shape, is_hermitian)), random(&[shape[0]], 2));
    let (found, wanted) =
        (solve(&a, divided(cluster, &b, 0).local()).unwrap(), solve(&whole, &b).unwrap());
    assert_near(&cluster.all_gather(found.x(), 0).unwrap(), wanted.x(), 1e-8);
    [found.iterations(), wanted.iterations()]
}

#[test]
fn products_and_solvers_match() {
    on_every_size(|cluster| {
        [[53, 53], [31, 10], [2, 9]]
            .into_iter()
            .try_for_each(|shape| products(cluster, shape))
            .unwrap();
        for square in [[53; 2], [3; 2]] {
            let [found, wanted] = solves(cluster, square, true, &|a, b| Solver::new().cg(a, b));
            assert_eq!(found, wanted);
            let [found, wanted] =
                solves(cluster, square, false, &|a, b| Solver::new().restart(9).gmres(a, b));
            assert_eq!(found, wanted);
            solves(cluster, square, false, &|a, b| Solver::new().bicgstab(a, b));
            solves(cluster, square, true, &|a, b| {
                Solver::new().preconditioner(Preconditioner::IncompleteCholesky).cg(a, b)
            });
            solves(cluster, square, false, &|a, b| {
                Solver::new().preconditioner(Preconditioner::IncompleteLu).gmres(a, b)
            });
        }
        solves(cluster, [53, 20], false, &|a, b| Solver::new().lsqr(a, b));

        // Some ranks' blocks of this one are square.
        let (a, _) = both(cluster, [9, 8], &entries([9, 8], false));
        assert_fails(
            Solver::new().gmres(&a, divided(cluster, &random(&[9], 3), 0).local()),
            ErrorKind::InvalidShape,
            &["[9, 8]"],
        );
        assert_fails(Eigensolver::new(1).svds(&a), ErrorKind::InvalidArgument, &["divided"]);
        let column = if cluster.rank() == 0 { 5 } else { 0 };
        assert_fails(
            DistributedCsr::from_triplets(cluster, [5, 5], &[0], &[column], &[1.0]),
            ErrorKind::InvalidShape,
            &["column 5", "outside shape [5, 5]"],
        );
    });
}
