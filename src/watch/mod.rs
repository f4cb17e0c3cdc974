//! `ACCEL_LOG` and `ACCEL_VERIFY`: says what operations do, and checks what they did. All of this
//! works on operands in host memory, and knows no device.

mod blas;
mod compare;
mod decompose;
mod kernel;
mod product;
mod sparse;
mod values;

pub(crate) use compare::{close_elements, same_elements};
pub(crate) use sparse::check_combination;
pub(crate) use values::Values;

use crate::{Family, Result};
use anyaccel_core::ops::{Decompose, Kernel, Op, Sparse};
use anyaccel_core::{Operand, bail};
use anyaccel_cpu::CpuBackend;
use std::fmt::Display;
use std::io::Write;

/// What is checked after each operation, as `ACCEL_VERIFY` says. Either check waits for every
/// operation, so it is for finding faults, not for production.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verify {
    /// Nothing.
    #[default]
    Off,
    /// That a device's result agrees with the CPU's, within the documented bound.
    Results,
    /// That an operation whose inputs have no NaN makes none, on the CPU too.
    Nan,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Watch {
    pub logs: bool,
    pub verify: Verify,
}

impl Watch {
    #[inline]
    pub(crate) fn is_on(self) -> bool {
        self.logs || self.verify != Verify::Off
    }
}

pub(crate) fn log(place: impl Display, work: impl Display, reason: impl Display) {
    // One write keeps threads' lines apart, and a closed stream must not fail the work.
    let _ =
        std::io::stderr().write_all(format!("anyaccel: {place}: {work}: {reason}\n").as_bytes());
}

/// Such as `product of f32 [2, 3] and f32 [3, 4] into f32 [2, 4]`. Each operand comes with whether it
/// is written.
pub(crate) fn describe<'a>(
    name: impl Display,
    operands: impl Iterator<Item = (&'a Operand, bool)>,
) -> String {
    let mut lists = [Vec::new(), Vec::new()];
    for (operand, is_written) in operands {
        lists[usize::from(is_written)].push(format!("{} {:?}", operand.dtype(), operand.shape()));
    }
    let parts = [" of ", " into "].into_iter().zip(lists).filter(|(_, list)| !list.is_empty());
    parts.fold(name.to_string(), |text, (word, list)| text + word + &list.join(" and "))
}

pub(crate) fn describe_op(op: &Op) -> String {
    describe(
        Checkable::name(op),
        op.operands().enumerate().map(|(index, operand)| (operand, index < op.outputs())),
    )
}

/// Fails if one of the outputs holds a NaN.
pub(crate) fn refuse_nan(outputs: impl IntoIterator<Item = Values>) -> Result<()> {
    match outputs.into_iter().find_map(|output| output.first_nan()) {
        Some(index) => bail!(
            VerificationFailed,
            "it made a NaN, at element {index:?}, from inputs that have none"
        ),
        None => Ok(()),
    }
}

/// Copies of an operation's operands, in its own order.
pub(crate) struct Evidence<'a> {
    /// From before it ran. A check may overwrite them.
    pub before: &'a [Values],
    /// From afterwards, of those that it writes.
    pub after: &'a [Values],
    pub cpu: &'a CpuBackend,
}

impl Evidence<'_> {
    fn operands_before(&self) -> Vec<Operand> {
        self.before.iter().map(|values| *values.operand()).collect()
    }
}

/// An operation whose result can be checked.
pub(crate) trait Checkable {
    fn name(&self) -> String;

    /// Whether a NaN in its output is the caller's own.
    fn writes_a_given_value(&self) -> bool {
        false
    }

    /// # Safety
    ///
    /// The evidence is this operation's, and nothing else uses it.
    unsafe fn check(&self, evidence: &Evidence<'_>) -> Result<()>;
}

impl Checkable for Op {
    fn name(&self) -> String {
        match self {
            Self::Blas(op) => {
                let routine = format!("{:?}", op.routine());
                format!("BLAS {}", routine.split('(').next().unwrap_or_default())
            }
            Self::Fft(op) => format!("{:?} FFT over axes {:?}", op.kind(), op.axes()),
            _ => self.family().as_ref().map_or("nothing".into(), Family::to_string),
        }
    }

    fn writes_a_given_value(&self) -> bool {
        matches!(self, Self::Fill(_))
    }

    unsafe fn check(&self, evidence: &Evidence<'_>) -> Result<()> {
        // SAFETY: the caller makes the same promise.
        unsafe {
            match self.relocated(&evidence.operands_before()) {
                Self::Gemm(op) => product::check(&op, evidence),
                Self::Blas(op) => blas::check(&op, evidence),
                op => compare::repeat(&op, evidence),
            }
        }
    }
}

impl Checkable for Kernel {
    fn name(&self) -> String {
        format!("kernel `{}`", self.name())
    }

    unsafe fn check(&self, evidence: &Evidence<'_>) -> Result<()> {
        // SAFETY: the caller makes the same promise.
        unsafe { kernel::check(&self.relocated(&evidence.operands_before()), evidence) }
    }
}

impl Checkable for Sparse {
    fn name(&self) -> String {
        format!("sparse {:?} by a matrix of shape {:?}", self.routine(), self.matrix().shape())
    }

    unsafe fn check(&self, evidence: &Evidence<'_>) -> Result<()> {
        sparse::check(self, evidence)
    }
}

impl Checkable for Decompose {
    fn name(&self) -> String {
        format!("{:?} factorisation", self.kind())
    }

    unsafe fn check(&self, evidence: &Evidence<'_>) -> Result<()> {
        // SAFETY: the caller makes the same promise.
        unsafe { decompose::check(self, evidence) }
    }
}
