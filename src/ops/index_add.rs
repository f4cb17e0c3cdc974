//! Sums at indices, with the same result on every device and in every run. The CPU goes through the indices as
//! they come. A GPU sorts them, which brings each destination's terms together in their order. Under `fast` precision
//! it leaves the order to chance instead.

use super::cumulative::repeatable_sums;
use super::gather::{out_of_bounds, resolve};
use super::lanes::{around, change_reshaped, with_len};
use super::slices::{rows_per_piece, width};
use super::sort::sorted_keys;
use crate::kernel::{Atomic, AtomicNumber, Input, Integral, Number, Output};
use crate::{AxisIndex, DType, Element, Precision, Result, Tensor, TensorRef, kernel};
use anyaccel_core::{bail, resolve_axis};
use anyaccel_kernels::__private::vectorised;

/// Many terms are added in chunks of this many, or of four for each destination if that is more. Each chunk's sums start
/// from zero, so chunks can be done at once.
const MIN_CHUNK: usize = 1024;
/// So few take less time as one chunk.
const MAX_IN_ORDER: usize = 4096;
/// The key of a place that only fills up the last chunk, or whose index is bad, is the number of destinations.
const MAX_DESTINATIONS: usize = u32::MAX as usize;

/// Its name is the one that a fault gives.
#[kernel]
fn index_add<I: Integral>(index: &I, destinations: &Input<u32, 1>) -> u32 {
    checked_key(*index, destinations)
}

/// Only the length of `destinations` matters.
#[kernel(helper)]
pub(super) fn checked_key<I: Integral>(index: I, destinations: &Input<u32, 1>) -> u32 {
    let key = resolve(index, destinations.len());
    if key < destinations.len() { key as u32 } else { destinations[key] }
}

/// The invocation at the start of a run of equal keys owns that destination.
#[kernel]
fn add_runs<T: Number>(
    #[index] [outer, chunk, first, inner]: [usize; 4],
    keys: &Input<u32, 2>,
    origins: &Input<u32, 2>,
    source: &Input<T, 3>,
    sums: &Output<T, 4>,
) {
    const TOGETHER: usize = 4;
    let (key, len) = (keys[[chunk, first]], keys.shape()[1]);
    if first > 0 && keys[[chunk, first - 1]] == key || key as usize >= sums.shape()[2] {
        return;
    }
    let (at, mut next) = ([outer, chunk, key as usize, inner], first);
    let mut sum = sums.get(at);
    loop {
        // The loads of several terms are in flight together.
        let (mut terms, mut count) = ([T::ZERO; TOGETHER], 0);
        for i in 0..TOGETHER {
            let own = (next + i).min(len - 1);
            let origin = origins[[chunk, own]] as usize;
            if next + i < len && keys[[chunk, own]] == key {
                (terms[i], count) = (source[[outer, chunk * len + origin, inner]], i + 1);
            }
        }
        for i in 0..TOGETHER {
            sum = if i < count { sum + terms[i] } else { sum };
        }
        next += TOGETHER;
        if count < TOGETHER {
            break;
        }
    }
    sums.set(at, sum);
}

/// The first position in a chunk whose key is not below this one.
#[kernel]
fn run_starts(#[index] [chunk, key]: [usize; 2], keys: &Input<u32, 2>) -> u32 {
    let (mut low, mut high) = (0, keys.shape()[1]);
    while low < high {
        let middle = (low + high) / 2;
        if (keys[[chunk, middle]] as usize) < key { low = middle + 1 } else { high = middle }
    }
    low as u32
}

/// [`add_runs`] with an invocation for each destination, where those are few.
#[kernel]
fn add_long_runs<T: Number>(
    #[index] [outer, chunk, key, inner]: [usize; 4],
    starts: &Input<u32, 2>,
    origins: &Input<u32, 2>,
    source: &Input<T, 3>,
    sum: &mut T,
) {
    // The longest run sets the time, so it keeps many loads in flight.
    const MANY: usize = 32;
    const FEW: usize = 4;
    let (mut next, end) = (starts[[chunk, key]] as usize, starts[[chunk, key + 1]] as usize);
    let first = chunk * origins.shape()[1];
    while next + MANY <= end {
        let mut terms = [T::ZERO; MANY];
        for i in 0..MANY {
            terms[i] = source[[outer, first + origins[[chunk, next + i]] as usize, inner]];
        }
        for i in 0..MANY {
            *sum += terms[i];
        }
        next += MANY;
    }
    while next < end {
        let mut terms = [T::ZERO; FEW];
        for i in 0..FEW {
            let origin = origins[[chunk, (next + i).min(end - 1)]] as usize;
            terms[i] = source[[outer, first + origin, inner]];
        }
        for i in 0..FEW {
            *sum = if next + i < end { *sum + terms[i] } else { *sum };
        }
        next += FEW;
    }
}

