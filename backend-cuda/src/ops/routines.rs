//! The copies, fills and scalings that stand alone or round a library's call: the driver's own where memory is
//! packed, and otherwise the portable kernels.

use super::portable::{self, Prepared};
use crate::context::call::Call;
use crate::context::current::Current;
use crate::context::memory::pointer;
use crate::context::session::Session;
use crate::sys::driver::{DevicePointer, call};
use anyaccel_core::ops::{Fill, Kernel};
use anyaccel_core::{Address, DType, Layout, Loops, Operand, Result};
use anyaccel_kernels::routines;
use num_complex::Complex64;

/// Whether the driver takes the code that NVRTC makes.
pub(crate) fn kernels_are_loadable(session: &Session, current: &Current) -> bool {
    let word = Operand::new(Address::new(std::ptr::null::<u8>()), DType::U32, Layout::default());
    routines::copy(&word, &word).and_then(|op| portable::load(session, current, &op)).is_ok()
}

fn are_packed(input: &Operand, output: &Operand) -> bool {
    Loops::new([output.layout(), input.layout()])
        .strides
        .iter()
        .all(|strides| matches!(**strides, [] | [1]))
}

/// Work that is ready to queue: only the GPU itself can still make it fail.
pub(crate) enum Launch {
    Copy { output: DevicePointer, input: DevicePointer, bytes: usize },
    Set { output: DevicePointer, byte: u8, bytes: usize },
    Kernel(Prepared),
}

impl Launch {
    /// A routine stays within its operands, so nothing waits to hear of a fault.
    pub(crate) fn kernel(call: &mut Call<'_>, op: Result<Kernel>) -> Result<Self> {
        Prepared::routine(call, &op?).map(Self::Kernel)
    }

    pub(crate) fn fill(call: &mut Call<'_>, op: &Fill) -> Result<Self> {
        let (output, value) = (op.output(), op.value());
        if are_packed(output, output) && value.iter().all(|&byte| byte == value[0]) {
            return Ok(Self::Set {
                output: pointer(output.address()),
                byte: value[0],
                bytes: output.bytes(),
            });
        }
        Self::kernel(call, routines::fill(op))
    }

    pub(crate) fn copy(call: &mut Call<'_>, input: &Operand, output: &Operand) -> Result<Self> {
        if are_packed(input, output) {
            let bytes = output.bytes();
            return Ok(Self::Copy {
                output: pointer(output.address()),
                input: pointer(input.address()),
                bytes,
            });
        }
        Self::kernel(call, routines::copy(input, output))
    }

    /// `output = factor · input`, which may be the same operand.
    pub(crate) fn scale(
        call: &mut Call<'_>,
        input: &Operand,
        output: &Operand,
        factor: Complex64,
    ) -> Result<Self> {
        Self::kernel(call, routines::scale(input, output, factor))
    }

    pub(crate) fn conjugate(
        call: &mut Call<'_>,
        input: &Operand,
        output: &Operand,
    ) -> Result<Self> {
        Self::kernel(call, routines::conjugate(input, output))
    }

    /// # Safety
    ///
    /// The operands are live on the call's stream.
    pub(crate) unsafe fn run(self, call: &Call<'_>) -> Result<()> {
        let (api, stream) = (call.current.api, call.stream.handle);
        // SAFETY: the caller keeps the operands live, and each range is that of an operand.
        unsafe {
            match self {
                Self::Copy { output, input, bytes } => {
                    call!(api, cuMemcpyDtoDAsync_v2(output, input, bytes, stream))
                }
                Self::Set { output, byte, bytes } => {
                    call!(api, cuMemsetD8Async(output, byte, bytes, stream))
                }
                Self::Kernel(prepared) => prepared.launch(call),
            }
        }
    }
}
