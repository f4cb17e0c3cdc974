//! Batches: each matrix gets what it would get alone, and a bad one spoils only itself.

use super::dense::{
    assert_leading_phases, assert_solves, assert_upper_with_real_diagonal, with_unused_upper,
};
use super::families::{FAMILIES, member};
use super::{Entry, adjoint, assert_near, bound, norm, read, read_at, rounded, upload};
use crate::support::dense::{Dense, random_dense, widened};
use crate::support::devices::on_every_device;
use crate::support::numbers::{Number, Random};
use crate::support::{assert_fails, seed};
use anyaccel::ErrorKind::{InvalidArgument, NotPositiveDefinite, Singular};
use anyaccel::blas::Triangle;
use anyaccel::linalg::with_status::{self, NOT_FINITE, OK, SINGULAR};
use anyaccel::ndarray::{self, Axis, array, s};
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::{Device, DeviceKind, Result, Tensor, TensorRef, linalg};

/// The kernels come in sizes from 4 to 64, and past that the backend takes each matrix.
const ORDERS: [usize; 7] = [1, 3, 7, 16, 19, 64, 66];
const OBLONG: [[usize; 2]; 5] = [[4, 2], [5, 13], [150, 3], [6, 70], [70, 66]];

/// Lavapipe compiles slowly, and ends long loops.
fn fits(device: &Device, [m, n]: [usize; 2]) -> bool {
    device.info().kind() != DeviceKind::Wgpu
        || !device.info().model().contains("llvmpipe")
        || [3, 4, 13, 150].contains(&m.max(n))
}

fn stacked<T: Entry>(device: &Device, matrices: &[Dense]) -> Tensor<T> {
    let views = Vec::from_iter(matrices.iter().map(|own| own.view()));
    device.upload(&ndarray::stack(Axis(0), &views).unwrap().mapv(T::nearest)).unwrap()
}

fn read_all<T: Number>(stack: &TensorRef<T>) -> Vec<Dense> {
    stack.download().unwrap().outer_iter().map(|own| widened(&own.to_owned())).collect()
}

/// The hard families and some plain matrices, each with its unit.
fn hard<T: Entry>(
    device: &Device,
    random: &mut Random,
    shape: [usize; 2],
) -> (Vec<Dense>, Vec<f64>) {
    let edge = if T::EPSILON > 1e-10 { 116 } else { 1012 };
    let least = if device.info().capabilities().exact_floats { -edge } else { -edge * 3 / 4 };
    let one = |family| {
        let a = match family {
            ..FAMILIES if shape[0] > 1 => member::<T>(family, random, shape),
            FAMILIES => Dense::zeros(shape),
            _ => random_dense::<T>(random, shape),
        };
        let unit = 2f64.powi(random.pick(&[0, least, -18, edge, 0]));
        (rounded::<T>(&(a * unit)), unit)
    };
    (0..FAMILIES + 3).map(one).unzip()
}

#[track_caller]
fn assert_orthonormal<T: Entry>(columns: &Dense, a: &Dense, what: &str) {
    assert_near::<T>(&adjoint(columns).dot(columns), &Dense::eye(columns.ncols()), bound(a), what);
}

