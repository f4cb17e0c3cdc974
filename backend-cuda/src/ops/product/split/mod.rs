//! `f32` and `Complex32` products on Hopper's `f16` tensor cores, after Ootomo and Yokota (2022).
//!
//! Each row of `a` and column of `b` is scaled by a power of two and split into two halves. Where
//! that breaks the error bound, the tile is flagged, and a second product kernel takes it instead.
//! Both are always queued, so the host never waits to learn which.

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
/// Each kernel's name, threads and dynamic shared memory, in the order of [`Step`].
const KERNELS: [(&CStr, u32, u32); 8] = [
    (c"measure", 256, 0),
    (c"split", 256, 0),
    (c"split_shortest_lines", 256, 0),
    (c"split_short_lines", 256, 0),
    (c"split_lines", 256, 0),
    (c"multiply_short", 384, RING_BYTES),
    (c"multiply_long", 384, RING_BYTES),
    (c"multiply_plainly", 256, 80 << 10),
];
/// The kernels that read lines once, each with the most terms that it takes and the lines of its blocks.
const BY_LINES: [(Step, usize, usize); 3] = [
    (Step::SplitShortestLines, 128, 32),
    (Step::SplitShortLines, 512, 8),
    (Step::SplitLines, LONGEST_LINE, 8),
];
const LONGEST_LINE: usize = 2048;

#[derive(Clone, Copy)]
enum Step {
    Measure,
    Split,
    SplitShortestLines,
    SplitShortLines,
    SplitLines,
    MultiplyShort,
    MultiplyLong,
    MultiplyPlainly,
}

/// With fewer terms, cuBLAS's own error is as small as that of the halves.
const SHORTEST_SUM: usize = 64;
const LONG_SUM: usize = 3072;
/// These keep every count in the kernels within 32 bits.
const MAX_PIECES: usize = 1 << 22;
const MAX_TILES: usize = 1 << 24;
/// A batch is cut so that its workspace stays within 512 MiB.
const MAX_BATCH_PIECES: usize = 1 << 14;
/// The GPUs on which the figures below were measured.
const MEASURED_MODELS: [&str; 2] = ["H100", "H200"];
const PROCESSORS: usize = 132;
/// Seconds for the launches beyond cuBLAS's own, for splitting a piece in two passes and in one, for a tile's start and end, and for each
/// of its chunks.
const LAUNCH_TIME: f64 = 13e-6;
const PIECE_TIMES: [f64; 2] = [36e-9, 22e-9];
const TILE_TIME: f64 = 3e-6;
const CHUNK_TIME: f64 = 1.1e-6;
/// cuBLAS at its best: its arithmetic, and then its writing of the results.
const CUBLAS_FLOPS: f64 = 52e12;
const CUBLAS_RESULT_TIME: f64 = 1.2e-12;

/// The kernels for real and for complex products, on a GPU that has them.
pub(crate) struct Kernels(Option<[OnDemand<Vec<Module>>; 2]>);

impl Kernels {
    pub(crate) fn new(gpu: &DeviceInfo, nvrtc: Version) -> Self {
        let is_measured = gpu.model().split([' ', '-']).any(|word| MEASURED_MODELS.contains(&word))
            && gpu.processors() as usize == PROCESSORS;
        Self((is_measured && nvrtc >= Dialect::Hopper.oldest_nvrtc()).then(Default::default))
    }

    pub(super) fn exist(&self) -> bool {
        self.0.is_some()
    }
}

/// Both mirror their namesakes in `job.cu`.
#[repr(C)]
struct Factor {
    data: DevicePointer,
    strides: [i64; 3],
    halves: DevicePointer,
    greatest: DevicePointer,
    flaws: DevicePointer,
    lines: i32,
    tiles: i32,
    matrices: i32,
    conjugate: i32,
    is_columns: i32,
    is_read_once: i32,
}

#[repr(C)]
struct Job {
    factors: [Factor; 2],
    c: DevicePointer,
    strides: [i64; 3],
    redo: DevicePointer,
    weights: [[f32; 2]; 2],
    terms: i32,
    chunks: i32,
    tiles: i32,
    least: f32,
    reads_output: i32,
}

/// The products of one launch as the kernels see them, which is real.
#[derive(Clone, Copy)]
struct Shape {
    parts: usize,
    lines: [usize; 2],
    terms: usize,
    /// Those of one matrix of each factor.
    tiles: [usize; 2],
    chunks: usize,
    products: usize,
    /// Whether all the products have the same matrix as that factor.
    is_shared: [bool; 2],
    is_read_once: [bool; 2],
}

