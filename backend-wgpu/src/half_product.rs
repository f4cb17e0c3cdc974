//! Products of `f16` matrices on a GPU's matrix units, through wgpu's cooperative matrices.

use crate::adapters::Adapter;
use crate::gpu::{Gpu, Pipeline};
use crate::launch::{may_have_written, origin};
use crate::memory::Memory;
use crate::queue::{Dispatch, storage_buffer};
use crate::wgsl::{framed, job_word};
use anyaccel_core::ir::{Scalar, evaluate};
use anyaccel_core::ops::Gemm;
use anyaccel_core::{DType, Operand, PlanCache, Result, bail};
use std::sync::{Arc, OnceLock};
use wgpu::{Buffer, CooperativeScalarType, Features};

// These mirror half_product.wgsl.
const THREADS: usize = 256;
const TILE: usize = 128;
const DEPTH: usize = 32;
const PATCH: [usize; 2] = [32, 64];
const LOADS: usize = TILE * DEPTH / (4 * THREADS);

/// With fewer rows or columns most of a tile is empty, and with fewer tiles a long sum is better cut into parts.
const MIN_SIDE: usize = 32;
const MIN_TILES: usize = 16;
const SHORT_SUM: usize = 1024;
const MAX_TERMS: usize = 1 << 16;
/// The matrix units do so many multiplications in the time of one simple operation, or more.
const SPEED_UP: usize = 4;

pub(crate) struct MatrixUnits {
    /// The side of their square matrices, if the GPU has any that add `f16` products in `f32`.
    side: Option<usize>,
    /// The feature is experimental, so it must first get a small product right.
    is_sound: OnceLock<bool>,
    pipelines: PlanCache<[Form; 2], Arc<Pipeline>>,
}

/// What the shader needs to know of a factor.
#[derive(Clone, Copy, PartialEq)]
struct Form {
    /// Whether a row of `a`, or a column of `b`, lies the denser way.
    has_dense_lines: bool,
    /// Whether four neighbours can be loaded at once.
    has_vectors: bool,
    shares_output_buffer: bool,
}

/// A batch of matrices as the job holds it. The output's lines are its rows, and its terms its columns.
#[derive(Clone, Copy)]
struct Matrices {
    origin: usize,
    lines: usize,
    /// Between matrices, lines and terms.
    steps: [isize; 3],
}

struct Product {
    /// `c`, `a` and `b`.
    matrices: [Matrices; 3],
    buffers: [Buffer; 3],
    count: usize,
    terms: usize,
    weights: [f32; 2],
}

impl MatrixUnits {
    pub(crate) fn of(adapter: &Adapter) -> Self {
        let needed =
            Features::EXPERIMENTAL_COOPERATIVE_MATRIX | Features::SHADER_F16 | Features::SUBGROUP;
        let fitting = adapter.raw.cooperative_matrix_properties().into_iter().filter(|shape| {
            (shape.ab_type, shape.cr_type)
                == (CooperativeScalarType::F16, CooperativeScalarType::F32)
                && [shape.n_size, shape.k_size] == [shape.m_size; 2]
                && adapter.features.contains(needed)
        });
        let side = fitting.map(|shape| shape.m_size as usize).max();
        Self { side, is_sound: OnceLock::new(), pipelines: PlanCache::new(64, usize::MAX) }
    }
}

pub(crate) fn multiply(gpu: &Gpu, memory: &Memory, op: &Gemm) -> Result<()> {
    let ([m, n, terms], shape) = (op.dimensions(), op.c().shape());
    let count = shape[..shape.len() - 2].iter().product();
    let suits = op.c().dtype() == DType::F16
        && shape.len() <= 3
        && m.min(n) >= MIN_SIDE
        && terms
            <= if count * m.div_ceil(TILE) * n.div_ceil(TILE) >= MIN_TILES {
                MAX_TERMS
            } else {
                SHORT_SUM
            };
    let Some(side) = gpu
        .matrix_units
        .side
        .filter(|&side| suits && *gpu.matrix_units.is_sound.get_or_init(|| is_sound(gpu, side)))
    else {
        bail!(Unsupported, "it has no routine of its own for this product");
    };
    let describe = |operand: &Operand, lines: usize, is_right: bool| {
        let step =
            |from_end: usize| operand.strides().iter().rev().nth(from_end).copied().unwrap_or(0);
        Matrices {
            origin: origin(operand),
            lines,
            steps: [step(2), step(usize::from(!is_right)), step(is_right.into())],
        }
    };
    let product = Product {
        matrices: [
            describe(op.c(), m, false),
            describe(op.a(), m, false),
            describe(op.b(), n, true),
        ],
        buffers: [op.c(), op.a(), op.b()].map(|operand| memory.buffer(operand.location().buffer)),
        count,
        terms,
        weights: [op.alpha(), op.beta()].map(|weight| weight.re as f32),
    };
    product.run(gpu, side)
}

