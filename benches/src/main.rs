//! Measures anyaccel beside its peers in the same run, on random data, and checks each result.
//! `docs/performance.md` has the method and the figures.

mod blas;
mod block_kernels;
mod chart;
mod cluster;
mod cpu;
mod cpu_fft;
mod cpu_kernels;
mod cpu_small;
mod data;
mod factorisations;
mod gpu_kernels;
mod host;
mod kernels;
mod large_solvers;
mod latency;
mod openblas;
mod operations;
mod peer;
mod products;
mod programs;
mod resident;
mod rust_libraries;
mod small;
mod solvers;
mod timing;
mod wgpu;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod without_avx512;

use chart::Headlines;
use clap::{Parser, Subcommand};
use std::path::PathBuf;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
#[command(about)]
struct Arguments {
    #[command(subcommand)]
    benchmark: Benchmark,
    /// Hides AVX-512 from us and from the peers.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    #[arg(long, global = true)]
    avx2: bool,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Runs the README's benchmarks against the peers that this machine has, and draws its chart.
    All {
        /// libscipy_openblas.so from the scipy-openblas32 wheel. Without it, the CPU is left out.
        #[arg(long)]
        openblas: Option<PathBuf>,
        /// A folder with all-MiniLM-L6-v2. Without it, embed is left out.
        #[arg(long)]
        model: Option<PathBuf>,
        /// The chart. Bars that this machine cannot measure are kept from the .tsv beside it.
        #[arg(long, default_value = "docs/speed.svg")]
        chart: PathBuf,
    },
    /// Products on the CPU, against OpenBLAS, faer and matrixmultiply.
    Cpu {
        /// libscipy_openblas.so from the scipy-openblas32 wheel.
        openblas: PathBuf,
        #[arg(long, value_delimiter = ',', default_value = "1,2")]
        threads: Vec<usize>,
    },
    /// FFTs on the CPU, against the system's FFTW, and RustFFT with realfft.
    CpuFft,
    /// The smallest products and FFTs on the CPU, against OpenBLAS and the system's FFTW.
    CpuSmall {
        /// libscipy_openblas.so from the scipy-openblas32 wheel.
        openblas: PathBuf,
    },
    /// Array operations on the device that ACCEL selects, against PyTorch and CuPy, or on the CPU PyTorch and NumPy.
    Operations {
        /// Those to run, if not all.
        names: Vec<String>,
    },
    /// The examples embed, kmeans, flow and pca, against their twins in PyTorch.
    Programs(programs::Options),
    /// Their first runs with an empty kernel cache, with fusion and without.
    FirstRuns(programs::Options),
    #[command(hide = true)]
    Once(programs::Options),
    /// Chains of operations, against a copy, PyTorch, and on the CPU NumPy and numexpr.
    Fusion,
    /// Products on the CPU, called from more threads than there are cores.
    Crowd,
    /// The speed and error of f32 and Complex32 products on the GPU, against cuBLAS.
    Products,
    /// Small operations on the GPU, in a loop and replayed, against PyTorch.
    Small,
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
    /// Block kernels on the GPU, against the same kernels in CUDA C.
    BlockKernels {
        /// Divides each size, for a run that only checks the results.
        #[arg(long, default_value = "1")]
        shrink: std::num::NonZeroUsize,
    },
    /// Other products, and FFTs, of data that is on the GPU, against PyTorch.
    Resident,
    /// The wgpu backend on an NVIDIA GPU, against the CUDA backend, cuBLAS, cuFFT and burn.
    Wgpu {
        /// The program that benches/burn builds. Without it, burn is left out.
        #[arg(long)]
        burn: Option<PathBuf>,
        /// Those to run, if not all.
        #[arg(value_parser = ["operations", "products", "fft"])]
        parts: Vec<String>,
    },
    /// Sparse products, factorisations and conjugate gradient on the GPU, against CuPy.
    Solvers,
    /// Level 3 and dense solvers on one large matrix, on the device that ACCEL selects, against the peers of `factorisations`.
    LargeSolvers {
        /// Those to run, if not all.
        #[arg(value_parser = ["syrk", "trsm", "cholesky", "lu", "solve", "svd", "lstsq"])]
        functions: Vec<String>,
    },
    /// Dense factorisations on the device that ACCEL selects, against PyTorch, CuPy and JAX, or NumPy and SciPy.
    Factorisations {
        /// Those to run, if not all.
        #[arg(value_parser = ["lu", "solve", "cholesky", "qr", "eigh", "svd", "eig"])]
        functions: Vec<String>,
        /// Leaves the batches out.
        #[arg(long)]
        single: bool,
    },
    /// Conjugate gradient on the CPU, against SciPy.
    CpuSolvers,
    /// One and two ranks on this machine, against no cluster and against mpi4py.
    Cluster {
        /// mpirun and its options, after `--`.
        #[arg(last = true, default_value = "mpirun")]
        launcher: Vec<String>,
    },
    #[command(hide = true)]
    ClusterRank { part: String },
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

fn all(openblas: Option<PathBuf>, headlines: &mut Headlines) -> Outcome {
    match anyaccel::Runtime::builder().select("cuda").build()?.device() {
        Ok(device) if device.is_cpu() => println!("The GPU is left out: ACCEL is cpu"),
        Ok(_) => [products::run, host::against_peers, resident::run, small::run]
            .iter()
            .try_for_each(|run| run(headlines))?,
        Err(error) => println!("The GPU is left out: {error}"),
    }
    match openblas {
        Some(openblas) => {
            cpu::run(&openblas, &[1, 2], headlines).and_then(|()| cpu_fft::run(headlines))?
        }
        None => println!("The CPU is left out: there is no --openblas"),
    }
    Ok(())
}

fn main() -> Outcome {
    let (arguments, headlines) = (Arguments::parse(), &mut Headlines::default());
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    if arguments.avx2 {
        without_avx512::hide()?;
    }
    match arguments.benchmark {
        Benchmark::All { openblas, model, chart } => {
            programs::run(&programs::Options { model, ..Default::default() }, headlines)?;
            operations::run(&[], headlines)?;
            all(openblas, headlines).and_then(|()| headlines.draw(&chart))
        }
        Benchmark::Cpu { openblas, threads } => cpu::run(&openblas, &threads, headlines),
        Benchmark::CpuFft => cpu_fft::run(headlines),
        Benchmark::CpuSmall { openblas } => cpu_small::run(&openblas),
        Benchmark::Operations { names } => operations::run(&names, headlines),
        Benchmark::Programs(options) => programs::run(&options, headlines),
        Benchmark::FirstRuns(options) => programs::first_runs(&options),
        Benchmark::Once(options) => programs::once(&options),
        Benchmark::Fusion => programs::fusion::run(),
        Benchmark::Crowd => cpu::crowd(),
        Benchmark::Products => products::run(headlines),
        Benchmark::Small => small::run(headlines),
        Benchmark::Blas { ours, openblas } => blas::run(&ours, &openblas),
        Benchmark::CpuKernels => cpu_kernels::run(),
        Benchmark::Kernels => gpu_kernels::run(),
        Benchmark::BlockKernels { shrink } => block_kernels::run(shrink.get()),
        Benchmark::Resident => resident::run(headlines),
        Benchmark::Wgpu { burn, parts } => wgpu::run(burn.as_deref(), &parts),
        Benchmark::Solvers => solvers::on_gpu(),
        Benchmark::Factorisations { functions, single } => factorisations::run(&functions, single),
        Benchmark::LargeSolvers { functions } => large_solvers::run(&functions),
        Benchmark::CpuSolvers => solvers::on_cpu(),
        Benchmark::Cluster { launcher } => cluster::run(&launcher),
        Benchmark::ClusterRank { part } => cluster::ranks::run(&part),
        Benchmark::Host => host::against_peers(headlines),
        Benchmark::Placement => host::placement(),
        Benchmark::Latency { samples } => latency::run(samples),
    }
}
