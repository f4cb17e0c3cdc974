//! `solve` as a host function, and what happens to solvers when a device fails.

use crate::support::assert_fails;
use crate::support::devices::{on_every_selection, simulated};
use crate::support::numbers::Random;
use anyaccel::ErrorKind::{DeviceFailure, InvalidShape, Singular};
use anyaccel::ndarray::{Array2, arr1, array, s};
use anyaccel::sim::{self, Fault, Simulation};
use anyaccel::sparse::CsrMatrix;
use anyaccel::{Family, Runtime};

#[test]
fn solve_takes_any_strides_and_keeps_the_dimension() {
    on_every_selection(|builder| {
        let runtime = builder.build().unwrap();
        let a = array![[0.0f32, 1.0], [2.0, 4.0]];
        assert_eq!(
            runtime.solve(&a.t(), &arr1(&[9.0, 4.0]).slice(s![..;-1])).unwrap(),
            arr1(&[1.0, 2.0])
        );
        assert_eq!(runtime.solve(&a, &a).unwrap(), Array2::<f32>::eye(2));
        // The CPU has kernels for small matrices.
        let before = runtime.cpu().stats().operations_of(Family::Decomposition);
        runtime.solve(&Array2::eye(70), &Array2::<f32>::ones((70, 1))).unwrap();
        let device = runtime.device().unwrap();
        let solver = if device.supports(Family::Decomposition, anyaccel::DType::F32) {
            device
        } else {
            runtime.cpu().clone()
        };
        assert_eq!(
            solver.stats().operations_of(Family::Decomposition),
            if solver.is_cpu() { before + 1 } else { 3 }
        );
        assert_fails(runtime.solve(&Array2::ones((2, 2)), &a), Singular, &["[2, 2]"]);
        let (batch, b) = (a.broadcast([3, 2, 2]).unwrap(), arr1(&[1.0, 6.0]));
        assert_eq!(
            runtime.solve(&batch, &b.view().into_dyn()).unwrap(),
            Array2::<f32>::ones((3, 2)).into_dyn()
        );
        assert_fails(runtime.solve(&batch, &b), InvalidShape, &["[3, 2]", "axes"]);
        assert_fails(runtime.solve(&a, &arr1(&[1.0])), InvalidShape, &["[2, 2]", "[1]"]);
    });
}

#[test]
fn a_small_solve_starts_no_gpu() {
    let runtime = Runtime::builder().ignore_environment().build().unwrap();
    let (x, placements) =
        Runtime::explain(|| runtime.solve(&Array2::eye(30), &Array2::<f64>::ones((30, 1))));
    assert_eq!(
        (x.unwrap().sum(), placements[0].reason()),
        (30.0, "it is too small for a GPU to finish first")
    );
}

#[test]
fn the_cpu_finishes_a_solve_that_the_gpu_cannot() {
    let a = Random(1).array::<f64>(&[70, 70]);
    for fault in [Fault::OutOfMemory, Fault::FailedCopy, Fault::LostDevice] {
        let runtime = simulated(Simulation::new(1)).fallback(true).build().unwrap();
        let device = runtime.device().unwrap();
        sim::inject(&device, fault).unwrap();
        let x = runtime.solve(&a, &a).unwrap();
        assert!((x - Array2::<f64>::eye(70)).iter().all(|error| error.abs() < 1e-11));
        assert_eq!(
            (
                device.stats().fallbacks(),
                runtime.cpu().stats().operations_of(Family::Decomposition)
            ),
            (1, 1)
        );
    }
}

#[test]
fn one_spoilt_input_does_not_spoil_a_sparse_matrix() {
    let device = simulated(Simulation::new(1)).build().unwrap().device().unwrap();
    let a = CsrMatrix::from_triplets(&device, [1, 1], &[0], &[0], &[2.0]).unwrap();
    sim::inject(&device, Fault::FailedCopy).unwrap();
    let spoilt = device.upload(&arr1(&[1.0])).unwrap();
    assert_fails(a.matmul(&spoilt).and_then(|y| y.item()), DeviceFailure, &["failed a copy"]);
    assert_eq!(a.matmul(&device.ones([1]).unwrap()).unwrap().item().unwrap(), 2.0);
    sim::inject(&device, Fault::FailedCopy).unwrap();
    let spoilt = CsrMatrix::from_triplets(&device, [1, 1], &[0], &[0], &[2.0]).unwrap();
    assert_fails(a.add(&spoilt), DeviceFailure, &["failed a copy"]);
}
