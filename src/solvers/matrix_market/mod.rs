//! Reads Matrix Market files.
//!
#![doc = include_str!("../../../docs/matrix-market.md")]

mod header;
mod lines;

use crate::device::new_array;
use crate::sparse::{Assembly, CsrMatrix};
use crate::{Device, Field, Result};
use anyaccel_core::{bail, error};
use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;
use header::{Header, Numbers, Symmetry};
use lines::{Line, Lines};
use ndarray::Array2;
use num_complex::Complex64;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

/// No text starts with it.
const GZIP_FIRST_BYTE: u8 = 0x1f;

/// What a Matrix Market file holds.
#[derive(Clone)]
pub struct MatrixMarket {
    header: Header,
    /// As they are stored, but counted from 0.
    stored: Vec<([u32; 2], Complex64)>,
}

/// Reads the file at a path, which gzip may have compressed.
///
/// # Errors
///
/// [`InvalidFile`](crate::ErrorKind::InvalidFile), which names the file, the line and what is wrong.
pub fn read(path: impl AsRef<Path>) -> Result<MatrixMarket> {
    let path = path.as_ref();
    let file = std::fs::File::open(path).map_err(|cause| error!(InvalidFile, "{cause}"));
    file.and_then(|file| parse(BufReader::new(file))).map_err(|error| error.context(path.display()))
}

/// [`read`] from anything else, such as bytes or another decompressor.
pub fn parse(mut source: impl BufRead) -> Result<MatrixMarket> {
    decode(&mut source)
}

fn decode(source: &mut dyn BufRead) -> Result<MatrixMarket> {
    let start = source.fill_buf().map_err(|cause| error!(InvalidFile, "{cause}"))?;
    let bytes: Box<dyn Read> = match start.first() {
        Some(&GZIP_FIRST_BYTE) => Box::new(MultiGzDecoder::new(source)),
        _ => Box::new(source),
    };
    MatrixMarket::parse(&mut Lines::new(&mut BufReader::new(DecodeReaderBytes::new(bytes))))
}

impl MatrixMarket {
    fn parse(lines: &mut Lines<'_>) -> Result<Self> {
        let header = Header::parse(lines)?;
        let (mut stored, mut places) = (Vec::new(), header.array_places());
        // Whether there has been an entry above the diagonal, and one below it.
        let mut sides = [false; 2];
        while let Some(mut line) = lines.next_data()? {
            if stored.len() == header.entries {
                return Err(line.error(format_args!(
                    "this is more than the {} entries that the header gives",
                    header.entries
                )));
            }
            let [row, column] = match places.as_mut().and_then(Iterator::next) {
                Some(place) => place,
                None => {
                    [line.index("row", header.shape[0])?, line.index("column", header.shape[1])?]
                }
            };
            let value = value(&mut line, header.numbers)?;
            sides = [sides[0] || row < column, sides[1] || row > column];
            if header.symmetry != Symmetry::General && sides == [true; 2] {
                return Err(line.error(
                    "the header says that one triangle is stored, but there are entries in both",
                ));
            }
            if header.symmetry == Symmetry::Skew && row == column && value != Complex64::ZERO {
                return Err(line.error("a skew-symmetric matrix has zeros on its diagonal"));
            }
            // The header's count is never trusted with an allocation.
            stored.try_reserve(1).map_err(|_| {
                error!(OutOfMemory, "there is no memory for {} entries", header.entries)
            })?;
            stored.push(([row as u32, column as u32], value));
        }
        if stored.len() < header.entries {
            return Err(lines.error(format_args!(
                "the file ends after {} of its {} entries",
                stored.len(),
                header.entries
            )));
        }
        Ok(Self { header, stored })
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.header.shape
    }

    /// Whether the values are complex.
    pub fn is_complex(&self) -> bool {
        self.header.numbers == Numbers::Complex
    }

    /// Whether the header says that it is Hermitian, or real and symmetric.
    pub fn is_hermitian(&self) -> bool {
        match self.header.symmetry {
            Symmetry::Symmetric => !self.is_complex(),
            symmetry => symmetry == Symmetry::Hermitian,
        }
    }

    /// The number of entries in the file, before any are mirrored.
    pub fn stored_entries(&self) -> usize {
        self.stored.len()
    }

    /// The whole matrix, on a device. Zeros stay as entries, except those of an `array` file.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `T` is real and the file is complex, or
    /// a value is too large for `T`.
    pub fn to_sparse<T: Field>(&self, device: &Device) -> Result<CsrMatrix<T>> {
        let is_kept = |entry: &Result<(usize, usize, T)>| {
            !(self.header.is_array && entry.as_ref().is_ok_and(|entry| entry.2 == T::ZERO))
        };
        Assembly::new(self.shape(), self.entries()?.filter(is_kept))?.upload(device)
    }

    /// The whole matrix, dense and on the host. It fails as [`to_sparse`](Self::to_sparse) does.
    pub fn to_array<T: Field>(&self) -> Result<Array2<T>> {
        let (entries, mut array): (_, Array2<T>) =
            (self.entries::<T>()?, new_array(&self.shape())?);
        for entry in entries {
            let (row, column, value) = entry?;
            array[[row, column]] += value;
        }
        Ok(array)
    }

    /// The stored entries and their mirror images.
    fn entries<T: Field>(&self) -> Result<impl Iterator<Item = Result<(usize, usize, T)>> + Clone> {
        if self.is_complex() && !T::DTYPE.is_complex() {
            bail!(
                InvalidArgument,
                "the file's values are complex, and {} would lose their imaginary parts",
                T::DTYPE
            );
        }
        let all = self.stored.iter().flat_map(|&([row, column], value)| {
            let mirrored = self.header.symmetry.mirror(value).filter(|_| row != column);
            [Some((row, column, value)), mirrored.map(|value| (column, row, value))]
        });
        Ok(all.flatten().map(|(row, column, value)| match T::narrow(value) {
            narrowed if value.is_finite() && !narrowed.is_finite() => {
                bail!(
                    InvalidArgument,
                    "the value in row {}, column {} of the file is too large for {}",
                    row + 1,
                    column + 1,
                    T::DTYPE
                )
            }
            narrowed => Ok((row as usize, column as usize, narrowed)),
        }))
    }
}

/// The rest of an entry's line.
fn value(line: &mut Line<'_>, numbers: Numbers) -> Result<Complex64> {
    let value = match numbers {
        Numbers::Pattern => Complex64::ONE,
        Numbers::Real => line.number("value")?.into(),
        Numbers::Complex => {
            Complex64::new(line.number("real part")?, line.number("imaginary part")?)
        }
    };
    line.end().map(|()| value)
}

impl std::fmt::Debug for MatrixMarket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "MatrixMarket{:?} with {} stored entries", self.shape(), self.stored.len())
    }
}
