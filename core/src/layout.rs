//! Shapes and strides, stored inline so that describing an operand allocates nothing.

use crate::{Result, bail};
use std::fmt;
use std::ops::{Deref, DerefMut};

/// The most axes that an array can have.
pub const MAX_RANK: usize = 8;

/// A list with at most one entry per axis.
#[derive(Clone, Copy)]
pub struct Dims<T> {
    len: usize,
    items: [T; MAX_RANK],
}

impl<T: Copy + Default> Dims<T> {
    /// An empty list.
    #[inline]
    pub fn new() -> Self {
        Self { len: 0, items: [T::default(); MAX_RANK] }
    }

    /// Copies a list that a user gave, which may be too long.
    #[inline]
    pub fn checked(items: &[T]) -> Result<Self> {
        check_rank(items.len())?;
        Ok(items.iter().copied().collect())
    }

    /// Appends an entry. The caller knows that there is room.
    #[inline]
    pub fn push(&mut self, item: T) {
        self.items[self.len] = item;
        self.len += 1;
    }

    /// Takes an entry out, closing the gap.
    #[inline]
    pub fn remove(&mut self, index: usize) {
        self.items.copy_within(index + 1..self.len, index);
        self.len -= 1;
    }
}

#[inline]
fn check_rank(rank: usize) -> Result<()> {
    if rank > MAX_RANK {
        bail!(InvalidShape, "{rank} axes are too many: the limit is {MAX_RANK}");
    }
    Ok(())
}

impl<T: Copy + Default> Default for Dims<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Copy + Default> FromIterator<T> for Dims<T> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut dims = Self::new();
        items.into_iter().for_each(|item| dims.push(item));
        dims
    }
}

impl<T> Deref for Dims<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.items[..self.len]
    }
}

impl<T> DerefMut for Dims<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[..self.len]
    }
}

impl<T: PartialEq> PartialEq for Dims<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: fmt::Debug> fmt::Debug for Dims<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// Where the elements of an array lie, relative to its first. Strides count elements.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    /// The length of each axis.
    pub shape: Dims<usize>,
    /// The step between neighbours along each axis.
    pub strides: Dims<isize>,
}

/// The number of elements, unless the non-empty axes multiply past `isize::MAX`, ndarray's limit.
#[inline]
pub(crate) fn element_count(shape: &[usize]) -> Option<usize> {
    let count = shape.iter().try_fold(1usize, |count, &len| count.checked_mul(len.max(1)))?;
    (count <= isize::MAX as usize).then_some(if shape.contains(&0) { 0 } else { count })
}

/// The shape that two broadcast to by NumPy's rules, if there is one. Neither has too many axes.
#[inline]
pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<Dims<usize>> {
    let (long, short) = if a.len() > b.len() { (a, b) } else { (b, a) };
    let mut shape: Dims<usize> = long.iter().copied().collect();
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return None;
        }
    }
    Some(shape)
}

