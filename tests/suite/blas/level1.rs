use super::{Scalar, everywhere, weight};
use crate::kernels::vector;
use crate::support::dense::{Dense, Sum, in_form, place_vector, random_dense, widened, written};
use crate::support::numbers::{Number, Random, for_each_field};
use anyaccel::ndarray::{arr0, s};
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::{Device, Form, Result, Tensor, blas};

/// The last is shared among threads.
const LENGTHS: [usize; 9] = [0, 1, 2, 7, 8, 67, 513, 5000, 400_003];
const ONE: Complex64 = Complex64::ONE;

fn scalar<T: Number>(result: Result<Tensor<T>>) -> Dense {
    widened(&result.unwrap().download().unwrap())
}

fn check_updates<T: Scalar>(device: &Device, random: &mut Random, n: usize) {
    let [x, y] = [(); 2].map(|()| random_dense::<T>(random, [n, 1]));
    let (alpha, real) = (weight::<T>(random), random.number::<T::Part>());
    let times = |weight: Complex64| Dense::from_elem((1, 1), weight);
    let [mut first, mut second] = [&x, &y].map(|column| place_vector::<T>(device, column, random));
    blas::swap(&mut first.tensor_mut(), &mut second.tensor_mut()).unwrap();
    assert!(written(&first) == y && written(&second) == x, "swap");
    blas::copy(&second.tensor(), &mut first.tensor_mut()).unwrap();
    assert!(written(&first) == x, "copy");

    for is_on_device in [false, true] {
        let [mut sum, mut scaled, mut halved] =
            [(); 3].map(|()| place_vector::<T>(device, &y, random));
        if is_on_device {
            let (alpha, real) =
                (device.upload(&arr0(alpha)).unwrap(), device.upload(&arr0(real)).unwrap());
            blas::axpy(&alpha, &first.tensor(), &mut sum.tensor_mut()).unwrap();
            blas::scal(&alpha, &mut scaled.tensor_mut()).unwrap();
            blas::rscal(&real, &mut halved.tensor_mut()).unwrap();
        } else {
            blas::axpy(alpha, &first.tensor(), &mut sum.tensor_mut()).unwrap();
            blas::scal(alpha, &mut scaled.tensor_mut()).unwrap();
            blas::rscal(real, &mut halved.tensor_mut()).unwrap();
        }
        Sum::weighed(ONE, &y)
            .plus(ONE, &x, &times(alpha.exact()))
            .check::<T>(&written(&sum), "axpy");
        Sum::weighed(alpha.exact(), &y).check::<T>(&written(&scaled), "scal");
        Sum::weighed(real.exact(), &y).check::<T>(&written(&halved), "rscal");
    }
}

#[test]
fn updates_with_weights_on_the_host_and_the_device() {
    everywhere(|device, random| {
        LENGTHS.into_iter().for_each(|n| for_each_field!(check_updates(device, random, n)))
    });
}

fn check_reductions<T: Scalar>(device: &Device, random: &mut Random, n: usize) {
    let [x, y] = [(); 2].map(|()| random_dense::<T>(random, [n, 1]));
    let placed = [&x, &y].map(|column| place_vector::<T>(device, column, random));
    let [first, second] = placed.each_ref().map(|vector| vector.tensor());
    let (row, adjoint) = (in_form(&x, Form::Transposed), in_form(&x, Form::Adjoint));
    Sum::product(ONE, &row, &y).check::<T>(&scalar(blas::dot(&first, &second)), "dot");
    Sum::product(ONE, &adjoint, &y).check::<T>(&scalar(blas::dotc(&first, &second)), "dotc");
    Sum::product(ONE, &adjoint, &x).check::<T>(&scalar(blas::nrm2(&first)).mapv(|z| z * z), "nrm2");
    let sizes = row.mapv(|z| T::Part::of(z.l1_norm()).exact());
    Sum::product(ONE, &sizes, &Dense::ones((n, 1))).check::<T>(&scalar(blas::asum(&first)), "asum");
    let greatest = sizes.iter().map(|z| z.re).fold(0.0, f64::max);
    let position = sizes.iter().position(|z| z.re == greatest).map(|position| position as i64);
    assert_eq!(blas::iamax(&first).and_then(|index| index.item()).ok(), position);
    placed.iter().for_each(|vector| vector.assert_unchanged());
}

