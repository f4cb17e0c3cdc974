//! The hooks for `ACCEL_LOG` and `ACCEL_VERIFY`. They log each operation, and gather its operands in host memory
//! before and after it runs.

use super::trace;
use super::verification::{self, Checkable, Evidence, Values};
use super::{Access, Device, Usage, View};
use crate::config::Verify;
use crate::{Error, Result};
use anyaccel_core::Operand;
use anyaccel_core::ops::{Argument, Kernel, Op, SparseBinary};
use std::any::Any;

const TENSORS_ARE_THERE: &str = "its operands are there";
/// The interpreter takes some tens of milliseconds for so many.
const RACE_CHECKED_ACCESSES: usize = 1 << 18;

impl View<'_> {
    /// Waits for the elements. The CPU's are not copied, so they must be used before they change.
    fn inspect(&self) -> Result<Values> {
        if self.device().is_cpu() {
            // SAFETY: callers inspect only what is initialised, and hold the view meanwhile.
            Ok(unsafe { Values::lent(self.operand()?) })
        } else {
            self.copy_out()
        }
    }

    /// Host memory of the same layout, for an output that will be overwritten.
    fn blank(&self) -> Result<Values> {
        Values::copied(&self.operand()?, |_, _, _| Ok(()))
    }

    fn copy_out(&self) -> Result<Values> {
        self.storage.wait()?;
        let (backend, stream) = (self.device().backend()?, self.device().current_stream()?);
        // SAFETY: the span lies within the allocation, and the copy has ended before the closure does.
        Values::copied(&self.operand()?, |from, to, bytes| unsafe {
            let queued = backend.download(stream, from, to.as_ptr(), bytes);
            backend.streams().synchronize(stream).and(queued)
        })
    }

    /// Logs a copy that has been made between this view and `other`, and checks it.
    pub(super) fn diagnose_copy(
        &self,
        name: &str,
        other: impl FnOnce() -> Result<Values>,
    ) -> Result<()> {
        let (device, work) = (self.device(), || {
            format!("{name} of {} {:?}", self.region.dtype(), self.region.shape())
        });
        if device.diagnostics().logs {
            trace::log(device, work(), format_args!("{} bytes", self.region.bytes()));
        }
        if device.verifies_results()
            && let (Ok(own), Ok(other)) = (self.inspect(), other())
        {
            return verification::same_elements(&own, &other)
                .map_err(|error| device.blame(&work(), error));
        }
        Ok(())
    }

    pub(super) fn diagnose_transfer(&self, name: &str, host: &Operand) -> Result<()> {
        // SAFETY: the transfer's caller vouches for the host's array, which is now initialised.
        self.diagnose_copy(name, || Ok(unsafe { Values::lent(*host) }))
    }

    pub(super) fn diagnose_arrival(&self, source: &View<'_>) -> Result<()> {
        self.diagnose_copy(&format!("copy from {}", source.device()), || source.inspect())
    }
}

/// Interprets the start of a launch that could race, on copies of what it writes.
fn find_races(op: &Kernel, accesses: &[Access<'_>]) -> Result<()> {
    let writes_anywhere =
        |argument: &Argument| matches!(argument, Argument::Whole { writes: true, .. });
    if op.program().threads.is_none() && !op.arguments().iter().any(writes_anywhere) {
        return Ok(());
    }
    let copy = |access: &Access<'_>| match access.usage {
        Usage::Read => access.view.inspect(),
        Usage::Update => access.view.copy_out(),
        Usage::Overwrite => access.view.blank(),
    };
    // What cannot be inspected has failed already, and says so where it is awaited.
    let Ok(copies) = accesses.iter().map(copy).collect::<Result<Vec<_>>>() else { return Ok(()) };
    let operands: Vec<_> = copies.iter().map(|copy| *copy.operand()).collect();
    // SAFETY: the operands are host memory, and those that are written are this function's own.
    unsafe { op.relocated(&operands).find_races(RACE_CHECKED_ACCESSES) }
}

impl Device {
    fn verifies_results(&self) -> bool {
        self.diagnostics().verify == Verify::Results && !self.is_cpu()
    }

    fn blame(&self, work: &str, error: Error) -> Error {
        error.context(format_args!("{self}: {work}"))
    }

