//! The methods that only large matrices get. What is large depends on the device, so the checks are made there too.

use super::families::{FAMILIES, check_svd, member};
use super::{Entry, assert_near, bound, read, rounded, upload};
use crate::support::assert_fails;
use crate::support::devices::{builder, has_gpu, on_every_selection, simulated};
use crate::support::numbers::Random;
use anyaccel::ErrorKind::{InvalidArgument, NotPositiveDefinite, Singular};
use anyaccel::kernel::Cast;
use anyaccel::linalg::{self, with_status};
use anyaccel::ndarray::{Array2, s};
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::sim::Simulation;
use anyaccel::{Device, Family, Field, Form, Precision, Tensor, TensorRef};

/// Runs a case, with an order that has a ragged last panel, on each device that factorises by panels.
fn with_panels(precision: Precision, case: impl Fn(&Device, usize)) {
    on_every_selection(|builder| {
        let device = builder.precision(precision).build().unwrap().device().unwrap();
        device.info().leaf_order().into_iter().for_each(|leaf| case(&device, 17 * leaf + 3));
    });
}

fn random<T: Field>(device: &Device, shape: &[usize], seed: u64) -> Tensor<T> {
    let [re, im] = [0, 1].map(|part| device.normal::<f32>(shape, 2 * seed + part).unwrap());
    let im = im.cast::<T>().unwrap().mul(Complex64::I.cast::<T>()).unwrap();
    re.cast::<T>().unwrap().add(&im).unwrap()
}

fn positive_definite<T: Field>(device: &Device, shape: &[usize]) -> Tensor<T> {
    let (noise, order) = (random::<T>(device, shape, 1), shape[shape.len() - 1]);
    let shift = device.eye::<T>(order).unwrap().mul((4.5 * (order as f64).sqrt()).cast::<T>());
    noise.add(noise.mt().conj().unwrap()).unwrap().add(shift.unwrap()).unwrap()
}

#[track_caller]
fn assert_multiply_back<T: Entry>(
    left: &TensorRef<T>,
    right: &TensorRef<T>,
    form: Form,
    a: &TensorRef<T>,
) {
    let [left, right, mut rest] =
        [left, right, a].map(|x| x.cast::<T::InDoublePrecision>().unwrap());
    let norm =
        |x: &TensorRef<T::InDoublePrecision>| x.norm().unwrap().item().unwrap().cast::<f64>();
    let size = norm(&rest);
    rest.gemm((-1).cast(), &left, Form::Plain, &right, form, 1.cast()).unwrap();
    let epsilons = norm(&rest) / size / T::EPSILON;
    assert!(epsilons <= 10.0 * (a.shape()[1] as f64).sqrt(), "{} is off by {epsilons} ε", T::DTYPE);
}

/// How many factorisations some work asks of the backend.
fn decompositions(device: &Device, work: impl FnOnce()) -> u64 {
    let count = || device.stats().operations_of(Family::Decomposition);
    let before = count();
    work();
    count() - before
}

fn check_lu<T: Entry>(a: &TensorRef<T>) {
    let lu = linalg::lu(a).unwrap();
    let (l, rows) = (lu.l().unwrap(), lu.rows().insert_axis(-1).unwrap());
    let exchanged = a.take_along(&rows, -2).unwrap();
    assert_multiply_back(&l, &lu.u().unwrap(), Form::Plain, &exchanged);
    let greatest = l.cast::<Complex32>().unwrap().abs().unwrap().max().unwrap().item().unwrap();
    assert!(greatest <= if T::DTYPE.is_complex() { 1.415 } else { 1.0 }, "a pivot was too small");
}

fn check_cholesky<T: Entry>(a: &TensorRef<T>) {
    let factors = linalg::cholesky(a).unwrap();
    assert_multiply_back(&factors.l(), &factors.l(), Form::Adjoint, a);
}

#[test]
fn factors_by_panels_multiply_back() {
    fn check<T: Entry>(device: &Device, shape: &[usize]) {
        let (a, positive) = (random::<T>(device, shape, 0), positive_definite::<T>(device, shape));
        assert!(decompositions(device, || check_lu(&a)) >= 9);
        assert!(decompositions(device, || check_cholesky(&positive)) >= 9);
    }
    // TF32 would break the bound.
    for precision in [Precision::Default, Precision::Fast] {
        with_panels(precision, |device, order| {
            check::<f32>(device, &[2, order, order]);
            check::<Complex32>(device, &[order; 2]);
        });
    }
}

