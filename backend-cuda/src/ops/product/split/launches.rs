//! The kernels of a split product, in each form, and their launches.

use super::shape::{Job, LONGEST_LINE, PIECE_BYTES, Shape, TILE};
use crate::context::call::Call;
use crate::context::module::Module;
use crate::loader::compiler::Dialect;
use crate::sys::driver::call;
use anyaccel_core::{Result, Version};
use std::ffi::CStr;

const RING_BYTES: u32 = 6 * PIECE_BYTES as u32 + 1024;
const SLAB_BYTES: u32 = PIECE_BYTES as u32;
const LONG_SUM: usize = 3072;
/// The blocks of an update end after about so many chunks, which lets in a factorisation's look-ahead.
const CHUNKS_PER_UPDATE_BLOCK: usize = 32;

/// A name, its threads and its dynamic shared memory.
type Kernel = (&'static CStr, u32, u32);

const MEASURE: Kernel = (c"measure", 256, 0);
const SPLIT: Kernel = (c"split", 256, 0);
/// The kernels that read lines once, each with the most terms that it takes and the lines of its blocks.
const BY_LINES: [(Kernel, usize, usize); 3] = [
    ((c"split_shortest_lines", 256, 0), 128, 32),
    ((c"split_short_lines", 256, 0), 512, 8),
    ((c"split_lines", 256, 0), LONGEST_LINE, 8),
];
const MULTIPLY_SHORT: Kernel = (c"multiply_short", 384, RING_BYTES);
const MULTIPLY_LONG: Kernel = (c"multiply_long", 384, RING_BYTES);
const MULTIPLY_SLABS: Kernel = (c"multiply_slabs", 256, 3 * SLAB_BYTES);
const MULTIPLY_WIDE: Kernel = (c"multiply_wide", 256, 2 * SLAB_BYTES + 1024);
const FILL_WITH_NOISE: Kernel = (c"fill_with_noise", 256, 0);

/// The instruction that multiplies the halves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Instruction {
    Wgmma,
    Mma,
}

/// The kernels that suit a GPU.
#[derive(Clone, Copy)]
pub(crate) struct Form {
    pub instruction: Instruction,
    pub capability: Version,
    pub processors: usize,
}

impl Form {
    /// Those made for data centres have about 16 times their `f32` rate in `f16`, and the others 2 to 4 times.
    pub(crate) fn has_fast_tensor_cores(&self) -> bool {
        matches!((self.capability.major(), self.capability.minor()), (8, 0) | (9 | 10, _))
    }

    pub(crate) fn source(&self, is_complex: bool) -> (String, Dialect) {
        let (own, dialect) = match self.instruction {
            Instruction::Wgmma => (include_str!("wgmma.cu"), Dialect::Hopper),
            Instruction::Mma => (include_str!("mma.cu"), Dialect::Plain),
        };
        let files = [
            include_str!("../predicated.cu"),
            include_str!("job.cu"),
            include_str!("halves.cu"),
            include_str!("tiles.cu"),
            include_str!("slab.cu"),
            own,
            include_str!("wide.cu"),
            include_str!("noise.cu"),
        ];
        let [complex, tf32] = [is_complex, self.has_fast_tensor_cores()].map(u8::from);
        let definitions = format!("#define COMPLEX {complex}\n#define HAS_FAST_TF32 {tf32}\n");
        (definitions + &files.concat(), dialect)
    }

    pub(super) fn load(&self, call: &Call<'_>, is_complex: bool) -> Result<Loaded> {
        let (source, dialect) = self.source(is_complex);
        let load = |(name, _, shared_bytes): Kernel| {
            let module = Module::build(call.session, &call.current, &source, dialect, name)?;
            module.allow_shared_bytes(&call.current, shared_bytes).map(|()| (name, module))
        };
        let own = match self.instruction {
            Instruction::Wgmma => &[MULTIPLY_SHORT, MULTIPLY_LONG][..],
            Instruction::Mma => &[MULTIPLY_SLABS],
        };
        let kernels = [MEASURE, SPLIT, MULTIPLY_WIDE, FILL_WITH_NOISE].into_iter();
        let kernels = kernels.chain(BY_LINES.map(|own| own.0)).chain(own.iter().copied());
        Ok(Loaded { form: *self, modules: kernels.map(load).collect::<Result<_>>()? })
    }
}

/// Each method's caller promises that the job is the shape's, and that its memory is live on the call's stream.
pub(super) struct Loaded {
    form: Form,
    modules: Vec<(&'static CStr, Module)>,
}

impl Loaded {
    unsafe fn launch(
        &self,
        call: &Call<'_>,
        (name, threads, shared_bytes): Kernel,
        blocks: usize,
        job: &mut Job,
    ) -> Result<()> {
        let mut named = self.modules.iter().filter(|own| blocks > 0 && own.0 == name);
        // SAFETY: each kernel takes a `Job`, and the caller vouches for its memory.
        named.try_for_each(|own| unsafe {
            own.1.run(call, blocks as u32, threads, shared_bytes, job)
        })
    }

    /// Writes the factors' halves, and the notes.
    pub(super) unsafe fn split(&self, call: &Call<'_>, shape: &Shape, job: &mut Job) -> Result<()> {
        let (pieces, stream) = (shape.tiles_read(false) * shape.chunks, call.stream.handle);
        let (by_lines, _, lines) =
            BY_LINES.into_iter().find(|own| shape.terms <= own.1).unwrap_or(BY_LINES[2]);
        // SAFETY: the caller vouches for the job, whose workspace has the shape's notes.
        unsafe {
            call!(call.current.api, cuMemsetD8Async(job.notes(), 0, shape.note_bytes(), stream))?;
            self.launch(call, MEASURE, pieces, job)?;
            self.launch(call, SPLIT, pieces, job)?;
            self.launch(call, by_lines, shape.tiles_read(true) * (TILE / lines), job)
        }
    }

    pub(super) unsafe fn multiply(
        &self,
        call: &Call<'_>,
        shape: &Shape,
        job: &mut Job,
    ) -> Result<()> {
        let (tiles, processors) = (shape.result_tiles(), self.form.processors);
        let (kernel, blocks) = match self.form.instruction {
            Instruction::Wgmma if shape.terms <= LONG_SUM => {
                let chunks = tiles / processors * shape.chunks;
                let waves =
                    if job.reads_output() { (chunks / CHUNKS_PER_UPDATE_BLOCK).max(1) } else { 1 };
                (MULTIPLY_SHORT, tiles.min(waves * processors))
            }
            Instruction::Wgmma => (MULTIPLY_LONG, tiles),
            Instruction::Mma => (MULTIPLY_SLABS, tiles),
        };
        // SAFETY: the caller vouches for the job.
        unsafe {
            self.launch(call, kernel, blocks, job)?;
            // An odd number of blocks shares a row or column of tiles evenly.
            self.launch(call, MULTIPLY_WIDE, tiles.min((processors - 1) | 1), job)
        }
    }

    /// Overwrites the job's `a`, which is real and has so many packed rows.
    pub(super) unsafe fn fill(&self, call: &Call<'_>, rows: usize, job: &mut Job) -> Result<()> {
        // SAFETY: the caller vouches for the job.
        unsafe { self.launch(call, FILL_WITH_NOISE, rows, job) }
    }
}
