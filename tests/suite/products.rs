//! Products, on every device, against the reference.

use crate::support::arrangement::{Placed, Strides};
use crate::support::check_property;
use crate::support::devices::{has_gpu, on_every_device, on_every_selection};
use crate::support::numbers::{Number, Random, for_each_float};
use crate::support::reference::{Exact, product_element};
use anyaccel::ndarray::{Array0, Array1, Array2, Array3, ArrayD, Dimension, arr1, array, s};
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, Family, Form, Precision, Runtime};
use proptest::prelude::*;

const PRODUCTS: Option<Family> = Some(Family::Product);
const FORMS: [Form; 4] = [Form::Plain, Form::Transposed, Form::Conjugated, Form::Adjoint];
/// The reference is slow, so past this many terms only some elements are checked.
const MAX_TERMS: usize = 200_000;

/// `alpha · a · b + beta · c` in the widest type.
pub struct Expected {
    alpha: Complex64,
    a: ArrayD<Complex64>,
    b: ArrayD<Complex64>,
    beta: Complex64,
    c: Option<ArrayD<Complex64>>,
}

impl Expected {
    pub fn plain<T: Number>(a: &ArrayD<T>, b: &ArrayD<T>) -> Self {
        Self {
            alpha: Complex64::ONE,
            a: a.mapv(T::exact),
            b: b.mapv(T::exact),
            beta: Complex64::ZERO,
            c: None,
        }
    }

    /// Holds each element to the documented bound, and returns the relative error in norm.
    pub fn check<T: Number>(&self, result: &ArrayD<T>) -> f64 {
        self.check_values(&result.mapv(T::exact), [T::EPSILON, T::SUM_EPSILON, T::TINY])
    }

    fn check_values(
        &self,
        result: &ArrayD<Complex64>,
        [epsilon, sum_epsilon, tiny]: [f64; 3],
    ) -> f64 {
        assert!(
            result.iter().all(|value| value.is_finite()),
            "an element was not written, or is not finite"
        );
        let k = self.a.shape()[self.a.ndim() - 1];
        let (mut random, share) =
            (Random(1), MAX_TERMS.max(64 * k) as f64 / (result.len() * k) as f64);
        let (mut squared_error, mut squared_norm) = (0.0, 0.0);
        for (position, (index, &value)) in result.indexed_iter().enumerate() {
            if random.unit() > share && position + 1 != result.len() {
                continue;
            }
            let (sum, size) = product_element(&self.a, &self.b, index.slice());
            let old = self.c.as_ref().map_or(Complex64::ZERO, |c| c[&index]);
            let exact = Exact::from(self.alpha) * sum + Exact::from(self.beta) * old.into();
            let size = self.alpha.norm() * size + (self.beta * old).norm();
            let bound = 2.0 * (k + 2) as f64 * sum_epsilon * size
                + epsilon / 2.0 * exact.rounded().norm()
                + tiny;
            let error = exact.distance(value);
            assert!(
                error <= bound,
                "element {:?} is {value}, not {} ± {bound:e}",
                index.slice(),
                exact.rounded()
            );
            squared_error += error * error;
            squared_norm += exact.rounded().norm_sqr();
        }
        (squared_error / squared_norm).sqrt()
    }
}

fn in_form(values: ArrayD<Complex64>, form: Form) -> ArrayD<Complex64> {
    let mut values = if matches!(form, Form::Conjugated | Form::Adjoint) {
        values.mapv(|z| z.conj())
    } else {
        values
    };
    if matches!(form, Form::Transposed | Form::Adjoint) && values.ndim() > 1 {
        values.swap_axes(values.ndim() - 2, values.ndim() - 1);
    }
    values
}

