//! Borders round a tensor. The input is copied to the middle of the result, and each axis's borders from there. On a
//! GPU one kernel does the usual cases, which saves launches and narrow writes.

use crate::device::View;
use crate::kernel::{Input, Value};
use crate::{Element, Result, Tensor, TensorRef, kernel};
use anyaccel_core::{Dims, Layout, Region, bail};

/// What [`pad`](TensorRef::pad) fills the borders with, under NumPy's names. The examples pad `1 2 3` with two on the left.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PadMode<T> {
    /// One value: `c c 1 2 3`.
    Constant(T),
    /// The nearest element: `1 1 1 2 3`.
    Edge,
    /// A mirror on the nearest element: `3 2 1 2 3`.
    Reflect,
    /// A mirror beside the nearest element: `2 1 1 2 3`.
    Symmetric,
    /// The other end: `2 3 1 2 3`.
    Wrap,
}

/// Where an axis's borders come from: a position outside the input is multiplied by `slope`, and moved by an offset.
#[derive(Clone, Copy, Value)]
struct Border {
    width: i64,
    slope: i64,
    before: i64,
    after: i64,
}

#[kernel(helper)]
fn source(position: usize, len: usize, border: Border) -> usize {
    let own = position as i64 - border.width;
    let outside = border.slope * own + if own < 0 { border.before } else { border.after };
    (if (own as usize) < len { own } else { outside }) as usize
}

#[kernel]
fn bordered<T: Element>(
    #[index] [outer, row, column]: [usize; 3],
    x: &Input<T, 3>,
    [down, across]: [Border; 2],
    constant: T,
) -> T {
    let [_, rows, columns] = x.shape();
    let (row, column) = (source(row, rows, down), source(column, columns, across));
    if row < rows && column < columns { x[[outer, row, column]] } else { constant }
}

/// Matrices of `shape` that have those of `x` after borders of these widths. Every border is shorter than its axis.
pub(super) fn pad_matrices<T: Element>(
    x: &TensorRef<T>,
    widths: [usize; 2],
    [rows, columns]: [usize; 2],
    mode: PadMode<T>,
) -> Result<Tensor<T>> {
    let borders = [0, 1].map(|axis| {
        let len = x.shape()[axis + 1] as i64;
        let (slope, before, after) = match mode {
            PadMode::Constant(_) => (0, -1, -1),
            PadMode::Edge => (0, 0, len - 1),
            PadMode::Reflect => (-1, 0, 2 * len - 2),
            PadMode::Symmetric => (-1, -1, 2 * len - 1),
            PadMode::Wrap => (1, len, -len),
        };
        Border { width: widths[axis] as i64, slope, before, after }
    });
    let constant = if let PadMode::Constant(value) = mode { value } else { T::ZEROED };
    bordered::with(x, borders, constant).over([x.shape()[0], rows, columns]).collect()
}

