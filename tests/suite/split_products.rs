//! Single-precision products that are large enough to be split into halves on a CUDA GPU, and the routines built on them.

use crate::products::check_gemm;
use crate::support::announce;
use crate::support::devices::{builder, has_gpu};
use crate::support::numbers::{Number, Random};
use anyaccel::blas::{self, Diagonal, Side, Triangle};
use anyaccel::kernel::Cast;
use anyaccel::ndarray::{Array2, ArrayD, s};
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::{Device, Field, Form, Precision, Runtime, Tensor, TensorRef};

const N: usize = 1500;

/// Runs a case with the GPU's best form of the product, and with the `mma.sync` form.
fn in_each_form(test: &str, case: impl Fn(&Runtime, &Device)) {
    for is_minimal in [false, true].into_iter().filter(|_| has_gpu(test)) {
        let runtime = builder("cuda").minimal_cuda(is_minimal).untimed_products().build().unwrap();
        let device = runtime.device().unwrap();
        if device.info().compute_capability().is_some_and(|own| own.major() < 8) {
            return announce(&format!("SKIPPED, for it needs capability 8.0: {test}"));
        }
        case(&runtime, &device);
    }
}

fn strict() -> Device {
    builder("cuda").precision(Precision::Strict).build().unwrap().device().unwrap()
}

/// The path depends on the shape, and on random data the split product's bits are not cuBLAS's.
#[track_caller]
fn assert_is_split<T: Number>(device: &Device, [m, n, k]: [usize; 3]) {
    let strict = strict();
    let [a, b] = [[m, k], [k, n]].map(|shape| Random(1).array::<T>(&shape));
    let [ours, cublas] = [device, &strict].map(|device| {
        device.upload(&a).unwrap().matmul(&device.upload(&b).unwrap()).unwrap().download().unwrap()
    });
    assert!(ours != cublas, "the {} product {m} × {n} × {k} was not split", T::DTYPE);
}

/// Holds every element to the documented bound, and returns the product.
fn check_all_elements(device: &Device, a: &Array2<f32>, b: &Array2<f32>) -> ArrayD<f32> {
    let [a, b] = [a, b].map(|x| device.upload(x).unwrap());
    let [wide_a, wide_b] = [&a, &b].map(|x| x.cast::<f64>().unwrap());
    let product = |x: &TensorRef<f64>, y: &TensorRef<f64>| x.matmul(y).unwrap().download().unwrap();
    let (exact, sizes) =
        (product(&wide_a, &wide_b), product(&wide_a.abs().unwrap(), &wide_b.abs().unwrap()));
    let (result, k) = (a.matmul(&b).unwrap().download().unwrap(), b.shape()[0] as f64);
    for (((index, &value), &exact), &size) in result.indexed_iter().zip(&exact).zip(&sizes) {
        let bound = 2.0 * (k + 2.0) * <f32 as Number>::EPSILON * size + <f32 as Number>::TINY;
        let agrees = match exact.is_finite() {
            true => (f64::from(value) - exact).abs() <= bound,
            false => value == exact as f32 || (value.is_nan() && exact.is_nan()),
        };
        assert!(agrees, "element {index:?} is {value:e}, not {exact:e}");
    }
    result
}

fn matrix(seed: u64, mut element: impl FnMut(&mut Random, usize, usize) -> f32) -> Array2<f32> {
    let mut random = Random(seed);
    Array2::from_shape_fn((N, N), |(i, j)| element(&mut random, i, j))
}

fn plain(seed: u64) -> Array2<f32> {
    matrix(seed, |random, _, _| random.number())
}

#[test]
fn any_forms_weights_and_strides_on_a_real_gpu() {
    in_each_form("split products", |runtime, device| {
        assert_is_split::<f32>(device, [1409, 1283, 1031]);
        assert_is_split::<Complex32>(device, [1153, 771, 515]);
        assert_is_split::<f32>(device, [1025, 1100, 3201]);
        for seed in 0..5 {
            check_gemm::<f32>(runtime, device, [&[1409, 1031], &[1031, 1283], &[1409, 1283]], seed);
            check_gemm::<Complex32>(
                runtime,
                device,
                [&[1153, 515], &[515, 771], &[1153, 771]],
                seed,
            );
        }
        check_gemm::<f32>(runtime, device, [&[1025, 3201], &[2, 3201, 1100], &[2, 1025, 1100]], 6);
    });
}

