//! Groups the rows of a matrix by k-means, and finds the rows nearest to each centre.
//!
//! `cargo run --release --example kmeans -- [FILE.npy [CLUSTERS]]`. With no file, the rows are those of a photograph.

mod clusters;
#[path = "../common/npy.rs"]
mod npy;

use anyaccel::ndarray::{Array2, s};
use anyaccel::{Device, formula};
use std::path::Path;
use std::process::ExitCode;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "usage: kmeans [FILE.npy [CLUSTERS]]";
const CLUSTERS: usize = 10;
const MAX_STEPS: usize = 300;
const NEIGHBOURS: usize = 5;

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Outcome {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let data = match arguments.first() {
        None => npy::read_npy(include_bytes!("../data/camera.npy"))?,
        Some(path) if path == "--help" || path == "-h" || arguments.len() > 2 => {
            return Err(USAGE.into());
        }
        Some(path) => {
            let read = || npy::read_npy(&std::fs::read(path)?);
            read().map_err(|error| format!("{}: {error}", Path::new(path).display()))?
        }
    };
    let &[rows, features] = data.shape() else {
        return Err(format!(
            "this needs a matrix with a point in each row, not shape {:?}",
            data.shape()
        )
        .into());
    };
    let count = match arguments.get(1) {
        None => CLUSTERS.min(rows),
        Some(text) => (text.to_str().and_then(|text| text.parse().ok()))
            .filter(|count| (1..=rows).contains(count))
            .ok_or(format!("the number of clusters must be from 1 to {rows}, not {text:?}"))?,
    };
    let device = Device::auto()?;
    println!("{rows} points with {features} coordinates, on {device}");

    // Round zero and of size 1, any data suits single precision.
    let data = device.upload(&data)?;
    let centred = formula!(data - data.mean_axes([0]))?;
    let unit = centred.abs()?.max()?.item()?.max(f64::MIN_POSITIVE);
    let points = formula!((centred / unit).cast::<f32>())?;

    let mut centres = points.take(&device.permutation::<i64>(rows, 0)?.slice(s![..count])?, 0)?;
    let (mut labels, mut steps) = (clusters::assign(&points, &centres)?, 0);
    let mut has_settled = false;
    while !has_settled && steps < MAX_STEPS {
        centres = clusters::recentre(&points, &labels, &centres)?;
        let earlier = std::mem::replace(&mut labels, clusters::assign(&points, &centres)?);
        (has_settled, steps) = (labels.equal(&earlier)?.all()?.item()?, steps + 1);
    }
    let inertia = clusters::inertia(&points, &labels, &centres)?;
    let [points_here, centres_here] = [&points, &centres].map(|x| x.download());
    check(&points_here?.into_dimensionality()?, &centres_here?.into_dimensionality()?, inertia)?;
    let end = if has_settled { "settled" } else { "stopped without settling" };
    println!(
        "{end} after {steps} steps: mean squared distance {:.6e}",
        f64::from(inertia) * unit * unit
    );

    let sizes = labels.bincount(count)?.download()?;
    let nearest = clusters::neighbours(&centres, &points, NEIGHBOURS.min(rows))?;
    for (cluster, (size, rows)) in sizes.iter().zip(nearest.unstack(0)?).enumerate() {
        println!("cluster {cluster}: {size} points, most typically rows {rows}");
    }
    Ok(())
}

/// Finds each point's nearest centre again, by plain loops.
fn check(points: &Array2<f32>, centres: &Array2<f32>, inertia: f32) -> Outcome {
    let least = points.outer_iter().map(|point| {
        let squares = centres
            .outer_iter()
            .map(|centre| point.iter().zip(centre).map(|(x, c)| f64::from(x - c).powi(2)).sum());
        squares.fold(f64::INFINITY, f64::min)
    });
    let expected = least.sum::<f64>() / points.nrows() as f64;
    if (f64::from(inertia) - expected).abs() > 1e-3 * expected + 1e-6 * points.ncols() as f64 {
        return Err(format!(
            "the points are not at their nearest centres: {inertia}, not {expected}"
        )
        .into());
    }
    Ok(())
}
