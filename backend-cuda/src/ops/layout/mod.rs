//! The hand-written copies, fills and reductions that library calls need, with their arguments for given layouts.

use crate::context::call::Call;
use crate::context::current::Current;
use crate::context::memory::pointer;
use crate::context::session::Session;
use crate::sys::Handle;
use crate::sys::driver::{DevicePointer, call};
use anyaccel_core::ops::{Fill, Fold, Reduction};
use anyaccel_core::{DType, Loops, MAX_RANK, Operand, Result, bail};
use num_complex::Complex64;

const THREADS: u32 = 256;
/// Larger jobs loop inside the kernel.
const MAX_BLOCKS: u64 = 1 << 24;
const TILE: usize = 32;
/// The widest access that a thread can make.
const VECTOR: usize = 16;

/// A template in `layout.cu` or `reduce.cu`, and its type argument.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kernel(pub &'static str, pub &'static str);

impl Kernel {
    fn function(self, session: &Session, current: &Current) -> Result<Handle> {
        session.modules.function(current, (self.0, self.1), || self.source())
    }

    pub(super) fn source(self) -> String {
        let Self(template, argument) = self;
        let entry = format!(
            "extern \"C\" __global__ void entry(const Arguments a) {{ {template}<{argument}>(a); }}"
        );
        format!("{}\n{}\n{entry}\n", include_str!("layout.cu"), include_str!("reduce.cu"))
    }
}

/// Whether the driver takes the code that NVRTC makes.
pub(crate) fn kernels_are_loadable(session: &Session, current: &Current) -> bool {
    Kernel("copy", "unsigned").function(session, current).is_ok()
}

/// Mirrors `Arguments` in `layout.cu`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Arguments {
    output: DevicePointer,
    input: DevicePointer,
    total: u64,
    rank: i64,
    counts: [u64; 10],
    strides: [[i64; 10]; 2],
    value: [u64; 2],
}

const ROWS: usize = 8;
const COLUMNS: usize = 9;
const _: () = assert!(MAX_RANK <= ROWS, "the ordinary loops must fit in front of the special ones");

impl Arguments {
    fn new(walk: &Walk) -> Self {
        let (loops, [output, input]) = (&walk.loops, walk.pointers);
        let (total, rank) = (loops.total() as u64, loops.counts.len() as i64);
        let mut arguments = Self { output, input, total, rank, ..Self::default() };
        for (level, &count) in loops.counts.iter().enumerate() {
            arguments.set_loop(level, (count, loops.strides.map(|strides| strides[level])));
        }
        arguments
    }

    fn set_loop(&mut self, level: usize, (count, strides): (usize, [isize; 2])) {
        self.counts[level] = count as u64;
        (self.strides[0][level], self.strides[1][level]) = (strides[0] as i64, strides[1] as i64);
    }
}

/// A pass over an output and an input, in units of `size` bytes.
struct Walk {
    pointers: [DevicePointer; 2],
    loops: Loops<2>,
    size: usize,
}

impl Walk {
    fn new(input: &Operand, output: &Operand) -> Self {
        let pointers = [output, input].map(|operand| pointer(operand.address()));
        Self {
            pointers,
            loops: Loops::new([output.layout(), input.layout()]),
            size: output.dtype().size(),
        }
    }

    fn is_packed(&self) -> bool {
        self.loops.strides.iter().all(|strides| matches!(**strides, [] | [1]))
    }

    /// Switches to 16-byte units, if the innermost loop and the alignment allow it.
    fn vectorised(mut self) -> Self {
        let (group, Some(inner)) = (VECTOR / self.size, self.loops.counts.len().checked_sub(1))
        else {
            return self;
        };
        let even = |strides: &[isize]| {
            strides[inner] == 1 && strides[..inner].iter().all(|s| s % group as isize == 0)
        };
        if self.loops.counts[inner].is_multiple_of(group)
            && self.loops.strides.iter().all(|strides| even(strides))
            && self.pointers.iter().all(|pointer| pointer.is_multiple_of(VECTOR as u64))
        {
            self.loops.counts[inner] /= group;
            self.loops
                .strides
                .iter_mut()
                .flat_map(|s| &mut s[..inner])
                .for_each(|s| *s /= group as isize);
            self.size = VECTOR;
        }
        self
    }

    fn unit(&self) -> &'static str {
        ["unsigned char", "unsigned short", "unsigned", "u64", "uint4"][self.size.ilog2() as usize]
    }
}

