//! [`Loops`](crate::Loops) over a number of tracks that is known only at run time.

use crate::Dims;
use smallvec::SmallVec;

/// Nested loops, outermost first. A track is something that advances evenly along each axis: an
/// operand's offset, or a counter.
#[derive(Clone, Debug, Default)]
pub struct Walk {
    /// Each loop's count, which is never 1.
    pub counts: Dims<usize>,
    /// Each track's step in each loop.
    pub steps: SmallVec<[Dims<isize>; 6]>,
}

impl Walk {
    /// Loops over `axes` in their order, merging those that every track steps through evenly.
    pub(crate) fn new(
        shape: &[usize],
        tracks: &[Dims<isize>],
        axes: impl Iterator<Item = usize>,
    ) -> Self {
        let mut walk =
            Self { counts: Dims::new(), steps: smallvec::smallvec![Dims::new(); tracks.len()] };
        for axis in axes.filter(|&axis| shape[axis] != 1) {
            let mut count = shape[axis];
            let continues = |(steps, track): (&Dims<isize>, &Dims<isize>)| {
                steps.last() == Some(&track[axis].wrapping_mul(count as isize))
            };
            if walk.steps.iter().zip(tracks).all(continues)
                && let Some(inner) = walk.counts.len().checked_sub(1)
            {
                count *= walk.take(inner).0;
            }
            walk.counts.push(count);
            walk.steps.iter_mut().zip(tracks).for_each(|(steps, track)| steps.push(track[axis]));
        }
        walk
    }

    /// The number of iterations in all.
    #[inline]
    pub fn total(&self) -> usize {
        self.counts.iter().product()
    }

    /// Adds each track's offset at the `index`th iteration.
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

    /// Removes one loop, and returns its count and each track's step.
    pub fn take(&mut self, level: usize) -> (usize, SmallVec<[isize; 8]>) {
        let taken = (self.counts[level], self.steps.iter().map(|steps| steps[level]).collect());
        self.counts.remove(level);
        self.steps.iter_mut().for_each(|steps| steps.remove(level));
        taken
    }
}
