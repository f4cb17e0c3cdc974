//! Products and transforms so small that describing them in general would take longer than doing them.

use super::cost::TINY_PRODUCT;
use crate::ops::fft::Transform;
use crate::{Element, Family, Float, Runtime};
use anyaccel_core::Address;
use anyaccel_core::ops::FftKind;
use anyaccel_cpu::{CpuBackend, Matrix};
use ndarray::{Array, ArrayRef, Dimension};

/// A longer signal takes far longer than describing it does.
const LONGEST_SIGNAL: usize = 2048;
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

/// A new row-major array, if `fill` says that it has written all of it. `shape` is small, and has as many axes as `D`.
#[inline(always)]
fn written<T, D: Dimension, const N: usize>(
    shape: [usize; N],
    fill: impl FnOnce(Address) -> bool,
) -> Option<Array<T, D>> {
    let (len, mut dimension) = (shape.iter().product(), D::zeros(N));
    let mut elements = Vec::with_capacity(len);
    dimension.slice_mut().copy_from_slice(&shape);
    // SAFETY: `fill` has written the elements, whose number is the shape's.
    fill(Address::new(elements.as_mut_ptr())).then(|| unsafe {
        elements.set_len(len);
        Array::from_shape_vec_unchecked(dimension, elements)
    })
}

/// Each does its work if that is small, fits and belongs on the CPU. All else, errors included, is left to the general
/// path.
impl Runtime {
    #[inline(always)]
    pub(super) fn small_product<T: Float, A: Dimension, B: Dimension, C: Dimension>(
        &self,
        a: &ArrayRef<T, A>,
        b: &ArrayRef<T, B>,
    ) -> Option<Array<T, C>> {
        let (a, b) = matrix(a).zip(matrix(b)).filter(|(a, b)| self.takes_product::<T>(a, b))?;
        written([a.rows, b.columns], |address| {
            let c = Matrix {
                address,
                rows: a.rows,
                columns: b.columns,
                row_stride: b.columns as isize,
                column_stride: 1,
            };
            // SAFETY: the factors are borrowed, and the output is new and has the product's shape.
            unsafe { self.multiply_here::<T>([c, a, b]) }
        })
    }

    #[inline(always)]
    pub(super) fn small_product_into<T: Float, A: Dimension, B: Dimension, C: Dimension>(
        &self,
        a: &ArrayRef<T, A>,
        b: &ArrayRef<T, B>,
        c: &mut ArrayRef<T, C>,
    ) -> bool {
        let (Some(a), Some(b), Some(mut output)) = (matrix(a), matrix(b), matrix(c)) else {
            return false;
        };
        output.address = Address::new(c.as_mut_ptr());
        (a.rows, b.columns) == (output.rows, output.columns)
            && self.takes_product::<T>(&a, &b)
            // SAFETY: all three are borrowed, the output mutably, and their shapes fit.
            && unsafe { self.multiply_here::<T>([output, a, b]) }
    }

    #[inline(always)]
    fn takes_product<T: Float>(&self, a: &Matrix, b: &Matrix) -> bool {
        let flops = a.rows * a.columns * b.columns * if T::DTYPE.is_complex() { 8 } else { 2 };
        // Half precision has no loop of its own.
        size_of::<T>() > 2
            && a.columns == b.rows
            && flops < TINY_PRODUCT as usize
            && self.keeps_tiny_work_on_the_cpu()
    }

    /// # Safety
    ///
    /// As for [`CpuBackend::multiply_serially`].
    #[inline(always)]
    unsafe fn multiply_here<T: Float>(&self, matrices: [Matrix; 3]) -> bool {
        // SAFETY: the caller vouches for the matrices.
        let is_done = unsafe { CpuBackend::multiply_serially(T::DTYPE, &matrices) };
        is_done.then(|| self.note_tiny_work(Family::Product)).is_some()
    }

    /// `len` is the length of a real inverse's result.
    #[inline(always)]
    pub(super) fn small_transform<I: Element, O: Element, D: Dimension>(
        &self,
        transform: Transform<'_>,
        input: &ArrayRef<I, D>,
        len: usize,
    ) -> Option<Array<O, D>> {
        let output_len = match (transform.0, signal_len(input)?) {
            (FftKind::RealForward, samples) => samples / 2 + 1,
            (FftKind::RealInverse, _) => len.min(LONGEST_SIGNAL + 1),
            (_, points) => points,
        };
        // SAFETY: the input is borrowed and packed, and the output is new and has this length.
        written([output_len], |output| unsafe {
            self.transform_here::<O>(
                transform,
                [(Address::new(input.as_ptr()), input.len()), (output, output_len)],
            )
        })
    }

    #[inline(always)]
    pub(super) fn small_transform_into<I: Element, O: Element, D: Dimension>(
        &self,
        transform: Transform<'_>,
        input: &ArrayRef<I, D>,
        output: &mut ArrayRef<O, D>,
    ) -> bool {
        signal_len(input).zip(signal_len(output)).is_some_and(|(from, to)| {
            let rows =
                [(Address::new(input.as_ptr()), from), (Address::new(output.as_mut_ptr()), to)];
            // SAFETY: both are borrowed, the output mutably, and are packed.
            unsafe { self.transform_here::<O>(transform, rows) }
        })
    }

    /// # Safety
    ///
    /// The input and the output are packed rows of these lengths and of the transform's types, and are apart.
    #[inline(always)]
    unsafe fn transform_here<O: Element>(
        &self,
        Transform(kind, options): Transform<'_>,
        [(input, from), (output, to)]: [(Address, usize); 2],
    ) -> bool {
        let (len, fits) = match kind {
            FftKind::RealForward => (from, to == from / 2 + 1),
            FftKind::RealInverse => (to, from == to / 2 + 1),
            _ => (from, from == to),
        };
        let is_small =
            fits && (2..=LONGEST_SIGNAL).contains(&len) && self.keeps_tiny_work_on_the_cpu();
        let is_done =
            options.scale_of_vector(kind, len).filter(|_| is_small).is_some_and(|scale| {
                // SAFETY: the caller vouches for the rows, whose lengths fit the transform.
                unsafe {
                    self.cpu().host().transform_serially(
                        (O::DTYPE.real(), kind, len),
                        [input, output],
                        scale,
                    )
                }
            });
        is_done.then(|| self.note_tiny_work(Family::Fft)).is_some()
    }
}

#[inline(always)]
fn signal_len<T, D: Dimension>(array: &ArrayRef<T, D>) -> Option<usize> {
    match (array.shape(), array.strides()) {
        (&[len @ 2..=LONGEST_SIGNAL], [1]) => Some(len),
        _ => None,
    }
}
