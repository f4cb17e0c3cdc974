//! Moves tensors' elements between ranks, by NCCL or by MPI, once the ranks have agreed to.

use crate::Cluster;
use crate::call::Call;
use crate::mpi::Message;
use crate::parts::{consecutive, narrow_mut, with_len};
use crate::staging::Work;
use anyaccel::{DType, Element, Result, Tensor, TensorRef};
use anyaccel_core::Dims;
use std::fmt;
use std::ops::Range;

/// A range of one tensor's elements in row-major order, and the rank that it goes to or comes from.
#[derive(Clone)]
pub(crate) struct Piece {
    pub peer: usize,
    pub tensor: usize,
    pub range: Range<usize>,
}

impl Cluster {
    /// Agrees on a step, and sends and receives its pieces. Those that two ranks share come in the same order on both, and
    /// none is from this rank to itself. What no piece fills in an output is left with any values.
    pub(crate) fn transfer<T: Element>(
        &self,
        call: &mut Call<'_>,
        step: fmt::Arguments<'_>,
        (inputs, sends): (&[&TensorRef<T>], &[Piece]),
        (outputs, receives): (&mut [&mut TensorRef<T>], &[Piece]),
    ) -> Result<()> {
        self.lend(inputs, outputs, false, &mut |stream, addresses| {
            let messages = |pieces: &[Piece], addresses: &[*mut u8]| {
                Vec::from_iter(pieces.iter().filter(|piece| !piece.range.is_empty()).map(|piece| {
                    Message {
                        peer: piece.peer,
                        first: addresses[piece.tensor]
                            .wrapping_add(piece.range.start * size_of::<T>()),
                        bytes: piece.range.len() * size_of::<T>(),
                    }
                }))
            };
            let (sends, receives) =
                (messages(sends, addresses), messages(receives, &addresses[inputs.len()..]));
            call.agree(format_args!("{:?} {step}", T::DTYPE))?;
            // SAFETY: the ranks have agreed, and each piece lies in a tensor that is lent.
            unsafe {
                match (stream, &self.0.nccl) {
                    _ if sends.is_empty() && receives.is_empty() => {}
                    (Some(on), Ok(nccl)) => call.or_abort(nccl.swap(on, &sends, &receives)),
                    _ => call.link().swap(&sends, &receives),
                }
            }
            Ok(())
        })
    }

    /// [`transfer`](Self::transfer) of whole tensors, of which those that come are new and have these shapes. A rank may send to itself.
    pub(crate) fn exchange<T: Element>(
        &self,
        call: &mut Call<'_>,
        step: fmt::Arguments<'_>,
        sends: &[(usize, &TensorRef<T>)],
        receives: &[(usize, Dims<usize>)],
    ) -> Result<Vec<Tensor<T>>> {
        let (inputs, outgoing, own) = self.sort_sends(sends)?;
        let mut own = own.into_iter();
        let new = |(peer, shape): &(usize, Dims<usize>)| match *peer == self.rank() {
            true => own.next().expect("a rank sends what it expects of itself").try_clone(),
            // SAFETY: the transfer fills it, or else it is dropped. Packed outputs are never read.
            false => unsafe { self.device().unwritten(shape) },
        };
        let mut results = receives.iter().map(new).collect::<Result<Vec<_>>>()?;
        let (mut outputs, mut incoming) = (Vec::new(), Vec::new());
        for (result, &(peer, _)) in
            results.iter_mut().zip(receives).filter(|own| own.1.0 != self.rank())
        {
            incoming.push(Piece { peer, tensor: outputs.len(), range: 0..result.len() });
            outputs.push(&mut **result);
        }
        self.transfer(call, step, (&inputs, &outgoing), (&mut outputs, &incoming))?;
        Ok(results)
    }

    /// [`exchange`](Self::exchange) that joins what comes along an axis. It has a piece from each rank, this one too, of these lengths.
    pub(crate) fn exchange_joined<T: Element>(
        &self,
        call: &mut Call<'_>,
        step: fmt::Arguments<'_>,
        sends: &[(usize, &TensorRef<T>)],
        axis: usize,
        lens: &[usize],
    ) -> Result<Tensor<T>> {
        let (inputs, outgoing, own) = self.sort_sends(sends)?;
        let (own, (ranges, end)) = (own[0], consecutive(lens.iter().copied()));
        // SAFETY: each range is written below, or else the tensor is dropped.
        let mut joined = unsafe { self.device().unwritten(&with_len(own.shape(), axis, end))? };
        let others = || ranges.iter().cloned().enumerate().filter(|&(peer, _)| peer != self.rank());
        if own.shape()[..axis].iter().all(|&len| len == 1) {
            let step_len: usize = own.shape()[axis + 1..].iter().product();
            let piece = |(peer, at): (usize, Range<usize>)| Piece {
                peer,
                tensor: 0,
                range: at.start * step_len..at.end * step_len,
            };
            self.transfer(
                call,
                step,
                (&inputs, &outgoing),
                (&mut [&mut *joined], &Vec::from_iter(others().map(piece))),
            )?;
        } else {
            let sends =
                Vec::from_iter(sends.iter().copied().filter(|&(peer, _)| peer != self.rank()));
            let shapes = Vec::from_iter(
                others().map(|(peer, at)| (peer, with_len(own.shape(), axis, at.len()))),
            );
            for (piece, (_, at)) in
                self.exchange(call, step, &sends, &shapes)?.into_iter().zip(others())
            {
                narrow_mut(&mut joined, axis, at)?.assign(&piece)?;
            }
        }
        narrow_mut(&mut joined, axis, ranges[self.rank()].clone())?.assign(own).map(|()| joined)
    }

