//! Filling, copying and scaling.

use super::{Op, check_output};
use crate::{Element, Operand, Result};
use num_complex::Complex64;

/// Sets every element of the output to one value.
#[derive(Clone, Copy, Debug)]
pub struct Fill {
    pub(super) output: Operand,
    pub(super) value: [u8; 16],
}

impl Fill {
    /// The elements to set.
    pub fn output(&self) -> &Operand {
        &self.output
    }

    /// The bytes of one element.
    pub fn value(&self) -> &[u8] {
        &self.value[..self.output.dtype().size()]
    }
}

/// Describes `output[..] = value`.
pub fn fill<T: Element>(output: &Operand, value: T) -> Op {
    debug_assert_eq!(output.dtype(), T::DTYPE);
    let mut bytes = [0; 16];
    // SAFETY: no element is larger than 16 bytes, or has padding.
    unsafe { bytes.as_mut_ptr().cast::<T>().write_unaligned(value) };
    fill_bytes(output, bytes)
}

/// Describes `output[..] = 0`.
pub fn fill_zero(output: &Operand) -> Op {
    fill_bytes(output, [0; 16])
}

fn fill_bytes(output: &Operand, value: [u8; 16]) -> Op {
    if output.layout().is_empty() { Op::Nothing } else { Op::Fill(Fill { output: *output, value }) }
}

/// Copies the input to an output of the same shape and type, which it does not overlap.
#[derive(Clone, Copy, Debug)]
pub struct Assign {
    pub(super) input: Operand,
    pub(super) output: Operand,
}

impl Assign {
    /// The elements to read.
    pub fn input(&self) -> &Operand {
        &self.input
    }

    /// The elements to write.
    pub fn output(&self) -> &Operand {
        &self.output
    }
}

/// Describes `output[..] = input`, broadcasting the input.
pub fn assign(input: &Operand, output: &Operand) -> Result<Op> {
    debug_assert_eq!(input.dtype(), output.dtype());
    let input = input.with_layout(input.layout().broadcast(output.shape())?);
    check_output(output, input.shape())?;
    Ok(if output.layout().is_empty() {
        Op::Nothing
    } else {
        Op::Assign(Assign { input, output: *output })
    })
}

/// Multiplies floating-point elements by one value, in place.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub(super) output: Operand,
    pub(super) factor: Complex64,
}

impl Scale {
    /// The elements to change.
    pub fn output(&self) -> &Operand {
        &self.output
    }

    /// The factor, which the element type can hold exactly. If its imaginary part is zero, it
    /// multiplies each part of a complex element separately.
    pub fn factor(&self) -> Complex64 {
        self.factor
    }
}

/// Describes `output *= factor`. Even a factor of zero keeps NaN.
#[inline]
pub fn scale(output: &Operand, factor: Complex64) -> Op {
    if output.layout().is_empty() || factor == Complex64::ONE {
        Op::Nothing
    } else {
        Op::Scale(Scale { output: *output, factor })
    }
}

/// Describes `output *= beta` as BLAS means it: zero does not read the output.
#[inline]
pub(super) fn weigh(output: &Operand, beta: Complex64) -> Op {
    if beta == Complex64::ZERO { fill_zero(output) } else { scale(output, beta) }
}
