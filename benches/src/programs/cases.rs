//! The examples' own code on real inputs: patches of a photograph, and the sentences of the manual.

#[path = "../../../examples/kmeans/clusters.rs"]
mod clusters;
#[path = "../../../examples/pca/components.rs"]
mod components;
#[path = "../../../examples/embed/src/encoder.rs"]
mod encoder;
#[path = "../../../examples/embed/src/model.rs"]
#[allow(dead_code)]
mod model;
#[path = "../../../examples/flow/solver.rs"]
#[allow(dead_code)]
mod solver;

use crate::Outcome;
use anyaccel::ndarray::{ArrayD, arr0, arr1, s};
use anyaccel::npy::{self, NpzWriter};
use anyaccel::{Device, Result, Tensor, formula};
use std::path::Path;
use std::sync::Arc;

pub const NAMES: [&str; 4] = ["embed", "kmeans", "flow", "pca"];
const MANUAL: [&str; 8] = [
    include_str!("../../../docs/guide.md"),
    include_str!("../../../docs/kernels.md"),
    include_str!("../../../docs/architecture.md"),
    include_str!("../../../docs/array-operations.md"),
    include_str!("../../../docs/dense-solvers.md"),
    include_str!("../../../docs/threads-and-devices.md"),
    include_str!("../../../docs/backends.md"),
    include_str!("../../../docs/testing.md"),
];

type WriteInputs = Box<dyn Fn(&mut NpzWriter) -> Result<()> + Send + Sync>;

/// It runs from data on the device to results on the host.
pub struct Program {
    pub size: String,
    pub write_inputs: WriteInputs,
    pub run: Box<dyn Fn() -> Result<ArrayD<f32>> + Send + Sync>,
    pub tolerance: f32,
}

/// Square patches that start so many pixels apart, one in each row.
fn patches(device: &Device, side: usize, step: usize) -> Result<Tensor<f32>> {
    let photograph = device
        .upload(&npy::parse::<f32>(&include_bytes!("../../../examples/data/camera.npy")[..])?)?;
    let windows = photograph.sliding_windows(side, step, 0)?.sliding_windows(side, step, 1)?;
    windows.try_clone()?.into_shape([windows.len() / (side * side), side * side])
}

fn kmeans(device: &Device) -> Outcome<Program> {
    const STEPS: i64 = 20;
    const NEIGHBOURS: usize = 10;
    let (raw, count) = (patches(device, 8, if device.is_cpu() { 2 } else { 1 })?, 256);
    let points = Arc::new(formula!((raw - raw.mean_axes([0])) / 128)?);
    let rows = points.shape()[0];
    let start = Arc::new(points.take(&device.permutation::<i64>(rows, 0)?.slice(s![..count])?, 0)?);
    let given = [points.clone(), start.clone()];
    Ok(Program {
        size: format!("{rows} × 64, {count} centres, {STEPS} steps"),
        write_inputs: Box::new(move |archive| {
            archive
                .add("points", &given[0].download()?)
                .and(archive.add("centres", &given[1].download()?))?;
            archive
                .add("steps", &arr0(STEPS))
                .and(archive.add("neighbours", &arr0(NEIGHBOURS as i64)))
        }),
        run: Box::new(move || {
            let mut centres = start.try_clone()?;
            let mut first = None;
            for step in 0..STEPS {
                let labels = clusters::assign(&points, &centres)?;
                if step == 1 {
                    first = Some(clusters::inertia(&points, &labels, &centres)?);
                }
                centres = clusters::recentre(&points, &labels, &centres)?;
            }
            let last = clusters::inertia(&points, &clusters::assign(&points, &centres)?, &centres)?;
            clusters::neighbours(&centres, &points, NEIGHBOURS)?.download()?;
            // Rounding decides ties, and those change the later steps: PyTorch's own f32 and f64 drift 4e-4 apart. So
            // the first step is compared, and the rest must improve on it.
            Ok(arr0(first.filter(|&first| last < first).unwrap_or(f32::NAN)).into_dyn())
        }),
        tolerance: 1e-4,
    })
}

fn pca(device: &Device) -> Outcome<Program> {
    let samples = Arc::new(patches(device, 32, if device.is_cpu() { 4 } else { 2 })?);
    let given = samples.clone();
    Ok(Program {
        size: format!("{} × 1024", samples.shape()[0]),
        write_inputs: Box::new(move |archive| archive.add("samples", &given.download()?)),
        run: Box::new(move || {
            let (_, leading) = components::principal(&samples)?;
            leading.vh().download()?;
            leading.values().slice(s![..components::COMPONENTS])?.download()
        }),
        tolerance: 1e-4,
    })
}

fn flow(device: &Device) -> Outcome<Program> {
    const STEPS: i64 = 100;
    let [dt, viscosity] = [0.005, 1e-3];
    let (start, given) = (solver::eddies(device, 256)?, solver::eddies(device, 256)?);
    Ok(Program {
        size: format!("256 × 256, {STEPS} steps"),
        write_inputs: Box::new(move |archive| {
            archive.add("vorticity", &given.download()?).and(archive.add("steps", &arr0(STEPS)))?;
            archive.add("dt", &arr0(dt)).and(archive.add("viscosity", &arr0(viscosity)))
        }),
        run: Box::new(move || {
            let mut flow = solver::Flow::new(&start, viscosity)?;
            (0..STEPS).try_for_each(|_| flow.step(dt))?;
            flow.vorticity()?.download()
        }),
        tolerance: 1e-4,
    })
}

fn embed(device: &Device, folder: &Path) -> Outcome<Program> {
    const QUERIES: usize = 32;
    const TOP: usize = 5;
    let paths = model::FILES.map(|file| folder.join(file));
    let model = model::Model::load(paths.each_ref().map(|path| &**path), device)?;
    let lines = MANUAL.iter().flat_map(|page| page.lines()).filter(|line| line.len() > 20);
    let lines: Vec<_> = lines.step_by(if device.is_cpu() { 4 } else { 1 }).collect();
    let batches = Arc::new(model.tokenise(&lines)?);
    let (given, folder) = (batches.clone(), folder.display().to_string());
    let tokens: usize = batches.parts.iter().map(|(tokens, _)| tokens.len()).sum();
    Ok(Program {
        size: format!("{} sentences, {tokens} tokens", lines.len()),
        write_inputs: Box::new(move |archive| {
            for (number, (tokens, mask)) in given.parts.iter().enumerate() {
                archive
                    .add(&format!("tokens{number}"), tokens)
                    .and(archive.add(&format!("mask{number}"), mask))?;
            }
            archive
                .add("places", &given.places)
                .and(archive.add("folder", &arr1(folder.as_bytes())))?;
            let numbers = [("batches", given.parts.len()), ("queries", QUERIES), ("top", TOP)];
            numbers.iter().try_for_each(|&(name, number)| archive.add(name, &arr0(number as i64)))
        }),
        run: Box::new(move || {
            let corpus = model.embed(&batches)?;
            corpus.slice(s![..QUERIES, ..])?.matmul(&corpus.t())?.top_k(TOP, 1)?.1.download()?;
            corpus.download()
        }),
        tolerance: 1e-4,
    })
}

pub fn program(name: &str, device: &Device, model: Option<&Path>) -> Outcome<Program> {
    match name {
        "embed" => embed(device, model.ok_or("embed needs --model")?),
        "kmeans" => kmeans(device),
        "flow" => flow(device),
        "pca" => pca(device),
        _ => Err(format!("the programs are {NAMES:?}, not {name:?}").into()),
    }
}
