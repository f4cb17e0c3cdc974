//! Collectives and sends. Each rank's tensors are on its own device, and may have any strides.

use crate::Cluster;
use crate::call::Call;
use crate::mpi::Message;
use crate::parts::{decode, encode, narrow, with_len};
use anyaccel::{
    AxisIndex, DType, Element, Reduction, Result, Tensor, TensorRef, TensorView, stack,
};
use anyaccel_core::{Dims, bail, even_range, resolve_axis};
use std::fmt;

pub(crate) fn references<T: Element>(tensors: &[Tensor<T>]) -> Vec<&TensorRef<T>> {
    tensors.iter().map(|tensor| &**tensor).collect()
}

/// Each part, with the rank that it goes to.
pub(crate) fn addressed<'a, T: Element>(
    parts: &'a [TensorView<'_, T>],
) -> Vec<(usize, &'a TensorRef<T>)> {
    parts.iter().map(|part| &**part).enumerate().collect()
}

impl Cluster {
    /// Waits until every rank has called it. It does not wait for the device.
    pub fn barrier(&self) -> Result<()> {
        self.call("barrier", |call| call.agree(format_args!("waiting")))
    }

    /// Gives every rank's tensor the elements of `root`'s. All have one shape.
    #[doc(alias("bcast"))]
    pub fn broadcast<T: Element>(&self, tensor: &mut TensorRef<T>, root: usize) -> Result<()> {
        self.call("broadcast", |call| {
            self.check_rank(root).and(self.check_device(tensor))?;
            if self.size() == 1 { Ok(()) } else { self.broadcast_in(call, tensor, root) }
        })
    }

    /// Replaces each rank's tensor by the element-wise reduction of them all. All end with the same bits.
    ///
    /// # Errors
    ///
    /// Also [`InvalidArgument`](anyaccel::ErrorKind::InvalidArgument) for `bool`, and for the least or greatest of complex numbers.
    #[doc(alias("allreduce"))]
    pub fn all_reduce<T: Element>(
        &self,
        tensor: &mut TensorRef<T>,
        reduction: Reduction,
    ) -> Result<()> {
        self.call("all_reduce", |call| self.all_reduce_in(call, tensor, reduction))
    }

    pub(crate) fn all_reduce_in<T: Element>(
        &self,
        call: &mut Call<'_>,
        tensor: &mut TensorRef<T>,
        reduction: Reduction,
    ) -> Result<()> {
        reduction.check(T::DTYPE).and(self.check_device(tensor))?;
        if self.size() == 1 {
            return Ok(());
        }
        if reduction == Reduction::Sum && matches!(T::DTYPE.real(), DType::F32 | DType::F64) {
            return self.sum_in(call, tensor);
        }
        // The libraries' other reductions lose NaNs, or saturate, or round at each step.
        let (shape, len) = (Dims::checked(tensor.shape())?, tensor.len());
        let step = format_args!("{reduction:?} of {shape:?}");
        let share = self.reduce_scatter_in(call, step, &tensor.to_shape([len])?, 0, reduction)?;
        let sends = Vec::from_iter((0..self.size()).map(|rank| (rank, &*share)));
        let lens =
            Vec::from_iter((0..self.size()).map(|rank| even_range(len, self.size(), rank).len()));
        tensor.assign(&self.exchange_joined(call, step, &sends, 0, &lens)?.into_shape(&*shape)?)
    }

    /// This rank's part of what [`all_reduce`](Self::all_reduce) would give, cut along an axis as by [`scatter`](Self::scatter).
    pub fn reduce_scatter<T: Element>(
        &self,
        tensor: &TensorRef<T>,
        axis: impl AxisIndex,
        reduction: Reduction,
    ) -> Result<Tensor<T>> {
        self.call("reduce_scatter", |call| {
            let (shape, axis) = (tensor.shape(), resolve_axis(tensor.shape(), axis.signed())?);
            reduction.check(T::DTYPE)?;
            self.reduce_scatter_in(
                call,
                format_args!("{reduction:?} of {shape:?} along axis {axis}"),
                tensor,
                axis,
                reduction,
            )
        })
    }

    fn reduce_scatter_in<T: Element>(
        &self,
        call: &mut Call<'_>,
        step: fmt::Arguments<'_>,
        tensor: &TensorRef<T>,
        axis: usize,
        reduction: Reduction,
    ) -> Result<Tensor<T>> {
        let parts = self.cut(tensor, axis)?;
        let shape = Dims::checked(parts[self.rank()].shape())?;
        let flat = with_len(&[0], 0, parts[self.rank()].len());
        let mut terms = self.exchange(
            call,
            step,
            &addressed(&parts),
            &Vec::from_iter((0..self.size()).map(|rank| (rank, flat))),
        )?;
        terms[self.rank()].set_shape(&*flat)?;
        anyaccel::collective::fold(&stack(&references(&terms), 0)?, reduction)?.into_shape(&*shape)
    }