/// Work that is ready to queue: only the GPU itself can still make it fail.
#[allow(clippy::large_enum_variant)]
pub(crate) enum Launch {
    Copy { output: DevicePointer, input: DevicePointer, bytes: usize },
    Set { output: DevicePointer, byte: u8, bytes: usize },
    Kernel { function: Handle, blocks: u64, arguments: Arguments },
}

impl Launch {
    fn kernel(
        call: &Call<'_>,
        kernel: Kernel,
        per_block: u32,
        arguments: Arguments,
    ) -> Result<Self> {
        let function = kernel.function(call.session, &call.current)?;
        Ok(Self::Kernel { function, blocks: arguments.total.div_ceil(per_block.into()), arguments })
    }

    pub(crate) fn fill(call: &Call<'_>, op: &Fill) -> Result<Self> {
        let (walk, value) = (Walk::new(op.output(), op.output()), op.value());
        if walk.is_packed() && value.iter().all(|&byte| byte == value[0]) {
            return Ok(Self::Set {
                output: walk.pointers[0],
                byte: value[0],
                bytes: op.output().bytes(),
            });
        }
        let walk = walk.vectorised();
        let value = [0, 8].map(|start| {
            u64::from_ne_bytes(std::array::from_fn(|i| value[(start + i) % value.len()]))
        });
        Self::kernel(
            call,
            Kernel("fill", walk.unit()),
            THREADS,
            Arguments { value, ..Arguments::new(&walk) },
        )
    }

    pub(crate) fn copy(call: &Call<'_>, input: &Operand, output: &Operand) -> Result<Self> {
        let mut walk = Walk::new(input, output);
        if walk.is_packed() {
            return Ok(Self::Copy {
                output: walk.pointers[0],
                input: walk.pointers[1],
                bytes: output.bytes(),
            });
        }
        let (counts, input_strides) = (walk.loops.counts, walk.loops.strides[1]);
        let inner = counts.len() - 1;
        let fills_tiles = |level: usize| counts[level] >= TILE / 4;
        let dense = (0..inner)
            .find(|&level| input_strides[level].unsigned_abs() == 1 && fills_tiles(level));
        if let Some(level) =
            dense.filter(|_| fills_tiles(inner) && input_strides[inner].unsigned_abs() > 1)
        {
            let (columns, rows) = (walk.loops.take(inner), walk.loops.take(level));
            let mut arguments = Arguments::new(&walk);
            arguments.set_loop(ROWS, rows);
            arguments.set_loop(COLUMNS, columns);
            arguments.total *= (rows.0.div_ceil(TILE) * columns.0.div_ceil(TILE)) as u64;
            return Self::kernel(call, Kernel("transpose", walk.unit()), 1, arguments);
        }
        let walk = walk.vectorised();
        Self::kernel(call, Kernel("copy", walk.unit()), THREADS, Arguments::new(&walk))
    }

    /// `output = factor · input`, which may be the same operand.
    pub(crate) fn scale(
        call: &Call<'_>,
        input: &Operand,
        output: &Operand,
        factor: Complex64,
    ) -> Result<Self> {
        let (dtype, mut walk) = (output.dtype(), Walk::new(input, output));
        if factor.im == 0.0 && matches!(dtype.real(), DType::F32 | DType::F64) {
            walk = walk.vectorised();
        }
        let unit = match (dtype.real(), walk.size) {
            (DType::F16, _) => "Half",
            (DType::BF16, _) => "Brain",
            (DType::F32, 4) => "float",
            (DType::F32, 8) => "float2",
            (DType::F32, _) => "float4",
            (DType::F64, 8) => "double",
            (DType::F64, _) => "double2",
            _ => bail!(Unsupported, "the GPU cannot scale {dtype}"),
        };
        let kernel = Kernel(if walk.is_packed() { "scale_packed" } else { "scale" }, unit);
        let value = [factor.re.to_bits(), factor.im.to_bits()];
        Self::kernel(call, kernel, THREADS, Arguments { value, ..Arguments::new(&walk) })
    }

    pub(crate) fn conjugate(call: &Call<'_>, input: &Operand, output: &Operand) -> Result<Self> {
        Self::kernel(
            call,
            Kernel("conjugate", pair(output)),
            THREADS,
            Arguments::new(&Walk::new(input, output)),
        )
    }

