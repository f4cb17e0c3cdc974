//! `ACCEL_VERIFY`, `ACCEL_LOG`, and the `testing` module.

use crate::support::child::in_child;
use crate::support::devices::{on_every_device, on_every_selection, simulated};
use crate::support::numbers::Random;
use crate::support::{assert_fails, assert_mentions};
use anyaccel::ErrorKind::{InvalidArgument, VerificationFailed};
use anyaccel::blas::{self, Diagonal, Side, Triangle};
use anyaccel::ndarray::{Array2, arr1, array};
use anyaccel::sim::{self, Fault, Simulation, When};
use anyaccel::sparse::CsrMatrix;
use anyaccel::testing::{self, Comparison};
use anyaccel::{Device, Form, Reduction, Result, Runtime, Tensor, Verify, collective, linalg};

type Work = fn(&Runtime, &Tensor<f64>, &CsrMatrix<f64>) -> Result<()>;

/// Each with a word that its error must have.
const FAMILIES: [(&str, Work); 19] = [
    ("fill", |_, x, _| x.try_clone()?.fill(0.75)),
    ("assign", |_, x, _| x.t().try_clone().map(drop)),
    ("scale", |_, x, _| blas::gemm(0.0, x, Form::Plain, x, Form::Plain, 3.0, &mut x.try_clone()?)),
    ("product of f64 [24, 24] and f64 [24, 24] into", |_, x, _| x.matmul(x).map(drop)),
    ("product", |runtime, _, _| {
        runtime.matmul(&Array2::<f32>::ones((200, 200)), &Array2::ones((200, 200))).map(drop)
    }),
    ("FFT", |_, x, _| x.rfft().map(drop)),
    ("fold", |runtime, x, _| {
        collective::all_reduce(&mut [x.try_clone()?, x.to(&runtime.devices()[1])?], Reduction::Sum)
    }),
    ("kernel", |_, x, _| x.add(x).map(drop)),
    ("kernel", |_, x, _| x.sin()?.sum_axes([0])?.argmax().map(drop)),
    ("BLAS Dot", |_, x, _| blas::dot(&x.reshape([576])?, &x.reshape([576])?).map(drop)),
    ("BLAS Update", |_, x, _| {
        blas::syrk(1.0, x, Form::Plain, 0.0, &mut x.try_clone()?, Triangle::Lower)
    }),
    ("BLAS Solve", |_, x, _| {
        blas::trsm(
            Side::Left,
            1.0,
            x,
            Triangle::Lower,
            Diagonal::Stored,
            Form::Plain,
            &mut x.try_clone()?,
        )
    }),
    ("Lu factorisation", |_, x, _| linalg::lu(x).map(drop)),
    ("Cholesky factorisation", |_, x, _| linalg::cholesky(x).map(drop)),
    ("Qr factorisation", |_, x, _| linalg::qr(x).map(drop)),
    ("Eigenv", |_, x, _| linalg::eigh(x).and(linalg::eigvalsh(x)).map(drop)),
    ("Svd factorisation", |_, x, _| linalg::svd(x).and(linalg::svdvals(x)).map(drop)),
    ("sparse Multiply", |_, x, a| {
        a.matmul(x)
            .and(a.solve_triangular(Triangle::Upper, Diagonal::Stored, Form::Plain, x))
            .map(drop)
    }),
    ("sparse Product", |_, _, a| a.matmul_sparse(a).and(a.add(a)).map(drop)),
];

#[test]
fn a_planted_wrong_result_is_caught_in_every_family_and_at_every_step() {
    let values = Random(1).array::<f64>(&[24, 24]) + Array2::<f64>::eye(24) * 30.0;
    // The outcome, and how many operations came before the work and with it.
    let attempt = |work: Work, nth: u64| {
        let simulation = Simulation::new(2).fault(0, Fault::WrongResult, When::Nth(nth));
        let runtime = simulated(simulation).verify(Verify::Results).build().unwrap();
        let device = runtime.device().unwrap();
        let sparse = CsrMatrix::from_dense(&runtime.cpu().upload(&values).unwrap())
            .unwrap()
            .to(&device)
            .unwrap();
        let other = &runtime.devices()[1];
        device.copy_strategy(other).and(other.copy_strategy(&device)).unwrap();
        let (x, before) = (device.upload(&values).unwrap(), device.stats().operations());
        (work(&runtime, &x, &sparse), before + 1..=device.stats().operations())
    };
    for (word, work) in FAMILIES {
        let (outcome, steps) = attempt(work, u64::MAX);
        outcome.unwrap();
        let errors: Vec<_> = steps
            .map(|nth| attempt(work, nth).0.expect_err(&format!("{word}, step {nth}")))
            .collect();
        for error in &errors {
            assert_fails::<()>(
                Err(error.clone()),
                VerificationFailed,
                &["sim:0", "element [", " is ", "but the CPU has"],
            );
        }
        assert!(errors.iter().any(|error| error.to_string().contains(word)), "{word}: {errors:?}");
    }
}