#[test]
fn short_sums_and_batches_on_a_real_gpu() {
    in_each_form("split batches", |runtime, device| {
        assert_is_split::<f32>(device, [6000, 1100, 188]);
        for seed in 0..4 {
            check_gemm::<f32>(runtime, device, [&[6000, 188], &[188, 1100], &[6000, 1100]], seed);
            check_gemm::<f32>(
                runtime,
                device,
                [&[40, 380, 400], &[40, 400, 500], &[40, 380, 500]],
                seed,
            );
            check_gemm::<Complex32>(
                runtime,
                device,
                [&[255, 260], &[2, 20, 260, 250], &[2, 20, 255, 250]],
                seed,
            );
        }
        // Packed lines are read once.
        for [m, n, k] in [[9001, 384, 1536], [9001, 1025, 388], [70_001, 384, 100]] {
            assert_is_split::<f32>(device, [m, n, k]);
            let [a, b] = [(1, m), (2, n)].map(|(seed, rows)| Random(seed).array::<f32>(&[rows, k]));
            let [a, b] = [a, b].map(|x| x.into_dimensionality().unwrap());
            check_all_elements(device, &a, &b.reversed_axes());
        }
        let strict = strict();
        let [ours, cublas] = [device, &strict].map(|device| {
            let x = device.normal::<f32>([300, 512, 512], 1).unwrap();
            x.matmul(&x.mt()).unwrap().slice(s![..;23, .., ..]).unwrap().download().unwrap()
        });
        assert!(ours != cublas && (ours - cublas).iter().all(|error| error.abs() < 2e-3));
    });
}

#[test]
fn hard_ranges_keep_the_bound_on_a_real_gpu() {
    in_each_form("the range of split products", |_, device| {
        assert_is_split::<f32>(device, [N; 3]);
        let power = |exponent: f64| exponent.exp2() as f32;
        let ramp = |i: usize| 120.0 * i as f64 / N as f64 - 60.0;
        let by_rows = matrix(1, |random, i, _| random.number::<f32>() * power(ramp(i)));
        check_all_elements(device, &by_rows, &plain(8));
        let by_columns = &by_rows.t() / 1024.0;
        check_all_elements(device, &by_rows, &by_columns);
        // Every term matters, though the elements of a line span 120 binades.
        check_all_elements(device, &by_columns, &by_rows.slice(s![..;-1, ..]).to_owned());
        let subnormal = matrix(2, |random, _, _| random.number::<f32>() * 1e-40);
        check_all_elements(device, &subnormal, &(plain(3) * 1e30));
        check_all_elements(
            device,
            &(plain(4) * 1e-30),
            &matrix(5, |random, _, _| f32::MAX * random.number::<f32>().signum()),
        );
        // One large element in each line meets a zero, and the small ones are all that is left.
        for depth in [20, 30, 32, 33, 34, 36, 44] {
            let line = |own: usize| {
                matrix(depth + own as u64, move |random, _, j| match j {
                    0 | 1 => (j == own).into(),
                    _ => (1.0 + random.unit() as f32) * power(-(depth as f64)),
                })
            };
            check_all_elements(device, &line(0), &line(1).reversed_axes());
        }
        // Tiny elements on one side are harmless, but for the columns that meet nothing else.
        let sparse =
            matrix(8, |random, _, j| random.number::<f32>() * if j % 3 == 0 { 1.0 } else { 1e-20 });
        check_all_elements(device, &sparse, &plain(9));
        let choosy = matrix(
            9,
            |random, i, j| if j % 500 == 7 && i % 3 == 0 { 0.0 } else { random.number() },
        );
        check_all_elements(device, &sparse, &choosy);
        // Most elements are tiny, and some subnormal, beside lines that are ordinary, large and very large.
        let fading = |seed| {
            matrix(seed, |random, _, _| random.number::<f32>() * power(-150.0 * random.unit()))
        };
        for scale in [1.0, 250.0, 1e30] {
            check_all_elements(device, &fading(10), &(fading(11) * scale));
        }
        // Here the subnormal ones are all that counts.
        let spiked = |own: usize, rest: f32| {
            matrix(12, move |random, _, j| match j {
                0 | 1 => f32::from(j == own) * 250.0,
                _ => rest * (1.0 + random.unit() as f32),
            })
        };
        let mut thin = spiked(1, 1e-20).reversed_axes();
        thin.slice_mut(s![..;3, ..]).mapv_inplace(|x| if x == 0.0 { x } else { 250.0 });
        check_all_elements(device, &spiked(0, 3e-39), &thin);
        let (mut a, mut b) = (plain(6), plain(7));
        (a[[3, 4]], a[[700, 9]], b[[9, 1499]], b[[20, 130]]) =
            (f32::NAN, f32::INFINITY, 0.0, f32::NEG_INFINITY);
        check_all_elements(device, &a, &b);
    });
}

#[test]
fn small_integers_multiply_exactly_on_a_real_gpu() {
    in_each_form("exact split products", |_, device| {
        assert_is_split::<f32>(device, [N; 3]);
        let [a, b] =
            [1, 2].map(|seed| matrix(seed, |random, _, _| random.below(201) as f32 - 100.0));
        let exact = builder("cpu").build().unwrap().matmul(&a, &b).unwrap();
        assert!(check_all_elements(device, &a, &b) == exact.into_dyn());
    });
}