impl<T: Element> TensorRef<T> {
    /// A copy with so many more positions before and after each of the last axes.
    ///
    /// ```
    /// use anyaccel::{Device, PadMode, ndarray::array};
    ///
    /// let x = Device::auto()?.upload(&array![[1, 2, 3]])?;
    /// assert_eq!(x.pad([[2, 1]], PadMode::Reflect)?.download()?, array![[3, 2, 1, 2, 3, 2]].into_dyn());
    /// assert_eq!(x.pad([[1, 0], [0, 0]], PadMode::Constant(0))?.shape(), [2, 3]);
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there are more widths than axes, or if an empty axis is to be
    /// padded with its own elements.
    pub fn pad(&self, widths: impl AsRef<[[usize; 2]]>, mode: PadMode<T>) -> Result<Tensor<T>> {
        let (widths, mut shape) = (widths.as_ref(), Dims::checked(self.shape())?);
        let Some(first) = self.ndim().checked_sub(widths.len()) else {
            bail!(InvalidShape, "shape {shape:?} has no {} axes to pad", widths.len())
        };
        let padded = || (first..).zip(widths.iter().copied());
        for (axis, [before, after]) in padded() {
            if shape[axis] == 0
                && [before, after] != [0, 0]
                && !matches!(mode, PadMode::Constant(_))
            {
                bail!(
                    InvalidShape,
                    "axis {axis} of shape {:?} has no elements to pad with",
                    self.shape()
                );
            }
            shape[axis] = shape[axis].saturating_add(before).saturating_add(after);
        }
        let (last_two, size) = (self.ndim().saturating_sub(2), Layout::contiguous(&shape)?.len());
        let fits_a_kernel = padded().all(|(axis, widths)| {
            widths == [0, 0]
                || axis >= last_two && widths.iter().all(|&own| own < self.shape()[axis])
        });
        if !self.device().is_cpu() && fits_a_kernel && size > 0 {
            let matrix = |shape: &[usize]| {
                [2, 1].map(|back| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]))
            };
            let ([rows, columns], before) = (
                matrix(self.shape()),
                [2, 1].map(|back| widths.len().checked_sub(back).map_or(0, |own| widths[own][0])),
            );
            if let Ok(x) = self.reshape([self.len() / (rows * columns), rows, columns]) {
                return pad_matrices(&x, before, matrix(&shape), mode)?.into_shape(&*shape);
            }
        }
        self.device().filled(&shape, |output| {
            // The axes from `from` on are cut to the input's part.
            let middle = |from: usize| {
                let cut = |region: Region, (axis, [before, _]): (usize, [usize; 2])| {
                    region.narrow(axis, before..before + self.shape()[axis])
                };
                padded().filter(|&(axis, _)| axis >= from).fold(output.untyped().region, cut)
            };
            // SAFETY: the output is new, and each call reads only what an earlier one has written.
            unsafe {
                output.untyped().with(middle(0)).assign(&self.untyped())?;
                for (axis, [before, after]) in padded().filter(|_| !output.is_empty()) {
                    let (lanes, len) =
                        (output.untyped().with(middle(axis + 1)), self.shape()[axis]);
                    let reversed = lanes.with(lanes.region.slice_axis(axis, 0, None, -1)?);
                    extend(
                        reversed.with(reversed.region.narrow(axis, after..shape[axis])),
                        axis,
                        len,
                        mode,
                    )?;
                    extend(
                        lanes.with(lanes.region.narrow(axis, before..shape[axis])),
                        axis,
                        len,
                        mode,
                    )?;
                }
            }
            Ok(())
        })
    }
}

/// Fills all that comes after the first `len` positions of an axis.
///
/// # Safety
///
/// Those positions are initialised, and the caller has the right to write the view.
unsafe fn extend<T: Element>(
    lanes: View<'_>,
    axis: usize,
    len: usize,
    mode: PadMode<T>,
) -> Result<()> {
    let (end, part) =
        (lanes.region.shape()[axis], |range| lanes.with(lanes.region.narrow(axis, range)));
    let mut done = len;
    while done < end {
        // What is done is a whole number of periods, so the step doubles.
        let (skipped, mirrors) = match mode {
            PadMode::Constant(value) => {
                // SAFETY: the caller has the right to write.
                return unsafe {
                    part(done..end)
                        .submit(&anyaccel_core::ops::fill(&part(done..end).operand()?, value), &[])
                };
            }
            _ if len == 1 || matches!(mode, PadMode::Edge) => {
                // SAFETY: the caller has the right to write, and the last position is initialised and not written.
                return unsafe { part(done..end).assign(&part(len - 1..len)) };
            }
            PadMode::Reflect => (1, true),
            _ => (0, !matches!(mode, PadMode::Wrap)),
        };
        let step = (done - skipped).min(end - done);
        let source = match mirrors {
            true => lanes.with(
                part(done - skipped - step..done - skipped).region.slice_axis(axis, 0, None, -1)?,
            ),
            false => part(0..step),
        };
        // SAFETY: the caller has the right to write, and the source lies before what is written.
        unsafe { part(done..done + step).assign(&source)? };
        done += step;
    }
    Ok(())
}
