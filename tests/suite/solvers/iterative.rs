//! The iterative solvers of systems: what they find, and what they say of it.

use super::{Entry, adjoint, norm, read, rounded, upload};
use crate::support::assert_fails;
use crate::support::dense::{Dense, place_vector, random_dense};
use crate::support::devices::on_every_device;
use crate::support::numbers::{Random, for_each_field};
use anyaccel::ErrorKind::{InvalidArgument, InvalidShape, NotConverged};
use anyaccel::iterative::{Operator, Preconditioner, Solution, Solver, Stop};
use anyaccel::ndarray::{Array1, Array2, arr1, array};
use anyaccel::num_complex::Complex64;
use anyaccel::sparse::CsrMatrix;
use anyaccel::{Device, Family, Result, TensorRef};
use std::ops::ControlFlow;

const ORDER: usize = 120;

/// A band whose diagonal outweighs the rest.
fn band<T: Entry>(random: &mut Random) -> Dense {
    let noise = random_dense::<T>(random, [ORDER; 2]);
    Dense::from_shape_fn(noise.dim(), |(i, j)| match i.abs_diff(j) {
        0 => noise[[i, j]] + 5.0 + (i % 7) as f64,
        1 | 9 => noise[[i, j]],
        _ => Complex64::ZERO,
    })
}

fn both_converge<T: Entry>(device: &Device, random: &mut Random) {
    let (general, tolerance) = (rounded::<T>(&band::<T>(random)), 100.0 * T::EPSILON);
    let hermitian = rounded::<T>(&(&general + adjoint(&general)));
    let huge = if T::EPSILON > 1e-10 { 2f64.powi(80) } else { 2f64.powi(700) };
    for (preconditioner, unit) in
        [(Preconditioner::Jacobi, huge), (Preconditioner::None, 1.0 / huge)]
    {
        let b = random_dense::<T>(random, [ORDER, 1]).mapv(|z| z * unit);
        let placed = place_vector::<T>(device, &b, random);
        let solver =
            || Solver::new().tolerance(tolerance).preconditioner(preconditioner).restart(7);
        let sparse = |dense| CsrMatrix::from_dense(&upload::<T>(device, dense)).unwrap();
        let solutions = [
            (solver().cg(&sparse(&hermitian), &placed.tensor()), &hermitian),
            (solver().gmres(&sparse(&general), &placed.tensor()), &general),
            (solver().gmres(&upload::<T>(device, &general), &placed.tensor()), &general),
        ];
        for (solution, a) in solutions {
            let solution = solution.unwrap();
            let residual = norm(&(a.dot(&read(solution.x())) - &b)) / norm(&b);
            assert!(
                solution.converged() && solution.residual() <= tolerance,
                "{} {:?}",
                T::DTYPE,
                solution.stop()
            );
            assert!(
                (residual - solution.residual()).abs() <= 2.0 * T::EPSILON
                    && (5..70).contains(&solution.iterations())
            );
        }
        placed.assert_unchanged();
    }
}