fn relative_error<T: Field + Cast, W: Field<Part = f64> + Cast>(x: &TensorRef<T>) -> f64 {
    let wide = x.cast::<W>().unwrap();
    let exact = wide.matmul(&wide).unwrap();
    let error = x.matmul(x).unwrap().cast::<W>().unwrap().sub(&exact).unwrap();
    error.norm().unwrap().item().unwrap() / exact.norm().unwrap().item().unwrap()
}

#[test]
fn it_is_more_exact_than_cublas_which_serves_where_it_must_on_a_real_gpu() {
    in_each_form("the error of split products", |_, device| {
        let strict = strict();
        let cramped = builder("cuda").memory_limit(900 << 20).build().unwrap().device().unwrap();
        let errors = |device: &Device| {
            let [normal, positive] =
                [device.normal::<f32>([4096; 2], 1), device.uniform([4096; 2], 2)]
                    .map(Result::unwrap);
            [relative_error::<f32, f64>(&normal), relative_error::<f32, f64>(&positive)]
        };
        for other in [errors(&strict), errors(&cramped)] {
            assert!(
                errors(device).iter().zip(other).all(|(&ours, theirs)| 2.0 * ours < theirs),
                "{other:?}"
            );
        }
        let complex = device.upload(&Random(3).array::<Complex32>(&[2048; 2])).unwrap();
        assert!(
            2.0 * relative_error::<_, Complex64>(&complex)
                < relative_error::<_, Complex64>(&complex.to(&strict).unwrap())
        );
    });
}

#[test]
fn a_gpu_can_be_timed_within_a_recording_on_a_real_gpu() {
    if !has_gpu("timing the split product") {
        return;
    }
    let device = builder("cuda").minimal_cuda(true).build().unwrap().device().unwrap();
    let mut x = device.normal::<f32>([4096; 2], 1).unwrap();
    let (recording, product) = device.record(|| x.matmul(&x)).unwrap();
    x.assign(&device.normal([4096; 2], 2).unwrap()).unwrap();
    recording.replay().unwrap();
    assert_eq!(product.download().unwrap(), x.matmul(&x).unwrap().download().unwrap());
    assert!(relative_error::<f32, f64>(&x) < 64.0 * <f32 as Number>::EPSILON);
}

#[test]
fn a_matrix_times_its_own_transpose_on_a_real_gpu() {
    in_each_form("mirrored split products", |_, device| {
        for shape in [&[1500, 1024][..], &[1409, 2051], &[30, 500, 300]] {
            let x = device.normal::<f32>(shape, 1).unwrap();
            let copy = x.try_clone().unwrap();
            let [own, with_copy] = [&x, &copy].map(|other| x.matmul(&other.mt()).unwrap());
            assert!(own.download().unwrap() == with_copy.download().unwrap());
        }
    });
}

/// Runs each level-3 routine that has a square matrix, on views that are ragged and lie either way.
fn level_3<T: Number + Field>(device: &Device) -> Vec<Tensor<T>> {
    const ORDER: usize = 4300;
    let random = |seed, shape: [usize; 2]| device.upload(&Random(seed).array::<T>(&shape)).unwrap();
    let (mut a, b) = (random(1, [ORDER; 2]), random(2, [ORDER, 2100]));
    let mut results = Vec::new();
    let mut on = |given: &TensorRef<T>,
                  routine: &dyn Fn(&mut TensorRef<T>) -> anyaccel::Result<()>| {
        let mut output = given.try_clone().unwrap();
        routine(&mut output).unwrap();
        results.push(output);
    };
    let (alpha, beta) = (0.5.cast::<T>(), (-2.0).cast::<T>());
    for triangle in [Triangle::Lower, Triangle::Upper] {
        on(&a, &|c| blas::syrk(alpha, &b, Form::Plain, beta, c, triangle));
        on(&a, &|c| blas::herk(alpha.real(), &b.t(), Form::Adjoint, beta.real(), c, triangle));
        on(&b, &|c| blas::symm(Side::Left, alpha, &a, triangle, &b, beta, c));
        on(&b.t(), &|c| blas::hemm(Side::Right, alpha, &a.t(), triangle, &b.t(), beta, c));
        on(&b, &|x| blas::trmm(Side::Left, alpha, &a, triangle, Diagonal::Unit, Form::Adjoint, x));
    }
    // A triangle with an odd number of tiles, whose old values are not read, and whose factor is too wide for halves.
    let units = device.uniform::<f32>([2100, 700], 3).unwrap().mul(-80.0).unwrap().exp().unwrap();
    let narrow = b.slice(s![..2100, ..700]).unwrap();
    let wide = narrow.mul(units.cast::<T>().unwrap()).unwrap();
    let nan = device.full([2100; 2], f32::NAN.cast::<T>()).unwrap();
    on(&nan.tril(0).unwrap(), &|c| {
        blas::syrk(alpha, &narrow, Form::Plain, T::ZERO, c, Triangle::Lower)
    });
    on(&nan.triu(0).unwrap(), &|c| {
        blas::syrk(alpha, &wide, Form::Plain, T::ZERO, c, Triangle::Upper)
    });
    a.diagonal_mut(0).unwrap().add_assign(200.0.cast::<T>()).unwrap();
    for (triangle, form) in [(Triangle::Lower, Form::Plain), (Triangle::Upper, Form::Adjoint)] {
        on(&b, &|x| blas::trsm(Side::Left, alpha, &a, triangle, Diagonal::Stored, form, x));
        on(&b.t(), &|x| blas::trsm(Side::Right, alpha, &a, triangle, Diagonal::Stored, form, x));
    }
    results
}

