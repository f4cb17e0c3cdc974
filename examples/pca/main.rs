//! Finds principal components by a randomised SVD.
//!
//! `cargo run --release --example pca -- FILE.npy`, for a matrix with a sample in each row. With no
//! file, the samples are the rows of a photograph.

mod components;
#[path = "../common/npy.rs"]
mod npy;

use anyaccel::Device;
use anyaccel::ndarray::s;
use components::COMPONENTS;
use std::path::Path;
use std::process::ExitCode;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const NAMED_FEATURES: usize = 3;

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Outcome {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let data = match &arguments[..] {
        [] => npy::read_npy(include_bytes!("../data/camera.npy"))?,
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

    let (total, leading) = components::principal(&*device.upload(&data)?)?;
    if total == 0.0 {
        return Err("all the samples are the same, so they have no principal components".into());
    }
    let (values, directions) = (leading.values().download()?, leading.vh().download()?);
    for (index, value) in
        values.iter().take(COMPONENTS.min(leading.rank()?.item()? as usize)).enumerate()
    {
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
