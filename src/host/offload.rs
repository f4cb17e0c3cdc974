//! Runs an operation on host arrays on a device: upload, compute, download.

use crate::device::Buffer;
use crate::{Device, Result};
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::ops::{self, Op};
use anyaccel_core::{Layout, Operand};
use anyaccel_cpu::CpuBackend;

/// A device's copy of a host array: its axes in the same order, and a repeated element stored once.
struct Mirror {
    buffer: Buffer,
    /// The buffer, broadcast to the array's shape.
    operand: Operand,
}

impl Mirror {
    fn allocate(device: &Device, host: &Operand) -> Result<Self> {
        let distinct = host.layout().without_repeats();
        let layout = Layout::contiguous_in_order(&distinct.shape, &distinct.memory_order())?;
        let buffer = Buffer::new(device, host.dtype(), layout)?;
        Ok(Self { operand: buffer.operand.with_layout(layout.stretched(host.shape())), buffer })
    }

    /// # Safety
    ///
    /// `host` is valid.
    unsafe fn upload(device: &Device, host: &Operand) -> Result<Self> {
        let mirror = Self::allocate(device, host)?;
        // SAFETY: the caller vouches for `host`, and the buffer is new.
        unsafe { mirror.buffer.view().upload(&host.with_layout(host.layout().without_repeats()))? };
        Ok(mirror)
    }
}

/// After a failure, the operation can still be run elsewhere with the same result.
///
/// # Safety
///
/// The operands are valid host memory, and nothing else uses the output.
pub(super) unsafe fn run(device: &Device, op: &Op) -> Result<()> {
    let mut operands = op.operands();
    let Some(host) = operands.next() else { return Ok(()) };
    // SAFETY: the caller vouches for the host's operands, and every other buffer is new.
    unsafe {
        let output = if op.reads_output() {
            Mirror::upload(device, host)
        } else {
            Mirror::allocate(device, host)
        }?;
        let upload = |input: &Operand| {
            (input.address() != host.address()).then(|| Mirror::upload(device, input)).transpose()
        };
        let uploaded = operands.map(upload).collect::<Result<Vec<_>>>()?;
        let inputs: Vec<&Mirror> =
            uploaded.iter().map(|input| input.as_ref().unwrap_or(&output)).collect();
        let copies: Vec<Operand> =
            [&output].iter().chain(&inputs).map(|mirror| mirror.operand).collect();
        let storages: Vec<_> = inputs.iter().map(|mirror| &*mirror.buffer.storage).collect();
        let result = output.buffer.view();
        result.submit(&op.relocated(&copies), &storages)?;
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