/// Random forms, weights and strides, through tensors and through the host functions.
pub fn check_gemm<T: Number>(
    runtime: &Runtime,
    device: &Device,
    [a, b, c]: [&[usize]; 3],
    seed: u64,
) {
    let random = &mut Random(seed);
    let forms = [0; 2].map(|_| random.pick(&FORMS));
    let [a, b] = [(a, forms[0]), (b, forms[1])].map(|(shape, form)| {
        let stored = in_form(ArrayD::zeros(shape), form);
        Placed::<T>::new(device, stored.shape(), Strides::AnyOrRepeated, random)
    });
    let mut c = Placed::<T>::new(device, c, Strides::Any, random);
    let [alpha, beta] =
        [[T::of(1.0), random.number()], [T::of(0.0), random.number()]].map(|usual| {
            random.pick(&[usual[0], usual[0], usual[1], usual[1], usual[1], T::of(0.0), T::of(1.0)])
        });
    let expected = Expected {
        alpha: alpha.exact(),
        a: in_form(a.values().mapv(T::exact), forms[0]),
        b: in_form(b.values().mapv(T::exact), forms[1]),
        beta: beta.exact(),
        c: Some(c.values().mapv(T::exact)),
    };
    if beta == T::of(0.0) {
        c.set(T::of(f64::NAN));
    }
    println!(
        "{:?} {forms:?} {:?} {:?} {:?}",
        T::DTYPE,
        a.tensor().strides(),
        b.tensor().strides(),
        c.tensor().strides()
    );
    c.tensor_mut().gemm(alpha, &a.tensor(), forms[0], &b.tensor(), forms[1], beta).unwrap();
    a.with_host(|a| {
        b.with_host(|b| runtime.gemm(alpha, &a, forms[0], &b, forms[1], beta, &mut c.host_mut()))
    })
    .unwrap();
    c.outputs().iter().for_each(|output| _ = expected.check(output));
    a.assert_unchanged();
    b.assert_unchanged();
}

#[test]
fn any_shapes_strides_and_weights() {
    let len =
        || prop_oneof![1 => Just(0usize), 4 => Just(1usize), 12 => 2..10usize, 4 => 10..40usize];
    // For each batch axis, its length and whether either factor has it.
    let batch = prop::collection::vec((1..4usize, 0..3u8), 0..3);
    on_every_device(PRODUCTS, |runtime, device| {
        check_property(
            120,
            &([len(), len(), len()], &batch, 0..8u8, any::<u64>()),
            |([m, n, k], batch, vectors, seed)| {
                let (a_is_vector, b_is_vector) =
                    (matches!(vectors, 0 | 1), matches!(vectors, 1 | 2));
                let batch_of = |side: u8| {
                    batch.iter().map(move |&(len, lacking)| if lacking == side { 1 } else { len })
                };
                let a: Vec<usize> = if a_is_vector {
                    vec![k]
                } else {
                    batch_of(0).skip_while(|&len| len == 1).chain([m, k]).collect()
                };
                let b: Vec<usize> =
                    if b_is_vector { vec![k] } else { batch_of(1).chain([k, n]).collect() };
                let mut c: Vec<usize> = match (a_is_vector, b_is_vector) {
                    (true, true) => vec![],
                    (true, false) => batch_of(1).collect(),
                    (false, true) => a[..a.len() - 2].to_vec(),
                    (false, false) => batch.iter().map(|axis| axis.0).collect(),
                };
                c.extend(
                    (!a_is_vector).then_some(m).into_iter().chain((!b_is_vector).then_some(n)),
                );
                for_each_float!(check_gemm(runtime, device, [&a, &b, &c], seed));
            },
        );
    });
}

#[test]
fn sizes_past_every_blocking_and_threading_threshold() {
    let shapes: [[&[usize]; 3]; 8] = [
        [&[257, 130], &[130, 301], &[257, 301]],
        [&[530, 9], &[9, 540], &[530, 540]],
        [&[40, 1100], &[1100, 50], &[40, 50]],
        [&[1500, 700], &[700], &[1500]],
        [&[700], &[700, 1500], &[1500]],
        [&[100_000], &[100_000], &[]],
        [&[2, 150, 140], &[2, 140, 130], &[2, 150, 130]],
        [&[30, 1, 12, 12], &[70, 12, 12], &[30, 70, 12, 12]],
    ];
    on_every_device(PRODUCTS, |runtime, device| {
        for (seed, shapes) in shapes.into_iter().enumerate() {
            for_each_float!(check_gemm(runtime, device, shapes, seed as u64));
        }
    });
}

