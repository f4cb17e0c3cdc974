//! Chains of operations that run as one kernel.

mod random;

use crate::support::devices::{builder, is_emulated, on_every_selection, verifies};
use crate::support::numbers::Random;
use crate::support::{announce, assert_fails};
use anyaccel::ndarray::s;
use anyaccel::{
    Device, ErrorKind, Fusion, Keep, Priority, Result, Tensor, TensorRef, formula, kernel,
};

const SHAPE: [usize; 2] = [160, 256];
const BYTES: u64 = 4 * 160 * 256;

/// Runs a case with each selection's first device, with fusion and without.
fn on_both(case: impl Fn(&Device, &Device)) {
    if verifies() {
        return announce("SKIPPED, for nothing fuses under verification: a test of fusion");
    }
    on_every_selection(|builder| {
        let [fused, unfused] = [Fusion::Blocking, Fusion::Off]
            .map(|fusion| builder.clone().fusion(fusion).build().unwrap());
        case(&fused.device().unwrap(), &unfused.device().unwrap());
    });
}

fn on_fused(case: impl Fn(&Device) -> Result<()>) {
    on_both(|fused, _| case(fused).unwrap());
}

/// All NaNs count as one.
fn bits(x: &TensorRef<f32>) -> Result<Vec<u32>> {
    Ok(x.download()?.iter().map(|x| if x.is_nan() { u32::MAX } else { x.to_bits() }).collect())
}

fn data(device: &Device, shape: &[usize]) -> Result<Tensor<f32>> {
    device.upload(&Random(7).array::<f32>(shape))
}

/// How many launches `work` takes, with its result computed.
fn launches(
    device: &Device,
    work: impl FnOnce() -> Result<Tensor<f32>>,
) -> Result<(u64, Tensor<f32>)> {
    let before = device.stats().operations();
    let result = work()?;
    result.wait()?;
    Ok((device.stats().operations() - before, result))
}

#[kernel]
fn soften(x: &f32, limit: f32) -> f32 {
    limit * (x / limit).tanh()
}

fn chain(x: &TensorRef<f32>) -> Result<Tensor<f32>> {
    let row = x.slice(s![0, ..])?;
    soften::launch(
        &x.mul(1.5)?.add(row)?.abs()?.sqrt()?.cast::<f64>()?.sub(0.1)?.cast()?.mul(x)?,
        2.0,
    )?
    .flip(1)?
    .exp()
}

#[test]
fn a_chain_is_one_launch_and_stores_only_its_result() {
    on_both(|fused, unfused| {
        let [ours, theirs] = [fused, unfused].map(|device| {
            let x = data(device, &SHAPE).unwrap();
            let (count, y) = launches(device, || chain(&x)).unwrap();
            (count, device.memory().unwrap().peak(), bits(&y).unwrap())
        });
        assert_eq!((ours.0, ours.1, theirs.0), (1, 2 * BYTES, 10));
        assert!(ours.2 == theirs.2);
    });
}

#[test]
fn row_reductions_fuse_at_any_length() {
    let lengths: &[usize] = if is_emulated() {
        &[7, 1100]
    } else {
        &[2, 7, 32, 100, 384, 1023, 1100, 8192, 20_001, 32_768]
    };
    on_both(|fused, unfused| {
        for &len in lengths {
            let both = [fused, unfused].map(|device| {
                let x = data(device, &[3, 11_000usize.div_ceil(len), len])?;
                let weight = data(device, &[len])?;
                launches(device, || {
                    let e = formula!((x * 9 - (x * 9).max_axes(Keep([-1]))).exp())?;
                    formula!(e / e.sum_axes(Keep([-1])))?.layer_norm(&weight, 0.5, 1e-5)
                })
            });
            let [(count, ours), (_, theirs)] = both.map(Result::unwrap);
            let error = ours.download().unwrap() - theirs.download().unwrap();
            assert!(
                count == 1 && error.iter().all(|error| error.abs() < 1e-4),
                "{count} launches for rows of {len}"
            );
        }
    });
}

