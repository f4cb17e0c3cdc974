//! Lets Python call a `#[kernel]` on any array that speaks DLPack, where that array is and with no copy.
//!
//! ```python
//! kernels.leak(x, 0.1)                                  # in place
//! y = torch.from_dlpack(kernels.softplus(x))            # or numpy's or cupy's
//! ```

mod capsules;

use anyaccel::dlpack::Export;
use anyaccel::kernel;
use capsules::{Array, import, raised};
use pyo3::prelude::*;

#[kernel]
fn scale_negatives(x: &mut f32, slope: f32) {
    if *x < 0.0 {
        *x *= slope;
    }
}

#[kernel]
fn smooth_ramp(x: &f32) -> f32 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// Multiplies the negative elements of a float32 array by `slope`, in place.
#[pyfunction]
fn leak(x: &Bound<'_, PyAny>, slope: f32) -> PyResult<()> {
    let mut x = import::<f32>(x)?;
    x.view_mut().and_then(|mut own| scale_negatives::launch(&mut own, slope)).map_err(raised)?;
    x.wait().map_err(raised)
}

/// log(1 + exp(x)) of a float32 array, on its device. Any library's `from_dlpack` takes the result.
#[pyfunction]
fn softplus(x: &Bound<'_, PyAny>) -> PyResult<Array> {
    smooth_ramp::launch(&*import::<f32>(x)?).and_then(Export::new).map(Array).map_err(raised)
}

#[pymodule]
mod kernels {
    #[pymodule_export]
    use super::{Array, leak, softplus};
}
