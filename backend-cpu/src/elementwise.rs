//! Copying, filling and scaling, for any strides.

use crate::Workers;
use crate::strided::{Strided, copy_tile};
use anyaccel_core::ops::Fill;
use anyaccel_core::{Address, DType, Layout, Loops, Operand, Result, bail};
use half::{bf16, f16};
use num_complex::{Complex, Complex64};

/// The bytes that make another thread worth waking.
pub(crate) const GRAIN: f64 = (256 << 10) as f64;
/// The longest run that one thread takes at a time.
const RUN: usize = 1 << 14;
/// The side of the blocks in which a transposing copy stays in the first-level cache.
const BLOCK: usize = 32;

/// # Safety
///
/// The output is valid host memory that no other thread uses.
pub(crate) unsafe fn fill(workers: &Workers, op: &Fill) {
    let output = op.output();
    let everywhere = Layout::default().stretched(output.shape());
    let value = Operand::new(Address::new(op.value().as_ptr()), output.dtype(), everywhere);
    // SAFETY: `value` reads one element of `op`, which `copy` does not need to be aligned.
    unsafe { copy(workers, &value, output) }
}

/// # Safety
///
/// The operands are valid host memory of one shape and type, and do not overlap.
pub(crate) unsafe fn copy(workers: &Workers, input: &Operand, output: &Operand) {
    let mut loops = Loops::new([output.layout(), input.layout()]);
    let (columns, across) = loops.take_innermost();
    // If the input is dense along another loop than the output, go through both in squares.
    let dense = (0..loops.counts.len()).find(|&level| loops.strides[1][level].unsigned_abs() == 1);
    // A loop too short to fill a tile is run between tiles, so that the output is still written in order.
    let has_short_loop = loops.counts.len().checked_sub(2).is_some_and(|level| {
        loops.counts[level + 1] * columns < BLOCK * BLOCK
            && loops.counts[level] > loops.counts[level + 1]
    });
    let mut between = 1;
    let ((rows, down), [height, run]) = match dense.filter(|_| across[1].unsigned_abs() > 1) {
        Some(level) => (loops.take(level), [(BLOCK * BLOCK / columns).max(BLOCK), BLOCK]),
        None if has_short_loop => {
            between = loops.counts[loops.counts.len() - 1];
            (
                loops.take(loops.counts.len() - 2),
                [(BLOCK * BLOCK * 4 / between / columns).max(1), RUN],
            )
        }
        None => (loops.take_innermost(), [(RUN / columns).max(1), RUN]),
    };
    let (runs, bands) = (columns.div_ceil(run), rows.div_ceil(height));
    let width = workers.width(output.bytes() as f64, GRAIN);
    workers.for_ranges(width, loops.total() * bands * runs, &|_, tiles| {
        for tile in tiles {
            let (column, band) = (tile % runs * run, tile / runs);
            let (band, inner) = (band / between, band % between);
            let (row, offsets) =
                (band % bands * height, loops.offsets(band / bands * between + inner));
            let side = |operand: &Operand, side: usize| {
                let offset =
                    offsets[side] + row as isize * down[side] + column as isize * across[side];
                Strided {
                    first: operand.address_at(offset).as_ptr(),
                    steps: [down[side], across[side]],
                }
            };
            let shape = [height.min(rows - row), run.min(columns - column)];
            // SAFETY: the tile lies within both operands, and no other tile writes it.
            unsafe { copy_tile(output.dtype().size(), side(input, 1), side(output, 0), shape) };
        }
    });
}

/// # Safety
///
/// The output is valid, initialised host memory that no other thread uses.
pub(crate) unsafe fn scale(workers: &Workers, output: &Operand, factor: Complex64) -> Result<()> {
    let single = Complex::new(factor.re as f32, factor.im as f32);
    let is_real = factor.im == 0.0;
    // SAFETY: each arm's element type is the operand's.
    unsafe {
        match output.dtype() {
            DType::F32 => update(workers, output, |x: f32| x * single.re),
            DType::F64 => update(workers, output, |x: f64| x * factor.re),
            DType::F16 => update(workers, output, |x: f16| f16::from_f32(x.to_f32() * single.re)),
            DType::BF16 => {
                update(workers, output, |x: bf16| bf16::from_f32(x.to_f32() * single.re))
            }
            DType::Complex32 if is_real => update(workers, output, |x: Complex<f32>| x * single.re),
            DType::Complex64 if is_real => update(workers, output, |x: Complex64| x * factor.re),
            DType::Complex32 => update(workers, output, |x: Complex<f32>| x * single),
            DType::Complex64 => update(workers, output, |x: Complex64| x * factor),
            other => bail!(Unsupported, "the CPU cannot scale {other}"),
        }
    }
    Ok(())
}

unsafe fn update<T: Copy>(workers: &Workers, output: &Operand, change: impl Fn(T) -> T + Sync) {
    let mut loops = Loops::new([output.layout()]);
    let (columns, [step]) = loops.take_innermost();
    let runs = columns.div_ceil(RUN);
    workers.for_ranges(
        workers.width(output.bytes() as f64, GRAIN),
        loops.total() * runs,
        &|_, range| {
            for run in range {
                let (first, [offset]) = (run % runs * RUN, loops.offsets(run / runs));
                let start = output.address_at(offset + first as isize * step).as_ptr::<T>();
                for i in 0..RUN.min(columns - first) as isize {
                    // SAFETY: the element lies within the operand, and in no other run.
                    unsafe { *start.offset(i * step) = change(*start.offset(i * step)) };
                }
            }
        },
    );
}
