//! One packed row, transformed as a matrix: down its columns, then twiddled and transposed, then down
//! the columns again. Each step fills whole vectors, and works a cache-sized block at a time.

use super::columns::{Columns, radices};
use super::jobs::{Kernels, Turn};
use super::roots::Roots;
use num_complex::Complex;
use rustfft::FftNum;

pub(crate) struct FourStep<T> {
    steps: [Columns<T>; 2],
    twiddles: Vec<Complex<T>>,
}

impl<T: FftNum> FourStep<T> {
    pub(super) fn new(len: usize, is_inverse: bool, kernels: Kernels<T>) -> Option<Self> {
        let lanes = kernels.lanes;
        // Each pass touches every vector once, and so does the transposition.
        let cost = |sides: [usize; 2]| {
            let vectors = |step: usize| sides[step] * sides[1 - step].div_ceil(lanes);
            let passes = |step: usize| Some(radices(sides[step], kernels.greatest_radix)?.len());
            Some(vectors(0) * (passes(0)? + 1) + vectors(1) * passes(1)?)
        };
        let root = Some(len.isqrt()).filter(|_| (kernels.shortest_row..1 << 27).contains(&len))?;
        let splits = (root / 3..=root)
            .rev()
            .filter(|&side| len.is_multiple_of(side))
            .map(|side| [len / side, side]);
        let sides @ [rows, columns] =
            splits.filter_map(|sides| Some((cost(sides)?, sides))).min_by_key(|split| split.0)?.1;
        let [first, second] = sides.map(|side| Columns::new(side, is_inverse, kernels));
        let (roots, mut twiddles) = (Roots::new(len, is_inverse), Vec::with_capacity(len));
        for start in (0..columns).step_by(lanes) {
            for row in 0..rows.next_multiple_of(lanes) {
                twiddles.extend((start..start + lanes).map(|column| roots.get::<T>(row * column)));
            }
        }
        Some(Self { steps: [first?, second?], twiddles })
    }

    pub(super) fn block_len(&self) -> usize {
        self.steps[0].block_len().max(self.steps[1].block_len())
    }

    /// The parts of a step, which threads can share.
    pub(super) fn parts(&self, step: usize) -> usize {
        self.steps[1 - step].len.div_ceil(self.steps[step].width)
    }

    /// # Safety
    ///
    /// Both rows have the plan's length. They are apart in the first step, which has ended before the
    /// second starts. `block` is initialised, and this thread's.
    pub(super) unsafe fn run_part(
        &self,
        [step, part]: [usize; 2],
        [from, to]: [*mut Complex<T>; 2],
        scale: T,
        block: *mut Complex<T>,
    ) {
        let (plan, columns) = (&self.steps[step], self.steps[1 - step].len);
        let (start, stride) = (part * plan.width, columns as isize);
        let width = plan.width.min(columns - start);
        // SAFETY: these columns lie within both rows, seen as matrices.
        unsafe {
            if step == 1 {
                return plan.run(
                    [(from.add(start), stride), (to.add(start), stride)],
                    width,
                    scale,
                    block,
                );
            }
            plan.run(
                [(from.add(start), stride), (block, plan.width as isize)],
                width,
                T::one(),
                block,
            );
            (plan.kernels.turn)(&Turn {
                from: block,
                from_stride: plan.width,
                to: to.add(start * plan.len),
                rows: plan.len,
                columns: width,
                twiddles: self
                    .twiddles
                    .as_ptr()
                    .add(start * plan.len.next_multiple_of(plan.kernels.lanes)),
            });
        }
    }
}