fn preconditioned<T: Entry>(device: &Device, random: &mut Random) {
    let (general, tolerance) = (rounded::<T>(&band::<T>(random)), 100.0 * T::EPSILON);
    let (hermitian, b) =
        (rounded::<T>(&(&general + adjoint(&general))), random_dense::<T>(random, [ORDER, 1]));
    let target = upload::<T>(device, &b).into_shape([ORDER]).unwrap();
    type Method<T> = fn(Solver<'_, T>, &CsrMatrix<T>, &TensorRef<T>) -> Result<Solution<T>>;
    let cases: [(Method<T>, _, _); 3] = [
        (|solver, a, b| solver.cg(a, b), &hermitian, Preconditioner::IncompleteCholesky),
        (|solver, a, b| solver.gmres(a, b), &general, Preconditioner::IncompleteLu),
        (|solver, a, b| solver.bicgstab(a, b), &general, Preconditioner::IncompleteLu),
    ];
    for (method, dense, incomplete) in cases {
        let a = CsrMatrix::from_dense(&upload::<T>(device, dense)).unwrap();
        let (exact, solver) =
            (anyaccel::sparse::lu(&a).unwrap(), || Solver::new().tolerance(tolerance));
        let solvers =
            [solver().precondition_with(&exact), solver().preconditioner(incomplete), solver()];
        let counts = solvers.map(|solver| {
            let solution = method(solver, &a, &target).unwrap();
            assert!(norm(&(dense.dot(&read(solution.x())) - &b)) <= 1.1 * tolerance * norm(&b));
            solution.iterations()
        });
        assert!(counts[0] == 1 && counts[1] < counts[2], "{} {counts:?}", T::DTYPE);
    }
}

#[test]
fn a_better_preconditioner_takes_fewer_iterations() {
    on_every_device(Some(Family::Sparse), |_, device| {
        for_each_field!(preconditioned(device, &mut Random(2)))
    });
}

fn least_squares<T: Entry>(device: &Device, random: &mut Random) {
    for [m, n, rank] in [[60, 20, 20], [20, 60, 20], [40, 30, 7], [1, 1, 1]] {
        // Whole numbers keep the rank exact.
        let [left, right] = [[m, rank], [rank, n]].map(|shape| {
            let whole = |z: Complex64| Complex64::new((z.re * 2.0).round(), (z.im * 2.0).round());
            random_dense::<T>(random, shape).mapv(whole)
                + Dense::from_shape_fn(shape, |(i, j)| (9.0 * f64::from(i == j)).into())
        });
        let (a, b) = (
            upload::<T>(device, &left.dot(&right)),
            upload::<T>(device, &random_dense::<T>(random, [m, 1])),
        );
        let (wanted, b) =
            (read(&anyaccel::linalg::lstsq(&a, &b).unwrap()), b.into_shape([m]).unwrap());
        let solver = || Solver::new().tolerance(10.0 * T::EPSILON);
        for found in [solver().lsqr(&a, &b), solver().lsqr(&CsrMatrix::from_dense(&a).unwrap(), &b)]
        {
            super::assert_near::<T>(
                &read(found.unwrap().x()),
                &wanted,
                3e3,
                "the shortest least-squares answer",
            );
        }
    }
}

#[test]
fn lsqr_finds_the_shortest_least_squares_answer() {
    on_every_device(Some(Family::Sparse), |_, device| {
        for_each_field!(least_squares(device, &mut Random(3)));
        let (a, b) = (device.normal::<f64>([9, 5], 1).unwrap(), device.ones([9]).unwrap());
        assert_fails(
            Solver::new().max_iterations(2).lsqr(&a, &b),
            NotConverged,
            &["IterationLimit"],
        );
        assert_fails(Solver::new().lsqr(&a.t(), &b), InvalidShape, &["[5, 9]", "[9]"]);
        assert_fails(Solver::new().lsqr(&Difference, &b), InvalidArgument, &["extent"]);
        let incomplete = || Solver::new().preconditioner(Preconditioner::IncompleteLu);
        assert_fails(incomplete().lsqr(&a, &b), InvalidArgument, &["preconditioner"]);
        assert_fails(incomplete().bicgstab(&Difference, &b), InvalidArgument, &["entries"]);
        let nothing = Solver::new().lsqr(&a.mul(0.0).unwrap(), &b).unwrap();
        assert_eq!((norm(&read(nothing.x())), nothing.residual()), (0.0, 1.0));
    });
}

#[test]
fn both_methods_reach_the_tolerance_in_every_type() {
    on_every_device(Some(Family::Sparse), |_, device| {
        for_each_field!(both_converge(device, &mut Random(1)))
    });
}

type Method = fn(Solver<'_, f64>, &dyn Operator<f64>, &TensorRef<f64>) -> Result<Solution<f64>>;
const METHODS: [Method; 2] = [
    |solver, a, b| solver.allow_unconverged().cg(a, b),
    |solver, a, b| solver.allow_unconverged().gmres(a, b),
];

/// The second difference, which is never stored.
struct Difference;

impl Operator<f64> for Difference {
    fn apply(&self, x: &TensorRef<f64>, y: &mut TensorRef<f64>) -> Result<()> {
        use anyaccel::ndarray::s;
        x.mul_into(2.0, y)?;
        y.slice_mut(s![1..])?.sub_assign(x.slice(s![..-1])?)?;
        y.slice_mut(s![..-1])?.sub_assign(x.slice(s![1..])?)
    }
}

#[test]
fn the_result_says_why_it_stopped() {
    on_every_device(None, |_, device| {
        let b = device.uniform::<f64>([25], 1).unwrap();
        for method in METHODS {
            let outcome = |solver, b: &TensorRef<f64>| {
                method(solver, &Difference, b)
                    .map(|found| (found.stop(), found.iterations()))
                    .unwrap()
            };
            let mut seen = Vec::new();
            let note = |progress: anyaccel::iterative::Progress| {
                seen.push((progress.iterations(), progress.residual()));
                if seen.len() < 4 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            let cancelled = method(Solver::new().progress(note), &Difference, &b).unwrap();
            assert_eq!(
                (cancelled.stop(), cancelled.iterations(), seen[3].0),
                (Stop::Cancelled, 4, 4)
            );
            assert!((seen[3].1 / cancelled.residual() - 1.0).abs() < 1e-12);

            // Each is exact after as many steps as there are unknowns.
            let found = method(Solver::new(), &Difference, &b).unwrap();
            assert_eq!((found.stop(), found.iterations()), (Stop::Converged, 25));
            assert_eq!(outcome(Solver::new().start(found.x()), &b), (Stop::Converged, 0));
            assert_eq!(outcome(Solver::new().max_iterations(3), &b), (Stop::IterationLimit, 3));
            assert_eq!(
                outcome(Solver::new().tolerance(0.0).max_iterations(10_000), &b).0,
                Stop::Stagnated
            );
            assert_eq!(
                outcome(Solver::new().start(found.x()), &device.zeros([25]).unwrap()),
                (Stop::Converged, 0)
            );
            assert_eq!(
                outcome(Solver::new(), &device.full([25], f64::NAN).unwrap()),
                (Stop::Breakdown, 0)
            );
            for element in [0.0, f64::NAN] {
                let found =
                    method(Solver::new(), &device.full([25, 25], element).unwrap(), &b).unwrap();
                assert_eq!(
                    (found.stop(), found.x().sum().unwrap().item().unwrap()),
                    (Stop::Breakdown, 0.0)
                );
            }
        }
    });
}

#[test]
fn stopping_short_is_an_error_by_default() {
    on_every_device(None, |_, device| {
        let (a, b) =
            (device.ones::<f64>([2, 2]).unwrap(), device.upload(&arr1(&[1.0, 0.0])).unwrap());
        let parts = ["(Breakdown)", "residual of 1.00e0", "positive definite", "allow_unconverged"];
        assert_fails(Solver::new().cg(&a, &b), NotConverged, &parts);
        let (hurried, b) = (Solver::new().max_iterations(3), device.ones([25]).unwrap());
        assert_fails(
            hurried.gmres(&Difference, &b),
            NotConverged,
            &["IterationLimit", "max_iterations"],
        );
    });
}

/// A graph's Laplacian maps nothing to a vector whose sum is not zero.
fn unsolvable<T: Entry>(device: &Device, random: &mut Random) {
    for n in [4, 4, 5, 7, 12, 40] {
        let mut a = Dense::zeros((n, n));
        for i in 1..n {
            let j = if n == 4 { usize::from(i > 1) } else { random.below(i) };
            for (place, weight) in [([i, i], 1.0), ([j, j], 1.0), ([i, j], -1.0), ([j, i], -1.0)] {
                a[place] += weight;
            }
        }
        let b = Dense::from_shape_fn((n, 1), |(i, _)| f64::from(i == 0).into());
        let (matrix, vector) = (upload::<T>(device, &a), place_vector::<T>(device, &b, random));
        for preconditioner in [Preconditioner::Jacobi, Preconditioner::None] {
            let solver = || Solver::new().preconditioner(preconditioner);
            assert_fails(solver().cg(&matrix, &vector.tensor()), NotConverged, &[]);
            let found = solver().allow_unconverged().gmres(&matrix, &vector.tensor()).unwrap();
            let x = read(found.x());
            // Taking a constant away changes nothing, and makes the product exact.
            let residual = norm(&(a.dot(&(&x - x[[0, 0]])) - &b));
            assert!(!found.converged() && residual <= 1.0 && found.residual() <= 1.0, "{residual}");
            assert!(
                found.residual() > 0.99 / (n as f64).sqrt(),
                "{} of order {n}",
                found.residual()
            );
        }
    }
}

#[test]
fn a_system_with_no_solution_never_converges_or_gets_worse() {
    on_every_device(None, |_, device| for_each_field!(unsolvable(device, &mut Random(2))));
}

#[test]
fn jacobi_undoes_a_diagonal_and_passes_over_its_zeros() {
    on_every_device(None, |_, device| {
        let graded =
            device.upload(&Array2::from_diag(&Array1::logspace(10.0, 0.0, 8.0, 20))).unwrap();
        let b = device.ones([20]).unwrap();
        for method in METHODS {
            assert_eq!(method(Solver::new(), &graded, &b).unwrap().iterations(), 1);
            assert!(
                method(Solver::new().preconditioner(Preconditioner::None), &graded, &b)
                    .unwrap()
                    .iterations()
                    >= 20
            );
        }
        let exchange = device.upload(&array![[0.0, 1.0], [1.0, 0.0]]).unwrap();
        let found =
            Solver::new().gmres(&exchange, &device.upload(&arr1(&[1.0, 0.0])).unwrap()).unwrap();
        assert_eq!(found.into_x().download().unwrap(), arr1(&[0.0, 1.0]).into_dyn());
    });
}

#[test]
fn the_vectors_stay_on_the_device() {
    const LEN: usize = 50_000;
    fn check<T: Entry>(device: &Device, solve: impl Fn(Solver<'_, T>) -> Result<Solution<T>>) {
        let moved = || device.stats().bytes_downloaded() + device.stats().bytes_uploaded();
        let before = moved();
        assert_eq!(solve(Solver::new().max_iterations(20)).unwrap().iterations(), 20);
        // A device that has f64 only in software leaves those products to the CPU.
        let stays = device.supports(Family::Product, T::DTYPE);
        assert!(!stays || moved() - before < 10_000, "{:?}", device.stats());
    }
    on_every_device(None, |_, device| {
        let b = device.ones::<f64>([LEN]).unwrap();
        for method in METHODS {
            check(device, |solver| method(solver, &Difference, &b));
        }
        let (rows, b) = (Vec::from_iter(0..LEN), device.ones::<f32>([LEN]).unwrap());
        let values = Vec::from_iter((1..=LEN).map(|value| value as f32));
        let a = CsrMatrix::from_triplets(device, [LEN; 2], &rows, &rows, &values).unwrap();
        check(device, |solver| {
            solver.preconditioner(Preconditioner::None).allow_unconverged().gmres(&a, &b)
        });
    });
}

#[test]
fn bad_shapes_and_options_are_named() {
    on_every_device(None, |_, device| {
        let (a, b) = (device.eye::<f64>(3).unwrap(), device.zeros::<f64>([2]).unwrap());
        let oblong = CsrMatrix::from_triplets(device, [3, 2], &[0], &[0], &[1.0]).unwrap();
        for method in METHODS {
            assert_fails(method(Solver::new(), &a, &b), InvalidShape, &["[3, 3]", "[2]"]);
            assert_fails(method(Solver::new(), &oblong, &b), InvalidShape, &["square", "[3, 2]"]);
            assert_fails(
                method(Solver::new(), &a, &a),
                InvalidShape,
                &["must be a vector", "[3, 3]"],
            );
            assert_fails(
                method(Solver::new().start(&a), &Difference, &b),
                InvalidShape,
                &["[3, 3]"],
            );
            assert_fails(
                method(Solver::new().tolerance(f64::NAN), &Difference, &b),
                InvalidArgument,
                &["tolerance"],
            );
            assert_fails(
                method(Solver::new().restart(0), &Difference, &b),
                InvalidArgument,
                &["restart"],
            );
        }
    });
}
