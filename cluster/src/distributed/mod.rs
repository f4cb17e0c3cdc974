//! A tensor that is divided among the ranks.

mod elementwise;
mod fft;
mod files;
mod halo;
mod product;
mod reductions;

pub use elementwise::DistributedOrScalar;
pub use halo::{Boundary, Halo};

use crate::Cluster;
use crate::call::Call;
use crate::collectives::addressed;
use crate::parts::{consecutive, narrow, with_len};
use anyaccel::{AxisIndex, Device, Element, Result, Tensor, TensorRef};
use anyaccel_core::{Dims, Layout, bail, even_range, resolve_axis};
use std::fmt;
use std::ops::Range;

/// A tensor of which each rank holds a range of one axis, on its own device. Where the length does not divide, the first
/// ranks' parts are longer by one, and a part may be empty.
///
/// Element-wise operations stay on their rank. The others are calls of the whole cluster.
#[doc(alias("DTensor", "sharded"))]
pub struct DistributedTensor<T> {
    division: Division,
    local: Tensor<T>,
}

/// A whole shape, and how it is divided.
#[derive(Clone, PartialEq)]
struct Division {
    cluster: Cluster,
    shape: Dims<usize>,
    axis: usize,
}

impl Division {
    fn new(cluster: &Cluster, shape: &[usize], axis: isize) -> Result<Self> {
        let shape = Layout::contiguous(shape)?.shape;
        Ok(Self { cluster: cluster.clone(), shape, axis: resolve_axis(&shape, axis)? })
    }

    fn range_of(&self, rank: usize) -> Range<usize> {
        even_range(self.shape[self.axis], self.cluster.size(), rank)
    }

    fn range(&self) -> Range<usize> {
        self.range_of(self.cluster.rank())
    }

    fn local_shape(&self) -> Dims<usize> {
        with_len(&self.shape, self.axis, self.range().len())
    }

    /// The tensor that has this part, whose other axes may be new.
    fn around<T: Element>(&self, local: Tensor<T>) -> Result<DistributedTensor<T>> {
        self.cluster.check_device(&local)?;
        if local.shape().get(self.axis) != Some(&self.range().len()) {
            bail!(
                InvalidShape,
                "this rank's part of {self} must keep the length {} on that axis, but has shape {:?}",
                self.range().len(),
                local.shape()
            );
        }
        let shape = with_len(local.shape(), self.axis, self.shape[self.axis]);
        Ok(DistributedTensor { division: Self { shape, ..self.clone() }, local })
    }
}

impl fmt::Display for Division {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} divided along axis {}", self.shape, self.axis)
    }
}

impl<T: Element> DistributedTensor<T> {
    /// Zeros, divided along `axis`.
    pub fn zeros(
        cluster: &Cluster,
        shape: impl AsRef<[usize]>,
        axis: impl AxisIndex,
    ) -> Result<Self> {
        let shape = shape.as_ref();
        Self::from_fn(cluster, shape, axis, |device, range| {
            device.zeros(&*with_len(shape, resolve_axis(shape, axis.signed())?, range.len()))
        })
    }

    /// Each rank makes its own part, given its device and its range of the axis.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](anyaccel::ErrorKind::InvalidShape) if a part has another shape.
    pub fn from_fn(
        cluster: &Cluster,
        shape: impl AsRef<[usize]>,
        axis: impl AxisIndex,
        part: impl FnOnce(&Device, Range<usize>) -> Result<Tensor<T>>,
    ) -> Result<Self> {
        let made = Division::new(cluster, shape.as_ref(), axis.signed())
            .and_then(|division| Ok((part(cluster.device(), division.range())?, division)));
        cluster.call("from_fn", |call| {
            let (local, division) = made?;
            if *local.shape() != *division.local_shape() {
                bail!(
                    InvalidShape,
                    "this rank's part of {division} has shape {:?}, not {:?}",
                    division.local_shape(),
                    local.shape()
                );
            }
            let this = division.around(local)?;
            call.agree(format_args!("{:?} {division}", T::DTYPE)).map(|()| this)
        })
    }