fn typical_error<T: Number>(device: &Device, positive: bool) -> f64 {
    let random = &mut Random(7);
    let [a, b] = [[128, 2048], [2048, 128]].map(|shape| {
        random.array::<T>(&shape).mapv(|x| if positive { T::of(x.exact().re.abs()) } else { x })
    });
    let product = device.upload(&a).unwrap().matmul(&device.upload(&b).unwrap()).unwrap();
    Expected::plain(&a, &b).check(&product.download().unwrap())
}

/// The worst-case bound would let TF32, or sums in half precision, through.
#[test]
fn the_typical_error_is_that_of_the_types_own_arithmetic() {
    fn check<T: Number>(device: &Device) {
        let bound = T::SUM_EPSILON * 2048f64.sqrt() + T::EPSILON / 2.0;
        for error in [false, true].map(|positive| typical_error::<T>(device, positive)) {
            assert!(error <= bound, "{}: {error:e} is over {bound:e}", T::DTYPE);
        }
    }
    for precision in [Precision::Default, Precision::Strict] {
        on_every_selection(|builder| {
            let runtime = builder.precision(precision).build().unwrap();
            for_each_float!(check(&runtime.device().unwrap()));
        });
    }
}

#[test]
fn fast_precision_uses_tf32() {
    if has_gpu("fast_precision_uses_tf32") {
        let runtime =
            crate::support::devices::builder("cuda").precision(Precision::Fast).build().unwrap();
        let device = runtime.device().unwrap();
        let has_tf32 = device.info().compute_capability().unwrap().major() >= 8;
        let error = typical_error::<f32>(&device, false);
        assert!(error < 1e-3 && (error > 1e-5) == has_tf32, "{error:e}");
    }
}

#[test]
fn results_have_numpys_shapes() {
    on_every_selection(|builder| {
        let runtime = builder.build().unwrap();
        let (vector, matrix, batch) =
            (arr1(&[1.0, 2.0]), array![[1.0, 2.0], [3.0, 4.0]], Array3::<f64>::ones((3, 2, 2)));
        let dot: Array0<f64> = runtime.matmul(&vector, &vector).unwrap();
        let left: Array1<f64> = runtime.matmul(&vector, &matrix).unwrap();
        let rows: Array2<f64> = runtime.matmul(&batch, &vector).unwrap();
        let stack: Array3<f64> = runtime.matmul(&matrix, &batch).unwrap();
        let dynamic: ArrayD<f64> = runtime.matmul(&matrix.view().into_dyn(), &vector).unwrap();
        assert_eq!(
            (dot[()], left, dynamic),
            (5.0, arr1(&[7.0, 10.0]), arr1(&[5.0, 11.0]).into_dyn())
        );
        assert_eq!(rows, Array2::from_elem((3, 2), 3.0));
        assert_eq!(stack.slice(s![2, .., ..]), array![[3.0, 3.0], [7.0, 7.0]]);
        assert_eq!(
            runtime.matmul(&Array3::<f64>::ones((0, 5, 2)), &matrix).unwrap().shape(),
            [0, 5, 2]
        );
    });
}

fn literal<T: Number>(shape: &[usize], values: &[f64]) -> ArrayD<T> {
    ArrayD::from_shape_vec(shape, values.iter().map(|&value| T::of(value)).collect()).unwrap()
}