impl Shape {
    fn new([m, n, k]: [usize; 3], is_complex: bool) -> Self {
        let parts = 1 + usize::from(is_complex);
        let (lines, terms) = ([m, n * parts], k * parts);
        let (tiles, chunks) = (lines.map(|lines| lines.div_ceil(TILE)), terms.div_ceil(CHUNK));
        Self {
            parts,
            lines,
            terms,
            tiles,
            chunks,
            products: 1,
            is_shared: [false; 2],
            is_read_once: [false; 2],
        }
    }

    /// Takes as many of a batch's `count` products as one launch should.
    fn of(op: &Gemm, (count, steps): (usize, [isize; 3])) -> Self {
        let one = Self::new(op.dimensions(), op.c().dtype().is_complex());
        let launches = count.div_ceil((MAX_BATCH_PIECES / one.pieces()).max(1));
        let is_read_once = [(op.a(), 1), (op.b(), 0)].map(|(factor, term_axis)| {
            let is_aligned = |(axis, (len, stride)): (usize, (usize, isize))| match axis
                == op.row_axis() + term_axis
            {
                true => stride == 1 && len.is_multiple_of(4) && len <= LONGEST_LINE,
                false => len == 1 || stride % 4 == 0,
            };
            one.parts == 1
                && pointer(factor.address()).is_multiple_of(16)
                && factor.layout().axes().enumerate().all(is_aligned)
        });
        Self {
            products: count.div_ceil(launches),
            is_shared: [steps[1] == 0, steps[2] == 0],
            is_read_once,
            ..one
        }
    }

    fn matrices(&self, side: usize) -> usize {
        if self.is_shared[side] { 1 } else { self.products }
    }

    fn tiles_of(&self, side: usize) -> usize {
        self.matrices(side) * self.tiles[side]
    }

    /// The tiles of the factors that are read once, or of the others.
    fn tiles_read(&self, once: bool) -> usize {
        (0..2).filter(|&side| self.is_read_once[side] == once).map(|side| self.tiles_of(side)).sum()
    }

    fn result_tiles(&self) -> usize {
        self.products.saturating_mul(self.tiles[0]).saturating_mul(self.tiles[1])
    }

    fn pieces(&self) -> usize {
        (self.tiles_of(0) + self.tiles_of(1)).saturating_mul(self.chunks)
    }

    /// For each line's greatest size, and the flags of each tile of the factors and the results.
    fn note_bytes(&self) -> usize {
        ((self.tiles_of(0) + self.tiles_of(1)) * (TILE + 1) + self.result_tiles()) * 4
    }

    /// Whether splitting should beat cuBLAS even at its best.
    fn is_worthwhile(&self) -> bool {
        let splitting = |once: bool| {
            self.tiles_read(once) as f64 * self.chunks as f64 * PIECE_TIMES[usize::from(once)]
        };
        let waves = self.result_tiles().div_ceil(PROCESSORS) as f64;
        let time = LAUNCH_TIME
            + splitting(false)
            + splitting(true)
            + waves * (TILE_TIME + self.chunks as f64 * CHUNK_TIME);
        let results = self.products as f64 * self.lines[0] as f64 * self.lines[1] as f64;
        self.terms >= SHORTEST_SUM
            && self.pieces() <= MAX_PIECES
            && self.result_tiles() <= MAX_TILES
            && time < results * (2.0 * self.terms as f64 / CUBLAS_FLOPS + CUBLAS_RESULT_TIME)
    }

