//! Threads, streams and events.

use crate::fft::Case;
use crate::products::Expected;
use crate::support::assert_fails;
use crate::support::child::{Child, in_child};
use crate::support::devices::{builder, has_gpu, on_every_device, simulated};
use crate::support::numbers::Random;
use anyaccel::ndarray::{Array2, ArrayD, arr1, s};
use anyaccel::num_complex::Complex32;
use anyaccel::sim::{self, Simulation};
use anyaccel::{Device, ErrorKind, Family, FftOptions, FftPlan, Form, Priority, Tensor};
use std::time::Duration;

fn in_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

#[track_caller]
fn assert_all(tensor: &Tensor<f32>, value: f32) {
    let values = tensor.download().unwrap();
    assert!(values.iter().all(|&x| x == value), "{tensor:?} holds {values} for {value}");
}

/// Runs `slow` on a stream that is held up, then `fast` on one that is free to overtake it. Only an
/// event wait between the two keeps them in order.
fn overtake<A, B>(device: &Device, slow: impl FnOnce() -> A, fast: impl FnOnce(A) -> B) -> B {
    let [first, second] = [(); 2].map(|()| device.stream(Priority::Normal).unwrap());
    device.synchronize().unwrap();
    let pause = first.run(|| sim::pause(device)).unwrap();
    let handed = first.run(slow);
    let result = second.run(|| fast(handed));
    // This is the chance to overtake. It passes unused if the wait is there.
    second.record_event().unwrap().wait_timeout(Duration::from_millis(100)).unwrap();
    drop(pause);
    device.synchronize().unwrap();
    result
}

#[test]
fn each_kind_of_conflict_waits_for_an_event() {
    let device = &simulated(Simulation::new(1)).build().unwrap().device().unwrap();
    let zeros = || device.zeros::<f32>([64]).unwrap();

    let mut x = zeros();
    let read_after_write =
        overtake(device, || x.fill(1.0).map(|()| x).unwrap(), |x| x.try_clone().unwrap());
    assert_all(&read_after_write, 1.0);

    let mut x = zeros();
    let write_after_write = overtake(
        device,
        || x.fill(1.0).map(|()| x).unwrap(),
        |mut x| x.fill(2.0).map(|()| x).unwrap(),
    );
    assert_all(&write_after_write, 2.0);

    let x = zeros();
    let write_after_read = overtake(
        device,
        || (x.try_clone().unwrap(), x),
        |(copy, mut x)| x.fill(2.0).map(|()| copy).unwrap(),
    );
    assert_all(&write_after_read, 0.0);

    let x = zeros();
    let free_after_reads = overtake(
        device,
        || (x.try_clone().unwrap(), x),
        |(copy, x)| x.try_clone().map(|_| copy).unwrap(),
    );
    assert_all(&free_after_reads, 0.0);
}

#[test]
fn memory_that_is_dropped_under_a_slow_fill_is_not_reused_early() {
    on_every_device(Some(Family::Fill), |_, device| {
        let side = if device.info().processors() > 32 { 4096 } else { 256 };
        let busy = device.zeros::<f32>([side, side]).unwrap();
        for _ in 0..10 {
            let mut doomed = device.zeros::<f32>([1 << 18]).unwrap();
            busy.matmul(&busy).unwrap();
            doomed.fill(1.0).unwrap();
            let sevens = in_thread(|| {
                drop(doomed);
                let mut sevens = device.zeros([1 << 18]).unwrap();
                sevens.fill(7.0).map(|()| sevens).unwrap()
            });
            device.synchronize().unwrap();
            assert_all(&sevens, 7.0);
        }
    });
}

#[test]
fn a_tensor_is_ordered_as_it_passes_from_thread_to_thread() {
    let check = |device: &Device| {
        let (ones, mut total) = (
            device.upload(&Array2::<f32>::ones((200, 200))).unwrap(),
            device.zeros([200, 200]).unwrap(),
        );
        for _ in 0..20 {
            in_thread(|| total.gemm(1.0, &ones, Form::Plain, &ones, Form::Plain, 1.0).unwrap());
        }
        assert_all(&total, 4000.0);
    };
    on_every_device(Some(Family::Product), |_, device| check(device));
    check(
        &simulated(Simulation::new(1).delay(Duration::ZERO..=Duration::from_millis(5)))
            .build()
            .unwrap()
            .device()
            .unwrap(),
    );
}

