//! `.npz` files, which are ZIP archives of `.npy` files.

use super::encode::{self, Draft};
use super::{decode, invalid};
use crate::{Element, Result};
use anyaccel_core::{bail, error};
use ndarray::{ArrayD, ArrayRef, Dimension};
use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

const EXTENSION: &str = ".npy";

/// The named arrays that `numpy.savez` or `numpy.savez_compressed` has written.
pub struct NpzReader {
    archive: ZipArchive<BufReader<File>>,
    path: PathBuf,
}

impl NpzReader {
    /// Opens a file, and reads only its list of names.
    ///
    /// # Errors
    ///
    /// [`InvalidFile`](crate::ErrorKind::InvalidFile), which names the file and what is wrong.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_path(path.as_ref()).map_err(|error| error.context(path.as_ref().display()))
    }

    fn open_path(path: &Path) -> Result<Self> {
        let archive = ZipArchive::new(BufReader::new(File::open(path).map_err(invalid)?));
        let refuse =
            |cause| error!(InvalidFile, "not a whole .npz file as numpy.savez writes it: {cause}");
        Ok(Self { archive: archive.map_err(refuse)?, path: path.into() })
    }

    /// The arrays' names, in the file's order.
    pub fn names(&self) -> Vec<String> {
        let names = self.archive.file_names().flatten();
        names.filter_map(|name| Some(name.strip_suffix(EXTENSION)?.to_owned())).collect()
    }

    /// One of the arrays, converted as by [`read`](super::read).
    ///
    /// # Errors
    ///
    /// The same as that, also if there is no such name.
    pub fn read<T: Element>(&mut self, name: &str) -> Result<ArrayD<T>> {
        let mut array = ArrayD::from_shape_vec(vec![0], Vec::new()).map_err(invalid)?;
        let outcome =
            self.with_entry(name, &mut |entry| decode::array(entry).map(|own| array = own));
        outcome
            .map(|()| array)
            .map_err(|error| error.context(format_args!("{}: {name:?}", self.path.display())))
    }

    fn with_entry(
        &mut self,
        name: &str,
        read: &mut dyn FnMut(&mut dyn Read) -> Result<()>,
    ) -> Result<()> {
        let Some(index) = self.archive.index_for_name(&format!("{name}{EXTENSION}")) else {
            bail!(InvalidFile, "there is no such array, only {:?}", self.names())
        };
        let mut entry = self.archive.by_index(index).map_err(invalid)?;
        read(&mut entry)?;
        // The checksum is compared when the end is reached.
        match entry.read(&mut [0]).map_err(invalid)? {
            0 => Ok(()),
            _ => bail!(InvalidFile, "it has more bytes than its shape needs"),
        }
    }
}

/// Writes named arrays as `numpy.savez` does. An existing file is replaced only by [`finish`](Self::finish).
#[must_use = "nothing is saved until `finish` is called"]
pub struct NpzWriter {
    archive: ZipWriter<BufWriter<File>>,
    method: CompressionMethod,
    /// Whether an array was written only in part.
    is_broken: bool,
    draft: Draft,
    path: PathBuf,
}

impl NpzWriter {
    /// Starts a file.
    ///
    /// # Errors
    ///
    /// This and the other methods give [`InvalidFile`](crate::ErrorKind::InvalidFile) if it cannot be written.
    #[doc(alias = "savez")]
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (draft, file) = Draft::create(path).map_err(|error| error.context(path.display()))?;
        let archive = ZipWriter::new(BufWriter::new(file));
        Ok(Self {
            archive,
            method: CompressionMethod::Stored,
            is_broken: false,
            draft,
            path: path.into(),
        })
    }

    /// Compresses the arrays that follow.
    #[doc(alias = "savez_compressed")]
    pub fn compressed(self) -> Self {
        Self { method: CompressionMethod::Deflated, ..self }
    }

    /// Adds an array, as [`write`](super::write) would write it, under a name that the file does not have yet.
    pub fn add<T: Element, D: Dimension>(
        &mut self,
        name: &str,
        array: &ArrayRef<T, D>,
    ) -> Result<()> {
        let outcome = encode::descriptor(T::DTYPE).and_then(|_| {
            self.with_entry(name, &mut |entry| encode::array(entry, array.view().into_dyn()))
        });
        outcome.map_err(|error| error.context(format_args!("{}: {name:?}", self.path.display())))
    }

    fn with_entry(
        &mut self,
        name: &str,
        write: &mut dyn FnMut(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let options = SimpleFileOptions::default().compression_method(self.method).large_file(true);
        self.archive.start_file(format!("{name}{EXTENSION}"), options).map_err(invalid)?;
        write(&mut self.archive).inspect_err(|_| self.is_broken = true)
    }

    /// Ends the file, and puts it in place.
    pub fn finish(self) -> Result<()> {
        let Self { archive, is_broken, draft, path, .. } = self;
        let finish = || {
            if is_broken {
                bail!(InvalidFile, "an array could not be written, so the file is left as it was");
            }
            archive.finish().map_err(invalid)?.flush().map_err(invalid)?;
            draft.publish()
        };
        finish().map_err(|error| error.context(path.display()))
    }
}
