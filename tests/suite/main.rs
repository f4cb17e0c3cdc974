//! The equivalence suite and the tests of loading and process life, in one binary to keep builds
//! quick. `docs/testing.md` says how to run it on other devices.

mod errors;
mod fft;
mod huge;
#[cfg(all(target_os = "linux", feature = "cuda"))]
mod loading;
#[cfg(all(target_os = "linux", feature = "cuda"))]
mod process_life;
mod products;
mod settings;
mod small_calls;
mod support;
mod views;
