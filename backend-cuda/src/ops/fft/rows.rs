//! Our own transform of packed rows, which scales as it writes. cuFFT needs a second pass for that.

use crate::context::call::Call;
use crate::context::current::Current;
use crate::context::memory::pointer;
use crate::context::module::{Module, OnDemand};
use crate::context::session::Session;
use crate::loader::compiler::Dialect;
use crate::sys::driver::DevicePointer;
use anyaccel_core::ops::Fft;
use anyaccel_core::{DType, Loops, Result};

/// The points that a thread holds.
const HELD: usize = 16;
const MIN_THREADS: usize = 256;
const SHORTEST: usize = 64;
/// A row must fit in a block's shared memory.
const MAX_ROW_BYTES: usize = 128 << 10;
const LENGTHS: usize = (MAX_ROW_BYTES / 8 / SHORTEST).ilog2() as usize + 1;
/// On less, the second pass takes microseconds, and would never repay a compilation.
const MIN_BYTES: usize = 4 << 20;

/// For each precision, direction and length.
#[derive(Default)]
pub(crate) struct Kernels([[[OnDemand<Module>; LENGTHS]; 2]; 2]);

/// Mirrors `Job` in `rows.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Job {
    pointers: [DevicePointer; 2],
    strides: [i64; 2],
    rows: i64,
    scale: f64,
}

/// A scaled transform along one axis, from an operation's input to its output.
pub(super) struct Rows<'a> {
    pub axis: usize,
    module: &'a Module,
    threads: usize,
    blocks: u32,
    shared_bytes: u32,
    job: Job,
}

fn threads(len: usize) -> usize {
    MIN_THREADS.max(len / HELD)
}

pub(crate) fn source(is_double: bool, is_inverse: bool, len: usize) -> String {
    let (real, sign) =
        (if is_double { "double" } else { "float" }, if is_inverse { 1 } else { -1 });
    format!(
        "typedef {real} Real;\nconstexpr int SIGN = {sign}, THREADS = {}, LENGTH = {len};\n{}",
        threads(len),
        include_str!("rows.cu")
    )
}

impl<'a> Rows<'a> {
    /// `suits` says whether the rest of the operation can do without an axis.
    pub(super) fn new(
        session: &Session,
        kernels: &'a Kernels,
        current: &Current,
        op: &Fft,
        suits: impl FnOnce(usize) -> bool,
    ) -> Option<Self> {
        let operands @ [output, _] = [op.output(), op.input()];
        if op.scale() == 1.0 || op.kind().is_real() || output.bytes() < MIN_BYTES {
            return None;
        }
        let is_packed = |axis: usize| operands.iter().all(|operand| operand.strides()[axis] == 1);
        let axis = op.axes().iter().copied().find(|&axis| is_packed(axis))?;
        let (len, size) = (output.shape()[axis], output.dtype().size());
        let others = (0..output.shape().len()).filter(|&other| other != axis);
        let mut loops = Loops::over(operands.map(|operand| operand.layout()), others);
        let (rows, strides) = loops.take_innermost();
        let fits = len.is_power_of_two() && (SHORTEST..=MAX_ROW_BYTES / size).contains(&len);
        if !(fits && loops.total() == 1 && suits(axis)) {
            return None;
        }
        let (is_double, is_inverse) = (output.dtype() == DType::Complex64, op.kind().is_inverse());
        let (threads, kernels) = (threads(len), &kernels.0[usize::from(is_double)]);
        let shared_bytes = (threads * (HELD + 1) * size) as u32;
        // A GPU with too little shared memory refuses here, and cuFFT does the work.
        let module =
            kernels[usize::from(is_inverse)][(len / SHORTEST).ilog2() as usize].get(|| {
                let source = source(is_double, is_inverse, len);
                let module = Module::build(session, current, &source, Dialect::Plain, c"entry")?;
                module.allow_shared_bytes(current, shared_bytes).map(|()| module)
            })?;
        let job = Job {
            pointers: operands.map(|operand| pointer(operand.address())),
            strides: strides.map(|stride| stride as i64),
            rows: rows as i64,
            scale: op.scale(),
        };
        let blocks = i32::try_from(rows.div_ceil(threads * HELD / len)).ok()?.unsigned_abs();
        Some(Self { axis, module, threads, blocks, shared_bytes, job })
    }

    /// # Safety
    ///
    /// The operands are live on the call's stream.
    pub(super) unsafe fn run(&self, call: &Call<'_>) -> Result<()> {
        // SAFETY: the caller vouches for the operands, and the kernel takes a `Job`.
        unsafe {
            self.module
                .run(call, self.blocks, self.threads as u32, self.shared_bytes, &mut { self.job })
        }
    }
}
