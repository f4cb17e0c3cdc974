//! A randomised SVD, as Halko, Martinsson and Tropp (2011) describe it.

use anyaccel::kernel::RealFloat;
use anyaccel::{Field, Result, TensorRef, linalg};

pub const COMPONENTS: usize = 5;
/// Further directions, and passes over the data, that keep the lesser components out of the leading ones.
const OVERSAMPLING: usize = 20;
const PASSES: usize = 8;

/// The norm of the centred samples, and their SVD within a small basis that holds the leading columns' span.
pub fn principal<T: Field<Part = T> + RealFloat>(
    samples: &TensorRef<T>,
) -> Result<(T, linalg::Svd<T>)> {
    let a = samples.sub(&samples.mean_axes([0])?.cast()?)?;
    let orthonormal = |columns: &TensorRef<T>| linalg::qr(columns).map(|qr| qr.into_parts().0);
    let width = (COMPONENTS + OVERSAMPLING).min(a.shape()[0]).min(a.shape()[1]);
    let mut basis = orthonormal(&a.matmul(&*a.device().normal([a.shape()[1], width], 0)?)?)?;
    for _ in 0..PASSES {
        let across = orthonormal(&a.t().matmul(&basis)?)?;
        basis = orthonormal(&a.matmul(&across)?)?;
    }
    Ok((a.norm()?.item()?, linalg::svd(&*basis.t().matmul(&a)?)?))
}