#[kernel]
fn add_atomically<T: AtomicNumber, I: Integral>(
    #[index] [outer, _, inner]: [usize; 3],
    index: &I,
    term: &T,
    target: &Atomic<T, 3>,
) {
    target.fetch_add([outer, resolve(*index, target.shape()[1]), inner], *term);
}

/// `sums` has an axis of chunks after its first.
fn add_on_the_cpu<T: Number, I: Integral>(
    indices: &TensorRef<I>,
    source: &TensorRef<T>,
    chunk: usize,
    sums: &mut TensorRef<T>,
) -> Result<()> {
    let (len, inner) = (sums.shape()[2], sums.shape()[3]);
    source.device().run_loop(
        "index_add",
        (indices, source, sums),
        move |workers, (indices, source, sums)| {
            // Short lanes are one chunk each, and a thread takes many.
            let together = if chunk == indices.len() { rows_per_piece(chunk * inner) } else { 1 };
            let pieces = source.chunks(together * indices.len() * inner).flat_map(|lanes| {
                indices.chunks(chunk).zip(lanes.chunks(together * chunk * inner))
            });
            workers.try_share(
                width(workers, source.len(), 3),
                pieces.zip(sums.chunks_mut(together * len * inner)),
                |((indices, source), sums)| {
                    let lanes = source
                        .chunks_exact(indices.len() * inner)
                        .zip(sums.chunks_exact_mut(len * inner));
                    let bad = vectorised(
                        #[inline(always)]
                        || {
                            for (source, sums) in lanes {
                                add_chunk(indices, source, inner, sums)?;
                            }
                            Ok(())
                        },
                    );
                    bad.map_err(|index: I| out_of_bounds("index_add", index.cast(), len))
                },
            )
        },
    )
}

/// Stops at an index that is out of bounds.
#[inline(always)]
fn add_chunk<T: Number, I: Integral>(
    indices: &[I],
    source: &[T],
    inner: usize,
    sums: &mut [T],
) -> std::result::Result<(), I> {
    if inner == 1 {
        for (&index, &term) in indices.iter().zip(source) {
            let sum = sums.get_mut(resolve(index, sums.len())).ok_or(index)?;
            *sum = sum.plus(term);
        }
        return Ok(());
    }
    let len = sums.len() / inner;
    for (&index, terms) in indices.iter().zip(source.chunks_exact(inner)) {
        let position = Some(resolve(index, len)).filter(|&own| own < len).ok_or(index)?;
        for (sum, &term) in sums[position * inner..].iter_mut().zip(terms) {
            *sum = sum.plus(term);
        }
    }
    Ok(())
}

/// A vector of `len` elements that take no memory.
pub(super) fn destinations(like: &Tensor<u32>, len: usize) -> Result<crate::TensorView<'_, u32>> {
    if len >= MAX_DESTINATIONS {
        bail!(
            InvalidShape,
            "an axis of {len} is too long to scatter into: the limit is {}",
            MAX_DESTINATIONS - 1
        );
    }
    like.broadcast([len])
}

fn add_by_sorting<T: Number, I: Integral>(
    indices: &TensorRef<I>,
    source: &TensorRef<T>,
    chunk: usize,
    sums: &mut TensorRef<T>,
) -> Result<()> {
    let (device, count, &[outer, chunks, len, inner]) =
        (source.device(), indices.len(), sums.shape())
    else {
        return Ok(());
    };
    let unread = device.uninitialised(&[1])?;
    let keys = device.filled(&[chunks * chunk], |keys| {
        keys.view_mut().into_narrowed(0, count..chunks * chunk).fill(len as u32)?;
        index_add::with(indices, &destinations(&unread, len)?)
            .collect_into(&mut keys.view_mut().into_narrowed(0, 0..count))
    })?;
    let [keys, origins] = sorted_keys(keys.into_shape([chunks, chunk])?, len as u32)?;
    if chunks > 1 && u32::try_from(chunk).is_ok() {
        let starts = run_starts::with(&keys).over([chunks, len + 1]).collect()?;
        return add_long_runs::launch(&starts, &origins, source, sums);
    }
    add_runs::with(&keys, &origins, source, sums).over([outer, chunks, chunk, inner]).run()
}

