//! Measures anyaccel beside its peers in the same run, on random data, and checks each result.
//! `docs/performance.md` has the method and the figures.

mod blas;
mod cpu;
mod cpu_kernels;
mod data;
mod gpu_kernels;
mod host;
mod kernels;
mod latency;
mod openblas;
mod peer;
mod resident;
mod solvers;
mod timing;

use clap::{Parser, Subcommand};
use std::path::PathBuf;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
#[command(about)]
struct Arguments {
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Products on the CPU, against OpenBLAS.
    Cpu {
        /// libscipy_openblas.so from the scipy-openblas32 wheel.
        openblas: PathBuf,
        #[arg(long, value_delimiter = ',', default_value = "1,2")]
        threads: Vec<usize>,
        #[arg(long, value_delimiter = ',', default_value = "256,512,1024,2048")]
        sizes: Vec<usize>,
    },
    /// The drop-in BLAS against OpenBLAS. Run it with ACCEL=cpu.
    Blas {
        /// libanyaccel_blas.so
        ours: PathBuf,
        /// libscipy_openblas.so from the scipy-openblas32 wheel.
        openblas: PathBuf,
    },
    /// Kernels on the CPU, against loops written with rayon.
    CpuKernels,
    /// Kernels on the GPU, against its copy bandwidth and PyTorch.
    Kernels,
    /// Products and FFTs of data that is on the GPU, against PyTorch.
    Resident,
    /// Sparse products, factorisations and conjugate gradient on the GPU, against CuPy.
    Solvers,
    /// Conjugate gradient on the CPU, against SciPy.
    CpuSolvers,
    /// Products of host arrays against CuPy, and transfers against PyTorch.
    Host,
    /// ACCEL=auto against the forced CPU and the forced GPU.
    Placement,
    /// The round trips of a 100 Hz thread, alone and beside large products.
    Latency {
        #[arg(long, default_value_t = 2000)]
        samples: usize,
    },
}

fn main() -> Outcome {
    match Arguments::parse().benchmark {
        Benchmark::Cpu { openblas, threads, sizes } => cpu::run(&openblas, &threads, &sizes),
        Benchmark::Blas { ours, openblas } => blas::run(&ours, &openblas),
        Benchmark::CpuKernels => cpu_kernels::run(),
        Benchmark::Kernels => gpu_kernels::run(),
        Benchmark::Resident => resident::run(),
        Benchmark::Solvers => solvers::on_gpu(),
        Benchmark::CpuSolvers => solvers::on_cpu(),
        Benchmark::Host => host::against_peers(),
        Benchmark::Placement => host::placement(),
        Benchmark::Latency { samples } => latency::run(samples),
    }
}
