//! Reads `.npy` files.

use crate::Outcome;
use anyaccel::ndarray::ArrayD;
use ndarray_npy::npy::header::Header;
use ndarray_npy::{ReadNpyError, ReadNpyExt};

/// Reads an array of any real type, byte order and memory order, as `f64`.
pub fn read_npy(npy: &[u8]) -> Outcome<ArrayD<f64>> {
    let mut body = npy;
    let header = Header::from_reader(&mut body)
        .map_err(|error| format!("not a .npy file as numpy.save writes it: {error}"))?;
    let shape = &header.shape;
    // The reader would allocate whatever the header claims.
    match shape.iter().try_fold(1usize, |count, &len| count.checked_mul(len)) {
        Some(0) => return Err(format!("shape {shape:?} has no elements").into()),
        Some(count) if count <= body.len() => {}
        _ => {
            return Err(format!(
                "the file is cut off: {} bytes cannot hold shape {shape:?}",
                body.len()
            )
            .into());
        }
    }
    macro_rules! first_that_fits {
        ($($type:ty => $widen:expr),*) => {$(
            match ArrayD::<$type>::read_npy(npy) {
                Err(ReadNpyError::WrongDescriptor(_)) => {}
                outcome => return finite(outcome?.mapv($widen)),
            }
        )*};
    }
    first_that_fits!(
        f64 => f64::from, f32 => f64::from, bool => f64::from, u8 => f64::from, i8 => f64::from,
        u16 => f64::from, i16 => f64::from, u32 => f64::from, i32 => f64::from,
        u64 => |x| x as f64, i64 => |x| x as f64
    );
    Err(format!(
        "cannot read elements of type {}: save them with .astype(float)",
        header.type_descriptor
    )
    .into())
}

fn finite(array: ArrayD<f64>) -> Outcome<ArrayD<f64>> {
    if let Some((index, value)) = array.indexed_iter().find(|(_, value)| !value.is_finite()) {
        let index = anyaccel::ndarray::Dimension::slice(&index);
        return Err(format!("element {index:?} is {value}: fill the gaps in first").into());
    }
    Ok(array)
}