fn singular_values<T: Entry>(device: &Device, random: &mut Random, shape @ [m, n]: [usize; 2]) {
    let (matrices, units) = hard::<T>(device, random, shape);
    let (a, k) = (stacked::<T>(device, &matrices), m.min(n));
    let alone = read_all(&linalg::svdvals(&a).unwrap());
    for found in [linalg::svd(&a).unwrap(), linalg::svd_full(&a).unwrap()] {
        let (u, values, vh) = (read_all(found.u()), read_all(found.values()), read_all(found.vh()));
        for (at, unit) in units.iter().enumerate() {
            let (a, values, what) =
                (&matrices[at] / *unit, &values[at] / *unit, format!("SVD {at}"));
            let leading = u[at].slice(s![.., ..k]).to_owned();
            assert_near::<T>(
                &(&leading * &values.t()).dot(&vh[at].slice(s![..k, ..])),
                &a,
                bound(&a),
                &what,
            );
            assert_near::<T>(&(&alone[at] / *unit), &values, bound(&a), &what);
            assert_orthonormal::<T>(&u[at], &a, &what);
            assert_orthonormal::<T>(&adjoint(&vh[at]), &a, &what);
            assert_leading_phases::<T>(&leading);
            assert!(values.iter().chain([&Complex64::ZERO]).is_sorted_by_key(|value| -value.re));
        }
    }
    for found in [linalg::qr(&a).unwrap(), linalg::qr_full(&a).unwrap()] {
        for (at, (q, r)) in read_all(found.q()).iter().zip(read_all(found.r())).enumerate() {
            let a = &matrices[at] / units[at];
            assert_near::<T>(&q.dot(&(&r / units[at])), &a, bound(&a), "q · r");
            assert_orthonormal::<T>(q, &a, "q");
            assert_upper_with_real_diagonal(&r);
        }
    }
    let targets =
        Vec::from_iter(matrices.iter().map(|a| rounded::<T>(&a.dot(&Dense::ones((n, 1))))));
    let x = read_all(&linalg::lstsq(&a, &stacked::<T>(device, &targets)).unwrap());
    for (at, unit) in units.iter().enumerate() {
        let a = &matrices[at] / *unit;
        let residual = norm(&(a.dot(&x[at]) - &targets[at] / *unit));
        assert!(
            residual <= bound(&a) * T::EPSILON * norm(&a) * norm(&x[at]).max((n as f64).sqrt()),
            "lstsq {at}"
        );
    }
}

type Case = fn(&Device, &mut Random, [usize; 2]);

/// Each case has a thread, since a GPU spends most of the time compiling.
fn on_all_shapes(cases: [Case; 4], shapes: &[[usize; 2]]) {
    on_every_device(None, |runtime, device| {
        let shapes =
            shapes.iter().filter(|&&shape| fits(device, shape) && runtime.devices().len() == 1);
        std::thread::scope(|scope| {
            for (&shape, case) in shapes.flat_map(|shape| cases.map(|case| (shape, case))) {
                scope.spawn(move || case(device, &mut Random(seed() + shape[0] as u64), shape));
            }
        });
    });
}

#[test]
fn singular_values_and_qr_hold_on_hard_families_at_any_scale() {
    let cases = [
        singular_values::<f32>,
        singular_values::<f64>,
        singular_values::<Complex32>,
        singular_values::<Complex64>,
    ];
    on_all_shapes(cases, &[&ORDERS.map(|n| [n; 2])[..], &OBLONG].concat());
}

fn squares<T: Entry>(device: &Device, random: &mut Random, [n, _]: [usize; 2]) {
    let (matrices, units) = hard::<T>(device, random, [n; 2]);
    let a = stacked::<T>(device, &matrices);
    let targets =
        Vec::from_iter(matrices.iter().map(|a| rounded::<T>(&a.dot(&Dense::ones((n, 1))))));
    let (lu, (x, status)) =
        (linalg::lu(&a).unwrap(), with_status::solve(&a, &stacked::<T>(device, &targets)).unwrap());
    let (l, u, x, status) = (
        read_all(&lu.l().unwrap()),
        read_all(&lu.u().unwrap()),
        read_all(&x),
        status.download().unwrap(),
    );
    let (rows, lower) =
        (lu.rows().download().unwrap(), Vec::from_iter(matrices.iter().map(with_unused_upper)));
    let lower = stacked::<T>(device, &lower);
    let (found, (roots, definite)) =
        (linalg::eigh(&lower).unwrap(), with_status::cholesky(&lower).unwrap());
    let (values, vectors, alone) = (
        read_all(found.values()),
        read_all(found.vectors()),
        read_all(&linalg::eigvalsh(&lower).unwrap()),
    );
    let (roots, definite) = (read_all(&roots.l()), definite.download().unwrap());
    for (at, &unit) in units.iter().enumerate() {
        let (a, values, what) = (&matrices[at] / unit, &values[at] / unit, format!("matrix {at}"));
        let rows = Vec::from_iter(rows.slice(s![at, ..]).iter().map(|&row| row as usize));
        assert_near::<T>(&l[at].dot(&(&u[at] / unit)), &a.select(Axis(0), &rows), bound(&a), &what);
        let hermitian = Dense::from_shape_fn(a.dim(), |(i, j)| match i.cmp(&j) {
            std::cmp::Ordering::Less => a[[j, i]].conj(),
            std::cmp::Ordering::Equal => a[[i, j]].re.into(),
            std::cmp::Ordering::Greater => a[[i, j]],
        });
        assert_near::<T>(
            &(&vectors[at] * &values.t()).dot(&adjoint(&vectors[at])),
            &hermitian,
            bound(&a),
            &what,
        );
        assert_near::<T>(&(&alone[at] / unit), &values, bound(&a), &what);
        assert_orthonormal::<T>(&vectors[at], &a, &what);
        assert_leading_phases::<T>(&vectors[at]);
        assert!(values.iter().is_sorted_by_key(|value| value.re));

        let clearly = norm(&values) * 1e3 * T::EPSILON;
        match status[at] {
            OK => assert_solves::<T>(&a, &x[at], &(&targets[at] / unit), &what),
            own => assert!(
                own == SINGULAR
                    && x[at].iter().all(|x| x.is_nan())
                    && values.iter().any(|x| x.norm() <= clearly),
                "{what}"
            ),
        }
        let l = &roots[at] / unit.sqrt();
        match definite[at] {
            OK => assert_near::<T>(&l.dot(&adjoint(&l)), &hermitian, bound(&a), &what),
            own => assert!(
                own > 0 && l.iter().all(|x| x.is_nan()) && values[[0, 0]].re <= clearly,
                "{what}"
            ),
        }
    }
}

