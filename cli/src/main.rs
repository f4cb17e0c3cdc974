//! The `anyaccel` command.

mod bench;
mod doctor;

use clap::{Parser, Subcommand};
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
    /// Shows the CUDA libraries and devices that are found, and which are chosen and why.
    ///
    /// It reads the same ACCEL variables as any program, and exits with 1 if one is mistyped or
    /// cannot be met.
    Doctor {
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

fn main() -> ExitCode {
    let settings = anyaccel::Runtime::builder();
    let (text, error) = match Arguments::parse().command {
        Command::Doctor { json } => doctor::examine(settings, json),
        Command::Bench { json } => bench::measure(settings, json),
    };
    // A reader that has closed the pipe does not change the verdict.
    let _ = std::io::stdout().write_all(text.as_bytes());
    error.map_or(ExitCode::SUCCESS, |error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