/// Squares a matrix of small integers, whose sums are exact.
fn is_sound(gpu: &Gpu, side: usize) -> bool {
    const LEN: usize = TILE + DEPTH;
    let element = |i: usize, j: usize| ((i * i + 3 * j + i * j) % 5) as f64 - 2.0;
    let bytes = |element: &dyn Fn(usize, usize) -> f64| -> Vec<u8> {
        let half = |x: f64| evaluate::convert(Scalar::F64, Scalar::F16, x.to_bits()) as u16;
        (0..LEN * LEN).flat_map(|at| half(element(at / LEN, at % LEN)).to_ne_bytes()).collect()
    };
    let (factor, expected) = (
        bytes(&element),
        bytes(&|i, j| (0..LEN).fold(0.0, |sum, k| sum + element(i, k) * element(k, j))),
    );
    let attempt = || -> Result<bool> {
        let [output, input] = [(); 2].map(|()| storage_buffer(&gpu.device, factor.len() as u64));
        let (output, input, mut is_right) = (output?, input?, false);
        gpu.queue.write(&input, 0, &factor)?;
        let rows = Matrices { origin: 0, lines: LEN, steps: [0, LEN as isize, 1] };
        let matrices = [rows, rows, Matrices { steps: [0, 1, LEN as isize], ..rows }];
        Product {
            matrices,
            buffers: [output.clone(), input.clone(), input],
            count: 1,
            terms: LEN,
            weights: [1.0, 0.0],
        }
        .run(gpu, side)?;
        gpu.queue
            .read(&output, 0..output.size(), |actual| is_right = actual == expected)
            .map(|()| is_right)
    };
    let cause = attempt().map_or_else(
        |error| Some(error.to_string()),
        |is_right| (!is_right).then(|| "a result was wrong".into()),
    );
    cause
        .inspect(|cause| tracing::warn!("the GPU's cooperative matrices are not used: {cause}"))
        .is_none()
}

impl Product {
    fn form(&self, factor: usize) -> Form {
        let Matrices { origin, lines, steps: [item, line, term] } = self.matrices[factor];
        let has_dense_lines = term.unsigned_abs() < line.unsigned_abs();
        let (inner, outer, len) =
            if has_dense_lines { (term, line, self.terms) } else { (line, term, lines) };
        let has_vectors = inner == 1
            && [origin, len, item.unsigned_abs(), outer.unsigned_abs()]
                .iter()
                .all(|own| own % 4 == 0);
        Form {
            has_dense_lines,
            has_vectors,
            shares_output_buffer: self.buffers[factor] == self.buffers[0],
        }
    }

    fn run(&self, gpu: &Gpu, side: usize) -> Result<()> {
        let forms = [self.form(1), self.form(2)];
        let writes = [true, forms[0].shares_output_buffer, forms[1].shares_output_buffer];
        let pipeline = gpu
            .matrix_units
            .pipelines
            .get(&forms, 0, || gpu.pipeline(&source(&gpu.target, forms, side), &writes))?;
        let fields = |own: &Matrices| {
            [own.origin as u32, own.lines as u32]
                .into_iter()
                .chain(own.steps.map(|step| step as u32))
        };
        let words = self
            .matrices
            .iter()
            .flat_map(fields)
            .chain([self.terms as u32])
            .chain(self.weights.map(f32::to_bits));
        let blocks = self.count
            * self.matrices[1].lines.div_ceil(TILE)
            * self.matrices[2].lines.div_ceil(TILE);
        let dispatch = Dispatch {
            pipeline: &pipeline,
            buffers: &self.buffers,
            words: &words.collect::<Vec<_>>(),
            blocks: 0..blocks as u32,
            work: (blocks * TILE * TILE * self.terms / SPEED_UP) as u64,
            reports_faults: false,
        };
        crate::pace::dispatch(gpu, &dispatch, None).map(drop).map_err(may_have_written)
    }
}

fn factor_source(name: &str, binding: usize, form: Form) -> String {
    // A vector exists as a whole or not at all.
    let (unit, items, fetch) = if form.has_vectors {
        ("vec4<f16>", "vec4(0u)", "NAME_values[indices.x / 4u]")
    } else {
        let each = "vec4(NAME_values[indices.x], NAME_values[indices.y], NAME_values[indices.z], NAME_values[indices.w])";
        ("f16", "vec4(0u, 1u, 2u, 3u)", each)
    };
    include_str!("half_factor.wgsl")
        .replace("FETCH", fetch)
        .replace("ITEMS", items)
        .replace("NAME", name)
        .replace("UNIT", unit)
        .replace("BINDING", &binding.to_string())
        .replace("ACCESS", if form.shares_output_buffer { "read_write" } else { "read" })
        .replace("HAS_DENSE_LINES", &form.has_dense_lines.to_string())
}

