//! `f32` and `Complex32` products on Hopper's `f16` tensor cores, after Ootomo and Yokota (2022).
//!
//! Each row of `a` and column of `b` is scaled by a power of two and split into two halves. Where
//! that would break the error bound, the splitting pass flags the tile, and a second product kernel
//! takes it instead. Both are always queued, so the host never waits to learn which.

use crate::context::call::Call;
use crate::context::current::Current;
use crate::context::memory::pointer;
use crate::context::module::{Module, OnDemand};
use crate::context::session::Session;
use crate::loader::compiler::Dialect;
use crate::sys::driver::{DevicePointer, call};
use anyaccel_core::ops::{Gemm, Precision};
use anyaccel_core::{DType, DeviceInfo, Result, Version};
use std::ffi::CStr;

/// These mirror `job.cu`.
const TILE: usize = 128;
const CHUNK: usize = 64;
const PIECE_BYTES: usize = TILE * CHUNK * 4;
const RING_BYTES: u32 = 6 * PIECE_BYTES as u32 + 1024;
/// Each kernel's name, threads and dynamic shared memory.
const KERNELS: [(&CStr, u32, u32); 5] = [
    (c"measure", 256, 0),
    (c"split", 256, 0),
    (c"multiply_short", 384, RING_BYTES),
    (c"multiply_long", 384, RING_BYTES),
    (c"multiply_plainly", 256, 80 << 10),
];

/// With fewer terms, cuBLAS's own error is as small as that of the halves.
const SHORTEST_SUM: usize = 512;
const LONG_SUM: usize = 3072;
/// This keeps every count in the kernels within 32 bits.
const MAX_PIECES: usize = 1 << 22;
/// The GPUs on which the figures below were measured.
const MEASURED_MODELS: [&str; 2] = ["H100", "H200"];
const PROCESSORS: usize = 132;
/// Seconds for the launches, for both passes over a piece, for a tile's start and end, and for each
/// of its chunks.
const LAUNCH_TIME: f64 = 20e-6;
const PIECE_TIME: f64 = 36e-9;
const TILE_TIME: f64 = 6.5e-6;
const CHUNK_TIME: f64 = 1.1e-6;
const CUBLAS_FLOPS: f64 = 52e12;

/// The kernels for real and for complex products, on a GPU that has them.
pub(crate) struct Kernels(Option<[OnDemand<Vec<Module>>; 2]>);

impl Kernels {
    pub(crate) fn new(gpu: &DeviceInfo, nvrtc: Version) -> Self {
        let is_measured = gpu.model().split([' ', '-']).any(|word| MEASURED_MODELS.contains(&word))
            && gpu.processors() as usize == PROCESSORS;
        Self((is_measured && nvrtc >= Dialect::Hopper.oldest_nvrtc()).then(Default::default))
    }
}

/// Both mirror their namesakes in `job.cu`.
#[repr(C)]
struct Factor {
    data: DevicePointer,
    strides: [i64; 2],
    halves: DevicePointer,
    greatest: DevicePointer,
    unfit: DevicePointer,
    lines: i32,
    tiles: i32,
    conjugate: i32,
    is_columns: i32,
}

#[repr(C)]
struct Job {
    factors: [Factor; 2],
    c: DevicePointer,
    strides: [i64; 2],
    weights: [[f32; 2]; 2],
    terms: i32,
    chunks: i32,
    least: f32,
    reads_output: i32,
}

/// One matrix product as the kernels see it, which is real.
struct Shape {
    parts: usize,
    lines: [usize; 2],
    terms: usize,
    tiles: [usize; 2],
    chunks: usize,
}

impl Shape {
    fn new([m, n, k]: [usize; 3], is_complex: bool) -> Self {
        let parts = 1 + usize::from(is_complex);
        let (lines, terms) = ([m, n * parts], k * parts);
        let tiles = lines.map(|lines| lines.div_ceil(TILE));
        Self { parts, lines, terms, tiles, chunks: terms.div_ceil(CHUNK) }
    }

    fn pieces(&self) -> usize {
        (self.tiles[0] + self.tiles[1]).saturating_mul(self.chunks)
    }

    /// For each line's greatest size, and each tile's flag.
    fn note_bytes(&self) -> usize {
        (self.tiles[0] + self.tiles[1]) * (TILE + 1) * 4
    }

    /// Whether splitting should beat cuBLAS even at its best.
    fn is_worthwhile(&self) -> bool {
        let waves = self.tiles[0].saturating_mul(self.tiles[1]).div_ceil(PROCESSORS) as f64;
        let time = LAUNCH_TIME
            + self.pieces() as f64 * PIECE_TIME
            + waves * (TILE_TIME + self.chunks as f64 * CHUNK_TIME);
        let flops = 2.0 * self.lines[0] as f64 * self.lines[1] as f64 * self.terms as f64;
        self.terms >= SHORTEST_SUM && self.pieces() <= MAX_PIECES && time < flops / CUBLAS_FLOPS
    }
}

pub(crate) fn source(is_complex: bool) -> String {
    let files = [
        include_str!("job.cu"),
        include_str!("halves.cu"),
        include_str!("multiply.cu"),
        include_str!("plain.cu"),
    ];
    format!("#define COMPLEX {}\n{}", u8::from(is_complex), files.concat())
}

