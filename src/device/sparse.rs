//! Sparse work that does not fit dispatch: planning, and results whose size is known only once they are made.

use super::replay_lock::lock_accesses;
use super::{Access, Buffer, Device, Usage, View, recorder};
use crate::{DType, Family, Result};
use anyaccel_core::ops::{Combine, Sparse, SparsePlan};
use anyaccel_core::{Backend, bail};
use anyaccel_cpu::CpuBackend;

impl Device {
    /// What the backend wants kept for operations like `op`. One that it cannot do has no plan.
    pub(crate) fn plan_sparse(&self, op: &Sparse) -> Result<Option<SparsePlan>> {
        let Some(accelerator) = self.accelerator()? else { return Ok(None) };
        // SAFETY: the current queue is open.
        match unsafe { accelerator.backend.plan_sparse(accelerator.current_queue()?.stream(), op) }
        {
            Err(error) if self.stand_in(&error).is_some() => Ok(None),
            outcome => outcome.map_err(|error| error.context(self)),
        }
    }

    /// Makes a sparse matrix and waits. Returns its columns and values.
    ///
    /// # Safety
    ///
    /// `inputs` are the arrays of the operation's matrices, and `offsets` is its new output.
    pub(crate) unsafe fn combine(
        &self,
        op: &Combine,
        inputs: &[View<'_>],
        offsets: View<'_>,
    ) -> Result<[Buffer; 2]> {
        recorder::refuse("making a sparse matrix from two others")?;
        let reads = inputs.iter().map(|&view| Access { view, usage: Usage::Read });
        let accesses: Vec<_> =
            reads.chain([Access { view: offsets, usage: Usage::Overwrite }]).collect();
        let _guard = lock_accesses(&accesses);
        let (dtype, mut made) = (op.inputs()[0].values().dtype(), None);
        let mut room = |entries: usize| {
            anyaccel_core::ops::check_count(entries, "entries")?;
            let arrays =
                [self.allocate(DType::I32, &[entries])?, self.allocate(dtype, &[entries])?];
            Ok(made.insert(arrays).each_ref().map(|array| array.operand.address()))
        };
        // SAFETY: the caller vouches for the operands, and the stream comes after every conflicting use.
        // The new arrays need no order, for the backend has finished with them when it returns.
        unsafe {
            match self.accelerator()? {
                None => self.host().combine(CpuBackend::STREAM, op, &mut room)?,
                Some(accelerator) => {
                    accelerator.in_order(&accesses, true, |stream| {
                        accelerator.backend.combine(stream, op, &mut room).map(|()| None)
                    })?;
                }
            }
        }
        let Some(arrays) = made else {
            bail!(DeviceFailure, "{self} made no room for a sparse result")
        };
        self.count_operation(Family::Sparse);
        if self.diagnostics().is_on() {
            self.diagnose_combination(
                op,
                &[inputs, &[offsets, arrays[0].view(), arrays[1].view()]].concat(),
            )?;
        }
        Ok(arrays)
    }
}