#[test]
fn lu_cholesky_and_eigenvalues_hold_on_hard_families_at_any_scale() {
    on_all_shapes(
        [squares::<f32>, squares::<f64>, squares::<Complex32>, squares::<Complex64>],
        &ORDERS.map(|n| [n; 2]),
    );
}

fn positive_definite<T: Entry>(random: &mut Random, n: usize) -> Dense {
    let root = random_dense::<T>(random, [n, n]);
    rounded::<T>(&(root.dot(&adjoint(&root)) + Dense::eye(n) * Complex64::from(n as f64)))
}

type Solve<T> = fn(&TensorRef<T>, &TensorRef<T>) -> Result<Tensor<T>>;

fn broadcast<T: Entry>(device: &Device, random: &mut Random, n: usize) {
    let matrices = Vec::from_iter((0..6).map(|_| positive_definite::<T>(random, n)));
    let all = stacked::<T>(device, &matrices).into_shape([2, 1, 3, n, n]).unwrap();
    let solvers: [Solve<T>; 5] = [
        linalg::solve,
        linalg::lstsq,
        |a, b| linalg::cholesky(a)?.solve(b),
        |a, b| linalg::qr(a)?.solve(b),
        |a, b| {
            let l = linalg::cholesky(a)?.l().try_clone()?;
            let half = linalg::solve_triangular(&l, b, Triangle::Lower)?;
            let column = if b.ndim() == 1 { half.insert_axis(-1)? } else { half.view() };
            linalg::solve_triangular(&*l.mt().conj()?, &column, Triangle::Upper)?
                .into_shape(half.shape())
        },
    ];
    // Reversed, the axes cannot be merged.
    let views = [
        all.view(),
        all.permute([2, 1, 0, 3, 4]).unwrap(),
        all.slice(s![1, 0, 2, .., ..]).unwrap(),
    ];
    for (a, shape) in
        views.iter().flat_map(|a| [vec![n], vec![n, 2], vec![4, 1, n, 3]].map(|shape| (a, shape)))
    {
        let b = device.upload(&random.array::<T>(&shape)).unwrap();
        for solve in solvers {
            let x = solve(a, &b).unwrap();
            let (x, b) = if b.ndim() == 1 {
                (x.insert_axis(-1).unwrap(), b.insert_axis(-1).unwrap())
            } else {
                (x.view(), b.view())
            };
            let product = a.matmul(&x).unwrap();
            assert_eq!(product.shape(), x.shape());
            let error = product.sub(b).unwrap().norm().unwrap().item().unwrap().exact().re;
            assert!(
                error <= 100.0 * T::EPSILON * (x.len() as f64).sqrt(),
                "{error} for {:?} and {shape:?}",
                a.shape()
            );
        }
    }
    let logs = [
        linalg::log_determinant(&all).unwrap().into_parts().1,
        linalg::cholesky(&all).unwrap().log_determinant().unwrap(),
    ];
    let alone =
        linalg::log_determinant(&upload::<T>(device, &matrices[4])).unwrap().log().item().unwrap();
    assert!(logs.iter().all(
        |logs| (logs.download().unwrap()[[1, 0, 1]] - alone).abs() <= 10.0 * T::EPSILON * alone
    ));
    assert_eq!(
        linalg::svd(&all).unwrap().rank().unwrap().download().unwrap(),
        ndarray::ArrayD::from_elem(&[2, 1, 3][..], n as i64)
    );
}