impl Layout {
    /// The row-major layout of a shape.
    #[inline]
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        let shape = Dims::checked(shape)?;
        if element_count(&shape).is_none() {
            bail!(OutOfMemory, "an array of shape {shape:?} is too large to address");
        }
        let mut strides = Dims { len: shape.len, ..Dims::new() };
        let mut step = 1;
        for (stride, &len) in strides.iter_mut().zip(shape.iter()).rev() {
            *stride = step;
            step *= len.max(1) as isize;
        }
        Ok(Self { shape, strides })
    }

    /// A layout without gaps whose axes lie in memory in the given order, outermost first.
    pub fn contiguous_in_order(shape: &[usize], order: &[usize]) -> Result<Self> {
        let sorted = Self::contiguous(&order.iter().map(|&axis| shape[axis]).collect::<Dims<_>>())?;
        let mut layout = sorted;
        for (position, &axis) in order.iter().enumerate() {
            layout.shape[axis] = sorted.shape[position];
            layout.strides[axis] = sorted.strides[position];
        }
        Ok(layout)
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len
    }

    /// The number of elements. It saturates, which only a broadcast operand can make it do.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().fold(1, |count, &len| count.saturating_mul(len))
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Each axis's length and stride.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + '_ {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// Appends an axis. The caller knows that there is room.
    #[inline]
    pub fn push(&mut self, len: usize, stride: isize) {
        self.shape.push(len);
        self.strides.push(stride);
    }

    /// Whether the elements lie in row-major order with no gaps.
    pub fn is_contiguous(&self) -> bool {
        let mut step = 1isize;
        self.is_empty()
            || self.axes().rev().filter(|&(len, _)| len != 1).all(|(len, stride)| {
                let expected = step;
                step = step.saturating_mul(len as isize);
                stride == expected
            })
    }

    /// Whether an element appears at several indices through broadcasting.
    #[inline]
    pub fn repeats(&self) -> bool {
        !self.is_empty() && self.axes().any(|(len, stride)| len > 1 && stride == 0)
    }

    /// The same layout with each broadcast axis cut to one element.
    pub fn without_repeats(mut self) -> Self {
        for (len, &stride) in self.shape.iter_mut().zip(self.strides.iter()) {
            if stride == 0 {
                *len = (*len).min(1);
            }
        }
        self
    }

    /// The offset of the lowest element, and the number of elements from it to the highest.
    pub fn span(&self) -> (isize, usize) {
        if self.is_empty() {
            return (0, 0);
        }
        self.axes().fold((0, 1), |(lowest, count), (len, stride)| {
            let reach = (len - 1) as isize * stride;
            (lowest + reach.min(0), count + reach.unsigned_abs())
        })
    }

    /// The axes from the longest step to the shortest.
    pub fn memory_order(&self) -> Dims<usize> {
        let mut order: Dims<usize> = (0..self.rank()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis].unsigned_abs()));
        order
    }

    /// The layout whose axis `i` is this one's `axes[i]`. Axes left out stay at index 0.
    #[inline]
    pub fn select(&self, axes: impl IntoIterator<Item = usize>) -> Self {
        let mut layout = Self::default();
        axes.into_iter().for_each(|axis| layout.push(self.shape[axis], self.strides[axis]));
        layout
    }

    /// Reorders the axes as a user asked.
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        if axes.len() != self.rank() || (0..self.rank()).any(|axis| !axes.contains(&axis)) {
            bail!(InvalidShape, "{axes:?} must name each axis of shape {:?} once", self.shape);
        }
        Ok(self.select(axes.iter().copied()))
    }

    /// Swaps the last two axes, if there are two.
    #[inline]
    pub fn matrix_transposed(mut self) -> Self {
        if let Some(rows) = self.rank().checked_sub(2) {
            self.shape.swap(rows, rows + 1);
            self.strides.swap(rows, rows + 1);
        }
        self
    }

    /// Repeats the elements to fill `shape`, by NumPy's rules.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        check_rank(shape.len())?;
        let fits = self.rank() <= shape.len()
            && self.shape.iter().rev().zip(shape.iter().rev()).all(|(&a, &b)| a == b || a == 1);
        if !fits || element_count(shape).is_none() {
            bail!(InvalidShape, "cannot broadcast shape {:?} to {shape:?}", self.shape);
        }
        Ok(self.stretched(shape))
    }

    /// [`broadcast`](Self::broadcast) to a shape that is known to fit.
    #[inline]
    pub fn stretched(&self, shape: &[usize]) -> Self {
        let added = shape.len() - self.rank();
        let mut layout = Self::default();
        for (axis, &len) in shape.iter().enumerate() {
            let own = axis.checked_sub(added).filter(|&own| self.shape[own] == len);
            layout.push(len, own.map_or(0, |own| self.strides[own]));
        }
        layout
    }

    /// The same elements in row-major order under another shape, if strides can express that.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        if element_count(shape) != Some(self.len()) {
            bail!(InvalidShape, "cannot reshape {:?} to {shape:?}: the sizes differ", self.shape);
        }
        let mut layout = Self::contiguous(shape)?;
        if self.is_contiguous() {
            return Ok(layout);
        }
        // From the innermost axis out, each new axis is cut from a run of evenly spaced elements.
        let mut old_axes = self.axes().rev().filter(|&(len, _)| len != 1);
        let (mut run, mut step) = (1, 0);
        for (&len, stride) in shape.iter().zip(layout.strides.iter_mut()).rev() {
            while run % len != 0 {
                match old_axes.next() {
                    Some(axis) if run == 1 => (run, step) = axis,
                    Some((more, next)) if next == step * run as isize => run *= more,
                    _ => bail!(
                        InvalidShape,
                        "a view of shape {:?} with strides {:?} cannot take the shape {shape:?} \
                         without a copy: call to_shape(), or try_clone() first",
                        self.shape,
                        self.strides
                    ),
                }
            }
            *stride = step;
            run /= len;
            step *= len as isize;
        }
        Ok(layout)
    }
}
