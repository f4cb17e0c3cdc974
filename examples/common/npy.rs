//! Checks what the examples read from `.npy` files.

use crate::Outcome;
use anyaccel::ndarray::{ArrayD, Dimension};

/// The array of any real type that a file holds, unless it is empty or has gaps.
pub fn read_npy(npy: &[u8]) -> Outcome<ArrayD<f64>> {
    let array = anyaccel::npy::parse::<f64>(npy)?;
    if array.is_empty() {
        return Err(format!("shape {:?} has no elements", array.shape()).into());
    }
    if let Some((index, value)) = array.indexed_iter().find(|(_, value)| !value.is_finite()) {
        return Err(
            format!("element {:?} is {value}: fill the gaps in first", index.slice()).into()
        );
    }
    Ok(array)
}
