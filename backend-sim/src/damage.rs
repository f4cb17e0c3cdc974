//! What silent faults do to data, and what damaged data does to a device.

use anyaccel_core::Result;
use anyaccel_core::ops::Csr;
use anyaccel_core::ops::Family;
use anyaccel_core::{Address, Operand, bail};

/// # Safety
///
/// Both ranges are valid, and nothing else uses `to`.
pub(super) unsafe fn copy(from: Address, to: Address, bytes: usize, corrupt: bool) {
    // SAFETY: the caller gives two distinct ranges of `bytes` valid bytes.
    unsafe {
        to.as_ptr::<u8>().copy_from_nonoverlapping(from.as_ptr(), bytes);
        if corrupt {
            std::slice::from_raw_parts_mut(to.as_ptr::<u8>(), bytes)
                .iter_mut()
                .for_each(|byte| *byte ^= 1);
        }
    }
}

/// Changes the first element by a great deal, but leaves a `bool` one.
///
/// # Safety
///
/// The operand is valid, and nothing else uses it.
pub(super) unsafe fn falsify(output: &Operand) {
    let (size, is_float) =
        (output.dtype().real().size(), Family::Scale.is_defined_for(output.dtype()));
    let top = if cfg!(target_endian = "little") { size - 1 } else { 0 };
    if !output.layout().is_empty() {
        // SAFETY: both bytes lie within the first element.
        unsafe {
            let first = output.address().as_ptr::<u8>();
            if is_float { *first.add(top) ^= 0x40 } else { *first.add(size - 1 - top) ^= 1 }
        }
    }
}

/// Fails as a GPU would, where a fault has changed a matrix's indices.
///
/// # Safety
///
/// Its arrays are valid.
pub(super) unsafe fn check_indices(matrix: &Csr) -> Result<()> {
    // SAFETY: the caller vouches for the arrays, which are packed.
    let [offsets, columns] = [matrix.offsets(), matrix.columns()].map(|array| unsafe {
        std::slice::from_raw_parts(array.address().as_ptr::<u32>(), array.layout().len())
    });
    let are_sound = offsets.is_sorted()
        && offsets.last() == Some(&(columns.len() as u32))
        && columns.iter().all(|&column| (column as usize) < matrix.shape()[1]);
    if !are_sound {
        bail!(DeviceLost, "a sparse matrix's indices led to an illegal address");
    }
    Ok(())
}
