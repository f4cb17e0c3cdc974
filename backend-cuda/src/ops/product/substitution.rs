//! `f32` triangular systems of small order, which cuBLAS solves in many launches, and we in one.

use crate::context::call::Call;
use crate::context::memory::pointer;
use crate::context::module::{Module, OnDemand};
use crate::loader::compiler::Dialect;
use crate::sys::driver::DevicePointer;
use anyaccel_core::ops::Precision;
use anyaccel_core::ops::blas::{Blas, Routine};
use anyaccel_core::{DType, DeviceInfo, Operand, Result, Version};
use std::ffi::CStr;

/// These mirror `substitution.cu`.
pub(crate) const MAX_ORDER: usize = 512;
const THREADS: u32 = 512;
const STEP: usize = 32;
const ROW_BYTES: usize = 2 * (STEP + 4) * 4;
/// Each kernel, and the columns of its blocks.
const KERNELS: [(&CStr, usize); 3] =
    [(c"substitute_4", 4), (c"substitute_32", 32), (c"substitute_64", 64)];
/// A smaller system does not repay compiling the kernels.
const MIN_ORDER: usize = 192;

pub(crate) const SOURCE: &str =
    concat!(include_str!("predicated.cu"), include_str!("substitution.cu"));

/// Both mirror their namesakes in `substitution.cu`.
#[repr(C)]
struct Matrix {
    data: DevicePointer,
    strides: [i64; 2],
}

#[repr(C)]
struct Job {
    a: Matrix,
    x: Matrix,
    order: i32,
    width: i32,
    alpha: f32,
    has_unit_diagonal: i32,
}

pub(crate) struct Kernels {
    /// There is none on a GPU that they have not been tuned for.
    loaded: Option<OnDemand<Loaded>>,
}

/// In the order of [`KERNELS`].
pub(crate) struct Loaded(Vec<Module>);

impl Kernels {
    pub(crate) fn new(gpu: &DeviceInfo) -> Self {
        let is_hopper = gpu.compute_capability() == Some(Version::new(9, 0));
        Self { loaded: is_hopper.then(OnDemand::default) }
    }

    /// Whether they should take this routine, or the triangles that it is cut into.
    pub(super) fn suit(&self, op: &Blas) -> bool {
        self.loaded.is_some()
            && matches!(op.routine(), Routine::Solve(_))
            && (op.dtype(), op.precision()) == (DType::F32, Precision::Default)
            && op.is_level_3()
            && op.order().is_some_and(|order| order >= MIN_ORDER)
            && i32::try_from(op.operands()[0].shape()[1]).is_ok()
    }

    pub(crate) fn loaded(&self, call: &Call<'_>) -> Option<&Loaded> {
        let load = |&(name, _): &(&CStr, usize)| {
            let module = Module::build(call.session, &call.current, SOURCE, Dialect::Plain, name)?;
            module
                .allow_shared_bytes(&call.current, (MAX_ORDER * ROW_BYTES) as u32)
                .map(|()| module)
        };
        self.loaded.as_ref()?.get(|| KERNELS.iter().map(load).collect::<Result<_>>().map(Loaded))
    }
}

/// How a triangular matrix is read.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub is_lower: bool,
    pub has_unit_diagonal: bool,
}

impl Loaded {
    /// `x = alpha · a⁻¹ · x`.
    ///
    /// # Safety
    ///
    /// The operands are live on the call's stream, and hold `f32`. `x` is not empty, and has at most [`MAX_ORDER`] rows and
    /// `i32::MAX` columns.
    pub(crate) unsafe fn solve(
        &self,
        call: &mut Call<'_>,
        alpha: f32,
        (a, reading): (&Operand, Reading),
        x: &Operand,
    ) -> Result<()> {
        let [order, width] = [0, 1].map(|axis| x.shape()[axis]);
        // An upper triangle is a lower one, backwards.
        let matrix = |operand: &Operand, triangle_axes: usize| {
            let (mut offset, mut strides) = (0, [0, 1].map(|axis| operand.strides()[axis]));
            for stride in strides.iter_mut().take(triangle_axes).filter(|_| !reading.is_lower) {
                (offset, *stride) = (offset + (order as isize - 1) * *stride, -*stride);
            }
            Matrix {
                data: pointer(operand.address_at(offset)),
                strides: strides.map(|own| own as i64),
            }
        };
        let mut job = Job {
            a: matrix(a, 2),
            x: matrix(x, 1),
            order: order as i32,
            width: width as i32,
            alpha,
            has_unit_diagonal: reading.has_unit_diagonal.into(),
        };
        // The narrowest blocks that all run at once, or else the widest.
        let is_too_narrow = |own: &(&CStr, usize)| width > own.1 * call.session.processors as usize;
        let choice = KERNELS[..KERNELS.len() - 1].partition_point(is_too_narrow);
        let blocks = width.div_ceil(KERNELS[choice].1) as u32;
        let shared_bytes = (order.next_multiple_of(STEP) * ROW_BYTES) as u32;
        // SAFETY: the caller vouches for the operands, and the kernel takes a `Job`.
        unsafe { self.0[choice].run(call, blocks, THREADS, shared_bytes, &mut job) }
            .map(|()| call.note_written())
    }
}
