//! Copying, filling and scaling, for any strides.

use crate::Workers;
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
    // SAFETY: the caller vouches for the operands, and byte arrays need no alignment.
    unsafe {
        match output.dtype().size() {
            1 => copy_as::<[u8; 1]>(workers, input, output),
            2 => copy_as::<[u8; 2]>(workers, input, output),
            4 => copy_as::<[u8; 4]>(workers, input, output),
            8 => copy_as::<[u8; 8]>(workers, input, output),
            _ => copy_as::<[u8; 16]>(workers, input, output),
        }
    }
}

unsafe fn copy_as<T: Copy>(workers: &Workers, input: &Operand, output: &Operand) {
    let mut loops = Loops::new([output.layout(), input.layout()]);
    let (columns, [to_step, from_step]) = loops.take_innermost();
    // If the input is dense along another loop than the output, go through both in blocks.
    let dense = (0..loops.counts.len()).find(|&level| loops.strides[1][level].unsigned_abs() == 1);
    let (rows, [to_row, from_row], run) = match dense.filter(|_| from_step.unsigned_abs() > 1) {
        Some(level) => {
            let (rows, steps) = loops.take(level);
            (rows, steps, BLOCK)
        }
        None => (1, [0, 0], RUN),
    };
    let (runs, bands) = (columns.div_ceil(run), rows.div_ceil(BLOCK));
    let width = workers.width(output.bytes() as f64, GRAIN);
    workers.for_ranges(width, loops.total() * bands * runs, &|_, blocks| {
        for block in blocks {
            let (first_column, band) = (block % runs * run, block / runs);
            let (first_row, [to, from]) = (band % bands * BLOCK, loops.offsets(band / bands));
            let len = run.min(columns - first_column);
            let column = first_column as isize;
            for row in first_row as isize..rows.min(first_row + BLOCK) as isize {
                let to = output.address_at(to + row * to_row + column * to_step).as_ptr::<T>();
                let from =
                    input.address_at(from + row * from_row + column * from_step).as_ptr::<T>();
                // SAFETY: the run lies within both operands, and no other block writes it.
                unsafe {
                    match (to_step, from_step) {
                        (1, 1) => to.copy_from_nonoverlapping(from, len),
                        (1, 0) => {
                            let value = from.read();
                            (0..len).for_each(|i| to.add(i).write(value));
                        }
                        _ => (0..len as isize).for_each(|i| {
                            to.offset(i * to_step).write(from.offset(i * from_step).read())
                        }),
                    }
                }
            }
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