#[test]
fn pivots_are_the_first_of_the_greatest_at_middling_orders() {
    with_panels(Precision::Default, |device, _| {
        for order in [256, 301, 1061] {
            let mut a = random::<f32>(device, &[order; 2], 0);
            check_lu(&a);
            a.slice_mut(s![.., 40..43]).unwrap().fill(0.0).unwrap();
            check_lu(&a);
            // Each column has a tie between two rows, and the arithmetic is exact.
            let shuffle = Random(order as u64).shuffled(order);
            let ties = Array2::from_shape_fn((order, order), |(i, j)| {
                f32::from(shuffle[i] == j) - f32::from(shuffle[i] == j + 1)
            });
            let [here, on_cpu] = [device, &Device::cpu()].map(|device| {
                linalg::lu(&device.upload(&ties).unwrap()).unwrap().rows().download().unwrap()
            });
            assert_eq!(here, on_cpu);
        }
    });
}

#[test]
#[ignore = "needs 40 GB on a GPU"]
fn the_tallest_panels_multiply_back_on_a_real_gpu() {
    if has_gpu("the tallest panels") {
        let device = builder("cuda").build().unwrap().device().unwrap();
        let (a, v) =
            (random::<f32>(&device, &[33_001; 2], 0), random::<f64>(&device, &[33_001, 4], 1));
        let lu = linalg::lu(&a).unwrap();
        let times = |x: &TensorRef<f32>, v: &TensorRef<f64>| x.cast().unwrap().matmul(v).unwrap();
        let wanted = times(&a, &v).take(lu.rows(), 0).unwrap();
        let rest = times(&lu.l().unwrap(), &times(&lu.u().unwrap(), &v)).sub(&wanted).unwrap();
        let [rest, size] = [rest, wanted].map(|x| x.norm().unwrap().item().unwrap());
        let epsilons = rest / size / f64::from(f32::EPSILON);
        assert!(epsilons <= 10.0 * 33_001f64.sqrt(), "it is off by {epsilons} ε");
    }
}

#[test]
fn a_strict_runtime_leaves_the_whole_matrix_to_the_library() {
    with_panels(Precision::Strict, |device, order| {
        let a = positive_definite::<f32>(device, &[order; 2]);
        assert_eq!(decompositions(device, || (check_lu(&a), check_cholesky(&a)).0), 2);
    });
}

#[test]
fn panels_take_badly_scaled_and_singular_matrices() {
    with_panels(Precision::Default, |device, order| {
        let units =
            |shape, seed| random::<f32>(device, shape, seed).mul(5.0).unwrap().exp().unwrap();
        let (column, row) = ([order, 1], [1, order]);
        let (rows, columns) = (units(&column, 2), units(&row, 3));
        let mut a = random::<f32>(device, &[order; 2], 0);
        check_lu(&a.mul(&rows).unwrap().mul(&columns).unwrap());
        let positive = positive_definite::<f32>(device, &[order; 2]);
        check_cholesky(&positive.mul(rows.mul(rows.t()).unwrap()).unwrap());

        a.slice_mut(s![.., order / 2]).unwrap().fill(0.0).unwrap();
        check_lu(&a);
        assert_fails(linalg::solve(&a, &rows), Singular, &[]);
    });
}

#[test]
fn a_later_panel_names_the_block_that_is_not_positive_definite() {
    with_panels(Precision::Default, |device, order| {
        let (mut a, row) = (positive_definite::<f32>(device, &[2, order, order]), order * 2 / 3);
        a.slice_mut(s![1, row, row]).unwrap().fill(-1.0).unwrap();
        let block = format!("{0} × {0}", row + 1);
        assert_fails(linalg::cholesky(&a), NotPositiveDefinite, &[&block, "[1]"]);
        let status = with_status::cholesky(&a).unwrap().1.download().unwrap();
        assert_eq!(status.as_slice().unwrap(), [with_status::OK, row as i32 + 1]);
    });
}

#[test]
fn a_factorisation_by_panels_can_be_recorded() {
    let device = simulated(Simulation::new(1)).build().unwrap().device().unwrap();
    let (mut a, b) = (random::<f32>(&device, &[260; 2], 0), random::<f32>(&device, &[260], 1));
    let (recording, (x, _)) = device.record(|| with_status::solve(&a, &b)).unwrap();
    a.assign(&random::<f32>(&device, &[260; 2], 2)).unwrap();
    recording.replay().unwrap();
    assert_eq!(x.download().unwrap(), with_status::solve(&a, &b).unwrap().0.download().unwrap());
}

/// Runs a case, with the least order at which it does, on each device that refines.
fn with_refinement(precision: Precision, case: impl Fn(&Device, usize)) {
    on_every_selection(|builder| {
        let device = builder.precision(precision).build().unwrap().device().unwrap();
        let order = device.info().leaf_order().map(|leaf| 32 * leaf);
        order
            .or(device.is_cpu().then_some(1536))
            .into_iter()
            .for_each(|order| case(&device, order));
    });
}

