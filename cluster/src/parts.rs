//! Ranges of one axis.

use anyaccel::ndarray::SliceInfoElem;
use anyaccel::{Element, Result, TensorRef, TensorView, TensorViewMut};
use anyaccel_core::Dims;
use std::ops::Range;

fn ranges(ndim: usize, axis: usize, range: Range<usize>) -> Vec<SliceInfoElem> {
    let mut all = vec![SliceInfoElem::from(..); ndim];
    all[axis] = range.into();
    all
}

pub(crate) fn narrow<T: Element>(
    tensor: &TensorRef<T>,
    axis: usize,
    range: Range<usize>,
) -> Result<TensorView<'_, T>> {
    tensor.slice(&*ranges(tensor.ndim(), axis, range))
}

pub(crate) fn narrow_mut<T: Element>(
    tensor: &mut TensorRef<T>,
    axis: usize,
    range: Range<usize>,
) -> Result<TensorViewMut<'_, T>> {
    let ranges = ranges(tensor.ndim(), axis, range);
    tensor.slice_mut(&*ranges)
}

/// A tensor's shape, with another length for one axis.
pub(crate) fn with_len(shape: &[usize], axis: usize, len: usize) -> Dims<usize> {
    let mut changed: Dims<usize> = shape.iter().copied().collect();
    changed[axis] = len;
    changed
}

/// Ranges of these lengths that lie one after another, and where the last one ends.
pub(crate) fn consecutive(lens: impl IntoIterator<Item = usize>) -> (Vec<Range<usize>>, usize) {
    let (mut ranges, mut end) = (Vec::new(), 0usize);
    for len in lens {
        let start = end;
        end = end.saturating_add(len);
        ranges.push(start..end);
    }
    (ranges, end)
}

/// The part that holds a position, where an axis is cut by `even_range`.
pub(crate) fn owner(len: usize, parts: usize, position: usize) -> usize {
    let (short, longer) = (len / parts, len % parts);
    match position.checked_sub(longer * (short + 1)) {
        Some(beyond) => longer + beyond / short,
        None => position / (short + 1),
    }
}

/// A shape as numbers that can travel with an agreement.
pub(crate) fn encode(shape: &[usize]) -> [u64; 9] {
    std::array::from_fn(
        |at| if at == 0 { shape.len() } else { shape.get(at - 1).copied().unwrap_or(0) } as u64,
    )
}

pub(crate) fn decode(numbers: &[u64]) -> Dims<usize> {
    numbers[1..=numbers[0] as usize].iter().map(|&len| len as usize).collect()
}
