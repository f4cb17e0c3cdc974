//! A rank's part with margins that hold copies of its neighbours' edges, for stencils.

use super::{DistributedTensor, Division};
use crate::parts::{narrow, narrow_mut, owner, with_len};
use anyaccel::{Element, Result, Tensor, TensorRef, TensorView, TensorViewMut};
use anyaccel_core::bail;
use std::ops::Range;

/// What lies beyond the two ends of the divided axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Boundary {
    /// What the program writes there, and at first zeros.
    Fixed,
    /// The other end.
    Periodic,
}

/// This rank's part of a [`DistributedTensor`], between two margins along the divided axis.
#[doc(alias("ghost"))]
pub struct Halo<T> {
    division: Division,
    width: usize,
    boundary: Boundary,
    padded: Tensor<T>,
    /// Each is a rank, and a range of `padded`.
    sends: Vec<(usize, Range<usize>)>,
    receives: Vec<(usize, Range<usize>)>,
}

/// Some of one rank's margin, which one other rank holds.
struct Overlap {
    owner: usize,
    /// Where it starts in the owner's padded part.
    source: usize,
    target: Range<usize>,
}

/// A margin can reach past a neighbour whose part is short.
fn overlaps(division: &Division, rank: usize, width: usize, boundary: Boundary) -> Vec<Overlap> {
    let (len, own, mut found) =
        (division.shape[division.axis], division.range_of(rank), Vec::new());
    for margin in [0..width, width + own.len()..2 * width + own.len()] {
        let mut at = margin.start;
        while at < margin.end {
            // Positions count from one whole length before the start, so none is negative.
            let shifted = len + own.start + at - width;
            let holder = owner(len, division.cluster.size(), shifted % len);
            let (held, position) = (division.range_of(holder), shifted % len);
            let end = margin.end.min(at + held.end - position);
            if boundary == Boundary::Periodic || shifted / len == 1 {
                found.push(Overlap {
                    owner: holder,
                    source: width + position - held.start,
                    target: at..end,
                });
            }
            at = end;
        }
    }
    found
}

impl<T: Element> DistributedTensor<T> {
    /// A copy of this rank's part with margins of this width, which are filled.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](anyaccel::ErrorKind::InvalidShape) if the width is more than the whole axis.
    pub fn with_halo(&self, width: usize, boundary: Boundary) -> Result<Halo<T>> {
        let (division, own) = (&self.division, self.cluster().rank());
        self.cluster().call("with_halo", |call| {
            if width > self.shape()[self.axis()] {
                bail!(InvalidShape, "a halo of width {width} is wider than {division}");
            }
            let (mut sends, mut receives) = (Vec::new(), Vec::new());
            for rank in 0..self.cluster().size() {
                for Overlap { owner, source, target } in overlaps(division, rank, width, boundary) {
                    sends.extend((owner == own).then_some((rank, source..source + target.len())));
                    receives.extend((rank == own).then_some((owner, target)));
                }
            }
            let padded = self.local.device().zeros(&*with_len(
                self.shape(),
                self.axis(),
                self.range().len() + 2 * width,
            ))?;
            let mut halo =
                Halo { division: division.clone(), width, boundary, padded, sends, receives };
            halo.interior_mut()?.assign(&self.local)?;
            halo.exchange_in(call).map(|()| halo)
        })
    }
}

impl<T: Element> Halo<T> {
    /// Fills the margins from the other ranks' interiors as they now are.
    pub fn exchange(&mut self) -> Result<()> {
        self.division.cluster.clone().call("exchange", |call| self.exchange_in(call))
    }

    fn exchange_in(&mut self, call: &mut crate::call::Call<'_>) -> Result<()> {
        let Self { division, width, boundary, padded, sends, receives } = self;
        let edges = sends
            .iter()
            .map(|(_, range)| narrow(padded, division.axis, range.clone()))
            .collect::<Result<Vec<_>>>()?;
        let sends =
            Vec::from_iter(sends.iter().zip(&edges).map(|((rank, _), edge)| (*rank, &**edge)));
        let shapes = receives
            .iter()
            .map(|(rank, range)| (*rank, with_len(&division.shape, division.axis, range.len())));
        let step = format_args!("{division}, with a {boundary:?} halo of {width}");
        let margins = division.cluster.exchange(call, step, &sends, &Vec::from_iter(shapes))?;
        margins.iter().zip(&*receives).try_for_each(|(margin, (_, range))| {
            narrow_mut(padded, division.axis, range.clone())?.assign(margin)
        })
    }

    /// The part with both its margins.
    pub fn padded(&self) -> &TensorRef<T> {
        &self.padded
    }

    /// [`padded`](Self::padded), to write.
    pub fn padded_mut(&mut self) -> &mut TensorRef<T> {
        &mut self.padded
    }

    /// The part itself.
    pub fn interior(&self) -> Result<TensorView<'_, T>> {
        narrow(&self.padded, self.division.axis, self.width..self.width + self.range().len())
    }

    /// [`interior`](Self::interior), to write.
    pub fn interior_mut(&mut self) -> Result<TensorViewMut<'_, T>> {
        let inside = self.width..self.width + self.range().len();
        narrow_mut(&mut self.padded, self.division.axis, inside)
    }

    /// The positions along the divided axis that the interior holds.
    pub fn range(&self) -> Range<usize> {
        self.division.range()
    }

    /// A copy of the interiors.
    pub fn to_distributed(&self) -> Result<DistributedTensor<T>> {
        self.division.around(self.interior()?.try_clone()?)
    }
}