    /// All the ranks' tensors, joined along an axis in the ranks' order. Their lengths along it may differ.
    #[doc(alias("allgather", "allgatherv"))]
    pub fn all_gather<T: Element>(
        &self,
        tensor: &TensorRef<T>,
        axis: impl AxisIndex,
    ) -> Result<Tensor<T>> {
        self.call("all_gather", |call| self.all_gather_in(call, tensor, axis.signed()))
    }

    pub(crate) fn all_gather_in<T: Element>(
        &self,
        call: &mut Call<'_>,
        tensor: &TensorRef<T>,
        axis: isize,
    ) -> Result<Tensor<T>> {
        Ok(self.gather_in(call, tensor, axis, None)?.expect("every rank is a root"))
    }

    /// [`all_gather`](Self::all_gather) for `root` alone.
    #[doc(alias("gatherv"))]
    pub fn gather<T: Element>(
        &self,
        tensor: &TensorRef<T>,
        axis: impl AxisIndex,
        root: usize,
    ) -> Result<Option<Tensor<T>>> {
        self.call("gather", |call| {
            self.check_rank(root)
                .and_then(|()| self.gather_in(call, tensor, axis.signed(), Some(root)))
        })
    }

    fn gather_in<T: Element>(
        &self,
        call: &mut Call<'_>,
        tensor: &TensorRef<T>,
        axis: isize,
        root: Option<usize>,
    ) -> Result<Option<Tensor<T>>> {
        let axis = resolve_axis(tensor.shape(), axis)?;
        let (lens, roots) = (
            self.lengths_along(call, tensor, axis)?,
            root.map_or(0..self.size(), |root| root..root + 1),
        );
        let sends = Vec::from_iter(roots.clone().map(|root| (root, tensor)));
        let step = format_args!("to ranks {roots:?}");
        match roots.contains(&self.rank()) {
            true => self.exchange_joined(call, step, &sends, axis, &lens).map(Some),
            false => self.exchange(call, step, &sends, &[]).map(|_| None),
        }
    }

    /// Each rank's length along an axis. They agree on the type and on the other axes.
    pub(crate) fn lengths_along<T: Element>(
        &self,
        call: &mut Call<'_>,
        tensor: &TensorRef<T>,
        axis: usize,
    ) -> Result<Vec<usize>> {
        let (before, after) = (&tensor.shape()[..axis], &tensor.shape()[axis + 1..]);
        let step = format_args!(
            "{:?} with {before:?} before axis {axis} and {after:?} after it",
            T::DTYPE
        );
        call.agree_on(step, &[tensor.shape()[axis] as u64])?;
        Ok((0..self.size()).map(|rank| call.payload(rank)[0] as usize).collect())
    }

    /// Cuts `root`'s tensor along an axis, and gives each rank its part. Where the length does not divide, the first parts
    /// are longer by one. What the other ranks pass is not used.
    #[doc(alias("scatterv"))]
    pub fn scatter<T: Element>(
        &self,
        tensor: Option<&TensorRef<T>>,
        axis: impl AxisIndex,
        root: usize,
    ) -> Result<Tensor<T>> {
        self.call("scatter", |call| {
            self.check_rank(root)?;
            let tensor = tensor.filter(|_| self.rank() == root);
            if self.rank() == root && tensor.is_none() {
                bail!(InvalidArgument, "the root has no tensor to scatter");
            }
            call.agree_on(
                format_args!("from rank {root}"),
                &encode(tensor.map_or(&[], TensorRef::shape)),
            )?;
            let shape = decode(call.payload(root));
            let axis = resolve_axis(&shape, axis.signed())?;
            let parts = tensor.map_or(Ok(Vec::new()), |tensor| self.cut(tensor, axis))?;
            let own =
                with_len(&shape, axis, even_range(shape[axis], self.size(), self.rank()).len());
            Ok(self
                .exchange(
                    call,
                    format_args!("along axis {axis}"),
                    &addressed(&parts),
                    &[(root, own)],
                )?
                .remove(0))
        })
    }

