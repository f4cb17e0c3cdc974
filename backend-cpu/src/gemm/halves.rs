//! `f16` and `bf16` products: blocks are widened to `f32`, summed there, and rounded once.

use super::{Matrix, Tile, for_each_tile, native, width};
use crate::Workers;
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::ops::Gemm;
use anyaccel_core::{Address, Result};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use std::mem::MaybeUninit;
use std::slice;

/// The side of a block: long enough that widening costs little beside multiplying.
const BLOCK: usize = 512;
/// Blocks with no more elements than this in all fit on the stack.
const SMALL: usize = 1024;

pub(super) trait Half: Copy + Into<f32> {
    fn round(value: f32) -> Self;
    fn widen_all(from: &[Self], to: &mut [f32]);
    fn round_all(from: &[f32], to: &mut [Self]);
}

macro_rules! halves {
    ($($type:ty),*) => {$(
        impl Half for $type {
            fn round(value: f32) -> Self {
                Self::from_f32(value)
            }
            fn widen_all(from: &[Self], to: &mut [f32]) {
                from.convert_to_f32_slice(to);
            }
            fn round_all(from: &[f32], to: &mut [Self]) {
                to.convert_from_f32_slice(from);
            }
        }
    )*};
}
halves!(f16, bf16);

/// # Safety
///
/// The operands are valid host memory of type `T`, and no other thread uses the output.
pub(super) unsafe fn run<T: Half>(workers: &Workers, op: &Gemm) -> Result<()> {
    let [m, n, k] = op.dimensions().map(|len| len.min(BLOCK));
    let (width, each) = (width(workers, op), m * n + m * k + k * n);
    let (mut stack, heap);
    let scratch = if width * each <= SMALL {
        stack = MaybeUninit::<[f32; SMALL]>::uninit();
        Address::new(stack.as_mut_ptr())
    } else {
        heap = HostBuffer::new(width * each * size_of::<f32>())?;
        heap.address()
    };
    // SAFETY: either buffer holds this many numbers.
    unsafe { scratch.as_ptr::<f32>().write_bytes(0, width * each) };
    let (alpha, beta) = (op.alpha().re as f32, op.beta().re as f32);
    for_each_tile::<T>(workers, width, op, |thread, tile| {
        // SAFETY: each thread has its own part of the scratch and of the output.
        unsafe {
            let scratch =
                slice::from_raw_parts_mut(scratch.as_ptr::<f32>().add(thread * each), each);
            let (sums, rest) = scratch.split_at_mut(m * n);
            let (wide_a, wide_b) = rest.split_at_mut(m * k);
            multiply::<T>(tile, alpha, beta, [sums, wide_a, wide_b]);
        }
    });
    Ok(())
}

unsafe fn multiply<T: Half>(
    [c, a, b]: &Tile,
    alpha: f32,
    beta: f32,
    [sums, wide_a, wide_b]: [&mut [f32]; 3],
) {
    let blocks =
        |len: usize| (0..len).step_by(BLOCK).map(move |start| start..len.min(start + BLOCK));
    for (rows, columns) in
        blocks(c.rows).flat_map(|rows| blocks(c.columns).map(move |c| (rows.clone(), c)))
    {
        let output = c.block::<T>(rows.clone(), columns.clone());
        let sums = packed(sums, output.rows, output.columns);
        // SAFETY: the blocks lie within the tile, and each scratch slice holds a whole block.
        unsafe {
            for terms in blocks(a.columns) {
                let a = widen::<T>(&a.block::<T>(rows.clone(), terms.clone()), wide_a);
                let b = widen::<T>(&b.block::<T>(terms.clone(), columns.clone()), wide_b);
                native::multiply(&[sums, a, b], [false; 2], alpha, terms.start > 0);
            }
            for row in 0..output.rows {
                if beta == 0.0 && output.column_stride == 1 {
                    let (start, len) = (output.at::<T>(row, 0), output.columns);
                    // A slice must be initialised, and a new tensor's memory is not.
                    start.write_bytes(0, len);
                    T::round_all(
                        slice::from_raw_parts(sums.at(row, 0), len),
                        slice::from_raw_parts_mut(start, len),
                    );
                    continue;
                }
                for column in 0..output.columns {
                    let (sum, element) =
                        (*sums.at::<f32>(row, column), output.at::<T>(row, column));
                    element.write(T::round(if beta == 0.0 {
                        sum
                    } else {
                        sum + beta * (*element).into()
                    }));
                }
            }
        }
    }
}

fn packed(buffer: &mut [f32], rows: usize, columns: usize) -> Matrix {
    let address = Address::new(buffer[..rows * columns].as_mut_ptr());
    Matrix { address, rows, columns, row_stride: columns as isize, column_stride: 1 }
}

/// Copies a block into `buffer` as `f32`, keeping its order in memory.
unsafe fn widen<T: Half>(block: &Matrix, buffer: &mut [f32]) -> Matrix {
    let by_columns =
        block.row_stride == 1 && (block.column_stride != 1 || block.rows > block.columns);
    let source = if by_columns { block.transposed() } else { *block };
    for (row, wide) in buffer.chunks_exact_mut(source.columns).take(source.rows).enumerate() {
        // SAFETY: the caller vouches for every element of the block.
        unsafe {
            if source.column_stride == 1 {
                T::widen_all(slice::from_raw_parts(source.at(row, 0), source.columns), wide);
            } else {
                wide.iter_mut()
                    .enumerate()
                    .for_each(|(column, x)| *x = (*source.at::<T>(row, column)).into());
            }
        }
    }
    let wide = packed(buffer, source.rows, source.columns);
    if by_columns { wide.transposed() } else { wide }
}
