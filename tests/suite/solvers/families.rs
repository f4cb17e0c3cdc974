//! Every dense solver on families of hard matrices, scaled from near underflow to near overflow, at sizes
//! on both sides of each change of method.

use super::{Entry, adjoint, assert_near, bound, norm, read, rounded, upload};
use crate::support::assert_fails;
use crate::support::dense::{Dense, random_dense};
use crate::support::devices::on_every_device;
use crate::support::numbers::{Number, Random, for_each_field};
use anyaccel::ErrorKind::{InvalidArgument, NotConverged, Singular};
use anyaccel::ndarray::{Array1, Axis};
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::{Device, Family, TensorRef, linalg};

/// cuSOLVER changes method at 32 and 128, faer at 128, and our QR at 64.
const ORDERS: [usize; 9] = [2, 3, 10, 32, 33, 64, 65, 127, 129];
/// An SVD goes through QR from twice as many rows as columns, whose sums are cut at 512.
const OBLONG: [[usize; 2]; 4] = [[19, 10], [20, 10], [70, 140], [600, 5]];
pub const FAMILIES: usize = 12;

/// The matrix with this diagonal, between two reflections.
pub fn with_spectrum<T: Entry>(
    random: &mut Random,
    [m, n]: [usize; 2],
    value: impl Fn(f64) -> f64,
) -> Dense {
    let diagonal = |(i, j)| {
        if i == j { value(i as f64 / (m.min(n) - 1) as f64).into() } else { Complex64::ZERO }
    };
    let (mut a, noise) =
        (Dense::from_shape_fn((m, n), diagonal), random_dense::<T>(random, [m.max(n), 1]));
    for len in [m, n] {
        let v = noise.select(Axis(0), &Vec::from_iter(0..len));
        a = adjoint(&(&a - v.dot(&adjoint(&v).dot(&a)) * (2.0 / norm(&v).powi(2))));
    }
    a
}

/// A square one is Hermitian, with elements of at most about 1.
pub fn member<T: Entry>(family: usize, random: &mut Random, shape @ [m, n]: [usize; 2]) -> Dense {
    let (epsilon, noise) = (T::EPSILON, random_dense::<T>(random, [m.max(n); 2]));
    let symmetric = |i: usize, j: usize| noise[[i, j]] + noise[[j, i]].conj();
    let real = |element: &dyn Fn(usize, usize) -> f64| {
        Dense::from_shape_fn((m, n), |(i, j)| element(i, j).into())
    };
    let is_edge =
        |i: usize, j: usize| i != j && noise[[i.min(j), i.max(j)]].re > 1.0 - 3.0 / n as f64;
    let grade = |i: usize| epsilon.powf(i as f64 / m.max(n) as f64);
    match family {
        0 => with_spectrum::<T>(random, shape, |t| 1.0 + t * 8.0 * epsilon),
        1 => with_spectrum::<T>(random, shape, |t| (t * 2.9).floor() - 1.0),
        2 => with_spectrum::<T>(random, shape, |t| epsilon.powf(t)),
        3 => with_spectrum::<T>(random, shape, |t| if t == 0.0 { 1.0 } else { 1e-3 }),
        4 => Dense::from_shape_fn((m, n), |(i, j)| symmetric(i, j) * grade(i) * grade(j)),
        5 => real(&|_, _| 1.0),
        6 => real(&|i, j| (i * j % 14) as f64 / 8.0),
        7 => real(&|i, j| is_edge(i, j).into()),
        8 => real(&|i, j| [2.0, -1.0, 0.0][i.abs_diff(j).min(2)]),
        // Wilkinson's matrices, glued together, have pairs of values that nearly coincide.
        9 => real(&|i, j| match i.abs_diff(j) {
            0 => (i % 21).abs_diff(10) as f64 / 8.0,
            1 if i.max(j) % 21 == 0 => epsilon.sqrt(),
            1 => 0.125,
            _ => 0.0,
        }),
        10 => real(&|i, j| 1.0 / (1 + i + j) as f64),
        _ => Dense::from_shape_fn((m, n), |(i, j)| symmetric(i, j).re.round().into()),
    }
}

#[track_caller]
fn assert_orthonormal<T: Entry>(columns: &Dense, a: &Dense, what: &str) {
    assert_near::<T>(&adjoint(columns).dot(columns), &Dense::eye(columns.ncols()), bound(a), what);
}

/// `a` is the matrix divided by `unit`. Returns the values, likewise divided.
pub fn check_eigh<T: Entry>(tensor: &TensorRef<T>, a: &Dense, unit: f64) -> Dense {
    let found = linalg::eigh(tensor).unwrap();
    let (values, vectors) = (read(found.values()) / unit, read(found.vectors()));
    assert_near::<T>(&(&vectors * &values.t()).dot(&adjoint(&vectors)), a, bound(a), "v · λ · vᴴ");
    assert_orthonormal::<T>(&vectors, a, "the eigenvectors");
    assert_near::<T>(
        &(read(&linalg::eigvalsh(tensor).unwrap()) / unit),
        &values,
        bound(a),
        "eigvalsh",
    );
    assert!(values.iter().is_sorted_by_key(|value| value.re));
    values
}