    /// Sends each rank its tensor in the list, and returns what each has sent here. They may have any shapes.
    #[doc(alias("alltoall", "alltoallv"))]
    pub fn all_to_all<T: Element>(&self, parts: &[&TensorRef<T>]) -> Result<Vec<Tensor<T>>> {
        self.call("all_to_all", |call| self.all_to_all_in(call, parts))
    }

    pub(crate) fn all_to_all_in<T: Element>(
        &self,
        call: &mut Call<'_>,
        parts: &[&TensorRef<T>],
    ) -> Result<Vec<Tensor<T>>> {
        if parts.len() != self.size() {
            bail!(InvalidArgument, "there are {} tensors for {} ranks", parts.len(), self.size());
        }
        let mut outgoing = Vec::from_iter(parts.iter().map(|part| encode(part.shape())));
        let mut incoming = outgoing.clone();
        call.agree(format_args!("the shapes"))?;
        let messages = |shapes: &mut [[u64; 9]]| {
            let others = shapes.iter_mut().enumerate().filter(|&(peer, _)| peer != self.rank());
            Vec::from_iter(others.map(|(peer, shape)| Message {
                peer,
                bytes: size_of_val(shape),
                first: shape.as_mut_ptr().cast(),
            }))
        };
        if self.size() > 1 {
            // SAFETY: the ranks have agreed, and each sends every other one shape.
            unsafe { call.link().swap(&messages(&mut outgoing), &messages(&mut incoming)) };
        }
        let shapes = Vec::from_iter(incoming.iter().map(|shape| decode(shape)).enumerate());
        self.exchange(
            call,
            format_args!("elements"),
            &Vec::from_iter(parts.iter().copied().enumerate()),
            &shapes,
        )
    }

    /// Passes each rank's tensor so many ranks on, round a ring, and returns the one that comes here.
    #[doc(alias("sendrecv", "ppermute"))]
    pub fn shift<T: Element>(&self, tensor: &TensorRef<T>, ranks: isize) -> Result<Tensor<T>> {
        self.call("shift", |call| {
            let (size, step) = (self.size(), ranks.rem_euclid(self.size() as isize) as usize);
            let (to, from) = ((self.rank() + step) % size, (self.rank() + size - step) % size);
            call.agree_on(format_args!("by {step}"), &encode(tensor.shape()))?;
            let shape = decode(call.payload(from));
            Ok(self
                .exchange(call, format_args!("elements"), &[(to, tensor)], &[(from, shape)])?
                .remove(0))
        })
    }

    /// Sends a tensor to another rank, and waits until that one is in [`receive`](Self::receive).
    ///
    /// # Errors
    ///
    /// Also [`Cluster`](anyaccel::ErrorKind::Cluster) if it never can be, because it waits for this rank in turn.
    pub fn send<T: Element>(&self, tensor: &TensorRef<T>, to: usize) -> Result<()> {
        self.message::<T, _>([self.rank(), to], tensor.shape(), |call| {
            self.exchange(call, format_args!("elements"), &[(to, tensor)], &[]).map(drop)
        })
    }

    /// The tensor that another rank [`send`](Self::send)s. It fails as that does.
    #[doc(alias("recv"))]
    pub fn receive<T: Element>(&self, from: usize) -> Result<Tensor<T>> {
        self.message::<T, _>([from, self.rank()], &[], |call| {
            let shape = decode(call.payload(from));
            Ok(self.exchange(call, format_args!("elements"), &[], &[(from, shape)])?.remove(0))
        })
    }

    fn message<T: Element, R>(
        &self,
        [from, to]: [usize; 2],
        shape: &[usize],
        carry: impl FnOnce(&mut Call<'_>) -> Result<R>,
    ) -> Result<R> {
        self.check_rank(from.max(to))?;
        if from == to {
            bail!(InvalidArgument, "rank {from} cannot send to itself");
        }
        Call::run(self.0.membership.as_ref(), Some(from + to - self.rank()), "send", |call| {
            call.agree_on(
                format_args!("{:?} from rank {from} to rank {to}", T::DTYPE),
                &encode(shape),
            )?;
            carry(call)
        })
    }

    fn check_rank(&self, rank: usize) -> Result<()> {
        if rank >= self.size() {
            bail!(InvalidArgument, "there is no rank {rank} among {}", self.size());
        }
        Ok(())
    }

    /// One part for each rank.
    pub(crate) fn cut<'a, T: Element>(
        &self,
        tensor: &'a TensorRef<T>,
        axis: usize,
    ) -> Result<Vec<TensorView<'a, T>>> {
        let part = |rank| narrow(tensor, axis, even_range(tensor.shape()[axis], self.size(), rank));
        (0..self.size()).map(part).collect()
    }
}
