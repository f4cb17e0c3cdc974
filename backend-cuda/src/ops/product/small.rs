//! Products so small that cuBLAS takes longer to choose a kernel than ours takes to finish, and
//! batches of matrices that would leave most of its tiles empty.

use crate::context::call::Call;
use crate::context::memory::pointer;
use crate::context::module::{Module, OnDemand};
use crate::loader::compiler::Dialect;
use crate::sys::driver::DevicePointer;
use anyaccel_core::ops::Gemm;
use anyaccel_core::{DType, Result};

const THREADS: u32 = 128;
/// A thread's sum is serial, so a longer one takes longer than cuBLAS's call.
const LONGEST_SUM: usize = 64;
/// The most arithmetic, unless the matrices are tiny.
const MAX_FLOPS: f64 = 4e6;
const TINY_SIDE: usize = 16;
/// Each type's real type and number of parts.
const TYPES: [(DType, &str, u32); 4] = [
    (DType::F32, "float", 1),
    (DType::F64, "double", 1),
    (DType::Complex32, "float", 2),
    (DType::Complex64, "double", 2),
];

#[derive(Default)]
pub(crate) struct Kernels([OnDemand<Module>; TYPES.len()]);

/// Both mirror their namesakes in `small.cu`.
#[repr(C)]
struct Matrices {
    first: DevicePointer,
    strides: [i64; 3],
}

#[repr(C)]
struct Job {
    operands: [Matrices; 3],
    weights: [[f64; 2]; 2],
    total: u32,
    dimensions: [u32; 3],
    conjugate: [i32; 2],
}

pub(crate) fn sources() -> impl Iterator<Item = String> {
    TYPES.iter().map(|(_, real, parts)| {
        format!(
            "typedef {real} Real;\nconstexpr int PARTS = {parts};\n{}",
            include_str!("small.cu")
        )
    })
}

/// Does the product and returns true, if it is of this kind.
///
/// # Safety
///
/// The operands are live on the call's stream.
pub(super) unsafe fn run(call: &mut Call<'_>, kernels: &Kernels, op: &Gemm) -> Result<bool> {
    let ([m, n, k], total) = (op.dimensions(), op.c().layout().len());
    let is_small = k <= LONGEST_SUM && op.flops() <= MAX_FLOPS;
    let is_tiny = m.max(n).max(k) <= TINY_SIDE && total <= i32::MAX as usize;
    let known = TYPES.iter().position(|known| known.0 == op.c().dtype());
    let Some(index) = known.filter(|_| is_small || is_tiny) else { return Ok(false) };
    let mut batch = op.batch();
    let (_, steps) = batch.take_innermost();
    let load = || {
        let source = sources().nth(index).unwrap_or_default();
        Module::build(call.session, &call.current, &source, Dialect::Plain, c"entry")
    };
    let kernel = &kernels.0[index];
    let Some(module) = (batch.total() == 1).then(|| kernel.get(load)).flatten() else {
        return Ok(false);
    };

    // Neighbouring threads take neighbouring columns, which should be neighbours in memory.
    let (rows, transposed) = (op.row_axis(), op.transposed());
    let [down, across] = [rows, rows + 1].map(|axis| op.c().strides()[axis].unsigned_abs());
    let (op, steps) = match down < across {
        true => (&transposed, [steps[0], steps[2], steps[1]]),
        false => (op, steps),
    };
    let mut job = Job {
        operands: std::array::from_fn(|i| {
            let operand = [op.c(), op.a(), op.b()][i];
            let strides = [steps[i], operand.strides()[rows], operand.strides()[rows + 1]];
            Matrices { first: pointer(operand.address()), strides: strides.map(|s| s as i64) }
        }),
        weights: [op.alpha(), op.beta()].map(|weight| [weight.re, weight.im]),
        total: total as u32,
        dimensions: op.dimensions().map(|len| len as u32),
        conjugate: op.conjugate().map(i32::from),
    };
    // SAFETY: the caller vouches for the operands, and the kernel takes a `Job`.
    unsafe { module.run(call, job.total.div_ceil(THREADS), THREADS, 0, &mut job) }.map(|()| true)
}
