//! The sizes of a split product, and the job that its kernels are given.

use crate::context::memory::pointer;
use crate::sys::driver::DevicePointer;
use anyaccel_core::ops::Gemm;
use anyaccel_core::ops::blas::Matrix;

/// These mirror `job.cu`.
pub(super) const TILE: usize = 128;
pub(super) const CHUNK: usize = 64;
pub(super) const PIECE_BYTES: usize = TILE * CHUNK * 4;
/// No longer line is read once.
pub(super) const LONGEST_LINE: usize = 2048;

/// With fewer terms, cuBLAS's own error is as small as that of the halves.
const SHORTEST_SUM: usize = 64;
/// These keep every count in the kernels within 32 bits.
const MAX_PIECES: usize = 1 << 22;
const MAX_TILES: usize = 1 << 24;
/// A batch is cut so that its workspace stays within 512 MiB.
const MAX_BATCH_PIECES: usize = 1 << 14;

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
pub(super) struct Job {
    factors: [Factor; 2],
    c: DevicePointer,
    strides: [i64; 3],
    redo: DevicePointer,
    weights: [[f32; 2]; 2],
    terms: i32,
    chunks: i32,
    grid: [i32; 2],
    tiles: i32,
    least: f32,
    reads_output: i32,
    triangle: i32,
    is_hermitian: i32,
}

impl Job {
    pub(super) fn reads_output(&self) -> bool {
        self.reads_output != 0
    }

    /// Where the [notes](Shape::note_bytes) start.
    pub(super) fn notes(&self) -> DevicePointer {
        self.factors[0].greatest
    }
}

/// The part of a square result that is written.
#[derive(Clone, Copy)]
pub(crate) struct Mask {
    is_lower: bool,
    is_hermitian: bool,
}

impl Mask {
    pub(crate) fn of(matrix: Matrix) -> Self {
        Self { is_lower: matrix.is_lower(), is_hermitian: matrix.is_hermitian() }
    }

    pub(super) fn transposed(self) -> Self {
        Self { is_lower: !self.is_lower, ..self }
    }
}

/// The products of one launch as the kernels see them, which is real.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub parts: usize,
    lines: [usize; 2],
    pub terms: usize,
    /// Those of one matrix of each factor.
    tiles: [usize; 2],
    pub chunks: usize,
    pub products: usize,
    /// Whether all the products have the same matrix as that factor.
    is_shared: [bool; 2],
    is_read_once: [bool; 2],
    /// Whether `b` is the transpose of `a`, whose halves then serve for both.
    is_mirrored: bool,
    mask: Option<Mask>,
}

