//! Random permutations, as a Feistel cipher on pairs of numbers below a side (Black and Rogaway, 2002). A result beyond the
//! length is enciphered again. Each position is found alone, with no sort and no swaps.

use super::distributions::{PERMUTATION, philox};
use crate::kernel::{Cast, Integral, Value};
use crate::ops::slices::{PIECE, Unwritten, width};
use crate::{Device, Result, Tensor, TensorRef, kernel};
use anyaccel_core::bail;
use anyaccel_kernels::__private::vectorised;

const ROUNDS: usize = 12;
/// A smaller cipher would need more rounds to make every permutation as likely.
const MIN_SIDE: usize = 32;
/// Up to this side, half of a hash's bits are enough to pick a number below it.
const SMALL_SIDE: u32 = 1 << 16;

#[derive(Clone, Copy, Value)]
struct Cipher {
    /// It is even, since otherwise every permutation would be.
    side: u32,
    len: u64,
    keys: [u32; ROUNDS],
}

#[kernel(helper)]
#[inline(always)]
fn round((left, right): (u32, u32), key: u32, side: u32) -> (u32, u32) {
    let hash = (right ^ key).wrapping_mul(0x9e37_79b9);
    let hash = (hash ^ hash >> 15).wrapping_mul(0xd251_1f53);
    let hash = hash ^ hash << 7;
    let step = if side <= SMALL_SIDE {
        ((hash >> 16) * side) >> 16
    } else {
        ((u64::from(hash) * u64::from(side)) >> 32) as u32
    };
    (right, (left + step).min((left + step).wrapping_sub(side)))
}

/// Enciphers a pair until it is a position.
#[kernel(helper)]
#[inline(always)]
fn walk(mut pair: (u32, u32), cipher: Cipher) -> u64 {
    loop {
        for i in 0..ROUNDS {
            pair = round(pair, cipher.keys[i], cipher.side);
        }
        let position = u64::from(pair.0) * u64::from(cipher.side) + u64::from(pair.1);
        if position < cipher.len {
            return position;
        }
    }
}

#[kernel]
fn permutation<T: Integral>(#[index] position: usize, cipher: Cipher) -> T {
    let side = cipher.side as usize;
    walk(((position / side) as u32, (position % side) as u32), cipher).cast()
}

fn fill_on_the_cpu<T: Integral>(
    device: &Device,
    cipher: Cipher,
    positions: &mut TensorRef<T>,
) -> Result<()> {
    const LANES: usize = 256;
    device.run_loop("permutation", Unwritten(positions), move |workers, positions| {
        let side = cipher.side as usize;
        let piece = PIECE.next_multiple_of(side);
        workers.share(
            width(workers, positions.len(), 40),
            positions.chunks_mut(piece).enumerate(),
            |(number, positions)| {
                vectorised(
                    #[inline(always)]
                    || {
                        for (row, positions) in
                            (number * piece / side..).zip(positions.chunks_mut(side))
                        {
                            for (first, positions) in
                                (0..).step_by(LANES).zip(positions.chunks_mut(LANES))
                            {
                                let (mut lefts, mut rights) = (
                                    [row as u32; LANES],
                                    std::array::from_fn::<_, LANES, _>(|lane| first + lane as u32),
                                );
                                for key in cipher.keys {
                                    for (left, right) in
                                        lefts.iter_mut().zip(&mut rights).take(positions.len())
                                    {
                                        (*left, *right) = round((*left, *right), key, cipher.side);
                                    }
                                }
                                for ((own, left), right) in
                                    positions.iter_mut().zip(lefts).zip(rights)
                                {
                                    let position = u64::from(left) * side as u64 + u64::from(right);
                                    own.write(
                                        if position < cipher.len {
                                            position
                                        } else {
                                            walk((left, right), cipher)
                                        }
                                        .cast(),
                                    );
                                }
                            }
                        }
                    },
                )
            },
        );
        Ok(())
    })
}

impl Device {
    /// The numbers from 0 to `len - 1` in a random order, which depends only on the seed and the length. To shuffle a
    /// tensor, [`take`](TensorRef::take) them.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `T` cannot hold them.
    #[doc(alias = "randperm", alias = "shuffle")]
    pub fn permutation<T: Integral>(&self, len: usize, seed: u64) -> Result<Tensor<T>> {
        if len.saturating_sub(1) as u64 > T::HIGHEST.cast() {
            bail!(InvalidArgument, "{} cannot hold the positions of {len} elements", T::DTYPE);
        }
        self.filled(&[len], |positions| {
            let side = (len.isqrt() + 1).max(MIN_SIDE).next_multiple_of(2) as u32;
            let key = |round: usize| {
                philox([len as u32, (len as u64 >> 32) as u32, PERMUTATION, round as u32], seed)[0]
            };
            let cipher = Cipher { side, len: len as u64, keys: std::array::from_fn(key) };
            match self.is_cpu() {
                true => fill_on_the_cpu(self, cipher, positions),
                false => permutation::with(cipher).collect_into(positions),
            }
        })
    }
}
