//! Complete and incomplete factors of sparse matrices.

use super::dense::{assert_solves, with_unused_upper};
use super::{Entry, adjoint, assert_near, read, rounded, upload};
use crate::support::assert_fails;
use crate::support::dense::{Dense, place, random_dense};
use crate::support::devices::on_every_device;
use crate::support::numbers::{Random, for_each_field};
use anyaccel::Device;
use anyaccel::ErrorKind::{InvalidArgument, InvalidShape, NotPositiveDefinite, Singular};
use anyaccel::iterative::{Preconditioner, Solver};
use anyaccel::ndarray::{Array2, Axis, array};
use anyaccel::sparse::{self, CsrMatrix};

fn csr<T: Entry>(device: &Device, a: &Dense) -> CsrMatrix<T> {
    CsrMatrix::from_dense(&upload::<T>(device, a)).unwrap()
}

fn complete<T: Entry>(device: &Device, random: &mut Random) {
    // faer takes the last by supernodes.
    for (n, density) in [(0, 0.0), (1, 0.0), (30, 0.1), (300, 0.05)] {
        let mut a = random_dense::<T>(random, [n, n]);
        a.mapv_inplace(|z| z * f64::from(random.unit() < density));
        let positive = rounded::<T>(&(a.dot(&adjoint(&a)) + Dense::eye(n)));
        // With its rows shuffled, it needs pivots.
        let general = rounded::<T>(&(a + Dense::eye(n) * 3.0).select(Axis(0), &random.shuffled(n)));
        let b = random_dense::<T>(random, [n, 3]);
        for (a, factors) in [
            (&general, sparse::lu(&csr::<T>(device, &general))),
            (&positive, sparse::cholesky(&csr::<T>(device, &with_unused_upper(&positive)))),
        ] {
            let x = factors.unwrap().solve(&place::<T>(device, &b, random).tensor()).unwrap();
            assert_solves::<T>(a, &read(&x), &b, "a sparse solve");
        }
    }
}

#[test]
fn complete_factors_solve() {
    on_every_device(None, |_, device| for_each_field!(complete(device, &mut Random(1))));
}

fn incomplete<T: Entry>(device: &Device, random: &mut Random) {
    // A band fills in nothing, so its incomplete factors are exact.
    let noise = random_dense::<T>(random, [40, 40]);
    let general = rounded::<T>(&Dense::from_shape_fn((40, 40), |(i, j)| {
        noise[[i, j]] * f64::from(i.abs_diff(j) < 3) + 7.0 * f64::from(i == j)
    }));
    let (positive, x) =
        (rounded::<T>(&(&general + adjoint(&general))), random_dense::<T>(random, [40, 2]));
    for (a, factors) in [
        (&general, sparse::incomplete_lu(&csr::<T>(device, &general))),
        (&positive, sparse::incomplete_cholesky(&csr::<T>(device, &with_unused_upper(&positive)))),
    ] {
        assert_near::<T>(
            &read(&factors.unwrap().solve(&upload::<T>(device, &a.dot(&x))).unwrap()),
            &x,
            10.0,
            "x",
        );
    }
}

#[test]
fn incomplete_factors_are_exact_where_nothing_fills_in() {
    on_every_device(None, |_, device| for_each_field!(incomplete(device, &mut Random(2))));
}

#[test]
fn bad_matrices_are_refused_with_the_cause() {
    on_every_device(None, |_, device| {
        let of = |a: Array2<f64>| CsrMatrix::from_dense(&device.upload(&a).unwrap()).unwrap();
        assert_fails(sparse::lu(&of(array![[1.0, 2.0], [0.0, 0.0]])), Singular, &["row 1"]);
        assert_fails(
            sparse::lu(&of(array![[1.0, 1.0, 1.0], [1.0, 0.0, 0.0], [1.0, 0.0, 0.0]])),
            Singular,
            &["dependent"],
        );
        assert_fails(
            sparse::lu(&of(array![[1.0, f64::NAN], [0.0, 1.0]])),
            InvalidArgument,
            &["[0, 1]", "NaN"],
        );
        assert_fails(sparse::cholesky(&of(array![[1.0, 2.0, 3.0]])), InvalidShape, &["square"]);
        assert_fails(
            sparse::cholesky(&of(array![[1.0, 0.0], [2.0, 1.0]])),
            NotPositiveDefinite,
            &[],
        );
        assert_fails(
            sparse::incomplete_cholesky(&of(array![[1.0, 0.0], [2.0, 0.0]])),
            NotPositiveDefinite,
            &["[1, 1]"],
        );
        assert_fails(
            sparse::incomplete_lu(&of(array![[0.0, 1.0], [1.0, 0.0]])),
            Singular,
            &["row 0"],
        );
        assert_fails(
            sparse::solve(&of(Array2::eye(2)), &device.ones([3]).unwrap()),
            InvalidShape,
            &["[3]"],
        );

        // A ring's Laplacian is singular, though no pivot need come out as zero.
        let ring = of(Array2::from_shape_fn((200, 200), |(i, j)| match i.abs_diff(j) {
            0 => 0.2,
            1 | 199 => -0.1,
            _ => 0.0,
        }));
        assert_fails(sparse::lu(&ring), Singular, &["lsqr"]);
        assert_fails(sparse::cholesky(&ring), NotPositiveDefinite, &[]);

        // Kershaw's matrix is positive definite, but has no incomplete factor without a shift.
        let kershaw = of(array![
            [3.0, -2.0, 0.0, 2.0],
            [-2.0, 3.0, -2.0, 0.0],
            [0.0, -2.0, 3.0, -2.0],
            [2.0, 0.0, -2.0, 3.0]
        ]);
        let solver = Solver::new().preconditioner(Preconditioner::IncompleteCholesky);
        assert!(solver.cg(&kershaw, &device.ones([4]).unwrap()).unwrap().iterations() <= 5);
    });
}
