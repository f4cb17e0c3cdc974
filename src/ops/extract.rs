//! The elements, or the positions, where a mask holds. Each tile's are counted, and the running sum of the counts says
//! where they go.

use super::slices::{Unwritten, width};
use crate::device::refuse_to_record;
use crate::kernel::{Block, Cast, Input, Output};
use crate::{Element, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use anyaccel_kernels::__private::vectorised;
use std::mem::MaybeUninit;

/// A count of so many threads fits a byte.
const THREADS: usize = 128;
const ITEMS: usize = 16;
const TILE: usize = THREADS * ITEMS;

#[kernel]
fn count_tiles<M: Element>(
    block: &Block<THREADS>,
    #[index] tile: usize,
    mask: &Input<M, 1>,
) -> i64 {
    let mut counts = block.per_thread(0u32);
    block.each(|thread| {
        let mut flags = [M::ZEROED; ITEMS];
        for i in 0..ITEMS {
            if tile * TILE + i * THREADS + thread < mask.len() {
                flags[i] = mask[tile * TILE + i * THREADS + thread];
            }
        }
        for flag in flags {
            counts[thread] += flag.cast::<bool>() as u32;
        }
    });
    block.reduce(&counts, |a, b| a + b).into()
}

/// One scan ranks all of a tile's rows of threads, each in a byte of its own.
#[kernel]
fn extract<M: Element, T: Element, const POSITIONS: bool>(
    block: &Block<THREADS>,
    #[index] tile: usize,
    mask: &Input<M, 1>,
    values: &Input<T, 1>,
    ends: &Input<i64, 1>,
    kept: &Output<T, 1>,
) {
    let mut items = block.per_thread([T::ZEROED; ITEMS]);
    let mut flags = block.per_thread([0u32; ITEMS / 4]);
    let mut ranks = block.per_thread([0u32; ITEMS / 4]);
    let start = if tile > 0 { ends[tile - 1] as usize } else { 0 }.min(kept.len());
    block.each(|thread| {
        let mut loaded = [M::ZEROED; ITEMS];
        for i in 0..ITEMS {
            if tile * TILE + i * THREADS + thread < mask.len() {
                loaded[i] = mask[tile * TILE + i * THREADS + thread];
            }
        }
        for i in 0..ITEMS {
            let position = tile * TILE + i * THREADS + thread;
            if loaded[i].cast() {
                flags[thread][i / 4] |= 1 << (i % 4 * 8);
                items[thread][i] = if POSITIONS { position.cast() } else { values[position] };
            }
        }
        ranks[thread] = flags[thread];
    });
    let totals = block.scan(&mut ranks, |[a, b, c, d], [e, f, g, h]| [a + e, b + f, c + g, d + h]);
    block.each(|thread| {
        let mut before = 0u32;
        for i in 0..ITEMS {
            if flags[thread][i / 4] >> (i % 4 * 8) & 1 == 1 {
                let rank =
                    before + ((ranks[thread][i / 4] - flags[thread][i / 4]) >> (i % 4 * 8) & 255);
                kept.set(start + rank as usize % TILE, items[thread][i]);
            }
            before += totals[i / 4] >> (i % 4 * 8) & 255;
        }
    });
}

fn count_on_the_cpu<M: Element>(mask: &TensorRef<M>, counts: &mut TensorRef<i64>) -> Result<()> {
    const TOGETHER: usize = 64;
    mask.device().run_loop("count", (mask, Unwritten(counts)), |workers, (mask, counts)| {
        let pieces = mask.chunks(TILE * TOGETHER).zip(counts.chunks_mut(TOGETHER));
        workers.share(width(workers, size_of_val(mask) / 4, 1), pieces, |(mask, counts)| {
            vectorised(
                #[inline(always)]
                || {
                    for (tile, count) in mask.chunks(TILE).zip(counts) {
                        count.write(
                            tile.iter()
                                .map(|flag| u16::from(flag.cast::<bool>()))
                                .fold(0, u16::wrapping_add)
                                .into(),
                        );
                    }
                },
            )
        });
        Ok(())
    })
}

fn extract_on_the_cpu<M: Element, T: Element, const POSITIONS: bool>(
    mask: &TensorRef<M>,
    values: &TensorRef<T>,
    ends: &TensorRef<i64>,
    kept: &mut TensorRef<T>,
) -> Result<()> {
    mask.device().run_loop(
        "extract",
        (mask, values, ends, Unwritten(kept)),
        |workers, (mask, values, ends, mut rest)| {
            let total = rest.len();
            let outputs = ends.iter().map(move |&end| {
                rest.split_off_mut(..end as usize + rest.len() - total).unwrap_or_default()
            });
            let tiles = mask
                .chunks(TILE)
                .zip(outputs)
                .enumerate()
                .filter(|(_, (_, kept))| !kept.is_empty());
            workers.share(width(workers, mask.len(), 3), tiles, |(tile, (mask, kept))| {
                // Every element is stored, and only those that are kept move the end on. So no branch depends on the mask.
                let (mut own, mut count) = ([MaybeUninit::uninit(); TILE], 0);
                let values = if POSITIONS { values } else { &values[tile * TILE..][..mask.len()] };
                for (offset, flag) in mask.iter().enumerate() {
                    own[count % TILE].write(if POSITIONS {
                        (tile * TILE + offset).cast()
                    } else {
                        values[offset]
                    });
                    count += usize::from(flag.cast::<bool>());
                }
                kept.copy_from_slice(&own[..count]);
            });
            Ok(())
        },
    )
}

/// A mask whose flags have been counted.
pub(super) struct Selection<'a, M> {
    mask: &'a TensorRef<M>,
    ends: Tensor<i64>,
    count: usize,
}