    pub(crate) fn fold(call: &Call<'_>, op: &Fold) -> Result<Self> {
        let reduction = match op.reduction() {
            Reduction::Sum => 0,
            Reduction::Min => 1,
            Reduction::Max => 2,
            other => bail!(Unsupported, "the GPU has no {other:?} reduction"),
        };
        let mut arguments = Arguments {
            value: [reduction, 0],
            ..Arguments::new(&Walk::new(&op.first(), op.output()))
        };
        arguments.set_loop(ROWS, (op.input().shape()[0], [0, op.input().strides()[0]]));
        Self::kernel(call, Kernel("fold", element(op.output())?), THREADS, arguments)
    }

    /// The two passes of `reduce.cu`: over `x`, or the products of `x` and `y`, then over their parts.
    pub(crate) fn reduction(
        call: &mut Call<'_>,
        result: &Operand,
        start: f64,
        x: &Operand,
        y: Option<&Operand>,
    ) -> Result<[Self; 2]> {
        const PARTIAL_BYTES: usize = 16;
        let (total, second) = (x.shape()[0] as u64, y.unwrap_or(x));
        let per_block =
            total.div_ceil(8 * u64::from(call.session.processors)).max(4 * u64::from(THREADS));
        let blocks = total.div_ceil(per_block);
        let partials = pointer(call.temporary_bytes(blocks as usize * PARTIAL_BYTES)?);
        let (input, value) = (pointer(x.address()), [pointer(second.address()), 0]);
        let mut first = Arguments { output: partials, input, total, value, ..Arguments::default() };
        first.set_loop(0, (0, [second.strides()[0], x.strides()[0]]));
        let (output, value) = (pointer(result.address()), [start.to_bits(), 0]);
        let last =
            Arguments { output, input: partials, total: blocks, value, ..Arguments::default() };
        let template = if y.is_some() { "add_products" } else { "find_greatest" };
        let function = Kernel(template, element(x)?).function(call.session, &call.current)?;
        Ok([
            Self::Kernel { function, blocks, arguments: first },
            Self::kernel(call, Kernel("finish_reduction", element(result)?), u32::MAX, last)?,
        ])
    }

    /// Makes `planes` Hermitian over up to two axes, for each index of the others.
    pub(crate) fn hermitian(call: &Call<'_>, planes: &Operand, axes: &[usize]) -> Result<Self> {
        let layout = planes.layout();
        let others = (0..layout.rank()).filter(|axis| !axes.contains(axis));
        let walk =
            Walk { loops: Loops::over([layout, layout], others), ..Walk::new(planes, planes) };
        let mut arguments = Arguments { total: layout.len() as u64, ..Arguments::new(&walk) };
        for level in [ROWS, COLUMNS] {
            let axis = axes.get(level - ROWS);
            arguments.set_loop(
                level,
                axis.map_or((1, [0; 2]), |&axis| (layout.shape[axis], [layout.strides[axis]; 2])),
            );
        }
        Self::kernel(call, Kernel("hermitian", pair(planes)), THREADS, arguments)
    }

    /// # Safety
    ///
    /// The operands are live on the call's stream.
    pub(crate) unsafe fn run(&self, call: &Call<'_>) -> Result<()> {
        let (api, stream) = (call.current.api, call.stream.handle);
        // SAFETY: the caller vouches for the memory, and each kernel takes one `Arguments`.
        unsafe {
            match *self {
                Self::Copy { output, input, bytes } => {
                    call!(api, cuMemcpyDtoDAsync_v2(output, input, bytes, stream))
                }
                Self::Set { output, byte, bytes } => {
                    call!(api, cuMemsetD8Async(output, byte, bytes, stream))
                }
                Self::Kernel { function, blocks, mut arguments } => {
                    let (blocks, mut parameters) =
                        (blocks.min(MAX_BLOCKS) as u32, [(&raw mut arguments).cast()]);
                    let (parameters, extra) = (parameters.as_mut_ptr(), std::ptr::null_mut());
                    call!(
                        api,
                        cuLaunchKernel(
                            function, blocks, 1, 1, THREADS, 1, 1, 0, stream, parameters, extra
                        )
                    )
                }
            }
        }
    }
}

fn pair(operand: &Operand) -> &'static str {
    if operand.dtype() == DType::Complex32 { "float2" } else { "double2" }
}

fn element(operand: &Operand) -> Result<&'static str> {
    Ok(match operand.dtype() {
        DType::F32 => "float",
        DType::F64 => "double",
        DType::F16 => "Half",
        DType::BF16 => "Brain",
        DType::I32 => "int",
        DType::I64 => "i64",
        DType::U32 => "unsigned",
        DType::U8 => "unsigned char",
        DType::Complex32 | DType::Complex64 => pair(operand),
        other => bail!(Unsupported, "the GPU cannot reduce {other}"),
    })
}
