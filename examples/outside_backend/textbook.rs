//! A device that multiplies small `f32` matrices by the textbook's loops. Its memory is the host's, so
//! it can leave every other operation to the CPU's backend.

use anyaccel::backend::*;
use anyaccel::{DType, DeviceInfo, DeviceKind, Family, MemoryUsage, Priority, Result};
use std::sync::Arc;
use std::time::{Duration, Instant};

const MAX_TERMS: usize = 1 << 22;

struct Textbook {
    info: DeviceInfo,
    cpu: Arc<dyn Backend>,
    start: Instant,
}

pub fn backend() -> Arc<dyn Backend> {
    let info = DeviceInfo::new(DeviceKind::Custom, "textbook", "three nested loops");
    Arc::new(Textbook { info, cpu: cpu(), start: Instant::now() })
}

/// Where an element of a matrix is.
fn element(matrix: &Operand, row: usize, column: usize) -> *mut f32 {
    let offset = row as isize * matrix.strides()[0] + column as isize * matrix.strides()[1];
    matrix.address().as_ptr::<f32>().wrapping_offset(offset)
}

macro_rules! left_to_the_cpu {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $output:ty)?;)*) => {$(
        unsafe fn $name(&self, $($argument: $type),*) $(-> $output)? {
            // SAFETY: the runtime gives live, ordered operands, and this device's memory is the CPU's.
            unsafe { self.cpu.$name($($argument),*) }
        }
    )*};
}

// SAFETY: every call has finished when it returns, so all work is in order, and the loops write just
// the output's elements.
unsafe impl Backend for Textbook {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn memory(&self) -> Result<MemoryUsage> {
        self.cpu.memory()
    }

    fn create_stream(&self, priority: Priority) -> Result<StreamId> {
        self.cpu.create_stream(priority)
    }

    /// All earlier work has finished, so an event is just its time.
    unsafe fn record_event(&self, _: StreamId, _: bool) -> Result<EventId> {
        Ok(EventId(self.start.elapsed().as_nanos() as u64))
    }

    unsafe fn elapsed(&self, start: EventId, end: EventId) -> Result<Duration> {
        Ok(Duration::from_nanos(end.0.saturating_sub(start.0)))
    }

    fn supports(&self, family: Family, dtype: DType) -> bool {
        self.cpu.supports(family, dtype)
    }

    unsafe fn gemm(&self, stream: StreamId, op: &Gemm) -> Result<()> {
        let ([m, n, k], [a, b, c]) = (op.dimensions(), [op.a(), op.b(), op.c()]);
        // SAFETY: the runtime has checked the shapes and strides, and orders conflicting uses.
        unsafe {
            if c.dtype() != DType::F32
                || c.shape().len() > 2
                || (m * n).saturating_mul(k) > MAX_TERMS
            {
                return self.cpu.gemm(stream, op);
            }
            for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                let sum: f64 = (0..k)
                    .map(|t| f64::from(*element(a, i, t)) * f64::from(*element(b, t, j)))
                    .sum();
                // With a zero beta, the output may not even be initialised.
                let kept = if op.beta().re == 0.0 {
                    0.0
                } else {
                    op.beta().re * f64::from(*element(c, i, j))
                };
                element(c, i, j).write((op.alpha().re * sum + kept) as f32);
            }
        }
        Ok(())
    }

    unsafe fn kernel(&self, stream: StreamId, op: &Kernel) -> Result<Option<LateCheck>> {
        // SAFETY: the runtime gives live, ordered operands, and this device's memory is the CPU's.
        let outcome = unsafe { self.cpu.kernel(stream, op) }.map(drop);
        // As on a GPU, a kernel's fault is reported when its result is awaited.
        Ok(Some(Box::new(move || outcome)))
    }

    left_to_the_cpu! {
        destroy_stream(stream: StreamId);
        allocate(stream: StreamId, bytes: usize) -> Result<Address>;
        free(stream: StreamId, address: Address, bytes: usize);
        upload(stream: StreamId, from: *const u8, to: Address, bytes: usize) -> Result<()>;
        download(stream: StreamId, from: Address, to: *mut u8, bytes: usize) -> Result<()>;
        destroy_event(event: EventId);
        stream_wait(stream: StreamId, event: EventId) -> Result<()>;
        is_done(event: EventId) -> Result<bool>;
        wait(event: EventId) -> Result<()>;
        is_idle(stream: StreamId) -> Result<bool>;
        synchronize(stream: StreamId) -> Result<()>;
        fill(stream: StreamId, op: &Fill) -> Result<()>;
        assign(stream: StreamId, op: &Assign) -> Result<()>;
        scale(stream: StreamId, op: &Scale) -> Result<()>;
        fft(stream: StreamId, op: &Fft) -> Result<()>;
        fold(stream: StreamId, op: &Fold) -> Result<()>;
        blas(stream: StreamId, op: &Blas) -> Result<()>;
        decompose(stream: StreamId, op: &Decompose) -> Result<()>;
        sparse(stream: StreamId, op: &Sparse) -> Result<()>;
        combine(stream: StreamId, op: &Combine, room: Room<'_>) -> Result<()>;
    }
}
