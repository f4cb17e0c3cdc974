use crate::support::assert_fails;
use crate::support::devices::on_every_device;
use anyaccel::ErrorKind::{DeviceMismatch, InvalidShape};
use anyaccel::Form::Plain;
use anyaccel::blas::{self, Diagonal::Unit, Side, Triangle::Upper};

#[test]
fn a_bad_call_names_the_shapes_and_changes_nothing() {
    on_every_device(None, |runtime, device| {
        let [x, mut y, a, mut c] =
            [&[2][..], &[3], &[2, 4], &[3, 3]].map(|shape| device.full(shape, 1.0f32).unwrap());
        let mut scalar = device.zeros([]).unwrap();
        let refusals: [(_, &[&str]); 16] = [
            (blas::axpy(1.0, &x, &mut y), &["[2]", "[3]"]),
            (blas::axpy(&scalar, &x, &mut y), &["[2]", "[3]"]),
            (blas::copy(&x, &mut y), &["[2]", "[3]"]),
            (blas::scal(2.0, &mut c), &["a vector", "[3, 3]"]),
            (blas::dot_into(&x, &x, &mut y), &["[]", "[3]"]),
            (blas::nrm2_into(&a, &mut scalar), &["a vector", "[2, 4]"]),
            (blas::iamax(&device.zeros::<f32>([0]).unwrap()).map(drop), &["empty"]),
            (blas::gemv(1.0, &a, Plain, &x, 0.0, &mut y), &["[2, 4]"]),
            (blas::gbmv(1.0, &c, [usize::MAX, 1], Plain, &x, 0.0, &mut y), &["[3, 3]"]),
            (blas::symv(1.0, &c, Upper, &x, 0.0, &mut y), &["square"]),
            (blas::tpsv(&x, Upper, Unit, Plain, &mut y), &["[6]", "[2]"]),
            (blas::tbmv(&x, Upper, Unit, Plain, &mut y), &["band", "[2]"]),
            (blas::syr(1.0, &x, &mut c, Upper), &["[2, 2]", "[3, 3]"]),
            (blas::trsm(Side::Right, 1.0, &a, Upper, Unit, Plain, &mut c), &["[3, 3]", "[2, 4]"]),
            (blas::syrk(1.0, &x, Plain, 0.0, &mut c, Upper), &["a must be a matrix"]),
            (blas::syr2k(1.0, &a, &a.t(), Plain, 0.0, &mut c, Upper), &["[2, 4]", "[4, 2]"]),
        ];
        refusals
            .into_iter()
            .for_each(|(outcome, hints)| assert_fails(outcome, InvalidShape, hints));
        if !device.is_cpu() {
            let mut elsewhere = runtime.cpu().zeros([3]).unwrap();
            assert_fails(blas::swap(&mut y, &mut elsewhere), DeviceMismatch, &["cpu"]);
        }
        assert_eq!([y, c].map(|output| output.download().unwrap().sum()), [3.0, 9.0]);
    });
}
