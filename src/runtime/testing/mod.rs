//! For your own tests: run a computation on every device, and compare the results.
//!
//! ```
//! use anyaccel::{ndarray::array, testing};
//!
//! let a = array![[1.0f32, 2.0], [3.0, 4.0]];
//! let covered = testing::compare(|device| {
//!     let x = device.upload(&a)?;
//!     x.matmul(&x)?.exp()?.download()
//! })?;
//! println!("the results agree on {covered:?}");
//! # Ok::<(), anyaccel::Error>(())
//! ```

mod self_test;

pub use self_test::{Check, self_test};

use crate::device::lend;
use crate::device::verification::{self, Values};
use crate::{Device, Element, Result, Runtime};
use ndarray::{Array, Dimension};

/// The CPU, then each GPU that the [default runtime](Runtime::global) selects. Where there is none, a
/// [simulated](crate::sim) one stands in, unless `ACCEL=cpu`.
///
/// # Errors
///
/// Those of [`Runtime::device`], so `ACCEL=cuda` makes a test fail that would have seen no GPU.
pub fn devices() -> Result<Vec<Device>> {
    let runtime = Runtime::global()?;
    let mut others = runtime.devices().to_vec();
    if runtime.device()?.is_cpu() {
        others = Runtime::builder().select("sim:1").build()?.devices().to_vec();
    }
    others.retain(|device| !device.is_cpu());
    Ok([vec![runtime.cpu().clone()], others].concat())
}

/// [`Comparison::run`] with the defaults.
pub fn compare<T: Element, D: Dimension>(
    computation: impl FnMut(&Device) -> Result<Array<T, D>>,
) -> Result<Vec<Device>> {
    Comparison::new().run(computation)
}

/// Where a computation is run, and how far its results may differ.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Comparison {
    devices: Option<Vec<Device>>,
    tolerance: Option<f64>,
}

impl Comparison {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// These devices, in place of all the [`devices`]. The others are held to the first one's result.
    pub fn devices(self, devices: impl IntoIterator<Item = Device>) -> Self {
        Self { devices: Some(devices.into_iter().collect()), ..self }
    }

    /// How far an element may be off, as a share of the greatest one's size: by default the square root
    /// of the type's ε. Integers and `bool`s must be equal, and NaN must meet NaN.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Calls `computation` with each device, and returns the devices.
    ///
    /// # Errors
    ///
    /// The computation's, or [`VerificationFailed`](crate::ErrorKind::VerificationFailed), which names the
    /// device, the element and both values.
    pub fn run<T: Element, D: Dimension>(
        self,
        mut computation: impl FnMut(&Device) -> Result<Array<T, D>>,
    ) -> Result<Vec<Device>> {
        if self.tolerance.is_some_and(|tolerance| !(0.0..f64::INFINITY).contains(&tolerance)) {
            anyaccel_core::bail!(
                InvalidArgument,
                "a tolerance is finite and not negative, unlike {:?}",
                self.tolerance
            );
        }
        let devices = self.devices.map_or_else(devices, Ok)?;
        let mut first = None;
        for device in &devices {
            let result =
                computation(device).map_err(|error| error.context(format_args!("on {device}")))?;
            let Some(expected) = &first else {
                first = Some(result);
                continue;
            };
            // SAFETY: both arrays outlive the comparison, which only reads them.
            let [result, expected] =
                [lend(&result)?, lend(expected)?].map(|array| unsafe { Values::lent(array) });
            verification::close_elements(&result, &expected, self.tolerance)
                .map_err(|error| error.context(format_args!("{device} against {}", devices[0])))?;
        }
        Ok(devices)
    }
}
