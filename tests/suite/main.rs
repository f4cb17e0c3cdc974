//! The equivalence suite and the tests of loading and process life, in one binary to keep builds
//! quick. `docs/testing.md` says how to run it on other devices.

mod absurd;
mod backends;
mod blas;
mod churn;
mod convolution;
mod copies;
mod dlpack;
mod errors;
mod faults;
mod fft;
mod formulas;
mod fusion;
mod huge;
#[path = "../../examples/outside_backend/interpreter.rs"]
mod interpreter;
mod kernels;
#[cfg(all(target_os = "linux", feature = "cuda"))]
mod loading;
#[cfg(all(windows, feature = "cuda"))]
mod loading_on_windows;
mod npy;
mod ops;
mod pipeline;
#[cfg(all(target_os = "linux", feature = "cuda"))]
mod process_life;
mod products;
mod recording;
mod settings;
mod small_calls;
mod soak;
mod solvers;
mod split_products;
mod streams;
mod support;
mod sweeps;
mod threads;
mod verification;
mod views;
#[cfg(feature = "wgpu")]
mod wgpu;
