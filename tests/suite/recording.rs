//! Recorded operations, replayed on every device.

use crate::support::assert_fails;
use crate::support::devices::{builder, has_gpu, is_emulated, on_every_device, verifies};
use crate::support::numbers::Random;
use anyaccel::ErrorKind::{KernelFault, NotRecordable};
use anyaccel::ndarray::{Array2, ArrayD, arr1, array, s};
use anyaccel::num_complex::Complex32;
use anyaccel::sparse::CsrMatrix;
use anyaccel::{
    Device, DeviceKind, Family, Form, Panels, Priority, Recording, Result, Tensor, TensorRef, blas,
};

fn assert_graph_on_a_gpu(device: &Device, recording: &Recording) {
    let is_real =
        matches!(device.info().kind(), DeviceKind::Cuda | DeviceKind::Logical) && !is_emulated();
    assert_eq!(recording.is_graph(), is_real && !verifies());
}

/// Something of every family that can be recorded, with temporaries and a scalar on the device.
fn step(
    x: &mut TensorRef<f32>,
    weight: &TensorRef<f32>,
    sparse: &CsrMatrix<f32>,
) -> Result<Tensor<f32>> {
    let gram = x.slice(s![..;-1, ..])?.matmul(&x.t())?.div(x.len() as f32)?;
    let filtered = gram.t().rfft()?.mul(Complex32::I)?.irfft(x.shape()[0])?;
    sparse.gemm(0.25, Form::Transposed, &*filtered.add(&gram)?, 0.5, x)?;
    x.slice_mut(s![0, ..])?.fill(1.0)?;
    x.mul_assign(weight)?;
    blas::nrm2(&x.slice(s![1, ..])?)?.add(&x.sum()?)
}

#[test]
fn replays_give_the_bits_of_plain_calls_on_the_current_contents() {
    on_every_device(Some(Family::Product), |_, device| {
        for n in [6, 200] {
            let start = Random(1).array::<f32>(&[n, n]);
            let (places, values): (Vec<_>, Vec<_>) =
                (0..n).map(|i| (i, 1.0 + i as f32 / n as f32)).unzip();
            let reversed: Vec<_> = places.iter().rev().copied().collect();
            let sparse =
                CsrMatrix::from_triplets(device, [n, n], &places, &reversed, &values).unwrap();
            let [mut plain, mut x] = [0; 2].map(|_| device.upload(&start).unwrap());
            let mut weight = device.ones([]).unwrap();
            let (recording, total) = device.record(|| step(&mut x, &weight, &sparse)).unwrap();
            assert_graph_on_a_gpu(device, &recording);
            for round in 0..4 {
                let expected = step(&mut plain, &weight, &sparse).unwrap();
                assert_eq!(total.item().unwrap(), expected.item().unwrap());
                assert_eq!(x.download().unwrap(), plain.download().unwrap());
                weight.fill(0.5 + round as f32).unwrap();
                let before = device.stats().operations_of(Family::Fft);
                recording.replay().unwrap();
                assert_eq!(device.stats().operations_of(Family::Fft), before + 2);
            }
        }
    });
}

#[test]
fn a_recording_keeps_its_tensors_and_plans_and_then_frees_them() {
    on_every_device(Some(Family::Fft), |_, device| {
        let mut total = device.zeros::<Complex32>([4]).unwrap();
        let impulse = arr1(&[1.0f32, 0.0, 0.0, 0.0]).mapv(Complex32::from);
        let add = || {
            let mut x = device.upload(&impulse)?;
            x.mul_assign(Complex32::I)?;
            total.add_assign(&x.fft()?)
        };
        let (recording, ()) = device.record(add).unwrap();
        for len in 2..80 {
            device.full([len], Complex32::ONE).unwrap().fft().unwrap();
        }
        recording.replay().and_then(|()| recording.replay()).unwrap();
        let held = device.memory().unwrap().used();
        drop(recording);
        assert_eq!(total.download().unwrap(), ArrayD::from_elem(vec![4], Complex32::I * 3.0));
        assert!(device.memory().unwrap().used() <= held - 3 * 32);
    });
}

#[test]
fn what_a_replay_could_not_repeat_is_the_same_error_everywhere() {
    on_every_device(None, |runtime, device| {
        let (mut x, other) = (
            device.ones::<f64>([2, 2]).unwrap(),
            builder("sim:1").build().unwrap().device().unwrap(),
        );
        let (sparse, elsewhere) =
            (CsrMatrix::from_dense(&x).unwrap(), other.ones::<f64>([1]).unwrap());
        let attempts = || {
            assert_fails(x.download(), NotRecordable, &["reading a result"]);
            assert_fails(x.sum()?.item(), NotRecordable, &["reading a result"]);
            assert_fails(x.wait(), NotRecordable, &["waiting"]);
            assert_fails(x.is_ready(), NotRecordable, &["waiting"]);
            assert_fails(x.to(&other), NotRecordable, &["between devices"]);
            assert_fails(elsewhere.add(1.0), NotRecordable, &["another device"]);
            assert_fails(anyaccel::linalg::lu(&x), NotRecordable, &[]);
            assert_fails(sparse.add(&sparse), NotRecordable, &["sparse"]);
            assert_fails(device.record(|| Ok(())), NotRecordable, &["another recording"]);
            let eye = Array2::<f64>::eye(2);
            assert_fails(runtime.matmul(&eye, &eye), NotRecordable, &["host function"]);
            assert_fails(runtime.solve(&eye, &eye), NotRecordable, &["host function"]);
            assert_fails(runtime.rfft(&eye), NotRecordable, &["host function"]);
            assert_fails(
                Panels::new(device).for_each(&eye, |_, _| Ok(())),
                NotRecordable,
                &["panels"],
            );
            x.add_assign(1.0)
        };
        device.record(attempts).unwrap().0.replay().unwrap();
        assert_fails(device.record(|| x.download()), NotRecordable, &[]);
        assert_eq!(x.download().unwrap(), ArrayD::from_elem(vec![2, 2], 3.0));
    });
}

