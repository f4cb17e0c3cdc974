//! Loops over a number of counters that is known only at run time.

use crate::Dims;
use smallvec::SmallVec;

/// Nested loops, outermost first. A counter is a number that advances evenly along each axis: an
/// operand's offset, or a coordinate.
#[derive(Clone, Debug, Default)]
pub struct LoopNest {
    /// Each loop's count, which is 1 only if it is the only one.
    pub counts: Dims<usize>,
    /// Each counter's step in each loop.
    pub steps: SmallVec<[Dims<isize>; 6]>,
}

impl LoopNest {
    /// Loops over `axes` in their order, merging those that every counter steps through evenly.
    pub(crate) fn new(
        shape: &[usize],
        counters: &[Dims<isize>],
        axes: impl Iterator<Item = usize>,
    ) -> Self {
        let mut nest =
            Self { counts: Dims::new(), steps: smallvec::smallvec![Dims::new(); counters.len()] };
        for axis in axes.filter(|&axis| shape[axis] != 1) {
            let mut count = shape[axis];
            let continues = |(steps, counter): (&Dims<isize>, &Dims<isize>)| {
                steps.last() == Some(&counter[axis].wrapping_mul(count as isize))
            };
            if nest.steps.iter().zip(counters).all(continues)
                && let Some(inner) = nest.counts.len().checked_sub(1)
            {
                count *= nest.take(inner).0;
            }
            nest.counts.push(count);
            nest.steps
                .iter_mut()
                .zip(counters)
                .for_each(|(steps, counter)| steps.push(counter[axis]));
        }
        nest
    }

    /// The number of iterations in all.
    #[inline]
    pub fn total(&self) -> usize {
        self.counts.iter().product()
    }

    /// The number of iterations, if the innermost loop goes `width` at a time.
    #[inline]
    pub fn groups(&self, width: usize) -> usize {
        self.counts.last().map_or(1, |&inner| self.total() / inner * inner.div_ceil(width))
    }

    /// Adds each counter's offset at the `index`th iteration.
    #[inline]
    pub fn advance(&self, mut index: usize, offsets: &mut [isize]) {
        for (level, &count) in self.counts.iter().enumerate().rev() {
            let position = if level == 0 { index } else { index % count };
            index /= count;
            for (offset, steps) in offsets.iter_mut().zip(&self.steps) {
                *offset += position as isize * steps[level];
            }
        }
    }

    /// Removes one loop, and returns its count and each counter's step.
    pub fn take(&mut self, level: usize) -> (usize, SmallVec<[isize; 8]>) {
        let taken = (self.counts[level], self.steps.iter().map(|steps| steps[level]).collect());
        self.counts.remove(level);
        self.steps.iter_mut().for_each(|steps| steps.remove(level));
        taken
    }
}