/// As [`check_eigh`].
pub fn check_svd<T: Entry>(tensor: &TensorRef<T>, a: &Dense, unit: f64) -> Dense {
    let found = linalg::svd(tensor).unwrap();
    let (u, values, vh) = (read(found.u()), read(found.values()) / unit, read(found.vh()));
    assert_near::<T>(&(&u * &values.t()).dot(&vh), a, bound(a), "u · σ · vᴴ");
    assert_orthonormal::<T>(&u, a, "u");
    assert_orthonormal::<T>(&adjoint(&vh), a, "v");
    assert_near::<T>(
        &(read(&linalg::svdvals(tensor).unwrap()) / unit),
        &values,
        bound(a),
        "svdvals",
    );
    assert!(
        values.iter().is_sorted_by_key(|value| -value.re)
            && values.iter().all(|value| value.re >= 0.0)
    );
    values
}

fn check_all<T: Entry>(device: &Device, a: &Dense, unit: f64) {
    let scaled = rounded::<T>(&(a * unit));
    let (tensor, a, n) = (upload::<T>(device, &scaled), &(scaled / unit), a.ncols());
    let values = check_svd(&tensor, a, unit);
    let is_regular = values[[values.len() - 1, 0]].re > values[[0, 0]].re * 1e3 * T::EPSILON;
    let qr = linalg::qr(&tensor).unwrap();
    assert_near::<T>(&read(qr.q()).dot(&(read(qr.r()) / unit)), a, bound(a), "q · r");
    assert_orthonormal::<T>(&read(qr.q()), a, "q");

    let b = rounded::<T>(&(a.dot(&Dense::ones((n, 1))) * unit));
    let assert_solves = |x: anyaccel::Result<anyaccel::Tensor<T>>, what: &str| match x {
        Err(_) if !is_regular => assert_fails(x, Singular, &[]),
        _ => {
            let x = read(&x.unwrap());
            let residual = norm(&(a.dot(&x) - &b / unit));
            assert!(
                residual <= bound(a) * T::EPSILON * norm(a) * norm(&x).max((n as f64).sqrt()),
                "{what}"
            );
        }
    };
    let target = upload::<T>(device, &b);
    assert_solves(linalg::lstsq(&tensor, &target), "lstsq");
    if a.nrows() >= n {
        assert_solves(qr.solve(&target), "QR");
    }
    if a.is_square() {
        let lu = linalg::lu(&tensor).unwrap();
        let rows: Vec<_> = lu.rows().download().unwrap().iter().map(|&row| row as usize).collect();
        let product = read(&lu.l().unwrap()).dot(&(read(&lu.u().unwrap()) / unit));
        assert_near::<T>(&product, &a.select(Axis(0), &rows), bound(a), "l · u");
        assert_solves(lu.solve(&target), "LU");
        if check_eigh(&tensor, a, unit)[[0, 0]].re > 0.0 && is_regular {
            let factors = linalg::cholesky(&tensor).unwrap();
            let l = read(&factors.l()) / unit.sqrt();
            assert_near::<T>(&l.dot(&adjoint(&l)), a, bound(a), "l · lᴴ");
            assert_solves(factors.solve(&target), "Cholesky");
        }
    }
}

/// Each matrix gets one scale, in turn. `ANYACCEL_TEST_SEED` changes which, and the noise.
fn all_families<T: Entry>(device: &Device, seed: u64) {
    let (random, edge) = (&mut Random(seed), if T::EPSILON > 1e-10 { 116 } else { 1012 });
    // The small parts of the least matrices are subnormal, and some devices take those for zero.
    let least = if device.info().capabilities().exact_floats { -edge } else { -edge * 3 / 4 };
    let shapes = ORDERS.map(|n| [n; 2]).into_iter().chain(OBLONG);
    for (index, shape) in shapes.enumerate() {
        for family in 0..FAMILIES {
            let exponent = [0, least, -18, edge, 0][(index + family + seed as usize) % 5];
            println!("family {family} of {} {shape:?}, times 2^{exponent}", T::DTYPE);
            check_all::<T>(device, &member::<T>(family, random, shape), 2f64.powi(exponent));
        }
    }
}

#[test]
fn every_solver_holds_on_hard_families_at_any_scale() {
    // Simulated devices compute as the CPU does, and these take long.
    on_every_device(None, |runtime, device| {
        if runtime.devices().len() == 1 {
            for_each_field!(all_families(device, crate::support::seed()));
            println!("{}", device.stats());
        }
    });
}

fn real(n: usize, element: impl Fn(usize, usize) -> f64) -> Dense {
    Dense::from_shape_fn((n, n), |(i, j)| element(i, j).into())
}

