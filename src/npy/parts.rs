//! Reads and writes a range of one axis, so that several processes can share a file.

use super::decode::{self, element_size};
use super::encode::{self, Draft};
use super::invalid;
use crate::{DType, Element, Result};
use anyaccel_core::{bail, error};
use ndarray::ArrayD;
use ndarray_npy::npy::header::Header;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

/// A file that is read or written as if it held only some runs of bytes, which are evenly spaced.
struct Runs<F> {
    file: F,
    run: u64,
    gap: u64,
    /// What remains of the current run.
    left: u64,
}

impl<F: Seek> Runs<F> {
    /// `file` is at the first element of a row-major array whose size can be counted.
    fn new(
        mut file: F,
        shape: &[usize],
        (axis, range): (usize, Range<usize>),
        size: usize,
    ) -> Result<Self> {
        let step = shape[axis + 1..].iter().fold(size as u64, |step, &len| step * len as u64);
        file.seek(SeekFrom::Current((range.start as u64 * step) as i64)).map_err(invalid)?;
        let run = range.len() as u64 * step;
        Ok(Self { file, run, gap: shape[axis] as u64 * step - run, left: run })
    }

    fn advance(
        &mut self,
        wanted: usize,
        transfer: impl FnOnce(&mut F, usize) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if self.left == 0 {
            self.file.seek_relative(self.gap as i64)?;
            self.left = self.run;
        }
        let done = transfer(&mut self.file, self.left.min(wanted as u64) as usize)?;
        self.left -= done as u64;
        Ok(done)
    }
}

impl<F: Read + Seek> Read for Runs<F> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.advance(bytes.len(), |file, len| file.read(&mut bytes[..len]))
    }
}

impl<F: Write + Seek> Write for Runs<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.advance(bytes.len(), |file, len| file.write(&bytes[..len]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// The bytes of an array's elements, if a file can hold them whatever its axes' order.
fn data_bytes(shape: &[usize], size: usize) -> Option<u64> {
    let bound = shape
        .iter()
        .try_fold(size as i64, |bytes, &len| bytes.checked_mul(i64::try_from(len.max(1)).ok()?))?;
    Some(if shape.contains(&0) { 0 } else { bound as u64 })
}

/// A file whose header has been read.
pub struct PartReader {
    file: BufReader<File>,
    header: Header,
}

impl PartReader {
    /// Fails if the file is cut off, whichever part is wanted.
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = BufReader::new(File::open(path).map_err(invalid)?);
        let header = decode::header(&mut file)?;
        let (shape, size) = (&header.shape, element_size(&header)?);
        let start = file.stream_position().map_err(invalid)?;
        let stored = file.get_ref().metadata().map_err(invalid)?.len().saturating_sub(start);
        if data_bytes(shape, size).is_none_or(|needed| stored < needed) {
            let count = stored / size as u64;
            bail!(InvalidFile, "the file is cut off: it has {count} elements for shape {shape:?}");
        }
        Ok(Self { file, header })
    }

    /// The whole array's shape.
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// The axis and the range are within the shape.
    pub fn read<T: Element>(mut self, axis: usize, range: Range<usize>) -> Result<ArrayD<T>> {
        let (mut stored, mut stored_axis) = (self.header.shape.clone(), axis);
        if self.header.layout.is_fortran() {
            stored.reverse();
            stored_axis = stored.len() - 1 - axis;
        }
        self.header.shape[axis] = range.len();
        let size = element_size(&self.header)?;
        decode::body(&mut Runs::new(self.file, &stored, (stored_axis, range), size)?, self.header)
    }
}

/// A draft that has its header and its full length, for [`write_part`] to fill.
pub struct SharedDraft(Draft);

impl SharedDraft {
    /// Nothing changes at `path` until [`publish`](Self::publish).
    pub fn create(path: &Path, dtype: DType, shape: &[usize]) -> Result<Self> {
        let Some(bytes) = data_bytes(shape, dtype.size()) else {
            bail!(InvalidFile, "no file can hold shape {shape:?}")
        };
        if path.metadata().is_ok_and(|old| !old.is_file()) {
            bail!(InvalidFile, "only a plain file can be written in parts");
        }
        let (draft, mut file) = Draft::create(path)?;
        encode::header(&mut file, dtype, shape)?;
        let start = file.stream_position().map_err(invalid)?;
        file.set_len(start + bytes).and_then(|()| file.sync_data()).map_err(invalid)?;
        Ok(Self(draft))
    }

    /// What tells it from other drafts beside the same file.
    pub fn id(&self) -> [u64; 2] {
        self.0.id
    }

    /// Puts the draft in its place.
    pub fn publish(self) -> Result<()> {
        self.0.publish()
    }
}

/// Writes the elements that lie from `start` along an axis of a [`SharedDraft`].
pub fn write_part<T: Element>(
    path: &Path,
    id: [u64; 2],
    (axis, start): (usize, usize),
    part: &ArrayD<T>,
) -> Result<()> {
    let draft = encode::draft_of(&encode::target_of(path), id);
    let mut file = File::options().read(true).write(true).open(draft).map_err(|cause| {
        error!(InvalidFile, "its folder must be one that all the processes share: {cause}")
    })?;
    let (shape, range) = (decode::header(&mut file)?.shape, start..start + part.shape()[axis]);
    let mut runs = BufWriter::new(Runs::new(&file, &shape, (axis, range), size_of::<T>())?);
    encode::elements(&mut runs, part.view())?;
    // On a network's file system, another machine sees the part only after this.
    runs.flush().and_then(|()| file.sync_data()).map_err(invalid)
}
