//! A device that computes by interpreting each kernel's IR. That alone gives it every array operation. It also has one
//! routine of its own, for products of `f32` matrices.

use anyaccel::backend::*;
use anyaccel::{
    DType, DeviceInfo, DeviceKind, Error, ErrorKind, Family, MemoryUsage, Rejection, Result,
};
use std::alloc::{self, Layout};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What `ACCEL` calls this kind of device.
pub const NAME: &str = "interpreter";
const CAPACITY: u64 = 4 << 30;
/// That of the largest element.
const ALIGNMENT: usize = 16;

/// A real backend would load its driver here, and give a rejection for each device that cannot be used.
pub fn discover() -> Vec<Result<Arc<dyn Backend>, Rejection>> {
    let info = DeviceInfo::new(DeviceKind::Custom, format!("{NAME}:0"), "the IR's interpreter")
        .with_total_memory(CAPACITY);
    vec![Ok(Arc::new(Interpreter { info, used: 0.into(), peak: 0.into() }))]
}

struct Interpreter {
    info: DeviceInfo,
    used: AtomicU64,
    peak: AtomicU64,
}

// SAFETY: every call has finished when it returns, and the interpreter writes only a launch's outputs.
unsafe impl Backend for Interpreter {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn memory(&self) -> Result<MemoryUsage> {
        let used = self.used.load(Relaxed);
        Ok(MemoryUsage::new(used, self.peak.load(Relaxed), CAPACITY.saturating_sub(used)))
    }

    unsafe fn allocate(&self, _: StreamId, bytes: usize) -> Result<Address> {
        let fits = self.memory()?.available() >= bytes as u64;
        let layout = Layout::from_size_align(bytes, ALIGNMENT).ok().filter(|_| fits);
        // SAFETY: the runtime never asks for zero bytes.
        let memory = layout
            .map(|layout| unsafe { alloc::alloc_zeroed(layout) })
            .filter(|memory| !memory.is_null());
        let memory = memory.ok_or_else(|| {
            Error::new(ErrorKind::OutOfMemory, "the interpreter's memory is full")
        })?;
        self.peak.fetch_max(self.used.fetch_add(bytes as u64, Relaxed) + bytes as u64, Relaxed);
        Ok(Address::new(memory))
    }

    unsafe fn free(&self, _: StreamId, buffer: Address, bytes: usize) {
        // SAFETY: the runtime passes back what `allocate` gave, with the size that it asked for.
        unsafe {
            alloc::dealloc(buffer.as_ptr(), Layout::from_size_align_unchecked(bytes, ALIGNMENT))
        };
        self.used.fetch_sub(bytes as u64, Relaxed);
    }

    unsafe fn upload(
        &self,
        _: StreamId,
        from: *const u8,
        to: Location,
        bytes: usize,
    ) -> Result<Queued> {
        // SAFETY: the runtime gives two live ranges, of which only one is in a buffer of ours.
        unsafe { from.copy_to_nonoverlapping(to.address().as_ptr(), bytes) };
        Ok(None)
    }

    unsafe fn download(
        &self,
        _: StreamId,
        from: Location,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the runtime gives two live ranges, of which only one is in a buffer of ours.
        unsafe { to.copy_from_nonoverlapping(from.address().as_ptr(), bytes) };
        Ok(())
    }

    unsafe fn kernel(&self, _: StreamId, op: &Kernel) -> Result<Queued> {
        // SAFETY: our buffers are host memory, and the runtime has ordered conflicting uses of them.
        let outcome = unsafe { op.interpret() };
        // As on a GPU, a kernel's fault is reported when its result is awaited.
        Ok(outcome.err().map(|fault| Box::new(|| Err(fault)) as LateCheck))
    }

    fn routines(&self) -> &dyn Routines {
        self
    }
}

// SAFETY: the product has finished when it returns, and writes just the output's elements.
unsafe impl Routines for Interpreter {
    fn supports(&self, family: Family, dtype: DType) -> bool {
        (family, dtype) == (Family::Product, DType::F32)
    }

    unsafe fn gemm(&self, _: StreamId, op: &Gemm) -> Result<Queued> {
        let ([m, n, k], [a, b, c]) = (op.dimensions(), [op.a(), op.b(), op.c()]);
        if c.dtype() != DType::F32 || c.shape().len() > 2 {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "it multiplies only single f32 matrices",
            ));
        }
        let element = |matrix: &Operand, row: usize, column: usize| {
            let offset = row as isize * matrix.strides()[0] + column as isize * matrix.strides()[1];
            matrix.address().as_ptr::<f32>().wrapping_offset(offset)
        };
        for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
            // SAFETY: the runtime has checked the shapes and strides, and has ordered conflicting uses.
            unsafe {
                let sum: f64 = (0..k)
                    .map(|t| f64::from(*element(a, i, t)) * f64::from(*element(b, t, j)))
                    .sum();
                // With a zero beta, a NaN in the output must not matter.
                let kept = if op.beta().re == 0.0 {
                    0.0
                } else {
                    op.beta().re * f64::from(*element(c, i, j))
                };
                element(c, i, j).write((op.alpha().re * sum + kept) as f32);
            }
        }
        Ok(None)
    }
}