    /// The tensor that the ranks' own make when they are joined along an axis. Elements move if the parts are uneven.
    pub fn from_local(cluster: &Cluster, local: Tensor<T>, axis: impl AxisIndex) -> Result<Self> {
        cluster.call("from_local", |call| {
            let axis = resolve_axis(local.shape(), axis.signed())
                .and_then(|axis| cluster.check_device(&local).map(|()| axis))?;
            let (held, end) = consecutive(cluster.lengths_along(call, &local, axis)?);
            let division =
                Division::new(cluster, &with_len(local.shape(), axis, end), axis as isize)?;
            if held.iter().enumerate().all(|(rank, range)| *range == division.range_of(rank)) {
                return division.around(local);
            }
            // What lies in both, counted from the first one's start.
            let common = |own: &Range<usize>, other: Range<usize>| {
                let [start, end] =
                    [other.start, other.end].map(|at| at.clamp(own.start, own.end) - own.start);
                start..end
            };
            let part =
                |rank| narrow(&local, axis, common(&held[cluster.rank()], division.range_of(rank)));
            let parts = (0..cluster.size()).map(part).collect::<Result<Vec<_>>>()?;
            let lens = Vec::from_iter(held.iter().map(|own| common(own, division.range()).len()));
            let step = format_args!("{division}");
            division.around(cluster.exchange_joined(call, step, &addressed(&parts), axis, &lens)?)
        })
    }

    /// The cluster that holds it.
    pub fn cluster(&self) -> &Cluster {
        &self.division.cluster
    }

    /// The whole tensor's shape.
    pub fn shape(&self) -> &[usize] {
        &self.division.shape
    }

    /// The axis that is divided.
    pub fn axis(&self) -> usize {
        self.division.axis
    }

    /// The positions along that axis which this rank holds.
    pub fn range(&self) -> Range<usize> {
        self.division.range()
    }

    /// This rank's part.
    pub fn local(&self) -> &TensorRef<T> {
        &self.local
    }

    /// This rank's part, to write.
    pub fn local_mut(&mut self) -> &mut TensorRef<T> {
        &mut self.local
    }

    /// This rank's part, to keep.
    pub fn into_local(self) -> Tensor<T> {
        self.local
    }

    /// The whole tensor on every rank, for one that is small.
    pub fn gather(&self) -> Result<Tensor<T>> {
        self.cluster().all_gather(&self.local, self.axis())
    }

    /// A copy with the order of the axes reversed. No element changes its rank.
    pub fn t(&self) -> Result<Self> {
        let Division { cluster, shape, axis } = self.division.clone();
        let division = Division {
            cluster,
            shape: shape.iter().rev().copied().collect(),
            axis: shape.len() - 1 - axis,
        };
        division.around(self.local.t().try_clone()?)
    }

    /// The same tensor, divided along another axis.
    #[doc(alias("reshard"))]
    pub fn redistribute(&self, axis: impl AxisIndex) -> Result<Self> {
        self.cluster().call("redistribute", |call| {
            self.redistribute_in(call, resolve_axis(self.shape(), axis.signed())?)
        })
    }

    fn redistribute_in(&self, call: &mut Call<'_>, axis: usize) -> Result<Self> {
        let (cluster, old, new) =
            (self.cluster(), &self.division, Division { axis, ..self.division.clone() });
        let step = format_args!("{old}, to axis {axis}");
        if axis == old.axis || cluster.size() == 1 {
            let copy = self.local.try_clone()?;
            return call.agree(step).and_then(|()| new.around(copy));
        }
        let lens = Vec::from_iter((0..cluster.size()).map(|rank| old.range_of(rank).len()));
        let parts = cluster.cut(&self.local, axis)?;
        new.around(cluster.exchange_joined(call, step, &addressed(&parts), old.axis, &lens)?)
    }
}

impl<T: Element> fmt::Debug for DistributedTensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "DistributedTensor<{}>{}, with {:?} on {}",
            T::DTYPE,
            self.division,
            self.range(),
            self.local.device()
        )
    }
}