#[test]
fn matrices_on_which_the_libraries_have_failed() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        let small =
            rounded::<f32>(&real(200, |i, j| 1e-6 * [2.0, -1.0, 0.0][i.abs_diff(j).min(2)]));
        let second = check_eigh(&upload::<f32>(device, &small), &small, 1.0)[[1, 0]].re;
        assert!((second - 9.77e-10).abs() < 0.02e-10, "{second}");

        let residues = real(150, |i, j| (i * j % 14) as f64);
        assert!(
            (check_svd(&upload::<f32>(device, &residues), &residues, 1.0)[[0, 0]].re - 916.87)
                .abs()
                < 0.01
        );

        let graph = real(10, |i, j| {
            [(0, 6), (0, 8), (5, 9), (7, 8)].contains(&(i.min(j), i.max(j))).into()
        });
        let golden = (1.0 + 5f64.sqrt()) / 2.0;
        let wanted = Array1::from(vec![
            -golden,
            -1.0,
            1.0 - golden,
            0.0,
            0.0,
            0.0,
            0.0,
            golden - 1.0,
            1.0,
            golden,
        ]);
        let values = check_eigh(&upload::<f32>(device, &graph), &graph, 1.0);
        assert_near::<f32>(
            &values,
            &wanted.mapv(Complex64::from).insert_axis(Axis(1)),
            32.0,
            "a graph's values",
        );

        let ones = real(129, |_, _| 1.0);
        check_eigh(&upload::<f64>(device, &ones), &ones, 1.0);

        let (tall, threes) =
            (device.ones::<f32>([100_000, 3]).unwrap(), device.full([100_000], 3.0).unwrap());
        let x = read(&linalg::lstsq(&tall, &threes).unwrap());
        assert_near::<f32>(
            &x,
            &Dense::ones((3, 1)),
            1e-5 / <f32 as Number>::EPSILON,
            "the shortest answer",
        );
    });
}

#[test]
fn a_wrong_decomposition_is_caught_counted_and_done_again() {
    use anyaccel::sim::{Fault, Simulation, When};
    let a = rounded::<f32>(&member::<f32>(11, &mut Random(1), [20; 2]));
    type Call = fn(&TensorRef<f32>) -> anyaccel::Result<anyaccel::Tensor<f32>>;
    let calls: [Call; 4] = [
        linalg::eigvalsh,
        linalg::svdvals,
        |a| Ok(linalg::eigh(a)?.into_parts().0),
        |a| Ok(linalg::svd(a)?.into_parts().1),
    ];
    for call in calls {
        let wanted = read(&call(&upload(&Device::cpu(), &a)).unwrap());
        let run = |faults: &[u64]| {
            let wrong =
                |machine: Simulation, &nth| machine.fault(0, Fault::WrongResult, When::Nth(nth));
            let runtime =
                crate::support::devices::simulated(faults.iter().fold(Simulation::new(1), wrong));
            let device = runtime.build().unwrap().device().unwrap();
            (call(&upload(&device, &a)).map(|values| read(&values)), device.stats())
        };
        // Finds the step that is each further attempt's decomposition.
        let mut faults = Vec::new();
        for attempt in 1..=2 {
            let is_mended = |&step: &u64| {
                let (values, stats) = run(&[&faults[..], &[step]].concat());
                stats.recomputations() == attempt
                    && values.is_ok_and(|values| norm(&(values - &wanted)) < 1e-5 * norm(&wanted))
            };
            faults.push((faults.last().unwrap_or(&0) + 1..100).find(is_mended).unwrap());
        }
        let fails = |step| Some(run(&[&faults[..], &[step]].concat()).0).filter(Result::is_err);
        assert_fails((faults[1] + 1..100).find_map(fails).unwrap(), NotConverged, &["check"]);
    }
}

fn tall_qr<T: Entry>(device: &Device) {
    let (random, shape) = (&mut Random(5), [700, 12]);
    // These need one pass over the Gram matrix, two, and reflections.
    for (least, reflects) in [(0.1f64, false), (1e-4, false), (0.0, true)] {
        let mut a = with_spectrum::<T>(random, shape, |t| least.max(1e-4).powf(t));
        a.column_mut(3).mapv_inplace(|x| if reflects { Complex64::ZERO } else { x * 1e3 });
        let factorisations =
            || device.stats().operations_of(Family::Decomposition) + device.stats().fallbacks();
        let (a, before) = (rounded::<T>(&a), factorisations());
        let qr = linalg::qr(&upload::<T>(device, &a)).unwrap();
        assert_eq!(factorisations() > before, reflects);
        let (q, r) = (read(qr.q()), read(qr.r()));
        assert_near::<T>(&q.dot(&r), &a, if reflects { bound(&a) } else { 2.0 }, "q · r");
        assert_orthonormal::<T>(&q, &r, "q");
        assert!(r.diag().iter().all(|x| x.im == 0.0 && x.re >= 0.0));
        assert!(r.indexed_iter().all(|((i, j), x)| i <= j || *x == Complex64::ZERO));
    }
    for bad in [f64::NAN, f64::INFINITY] {
        let mut a = random_dense::<T>(random, shape);
        a[[500, 7]] = bad.into();
        assert_fails(linalg::qr(&upload::<T>(device, &a)), InvalidArgument, &["NaN"]);
    }
}

#[test]
fn tall_single_precision_takes_reflections_only_for_dependent_columns() {
    on_every_device(Some(Family::Decomposition), |_, device| {
        tall_qr::<f32>(device);
        tall_qr::<Complex32>(device);
    });
}
