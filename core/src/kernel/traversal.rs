//! How a GPU's threads step through a launch.

use super::LoopNest;
use crate::Operand;
use crate::ops::{Argument, Kernel};
use smallvec::SmallVec;

/// The most results whose states one thread holds in registers.
const MAX_STATES: usize = 4;

/// A launch as loops over *groups*: neighbouring invocations whose elements move in one access.
///
/// The counters are those of the arguments, then the results' offset, then the position within the reduced axes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Traversal {
    /// The loops over the axes that are not reduced. There is at least one.
    pub kept: LoopNest,
    /// The loops over the reduced axes, or along a fused launch's rows. There is at least one.
    pub reduced: LoopNest,
    /// Whether memory is densest along a reduced axis.
    pub is_along_reduced: bool,
    /// The invocations in a group, along the innermost loop of `kept` and of `reduced`. One of them is 1. Only a map's
    /// `kept` and a reduction's `reduced` can end in a short group.
    pub widths: [usize; 2],
    /// A bit for each argument that is an input of which a group has only one element.
    pub repeated: u64,
}

impl Kernel {
    /// Lays the launch out. `width` is given the sizes of the smallest and the largest element that a group moves, and
    /// chooses its length. That is used only if every group's [address](Operand::address) is aligned to its size.
    #[inline]
    pub fn traversal(&self, width: impl Fn(usize, usize) -> usize) -> Traversal {
        let (mut kept, mut reduced, is_along_reduced) = self.loop_nests();
        for nest in [&mut kept, &mut reduced].into_iter().filter(|nest| nest.counts.is_empty()) {
            nest.counts.push(1);
            nest.steps.iter_mut().for_each(|steps| steps.push(0));
        }
        let along = |nest, other| self.vectorise(nest, other, &width);
        let (widths, repeated) = match self.reducer() {
            None if self.program().threads.is_some() => None,
            None if self.row_len().is_some() => along(&reduced, &kept)
                .filter(|(width, _)| reduced.total().is_multiple_of(*width))
                .map(|(width, repeated)| ([1, width], repeated)),
            None => along(&kept, &reduced).map(|(width, repeated)| ([width, 1], repeated)),
            Some(_) if is_along_reduced => {
                along(&reduced, &kept).map(|(width, repeated)| ([1, width], repeated))
            }
            Some(_) => along(&kept, &reduced)
                .map(|(width, repeated)| ([width.min(MAX_STATES), 1], repeated))
                .filter(|([width, _], _)| kept.counts[kept.counts.len() - 1] % width == 0),
        }
        .unwrap_or(([1, 1], 0));
        Traversal { kept, reduced, is_along_reduced, widths, repeated }
    }

    /// The width and the repeated inputs, if every tensor allows groups along `nest`'s innermost loop. A kernel that
    /// gathers keeps a width of one, at which its reads coalesce.
    #[inline]
    fn vectorise(
        &self,
        nest: &LoopNest,
        other: &LoopNest,
        width: &impl Fn(usize, usize) -> usize,
    ) -> Option<(usize, u64)> {
        let (inner, mut counter, mut repeated) = (nest.counts.len() - 1, 0, 0);
        let mut packed = SmallVec::<[(&Operand, usize); 8]>::new();
        for (position, argument) in self.arguments().iter().enumerate() {
            match argument {
                Argument::Input(_) if nest.steps[counter][inner] == 0 => repeated |= 1 << position,
                Argument::Output(operand) | Argument::Input(operand) => {
                    packed.push((operand, counter))
                }
                Argument::Position if nest.steps[counter][inner] == 1 => {}
                Argument::Uniform(_) | Argument::Value(_) | Argument::Constant(_) => {}
                _ => return None,
            }
            counter += argument.counters();
        }
        let stored = self.results().filter(|results| results.reduction.is_none());
        packed.extend(stored.map(|results| (&results.output, counter)));
        let sizes = packed.iter().map(|(operand, _)| operand.dtype().size());
        let width = width(sizes.clone().min()?, sizes.max()?);
        let is_aligned = |(operand, counter): (&Operand, usize)| {
            let mut outer = nest.steps[counter][..inner].iter().chain(other.steps[counter].iter());
            let address = operand.address().as_ptr::<u8>().addr();
            nest.steps[counter][inner] == 1
                && address.is_multiple_of(width * operand.dtype().size())
                && outer.all(|step| step % width as isize == 0)
        };
        packed.iter().copied().all(is_aligned).then_some((width, repeated))
    }
}