    /// # Safety
    ///
    /// As for [`Device::dispatch`].
    #[cold]
    pub(super) unsafe fn run_with_diagnostics(
        &self,
        op: &dyn Checkable,
        accesses: &[Access<'_>],
    ) -> Result<()> {
        let is_written = |access: &&Access<'_>| access.usage != Usage::Read;
        let operands = accesses.iter().map(|access| (access.view.region, is_written(&access)));
        let work = trace::describe(op.name(), operands.take(op.user_operands()));
        if self.diagnostics().logs {
            trace::log(self, &work, TENSORS_ARE_THERE);
        }
        if self.diagnostics().verify == Verify::Results
            && let Some(kernel) = (op as &dyn Any).downcast_ref()
        {
            find_races(kernel, accesses).map_err(|error| self.blame(&work, error))?;
        }
        // SAFETY: the accesses are the operands, and the caller has the right to write the written ones.
        let run = || unsafe { self.run(op, accesses) };
        let is_read = |access: &&Access<'_>| access.usage != Usage::Overwrite;
        // What cannot be inspected has failed already, and says so where it is awaited.
        let outcome = if self.diagnostics().verify == Verify::Nan && !op.writes_a_given_value() {
            let is_clean = |access: &Access<'_>| {
                access.view.inspect().is_ok_and(|values| values.first_nan().is_none())
            };
            let had_none = accesses.iter().filter(is_read).all(is_clean);
            run()?;
            let outputs = accesses.iter().take(op.user_operands()).filter(is_written);
            verification::refuse_nan(
                outputs.filter(|_| had_none).filter_map(|access| access.view.inspect().ok()),
            )
        } else if self.verifies_results() {
            let before =
                |access| if is_read(&access) { access.view.inspect() } else { access.view.blank() };
            let before: Result<Vec<_>> = accesses.iter().map(before).collect();
            run()?;
            let after = |access| {
                if is_written(&access) { access.view.inspect() } else { Values::nothing() }
            };
            let (Ok(before), Ok(after)) =
                (before, accesses.iter().map(after).collect::<Result<Vec<_>>>())
            else {
                return Ok(());
            };
            // SAFETY: these are new copies of the operands.
            unsafe {
                op.check(&Evidence {
                    before: &before,
                    after: &after,
                    cpu: self.host(),
                    exact_floats: self.info().capabilities().exact_floats,
                })
            }
        } else {
            return run();
        };
        outcome.map_err(|error| self.blame(&work, error))
    }

    /// [`run_on_host`](Self::run_on_host) for a host function, whose placement has been logged.
    ///
    /// # Safety
    ///
    /// The same, and the output is initialised.
    #[inline]
    pub(crate) unsafe fn run_host_function(&self, op: &Op) -> Result<()> {
        // SAFETY: the caller gives valid host memory, and no other thread uses the output.
        unsafe {
            if self.diagnostics().verify != Verify::Nan || op.writes_a_given_value() {
                return self.run_on_host(op);
            }
            let operands = || op.operands().map(|operand| Values::lent(*operand));
            let unread = if op.reads_output() { 0 } else { op.outputs() };
            let had_none = operands().skip(unread).all(|values| values.first_nan().is_none());
            self.run_on_host(op)?;
            let outcome =
                verification::refuse_nan(operands().take(op.outputs()).filter(|_| had_none));
            outcome.map_err(|error| self.blame(&verification::describe_op(op), error))
        }
    }

    /// `arrays` are those of both inputs and then of the result, which has been made.
    pub(super) fn diagnose_sparse_binary(
        &self,
        op: &SparseBinary,
        arrays: &[View<'_>],
    ) -> Result<()> {
        let [left, right] = op.inputs().map(|matrix| matrix.shape());
        let work = format!("sparse {:?} of shapes {left:?} and {right:?}", op.operator());
        if self.diagnostics().logs {
            trace::log(self, &work, TENSORS_ARE_THERE);
        }
        // With no entries, the result's offsets have not been written.
        if self.diagnostics().verify == Verify::Off || arrays[8].region.layout().is_empty() {
            return Ok(());
        }
        let Ok(mut values) = arrays.iter().map(View::inspect).collect::<Result<Vec<_>>>() else {
            return Ok(());
        };
        let outcome = if self.verifies_results() {
            verification::check_sparse_binary(op, [&values[..3], &values[3..6], &values[6..]])
        } else if self.diagnostics().verify == Verify::Nan
            && values[..6].iter().all(|values| values.first_nan().is_none())
        {
            verification::refuse_nan(values.pop())
        } else {
            Ok(())
        };
        outcome.map_err(|error| self.blame(&work, error))
    }
}