/// The distance between two results, in ε of the second.
fn distance<T: Number + Field>(ours: &TensorRef<T>, cublas: &TensorRef<T>) -> f64 {
    let cublas = cublas.to(ours.device()).unwrap();
    let norm = |x: &TensorRef<T>| x.norm().unwrap().item().unwrap().cast::<f64>();
    norm(&ours.sub(&cublas).unwrap()) / norm(&cublas) / <T as Number>::EPSILON
}

#[test]
fn level_3_agrees_with_cublas_on_a_real_gpu() {
    fn check<T: Number + Field>(device: &Device) {
        let pairs = level_3::<T>(device).into_iter().zip(level_3::<T>(&strict()));
        for (position, (ours, cublas)) in pairs.enumerate() {
            let epsilons = distance(&ours, &cublas);
            // No difference at all would show that nothing was split.
            assert!(
                epsilons > 0.0 && epsilons < 64.0,
                "{} routine {position}: {epsilons} ε",
                T::DTYPE
            );
        }
    }
    in_each_form("level 3 on the split product", |_, device| {
        check::<f32>(device);
        check::<Complex32>(device);
    });
}

#[test]
fn triangular_solves_of_any_shape_agree_with_cublas_on_a_real_gpu() {
    if !has_gpu("our triangular solves") {
        return;
    }
    let devices = [builder("cuda").build().unwrap().device().unwrap(), strict()];
    let mut random = Random(1);
    for round in 0..48 {
        let shape = [
            random.pick(&[192, 193, 287, 511, 512, 513, 1100]),
            random.pick(&[1, 2, 33, 64, 700, 4301]),
        ];
        let [order, width] = if round == 0 { [8300, 2] } else { shape };
        let (side, triangle) = (
            random.pick(&[Side::Left, Side::Right]),
            random.pick(&[Triangle::Lower, Triangle::Upper]),
        );
        let (diagonal, form) = (
            random.pick(&[Diagonal::Unit, Diagonal::Stored]),
            random.pick(&[Form::Plain, Form::Transposed]),
        );
        // The reciprocal of the greater diagonal is subnormal.
        let unit = if diagonal == Diagonal::Unit { 1.0 } else { random.pick(&[1.0, 1e38]) };
        let is_read = |i, j| {
            if i == j {
                diagonal == Diagonal::Stored
            } else {
                (i > j) == (triangle == Triangle::Lower)
            }
        };
        let a = Array2::from_shape_fn((order, order), |(i, j)| match is_read(i, j) {
            true => unit * (f32::from(i == j) * 2.0 + random.number::<f32>() / order as f32 * 8.0),
            false => f32::NAN,
        });
        let [ours, cublas] = devices.each_ref().map(|device| {
            let shape = if side == Side::Left { [order, width] } else { [width, order] };
            let mut whole = device.normal::<f32>(shape.map(|len| len + 3), round).unwrap();
            whole.mul_assign(unit / 16.0).unwrap();
            let mut x = whole.slice_mut(s![1..shape[0] + 1, 2..shape[1] + 2]).unwrap();
            blas::trsm(side, -0.5, &device.upload(&a).unwrap(), triangle, diagonal, form, &mut x)
                .unwrap();
            (x.try_clone().unwrap(), x.fill(0.0).map(|()| whole).unwrap())
        });
        let what =
            format!("{order}, {width}, {side:?}, {triangle:?}, {diagonal:?}, {form:?}, {unit}");
        assert!(distance(&ours.0, &cublas.0) < 16.0, "{what}");
        assert!(ours.1.download().unwrap() == cublas.1.download().unwrap(), "{what} wrote outside");
    }
}
