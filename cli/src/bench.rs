//! `anyaccel bench`.

use anyaccel::num_complex::Complex32;
use anyaccel::{Device, Error, ErrorKind, Field, Result, RuntimeBuilder, Tensor, TensorRef};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const TURN: Duration = Duration::from_millis(30);
const TURNS: usize = 3;
/// A result may differ from its check by this much, in norm.
const TOLERANCE: f64 = 1e-4;

/// Its name, its unit, and how to measure it on square matrices of a given side.
type Benchmark = (&'static str, &'static str, fn(&Device, usize) -> Result<f64>);

const BENCHMARKS: [Benchmark; 8] = [
    ("f32 product", "GFLOP/s", |device, n| {
        product(device.normal::<f32>([n, n], 1)?, device.normal([n, 1], 2)?)
    }),
    ("f64 product", "GFLOP/s", |device, n| {
        product(device.normal::<f64>([n, n], 1)?, device.normal([n, 1], 2)?)
    }),
    ("Complex32 FFT of rows", "GFLOP/s", transform),
    ("f32 add", "GB/s", |device, n| {
        add(device, n * n, 1).map(|time| 12e-9 * (n * n) as f64 / time)
    }),
    ("upload", "GB/s", |device, n| transfer(device, n, true)),
    ("download", "GB/s", |device, n| transfer(device, n, false)),
    ("small add", "µs", |device, _| add(device, 256, 1).map(|time| time * 1e6)),
    ("small add, replayed", "µs", |device, _| add(device, 256, 100).map(|time| time * 1e6)),
];

/// What to print, and the first failure, if there was one.
pub fn measure(settings: RuntimeBuilder, as_json: bool) -> (String, Option<Error>) {
    let (devices, mut error) = crate::devices(settings);
    let style = ProgressStyle::with_template("{bar:30} {msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let progress = ProgressBar::new((devices.len() * BENCHMARKS.len()) as u64).with_style(style);
    let (mut text, mut rows) = (String::new(), Vec::<Value>::new());
    for device in &devices {
        let side = side(device);
        text += &format!("{}, with n = {side}\n", device.info());
        for (name, unit, run) in BENCHMARKS {
            progress.set_message(format!("{device}: {name}"));
            let outcome = run(device, side);
            progress.inc(1);
            text += &match &outcome {
                Ok(value) => format!("  {name:<24}{value:>10.1} {unit}\n"),
                Err(error) => format!("  {name:<24}{error}\n"),
            };
            let (value, failure) = (outcome.as_ref().ok(), outcome.as_ref().err());
            rows.push(json!({
                "device": device.name(), "benchmark": name, "n": side,
                "value": value, "unit": unit, "error": failure.map(Error::to_string),
            }));
            error = error.or(outcome.err());
        }
    }
    progress.finish_and_clear();
    (if as_json { crate::results_as_json(rows, error.as_ref()) } else { text }, error)
}

/// Large enough to fill the device, and small enough for its memory.
fn side(device: &Device) -> usize {
    let is_fast = match device.info().kind() {
        anyaccel::DeviceKind::Cuda | anyaccel::DeviceKind::Logical => true,
        anyaccel::DeviceKind::Wgpu => !device.info().model().contains("llvmpipe"),
        _ => false,
    };
    let capacity = device.memory().map_or(0, |memory| memory.available() / 64).isqrt().max(16);
    (1 << capacity.ilog2()).min(if is_fast { 4096 } else { 1024 })
}

/// The median seconds for one piece of work, once warm.
fn seconds(device: &Device, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut time = |repeats: u32| -> Result<Duration> {
        let start = Instant::now();
        (0..repeats).try_for_each(|_| work())?;
        device.synchronize().map(|()| start.elapsed())
    };
    let mut repeats = time(1).map(|_| 1)?;
    while time(repeats)? < TURN / 2 {
        repeats *= 2;
    }
    let mut turns = (0..TURNS).map(|_| time(repeats)).collect::<Result<Vec<_>>>()?;
    turns.sort();
    Ok(turns[TURNS / 2].as_secs_f64() / f64::from(repeats))
}

fn check<T: Field<Part: Into<f64>>>(result: &TensorRef<T>, expected: &TensorRef<T>) -> Result<()> {
    let error = result.sub(expected)?.norm()?.item()?.into() / expected.norm()?.item()?.into();
    match error <= TOLERANCE {
        true => Ok(()),
        false => Err(Error::new(
            ErrorKind::DeviceFailure,
            format!("a wrong result, with a relative error of {error:e}"),
        )),
    }
}

fn product<T: Field<Part: Into<f64>>>(a: Tensor<T>, probe: Tensor<T>) -> Result<f64> {
    let mut square = a.try_clone()?;
    let time = seconds(a.device(), || a.matmul_into(&a, &mut square))?;
    check(&*square.matmul(&probe)?, &*a.matmul(&*a.matmul(&probe)?)?)?;
    Ok(2e-9 * (a.shape()[0] as f64).powi(3) / time)
}

fn transform(device: &Device, n: usize) -> Result<f64> {
    let signal = device.normal::<f32>([n, n], 3)?.cast::<Complex32>()?;
    let mut bins = signal.try_clone()?;
    let time = seconds(device, || signal.fft_into(&mut bins, &Default::default()))?;
    check(&*bins.ifft()?, &signal)?;
    Ok(5e-9 * (n * n) as f64 * (n as f64).log2() / time)
}

/// The seconds for one sum. More than one at a time are a recording.
fn add(device: &Device, len: usize, at_a_time: usize) -> Result<f64> {
    let (x, y) = (device.normal::<f32>([len], 4)?, device.normal::<f32>([len], 5)?);
    let mut sum = device.zeros([len])?;
    let time = match at_a_time {
        1 => seconds(device, || x.add_into(&y, &mut sum))?,
        _ => {
            let (recording, ()) =
                device.record(|| (0..at_a_time).try_for_each(|_| x.add_into(&y, &mut sum)))?;
            sum.fill(0.0).and_then(|()| seconds(device, || recording.replay()))?
        }
    };
    check(&*sum.sub(&y)?, &x).map(|()| time / at_a_time as f64)
}

fn transfer(device: &Device, n: usize, is_upload: bool) -> Result<f64> {
    let original = device.normal::<f32>([n, n], 6)?;
    let (mut copy, mut array) = (device.zeros([n, n])?, original.download()?);
    let time = match is_upload {
        true => seconds(device, || copy.upload_from(&array))?,
        false => seconds(device, || original.download_into(&mut array))?,
    };
    let arrived = if is_upload { copy } else { device.upload(&array)? };
    check(&arrived, &original).map(|()| 4e-9 * (n * n) as f64 / time)
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyaccel::Runtime;

    #[test]
    fn every_benchmark_runs_within_a_memory_limit_and_the_cpu_comes_last() {
        let settings =
            Runtime::builder().ignore_environment().select("sim:1").memory_limit(1 << 20);
        let (text, error) = measure(settings, true);
        assert!(error.is_none(), "{text}");
        let report: Value = serde_json::from_str(&text).unwrap();
        let rows = report["results"].as_array().unwrap();
        assert!(rows.iter().all(|row| row["value"].as_f64().unwrap() > 0.0));
        assert_eq!([&rows[7]["device"], &rows[8]["device"]], ["sim:0", "cpu"]);
    }

    #[test]
    fn a_mistyped_setting_is_the_error() {
        let (text, error) = measure(Runtime::builder().ignore_environment().select("gpu"), false);
        assert_eq!((text.as_str(), error.unwrap().kind()), ("", ErrorKind::InvalidSetting));
    }
}
