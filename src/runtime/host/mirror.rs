//! Runs an operation on host arrays on a device: upload, compute, download.

use super::tiling::{is_in_place, stored};
use crate::device::{Buffer, copy_serially, try_each};
use crate::{Device, Result};
use anyaccel_core::host_memory::HostBuffer;
use anyaccel_core::ops::blas::Triangle;
use anyaccel_core::ops::{self, Op};
use anyaccel_core::{Layout, Operand};
use anyaccel_cpu::CpuBackend;
use std::sync::OnceLock;

/// The bytes of a matrix that make another thread worth waking.
const THREAD_BYTES: f64 = (1 << 20) as f64;

/// A device's copy of a host array: its axes lie in memory in the same order.
pub(super) struct Mirror(Buffer);

impl Mirror {
    fn allocate(device: &Device, host: &Operand) -> Result<Self> {
        let layout = Layout::contiguous_in_order(host.shape(), &host.layout().memory_order())?;
        Buffer::new(device, host.dtype(), layout).map(Self)
    }

    fn shaped_like(&self, host: &Operand) -> Operand {
        self.0.view().stored().with_layout(self.0.region.layout().stretched(host.shape()))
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
            index > 0 && !is_in_place(op) && shared.is_none_or(|shared| shared.operand != index)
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
        let land = |mirror: &&Mirror| {
            let (source, landing) = (mirror.0.view(), HostBuffer::new(mirror.0.region.bytes())?);
            let landed = source.operand()?.with_address(landing.address());
            source.download(&landed).map(|()| (landed, landing))
        };
        let landings = mirrors[..op.outputs()].iter().map(land).collect::<Result<Vec<_>>>()?;
        let triangle = if let Op::Blas(routine) = op { routine.written_triangle() } else { None };
        landings.iter().zip(operands).try_for_each(|((landed, _), host)| match triangle {
            Some(triangle) => copy_triangle(device, triangle, landed, host),
            None => ops::assign(landed, host)?.run(device.host(), CpuBackend::STREAM).map(drop),
        })
    }
}

/// The host's other triangle may be in use by another thread, so it is not even rewritten.
unsafe fn copy_triangle(
    device: &Device,
    triangle: Triangle,
    from: &Operand,
    to: &Operand,
) -> Result<()> {
    if from.strides()[0] < from.strides()[1] {
        // SAFETY: these are the same elements.
        return unsafe {
            copy_triangle(device, triangle.opposite(), &from.transposed(), &to.transposed())
        };
    }
    let (order, workers) = (to.shape()[0], device.host().workers());
    try_each(device, workers.width(to.bytes() as f64, THREAD_BYTES), order, &|row| {
        let columns = if triangle == Triangle::Lower { 0..row + 1 } else { row..order };
        let [from, to] =
            [from, to].map(|matrix| matrix.narrow(0, row..row + 1).narrow(1, columns.clone()));
        // SAFETY: the caller vouches for both matrices, and each row is one task.
        unsafe { copy_serially(&from, &to) }
    })
}
