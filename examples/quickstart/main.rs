//! Finds the cycle in a signal, and blurs an image and takes its top singular value.
//!
//! `cargo run --release --example quickstart [FILE.npy ...]`
//!
//! With no file it uses the sunspot record and the photograph in `examples/data`.

#[path = "../common/npy.rs"]
mod npy;
#[path = "../common/picture.rs"]
mod picture;

use anyaccel::ndarray::{Array1, Array2, ArrayD, Ix1, Ix2};
use anyaccel::{Device, FftOptions, Form, Runtime};
use std::error::Error;
use std::f64::consts::PI;
use std::path::Path;
use std::process::ExitCode;

type Outcome<T> = Result<T, Box<dyn Error>>;

const SUNSPOTS: &[u8] = include_bytes!("../data/sunspots.npy");
const CAMERA: &[u8] = include_bytes!("../data/camera.npy");
const BLUR_PIXELS: f64 = 3.0;
const MAX_STEPS: usize = 2000;

/// The period, in samples, of the strongest frequency above zero. `None` for a constant signal.
fn strongest_period(device: &Device, signal: &Array1<f64>) -> anyaccel::Result<Option<f64>> {
    let bins = device.upload(signal)?.rfft()?.download()?;
    let strengths = bins.iter().map(|bin| bin.norm()).enumerate().skip(1);
    let peak = strengths
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .filter(|_| signal.iter().any(|&x| x != signal[0]));
    Ok(peak.map(|(bin, _)| signal.len() as f64 / bin as f64))
}

/// A Gaussian blur is a product in the frequency domain. The edges wrap round.
fn blur(device: &Device, image: &Array2<f64>) -> anyaccel::Result<ArrayD<f64>> {
    let both_axes = FftOptions::new().all_axes();
    let mut bins = device.upload(image)?.rfft_with(&both_axes)?.download()?;
    let down = anyaccel::fftfreq(image.nrows(), 1.0)?;
    let across = anyaccel::rfftfreq(image.ncols(), 1.0)?;
    for (index, bin) in bins.indexed_iter_mut() {
        let frequency = f64::hypot(down[index[0]], across[index[1]]);
        *bin *= (-2.0 * (PI * BLUR_PIXELS * frequency).powi(2)).exp();
    }
    device.upload(&bins)?.irfft_with(image.ncols(), &both_axes)?.download()
}

/// Power iteration: the matrix stays on the device, and only two numbers come back in each step.
/// Returns the value, and the steps that it took to settle, if it did.
fn top_singular_value(
    device: &Device,
    matrix: &Array2<f64>,
) -> anyaccel::Result<(f64, Option<usize>)> {
    // Scaling keeps the squares below in range.
    let unit = matrix.fold(f64::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
    let a = device.upload(&(matrix / unit))?;
    let start = Array1::from_shape_fn(matrix.ncols(), |i| 1.0 + (i as f64).sqrt().fract());
    let mut right = device.upload(&start)?;
    let mut left = device.zeros([matrix.nrows()])?;
    let mut value = 0.0;
    for step in 1..=MAX_STEPS {
        let length = right.matmul(&right)?.item()?.sqrt();
        left.gemm(1.0 / length, &a, Form::Plain, &right, Form::Plain, 0.0)?;
        let previous = std::mem::replace(&mut value, left.matmul(&left)?.item()?.sqrt());
        if (value - previous).abs() <= 1e-13 * value {
            return Ok((value * unit, Some(step)));
        }
        a.t().matmul_into(&left, &mut right)?;
    }
    Ok((value * unit, None))
}

fn analyse(name: &Path, npy: &[u8], unit: &str) -> Outcome<()> {
    let data = npy::read_npy(npy)?.squeeze();
    let label = name.display();
    match data.ndim() {
        1 => {
            let signal = data.into_dimensionality::<Ix1>()?;
            match anyaccel::with_fallback(|device| strongest_period(device, &signal))? {
                Some(period) => println!("{label}: the strongest cycle lasts {period:.2} {unit}"),
                None => println!("{label}: the signal is constant, so it has no cycle"),
            }
        }
        2 => {
            let image = data.into_dimensionality::<Ix2>()?;
            let (value, steps) =
                anyaccel::with_fallback(|device| top_singular_value(device, &image))?;
            let shown = if (1e3..1e12).contains(&value) {
                format!("{value:.2}")
            } else {
                format!("{value:.6e}")
            };
            match steps {
                Some(steps) => {
                    println!("{label}: the top singular value is {shown}, after {steps} steps")
                }
                None => println!(
                    "{label}: the top singular value is at least {shown}, and still rising"
                ),
            }
            let blurred = anyaccel::with_fallback(|device| blur(device, &image))?;
            let path = format!("{}-blurred.png", name.file_stem().unwrap_or_default().display());
            picture::write_png(&path, &blurred.into_dimensionality()?)
                .map_err(|error| format!("writing {path}: {error}"))?;
            println!("{label}: wrote {path}");
        }
        _ => {
            return Err(format!(
                "shape {:?} is neither a signal (one axis) nor a grey image (two)",
                data.shape()
            )
            .into());
        }
    }
    Ok(())
}

fn run() -> Outcome<()> {
    let runtime = Runtime::global()?;
    println!("device: {}", runtime.device()?.info());
    println!("why: {}", runtime.report().reason());
    let paths: Vec<_> = std::env::args_os().skip(1).collect();
    if paths.is_empty() {
        analyse("sunspots.npy".as_ref(), SUNSPOTS, "years")?;
        analyse("camera.npy".as_ref(), CAMERA, "")?;
    }
    for path in paths.iter().map(Path::new) {
        let outcome =
            std::fs::read(path).map_err(Box::from).and_then(|npy| analyse(path, &npy, "samples"));
        outcome.map_err(|error| format!("{}: {error}", path.display()))?;
    }
    println!("{}", runtime.stats());
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sunspots_have_an_eleven_year_cycle() -> Outcome<()> {
        let signal = npy::read_npy(SUNSPOTS)?.into_dimensionality()?;
        assert_eq!(strongest_period(&Device::auto()?, &signal)?, Some(309.0 / 28.0));
        Ok(())
    }

    #[test]
    fn the_photograph_has_the_singular_value_that_lapack_finds() -> Outcome<()> {
        let image = npy::read_npy(CAMERA)?.into_dimensionality()?;
        let (value, steps) = top_singular_value(&Device::auto()?, &image)?;
        assert!((value - 70966.03483871756).abs() < 1e-6 && steps.is_some(), "{value}");
        Ok(())
    }

    #[test]
    fn a_point_blurs_to_a_gaussian() -> Outcome<()> {
        let mut image = Array2::zeros((50, 61));
        image[[25, 30]] = 1.0;
        for (index, value) in blur(&Device::auto()?, &image)?.indexed_iter() {
            let distance = f64::hypot(index[0] as f64 - 25.0, index[1] as f64 - 30.0) / BLUR_PIXELS;
            let expected =
                (-distance * distance / 2.0).exp() / (2.0 * PI * BLUR_PIXELS * BLUR_PIXELS);
            assert!((value - expected).abs() < 1e-12, "{index:?}");
        }
        Ok(())
    }

    #[test]
    fn a_cut_off_file_is_refused() {
        let error = npy::read_npy(&CAMERA[..1000]).unwrap_err().to_string();
        assert!(error.contains("cut off"), "{error}");
    }
}
