//! Products so small that describing them in general would take longer than doing them.

use super::cost::TINY_PRODUCT;
use crate::{Family, Float, Runtime};
use anyaccel_core::Address;
use anyaccel_cpu::{CpuBackend, Matrix};
use ndarray::{ArrayRef, Dimension};

/// No longer side can be part of a tiny product's cube, and nothing overflows below it.
const LONGEST_SIDE: usize = 128;

#[inline(always)]
fn matrix<T, D: Dimension>(array: &ArrayRef<T, D>) -> Option<Matrix> {
    let (&[rows @ 1..=LONGEST_SIDE, columns @ 2..=LONGEST_SIDE], &[row_stride, column_stride]) =
        (array.shape(), array.strides())
    else {
        return None;
    };
    Some(Matrix { address: Address::new(array.as_ptr()), rows, columns, row_stride, column_stride })
}

impl Runtime {
    /// Does `c = a · b` and returns true, if those are small matrices that fit and belong on the CPU.
    /// All else, errors included, is left to the general path.
    #[inline(always)]
    pub(super) fn multiply_small<T: Float, A: Dimension, B: Dimension, C: Dimension>(
        &self,
        a: &ArrayRef<T, A>,
        b: &ArrayRef<T, B>,
        c: &mut ArrayRef<T, C>,
    ) -> bool {
        let (Some(a), Some(b), Some(mut output)) = (matrix(a), matrix(b), matrix(c)) else {
            return false;
        };
        output.address = Address::new(c.as_mut_ptr());
        let flops = a.rows * a.columns * b.columns * if T::DTYPE.is_complex() { 8 } else { 2 };
        let fits = (a.rows, a.columns, b.columns) == (output.rows, b.rows, output.columns);
        // SAFETY: all three are borrowed, the output mutably, and their shapes fit.
        let done = fits
            && flops < TINY_PRODUCT as usize
            && self.keeps_tiny_work_on_the_cpu()
            && unsafe { CpuBackend::multiply_serially(T::DTYPE, &[output, a, b]) };
        if done {
            self.note_tiny_work(Family::Product);
        }
        done
    }
}
