//! Products: cuts a batch into tiles for the threads, and gives each tile to a serial kernel.

#[cfg(target_arch = "x86_64")]
mod blocking;
mod halves;
mod native;
#[cfg(target_arch = "x86_64")]
mod pack;
#[cfg(target_arch = "x86_64")]
mod strip;

use crate::{Workers, blas, elementwise};
use anyaccel_core::ops::blas::{Storage, Structure};
use anyaccel_core::ops::{self, Form, Gemm};
use anyaccel_core::{Address, DType, Operand, Result, bail};
use half::{bf16, f16};
use native::Native;
use num_complex::{Complex32, Complex64};
use std::ops::Range;

/// The arithmetic that makes another thread worth waking, for 4-byte numbers.
pub(crate) const GRAIN: f64 = 3e6;
/// A product that only streams its operands spends this much arithmetic's time on each byte.
const FLOPS_PER_BYTE: f64 = 4.0;
/// Tiles start on multiples of this, so that threads seldom share a cache line of the output.
const ALIGNMENT: usize = 16;

/// One matrix in host memory. Strides count elements.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Matrix {
    pub address: Address,
    pub rows: usize,
    pub columns: usize,
    pub row_stride: isize,
    pub column_stride: isize,
}

impl Matrix {
    /// The last two axes of an operand, from the element at an offset.
    #[inline]
    pub fn of(operand: &Operand, offset: isize) -> Self {
        let (&[.., rows, columns], &[.., row_stride, column_stride]) =
            (operand.shape(), operand.strides())
        else {
            unreachable!("a product's operands have at least two axes")
        };
        Self { address: operand.address_at(offset), rows, columns, row_stride, column_stride }
    }

    #[inline]
    fn at<T>(&self, row: usize, column: usize) -> *mut T {
        let offset = row as isize * self.row_stride + column as isize * self.column_stride;
        self.address.as_ptr::<T>().wrapping_offset(offset)
    }

    /// A part of a matrix of `T`.
    #[inline]
    pub fn block<T>(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let address = Address::new(self.at::<T>(rows.start, columns.start));
        Self { address, rows: rows.len(), columns: columns.len(), ..*self }
    }

    #[inline]
    fn transposed(&self) -> Self {
        let Self { address, rows, columns, row_stride, column_stride } = *self;
        Self {
            address,
            rows: columns,
            columns: rows,
            row_stride: column_stride,
            column_stride: row_stride,
        }
    }
}

/// `[c, a, b]`: the part of a product that one thread does at a time.
type Tile = [Matrix; 3];

/// # Safety
///
/// The operands are valid host memory, and no other thread uses the output.
#[inline]
pub(crate) unsafe fn run(workers: &Workers, op: &Gemm) -> Result<()> {
    // SAFETY: each arm's element type is the operands'.
    unsafe {
        match op.c().dtype() {
            DType::F32 => run_native::<f32>(workers, op),
            DType::F64 => run_native::<f64>(workers, op),
            DType::Complex32 => run_native::<Complex32>(workers, op),
            DType::Complex64 => run_native::<Complex64>(workers, op),
            DType::F16 => halves::run::<f16>(workers, op),
            DType::BF16 => halves::run::<bf16>(workers, op),
            other => bail!(Unsupported, "the CPU cannot multiply {other}"),
        }
    }
}

/// `c = a · b` on this thread, and true, for the types that the processor computes in.
///
/// # Safety
///
/// As for [`run`], and the shapes fit and are not empty.
#[inline(never)]
pub(crate) unsafe fn run_plainly(dtype: DType, tile: &Tile) -> bool {
    // SAFETY: each arm's element type is the matrices'.
    unsafe {
        match dtype {
            DType::F32 => native::multiply(tile, [false; 2], 1f32, false),
            DType::F64 => native::multiply(tile, [false; 2], 1f64, false),
            DType::Complex32 => native::multiply(tile, [false; 2], Complex32::ONE, false),
            DType::Complex64 => native::multiply(tile, [false; 2], Complex64::ONE, false),
            _ => return false,
        }
    }
    true
}