#[test]
fn a_write_to_an_input_leaves_the_pending_result_as_it_was() {
    on_fused(|device| {
        let mut x = device.ones::<f32>(SHAPE)?;
        let y = x.mul(2.0)?.add(1.0)?;
        x.slice_mut(s![3, ..])?.fill(10.0)?;
        let z = x.add(&y)?;
        x.assign(&*z.neg()?)?;
        assert_eq!([y.max()?.item()?, z.max()?.item()?, x.min()?.item()?], [3.0, 13.0, -13.0]);
        Ok(())
    });
}

#[test]
fn small_results_stop_waiting_while_none_joins_a_chain() -> Result<()> {
    if verifies() {
        announce("SKIPPED, for nothing fuses under verification: lone operations");
        return Ok(());
    }
    let device = builder("sim:1").fusion(Fusion::On).build()?.device()?;
    let x = device.ones::<f32>([8])?;
    let operations_of_unread_results = || {
        let before = device.stats().operations();
        (0..100).try_for_each(|_| x.neg().map(drop)).map(|()| device.stats().operations() - before)
    };
    assert!((80..100).contains(&operations_of_unread_results()?));
    assert_eq!(operations_of_unread_results()?, 100);
    for expected in [2, 1, 1] {
        let (count, y) = launches(&device, || x.neg()?.abs()?.add(1.0))?;
        assert_eq!((count, bits(&y)?), (expected, vec![2f32.to_bits(); 8]));
    }
    Ok(())
}

#[kernel]
fn quotient(x: &i32, divisor: &i32) -> i32 {
    x / divisor
}
const QUOTIENT_LINE: u32 = line!() - 2;

#[test]
fn a_fault_names_its_kernel_and_line_and_spoils_nothing_before_it() {
    on_fused(|device| {
        let x = device.arange::<i32>(40_000)?;
        let divisors = x.sub(39_000)?;
        let outcome = quotient::launch(&x.add(1)?, &divisors).and_then(|y| y.add(1)?.sum()?.item());
        assert_fails(
            outcome,
            ErrorKind::KernelFault,
            &["`quotient`", &format!("line {QUOTIENT_LINE}")],
        );
        assert!(device.stats().fused() >= 2);
        assert_eq!(divisors.min()?.item()?, -39_000);
        Ok(())
    });
}

