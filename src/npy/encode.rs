//! Writes one array, and replaces files safely.

use super::invalid;
use crate::{DType, Element, Result};
use anyaccel_core::bail;
use anyaccel_core::kernel::Bytes;
use ndarray::ArrayViewD;
use ndarray_npy::npy::header::{Header, Layout};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const CHUNK_BYTES: usize = 64 << 10;

pub(super) fn descriptor(dtype: DType) -> Result<String> {
    let kind = match dtype {
        DType::BF16 => bail!(InvalidArgument, "NumPy has no bf16: cast it to f32"),
        DType::Bool => 'b',
        DType::U8 | DType::U32 => 'u',
        DType::I32 | DType::I64 => 'i',
        _ if dtype.is_complex() => 'c',
        _ => 'f',
    };
    let order = if cfg!(target_endian = "big") { '>' } else { '<' };
    Ok(format!("{}{kind}{}", if dtype.size() == 1 { '|' } else { order }, dtype.size()))
}

pub(super) fn header(target: &mut dyn Write, dtype: DType, shape: &[usize]) -> Result<()> {
    let type_descriptor = py_literal::Value::String(descriptor(dtype)?);
    let header = Header { type_descriptor, layout: Layout::Standard, shape: shape.into() };
    header.write(target).map_err(invalid)
}

pub(super) fn array<T: Element>(target: &mut dyn Write, array: ArrayViewD<'_, T>) -> Result<()> {
    header(target, T::DTYPE, array.shape()).and_then(|()| elements(target, array))
}

pub(super) fn elements<T: Element>(target: &mut dyn Write, array: ArrayViewD<'_, T>) -> Result<()> {
    let mut bytes = Bytes::new();
    for element in array {
        element.write(&mut bytes);
        if bytes.len() >= CHUNK_BYTES {
            target.write_all(&bytes).map_err(invalid)?;
            bytes.clear();
        }
    }
    target.write_all(&bytes).map_err(invalid)
}

/// A file beside the one that it will replace. It is removed unless it is published.
pub(super) struct Draft {
    /// `None` for a pipe or a device, which is written directly.
    own: Option<PathBuf>,
    target: PathBuf,
    pub id: [u64; 2],
}

/// A link stays one.
pub(super) fn target_of(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

pub(super) fn draft_of(target: &Path, [process, count]: [u64; 2]) -> PathBuf {
    target.with_file_name(format!(".anyaccel-{process}-{count}"))
}

impl Draft {
    pub(super) fn create(path: &Path) -> Result<(Self, File)> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let (target, id) =
            (target_of(path), [std::process::id().into(), DRAFTS.fetch_add(1, Relaxed)]);
        let old = fs::metadata(&target).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Ok((Self { own: None, target, id }, File::create(path).map_err(invalid)?));
        }
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            bail!(InvalidFile, "the file is read-only");
        }
        let own = draft_of(&target, id);
        let file = File::create_new(&own).map_err(invalid)?;
        let draft = Self { own: Some(own), target, id };
        old.map_or(Ok(()), |old| file.set_permissions(old.permissions())).map_err(invalid)?;
        Ok((draft, file))
    }

    pub(super) fn publish(mut self) -> Result<()> {
        self.own.as_ref().map_or(Ok(()), |own| fs::rename(own, &self.target)).map_err(invalid)?;
        self.own = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = self.own.as_ref().map(fs::remove_file);
    }
}
