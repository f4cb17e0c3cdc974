//! Moving tensors among several devices at once, on top of [`TensorRef::to`].
//!
//! ```
//! use anyaccel::ndarray::array;
//! use anyaccel::{Reduction, Runtime, collective};
//!
//! let runtime = Runtime::builder().select("sim:2").build()?;
//! let whole = runtime.cpu().upload(&array![[1.0, 2.0], [3.0, 4.0]])?;
//! let rows = collective::scatter(&whole, 0, runtime.devices())?;
//! let mut grams = rows.iter().map(|x| x.t().matmul(x)).collect::<Result<Vec<_>, _>>()?;
//! collective::all_reduce(&mut grams, Reduction::Sum)?;
//! assert_eq!(grams[0].download()?, array![[10.0, 14.0], [14.0, 20.0]].into_dyn());
//! # Ok::<(), anyaccel::Error>(())
//! ```
//!
//! # Errors
//!
//! [`InvalidShape`](crate::ErrorKind::InvalidShape) for a missing axis or shapes that do not agree,
//! and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for an empty list where a result needs
//! a member. A call that is refused changes nothing.

use crate::device::{Buffer, View};
use crate::{AxisIndex, Device, Element, Reduction, Result, Tensor, TensorRef};
use anyaccel_core::ops::check_output;
use anyaccel_core::{Dims, Layout, bail, even_range, resolve_axis};
use anyaccel_kernels::routines;
use std::ops::Range;

/// A copy on each device.
pub fn broadcast<T: Element>(tensor: &TensorRef<T>, devices: &[Device]) -> Result<Vec<Tensor<T>>> {
    devices.iter().map(|device| tensor.to(device)).collect()
}

/// [`broadcast`] into outputs of the tensor's shape.
pub fn broadcast_into<T: Element>(tensor: &TensorRef<T>, outputs: &mut [Tensor<T>]) -> Result<()> {
    outputs
        .iter()
        .try_for_each(|output| check_output(&output.untyped().outline(), tensor.shape()))?;
    outputs.iter_mut().try_for_each(|output| tensor.copy_to(output))
}

/// Cuts a tensor along an axis into one part for each device. Where the length does not divide,
/// the first parts are longer by one, as in NumPy's `array_split`.
pub fn scatter<T: Element>(
    tensor: &TensorRef<T>,
    axis: impl AxisIndex,
    devices: &[Device],
) -> Result<Vec<Tensor<T>>> {
    let whole = tensor.untyped();
    let axis = resolve_axis(tensor.shape(), axis.signed())?;
    if devices.is_empty() {
        bail!(InvalidArgument, "there are no devices to scatter to");
    }
    let parts = even_ranges(tensor.shape()[axis], devices.len())
        .map(|range| whole.with(whole.region.narrow(axis, range)));
    parts.zip(devices).map(|(part, device)| part.to(device).map(Tensor::new)).collect()
}

/// [`scatter`] into outputs, whose lengths along the axis say where to cut.
pub fn scatter_into<T: Element>(
    tensor: &TensorRef<T>,
    axis: impl AxisIndex,
    outputs: &mut [Tensor<T>],
) -> Result<()> {
    let axis = resolve_axis(tensor.shape(), axis.signed())?;
    let pieces = pieces(tensor.untyped(), axis, views(outputs))?;
    // SAFETY: the borrows give the right to write the outputs, and keep writers from the tensor.
    pieces.iter().try_for_each(|(piece, output)| unsafe { output.receive(piece) })
}

/// Joins tensors from any devices along an axis, on one device.
pub fn gather<T: Element>(
    parts: &[Tensor<T>],
    axis: impl AxisIndex,
    device: &Device,
) -> Result<Tensor<T>> {
    let Some(first) = parts.first() else { bail!(InvalidArgument, "there are no parts") };
    let axis = resolve_axis(first.shape(), axis.signed())?;
    let output = device.allocate(T::DTYPE, &joined_shape(&views(parts), axis)?)?;
    // SAFETY: the output is new.
    unsafe { join(views(parts), axis, output.view())? };
    Ok(Tensor::new(output))
}

/// [`gather`] into an output of the joined shape.
pub fn gather_into<T: Element>(
    parts: &[Tensor<T>],
    axis: impl AxisIndex,
    output: &mut TensorRef<T>,
) -> Result<()> {
    let axis = resolve_axis(output.shape(), axis.signed())?;
    // SAFETY: the borrow gives the right to write.
    unsafe { join(views(parts), axis, output.untyped()) }
}

/// Replaces each tensor by the element-wise reduction of them all, in the order of the list.
///
/// Each device reduces one share of the elements and sends it to the others, so all end with the
/// same bits.
///
/// # Errors
///
/// Also [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for `bool`, and for the least or
/// greatest of complex numbers.
pub fn all_reduce<T: Element>(tensors: &mut [Tensor<T>], reduction: Reduction) -> Result<()> {
    reduction.check(T::DTYPE)?;
    // SAFETY: the borrow gives the right to write them all.
    unsafe { reduce_all(&views(tensors), reduction) }
}