#[test]
fn events_and_synchronising_cover_pending_results() {
    on_fused(|device| {
        let (x, stream) = (data(device, &SHAPE)?, device.stream(Priority::Normal)?);
        type Work<'a> = &'a dyn Fn() -> Result<Tensor<f32>>;
        type End<'a> = &'a dyn Fn(Work<'_>) -> Result<Tensor<f32>>;
        let ends: [End<'_>; 4] = [
            &|work| work().and_then(|y| device.record_event()?.wait().map(|()| y)),
            &|work| work().and_then(|y| device.synchronize().map(|()| y)),
            &|work| stream.run(work).and_then(|y| stream.synchronize().map(|()| y)),
            &|_| {
                let y = std::thread::scope(|scope| scope.spawn(|| chain(&x)).join().unwrap())?;
                device.synchronize().map(|()| y)
            },
        ];
        for end in ends {
            let y = end(&|| chain(&x))?;
            assert!(device.memory()?.used() >= 2 * BYTES && y.is_ready()?);
        }
        Ok(())
    });
}

#[test]
fn pending_results_do_not_hoard_dropped_tensors() {
    on_fused(|device| {
        let (mut total, mut sums) = (device.zeros::<f32>(SHAPE)?, Vec::new());
        for step in 0..50 {
            total = total.add(device.full(SHAPE, step as f32)?)?;
            sums.push(device.full(SHAPE, 1f32)?.sum_axes([1])?);
        }
        assert_eq!((total.min()?.item()?, sums[0].max()?.item()?), (1225.0, 256.0));
        assert!(device.memory()?.peak() < 5 * BYTES, "{:?}", device.memory());
        Ok(())
    });
}

#[test]
fn long_and_wide_programs_are_cut_and_a_result_is_not_computed_again_and_again() {
    if is_emulated() {
        return announce("SKIPPED, for the emulator compiles too slowly: long chains");
    }
    on_fused(|device| {
        let x = device.ones::<f32>(SHAPE)?;
        let deep = (0..2000).try_fold(x.try_clone()?, |y, _| formula!((y + y) / 2 + 1))?;
        let parts = (0..128).map(|i| device.full(SHAPE, i as f32)).collect::<Result<Vec<_>>>()?;
        let mut level: Vec<_> = parts.iter().map(|part| part.mul(2.0)).collect::<Result<_>>()?;
        while level.len() > 1 {
            level = level.chunks(2).map(|pair| pair[0].add(&pair[1])).collect::<Result<_>>()?;
        }
        assert_eq!((deep.max()?.item()?, level[0].min()?.item()?), (2001.0, 16256.0));

        let (before, reused) = (device.stats().fused(), formula!((x * 3).exp())?);
        (0..20).try_for_each(|_| reused.sum()?.wait())?;
        assert!(device.stats().fused() - before <= 6);
        Ok(())
    });
}

#[test]
fn a_recording_holds_the_fused_chain_and_reads_an_earlier_result_as_an_input() {
    on_fused(|device| {
        let x = device.ones::<f32>(SHAPE)?;
        let mut input = x.mul(2.0)?;
        let (recording, y) = device.record(|| formula!((input + 1) * 10 - 5))?;
        assert_eq!(format!("{recording:?}"), format!("Recording of 1 operations on {device}"));
        input.fill(4.0)?;
        recording.replay()?;
        assert_eq!(y.min()?.item()?, 45.0);

        let mut state = device.ones::<f32>(SHAPE)?;
        assert_fails(
            device.record(|| state.mul(2.0)?.add(1.0).map(|new| state = new)),
            ErrorKind::NotRecordable,
            &["in place"],
        );
        let elsewhere = device.record(|| {
            let y = x.add(1.0)?;
            std::thread::scope(|scope| scope.spawn(|| y.download()).join().unwrap()).map(|_| y)
        });
        assert_fails(elsewhere, ErrorKind::NotRecordable, &["another thread"]);
        Ok(())
    });
}

#[test]
fn a_result_that_finds_no_memory_can_be_read_later() -> Result<()> {
    let device = builder("sim:1").memory_limit(5 * BYTES / 2).build()?.device()?;
    let (x, in_the_way) = (device.ones::<f32>(SHAPE)?, device.ones::<f32>(SHAPE)?);
    assert_fails(x.broadcast([3, SHAPE[0], SHAPE[1]])?.neg(), ErrorKind::OutOfMemory, &["limit"]);
    let y = formula!(x * 2 + 1)?;
    assert_fails(y.download(), ErrorKind::OutOfMemory, &["limit"]);
    drop(in_the_way);
    assert!(y.download()?.iter().all(|&own| own == 3.0));
    Ok(())
}

#[test]
fn a_chain_runs_unfused_until_its_kernel_has_been_compiled() {
    on_every_selection(|builder| {
        let device = builder.fusion(Fusion::On).no_disk_cache().build().unwrap().device().unwrap();
        if !device.name().starts_with("cuda") || verifies() {
            return announce(
                "SKIPPED, for it needs a device that compiles: fusing in the background",
            );
        }
        let x = data(&device, &SHAPE).unwrap();
        let run = || launches(&device, || formula!((x * x - x).abs() * x * x)).unwrap();
        let (count, first) = run();
        assert_eq!(count, 5);
        let fused = (0..6000).find_map(|_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            Some(run()).filter(|(count, _)| *count == 1)
        });
        assert!(bits(&fused.unwrap().1).unwrap() == bits(&first).unwrap());
    });
}
