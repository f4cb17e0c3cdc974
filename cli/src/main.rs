//! The `anyaccel` command.

mod bench;
mod check;
mod doctor;

use anyaccel::{Device, Error, RuntimeBuilder};
use clap::{Parser, Subcommand};
use serde_json::{Value, json};
use std::io::Write;
use std::process::ExitCode;

#[derive(Parser)]
#[command(name = "anyaccel", version, about)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Shows the CUDA libraries and the GPUs that are found, and which are chosen and why.
    ///
    /// It reads the same ACCEL variables as any program, and exits with 1 if one is mistyped or
    /// cannot be met.
    Doctor {
        /// Prints JSON.
        #[arg(long)]
        json: bool,
    },
    /// Tests every family of operations on the chosen devices and the CPU, and exits with 1 if one fails.
    Check {
        /// Prints JSON.
        #[arg(long)]
        json: bool,
    },
    /// Measures the chosen devices and the CPU for a few seconds each, and checks every result.
    Bench {
        /// Prints JSON.
        #[arg(long)]
        json: bool,
    },
}

/// The chosen GPUs and then the CPU, or why the settings cannot be met.
fn devices(settings: RuntimeBuilder) -> (Vec<Device>, Option<Error>) {
    let devices = settings.build().and_then(|runtime| {
        runtime.device()?;
        let gpus = runtime.devices().iter().filter(|device| !device.is_cpu());
        Ok(gpus.chain([runtime.cpu()]).cloned().collect())
    });
    devices.map_or_else(|error| (Vec::new(), Some(error)), |devices| (devices, None))
}

fn results_as_json(rows: Vec<Value>, error: Option<&Error>) -> String {
    format!("{:#}\n", json!({ "results": rows, "error": error.map(Error::to_string) }))
}

fn main() -> ExitCode {
    let settings = anyaccel::Runtime::builder();
    let (text, error) = match Arguments::parse().command {
        Command::Doctor { json } => doctor::examine(settings, json),
        Command::Check { json } => check::test(settings, json),
        Command::Bench { json } => bench::measure(settings, json),
    };
    // A reader that has closed the pipe does not change the verdict.
    let _ = std::io::stdout().write_all(text.as_bytes());
    error.map_or(ExitCode::SUCCESS, |error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