/// The loops over matrices are written out, so that those stay in registers.
fn source(target: &crate::target::Target, forms: [Form; 2], side: usize) -> String {
    let each =
        |count: usize, line: &dyn Fn(usize) -> String| (0..count).map(line).collect::<String>();
    let ([rows, columns], matrix) = (PATCH.map(|len| len / side), format!("coop_mat{side}x{side}"));
    let each_sum = |line: &dyn Fn(usize, usize) -> String| {
        each(rows * columns, &|own| line(own / columns, own % columns))
    };
    let fetches = |term: &str| {
        each(LOADS, &|i| {
            format!(
                "next_left{i} = left_fetch(item, tile.x, {term}, {i}u); next_right{i} = right_fetch(item, tile.y, {term}, {i}u);\n"
            )
        })
    };
    // `coopLoadT` reads a matrix by rows.
    let [load_left, load_right] = [forms[0].has_dense_lines, !forms[1].has_dense_lines]
        .map(|by_rows| if by_rows { "coopLoadT" } else { "coopLoad" });
    let step = each(DEPTH / side, &|part| {
        let term = part * side;
        let left = each(rows, &|i| {
            format!(
                "let a{i} = {load_left}<{matrix}<f16, A>>(&left_tile[left_place(corner.x + {i}u * SIDE, {term}u)], left_PITCH);\n"
            )
        });
        let right = each(columns, &|j| {
            format!(
                "let b{j} = {load_right}<{matrix}<f16, B>>(&right_tile[right_place(corner.y + {j}u * SIDE, {term}u)], right_PITCH);\n"
            )
        });
        format!(
            "{{\n{left}{right}{}}}\n",
            each_sum(&|i, j| format!("sum{i}_{j} = coopMultiplyAdd(a{i}, b{j}, sum{i}_{j});\n"))
        )
    });
    let sums = each_sum(&|i, j| format!("var sum{i}_{j} = {matrix}<f32, C>();\n"));
    let next =
        each(LOADS, &|i| format!("var next_left{i}: vec4<f16>; var next_right{i}: vec4<f16>;\n"));
    let puts = each(LOADS, &|i| {
        format!(
            "left_put(tile.x, term, {i}u, next_left{i}); right_put(tile.y, term, {i}u, next_right{i});\n"
        )
    });
    let stores = each_sum(&|i, j| {
        format!(
            "if subgroup < PATCHES {{ coopStoreT(sum{i}_{j}, &staged[subgroup * SIDE * SIDE], SIDE); }} store(item, tile, first_patch, vec2({i}u, {j}u) * SIDE);\n"
        )
    });
    let (first_fetches, later_fetches) = (fetches("0u"), fetches("term + DEPTH"));
    let accessors = each(3, &|own| {
        let cases = each(5, &|field| format!("{}, ", job_word(5 * own + field)));
        format!(
            "fn {}(field: u32) -> u32 {{ return array({cases})[field]; }}\n",
            ["result", "left", "right"][own]
        )
    });
    let (common, left, right) = (
        include_str!("half_product.wgsl"),
        factor_source("left", 2, forms[0]),
        factor_source("right", 3, forms[1]),
    );
    let definitions = format!(
        "const SIDE = {side}u;
const ORIGIN = 0u; const LINES = 1u; const ITEM_STEP = 2u; const LINE_STEP = 3u; const TERM_STEP = 4u;
{accessors}{common}{left}{right}
fn run(block: u32) {{
let tiles = (vec2(left(LINES), right(LINES)) + TILE - 1u) / TILE;
let item = block / (tiles.x * tiles.y);
let tile = vec2(block / tiles.y % tiles.x, block % tiles.y) * TILE;
for (var first_patch = 0u; first_patch < PATCHES; first_patch += subgroups) {{
let own = (first_patch + subgroup) % PATCHES;
let corner = vec2(own / 2u * PATCH_ROWS, own % 2u * PATCH_COLUMNS);
{sums}{next}{first_fetches}for (var term = 0u; term < TERMS; term += DEPTH) {{
{puts}workgroupBarrier();
{later_fetches}{step}workgroupBarrier();
}}
{stores}}}
}}
"
    );
    let definitions = definitions
        .replace("TERMS", &job_word(15))
        .replace("ALPHA", &job_word(16))
        .replace("BETA", &job_word(17));
    let entry = [
        ", @builtin(subgroup_id) own_subgroup: u32, @builtin(num_subgroups) count: u32",
        "    subgroup = own_subgroup;\n    subgroups = count;\n",
        "",
    ];
    framed(
        target,
        "enable f16;\nenable wgpu_cooperative_matrix;\n",
        &definitions,
        [THREADS, 18],
        entry,
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use naga::valid::{Capabilities, ValidationFlags, Validator};

    #[test]
    fn each_form_of_the_shader_is_valid() {
        for (bits, side) in (0..8).flat_map(|bits| [(bits, 8), (bits, 16)]) {
            let form = Form {
                has_dense_lines: bits & 1 > 0,
                has_vectors: bits & 2 > 0,
                shares_output_buffer: bits & 4 > 0,
            };
            let source = source(&Default::default(), [form; 2], side);
            let module = naga::front::wgsl::parse_str(&source)
                .unwrap_or_else(|cause| panic!("{}", cause.emit_to_string(&source)));
            let outcome =
                Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
            outcome.unwrap_or_else(|cause| panic!("{}", cause.emit_to_string(&source)));
        }
    }
}
