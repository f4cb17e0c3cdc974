//! A cuFFT plan. It owns no workspace, so it serves every stream of its context.

use super::geometry::Geometry;
use crate::context::call::Call;
use crate::context::current::{Context, Current, outside_captures};
use crate::context::session::Session;
use crate::sys::cufft::*;
use crate::sys::driver::call;
use anyaccel_core::ops::{FftKind, is_smooth};
use anyaccel_core::{Address, Budget, DType, PlanCache, Result, bail, lock};
use std::ffi::c_int;
use std::sync::{Arc, Mutex};

/// Lengths with a larger prime factor go through Bluestein's algorithm.
const LARGEST_RADIX: usize = 127;

pub(crate) struct Plan {
    cufft: &'static Cufft,
    context: Context,
    /// Locked from setting the stream until the transform is queued.
    handle: Mutex<c_int>,
    pub(super) workspace_bytes: usize,
    budget: Arc<Budget>,
    table_bytes: usize,
}

impl Plan {
    pub(super) fn get(
        session: &Session,
        plans: &PlanCache<Geometry, Self>,
        current: &Current,
        geometry: &Geometry,
    ) -> Result<Arc<Self>> {
        let bytes = table_bytes(geometry);
        let make = || Self::new(session, current, geometry, bytes);
        plans.get(geometry, bytes, || session.with_eviction(current, bytes, make))
    }

    fn new(
        session: &Session,
        current: &Current,
        geometry: &Geometry,
        table_bytes: usize,
    ) -> Result<Self> {
        let Geometry { kind, precision, mut lens, batch, mut input, mut output } = *geometry;
        let points = lens.iter().fold(batch, |points, &len| points.saturating_mul(len));
        let odd_real = kind.is_real() && lens[lens.len() - 1] % 2 == 1;
        if points >> 32 != 0 && (odd_real || table_bytes > 0) {
            bail!(
                Unsupported,
                "past 2^32 points, cuFFT needs prime factors up to 127 and an even real length, not {lens:?}"
            );
        }
        let transform = match (kind, precision) {
            (FftKind::RealForward, DType::F32) => CUFFT_R2C,
            (FftKind::RealForward, _) => CUFFT_D2Z,
            (FftKind::RealInverse, DType::F32) => CUFFT_C2R,
            (FftKind::RealInverse, _) => CUFFT_Z2D,
            (_, DType::F32) => CUFFT_C2C,
            _ => CUFFT_Z2Z,
        };
        let (cufft, budget, mut handle) =
            (session.installation.cufft()?, session.memory.budget.clone(), 0);
        // SAFETY: the context is current, and the pointer is to a local.
        budget.spend(table_bytes, || unsafe { call!(cufft, cufftCreate(&mut handle)) })?;
        let mut plan = Self {
            cufft,
            context: session.context,
            handle: handle.into(),
            workspace_bytes: 0,
            budget,
            table_bytes,
        };
        // SAFETY: each list has one entry for each axis.
        current.set_up(|| unsafe {
            call!(cufft, cufftSetAutoAllocation(handle, 0))?;
            call!(
                cufft,
                cufftMakePlanMany64(
                    handle,
                    lens.len() as c_int,
                    lens.as_mut_ptr(),
                    input.lens.as_mut_ptr(),
                    input.stride,
                    input.distance,
                    output.lens.as_mut_ptr(),
                    output.stride,
                    output.distance,
                    transform,
                    batch,
                    &mut plan.workspace_bytes,
                )
            )
        })?;
        Ok(plan)
    }

    /// # Safety
    ///
    /// The operands have the plan's geometry, and they and the workspace are live on the stream.
    pub(super) unsafe fn run(
        &self,
        call: &Call<'_>,
        inverse: bool,
        input: Address,
        output: Address,
        workspace: Address,
    ) -> Result<()> {
        let (cufft, handle) = (self.cufft, lock(&self.handle));
        let direction = if inverse { CUFFT_INVERSE } else { CUFFT_FORWARD };
        // SAFETY: the caller vouches for the memory, and the lock keeps the plan to this thread.
        unsafe {
            call!(cufft, cufftSetStream(*handle, call.stream.handle))?;
            if self.workspace_bytes > 0 {
                call!(cufft, cufftSetWorkArea(*handle, workspace.as_ptr()))?;
            }
            call!(cufft, cufftXtExec(*handle, input.as_ptr(), output.as_ptr(), direction))
        }
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // Queued transforms may still read the plan's tables.
        if let Some(current) = self.context.enter_for_cleanup()
            && current.synchronize().is_ok()
        {
            // SAFETY: this is the plan's last use, and the GPU has finished with it.
            let _ =
                outside_captures(|| Ok(unsafe { (self.cufft.cufftDestroy)(*lock(&self.handle)) }));
        }
        self.budget.release(self.table_bytes);
    }
}

/// An estimate of what cuFFT allocates for itself, which is large only for Bluestein's algorithm.
fn table_bytes(geometry: &Geometry) -> usize {
    let rough =
        geometry.lens.iter().map(|&len| len as usize).filter(|&len| !is_smooth(len, LARGEST_RADIX));
    rough
        .map(|len| len.saturating_mul(5 * 2 * geometry.precision.size()))
        .fold(0, usize::saturating_add)
}
