//! Sees through a view of a pending result, to the elements that its launch would read for it.

use anyaccel_core::{Dims, Layout, Loops, Region};

/// Some of a launch's invocations, by their row-major positions.
pub(super) struct Invocations {
    first: isize,
    layout: Layout,
}

impl Invocations {
    /// Those that compute a region of their results.
    pub(super) fn behind(results: &Region) -> Self {
        Self { first: results.offset / results.dtype().size() as isize, layout: *results.layout() }
    }

    /// Those that are reduced to a region of results, whose last axis repeats each for a whole row.
    pub(super) fn of_rows(results: &Region) -> Self {
        let Self { first, mut layout } = Self::behind(results);
        let (last, len) = (layout.rank() - 1, layout.shape[layout.rank() - 1] as isize);
        layout.strides.iter_mut().for_each(|stride| *stride *= len);
        layout.strides[last] = 1;
        Self { first: first * len, layout }
    }

    /// What they read of an input that has their launch's shape, if strides can express that.
    pub(super) fn part_of(&self, input: &Region) -> Option<Region> {
        let Loops { counts, strides: [steps, strides] } =
            Loops::new([&Layout::contiguous(input.shape()).ok()?, input.layout()]);
        // A position's digits are its index in the loops. No sum of them may carry.
        let digits = |mut position: isize| -> Dims<isize> {
            let digit = |step: &isize| {
                let digit = position / step;
                position %= step;
                digit
            };
            steps.iter().map(digit).collect()
        };
        let offset = |digits: &[isize]| digits.iter().zip(strides.iter()).map(|(a, b)| a * b).sum();
        let first = digits(self.first);
        let (mut least, mut greatest, mut layout) = (first, first, Layout::default());
        for (len, stride) in self.layout.axes() {
            let step = digits(if len == 1 { 0 } else { stride });
            let ends = if stride < 0 { &mut least } else { &mut greatest };
            ends.iter_mut()
                .zip(step.iter())
                .for_each(|(end, step)| *end += step * (len as isize - 1));
            layout.push(len, offset(&step));
        }
        let is_inside =
            |level: usize| least[level] >= 0 && greatest[level] < counts[level] as isize;
        (0..counts.len()).all(is_inside).then(|| input.shifted(offset(&first)).with_layout(layout))
    }
}