#[test]
fn reductions() {
    everywhere(|device, random| {
        LENGTHS.into_iter().for_each(|n| for_each_field!(check_reductions(device, random, n)))
    });
}

#[test]
fn wide_dots_sum_in_double_precision() {
    everywhere(|device, random| {
        let (x, ones) = (vector(device, &[1e8f32, 1.0, -1e8]), vector(device, &[1.0f32; 3]));
        assert_eq!(blas::dsdot(&x, &ones).unwrap().item().unwrap(), 1.0);
        assert_eq!(blas::sdsdot(0.5, &x, &ones).unwrap().item().unwrap(), 1.5);
        let none = x.slice(s![..0]).unwrap();
        assert_eq!(blas::sdsdot(0.5, &none, &none).unwrap().item().unwrap(), 0.5);
        for n in LENGTHS {
            let [x, y] = [(); 2].map(|()| random_dense::<f32>(random, [n, 1]));
            let [first, second] =
                [&x, &y].map(|column| place_vector::<f32>(device, column, random));
            let dot = scalar(blas::dsdot(&first.tensor(), &second.tensor()));
            Sum::product(ONE, &in_form(&x, Form::Transposed), &y).check::<f64>(&dot, "dsdot");
        }
    });
}

#[test]
fn a_norm_neither_overflows_nor_underflows() {
    everywhere(|device, _| {
        for size in [1e30f32, 1e-30] {
            let norm = blas::nrm2(&vector(device, &[size; 4])).unwrap().item().unwrap();
            assert!((norm / (2.0 * size) - 1.0).abs() < 2.0 * f32::EPSILON, "{norm}");
            let norm = blas::nrm2(&vector(device, &[Complex32::new(size, -size); 2]))
                .unwrap()
                .item()
                .unwrap();
            assert!((norm / (2.0 * size) - 1.0).abs() < 2.0 * f32::EPSILON, "{norm}");
        }
        for size in [1e300f64, 1e-300] {
            let norm = blas::nrm2(&vector(device, &[size; 4])).unwrap().item().unwrap();
            assert!((norm / (2.0 * size) - 1.0).abs() < 2.0 * f64::EPSILON, "{norm}");
        }
        let norm = |values: &[f64]| blas::nrm2(&vector(device, values)).unwrap().item().unwrap();
        assert!(norm(&[1.0, f64::NAN, 2.0]).is_nan());
        assert_eq!([norm(&[1.0, f64::INFINITY]), norm(&[0.0; 3])], [f64::INFINITY, 0.0]);
    });
}

#[test]
fn ties_nan_and_zero_weights_follow_netlib() {
    everywhere(|device, _| {
        let iamax = |values: &[f32]| blas::iamax(&vector(device, values)).unwrap().item().unwrap();
        assert_eq!(
            [iamax(&[1.0, -3.0, 3.0]), iamax(&[1.0, f32::NAN, 3.0]), iamax(&[f32::NAN, 9.0])],
            [1, 2, 0]
        );
        assert_eq!(iamax(&vec![2.0; 500_000]), 0);
        let (mut x, mut y) = (vector(device, &[f32::NAN, 1.0]), vector(device, &[5.0, 6.0]));
        blas::axpy(0.0, &x, &mut y).unwrap();
        blas::axpy(device.zeros([]).unwrap(), &x, &mut y).unwrap();
        assert_eq!(y.download().unwrap().sum(), 11.0);
        blas::scal(0.0, &mut x).unwrap();
        let x = x.download().unwrap();
        assert!(x[0].is_nan() && x[1] == 0.0);
    });
}

#[test]
fn a_repeated_element_is_an_input_like_any_other() {
    everywhere(|device, _| {
        let (two, mut y) = (vector(device, &[2.0f64]), vector(device, &[1.0, 2.0, 3.0]));
        let twos = two.broadcast([3]).unwrap();
        blas::axpy(0.5, &twos, &mut y).unwrap();
        assert_eq!(blas::dot(&twos, &y).unwrap().item().unwrap(), 18.0);
        assert_eq!(blas::asum(&twos).unwrap().item().unwrap(), 6.0);
    });
}
