//! Whole programs against their twins, on the device that `ACCEL` selects.

mod cases;
pub mod fusion;
mod twin;

use crate::Outcome;
use crate::chart::Headlines;
use crate::timing::{heading, seconds};
use anyaccel::{Device, Fusion, Runtime};
use cases::{NAMES, Program, program};
use std::path::PathBuf;
use std::process::Command;
use twin::{Twins, describe};

#[derive(clap::Args, Default)]
pub struct Options {
    /// Those to run, if not all.
    pub names: Vec<String>,
    /// A folder with all-MiniLM-L6-v2, and for ONNX Runtime its onnx/model.onnx. Without it, embed is left out.
    #[arg(long)]
    pub model: Option<PathBuf>,
    /// Leaves torch.compile out.
    #[arg(long)]
    pub eager: bool,
}

impl Options {
    fn names(&self) -> Vec<&str> {
        match self.names.is_empty() {
            true => {
                NAMES.into_iter().filter(|&name| name != "embed" || self.model.is_some()).collect()
            }
            false => self.names.iter().map(String::as_str).collect(),
        }
    }
}

/// Each has a runtime of its own, whose peak of memory is then the program's.
fn prepare(name: &str, options: &Options) -> Outcome<(Device, Program, Twins, f32)> {
    let device = Runtime::builder().fusion(Fusion::Blocking).build()?.device()?;
    let (program, mut twins) =
        (program(name, &device, options.model.as_deref())?, Twins::start(&device, !options.eager)?);
    let result = std::thread::scope(|scope| {
        let ours = scope.spawn(&program.run);
        twins.prepare(name, &program.write_inputs)?;
        Outcome::Ok(ours.join().map_err(|_| "a panic")??)
    })?;
    let error = twins.check(name, &result, program.tolerance)?;
    Ok((device, program, twins, error))
}

pub fn run(options: &Options, headlines: &mut Headlines) -> Outcome {
    // Both sides compile all the programs at once.
    let prepared: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = options
            .names()
            .into_iter()
            .map(|name| scope.spawn(move || prepare(name, options)))
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or(Err("a panic".into()))).collect()
    });
    heading(&[
        "Program",
        "Size",
        "anyaccel, ms",
        "Peers",
        "Difference",
        "Peak memory, MiB",
        "Eager PyTorch's",
    ]);
    for (name, prepared) in options.names().into_iter().zip(prepared) {
        let (device, program, mut twins, error) = prepared?;
        let mut ours =
            |repeats| seconds(|| Ok((0..repeats).try_for_each(|_| (program.run)().map(drop))?));
        let races = twins.race(7, &mut ours)?;
        let (place, [peak, theirs]) = (
            if device.is_cpu() { "CPU" } else { "GPU" },
            [device.memory()?.peak() >> 20, twins.peak >> 20],
        );
        let (size, time, peers) = (&program.size, races[0].1 * 1e3, describe(&races));
        println!("| {name} | {size} | {time:.1} | {peers} | {error:.0e} | {peak} | {theirs} |");
        for (rival, _, ratio) in &races {
            headlines.set(&format!("Whole program: {name}, {place}"), rival, *ratio);
        }
    }
    Ok(())
}

/// Runs the programs once.
pub fn once(options: &Options) -> Outcome {
    let device = Device::auto()?;
    options.names().into_iter().try_for_each(|name| {
        Ok((program(name, &device, options.model.as_deref())?.run)().map(drop)?)
    })
}

fn first_run(name: &str, options: &Options, fusion: &str) -> Outcome<f64> {
    let (cache, mut command) = (tempfile::tempdir()?, Command::new(std::env::current_exe()?));
    command
        .args(["once", name])
        .args(options.model.iter().flat_map(|model| ["--model".as_ref(), model.as_os_str()]))
        .env("ACCEL_CACHE_DIR", cache.path())
        .env("CUDA_CACHE_DISABLE", "1")
        .env("ACCEL_FUSE", fusion);
    seconds(|| command.status()?.success().then_some(()).ok_or(format!("{name} failed").into()))
}

/// Times whole processes, each with an empty kernel cache.
pub fn first_runs(options: &Options) -> Outcome {
    const ROUNDS: usize = 5;
    heading(&["Program", "First run, s", "Under ACCEL_FUSE=0", "Ratio"]);
    for name in options.names() {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            times[0].push(first_run(name, options, "1")?);
            times[1].push(first_run(name, options, "0")?);
        }
        let [fused, unfused] = times.map(|mut own| {
            own.sort_by(f64::total_cmp);
            own[ROUNDS / 2]
        });
        println!("| {name} | {fused:.2} | {unfused:.2} | {:.2} |", fused / unfused);
    }
    Ok(())
}