#[test]
fn reported_cases() {
    fn check<T: Number>(runtime: &Runtime, device: &Device) {
        let gemm = |alpha: f64, a: &ArrayD<T>, b: &ArrayD<T>, beta: f64, mut c: ArrayD<T>| {
            let [a_tensor, b_tensor, mut c_tensor] =
                [a, b, &c].map(|array| device.upload(array).unwrap());
            c_tensor
                .gemm(T::of(alpha), &a_tensor, Form::Plain, &b_tensor, Form::Plain, T::of(beta))
                .unwrap();
            runtime
                .gemm(T::of(alpha), a, Form::Plain, b, Form::Plain, T::of(beta), &mut c)
                .unwrap();
            assert_eq!(c_tensor.download().unwrap(), c);
            c
        };
        let (a, sevens) =
            (literal::<T>(&[2, 2], &[1.0, 2.0, 3.0, 4.0]), literal::<T>(&[2, 2], &[7.0; 4]));

        let scales = literal::<T>(&[2, 2, 2], &[1.0, 0.0, 0.0, 1.0, 2.0, 0.0, 0.0, 2.0]);
        let expected = literal::<T>(&[2, 2, 2], &[1.0, 2.0, 3.0, 4.0, 2.0, 4.0, 6.0, 8.0]);
        assert_eq!(
            runtime.matmul(&a.broadcast(&[2, 2, 2][..]).unwrap(), &scales).unwrap(),
            expected
        );
        let [a_tensor, scales] = [&a, &scales].map(|array| device.upload(array).unwrap());
        assert_eq!(
            a_tensor.broadcast([2, 2, 2]).unwrap().matmul(&scales).unwrap().download().unwrap(),
            expected
        );

        let (tall, wide) = (literal::<T>(&[2, 0], &[]), literal::<T>(&[0, 2], &[]));
        assert_eq!(gemm(1.0, &tall, &wide, 0.0, sevens.clone()), literal::<T>(&[2, 2], &[0.0; 4]));
        assert_eq!(gemm(1.0, &tall, &wide, 2.0, sevens.clone()), literal::<T>(&[2, 2], &[14.0; 4]));

        let spoiled = literal::<T>(&[2], &[f64::NAN, f64::INFINITY]);
        assert_eq!(
            gemm(1.0, &a, &literal(&[2], &[1.0; 2]), 0.0, spoiled),
            literal::<T>(&[2], &[3.0, 7.0])
        );
        assert_eq!(gemm(0.0, &literal(&[2, 2], &[f64::NAN; 4]), &a, 1.0, sevens.clone()), sevens);
    }
    on_every_device(PRODUCTS, |runtime, device| for_each_float!(check(runtime, device)));
}

#[test]
fn nan_reaches_exactly_the_elements_that_depend_on_it() {
    fn check<T: Number>(device: &Device) {
        let mut a = Random(3).array::<T>(&[40, 40]);
        a[[5, 7]] = T::of(f64::NAN);
        let product = device.upload(&a).unwrap().matmul(&device.zeros([40, 30]).unwrap()).unwrap();
        for (index, value) in product.download().unwrap().indexed_iter() {
            assert_eq!(value.exact().is_nan(), index[0] == 5, "{} at {index:?}", T::DTYPE);
        }
    }
    on_every_device(PRODUCTS, |_, device| for_each_float!(check(device)));
}

#[test]
fn bits_repeat() {
    on_every_device(PRODUCTS, |_, device| {
        let a = device.upload(&Random(5).array::<f32>(&[200, 3000])).unwrap();
        let [first, second] = [0; 2].map(|_| a.matmul(&a.t()).unwrap().download().unwrap());
        assert_eq!(first, second);
    });
}

#[test]
fn layouts_that_the_library_takes_are_not_copied() {
    on_every_device(PRODUCTS, |_, device| {
        let [a, mut c] = [0; 2].map(|_| device.zeros::<f32>([3, 300, 300]).unwrap());
        a.matmul_into(&a, &mut c).unwrap();
        let before = device.memory().unwrap().peak();
        let (left, right) =
            (a.mt().slice(s![.., 1.., 2..]).unwrap(), a.slice(s![0, 2.., ..290]).unwrap());
        left.matmul_into(
            &right,
            &mut c.view_mut().into_mt().into_slice(s![.., 1.., 10..]).unwrap(),
        )
        .unwrap();
        assert_eq!(device.memory().unwrap().peak(), before);
    });
}

#[test]
fn large_tiles_with_ragged_edges_in_every_form() {
    on_every_selection(|builder| {
        let runtime = builder.threads(1).build().unwrap();
        let device = &runtime.device().unwrap();
        let shapes: [&[usize]; 3] = [&[199, 263], &[263, 203], &[199, 203]];
        for seed in 0..8 {
            check_gemm::<f32>(&runtime, device, shapes, seed);
            check_gemm::<Complex64>(&runtime, device, shapes, seed);
        }
        for_each_float!(check_gemm(&runtime, device, [&[193, 195], &[195, 4100], &[193, 4100]], 3));
    });
}