#[test]
fn an_fft_planned_on_one_device_runs_on_the_others_too() {
    on_every_device(Some(Family::Fft), |runtime, device| {
        let plan = FftPlan::fft(&runtime.devices()[0], [4], &FftOptions::new()).unwrap();
        let impulse =
            device.upload(&arr1(&[1.0, 0.0, 0.0, 0.0]).mapv(|re| Complex32::new(re, 0.0))).unwrap();
        assert_eq!(
            impulse.fft().unwrap().download().unwrap(),
            ArrayD::from_elem(vec![4], Complex32::ONE)
        );
        assert_eq!(plan.run(&impulse).is_ok(), *device == runtime.devices()[0]);
    });
}

#[test]
fn sixteen_threads_of_mixed_work() {
    on_every_device(Some(Family::Fft), |runtime, device| {
        let weights = Random(0).array::<f32>(&[48, 48]);
        let shared = device.upload(&weights).unwrap();
        let work = |thread: u64| {
            let random = &mut Random(thread);
            for _ in 0..15 {
                let values = random.array::<f32>(&[4, 48]);
                let (case, x) = (Case::new(&[4, 48], &[1]), device.upload(&values).unwrap());
                match random.below(5) {
                    0 => {
                        _ = Expected::plain(&values, &weights)
                            .check(&x.matmul(&shared).unwrap().download().unwrap())
                    }
                    1 => {
                        _ = Expected::plain(&values, &weights)
                            .check(&runtime.matmul(&values, &weights).unwrap())
                    }
                    2 => case.check(&values, false, &[x.rfft().unwrap().download().unwrap()]),
                    3 => case.check(&values, false, &[runtime.rfft(&values).unwrap()]),
                    _ => {
                        let other = &runtime.devices()[random.below(runtime.devices().len())];
                        assert_eq!(x.t().to(other).unwrap().download().unwrap(), values.t());
                    }
                }
            }
        };
        std::thread::scope(|scope| {
            (0..16).for_each(|thread| _ = scope.spawn(move || work(thread)))
        });
    });
}

/// Without a wait after cuFFT's planning, this and the test above now and then meet an illegal address on
/// logical devices.
#[test]
fn threads_plan_the_same_new_transform_at_once() {
    on_every_device(Some(Family::Fft), |_, device| {
        for len in (2..=40).map(|factor| 6 * factor) {
            let values = Random(len as u64).array::<f32>(&[4, len]);
            let (x, start) = (device.upload(&values).unwrap(), std::sync::Barrier::new(16));
            let work = || {
                start.wait();
                x.rfft().unwrap().download().unwrap()
            };
            let spectra = std::thread::scope(|scope| {
                [(); 16].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap())
            });
            Case::new(&[4, len], &[1]).check(&values, false, &spectra);
        }
    });
}

#[test]
fn work_in_flight_is_not_ready_and_holds_no_other_stream_up() {
    let device = &simulated(Simulation::new(1)).build().unwrap().device().unwrap();
    let (stream, mut x) =
        (device.stream(Priority::High).unwrap(), device.zeros::<f32>([4]).unwrap());
    let pause = stream.run(|| sim::pause(device)).unwrap();
    stream.run(|| x.fill(3.0)).unwrap();
    let event = stream.record_event().unwrap();
    let brief = Duration::from_millis(2);
    let states = || {
        [
            x.is_ready(),
            stream.is_ready(),
            event.is_ready(),
            x.wait_timeout(brief),
            event.wait_timeout(brief),
        ]
        .map(Result::unwrap)
    };
    assert_eq!(states(), [false; 5]);
    assert_all(&device.zeros([4]).unwrap(), 0.0);

    let follower = device.stream(Priority::Normal).unwrap();
    follower.wait_for(&event).unwrap();
    assert!(!follower.record_event().unwrap().wait_timeout(brief).unwrap());
    drop(pause);
    follower.synchronize().unwrap();
    assert_eq!(states(), [true; 5]);
    assert_all(&x, 3.0);
}

