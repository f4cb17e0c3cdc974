//! LU in `f32` on Hopper, by halving the columns until one cluster can hold them.

use crate::context::call::Call;
use crate::context::memory::pointer;
use crate::context::module::{Module, OnDemand};
use crate::loader::compiler::Dialect;
use crate::ops::blas;
use crate::ops::product::{self, substitution};
use crate::sys::driver::DevicePointer;
use anyaccel_core::ops::{self, Decompose, Decomposition, Op, Precision, Product};
use anyaccel_core::{DType, DeviceInfo, Result, Version};
use std::ffi::CStr;
use std::ops::Range;

pub(crate) const SOURCE: &str = include_str!("pivoting.cu");
pub(crate) const OLDEST_NVRTC: Version = Version::new(12, 1);

/// These mirror `pivoting.cu`: the cluster, and each kernel with the rows and the columns that it holds.
const BLOCKS: u32 = 16;
const THREADS: u32 = 512;
const KERNELS: [(&CStr, usize, usize); 4] = [
    (c"eliminate_1", 8192, 32),
    (c"eliminate_2", 16_384, 32),
    (c"eliminate_4", 32_768, 16),
    (c"eliminate_8", 65_536, 8),
];
/// Hopper has at most eight groups of multiprocessors, so with this many one is sure to hold the cluster.
const MIN_PROCESSORS: u32 = 8 * (BLOCKS - 1) + 1;
/// A narrower matrix does not repay compiling the kernels. Past the greater width, cuSOLVER swaps rows faster.
const COLUMNS: Range<usize> = 256..8192;

/// It mirrors its namesake in `pivoting.cu`.
#[repr(C)]
struct Job {
    matrix: DevicePointer,
    swaps: DevicePointer,
    rows: i32,
    columns: i32,
    first: i32,
    width: i32,
}

/// There are none on a GPU that cannot run them.
pub(crate) struct Kernels(Option<OnDemand<Vec<Module>>>);

impl Kernels {
    pub(crate) fn new(gpu: &DeviceInfo, nvrtc: Version) -> Self {
        let is_hopper = gpu.compute_capability() == Some(Version::new(9, 0));
        let can_run = is_hopper && gpu.processors() >= MIN_PROCESSORS && nvrtc >= OLDEST_NVRTC;
        Self(can_run.then(OnDemand::default))
    }

    /// Does the factorisation and returns true, if these kernels suit it.
    ///
    /// # Safety
    ///
    /// The operands are live on the call's stream.
    pub(super) unsafe fn run(
        &self,
        call: &mut Call<'_>,
        products: &product::Kernels,
        op: &Decompose,
    ) -> Result<bool> {
        let [rows, columns] = [0, 1].map(|axis| op.matrix().shape()[axis]);
        let suits = (op.kind(), op.matrix().dtype()) == (Decomposition::Lu, DType::F32)
            && rows <= KERNELS[KERNELS.len() - 1].1
            && COLUMNS.contains(&columns);
        let load = |&(name, ..): &(&CStr, usize, usize)| {
            let module = Module::build(call.session, &call.current, SOURCE, Dialect::Plain, name)?;
            module.allow_large_clusters(&call.current).map(|()| module)
        };
        let ready = self.0.as_ref().filter(|_| suits).and_then(|own| {
            own.get(|| KERNELS.iter().map(load).collect()).zip(products.substitution.loaded(call))
        });
        let Some((modules, substitution)) = ready else { return Ok(false) };
        // SAFETY: the caller keeps the operands live on the call's stream.
        unsafe { Elimination { op, modules, substitution }.factorise(call, 0..columns) }
            .map(|()| true)
    }
}

struct Elimination<'a> {
    op: &'a Decompose,
    modules: &'a [Module],
    substitution: &'a substitution::Loaded,
}

impl Elimination<'_> {
    /// Factorises some columns that are up to date, and makes their swaps in all the others.
    unsafe fn factorise(&self, call: &mut Call<'_>, columns: Range<usize>) -> Result<()> {
        let (matrix, Range { start, end }) = (self.op.matrix(), columns.clone());
        let rows = matrix.shape()[0];
        let choice = KERNELS.partition_point(|own| own.1 < rows - start);
        let width = KERNELS[choice].2;
        if columns.len() <= width {
            let mut job = Job {
                matrix: pointer(matrix.address()),
                swaps: pointer(self.op.results()[0].address()),
                rows: rows as i32,
                columns: matrix.shape()[1] as i32,
                first: start as i32,
                width: columns.len() as i32,
            };
            // SAFETY: the caller vouches for the operands, which are packed, and the kernel takes a `Job`.
            return unsafe { self.modules[choice].run(call, BLOCKS, THREADS, 0, &mut job) }
                .map(|()| call.note_written());
        }
        let cut = start + (columns.len() / 2).next_multiple_of(width).min(substitution::MAX_ORDER);
        let block = |rows, columns| matrix.narrow(0, rows).narrow(1, columns);
        let (u, l) = (block(start..cut, cut..end), block(cut..rows, start..cut));
        let less = Product { alpha: (-1.0).into(), beta: 1.0.into(), ..Product::plain(&l, &u) };
        let Op::Gemm(update) = ops::gemm(&less, &block(cut..rows, cut..end), Precision::Strict)?
        else {
            unreachable!("no length is zero")
        };
        let unit = substitution::Reading { is_lower: true, has_unit_diagonal: true };
        // SAFETY: each block lies within the matrix, and none that is written overlaps one that is read.
        unsafe {
            self.factorise(call, start..cut)?;
            self.substitution.solve(call, 1.0, (&block(start..cut, start..cut), unit), &u)?;
            blas::gemm::run(call, &update)?;
            self.factorise(call, cut..end)
        }
    }
}
