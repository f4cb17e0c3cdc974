//! A few eigenvalues and singular values, against those of the dense solvers.

use super::general_eigenvalues::read_complex;
use super::{Entry, adjoint, assert_near, norm, read, rounded, upload};
use crate::support::assert_fails;
use crate::support::dense::{Dense, random_dense};
use crate::support::devices::on_every_device;
use crate::support::numbers::{Random, for_each_field};
use anyaccel::ErrorKind::{InvalidArgument, InvalidShape, NotConverged, Singular};
use anyaccel::iterative::{Eigensolver, Operator, Which};
use anyaccel::ndarray::{Array1, Array2, s};
use anyaccel::num_complex::Complex64;
use anyaccel::sparse::CsrMatrix;
use anyaccel::{Device, Result, TensorRef, linalg};

const COUNT: usize = 4;

type Score<'a> = &'a dyn Fn(&Complex64) -> f64;

fn scattered<T: Entry>(random: &mut Random, shape: [usize; 2]) -> Dense {
    let mut a = random_dense::<T>(random, shape);
    a.indexed_iter_mut().for_each(|((i, j), z)| *z *= f64::from(i == j || random.unit() < 0.1));
    a
}

fn against_dense<T: Entry>(device: &Device, random: &mut Random, n: usize) {
    let (general, tolerance) =
        (scattered::<T>(random, [n, n]), if T::EPSILON > 1e-10 { 1e-4 } else { 1e-9 });
    let (hermitian, shift) = (rounded::<T>(&(&general + adjoint(&general))), Complex64::from(0.25));
    let solver = || Eigensolver::<T>::new(COUNT);
    for (a, is_hermitian) in [(&hermitian, true), (&general, false)] {
        let dense = upload::<T>(device, a);
        let (all, sparse) = (
            read_complex(&linalg::eigvals(&dense).unwrap()),
            CsrMatrix::from_dense(&dense).unwrap(),
        );
        let cases: [(_, Score<'_>); 3] = [
            (solver(), &|value| value.norm()),
            (solver().which(Which::Smallest), &|value| -value.re),
            (solver().near(T::nearest(shift)), &|value| -(value - shift).norm()),
        ];
        for (solver, score) in cases {
            let (values, vectors) = match is_hermitian {
                true => solver
                    .eigsh(&sparse)
                    .map(|own| (read(own.values()), read(own.vectors())))
                    .unwrap(),
                false => solver
                    .eigs(&sparse)
                    .map(|own| (read_complex(own.values()), read_complex(own.vectors())))
                    .unwrap(),
            };
            let [got, wanted] = [&values, &all].map(|values| {
                let mut scores = Vec::from_iter(values.iter().map(score));
                scores.sort_by(|a, b| b.total_cmp(a));
                scores
            });
            assert!(
                got.iter()
                    .zip(&wanted)
                    .all(|(got, wanted)| (got - wanted).abs() <= 10.0 * tolerance),
                "{got:?} for {wanted:?}"
            );
            assert!(norm(&(a.dot(&vectors) - &vectors * &values.t())) <= tolerance * norm(a));
            assert!(
                values.iter().is_sorted_by_key(|value| value.re)
                    && (norm(&vectors) - 2.0).abs() < 1e-5
            );
        }
    }
    for shape in [[n, n + 9], [n + 9, n]] {
        let a = scattered::<T>(random, shape);
        let dense = upload::<T>(device, &a);
        let found = solver().svds(&CsrMatrix::from_dense(&dense).unwrap()).unwrap();
        let (u, values, v) = (read(found.u()), read(found.values()), adjoint(&read(found.vh())));
        assert_near::<T>(
            &values,
            &read(&linalg::svdvals(&dense).unwrap()).slice(s![..COUNT, ..]).to_owned(),
            100.0,
            "σ",
        );
        assert!(
            norm(&(a.dot(&v) - &u * &values.t())) + norm(&(adjoint(&a).dot(&u) - &v * &values.t()))
                <= tolerance * norm(&a)
        );
    }
}

#[test]
fn the_wanted_values_are_the_dense_solvers() {
    on_every_device(None, |runtime, device| {
        for n in [COUNT, 90].into_iter().filter(|_| runtime.devices().len() == 1) {
            for_each_field!(against_dense(device, &mut Random(crate::support::seed()), n));
        }
    });
}

/// A diagonal matrix, which is never stored as one.
struct Weights(anyaccel::Tensor<f64>);

impl Operator<f64> for Weights {
    fn apply(&self, x: &TensorRef<f64>, y: &mut TensorRef<f64>) -> Result<()> {
        x.mul_into(&self.0, y)
    }

    fn apply_adjoint(&self, x: &TensorRef<f64>, y: &mut TensorRef<f64>) -> Result<()> {
        self.apply(x, y)
    }

    fn extent(&self) -> Result<(Device, [usize; 2])> {
        Ok((self.0.device().clone(), [self.0.len(); 2]))
    }
}

#[test]
fn every_copy_of_a_repeated_value_is_found() {
    on_every_device(None, |_, device| {
        let ramp = |i: usize| if i < 3 { 1.02 } else { i as f64 / 200.0 };
        let cases: [(&dyn Fn(usize) -> f64, _); 3] = [
            (&ramp, [0.995, 1.02, 1.02, 1.02]),
            (&|_| 1.0, [1.0; 4]),
            (&|i| f64::from(i < 2), [0.0, 0.0, 1.0, 1.0]),
        ];
        for (weight, wanted) in cases {
            let a = Weights(device.upload(&Array1::from_shape_fn(200, weight)).unwrap());
            let wanted = Dense::from_shape_fn((4, 1), |(i, _)| wanted[i].into());
            let found = Eigensolver::new(4).eigsh(&a).unwrap();
            assert_near::<f64>(&read(found.values()), &wanted, 100.0, "eigsh");
            super::dense::assert_orthonormal::<f64>(&read(found.vectors()), "the eigenvectors");
            assert_near::<f64>(
                &read_complex(Eigensolver::new(4).eigs(&a).unwrap().values()),
                &wanted,
                1e6,
                "eigs",
            );
            let values = Eigensolver::new(4).svds(&a).unwrap().into_parts().1;
            assert_near::<f64>(&read(&values.flip(0).unwrap()), &wanted, 100.0, "svds");
        }
    });
}

#[test]
fn a_search_ends_when_every_value_is_as_wanted_as_the_next() {
    on_every_device(None, |_, device| {
        // Quarter turns at a few speeds have the real parts 0, and each value many times.
        let turns = Array2::from_shape_fn((60, 60), |(i, j)| {
            f64::from(i / 2 == j / 2) * (i as f64 - j as f64) * (1 + i / 2 % 3) as f64
        });
        let solver = Eigensolver::new(9).basis(15).which(Which::Largest);
        let values = read_complex(solver.eigs(&device.upload(&turns).unwrap()).unwrap().values());
        assert!(
            values.iter().all(|z| z.re.abs() < 1e-9
                && (z.im - z.im.round()).abs() < 1e-9
                && z.im.abs() > 0.5)
        );
    });
}

#[test]
fn a_search_that_cannot_succeed_says_why() {
    on_every_device(None, |_, device| {
        let ramp = device.upload(&Array2::from_diag(&Array1::range(0.0f64, 100.0, 1.0))).unwrap();
        let (noise, solver) = (device.normal::<f64>([20, 20], 1).unwrap(), || Eigensolver::new(2));
        assert_fails(
            solver().max_iterations(1).eigsh(&ramp),
            NotConverged,
            &["0 of 2", "max_iterations"],
        );
        assert_fails(solver().eigsh(&noise), NotConverged, &["Hermitian"]);
        assert_fails(solver().near(3.0).eigsh(&ramp), Singular, &["shift"]);
        assert_fails(solver().eigs(&noise.mul(f64::NAN).unwrap()), InvalidArgument, &["NaN"]);
        assert_fails(
            solver().start(&device.zeros([20]).unwrap()).eigs(&noise),
            InvalidArgument,
            &["start"],
        );
        assert_fails(solver().basis(3).eigs(&noise), InvalidArgument, &["basis"]);
        assert_fails(solver().which(Which::Smallest).svds(&noise), InvalidArgument, &["greatest"]);
        assert_fails(Eigensolver::new(21).eigs(&noise), InvalidShape, &["20 values"]);
    });
}
