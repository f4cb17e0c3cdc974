use crate::kernels::{assert_same, everywhere, values, vector};
use crate::support::assert_fails;
use crate::support::numbers::{self, Random, for_each_float};
use anyaccel::ErrorKind::{InvalidShape, KernelFault};
use anyaccel::half::{bf16, f16};
use anyaccel::kernel::{Analytic, Cast, Number};
use anyaccel::ndarray::{Array, array};
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::{Element, Result, Tensor, TensorRef};

#[test]
fn arithmetic_broadcasts_tensors_and_scalars() {
    fn check<T: Analytic + numbers::Number>() {
        let random = &mut Random(1);
        let (a, b, scalar) =
            (random.array::<T>(&[3, 1, 8]), random.array::<T>(&[5, 1]), random.number::<T>());
        let expected = Array::from_shape_fn((3, 5, 8), |(i, j, k)| {
            let (a, b) = (a[[i, 0, k]], b[[j, 0]]);
            -(scalar - (a + b) * scalar) * b - a + scalar
        });
        everywhere(|device| {
            let (a, b) = (device.upload(&a).unwrap(), device.upload(&b).unwrap());
            let compute = || -> Result<Tensor<T>> {
                let mut x = (-&(&(&a + &b)? * scalar)?.rsub(scalar)?)?;
                x.mul_assign(&b)?;
                x.sub_assign(&a)?;
                x.add_assign(scalar).map(|()| x)
            };
            let x = compute().unwrap();
            assert_eq!(x.download().unwrap(), expected.view().into_dyn());
            let divisor = b.download().unwrap();
            for (at, quotient) in (&x / &b).unwrap().download().unwrap().indexed_iter() {
                let exact = expected[[at[0], at[1], at[2]]].exact() / divisor[[at[1], 0]].exact();
                assert!(
                    (quotient.exact() - exact).norm()
                        <= 4.0 * <T as numbers::Number>::EPSILON * exact.norm()
                );
            }
        });
    }
    for_each_float!(check());
}

#[test]
fn integers_wrap_and_refuse_a_zero_divisor() {
    everywhere(|device| {
        assert_eq!(values(vector(device, &[250u8, 3]).add(10)), [4, 13]);
        assert_eq!(values(vector(device, &[0u32, 3]).sub(1)), [u32::MAX, 2]);
        let x = vector(device, &[2i32, 5]);
        assert_eq!(
            [10 + &x, 10 - &x, 10 * &x.view(), 10 / &*x].map(values),
            [[12, 15], [8, 5], [20, 50], [5, 2]]
        );
        let mut x = vector(device, &[i32::MIN, -7, 7, 0]);
        assert_eq!(values(x.div(-1)), [i32::MIN, 7, -7, 0]);
        assert_eq!(values(x.rem(4)), [0, -3, 3, 0]);
        assert_eq!(values(x.abs()), [i32::MIN, 7, 7, 0]);
        assert_eq!(values(x.sign()), [-1, -1, 1, 0]);
        assert_fails(x.rdiv(1).and_then(|x| x.wait()), KernelFault, &["`rdiv`", "by zero"]);
        x.div_assign(2).unwrap();
        assert_eq!(values(Ok(x)), [i32::MIN / 2, -3, 3, 0]);
    });
}

#[test]
fn complex_quotients_do_not_overflow() {
    everywhere(|device| {
        let z = vector(device, &[Complex64::new(3e300, 4e300), Complex64::new(4e-300, -3e-300)]);
        assert!(
            values(z.div(&z)).iter().all(|quotient| (quotient - 1.0).norm() <= 2.0 * f64::EPSILON)
        );
    });
}

#[test]
fn comparisons_masks_and_choices() {
    everywhere(|device| {
        let (x, y) = (
            vector(device, &[1.0, 2.0, 3.0, f32::NAN, -0.0]),
            vector(device, &[2.0, 2.0, f32::NAN, 2.0, 0.0]),
        );
        let bits = |mask: Result<Tensor<bool>>| {
            String::from_iter(values(mask).into_iter().map(|bit| if bit { '1' } else { '0' }))
        };
        let masks = [
            x.equal(&y),
            x.not_equal(&y),
            x.less(&y),
            x.less_equal(&y),
            x.greater(1.5),
            x.greater_equal(3.0),
        ];
        assert_eq!(masks.map(bits), ["01001", "10110", "10000", "11001", "01100", "00100"]);
        let (p, q) = (x.greater(1.5).unwrap(), x.less_equal(&y).unwrap());
        assert_eq!(
            [p.and(&q), p.or(&q), p.xor(&q), p.not(), p.equal(false)].map(bits),
            ["01000", "11101", "10101", "10011", "10011"]
        );
        assert_same(&values(p.select(&x, -1.0)), &[-1.0, 2.0, 3.0, -1.0, -1.0], "select");
        assert_eq!(values(q.select(1i64, 0)), [1, 1, 0, 0, 1]);
        assert_same(&values(x.minimum(&y))[..4], &[1.0, 2.0, f32::NAN, f32::NAN], "minimum");
        assert_same(&values(x.maximum(&y))[..4], &[2.0, 2.0, f32::NAN, f32::NAN], "maximum");
        assert_same(&values(x.clamp(1.5, 2.5)), &[1.5, 2.0, 2.5, f32::NAN, 1.5], "clamp");
        assert_same(&values(x.sign()), &[1.0, 1.0, 1.0, f32::NAN, 0.0], "sign");
    });
}