unsafe fn run_native<T: Native + blas::Number>(workers: &Workers, op: &Gemm) -> Result<()> {
    // SAFETY: the caller vouches for the operands.
    if let Some(outcome) = unsafe { times_a_vector::<T>(workers, op) } {
        return outcome;
    }
    let accumulate = op.reads_output();
    if accumulate && op.beta() != Complex64::ONE {
        // SAFETY: the caller vouches for the output.
        unsafe { elementwise::scale(workers, op.c(), op.beta())? };
    }
    let (alpha, conjugate) = (T::narrow(op.alpha()), op.conjugate());
    for_each_tile::<T>(workers, width(workers, op), op, |_, tile| {
        // SAFETY: a tile lies within the operands, and its output in no other tile.
        unsafe { native::multiply(tile, conjugate, alpha, accumulate) }
    });
    Ok(())
}

/// Does the product if it has a single row or column, which leaves nothing to gain by packing.
#[inline]
unsafe fn times_a_vector<T: blas::Number>(workers: &Workers, op: &Gemm) -> Option<Result<()>> {
    let op = match *op.c().shape() {
        [_, 1] => op,
        [1, _] => &op.transposed(),
        _ => return None,
    };
    let form = match op.conjugate() {
        [false, false] => Form::Plain,
        [true, false] => Form::Conjugated,
        _ => return None,
    };
    let matrix = ops::blas::Matrix::new(Structure::General, Storage::Full).in_form(form);
    let weights = [op.alpha(), op.beta()].map(T::narrow);
    // SAFETY: the caller vouches for the operands.
    Some(unsafe { blas::multiply_vector(workers, matrix, [op.c(), op.a(), op.b()], weights) })
}

#[inline]
fn width(workers: &Workers, op: &Gemm) -> usize {
    let arithmetic = op.flops() * if op.c().dtype().real() == DType::F64 { 2.0 } else { 1.0 };
    let bytes = op.a().bytes() as f64 + op.b().bytes() as f64;
    workers.width(arithmetic.max(bytes * FLOPS_PER_BYTE), GRAIN)
}

#[inline]
fn for_each_tile<T>(
    workers: &Workers,
    width: usize,
    op: &Gemm,
    kernel: impl Fn(usize, &Tile) + Sync,
) {
    let matrices = |[c, a, b]: [isize; 3]| {
        [Matrix::of(op.c(), c), Matrix::of(op.a(), a), Matrix::of(op.b(), b)]
    };
    if width == 1 && op.row_axis() == 0 {
        return kernel(0, &matrices([0; 3]));
    }
    let (batch, [m, n, k]) = (op.batch(), op.dimensions());
    let whole_matrices = batch.total() >= 4 * width || batch.total() % width == 0;
    let (height, breadth) = if whole_matrices { (m, n) } else { tile_size(m, n, width) };
    let (down, across) = (m.div_ceil(height), n.div_ceil(breadth));
    workers.for_ranges(width, batch.total() * down * across, &|thread, tiles| {
        for tile in tiles {
            let [c, a, b] = matrices(batch.offsets(tile / (down * across)));
            let (row, column) = (tile / across % down * height, tile % across * breadth);
            let (rows, columns) = (row..m.min(row + height), column..n.min(column + breadth));
            let (a, b) = (a.block::<T>(rows.clone(), 0..k), b.block::<T>(0..k, columns.clone()));
            kernel(thread, &[c.block::<T>(rows, columns), a, b]);
        }
    });
}

/// The size of at most `parts` tiles that finish soonest. Each packs its own share of both
/// factors, which costs about as much as `ALIGNMENT` more rows and columns.
fn tile_size(m: usize, n: usize, parts: usize) -> (usize, usize) {
    let cut = |len: usize, parts: usize| match len.div_ceil(parts) {
        short @ ..ALIGNMENT => short,
        long => long.next_multiple_of(ALIGNMENT).min(len),
    };
    let sizes = (1..=parts).map(|down| (cut(m, down), cut(n, parts / down)));
    sizes
        .min_by_key(|(height, breadth)| (height + ALIGNMENT) * (breadth + ALIGNMENT))
        .unwrap_or((m, n))
}