/// Returns false unless the order may be left to chance.
fn add_unordered<T: Number, I: Integral>(
    indices: &TensorRef<I>,
    source: &TensorRef<T>,
    target: &mut TensorRef<T>,
) -> Result<bool> {
    fn add_as<T: Element, A: AtomicNumber, I: Integral>(
        indices: &TensorRef<I>,
        source: &TensorRef<T>,
        target: &mut TensorRef<T>,
    ) -> Result<bool> {
        let (Some(source), Some(mut target)) =
            (source.same_type::<A>(), target.same_type_mut::<A>())
        else {
            return Ok(false);
        };
        add_atomically::with(indices.reshape([indices.len(), 1])?, source, &mut target)
            .over(source.shape())
            .run()
            .map(|()| true)
    }
    let is_fast = source.device().precision() == Precision::Fast
        && source.device().info().capabilities().float_atomics;
    if const { matches!(T::DTYPE, DType::F32) } && is_fast {
        add_as::<T, f32, I>(indices, source, target)
    } else if const { matches!(T::DTYPE, DType::F64) } && is_fast {
        add_as::<T, f64, I>(indices, source, target)
    } else {
        Ok(false)
    }
}

impl<T: Number> TensorRef<T> {
    /// Adds each position of `source` along an axis to the position here that `indices` gives for it.
    /// A negative index counts from the end, and `source` is broadcast.
    ///
    /// Every device gives the same bits, run after run. Up to 4096 indices, or four for each position here, are added in
    /// their order, as by NumPy's `add.at`; more are added in chunks. Under `fast` precision a GPU adds `f32`
    /// and `f64` in any order, which is quicker where the axis is long.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless `indices` has one axis and `source` fits.
    /// An index out of bounds is a [`KernelFault`](crate::ErrorKind::KernelFault).
    #[doc(alias = "scatter_add")]
    pub fn index_add<I: Integral>(
        &mut self,
        indices: &TensorRef<I>,
        axis: impl AxisIndex,
        source: &Self,
    ) -> Result<()> {
        let (device, axis) = (source.device(), resolve_axis(self.shape(), axis.signed())?);
        let [outer, len, inner] = around(self.shape(), axis);
        let &[count] = indices.shape() else {
            bail!(InvalidShape, "the indices must have one axis, not shape {:?}", indices.shape());
        };
        let source = source.broadcast(&*with_len(self.shape(), axis, count))?;
        [indices.device(), device]
            .into_iter()
            .try_for_each(|device| self.device().check_same(device))?;
        if source.is_empty() {
            return Ok(());
        }
        if len == 0 {
            bail!(
                InvalidShape,
                "axis {axis} of shape {:?} has no position to add to",
                self.shape()
            );
        }
        let (is_cpu, chunk) = (device.is_cpu(), len.saturating_mul(4).max(MIN_CHUNK));
        let chunk = if count <= MAX_IN_ORDER { count } else { chunk.min(count) };
        let (indices, source) = match is_cpu {
            true => {
                (indices.view().into_packed(&[count])?, source.into_packed(&[outer, count, inner])?)
            }
            false => (indices.to_shape([count])?, source.into_reshaped(&[outer, count, inner])?),
        };
        let add = if is_cpu { add_on_the_cpu } else { add_by_sorting };
        change_reshaped(self, &[outer, len, inner], is_cpu, |target| {
            if !is_cpu && add_unordered(&indices, &source, target)? {
                return Ok(());
            }
            if chunk == count {
                return add(
                    &indices,
                    &source,
                    chunk,
                    &mut *target.view_mut().into_shape([outer, 1, len, inner])?,
                );
            }
            let mut sums = device.zeros([outer, count.div_ceil(chunk), len, inner])?;
            add(&indices, &source, chunk, &mut sums)?;
            let sums =
                repeatable_sums(sums.into_shape([outer, count.div_ceil(chunk), len * inner])?)?;
            target.add_assign(sums.reshape([outer, len, inner])?)
        })
    }
}