impl Shape {
    pub(super) fn new([m, n, k]: [usize; 3], is_complex: bool) -> Self {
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
            is_mirrored: false,
            mask: None,
        }
    }

    /// Takes as many of a batch's products as one launch should.
    pub(super) fn of(op: &Gemm, mask: Option<Mask>) -> Self {
        let (count, steps) = op.batch().take_longest();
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
        let is_mirrored = one.parts == 1
            && op.a().address() == op.b().address()
            && op.a().layout().axes().eq(op.b().transposed().layout().axes());
        Self {
            products: count.div_ceil(launches),
            is_shared: [steps[1] == 0, steps[2] == 0],
            is_read_once,
            is_mirrored,
            mask,
            ..one
        }
    }

    pub(super) fn is_within_limits(&self) -> bool {
        self.terms >= SHORTEST_SUM
            && self.pieces() <= MAX_PIECES
            && self.result_tiles() <= MAX_TILES
    }

    fn matrices(&self, side: usize) -> usize {
        if self.is_shared[side] { 1 } else { self.products }
    }

    /// Those that are split.
    fn tiles_of(&self, side: usize) -> usize {
        if side == 1 && self.is_mirrored { 0 } else { self.matrices(side) * self.tiles[side] }
    }

    /// The tiles of the factors that are read once, or of the others.
    pub(super) fn tiles_read(&self, once: bool) -> usize {
        (0..2).filter(|&side| self.is_read_once[side] == once).map(|side| self.tiles_of(side)).sum()
    }

    /// The rows and columns of one result's tiles. `tiles.cu` folds a triangle.
    fn grid(&self) -> [usize; 2] {
        let side = self.tiles[0];
        self.mask.map_or(self.tiles, |_| [side.div_ceil(2), (side + 1) * self.parts])
    }

    pub(super) fn result_tiles(&self) -> usize {
        self.grid().into_iter().fold(self.products, usize::saturating_mul)
    }

    /// The real numbers that are written.
    pub(super) fn results(&self) -> f64 {
        let share = if self.mask.is_some() { 0.5 } else { 1.0 };
        share * self.products as f64 * self.lines[0] as f64 * self.lines[1] as f64
    }

    fn pieces(&self) -> usize {
        (self.tiles_of(0) + self.tiles_of(1)).saturating_mul(self.chunks)
    }

    /// For each line's greatest size, and the flags of each tile of the factors and the results.
    pub(super) fn note_bytes(&self) -> usize {
        ((self.tiles_of(0) + self.tiles_of(1)) * (TILE + 1) + self.result_tiles()) * 4
    }

    pub(super) fn workspace_bytes(&self) -> usize {
        self.pieces() * PIECE_BYTES + self.note_bytes()
    }

    /// The workspace holds both factors' halves, then their greatest sizes, then their flags, then those of the results. The
    /// offsets and the steps from one product to the next are those of `c`, `a` and `b`.
    pub(super) fn job(
        &self,
        op: &Gemm,
        [offsets, steps]: [[isize; 3]; 2],
        workspace: DevicePointer,
    ) -> Job {
        let operands = [op.c(), op.a(), op.b()];
        let first = |i: usize| pointer(operands[i].address_at(offsets[i]));
        let strides = |i: usize, axis: usize| {
            let own = &operands[i].strides()[op.row_axis()..];
            [own[axis], own[1 - axis], steps[i]].map(|stride| stride as i64 * self.parts as i64)
        };
        let tiles = self.tiles_of(0) + self.tiles_of(1);
        let greatest = workspace + (self.pieces() * PIECE_BYTES) as u64;
        let flaws = greatest + (tiles * TILE * 4) as u64;
        let factor = |side: usize| {
            let earlier_tiles = if self.is_mirrored { 0 } else { side * self.tiles_of(0) };
            Factor {
                data: first(1 + side),
                strides: strides(1 + side, side),
                halves: workspace + (earlier_tiles * self.chunks * PIECE_BYTES) as u64,
                greatest: greatest + (earlier_tiles * TILE * 4) as u64,
                flaws: flaws + (earlier_tiles * 4) as u64,
                lines: self.lines[side] as i32,
                tiles: self.tiles[side] as i32,
                matrices: self.matrices(side) as i32,
                conjugate: op.conjugate()[side].into(),
                is_columns: side as i32,
                is_read_once: self.is_read_once[side].into(),
            }
        };
        Job {
            factors: [0, 1].map(factor),
            c: first(0),
            strides: strides(0, 0),
            redo: flaws + (tiles * 4) as u64,
            weights: [op.alpha(), op.beta()].map(|weight| [weight.re as f32, weight.im as f32]),
            terms: self.terms as i32,
            chunks: self.chunks as i32,
            grid: self.grid().map(|len| len as i32),
            tiles: self.result_tiles() as i32,
            // Halves have steps of 2⁻³⁶, so this size is held to √k·ε / 2. The low·low that is left
            // out is at most 2⁻⁵⁰, which is k·ε / 8 of the product of two such.
            least: 2f32.powi(-12) / (self.terms as f32).sqrt(),
            reads_output: op.reads_output().into(),
            triangle: self.mask.map_or(0, |mask| if mask.is_lower { 1 } else { -1 }),
            is_hermitian: self.mask.is_some_and(|mask| mask.is_hermitian).into(),
        }
    }
}
