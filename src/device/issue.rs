//! The order of choice for an operation on one backend: its own routine, and then portable kernels.

use super::accelerator::Accelerator;
use super::deferred::Checks;
use crate::{Error, ErrorKind, Result};
use anyaccel_core::ops::{Kernel, Operation};
use anyaccel_core::{Backend, Queued, StreamId, bail};
use anyaccel_kernels::routines::{self, Allocate};
use std::any::Any;

pub(super) fn runs_kernels(backend: &dyn Backend) -> bool {
    backend.compiler().is_none_or(|compiler| compiler.is_usable())
}

impl Accelerator {
    /// Queues an operation. If the outcome is `Unsupported`, only the CPU is left.
    ///
    /// # Safety
    ///
    /// As for the methods of [`Backend`](anyaccel_core::Backend).
    #[inline]
    pub(super) unsafe fn issue(&self, op: &dyn Operation, stream: StreamId) -> Result<Queued> {
        let mut workspaces = Vec::new();
        // SAFETY: the caller keeps the stream live, and a workspace is freed on it after the launches that use it.
        unsafe {
            let allocate = &mut |bytes| {
                self.allocate(stream, bytes).inspect(|&own| workspaces.push((own, bytes)))
            };
            let outcome = self.issue_with(op, stream, allocate);
            for (workspace, bytes) in workspaces {
                self.backend.free(stream, workspace, bytes);
                self.budget.iter().for_each(|budget| budget.release(bytes));
            }
            outcome
        }
    }

    /// [`issue`](Self::issue) with the workspaces that `allocate` gives.
    ///
    /// # Safety
    ///
    /// As for `issue`.
    #[inline]
    pub(super) unsafe fn issue_with(
        &self,
        op: &dyn Operation,
        stream: StreamId,
        allocate: Allocate<'_>,
    ) -> Result<Queued> {
        // SAFETY: the launches' operands are the operation's, which the caller keeps live and has ordered, or workspaces.
        unsafe {
            if let Some(kernel) = (op as &dyn Any).downcast_ref() {
                return self.check_needs(kernel).and_then(|()| self.backend.kernel(stream, kernel));
            }
            match op.run(&*self.backend, stream) {
                Err(lack)
                    if lack.kind() == ErrorKind::Unsupported && runs_kernels(&*self.backend) =>
                {
                    let launches =
                        routines::portable(op, self.backend.info().capabilities(), allocate);
                    self.launch_all(&launches.unwrap_or(Err(lack))?, stream)
                }
                outcome => outcome,
            }
        }
    }

    #[inline]
    fn check_needs(&self, kernel: &Kernel) -> Result<()> {
        let has = self.backend.info().capabilities();
        // Most launches need not even look at their code.
        if (kernel.program().threads.is_some() || !has.has_every_feature())
            && let Some(missing) = has.lacks(&kernel.ir()?.needs)
        {
            bail!(Unsupported, "the kernel `{}` needs {missing}", kernel.name());
        }
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`issue`](Self::issue).
    unsafe fn launch_all(&self, launches: &[Kernel], stream: StreamId) -> Result<Queued> {
        launches.iter().try_for_each(|kernel| self.check_needs(kernel))?;
        let checks = Checks::default();
        for (position, kernel) in launches.iter().enumerate() {
            // SAFETY: the caller keeps the stream and the operands live, and has ordered conflicting accesses.
            checks.add(unsafe { self.backend.kernel(stream, kernel) }.map_err(|error| {
                match error.kind() {
                    // These two would promise that nothing has been written.
                    ErrorKind::Unsupported | ErrorKind::OutOfMemory if position > 0 => {
                        Error::new(ErrorKind::DeviceFailure, error.to_string())
                    }
                    _ => error,
                }
            })?);
        }
        Ok(checks.joined())
    }
}