    /// The tensors that go to other ranks, their pieces, and the tensors that stay here.
    #[allow(clippy::type_complexity)]
    fn sort_sends<'a, T: Element>(
        &self,
        sends: &[(usize, &'a TensorRef<T>)],
    ) -> Result<(Vec<&'a TensorRef<T>>, Vec<Piece>, Vec<&'a TensorRef<T>>)> {
        let (mut inputs, mut outgoing, mut own) =
            (Vec::<&TensorRef<T>>::new(), Vec::new(), Vec::new());
        for &(peer, tensor) in sends {
            self.check_device(tensor)?;
            if peer == self.rank() {
                own.push(tensor);
                continue;
            }
            // One tensor that goes to many is packed or staged once.
            if inputs.last().is_none_or(|&last| !std::ptr::eq(last, tensor)) {
                inputs.push(tensor);
            }
            outgoing.push(Piece { peer, tensor: inputs.len() - 1, range: 0..tensor.len() });
        }
        Ok((inputs, outgoing, own))
    }

    /// There are other ranks.
    pub(crate) fn broadcast_in<T: Element>(
        &self,
        call: &mut Call<'_>,
        tensor: &mut TensorRef<T>,
        root: usize,
    ) -> Result<()> {
        let (shape, bytes) = (Dims::checked(tensor.shape())?, tensor.len() * size_of::<T>());
        let work: Work<'_> = &mut |stream, addresses| {
            call.agree(format_args!("{:?} {shape:?} from rank {root}", T::DTYPE))?;
            // SAFETY: the ranks have agreed, the tensor is lent, and the root's is only read.
            unsafe {
                match (stream, &self.0.nccl) {
                    (Some(on), Ok(nccl)) => {
                        call.or_abort(nccl.broadcast(on, addresses[0], bytes, root))
                    }
                    _ => call.link().communicator.broadcast(addresses[0], bytes, root),
                }
            }
            Ok(())
        };
        match self.rank() == root {
            true => self.lend(&[tensor], &mut [], false, work),
            false => self.lend(&[], &mut [tensor], false, work),
        }
    }

    /// The transport's own sum, for `f32`, `f64` and their complex numbers. There are other ranks.
    pub(crate) fn sum_in<T: Element>(
        &self,
        call: &mut Call<'_>,
        tensor: &mut TensorRef<T>,
    ) -> Result<()> {
        let (shape, bytes, part) =
            (Dims::checked(tensor.shape())?, tensor.len() * size_of::<T>(), T::DTYPE.real());
        self.lend(&[], &mut [tensor], true, &mut |stream, addresses| {
            let step = format_args!("Sum of {:?} {shape:?}", T::DTYPE);
            // SAFETY: the tensor is lent, and NCCL gets it only once the ranks have agreed.
            unsafe {
                match (stream, &self.0.nccl) {
                    (Some(on), Ok(nccl)) => call
                        .agree(step)
                        .map(|()| call.or_abort(nccl.sum(on, addresses[0], bytes, part))),
                    _ => self.sum_on_host(call, step, addresses[0], bytes, part),
                }
            }
        })
    }

    /// A few floats travel with the agreement, and are added in the ranks' order.
    ///
    /// # Safety
    ///
    /// The memory holds `f32`s or `f64`s that nothing else uses, and `step` names their number and type.
    pub(crate) unsafe fn sum_on_host(
        &self,
        call: &mut Call<'_>,
        step: fmt::Arguments<'_>,
        first: *mut u8,
        bytes: usize,
        dtype: DType,
    ) -> Result<()> {
        let (mut own, len) = (crate::link::Payload::default(), bytes / dtype.size());
        let is_single = dtype == DType::F32;
        // SAFETY: the caller lends the memory, and MPI gets it only once the ranks have agreed.
        unsafe {
            if len > own.len() {
                return call
                    .agree(step)
                    .map(|()| call.link().communicator.sum(first, bytes, dtype));
            }
            let (singles, doubles) = (first.cast::<f32>(), first.cast::<f64>());
            for (at, bits) in own[..len].iter_mut().enumerate() {
                *bits = if is_single { f64::from(*singles.add(at)) } else { *doubles.add(at) }
                    .to_bits();
            }
            call.agree_on(step, &own)?;
            for at in 0..len {
                let sum: f64 =
                    (0..self.size()).map(|rank| f64::from_bits(call.payload(rank)[at])).sum();
                if is_single { *singles.add(at) = sum as f32 } else { *doubles.add(at) = sum }
            }
        }
        Ok(())
    }
}
