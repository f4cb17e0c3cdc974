//! Fills, copies and scalings.

use super::transpose::transposing_copy;
use crate::{Analytic, Cast, Number, kernel};
use anyaccel_core::kernel::{Immediate, Program, Value};
use anyaccel_core::ops::{self, Argument, Fill, Kernel, Results};
use anyaccel_core::{DType, Element, Operand, Result, bail};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

#[kernel(routine)]
fn identity<T: Element>(x: &T) -> T {
    *x
}

/// The kernel that returns its one input.
pub fn identity_program(dtype: DType) -> Program {
    Program { is_identity: true, ..with_type!(dtype, |T| identity::program::<T>()) }
}

/// A launch of the output's shape, which stores what the kernel returns.
pub(super) fn map(
    program: Program,
    arguments: impl IntoIterator<Item = Argument>,
    output: &Operand,
) -> Result<Kernel> {
    let results = Results { output: *output, reduction: None };
    ops::kernel(program, arguments.into_iter().collect(), output.shape(), Some(results))
}

/// Sets every element to one value.
pub fn fill(op: &Fill) -> Result<Kernel> {
    let dtype = op.output().dtype();
    // SAFETY: these are the bytes of an element of this type.
    let value =
        unsafe { with_type!(dtype, |T| Immediate::new(T::read(op.value().as_ptr(), &mut 0))) };
    map(identity_program(dtype), [Argument::Uniform(value)], op.output())
}

/// Copies between any two layouts that do not overlap.
pub fn copy(input: &Operand, output: &Operand) -> Result<Kernel> {
    transposing_copy(input, output).unwrap_or_else(|| plain_copy(input, output))
}

/// [`copy`] by an element kernel, whatever the layouts.
pub fn plain_copy(input: &Operand, output: &Operand) -> Result<Kernel> {
    map(identity_program(output.dtype()), [Argument::Input(*input)], output)
}

/// It is computed in `W`. A real factor multiplies each part alone, so that one infinite part spoils no other.
#[kernel(helper)]
pub(super) fn times<T: Element, W: Analytic>(x: T, factor: W, conjugates: bool) -> T {
    let x = if conjugates { x.cast::<W>().conj() } else { x.cast() };
    if factor.imag() == W::Part::ZERO { x.scale(factor.real()) } else { x * factor }.cast()
}

#[kernel(routine)]
fn scaled<T: Element, W: Analytic>(x: &T, factor: W, conjugates: bool) -> T {
    times(*x, factor, conjugates)
}

#[kernel(routine)]
fn scale_in_place<T: Element, W: Analytic>(x: &mut T, factor: W, conjugates: bool) {
    *x = times(*x, factor, conjugates);
}

/// `output = factor · input`, which are the same operand or do not overlap.
pub fn scale(input: &Operand, output: &Operand, factor: Complex64) -> Result<Kernel> {
    scale_or_conjugate(input, output, factor, false)
}

/// `output = conj(input)`, which are the same operand or do not overlap.
pub fn conjugate(input: &Operand, output: &Operand) -> Result<Kernel> {
    scale_or_conjugate(input, output, Complex64::ONE, true)
}

fn scale_or_conjugate(
    input: &Operand,
    output: &Operand,
    factor: Complex64,
    conjugates: bool,
) -> Result<Kernel> {
    fn typed<T: Element, W: Analytic>(factor: Complex64) -> ([Program; 2], Immediate) {
        (
            [scaled::program::<T, W>(), scale_in_place::program::<T, W>()],
            Immediate::new(factor.cast::<W>()),
        )
    }
    let ([apart, in_place], factor) = match output.dtype() {
        DType::F16 => typed::<f16, f32>(factor),
        DType::BF16 => typed::<bf16, f32>(factor),
        DType::F32 => typed::<f32, f32>(factor),
        DType::F64 => typed::<f64, f64>(factor),
        DType::Complex32 => typed::<Complex32, Complex32>(factor),
        DType::Complex64 => typed::<Complex64, Complex64>(factor),
        other => bail!(InvalidArgument, "{other} cannot be scaled"),
    };
    let rest = [factor, Immediate::new(conjugates)].map(Argument::Value);
    if input.address() != output.address() {
        return map(apart, [Argument::Input(*input)].into_iter().chain(rest), output);
    }
    ops::kernel(
        in_place,
        [Argument::Output(*output)].into_iter().chain(rest).collect(),
        output.shape(),
        None,
    )
}
