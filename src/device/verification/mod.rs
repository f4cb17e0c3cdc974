//! `ACCEL_VERIFY`: checks what an operation has computed. All of this works on copies of the operands in host
//! memory.

mod blas;
mod compare;
mod decompose;
mod kernel;
mod product;
mod sparse;
mod values;

pub(crate) use compare::{close_elements, same_elements};
pub(crate) use sparse::check_sparse_binary;
pub(crate) use values::Values;

use crate::{Family, Result};
use anyaccel_core::kernel::Action;
use anyaccel_core::ops::{Decompose, Kernel, Op, Operation, Sparse};
use anyaccel_core::{Operand, bail};
use anyaccel_cpu::CpuBackend;

pub(crate) fn describe_op(op: &Op) -> String {
    super::trace::describe(
        Checkable::name(op),
        op.operands().enumerate().map(|(index, operand)| (operand.region(), index < op.outputs())),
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
    /// Whether the device's basic operations have IEEE 754's bits.
    pub exact_floats: bool,
}

impl Evidence<'_> {
    fn operands_before(&self) -> Vec<Operand> {
        self.before.iter().map(|values| *values.operand()).collect()
    }
}

/// An operation that can be named in the log, verified, and kept in a recording.
pub(crate) trait Checkable: Operation {
    fn name(&self) -> String;

    fn boxed(&self) -> Box<dyn Checkable>;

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
    fn boxed(&self) -> Box<dyn Checkable> {
        Box::new(self.clone())
    }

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
        // SAFETY: the evidence is this operation's own copies in host memory, and the caller does not share it.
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
    fn boxed(&self) -> Box<dyn Checkable> {
        Box::new(self.clone())
    }

    fn name(&self) -> String {
        let own = match self.program().family {
            Family::Kernel => format!("kernel `{}`", self.name()),
            routine => routine.to_string(),
        };
        let Some(chain) = self.chain() else { return own };
        let steps = chain.steps().iter().map(|step| match step.action {
            Action::Call(program) => program.name,
            Action::ReduceRow(_) => "(reduce rows)",
        });
        format!("{own}, fused from {},", steps.collect::<Vec<_>>().join(", "))
    }

    unsafe fn check(&self, evidence: &Evidence<'_>) -> Result<()> {
        // SAFETY: the evidence is this operation's own copies in host memory, and the caller does not share it.
        unsafe { kernel::check(&self.relocated(&evidence.operands_before()), evidence) }
    }
}

impl Checkable for Sparse {
    fn boxed(&self) -> Box<dyn Checkable> {
        Box::new(self.clone())
    }

    fn name(&self) -> String {
        format!("sparse {:?} by a matrix of shape {:?}", self.routine(), self.matrix().shape())
    }

    unsafe fn check(&self, evidence: &Evidence<'_>) -> Result<()> {
        sparse::check(self, evidence)
    }
}

impl Checkable for Decompose {
    fn boxed(&self) -> Box<dyn Checkable> {
        Box::new(self.clone())
    }

    fn name(&self) -> String {
        format!("{:?} factorisation", self.kind())
    }

    unsafe fn check(&self, evidence: &Evidence<'_>) -> Result<()> {
        // SAFETY: the evidence is this operation's own copies in host memory, and the caller does not share it.
        unsafe { decompose::check(self, evidence) }
    }
}