unsafe fn reduce_all(tensors: &[View<'_>], reduction: Reduction) -> Result<()> {
    let Some(first) = tensors.first().map(|tensor| tensor.region) else { return Ok(()) };
    if let Some(odd) = tensors.iter().find(|tensor| tensor.region.shape() != first.shape()) {
        bail!(
            InvalidShape,
            "cannot reduce shapes {:?} and {:?} together",
            first.shape(),
            odd.region.shape()
        );
    }
    let flat = Layout::contiguous(&[first.layout().len()])?;
    let share_of = |tensor: &View<'_>, range: &Range<usize>| {
        tensor.region.with_layout(flat).narrow(0, range.clone())
    };
    let reduce = |(owner, range): (&View<'_>, Range<usize>)| -> Result<(Buffer, Range<usize>)> {
        let stack = owner.device().allocate(first.dtype(), &[tensors.len(), range.len()])?;
        let row_layout = Layout::contiguous(&[range.len()])?;
        for (row, tensor) in tensors.iter().enumerate() {
            let row = stack.region.narrow(0, row..row + 1).with_layout(row_layout);
            // SAFETY: the stack is new.
            unsafe { stack.view().with(row).receive(&tensor.with(share_of(tensor, &range)))? };
        }
        Ok((fold_rows(stack.view(), reduction)?, range))
    };
    // Every share is ready before any tensor changes, so running out of memory changes none.
    let shares = tensors
        .iter()
        .zip(even_ranges(flat.len(), tensors.len()))
        .map(reduce)
        .collect::<Result<Vec<_>>>()?;
    for (tensor, (share, range)) in
        tensors.iter().flat_map(|tensor| shares.iter().map(move |share| (tensor, share)))
    {
        // SAFETY: the caller has the right to write the tensors.
        unsafe { tensor.with(share_of(tensor, range)).receive(&share.view())? };
    }
    Ok(())
}

/// Combines the rows of a matrix that has some, in their order.
#[doc(hidden)]
pub fn fold<T: Element>(stack: &Tensor<T>, reduction: Reduction) -> Result<Tensor<T>> {
    reduction.check(T::DTYPE)?;
    if !matches!(stack.shape(), [rows, _] if *rows > 0) {
        bail!(InvalidShape, "shape {:?} is not that of some rows", stack.shape());
    }
    fold_rows(stack.untyped(), reduction).map(Tensor::new)
}

fn fold_rows(stack: View<'_>, reduction: Reduction) -> Result<Buffer> {
    let folded = stack.device().allocate(stack.region.dtype(), &stack.region.shape()[1..])?;
    let fold = routines::fold(reduction, &stack.operand()?, &folded.operand()?)?;
    // SAFETY: the result is new, and holding a view keeps writers from the stack.
    unsafe { stack.device().submit(&fold, &[stack.storage, &folded.storage])? };
    Ok(folded)
}

fn views<T: Element>(tensors: &[Tensor<T>]) -> Vec<View<'_>> {
    tensors.iter().map(|tensor| tensor.untyped()).collect()
}

fn even_ranges(len: usize, parts: usize) -> impl Iterator<Item = Range<usize>> {
    (0..parts).map(move |part| even_range(len, parts, part))
}

fn joined_shape(parts: &[View<'_>], axis: usize) -> Result<Dims<usize>> {
    let Some(first) = parts.first().map(|part| part.region.layout().shape) else {
        bail!(InvalidArgument, "there are no parts");
    };
    if axis >= first.len() {
        bail!(InvalidShape, "shape {first:?} has no axis {axis}");
    }
    let mut joined = first;
    for shape in parts[1..].iter().map(|part| part.region.shape()) {
        if shape.len() != first.len()
            || (0..first.len()).any(|other| other != axis && shape[other] != first[other])
        {
            bail!(InvalidShape, "shapes {first:?} and {shape:?} differ outside axis {axis}");
        }
        joined[axis] = joined[axis].saturating_add(shape[axis]);
    }
    Ok(joined)
}

/// Each part, after the piece of the whole that matches it.
fn pieces<'a>(
    whole: View<'a>,
    axis: usize,
    parts: Vec<View<'a>>,
) -> Result<Vec<(View<'a>, View<'a>)>> {
    let joined = joined_shape(&parts, axis)?;
    if *joined != *whole.region.shape() {
        bail!(InvalidShape, "the parts make up shape {joined:?}, not {:?}", whole.region.shape());
    }
    let mut end = 0;
    let piece = |part: View<'a>| {
        let start = end;
        end += part.region.shape()[axis];
        (whole.with(whole.region.narrow(axis, start..end)), part)
    };
    Ok(parts.into_iter().map(piece).collect())
}

unsafe fn join<'a>(parts: Vec<View<'a>>, axis: usize, output: View<'a>) -> Result<()> {
    // SAFETY: the caller has the right to write the output.
    pieces(output, axis, parts)?.iter().try_for_each(|(piece, part)| unsafe { piece.receive(part) })
}