/// Solves, and returns the worst backward error of any row in ε, and whether the solver went back to double precision.
fn solve<T: Entry>(a: &TensorRef<T>, b: &TensorRef<T>) -> (f64, bool) {
    let before = a.device().stats().recomputations();
    let x = linalg::solve(a, b).unwrap();
    let sizes = |x: &TensorRef<T>| x.cast::<Complex64>().unwrap().abs().unwrap();
    let terms = sizes(a).matmul(&sizes(&x)).unwrap().add(sizes(b)).unwrap();
    let errors = sizes(&a.matmul(&x).unwrap().sub(b).unwrap()).div(&terms).unwrap();
    let worst = errors.max().unwrap().item().unwrap() / T::EPSILON;
    (worst, a.device().stats().recomputations() > before)
}

#[test]
fn refinement_reaches_the_backward_error_of_double_precision() {
    fn check<T: Entry>(device: &Device, order: usize) {
        let (a, b) = (random::<T>(device, &[order; 2], 0), random::<T>(device, &[order, 2], 1));
        // A third has all of double precision's bits.
        let a = a.div(3.cast::<T>()).unwrap();
        let units = random::<f64>(device, &[order, 1], 2).mul(4.0).unwrap().exp().unwrap();
        let units = units.cast::<T>().unwrap();
        let scaled = a.mul(&units).unwrap().mul(units.t()).unwrap();
        let tiny = b.slice(s![.., 0]).unwrap().mul(1e-200.cast::<T>()).unwrap();
        for (a, b) in [(&a, &b), (&scaled, &b), (&a, &tiny)] {
            let (error, went_back) = solve(a, b);
            assert!(
                !went_back && error <= (order as f64).sqrt(),
                "{} is off by {error} ε",
                T::DTYPE
            );
        }
    }
    with_refinement(Precision::Default, |device, order| {
        check::<f64>(device, order);
        if !device.is_cpu() {
            check::<Complex64>(device, order);
        }
    });
}

/// Its last row differs from its first by this share.
fn nearly_singular(device: &Device, order: usize, share: f64) -> Tensor<f64> {
    let mut a = random::<f64>(device, &[order; 2], 0);
    let first = a.slice(s![0, ..]).unwrap().try_clone().unwrap();
    let mut last = a.slice_mut(s![-1, ..]).unwrap();
    last.mul_assign(share).and_then(|()| last.add_assign(&first)).unwrap();
    a
}

#[test]
fn a_system_past_single_precision_goes_back_to_double_unless_it_started_there() {
    for precision in [Precision::Default, Precision::Strict] {
        with_refinement(precision, |device, order| {
            let b = random::<f64>(device, &[order], 1);
            let huge = random::<f64>(device, &[order; 2], 0).mul(1e100).unwrap();
            for a in [nearly_singular(device, order, 1e-8), huge] {
                let (error, went_back) = solve(&a, &b);
                assert!(error <= 10.0 * (order as f64).sqrt(), "it is off by {error} ε");
                assert_eq!(went_back, precision == Precision::Default);
            }
        });
    }
}

#[test]
fn refinement_hides_no_bad_matrix() {
    with_refinement(Precision::Default, |device, order| {
        // Both right-hand sides have solutions.
        let mut a = nearly_singular(device, order, 0.0);
        for b in [device.zeros([order]).unwrap(), a.sum_axes([1]).unwrap()] {
            assert_fails(linalg::solve(&a, &b), Singular, &[]);
        }
        a.slice_mut(s![3, 5]).unwrap().fill(f64::NAN).unwrap();
        assert_fails(linalg::solve(&a, &device.ones([order]).unwrap()), InvalidArgument, &["NaN"]);
    });
}

#[test]
fn an_svd_by_way_of_eigenvectors_needs_no_second_try() {
    fn check<T: Entry>(device: &Device, family: usize, shape: [usize; 2]) {
        let a = rounded::<T>(&member::<T>(family, &mut Random(3), shape));
        let tensor = upload::<T>(device, &a);
        let values = check_svd(&tensor, &a, 1.0);
        let exact = linalg::svdvals(&upload::<Complex64>(&Device::cpu(), &a)).unwrap();
        assert_near::<T>(&values, &read(&exact), 1.0, "the values");
        assert_eq!(device.stats().recomputations(), 0, "family {family} of {}", T::DTYPE);
        let (u, _, vh) = linalg::svd_full(&tensor).unwrap().into_parts();
        for square in [read(&u), read(&vh)] {
            let (product, identity) =
                (super::adjoint(&square).dot(&square), super::Dense::eye(square.nrows()));
            assert_near::<T>(&product, &identity, bound(&a), "a square factor");
        }
    }
    with_panels(Precision::Default, |device, _| {
        (0..FAMILIES).for_each(|family| check::<f32>(device, family, [128, 170]));
        [2, 4].into_iter().for_each(|family| check::<Complex32>(device, family, [170, 128]));
        assert_eq!(device.stats().recomputations(), 0);
    });
}
