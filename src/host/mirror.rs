//! Runs an operation on host arrays on a device: upload, compute, download.

use super::tiling::stored;
use crate::device::Buffer;
use crate::{Device, Result};
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::ops::{self, Op};
use anyaccel_core::{Layout, Operand};
use anyaccel_cpu::CpuBackend;
use std::sync::OnceLock;

/// A device's copy of a host array: its axes lie in memory in the same order.
pub(super) struct Mirror(Buffer);

impl Mirror {
    fn allocate(device: &Device, host: &Operand) -> Result<Self> {
        let layout = Layout::contiguous_in_order(host.shape(), &host.layout().memory_order())?;
        Buffer::new(device, host.dtype(), layout).map(Self)
    }

    fn shaped_like(&self, host: &Operand) -> Operand {
        self.0.operand.with_layout(self.0.operand.layout().stretched(host.shape()))
    }

    /// # Safety
    ///
    /// `host` is valid.
    unsafe fn upload(device: &Device, host: &Operand) -> Result<Self> {
        let mirror = Self::allocate(device, host)?;
        // SAFETY: the caller vouches for `host`, and the buffer is new.
        unsafe { mirror.0.view().upload(host)? };
        Ok(mirror)
    }
}

/// An input that a device keeps for all its tiles.
#[derive(Clone, Copy)]
pub(super) struct Shared<'a> {
    /// Its place among the operands.
    pub operand: usize,
    pub host: &'a Operand,
    /// Made by the first lane to need it, while the others upload their own inputs.
    pub copy: &'a OnceLock<Result<Mirror>>,
}

/// Runs one tile. A failure leaves it fit to be run again.
///
/// # Safety
///
/// The operands are valid host memory, and nothing else uses the output.
pub(super) unsafe fn run(device: &Device, op: &Op, shared: Option<Shared<'_>>) -> Result<()> {
    let operands: Vec<&Operand> = op.operands().collect();
    let Some(&host) = operands.first() else { return Ok(()) };
    // SAFETY: the caller vouches for the host's operands, and every other buffer is new.
    unsafe {
        let output = if op.reads_output() {
            Mirror::upload(device, host)
        } else {
            Mirror::allocate(device, host)
        }?;
        let is_own = |index: usize| {
            operands[index].address() != host.address()
                && shared.is_none_or(|shared| shared.operand != index)
        };
        let upload = |index: usize| {
            is_own(index).then(|| Mirror::upload(device, &stored(op, operands[index]))).transpose()
        };
        let own = (0..operands.len()).map(upload).collect::<Result<Vec<_>>>()?;
        // What has no copy of its own is the output, an input in its place, or the shared input.
        let mut mirrors: Vec<&Mirror> =
            own.iter().map(|mirror| mirror.as_ref().unwrap_or(&output)).collect();
        if let Some(Shared { operand, host, copy }) = shared {
            mirrors[operand] = copy
                .get_or_init(|| Mirror::upload(device, &stored(op, host)))
                .as_ref()
                .map_err(Clone::clone)?;
        }
        let copies: Vec<Operand> =
            mirrors.iter().zip(&operands).map(|(mirror, host)| mirror.shaped_like(host)).collect();
        let inputs: Vec<_> = mirrors[1..].iter().map(|mirror| &*mirror.0.storage).collect();
        let result = output.0.view();
        result.submit(&op.relocated(&copies), &inputs)?;
        if !op.reads_output() {
            return result.download(host);
        }
        // A download that failed half-way would destroy the input of a second attempt.
        let landing = HostBuffer::new(host.bytes())?;
        let landed = result.operand.with_address(landing.address());
        result.download(&landed)?;
        ops::assign(&landed, host)?.run(device.host(), CpuBackend::STREAM)
    }
}
