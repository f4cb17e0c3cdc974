//! Finds principal components by a randomised SVD, as Halko, Martinsson and Tropp (2011) describe it.
//!
//! `cargo run --release --example pca -- FILE.npy`, for a matrix with a sample in each row. With no
//! file, the samples are the rows of a photograph.

#[path = "common/npy.rs"]
mod npy;

use anyaccel::ndarray::s;
use anyaccel::{Device, Result, TensorRef, linalg};
use std::path::Path;
use std::process::ExitCode;

type Outcome<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const COMPONENTS: usize = 5;
/// Further directions, and passes over the data, that keep the lesser components out of the leading ones.
const OVERSAMPLING: usize = 20;
const PASSES: usize = 8;
const NAMED_FEATURES: usize = 3;

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Outcome {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let data = match &arguments[..] {
        [] => npy::read_npy(include_bytes!("data/camera.npy"))?,
        [path] if path != "--help" && path != "-h" => {
            let read = || npy::read_npy(&std::fs::read(path)?);
            read().map_err(|error| format!("{}: {error}", Path::new(path).display()))?
        }
        _ => return Err("usage: pca [FILE.npy]".into()),
    };
    let &[samples @ (2..), features] = data.shape() else {
        return Err(format!(
            "this needs a matrix with at least two samples in its rows, not shape {:?}",
            data.shape()
        )
        .into());
    };
    let device = Device::auto()?;
    println!("{samples} samples of {features} features, on {device}");

    let mut centred = device.upload(&data)?;
    let means = centred.mean_axes([0])?;
    centred.sub_assign(&means)?;
    let total = centred.norm()?.item()?;
    if total == 0.0 {
        return Err("all the samples are the same, so they have no principal components".into());
    }
    let leading = leading_part(&centred)?;
    let (values, directions) = (leading.values().download()?, leading.vh().download()?);
    for (index, value) in values.iter().take(COMPONENTS.min(leading.rank())).enumerate() {
        let mut weights: Vec<_> =
            directions.slice(s![index, ..]).into_iter().copied().enumerate().collect();
        weights.sort_by(|a: &(usize, f64), b| b.1.abs().total_cmp(&a.1.abs()));
        let named: Vec<_> = weights
            .iter()
            .take(NAMED_FEATURES)
            .map(|(feature, weight)| format!("{feature} ({weight:+.3})"))
            .collect();
        println!(
            "component {}: singular value {value:.7e}, variance ratio {:.7}, mostly features {}",
            index + 1,
            (value / total).powi(2),
            named.join(", ")
        );
    }
    Ok(())
}

/// The SVD of the matrix within a small basis that holds its leading columns' span.
fn leading_part(a: &TensorRef<f64>) -> Result<linalg::Svd<f64>> {
    let orthonormal = |columns: &TensorRef<f64>| linalg::qr(columns).map(|qr| qr.into_parts().0);
    let width = (COMPONENTS + OVERSAMPLING).min(a.shape()[0]).min(a.shape()[1]);
    let mut basis = orthonormal(&a.matmul(&*a.device().normal([a.shape()[1], width], 0)?)?)?;
    for _ in 0..PASSES {
        let across = orthonormal(&a.t().matmul(&basis)?)?;
        basis = orthonormal(&a.matmul(&across)?)?;
    }
    linalg::svd(&*basis.t().matmul(a)?)
}