#[test]
fn each_maths_method_is_the_function_of_its_name() {
    type Pair = (fn(&TensorRef<f64>) -> Result<Tensor<f64>>, fn(f64) -> f64);
    macro_rules! named {
        ($($name:ident($($argument:expr)?))*) => {
            [$((|x| x.$name($($argument)?), |x| x.$name($($argument)?))),*]
        };
    }
    let functions: [Pair; 32] = named!(abs() recip() sqrt() exp() ln() sin() cos() tan() sinh() cosh() tanh() floor() ceil() trunc()
        round() round_ties_even() cbrt() exp2() exp_m1() ln_1p() log2() log10() asin() acos() atan() asinh() acosh() atanh()
        atan2(0.7) hypot(0.7) powf(0.7) powi(-3));
    let inputs = [-2.5, -0.3, 0.4, 0.5, 1.7];
    everywhere(|device| {
        let x = vector(device, &inputs);
        for (number, (method, function)) in functions.iter().enumerate() {
            for (actual, expected) in values(method(&x)).into_iter().zip(inputs.map(function)) {
                let is_close = (actual - expected).abs() <= 6.0 * f64::EPSILON * expected.abs();
                assert!(
                    is_close || actual.is_nan() && expected.is_nan(),
                    "{number}: {actual} for {expected}"
                );
            }
        }
        let odd = vector(device, &[1.0, f32::NAN, f32::NEG_INFINITY]);
        let tests = [odd.is_finite(), odd.is_nan(), odd.is_infinite()].map(values);
        assert_eq!(tests, [[true, false, false], [false, true, false], [false, false, true]]);
    });
}

/// Under `scripts/emulate.sh`, the double also refuses any header or include path.
#[test]
fn halves_need_no_header_of_the_toolkits() {
    #[anyaccel::kernel]
    fn twice(x: &f16) -> f16 {
        *x + *x
    }
    everywhere(|device| {
        let x = vector(device, &[1.0, 2.0, 3.0].map(f16::from_f32));
        assert!(!twice::with(&x).code().unwrap().source().contains("#include"));
        assert_eq!(values(twice::launch(&x)), [2.0, 4.0, 6.0].map(f16::from_f32));
    });
}

#[test]
fn complex_parts() {
    everywhere(|device| {
        let z = vector(device, &[3.0f32, 0.0]).with_imag(vector(device, &[-4.0, 0.0])).unwrap();
        assert_eq!([z.real(), z.imag()].map(values), [[3.0, 0.0], [-4.0, 0.0]]);
        assert_eq!(values(z.conj()), [Complex32::new(3.0, 4.0), Complex32::ZERO]);
        let [size, angle] = [z.abs(), z.arg()].map(|part| values(part)[0]);
        assert!(
            (size - 5.0).abs() <= 24.0 * f32::EPSILON
                && (angle - (-4f32).atan2(3.0)).abs() <= 6.0 * f32::EPSILON
        );
    });
}

#[test]
fn casts_between_every_kind_of_element() {
    fn from<T: Element>(inputs: &[T]) {
        fn to<T: Element, U: Element>(x: &Tensor<T>, inputs: &[T]) {
            assert_same(
                &values(x.cast::<U>()),
                &Vec::from_iter(inputs.iter().map(|x| x.cast::<U>())),
                (T::DTYPE, U::DTYPE),
            );
        }
        everywhere(|device| {
            let x = vector(device, inputs);
            to::<T, f32>(&x, inputs);
            to::<T, f16>(&x, inputs);
            to::<T, bf16>(&x, inputs);
            to::<T, Complex64>(&x, inputs);
            to::<T, i32>(&x, inputs);
            to::<T, u8>(&x, inputs);
            to::<T, bool>(&x, inputs);
        });
    }
    let floats = [0.0, -1.7, 0.1, 300.5, 65_520.0, 1e-7, 1.003_906_25, 3e38, 1e300, f64::NAN];
    from(&floats);
    from(&floats.map(f16::from_f64));
    from(&floats.map(|x| Complex32::new(x as f32, 1.0)));
    from(&[0, -1, 257, 16_777_217, i64::MIN]);
    from(&[true, false]);
    assert_eq!(
        (300.5.cast::<u8>(), (-1.7).cast::<i32>(), 257.cast::<u8>(), Complex32::I.cast::<bool>()),
        (255, -1, 1, true)
    );
}

#[test]
fn into_twins_broadcast_to_their_output() {
    everywhere(|device| {
        let (x, mut output) =
            (vector(device, &[1.0, 2.0, 3.0].map(f16::of)), device.zeros::<f16>([3, 2]).unwrap());
        x.mul_into(f16::of(2.0), &mut output.view_mut().into_t()).unwrap();
        assert_fails(x.exp_into(&mut output), InvalidShape, &["[3]", "[3, 2]"]);
        assert_eq!(
            output.download().unwrap(),
            array![[2.0, 2.0], [4.0, 4.0], [6.0, 6.0]].mapv(f16::of).into_dyn()
        );
        let (mut squares, mut whole) =
            (device.zeros([2, 3]).unwrap(), device.zeros([2, 3]).unwrap());
        x.powi_into(2, &mut squares).unwrap();
        squares.cast_into::<i32>(&mut whole).unwrap();
        assert_eq!(values(whole.try_clone()), [1, 4, 9, 1, 4, 9]);
        vector(device, &[true, false, true]).select_into(7, -1, &mut whole).unwrap();
        assert_eq!(values(Ok(whole)), [7, -1, 7, 7, -1, 7]);
        assert_eq!(device.zeros::<f32>([0, 3]).unwrap().exp().unwrap().shape(), [0, 3]);
    });
}
