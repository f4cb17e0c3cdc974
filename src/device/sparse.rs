//! Sparse work that does not fit dispatch: planning, and results whose size is known only once they are made.

use super::replay_lock::lock_accesses;
use super::{Access, Buffer, Device, Usage, View, recorder};
use crate::{DType, Family, Result};
use anyaccel_core::ops::{Sparse, SparseBinary, SparsePlan};
use anyaccel_core::{Routines, bail};
use anyaccel_cpu::CpuBackend;

impl Device {
    /// What the backend wants kept for operations like `op`. One that it cannot do has no plan.
    pub(crate) fn plan_sparse(&self, op: &Sparse) -> Result<Option<SparsePlan>> {
        let Some(accelerator) = self.accelerator()? else { return Ok(None) };
        // SAFETY: the current queue is open.
        match unsafe {
            accelerator.backend.routines().plan_sparse(accelerator.current_queue()?.stream(), op)
        } {
            // Portable kernels and the CPU need no plan, and if neither can run it, the launch says so.
            Err(error) if error.kind() == crate::ErrorKind::Unsupported => Ok(None),
            outcome => outcome.map_err(|error| error.context(self)),
        }
    }

    /// Makes a sparse matrix and waits. Returns its columns and values.
    ///
    /// # Safety
    ///
    /// `inputs` are the arrays of the operation's matrices, and `offsets` is its new output.
    pub(crate) unsafe fn sparse_binary(
        &self,
        op: &SparseBinary,
        inputs: &[View<'_>],
        offsets: View<'_>,
    ) -> Result<[Buffer; 2]> {
        recorder::refuse("making a sparse matrix from two others")?;
        let reads = inputs.iter().map(|&view| Access { view, usage: Usage::Read });
        let accesses: Vec<_> =
            reads.chain([Access { view: offsets, usage: Usage::Overwrite }]).collect();
        let _guard = lock_accesses(&accesses);
        // The result is read at once, so it cannot carry a deferred error.
        inputs.iter().try_for_each(|input| input.storage.rule_out_faults())?;
        let (dtype, mut made) = (op.inputs()[0].values().dtype(), None);
        let mut allocate = |entries: usize| {
            anyaccel_core::ops::check_count(entries, "entries")?;
            let arrays =
                [self.allocate(DType::I32, &[entries])?, self.allocate(dtype, &[entries])?];
            Ok(made.insert(arrays).each_ref().map(|array| array.view().stored().address()))
        };
        // SAFETY: the caller vouches for the operands, and the stream comes after every conflicting use.
        // The new arrays need no order, for the backend has finished with them when it returns.
        unsafe {
            match self.accelerator()? {
                None => self.host().sparse_binary(CpuBackend::STREAM, op, &mut allocate)?,
                Some(accelerator) => {
                    accelerator.in_order(&accesses, true, |stream| {
                        accelerator
                            .backend
                            .routines()
                            .sparse_binary(stream, op, &mut allocate)
                            .map(|()| None)
                    })?;
                }
            }
        }
        let Some(arrays) = made else {
            bail!(DeviceFailure, "{self} allocated nothing for a sparse result")
        };
        self.count_operation(Family::Sparse);
        if self.diagnostics().is_on() {
            self.diagnose_sparse_binary(
                op,
                &[inputs, &[offsets, arrays[0].view(), arrays[1].view()]].concat(),
            )?;
        }
        Ok(arrays)
    }
}