    /// The launches, each with its number of blocks.
    fn steps(&self) -> impl Iterator<Item = (Step, usize)> {
        let (pieces, tiles) = (self.tiles_read(false) * self.chunks, self.result_tiles());
        let (by_lines, _, lines) =
            BY_LINES.into_iter().find(|own| self.terms <= own.1).unwrap_or(BY_LINES[2]);
        let steps = [
            (Step::Measure, pieces),
            (Step::Split, pieces),
            (by_lines, self.tiles_read(true) * (TILE / lines)),
            if self.terms <= LONG_SUM {
                (Step::MultiplyShort, tiles.min(PROCESSORS))
            } else {
                (Step::MultiplyLong, tiles)
            },
            // A prime number of blocks shares any row or column of tiles evenly.
            (Step::MultiplyPlainly, tiles.min(PROCESSORS - 1)),
        ];
        steps.into_iter().filter(|&(_, blocks)| blocks > 0)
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

/// How the product is split, if it may be and that is the faster.
fn shape(op: &Gemm) -> Option<Shape> {
    let applies = op.c().dtype().real() == DType::F32 && op.precision() == Precision::Default;
    applies.then(|| Shape::of(op, op.batch().take_longest())).filter(Shape::is_worthwhile)
}

pub(super) fn suits(op: &Gemm) -> bool {
    shape(op).is_some()
}

/// Whether a result of so many elements has a tile for nearly every multiprocessor.
pub(super) fn fills_the_gpu(results: usize) -> bool {
    results >= (PROCESSORS - 4) * TILE * TILE
}

/// Does the product and returns true, if this method suits it and there is room.
///
/// # Safety
///
/// The operands are live on the call's stream.
pub(super) unsafe fn run(call: &mut Call<'_>, kernels: &Kernels, op: &Gemm) -> Result<bool> {
    let (session, dtype) = (call.session, op.c().dtype());
    let Some((kernels, shape)) = kernels.0.as_ref().and_then(|own| Some((own, shape(op)?))) else {
        return Ok(false);
    };
    let mut outer = op.batch();
    let (count, steps) = outer.take_longest();
    let kernels = &kernels[shape.parts - 1];
    let modules = kernels.get(|| load(session, &call.current, dtype.is_complex()));
    let bytes = shape.pieces() * PIECE_BYTES + shape.note_bytes();
    let Some((modules, workspace)) = modules.and_then(|m| Some((m, call.spare_bytes(bytes)?)))
    else {
        return Ok(false);
    };

    for index in 0..outer.total() {
        for first in (0..count).step_by(shape.products) {
            let shape = Shape { products: shape.products.min(count - first), ..shape };
            let offsets =
                std::array::from_fn(|i| outer.offsets(index)[i] + first as isize * steps[i]);
            let mut job = job(op, &shape, [offsets, steps], pointer(workspace));
            // SAFETY: the caller vouches for the operands, the workspace has room for all that the job
            // places in it, and each kernel takes a `Job`.
            unsafe {
                let notes = job.factors[0].greatest;
                call!(
                    call.current.api,
                    cuMemsetD8Async(notes, 0, shape.note_bytes(), call.stream.handle)
                )?;
                for (step, blocks) in shape.steps() {
                    let (_, threads, shared_bytes) = KERNELS[step as usize];
                    modules[step as usize].run(
                        call,
                        blocks as u32,
                        threads,
                        shared_bytes,
                        &mut job,
                    )?;
                }
            }
            call.note_written();
        }
    }
    Ok(true)
}

/// The workspace holds both factors' halves, then their greatest sizes, then their flags, then those of the results. The
/// offsets and the steps from one product to the next are those of `c`, `a` and `b`.
fn job(
    op: &Gemm,
    shape: &Shape,
    [offsets, steps]: [[isize; 3]; 2],
    workspace: DevicePointer,
) -> Job {
    let operands = [op.c(), op.a(), op.b()];
    let first = |i: usize| pointer(operands[i].address_at(offsets[i]));
    let strides = |i: usize, axis: usize| {
        let own = &operands[i].strides()[op.row_axis()..];
        [own[axis], own[1 - axis], steps[i]].map(|stride| stride as i64 * shape.parts as i64)
    };
    let tiles = shape.tiles_of(0) + shape.tiles_of(1);
    let greatest = workspace + (shape.pieces() * PIECE_BYTES) as u64;
    let flaws = greatest + (tiles * TILE * 4) as u64;
    let factor = |side: usize| {
        let earlier_tiles = side * shape.tiles_of(0);
        Factor {
            data: first(1 + side),
            strides: strides(1 + side, side),
            halves: workspace + (earlier_tiles * shape.chunks * PIECE_BYTES) as u64,
            greatest: greatest + (earlier_tiles * TILE * 4) as u64,
            flaws: flaws + (earlier_tiles * 4) as u64,
            lines: shape.lines[side] as i32,
            tiles: shape.tiles[side] as i32,
            matrices: shape.matrices(side) as i32,
            conjugate: op.conjugate()[side].into(),
            is_columns: side as i32,
            is_read_once: shape.is_read_once[side].into(),
        }
    };
    Job {
        factors: [0, 1].map(factor),
        c: first(0),
        strides: strides(0, 0),
        redo: flaws + (tiles * 4) as u64,
        weights: [op.alpha(), op.beta()].map(|weight| [weight.re as f32, weight.im as f32]),
        terms: shape.terms as i32,
        chunks: shape.chunks as i32,
        tiles: shape.result_tiles() as i32,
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
            [[2048; 3], [8191; 3], [8192, 8192, 128], [512, 8192, 8192]].map(is_split) == [true; 4]
        );
        assert!(
            [[512; 3], [8192, 8192, 32], [32, 8192, 8192], [128, 128, 1 << 20]].map(is_split)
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
