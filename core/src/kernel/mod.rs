//! What a `#[kernel]` function is to a backend: native code for the CPU, and its IR on request.

mod chain;
mod fault;
mod halves;
mod interpret;
mod loop_nest;
mod lowered;
mod raw;
mod scalar;
mod texels;
mod traversal;
mod value;

pub use chain::{Action, Chain, Source, Step};
pub use fault::Fault;
pub use loop_nest::LoopNest;
pub use lowered::{KernelId, KernelIr, ReducerIr, RowReductionIr};
pub use raw::{Language, NativeStream, RawCode, RawLaunch};
pub use scalar::Scalar;
pub use texels::{Edge, Filter, TexelValues, Texels};
pub use traversal::Traversal;
pub use value::{Bytes, Immediate, Value, greatest};

use crate::{DType, Result, ir};
use std::any::TypeId;

/// One kernel function, with its generic parameters filled in.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    /// Tells it from every other.
    pub id: TypeId,
    /// The function's name.
    pub name: &'static str,
    /// Its parameters' names.
    pub parameters: &'static [&'static str],
    /// The type that it returns, if any.
    pub returns: Option<DType>,
    /// What its launches are counted as.
    pub family: crate::ops::Family,
    /// Whether it only returns its first argument, so that a reduction can read that directly.
    pub is_identity: bool,
    /// The size of a block, if it is a block kernel. Each invocation is then a block.
    pub threads: Option<usize>,
    /// About how many simple operations one invocation takes.
    pub weight: u32,
    /// Which forms of its code there are.
    pub code: Code,
    /// Runs a row of invocations on the CPU, if it has native code. After a fault, some results are not written.
    pub run: unsafe fn(&Row<'_>) -> Fault,
    /// Adds the function and its helpers to a module. Given a launch's arguments, it folds their constants in and unrolls loops.
    pub lower: fn(&mut ir::Module, Option<&[crate::ops::Argument]>) -> Result<ir::FunctionId>,
}

/// The forms of a kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// Native code and IR.
    Native,
    /// Only IR, since the CPU has routines of its own for that work.
    Ir,
    /// Only IR, which is [trusted](KernelIr::is_trusted).
    TrustedIr,
}

/// Neighbouring invocations, which the CPU runs in one loop.
pub struct Row<'a> {
    /// How many there are.
    pub len: usize,
    /// For each parameter: `len` packed elements, the first invocation's index, the bytes of a
    /// value, an [`Operand`](crate::Operand), or an `Arc<Texels>`.
    pub slots: &'a [*mut u8],
    /// Room for `len` packed return values.
    pub results: *mut u8,
}

/// Packed rows of values.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Tile {
    pub first: *const u8,
    pub rows: usize,
    pub columns: usize,
    /// The step between rows, in elements.
    pub pitch: isize,
}

/// Combines a kernel's return values, in any order and grouping. Its states are opaque bytes, of
/// at most [`MAX_STATE_BYTES`], aligned to 8. The pointers given to the methods are to `len` packed
/// items, and positions count row-major through the reduced axes.
#[allow(clippy::missing_safety_doc)]
pub trait Reducer: Sync {
    /// Tells it from every other.
    fn id(&self) -> TypeId;
    /// The size of a state.
    fn state_bytes(&self) -> usize;
    /// The type of a result.
    fn output(&self) -> DType;
    /// Whether results depend on the values' positions.
    fn uses_positions(&self) -> bool;
    /// Adds its functions to a module.
    fn lower(&self, module: &mut ir::Module) -> Result<ReducerIr>;
    /// Sets states to that of no values.
    unsafe fn start(&self, states: *mut u8, len: usize);
    /// Adds each row of a tile to a state of its own. The columns' positions are `[first, step]`.
    unsafe fn add_rows(&self, states: *mut u8, tile: Tile, positions: [usize; 2]);
    /// Adds each column of a tile to a state of its own. The rows' positions are `[first, step]`.
    unsafe fn add_columns(&self, states: *mut u8, tile: Tile, positions: [usize; 2]);
    /// Adds another state to each.
    unsafe fn merge(&self, states: *mut u8, others: *const u8, len: usize);
    /// Writes the results of states of `count` values. The output is a first element and a step.
    unsafe fn finish(&self, states: *const u8, len: usize, count: usize, output: (*mut u8, isize));
}

/// The most that a [`Reducer`]'s state may take.
pub const MAX_STATE_BYTES: usize = 24;

/// The most arguments that a fused launch has.
pub const MAX_FUSED_ARGUMENTS: usize = 64;

/// Called once some work has finished, it says whether that failed, as a kernel does that has a fault.
pub type LateCheck = Box<dyn FnOnce() -> Result<()> + Send>;

/// The code that a device runs for a launch.
#[derive(Clone, Debug)]
pub struct KernelCode {
    source: String,
    registers: Option<u32>,
}

impl KernelCode {
    /// Describes what a backend has compiled.
    pub fn new(source: String, registers: Option<u32>) -> Self {
        Self { source, registers }
    }

    /// On a GPU, all the CUDA C or WGSL that was compiled. Elsewhere it is the function and its helpers in CUDA C, or in
    /// a build without CUDA support a listing of the IR.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The registers that each thread takes, on a CUDA GPU.
    pub fn registers(&self) -> Option<u32> {
        self.registers
    }
}