#[test]
fn a_corrupt_copy_is_caught_and_no_fallback_hides_it() {
    let runtime =
        simulated(Simulation::new(2)).verify(Verify::Results).fallback(true).build().unwrap();
    let [device, other] = runtime.devices() else { unreachable!() };
    let (values, _probed) = (arr1(&[4u8, 8]), other.copy_strategy(device).unwrap());
    let (x, y) = (device.upload(&values).unwrap(), other.upload(&values).unwrap());
    let corrupt = || sim::inject(device, Fault::CorruptCopy);
    assert_fails(
        corrupt().and_then(|()| device.upload(&values)),
        VerificationFailed,
        &["upload", "[0] is 5", "has 4"],
    );
    assert_fails(corrupt().and_then(|()| x.download()), VerificationFailed, &["download"]);
    assert_fails(corrupt().and_then(|()| y.to(device)), VerificationFailed, &["copy from sim:1"]);
    let dot = arr1(&[1.0, 2.0]);
    assert_fails(
        corrupt().and_then(|()| runtime.matmul(&dot, &dot)),
        VerificationFailed,
        &["upload"],
    );
}

#[test]
fn the_first_operation_that_makes_a_nan_is_named() {
    on_every_selection(|builder| {
        let runtime = builder.verify(Verify::Nan).build().unwrap();
        let x = runtime
            .device()
            .unwrap()
            .upload(&array![[1.0f32, 4.0], [-1.0, f32::INFINITY]])
            .unwrap();
        assert_fails(
            x.abs().unwrap().mul(&x).unwrap().sqrt(),
            VerificationFailed,
            &["kernel `", "[2, 2]", "NaN, at element [1, 0]"],
        );
        let (zero, infinite) =
            (array![[0.0, 1.0], [1.0, 1.0]], array![[f64::INFINITY, 1.0], [1.0, 1.0]]);
        assert_fails(
            runtime.matmul(&zero, &infinite),
            VerificationFailed,
            &["product", "NaN, at element [0, 0]"],
        );
        // One that was given is only passed on.
        let given = x.device().full([2, 2], f32::NAN).unwrap();
        assert!(given.matmul(&x).unwrap().sum().unwrap().item().unwrap().is_nan());
    });
}

#[test]
fn the_log_needs_no_set_up() {
    in_child(
        |child| {
            let mut log = |selection| {
                String::from_utf8(
                    child.env("ACCEL", selection).env("ACCEL_LOG", "1").0.output().unwrap().stderr,
                )
                .unwrap()
            };
            let product = "product of f32 [2, 3] and f32 [3, 2] into f32 [2, 2]";
            assert_mentions(
                log("auto"),
                &[&format!("anyaccel: cpu: {product}: it is too small for a GPU")],
            );
            assert_mentions(
                log("sim:1"),
                &[
                    &format!("sim:0: {product}: the selection is sim:1"),
                    "sim:0: upload of f32 [2, 3]: 24 bytes",
                    "sim:0: RealForward FFT over axes [1] of f32 [2, 3]",
                    "fused from abs, exp, of f32 [2, 3] into f32 [2, 3]",
                ],
            );
            child.env("ACCEL_LOG", "0").env("ACCEL_VERIFY", "1").run();
        },
        || {
            let a = Array2::<f32>::ones((2, 3));
            assert_eq!(anyaccel::matmul(&a, &a.t()).unwrap().sum(), 12.0);
            let x = Device::auto().unwrap().upload(&a).unwrap();
            assert_eq!(x.abs().unwrap().exp().unwrap().rfft().unwrap().shape(), [2, 2]);
        },
    );
}

#[test]
fn a_comparison_names_the_device_that_disagrees() {
    let runtime =
        simulated(Simulation::new(2).fault(1, Fault::WrongResult, When::Always)).build().unwrap();
    let doubled = |device: &Device| device.upload(&arr1(&[3.0f32, f32::NAN]))?.mul(2.0)?.download();
    let over = |count: usize| {
        Comparison::new()
            .devices([runtime.cpu()].into_iter().chain(&runtime.devices()[..count]).cloned())
    };
    assert_eq!(over(1).run(doubled).unwrap().len(), 2);
    assert_fails(
        over(2).run(doubled),
        VerificationFailed,
        &["sim:1 against cpu", "element [0]", "6e0"],
    );
    let slightly_off = |device: &Device| Ok(arr1(&[if device.is_cpu() { 1.0 } else { 1.001 }]));
    assert_fails(over(1).run(slightly_off), VerificationFailed, &["1.001"]);
    over(1).tolerance(0.01).run(slightly_off).unwrap();
    assert_fails(over(1).tolerance(f64::NAN).run(slightly_off), InvalidArgument, &["tolerance"]);
    assert_fails(
        over(1).run(|device| Ok(arr1(&vec![0; device.name().len()]))),
        VerificationFailed,
        &["[3]", "[5]"],
    );
    assert!(testing::compare(doubled).unwrap()[0].is_cpu());
}

#[test]
fn the_self_test_passes() {
    on_every_device(None, |_, device| {
        for check in testing::self_test(device) {
            let may_lack = device.info().kind() == anyaccel::DeviceKind::Wgpu
                && (check.name() == "factorisations"
                    || device.info().capabilities().f64_is_emulated);
            assert!((check.is_supported() || may_lack) && check.error().is_none(), "{check:?}");
        }
    });
}
