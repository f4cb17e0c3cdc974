//! Combines several arrays into one.

use crate::Workers;
use crate::elementwise::GRAIN;
use anyaccel_core::ops::{Fold, Reduction};
use anyaccel_core::{DType, Loops, Result, bail};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use std::convert::identity;
use std::num::Wrapping;
use std::ops::Add;

/// # Safety
///
/// The operands are valid host memory, and no other thread uses the output.
pub(crate) unsafe fn run(workers: &Workers, op: &Fold) -> Result<()> {
    let sums = op.reduction() == Reduction::Sum;
    // SAFETY: each arm's element type is the operands', or a transparent wrapper of it.
    unsafe {
        match op.output().dtype() {
            DType::F32 => ordered::<f32, f32>(workers, op, identity),
            DType::F64 => ordered::<f64, f64>(workers, op, identity),
            DType::F16 => ordered::<f16, f32>(workers, op, f16::from_f32),
            DType::BF16 => ordered::<bf16, f32>(workers, op, bf16::from_f32),
            DType::I32 => ordered::<Wrapping<i32>, Wrapping<i32>>(workers, op, identity),
            DType::I64 => ordered::<Wrapping<i64>, Wrapping<i64>>(workers, op, identity),
            DType::U32 => ordered::<Wrapping<u32>, Wrapping<u32>>(workers, op, identity),
            DType::U8 => ordered::<Wrapping<u8>, Wrapping<u8>>(workers, op, identity),
            DType::Complex32 if sums => {
                fold::<Complex32, Complex32>(workers, op, Add::add, identity)
            }
            DType::Complex64 if sums => {
                fold::<Complex64, Complex64>(workers, op, Add::add, identity)
            }
            other => bail!(Unsupported, "the CPU cannot reduce {other} by {:?}", op.reduction()),
        }
    }
}

unsafe fn ordered<T: Copy + Into<W>, W: Copy + PartialOrd + Add<Output = W>>(
    workers: &Workers,
    op: &Fold,
    narrow: impl Fn(W) -> T + Sync,
) -> Result<()> {
    let is_nan = |x: W| x.partial_cmp(&x).is_none();
    // SAFETY: the caller gives valid host memory, and no other thread uses the output.
    unsafe {
        match op.reduction() {
            Reduction::Sum => fold(workers, op, W::add, narrow),
            Reduction::Min => {
                fold(workers, op, |best, x| if x < best || is_nan(x) { x } else { best }, narrow)
            }
            Reduction::Max => {
                fold(workers, op, |best, x| if x > best || is_nan(x) { x } else { best }, narrow)
            }
            other => bail!(Unsupported, "the CPU has no {other:?} reduction"),
        }
    }
}

unsafe fn fold<T: Copy + Into<W>, W>(
    workers: &Workers,
    op: &Fold,
    combine: impl Fn(W, W) -> W + Sync,
    narrow: impl Fn(W) -> T + Sync,
) -> Result<()> {
    let (input, output) = (op.input(), op.output());
    let (parts, step) = (input.shape()[0] as isize, input.strides()[0]);
    let loops = Loops::new([output.layout(), op.first().layout()]);
    workers.for_ranges(workers.width(input.bytes() as f64, GRAIN), loops.total(), &|_, range| {
        for [to, from] in range.map(|index| loops.offsets(index)) {
            // SAFETY: the offsets lie within the operands, and no other range writes this element.
            unsafe {
                let part =
                    |part: isize| input.address_at(from + part * step).as_ptr::<T>().read().into();
                output
                    .address_at(to)
                    .as_ptr::<T>()
                    .write(narrow((1..parts).map(part).fold(part(0), &combine)));
            }
        }
    });
    Ok(())
}