#[test]
fn leading_axes_broadcast() {
    on_every_device(None, |_, device| {
        broadcast::<f64>(device, &mut Random(1), 3);
        broadcast::<Complex32>(device, &mut Random(2), 4);
        broadcast::<f32>(device, &mut Random(3), 65);
        for shape in [[0, 3, 3], [2, 0, 0]] {
            let none = device.zeros::<f32>(shape).unwrap();
            let results = [
                linalg::inverse(&none),
                linalg::pinv(&none),
                linalg::expm(&none),
                linalg::lu(&none).unwrap().u(),
            ];
            assert!(results.into_iter().all(|result| result.unwrap().shape() == shape));
            assert_eq!(
                linalg::det(&none).unwrap().download().unwrap(),
                ndarray::Array1::<f32>::ones(shape[0]).into_dyn()
            );
            assert_eq!(linalg::eigvalsh(&none).unwrap().shape(), &shape[..2]);
            assert_eq!(
                linalg::cholesky(&none).unwrap().log_determinant().unwrap().shape(),
                &shape[..1]
            );
            assert_eq!(linalg::qr(&none).unwrap().solve(&none).unwrap().shape(), shape);
        }
    });
}

#[test]
fn a_bad_matrix_is_named_or_has_its_status() {
    on_every_device(None, |_, device| {
        for n in [3, 70] {
            let mut matrices =
                Vec::from_iter((0..6).map(|at| positive_definite::<f64>(&mut Random(at), n)));
            matrices[4].row_mut(1).fill(Complex64::ZERO);
            let batch = |matrices: &[Dense]| {
                stacked::<f64>(device, matrices).into_shape([2, 3, n, n]).unwrap()
            };
            let (a, b) = (batch(&matrices), device.ones([n]).unwrap());
            assert_fails(linalg::solve(&a, &b), Singular, &["matrix [1, 1] of the batch"]);
            assert_fails(linalg::qr(&a).unwrap().solve(&b), Singular, &["[1, 1]"]);
            assert_fails(
                linalg::solve_triangular(&a, &b, Triangle::Upper),
                Singular,
                &["[1, 1]", "element 1"],
            );
            assert_fails(linalg::cholesky(&a), NotPositiveDefinite, &["[1, 1]", "2 × 2"]);
            assert_eq!(linalg::det(&a).unwrap().download().unwrap()[[1, 1]], 0.0);
            let statuses = array![[OK, OK, OK], [OK, SINGULAR, OK]].into_dyn();
            let (determinants, status) = with_status::det(&a).unwrap();
            assert_eq!(
                (determinants.download().unwrap()[[1, 1]], &status.download().unwrap()),
                (0.0, &statuses)
            );
            let (x, status) = with_status::solve_triangular(&a, &b, Triangle::Upper).unwrap();
            assert_eq!(status.download().unwrap(), statuses);
            assert!(
                x.download()
                    .unwrap()
                    .indexed_iter()
                    .all(|(at, x)| x.is_nan() == (at[0] * at[1] == 1))
            );

            matrices[2][[2, 0]] = f64::NAN.into();
            let a = batch(&matrices);
            let failures = [
                linalg::lu(&a).err(),
                linalg::cholesky(&a).err(),
                linalg::qr(&a).err(),
                linalg::eigh(&a).err(),
                linalg::svd(&a).err(),
                linalg::eig(&a).err(),
                linalg::expm(&a).err(),
            ];
            failures.into_iter().for_each(|error| {
                assert_fails(Err::<(), _>(error.unwrap()), InvalidArgument, &["[0, 2]", "NaN"])
            });

            let solved = |(x, status): (Result<Tensor<f64>>, Tensor<i32>)| (x.unwrap(), status);
            let general = |a, b| {
                with_status::generalised_eigh(a, b)
                    .map(|(found, status)| (found.into_parts().1, status))
                    .unwrap()
            };
            let real = |(x, status): (Tensor<Complex64>, _)| (x.cast::<f64>().unwrap(), status);
            let identity = device.eye(n).unwrap();
            let outcomes = [
                (general(&a, &identity), OK),
                (general(&identity, &a), 2),
                (real(with_status::eigvals(&a).unwrap()), OK),
                (
                    real(
                        with_status::eig(&a)
                            .map(|(found, status)| (found.into_parts().1, status))
                            .unwrap(),
                    ),
                    OK,
                ),
                (with_status::pinv(&a).unwrap(), OK),
                (with_status::solve(&a, &b).unwrap(), SINGULAR),
                (with_status::inverse(&a).unwrap(), SINGULAR),
                (
                    solved(with_status::lu(&a).map(|(lu, status)| (lu.solve(&b), status)).unwrap()),
                    SINGULAR,
                ),
                (
                    solved(with_status::qr(&a).map(|(qr, status)| (qr.solve(&b), status)).unwrap()),
                    SINGULAR,
                ),
                (
                    solved(
                        with_status::cholesky(&a)
                            .map(|(own, status)| (own.solve(&b), status))
                            .unwrap(),
                    ),
                    2,
                ),
                (with_status::lstsq(&a, &b).unwrap(), OK),
                (with_status::eigvalsh(&a).unwrap(), OK),
                (with_status::svdvals(&a).unwrap(), OK),
                (
                    with_status::eigh(&a)
                        .map(|(found, status)| (found.into_parts().1, status))
                        .unwrap(),
                    OK,
                ),
            ];
            for (index, ((results, status), of_singular)) in outcomes.into_iter().enumerate() {
                let status = status.download().unwrap();
                assert_eq!(
                    status,
                    array![[OK, OK, NOT_FINITE], [OK, of_singular, OK]].into_dyn(),
                    "{index}"
                );
                let results = results.reshape([6, results.len() / 6]).unwrap();
                for (at, &status) in status.iter().enumerate() {
                    assert!(
                        read_at(&results, at).iter().all(|x| x.is_nan() == (status != OK)),
                        "{index} {at}"
                    );
                }
            }
        }
    });
}