#[test]
fn what_came_before_a_finished_event_is_ready() {
    let device = &simulated(Simulation::new(1)).build().unwrap().device().unwrap();
    let x = device.zeros::<f32>([4]).unwrap();
    let event = device.record_event().unwrap();
    let _later_work = sim::pause(device).unwrap();
    event.wait().unwrap();
    assert!(x.is_ready().unwrap());
}

#[test]
fn events_time_work_on_every_device() {
    on_every_device(Some(Family::Product), |runtime, device| {
        device.warm_up().unwrap();
        let (stream, x) =
            (device.stream(Priority::High).unwrap(), device.zeros::<f32>([300, 300]).unwrap());
        let start = stream.record_event().unwrap();
        let y = stream.run(|| x.matmul(&x)).unwrap();
        let end = stream.record_event().unwrap();
        assert!(end.elapsed_since(&start).unwrap() > Duration::ZERO);
        assert_eq!(start.elapsed_since(&end).unwrap(), Duration::ZERO);
        assert!(
            y.is_ready().unwrap()
                && stream.is_ready().unwrap()
                && y.wait_timeout(Duration::MAX).unwrap()
        );
        if !device.is_cpu() {
            assert_fails(
                end.elapsed_since(&runtime.cpu().record_event().unwrap()),
                ErrorKind::DeviceMismatch,
                &["clocks"],
            );
        }
    });
}

#[test]
fn on_a_real_gpu_one_threads_kernel_runs_inside_anothers() {
    // Alone in a process, since loading a kernel in another test would stall every thread.
    let parent = |child: &mut Child| {
        if has_gpu("on_a_real_gpu_one_threads_kernel_runs_inside_anothers") {
            child.run();
        }
    };
    in_child(parent, overlap_two_kernels);
}

fn overlap_two_kernels() {
    let device = builder("cuda").build().unwrap().device().unwrap();
    let [large, mut output] = [(); 2].map(|()| device.zeros::<f32>([16_384, 16_384]).unwrap());
    let (small, stream) =
        (device.zeros::<f32>([256, 256]).unwrap(), device.stream(Priority::High).unwrap());
    // The first attempt loads kernels, which waits for the GPU.
    let overlaps = (0..20).any(|_| {
        device.synchronize().unwrap();
        let start = device.record_event().unwrap();
        large.matmul_into(&large, &mut output).unwrap();
        let end = device.record_event().unwrap();
        let [inner_start, inner_end] = in_thread(|| {
            start.wait().unwrap();
            std::thread::sleep(Duration::from_millis(10));
            let before = stream.record_event().unwrap();
            stream.run(|| small.matmul(&small)).unwrap();
            [before, stream.record_event().unwrap()]
        });
        let times =
            [&inner_start, &inner_end, &end].map(|event| event.elapsed_since(&start).unwrap());
        println!(
            "the small product ran from {:?} to {:?} of the large one's {:?}",
            times[0], times[1], times[2]
        );
        Duration::from_millis(5) < times[0] && times[1] + Duration::from_millis(5) < times[2]
    });
    assert!(overlaps);
}

#[test]
fn pinned_arrays_transfer_whole_and_in_parts() {
    on_every_device(None, |_, device| {
        let values: Array2<f32> =
            Random(1).array::<f32>(&[700, 900]).into_dimensionality().unwrap();
        let mut pinned = device.pinned::<f32, _>((700, 900)).unwrap();
        assert!(pinned.iter().all(|&x| x == 0.0));
        pinned.assign(&values);
        let tensors = [pinned.view(), pinned.slice(s![5..9, ..]), pinned.t()]
            .map(|part| device.upload(&part).unwrap());
        // The calls have finished with the memory.
        pinned.fill(-1.0);
        assert_eq!(tensors[1].download().unwrap(), values.slice(s![5..9, ..]).into_dyn());
        tensors[2].t().download_into(&mut pinned).unwrap();
        assert_eq!(pinned.view(), values);
        pinned.fill(-1.0);
        tensors[0].download_into(&mut pinned).unwrap();
        assert_eq!(pinned.to_owned(), values);
        assert_eq!(device.pinned::<u8, _>(0).unwrap().len(), 0);
        assert_fails(
            device.pinned::<f64, _>((1 << 30, 1 << 20)),
            ErrorKind::OutOfMemory,
            &["8.0 PiB"],
        );
    });
}
