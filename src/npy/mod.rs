//! Reads and writes NumPy's `.npy` and `.npz` files.
//!
#![doc = include_str!("../../docs/npy.md")]

mod archive;
mod decode;
mod encode;
pub(crate) mod parts;

pub use archive::{NpzReader, NpzWriter};

use crate::{Element, Error, Result};
use anyaccel_core::error;
use ndarray::{ArrayD, ArrayRef, Dimension};
use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;

/// Reads the `.npy` file at a path, and converts its elements to `T` if that loses no more than rounding does.
///
/// # Errors
///
/// [`InvalidFile`](crate::ErrorKind::InvalidFile), which names the file and what is wrong.
#[doc(alias = "load")]
pub fn read<T: Element>(path: impl AsRef<Path>) -> Result<ArrayD<T>> {
    let path = path.as_ref();
    let file = File::open(path).map_err(invalid);
    file.and_then(|file| parse(BufReader::new(file))).map_err(|error| error.context(path.display()))
}

/// [`read`] from anything else, such as bytes.
pub fn parse<T: Element>(mut source: impl Read) -> Result<ArrayD<T>> {
    decode::array(&mut source)
}

/// Writes an array with any strides as a `.npy` file. An existing file is replaced only once the new one is whole.
///
/// # Errors
///
/// [`InvalidFile`](crate::ErrorKind::InvalidFile) if it cannot be written, and
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for `bf16`, which NumPy lacks.
#[doc(alias = "save")]
pub fn write<T: Element, D: Dimension>(
    path: impl AsRef<Path>,
    array: &ArrayRef<T, D>,
) -> Result<()> {
    let path = path.as_ref();
    let attempt = || {
        let (draft, file) = encode::Draft::create(path)?;
        let mut file = BufWriter::new(file);
        encode::array(&mut file, array.view().into_dyn())?;
        file.flush().map_err(invalid)?;
        drop(file);
        draft.publish()
    };
    attempt().map_err(|error| error.context(path.display()))
}

fn invalid(cause: impl Display) -> Error {
    error!(InvalidFile, "{cause}")
}