#[test]
fn the_forms_with_a_status_do_not_wait_so_they_can_be_recorded() {
    on_every_device(None, |_, device| {
        // wgpu leaves large matrices to the CPU.
        for n in [3, 70].into_iter().filter(|&n| n == 3 || device.info().kind() != DeviceKind::Wgpu)
        {
            let matrices = [1, 2].map(|seed| positive_definite::<f32>(&mut Random(seed), n));
            let (mut a, b) = (stacked::<f32>(device, &matrices), device.ones([n]).unwrap());
            let mut results = device.zeros::<f32>([4, 2, n]).unwrap();
            let all = |a: &TensorRef<f32>| {
                let (x, y) = (with_status::solve(a, &b)?.0, with_status::cholesky(a)?.0.solve(&b)?);
                anyaccel::stack(
                    &[&x, &y, &with_status::eigvalsh(a)?.0, &with_status::lstsq(a, &b)?.0],
                    0,
                )
            };
            let (recording, ()) = device.record(|| results.assign(&*all(&a)?)).unwrap();
            a.mul_assign(3.0).unwrap();
            recording.replay().unwrap();
            let [got, wanted] =
                [results, all(&a).unwrap()].map(|own| read(&own.into_shape([8, n]).unwrap()));
            assert_near::<f32>(&got, &wanted, 100.0, "a replay");
        }
    });
}

#[test]
fn a_large_inverse_alone_does_not_make_a_matrix_singular() {
    on_every_device(None, |_, device| {
        // Its inverse has elements up to 2²⁸, and yet substitution is exact.
        let a =
            Dense::from_shape_fn((30, 30), |(i, j)| (f64::from(i == j) - f64::from(i < j)).into());
        if fits(device, [30; 2]) {
            let b = upload::<f32>(device, &a.dot(&Dense::ones((30, 1))));
            let x = linalg::solve(&stacked::<f32>(device, &[a.clone(), a]), &b).unwrap();
            assert_near::<f32>(&read_at(&x, 1), &Dense::ones((30, 1)), 0.0, "x");
        }
    });
}