fn load(session: &Session, current: &Current, is_complex: bool) -> Result<Vec<Module>> {
    let source = source(is_complex);
    let load = |&(name, _, shared_bytes): &(&CStr, u32, u32)| {
        let module = Module::build(session, current, &source, Dialect::Hopper, name)?;
        module.allow_shared_bytes(current, shared_bytes).map(|()| module)
    };
    KERNELS.iter().map(load).collect()
}

/// Does the product and returns true, if this method suits it and there is room.
///
/// # Safety
///
/// The operands are live on the call's stream.
pub(super) unsafe fn run(call: &mut Call<'_>, kernels: &Kernels, op: &Gemm) -> Result<bool> {
    let (session, dtype) = (call.session, op.c().dtype());
    let applies = dtype.real() == DType::F32 && op.precision() == Precision::Default;
    let Some(kernels) = kernels.0.as_ref().filter(|_| applies) else {
        return Ok(false);
    };
    let shape = Shape::new(op.dimensions(), dtype.is_complex());
    if !shape.is_worthwhile() {
        return Ok(false);
    }
    let kernels = &kernels[shape.parts - 1];
    let modules = kernels.get(|| load(session, &call.current, dtype.is_complex()));
    let bytes = shape.pieces() * PIECE_BYTES + shape.note_bytes();
    let Some((modules, workspace)) = modules.and_then(|m| Some((m, call.spare_bytes(bytes)?)))
    else {
        return Ok(false);
    };

    let (batch, stream) = (op.batch(), call.stream.handle);
    let [pieces, tiles] = [shape.pieces(), shape.tiles[0] * shape.tiles[1]].map(|n| n as u32);
    let product = if shape.terms <= LONG_SUM { 2 } else { 3 };
    for index in 0..batch.total() {
        let mut job = job(op, &shape, batch.offsets(index), pointer(workspace));
        // SAFETY: the caller vouches for the operands, the workspace has room for all that the job
        // places in it, and each kernel takes a `Job`.
        unsafe {
            let notes = job.factors[0].greatest;
            call!(call.current.api, cuMemsetD8Async(notes, 0, shape.note_bytes(), stream))?;
            for (kernel, blocks) in [(0, pieces), (1, pieces), (product, tiles), (4, tiles)] {
                let (_, threads, shared_bytes) = KERNELS[kernel];
                modules[kernel].run(call, blocks, threads, shared_bytes, &mut job)?;
            }
        }
        call.note_written();
    }
    Ok(true)
}

/// The workspace holds both factors' halves, then their greatest sizes, then their flags.
fn job(op: &Gemm, shape: &Shape, offsets: [isize; 3], workspace: DevicePointer) -> Job {
    let operands = [op.c(), op.a(), op.b()];
    let first = |i: usize| pointer(operands[i].address_at(offsets[i]));
    let stride = |i: usize, axis: usize| {
        operands[i].strides()[op.row_axis() + axis] as i64 * shape.parts as i64
    };
    let greatest = workspace + (shape.pieces() * PIECE_BYTES) as u64;
    let unfit = greatest + ((shape.tiles[0] + shape.tiles[1]) * TILE * 4) as u64;
    let factor = |side: usize| {
        let earlier_tiles = side * shape.tiles[0];
        Factor {
            data: first(1 + side),
            strides: [stride(1 + side, side), stride(1 + side, 1 - side)],
            halves: workspace + (earlier_tiles * shape.chunks * PIECE_BYTES) as u64,
            greatest: greatest + (earlier_tiles * TILE * 4) as u64,
            unfit: unfit + (earlier_tiles * 4) as u64,
            lines: shape.lines[side] as i32,
            tiles: shape.tiles[side] as i32,
            conjugate: op.conjugate()[side].into(),
            is_columns: side as i32,
        }
    };
    Job {
        factors: [0, 1].map(factor),
        c: first(0),
        strides: [stride(0, 0), stride(0, 1)],
        weights: [op.alpha(), op.beta()].map(|weight| [weight.re as f32, weight.im as f32]),
        terms: shape.terms as i32,
        chunks: shape.chunks as i32,
        // Halves have steps of 2⁻³⁶, so this size is held to √k·ε / 2. The low·low that is left
        // out is at most 2⁻⁵⁰, which is k·ε / 8 of the product of two such.
        least: 2f32.powi(-12) / (shape.terms as f32).sqrt(),
        reads_output: op.reads_output().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyaccel_core::DeviceKind;

    #[test]
    fn only_large_products_with_long_sums_are_split() {
        let is_split = |dimensions| Shape::new(dimensions, false).is_worthwhile();
        assert!(
            [[2048; 3], [8191; 3], [8192, 8192, 512], [512, 8192, 8192]].map(is_split) == [true; 4]
        );
        assert!(
            [[512; 3], [8192, 8192, 128], [32, 8192, 8192], [128, 128, 1 << 20]].map(is_split)
                == [false; 4]
        );
    }

    #[test]
    fn only_measured_gpus_with_a_new_enough_nvrtc_split() {
        let splits = |model: &str, processors, nvrtc| {
            let gpu =
                DeviceInfo::new(DeviceKind::Cuda, "cuda:0", model).with_processors(processors, 1);
            Kernels::new(&gpu, Version::new(nvrtc, 8)).0.is_some()
        };
        assert!(splits("NVIDIA H100 80GB HBM3", 132, 12) && splits("NVIDIA H200", 132, 13));
        assert!(!splits("NVIDIA H200", 132, 11));
        assert!(!splits("NVIDIA H100 PCIe", 114, 13) && !splits("NVIDIA H800", 132, 13));
    }
}