#[test]
fn work_that_other_threads_do_for_the_closure_is_refused() {
    on_every_device(None, |_, device| {
        let [mut x, mut y] = [0; 2].map(|_| device.zeros::<i32>([2]).unwrap());
        let elsewhere = |work: &mut (dyn FnMut() -> Result<()> + Send)| {
            std::thread::scope(|scope| scope.spawn(work).join().unwrap())
        };
        let cause = ["another thread"];
        let reads_our_output =
            || x.add_assign(1).and_then(|()| elsewhere(&mut || y.add_assign(&x)));
        assert_fails(device.record(reads_our_output), NotRecordable, &cause);
        let writes_our_input =
            || elsewhere(&mut || x.add_assign(1)).and_then(|()| y.add_assign(&x));
        assert_fails(device.record(writes_our_input), NotRecordable, &cause);
        assert_fails(device.record(|| elsewhere(&mut || x.add_assign(1))), NotRecordable, &cause);
        // Sharing an input is harmless.
        let apart = || elsewhere(&mut || x.sum()?.wait()).and_then(|()| y.add_assign(&x));
        device.record(apart).unwrap().0.replay().unwrap();
        assert_eq!(y.download().unwrap(), array![9, 9].into_dyn());
    });
}

#[test]
fn replacing_an_input_is_refused_with_the_form_in_place() {
    on_every_device(None, |_, device| {
        let (mut x, remedy) = (device.ones::<f32>([2]).unwrap(), ["x.mul_assign(2.0)"]);
        assert_fails(device.record(|| x.mul(2.0).map(|new| x = new)), NotRecordable, &remedy);
        let two_steps = || {
            x = x.mul(2.0)?;
            x = anyaccel::concatenate(&[&x, &x], 0)?;
            x.sum()
        };
        assert_fails(device.record(two_steps), NotRecordable, &remedy);

        // An output may be replaced, and an input used up.
        let (mut output, constant) = (x.try_clone().unwrap(), x.try_clone().unwrap());
        let (copy, ()) = device.record(|| x.add(1.0).map(|new| output = new)).unwrap();
        let input = &x;
        let (sum, total) = device.record(move || constant.add(input)).unwrap();
        x.fill(10.0).and_then(|()| copy.replay()).and_then(|()| sum.replay()).unwrap();
        assert_eq!([output, total].map(|x| x.max().unwrap().item().unwrap()), [11.0, 14.0]);
    });
}

#[test]
fn a_fault_belongs_to_its_own_replay() {
    on_every_device(None, |_, device| {
        let (x, mut places) =
            (device.upload(&array![5, 6]).unwrap(), device.zeros::<i32>([1]).unwrap());
        let (recording, taken) = device.record(|| x.take(&places, 0)).unwrap();
        assert_graph_on_a_gpu(device, &recording);
        let mut replay = |place| {
            places.fill(place).and_then(|()| recording.replay()).and_then(|()| taken.try_clone())
        };
        let [bad, good] = [7, 1].map(&mut replay);
        assert_fails(bad.and_then(|taken| taken.item()), KernelFault, &["out of bounds"]);
        assert_eq!(good.unwrap().item().unwrap(), 6);
    });
}

#[test]
fn a_replay_can_be_recorded_and_sent_to_any_stream() {
    on_every_device(None, |_, device| {
        let mut count = device.zeros::<i32>([]).unwrap();
        let (once, ()) = device.record(|| count.add_assign(1)).unwrap();
        let (thrice, ()) = device.record(|| (0..3).try_for_each(|_| once.replay())).unwrap();
        drop(once);
        device.stream(Priority::High).unwrap().run(|| thrice.replay()).unwrap();
        assert_eq!(count.item().unwrap(), 7);
    });
}

#[test]
fn threads_replay_read_and_record_at_once() {
    on_every_device(None, |_, device| {
        let mut counts = device.zeros::<i32>([50_000]).unwrap();
        let (recording, ()) = device.record(|| counts.add_assign(1)).unwrap();
        std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| (0..40).for_each(|_| recording.replay().unwrap()));
                scope.spawn(|| {
                    for round in 0..10 {
                        let (own, copy) = device.record(|| counts.try_clone()).unwrap();
                        assert_graph_on_a_gpu(device, &own);
                        own.replay().and_then(|()| device.synchronize()).unwrap();
                        let seen = if round % 2 == 0 { copy.download() } else { counts.download() }
                            .unwrap();
                        assert!(
                            seen.iter().all(|&count| count == seen[0]),
                            "half of a replay was seen"
                        );
                    }
                });
            }
        });
        assert!(counts.download().unwrap().iter().all(|&count| count == 81));
    });
}

#[test]
fn large_products_and_transforms_replay_on_a_real_gpu() {
    if !has_gpu("replaying split products and scaled transforms") {
        return;
    }
    let device = builder("cuda").build().unwrap().device().unwrap();
    let work = |x: &TensorRef<f32>| x.matmul(x)?.matmul(&x.t())?.cast::<Complex32>()?.ifft();
    let mut x = device.normal::<f32>([2048, 2048], 1).unwrap();
    let (recording, result) = device.record(|| work(&x)).unwrap();
    assert!(recording.is_graph());
    // The choice between the two product kernels is made anew.
    x.slice_mut(s![5, 5]).unwrap().fill(1e-30).and_then(|()| recording.replay()).unwrap();
    assert!(result.download().unwrap() == work(&x).unwrap().download().unwrap());
}