impl<'a, M: Element> Selection<'a, M> {
    /// The mask is a packed vector. This waits for it.
    pub(super) fn new(mask: &'a TensorRef<M>) -> Result<Self> {
        refuse_to_record("an operation whose result's length depends on the elements")?;
        let (device, tiles) = (mask.device(), mask.len().div_ceil(TILE));
        let counts = device.filled(&[tiles], |counts| match device.is_cpu() {
            true => count_on_the_cpu(mask, counts),
            false => count_tiles::with(mask).collect_into(counts),
        })?;
        let ends = if tiles > 1 { counts.cumsum(0)? } else { counts };
        let count =
            if tiles > 0 { ends.view().narrow(0, tiles - 1..tiles).item()? as usize } else { 0 };
        Ok(Self { mask, ends, count })
    }

    fn gather<T: Element, const POSITIONS: bool>(
        &self,
        values: &TensorRef<T>,
    ) -> Result<Tensor<T>> {
        let Self { mask, ends, count } = self;
        mask.device().filled(&[*count], |kept| match mask.device().is_cpu() {
            true => extract_on_the_cpu::<M, T, POSITIONS>(mask, values, ends, kept),
            false => {
                extract::with::<M, T, POSITIONS>(mask, values, ends, kept).over(ends.shape()).run()
            }
        })
    }

    /// `values` is a packed vector as long as the mask.
    pub(super) fn of<T: Element>(&self, values: &TensorRef<T>) -> Result<Tensor<T>> {
        self.gather::<T, false>(values)
    }

    pub(super) fn positions(&self) -> Result<Tensor<i64>> {
        self.gather::<i64, true>(&self.ends)
    }
}

/// Takes the last axis off row-major positions, and returns their coordinates along it.
#[kernel]
fn unravel<T: crate::kernel::Integral>(position: &mut T, len: u64) -> T {
    let own = position.cast::<u64>();
    // Division is several times as fast in 32 bits.
    let outer = if (own | len) >> 32 == 0 { u64::from(own as u32 / len as u32) } else { own / len };
    *position = outer.cast();
    (own - outer * len).cast()
}

impl<T: Element> TensorRef<T> {
    /// The elements where a mask holds, as a vector in row-major order. The mask is broadcast to this shape. It waits for
    /// the mask, to learn the length.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let x = Device::auto()?.upload(&array![[5, -1], [0, 7]])?;
    /// assert_eq!(x.extract(&x.greater(0)?)?.download()?, array![5, 7].into_dyn());
    /// assert_eq!(x.flat_nonzero()?.download()?, array![0, 1, 3].into_dyn());
    /// assert_eq!(x.nonzero()?[1].download()?, array![0, 1, 1].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if the mask does not broadcast to this shape.
    #[doc(alias = "masked_select", alias = "compress")]
    pub fn extract(&self, mask: &TensorRef<bool>) -> Result<Tensor<T>> {
        self.device().check_same(mask.device())?;
        let mask = mask
            .broadcast(self.shape())
            .map_err(|error| error.context("the mask"))?
            .into_packed(&[self.len()])?;
        Selection::new(&mask)?.of(&self.view().into_packed(&[self.len()])?)
    }

    /// The row-major positions of the elements that are not zero or `false`. It waits, as [`extract`](Self::extract) does.
    #[doc(alias = "flatnonzero")]
    pub fn flat_nonzero(&self) -> Result<Tensor<i64>> {
        Selection::new(&self.view().into_packed(&[self.len()])?)?.positions()
    }

    /// [`flat_nonzero`](Self::flat_nonzero) as one vector of coordinates for each axis.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](crate::ErrorKind::InvalidShape) if there are no axes.
    #[doc(alias = "argwhere")]
    pub fn nonzero(&self) -> Result<Vec<Tensor<i64>>> {
        let Some((_, later)) = self.shape().split_first() else {
            bail!(InvalidShape, "the element of shape [] has no coordinates")
        };
        let mut positions = self.flat_nonzero()?;
        let coordinates =
            later.iter().rev().map(|&len| unravel::launch(&mut positions, len as u64));
        let coordinates = coordinates.collect::<Result<Vec<_>>>()?;
        Ok([positions].into_iter().chain(coordinates.into_iter().rev()).collect())
    }
}
