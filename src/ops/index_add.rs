//! Adds at indices without atomics. For a GPU, a stable radix sort brings each destination's terms
//! together, and one invocation adds them in order. The CPU is faster going through them as they come.

use super::gather::resolve;
use super::{around, change_reshaped};
use crate::kernel::{Input, Integral, Number, Output};
use crate::{AxisIndex, Result, Tensor, TensorRef, kernel};
use anyaccel_core::{bail, resolve_axis};
use ndarray::s;

const DIGIT_BITS: u32 = 6;
const DIGITS: usize = 1 << DIGIT_BITS;
/// The keys that one invocation counts and places.
const SEGMENT: usize = 256;
/// The neighbouring lanes that one of the CPU's invocations adds to.
const BAND: usize = 64;

/// A bad index faults and becomes zero, so that the sort can trust its keys.
#[kernel]
fn index_add<T: Number, I: Integral>(index: &I, target: &Input<T, 1>) -> i64 {
    let key = resolve(*index, target.len());
    let _ = target[key];
    if key < target.len() { key as i64 } else { 0 }
}

/// Each invocation owns a band of the target's lanes.
#[kernel]
fn add_in_turn<T: Number>(
    #[index] [outer, band]: [usize; 2],
    keys: &Input<i64, 1>,
    source: &Input<T, 3>,
    target: &Output<T, 3>,
) {
    for i in 0..keys.len() {
        for inner in band * BAND..source.shape()[2].min((band + 1) * BAND) {
            let at = [outer, keys[i] as usize, inner];
            target.set(at, target.get(at) + source[[outer, i, inner]]);
        }
    }
}

#[kernel(helper)]
fn digit(key: i64, shift: u32) -> usize {
    (key >> shift) as usize & (DIGITS - 1)
}

/// Each invocation owns its column of `counts`.
#[kernel]
fn count_digits(
    #[index] segment: usize,
    keys: &Input<i64, 1>,
    shift: u32,
    counts: &Output<i64, 2>,
) {
    let mut own = [0u16; DIGITS];
    for i in segment * SEGMENT..keys.len().min((segment + 1) * SEGMENT) {
        own[digit(keys[i], shift)] += 1;
    }
    #[allow(clippy::needless_range_loop)]
    for digit in 0..DIGITS {
        counts.set([digit, segment], own[digit].into());
    }
}

/// `ends` is the running sum of the counts, so each invocation owns the places before its ends.
#[kernel]
fn place_keys(
    #[index] segment: usize,
    keys: &Input<i64, 1>,
    origins: &Input<i64, 1>,
    shift: u32,
    ends: &Input<i64, 2>,
    sorted_keys: &Output<i64, 1>,
    sorted_origins: &Output<i64, 1>,
) {
    let mut placed = [0u16; DIGITS];
    for i in (segment * SEGMENT..keys.len().min((segment + 1) * SEGMENT)).rev() {
        let digit = digit(keys[i], shift);
        placed[digit] += 1;
        let place = ends[[digit, segment]] as usize - usize::from(placed[digit]);
        sorted_keys.set(place, keys[i]);
        sorted_origins.set(place, origins[i]);
    }
}

/// The invocation at the start of a run of equal keys owns that destination.
#[kernel]
fn add_runs<T: Number>(
    #[index] position: usize,
    keys: &Input<i64, 1>,
    origins: &Input<i64, 1>,
    source: &Input<T, 3>,
    target: &Output<T, 3>,
) {
    let [_, count, width] = source.shape();
    let (outer, mut i, inner) =
        (position / width / count, position / width % count, position % width);
    let key = keys[i];
    if i > 0 && keys[i - 1] == key {
        return;
    }
    let mut sum = target.get([outer, key as usize, inner]);
    while i < count && keys[i] == key {
        sum += source[[outer, origins[i] as usize, inner]];
        i += 1;
    }
    target.set([outer, key as usize, inner], sum);
}

/// Sorts keys that are below `bound`, and gives where each came from too.
fn sort(mut keys: Tensor<i64>, bound: usize) -> Result<[Tensor<i64>; 2]> {
    let (device, count) = (keys.device().clone(), keys.len());
    let (mut origins, segments) = (device.arange::<i64>(count)?, count.div_ceil(SEGMENT));
    let (mut sorted_keys, mut sorted_origins) = (device.zeros([count])?, device.zeros([count])?);
    for shift in (0..bound.next_power_of_two().ilog2()).step_by(DIGIT_BITS as usize) {
        let counts = device.filled(&[DIGITS, segments], |counts| {
            // Each invocation writes only its own column, and reads none.
            count_digits::with(&keys, shift, counts).over([segments]).run()
        })?;
        let ends = counts.reshape([counts.len()])?.cumsum(0)?.into_shape(counts.shape())?;
        // `ends` is the running sum of these keys' counts, so each key gets a place of its own.
        place_keys::with(&keys, &origins, shift, &ends, &mut sorted_keys, &mut sorted_origins)
            .over([segments])
            .run()?;
        (keys, origins, sorted_keys, sorted_origins) = (sorted_keys, sorted_origins, keys, origins);
    }
    Ok([keys, origins])
}

impl<T: Number> TensorRef<T> {
    /// Adds each position of `source` along an axis to the position here that `indices` gives for it.
    /// A negative index counts from the end, and `source` is broadcast.
    ///
    /// Terms with the same index are added in their order, as by NumPy's `add.at`, so every device
    /// gives the same bits. One thread adds them, so a GPU is slow if most indices are equal.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) unless `indices` has one axis and `source` fits.
    /// An index out of bounds is a [`KernelFault`](crate::ErrorKind::KernelFault).
    pub fn index_add<I: Integral>(
        &mut self,
        indices: &TensorRef<I>,
        axis: impl AxisIndex,
        source: &Self,
    ) -> Result<()> {
        let axis = resolve_axis(self.shape(), axis.signed())?;
        let [outer, len, inner] = around(self.shape(), axis);
        let &[count] = indices.shape() else {
            bail!(InvalidShape, "the indices must have one axis, not shape {:?}", indices.shape());
        };
        let mut shape = self.shape().to_vec();
        shape[axis] = count;
        let source = source.broadcast(shape)?;
        [indices.device(), source.device()]
            .into_iter()
            .try_for_each(|device| self.device().check_same(device))?;
        if source.is_empty() {
            return Ok(());
        }
        let source = source.to_shape([outer, count, inner])?;
        change_reshaped(self, &[outer, len, inner], |target| {
            let keys = index_add::launch(indices, &*target.slice(s![0, .., 0])?)?;
            if target.device().is_cpu() {
                // Each invocation uses only its own band of lanes.
                return add_in_turn::with(&keys, &source, target)
                    .over([outer, inner.div_ceil(BAND)])
                    .run();
            }
            let [keys, origins] = sort(keys, len)?;
            // The keys are sorted, so each destination has one run, and only its first invocation writes.
            add_runs::with(&keys, &origins, &source, target).over([source.len()]).run()
        })
    }
}
