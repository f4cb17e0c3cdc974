use super::{Scalar, everywhere};
use crate::kernels::{self, vector};
use crate::support::dense::{Dense, Sum, place_vector, random_dense, written};
use crate::support::numbers::{Number, Random, for_each_field};
use anyaccel::ndarray::{Axis, arr0, arr2, concatenate};
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, blas};

fn side_by_side(x: &Dense, y: &Dense) -> Dense {
    concatenate![Axis(1), *x, *y]
}

fn check_rot<T: Scalar>(device: &Device, random: &mut Random, n: usize) {
    let [x, y] = [(); 2].map(|()| random_dense::<T>(random, [n, 1]));
    let (c, s) = (random.number::<T::Part>(), random.number::<T>());
    let turn = arr2(&[[c.exact(), -s.exact().conj()], [s.exact(), c.exact()]]);
    for is_on_device in [false, true] {
        let [mut first, mut second] =
            [&x, &y].map(|column| place_vector::<T>(device, column, random));
        let (mut u, mut v) = (first.tensor_mut(), second.tensor_mut());
        match is_on_device {
            true => blas::rot(
                &mut u,
                &mut v,
                device.upload(&arr0(c)).unwrap(),
                device.upload(&arr0(s)).unwrap(),
            ),
            false => blas::rot(&mut u, &mut v, c, s),
        }
        .unwrap();
        let turned = side_by_side(&written(&first), &written(&second));
        Sum::product(Complex64::ONE, &side_by_side(&x, &y), &turn).check::<T>(&turned, "rot");
    }
}

#[test]
fn rotations_turn_pairs() {
    everywhere(|device, random| {
        [0, 1, 9, 300_001].into_iter().for_each(|n| for_each_field!(check_rot(device, random, n)))
    });
}

fn check_rotg<T: Scalar>(device: &Device, random: &mut Random) {
    let huge = if T::EPSILON < 1e-10 { 1e300 } else { 1e37 };
    let mut pairs =
        vec![[0.0, 0.0], [0.0, -2.0], [3.0, 0.0], [huge, huge], [1.0 / huge, -1.0 / huge]]
            .into_iter()
            .map(|pair| pair.map(<T as Number>::of))
            .collect::<Vec<_>>();
    pairs.extend((0..20).map(|_| [random.number::<T>(), random.number()]));
    let [mut a, mut b, mut s] =
        [0, 1, 1].map(|i| vector(device, &pairs.iter().map(|pair| pair[i]).collect::<Vec<_>>()));
    let mut c = device.zeros::<T::Part>([pairs.len()]).unwrap();
    blas::rotg(&mut a, &mut b, &mut c, &mut s).unwrap();
    let (r, c, s) = (a.download().unwrap(), c.download().unwrap(), s.download().unwrap());
    for (i, pair) in pairs.iter().enumerate() {
        let ([a, b, r, s], c) = ([pair[0], pair[1], r[i], s[i]].map(T::exact), c[i].exact());
        let bound = 4.0 * T::EPSILON;
        assert!((c.norm_sqr() + s.norm_sqr() - 1.0).abs() <= bound, "{pair:?}");
        assert!(Complex64::norm(c * a + s * b - r) <= bound * Complex64::norm(r), "{pair:?}");
        assert!(Complex64::norm(c * b - s.conj() * a) <= bound * Complex64::norm(r), "{pair:?}");
    }
}

#[test]
fn rotg_zeroes_the_second_element() {
    kernels::everywhere(|device| {
        for_each_field!(check_rotg(device, &mut Random(2)));
        let [mut a, mut b, mut c, mut s] =
            [[4.0f32, 3.0], [3.0, -4.0], [0.0; 2], [0.0; 2]].map(|x| vector(device, &x));
        blas::rotg(&mut a, &mut b, &mut c, &mut s).unwrap();
        assert_eq!(
            (kernels::values(Ok(a)), kernels::values(Ok(b))),
            (vec![5.0, -5.0], vec![0.6, -5.0 / 3.0])
        );
    });
}

#[test]
fn a_modified_rotation_zeroes_the_second_element_and_keeps_the_norm() {
    kernels::everywhere(|device| {
        let cases = [
            [2.0, 3.0, 4.0, 1.0],
            [2.0, 3.0, 1.0, 4.0],
            [1e-9, 2e9, 3.0, 1e-12],
            [1.0, 1.0, 2.0, 0.0],
        ];
        for ([d1, d2, x1, y1], flag) in cases.into_iter().zip([0.0, 1.0, -1.0, -2.0]) {
            let [mut first, mut second, mut top] =
                [d1, d2, x1].map(|x: f64| device.upload(&arr0(x)).unwrap());
            let mut parameters = device.zeros([5]).unwrap();
            blas::rotmg(&mut first, &mut second, &mut top, y1, &mut parameters).unwrap();
            let (mut x, mut y) = (vector(device, &[x1]), vector(device, &[y1]));
            blas::rotm(&mut x, &mut y, &parameters).unwrap();
            let [first, top, x, y] = [first, top, x, y].map(|scalar| scalar.item().unwrap());
            assert_eq!(parameters.download().unwrap()[0], flag);
            assert!((x / top - 1.0).abs() < 1e-15 && y.abs() <= 1e-15 * x.abs(), "{x} {y}");
            assert!((first * top * top / (d1 * x1 * x1 + d2 * y1 * y1) - 1.0).abs() < 1e-15);
        }
    });
}
