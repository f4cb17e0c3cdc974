//! The fewest nested loops that visit several arrays of one shape together.

use crate::{Dims, Layout};

/// Loops over `N` arrays, outermost first, in the memory order of the first array.
#[derive(Clone, Copy, Debug)]
pub struct Loops<const N: usize> {
    /// Each loop's count, which is never 1.
    pub counts: Dims<usize>,
    /// Each array's step in each loop.
    pub strides: [Dims<isize>; N],
}

impl<const N: usize> Loops<N> {
    /// Loops over all axes.
    #[inline]
    pub fn new(layouts: [&Layout; N]) -> Self {
        Self::over(layouts, 0..layouts[0].rank())
    }

    /// Loops over some axes, merging those that every array steps through evenly.
    #[inline]
    pub fn over(layouts: [&Layout; N], axes: impl IntoIterator<Item = usize>) -> Self {
        let first = layouts[0];
        let mut order: Dims<usize> = axes.into_iter().filter(|&a| first.shape[a] != 1).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(first.strides[axis].unsigned_abs()));
        let mut loops = Self { counts: Dims::new(), strides: [Dims::new(); N] };
        for &axis in order.iter() {
            let mut count = first.shape[axis];
            let continues = |i: usize| {
                let reach = layouts[i].strides[axis].wrapping_mul(count as isize);
                loops.strides[i].last() == Some(&reach)
            };
            if (0..N).all(continues) {
                count *= loops.take_innermost().0;
            }
            loops.counts.push(count);
            (0..N).for_each(|i| loops.strides[i].push(layouts[i].strides[axis]));
        }
        loops
    }

    /// The number of iterations in all.
    #[inline]
    pub fn total(&self) -> usize {
        self.counts.iter().product()
    }

    /// Each array's offset at the `index`th iteration.
    #[inline]
    pub fn offsets(&self, mut index: usize) -> [isize; N] {
        let mut offsets = [0; N];
        for (level, &count) in self.counts.iter().enumerate().rev() {
            let position = if level == 0 { index } else { index % count };
            index /= count;
            (0..N).for_each(|i| offsets[i] += position as isize * self.strides[i][level]);
        }
        offsets
    }

    /// Removes one loop, and returns its count and each array's step.
    #[inline]
    pub fn take(&mut self, level: usize) -> (usize, [isize; N]) {
        let taken = (self.counts[level], std::array::from_fn(|i| self.strides[i][level]));
        self.counts.remove(level);
        self.strides.iter_mut().for_each(|strides| strides.remove(level));
        taken
    }

    /// Removes the innermost loop. With none left, that is a single unit step.
    #[inline]
    pub fn take_innermost(&mut self) -> (usize, [isize; N]) {
        self.counts.len().checked_sub(1).map_or((1, [1; N]), |level| self.take(level))
    }

    /// Removes the loop with the most iterations, or returns a single unit step.
    pub fn take_longest(&mut self) -> (usize, [isize; N]) {
        let longest = (0..self.counts.len()).max_by_key(|&level| self.counts[level]);
        longest.map_or((1, [1; N]), |level| self.take(level))
    }

    /// The loops as the layout of the `array`th array.
    #[inline]
    pub fn layout(&self, array: usize) -> Layout {
        Layout { shape: self.counts, strides: self.strides[array] }
    }
}
