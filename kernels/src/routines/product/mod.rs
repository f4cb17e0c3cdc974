//! Matrix products: tiles where those would be mostly full, and otherwise a reduction.

mod tiles;

use super::elementwise::{identity_program, times};
use super::plan::{Plan, value, weight};
use super::strides::{Batch, span};
use crate::lower::{ir_only, trusted};
use crate::reducers::sum;
use crate::{Analytic, Number, RealFloat, kernel};
use anyaccel_core::kernel::{Immediate, Program, Reducer};
use anyaccel_core::ops::{self, Argument, Gemm, Op};
use anyaccel_core::{DType, Layout, Loops, MAX_RANK, Operand, Result};
use half::{bf16, f16};
use num_complex::Complex64;
use tiles::{BAND, Factor, Sums, tiled_product};

/// A product with no more rows or columns than this, or no more results, would leave most of a tile empty.
const THIN_SIDE: usize = 4;
const FEW_RESULTS: usize = 256;
/// With fewer blocks a large GPU is partly idle, so the tiles are small, and long sums are cut into parts.
const ENOUGH_BLOCKS: usize = 256;
const MIN_PART_TERMS: usize = 256;
/// No block runs for longer than this many terms.
const MAX_PART_TERMS: usize = 1 << 16;

#[kernel(helper)]
pub(super) fn multiply_add<W: Analytic>(a: W, b: W, sum: W) -> W {
    let real = a.real().mul_add(b.real(), sum.real());
    if const { !W::DTYPE.is_complex() } {
        return W::from_parts(real, W::Part::ZERO);
    }
    let imaginary = a.imag().mul_add(b.real(), a.real().mul_add(b.imag(), sum.imag()));
    W::from_parts((-a.imag()).mul_add(b.imag(), real), imaginary)
}

/// `alpha · sum + beta · old`, which ignores `old` if `beta` is zero.
#[kernel(helper)]
pub(super) fn weighted<W: Analytic>(sum: W, alpha: W, old: W, beta: W) -> W {
    let new: W = times(sum, alpha, false);
    if beta == W::ZERO { new } else { new + times(old, beta, false) }
}

#[kernel(routine)]
fn add_weighted<T: Number, W: Analytic>(c: &mut T, sum: &W, alpha: W, beta: W) {
    *c = weighted(*sum, alpha, c.cast(), beta).cast();
}

#[kernel(routine)]
fn term<T: Number, W: Analytic>(a: &T, b: &T, conjugate: [bool; 2]) -> W {
    let (a, b) = (a.cast::<W>(), b.cast::<W>());
    (if conjugate[0] { a.conj() } else { a }) * if conjugate[1] { b.conj() } else { b }
}

/// Evaluates `$work` with the elements' type, and the one that their sums are kept in.
macro_rules! with_sum_type {
    ($dtype:expr, |$element:ident, $sum:ident| $work:expr) => {
        match $dtype {
            half @ (DType::F16 | DType::BF16) => {
                type $sum = f32;
                with_type!(half, $element, $work, F16 f16, BF16 bf16)
            }
            field => with_field!(field, |$element| {
                type $sum = $element;
                $work
            }),
        }
    };
}

fn sum_type(dtype: DType) -> DType {
    if dtype.size() == 2 { DType::F32 } else { dtype }
}

/// Adds up numbers of a type that BLAS takes.
pub(super) fn summation(dtype: DType) -> &'static dyn Reducer {
    with_field!(dtype, |T| sum::get::<T, T, T, false>())
}

pub(super) fn multiply(plan: &mut Plan<'_>, op: &Gemm) -> Result<()> {
    // Neighbouring threads store neighbouring columns.
    let steps = &op.c().strides()[op.row_axis()..];
    let op = &if steps[0].unsigned_abs() < steps[1].unsigned_abs() { op.transposed() } else { *op };
    let ([m, n, k], shape) = (op.dimensions(), op.c().shape());
    let is_thin = m.min(n) <= THIN_SIDE || m * n <= FEW_RESULTS;
    let is_large =
        op.c().layout().len() * k.div_ceil(MAX_PART_TERMS) > plan.workspace_len(DType::Complex64);
    // The sums take an axis of their own, and may take a workspace.
    let needs_parts = (is_thin || k > MAX_PART_TERMS) && is_large || shape.len() == MAX_RANK;
    match (0..shape.len()).find(|&axis| shape[axis] > 1) {
        Some(axis) if needs_parts => plan.add_halves(&Op::Gemm(*op), axis, shape[axis]),
        _ if is_thin => by_reduction(plan, op),
        _ => by_tiles(plan, op),
    }
}

/// Sets `c` to `alpha · sums + beta · c`, where `add_up` writes the sums to the operand that it is given.
pub(super) fn through_sums(
    plan: &mut Plan<'_>,
    c: &Operand,
    [alpha, beta]: [Complex64; 2],
    add_up: &mut dyn FnMut(&mut Plan<'_>, &Operand) -> Result<()>,
) -> Result<()> {
    let wide = sum_type(c.dtype());
    let sums = plan.workspace(wide, c.shape())?;
    add_up(plan, &sums)?;
    let program = with_sum_type!(c.dtype(), |T, W| ir_only(add_weighted::of::<T, W>()));
    let arguments =
        [Argument::Output(*c), Argument::Input(sums), weight(wide, alpha), weight(wide, beta)];
    plan.launch(program, &arguments, c.shape())
}

/// Adds the products of two operands along their last axis, which the output lacks.
pub(super) fn add_products(
    plan: &mut Plan<'_>,
    [a, b]: [Operand; 2],
    conjugate: [bool; 2],
    sums: &Operand,
) -> Result<()> {
    let program = with_sum_type!(a.dtype(), |T, W| ir_only(term::of::<T, W>()));
    let arguments = [Argument::Input(a), Argument::Input(b), value(conjugate)];
    plan.reduce(
        (program, summation(sums.dtype())),
        &arguments,
        sums,
        a.shape()[a.shape().len() - 1],
    )
}

fn by_reduction(plan: &mut Plan<'_>, op: &Gemm) -> Result<()> {
    let (rows, [m, n, k]) = (op.row_axis(), op.dimensions());
    let batch = || (0..rows).filter(|&axis| op.c().shape()[axis] > 1);
    let spread = |factor: &Operand, steps: [isize; 3]| {
        let mut layout = factor.layout().select(batch());
        [m, n, k].into_iter().zip(steps).for_each(|(len, step)| layout.push(len, step));
        factor.with_layout(layout)
    };
    let (of_a, of_b) = (&op.a().strides()[rows..], &op.b().strides()[rows..]);
    let mut factors =
        [spread(op.a(), [of_a[0], 0, of_a[1]]), spread(op.b(), [0, of_b[1], of_b[0]])];
    let mut conjugate = op.conjugate();
    // The loops follow the first factor's memory, which should be the larger.
    if n > m {
        factors.reverse();
        conjugate.reverse();
    }
    let c = op.c().with_layout(op.c().layout().select(batch().chain([rows, rows + 1])));
    let add_up =
        &mut |plan: &mut Plan<'_>, sums: &Operand| add_products(plan, factors, conjugate, sums);
    if op.alpha() == Complex64::ONE && !op.reads_output() && sum_type(c.dtype()) == c.dtype() {
        return add_up(plan, &c);
    }
    through_sums(plan, &c, [op.alpha(), op.beta()], add_up)
}

/// A kernel, and the rows and columns of its tiles.
type Tiling = (Program, [usize; 2]);

/// The largest tiles that fit the device and keep it busy. `is_whole` says that the sums are not cut into parts.
fn tiling(plan: &Plan<'_>, op: &Gemm, is_whole: bool) -> Tiling {
    fn sized<
        T: Number,
        W: Analytic,
        O: Number,
        const DOWN: usize,
        const ACROSS: usize,
        const DEPTH: usize,
    >() -> Tiling {
        (trusted(tiled_product::of::<T, W, O, DOWN, ACROSS, DEPTH>()), [DOWN * BAND, ACROSS * BAND])
    }
    let ([m, n, _], dtype) = (op.dimensions(), op.c().dtype());
    let is_large = is_whole
        && m.min(n) > BAND
        && op.c().layout().len() / (4 * BAND * BAND) >= ENOUGH_BLOCKS
        && plan.capabilities.shared_bytes >= 32 << 10;
    // A thread's 128 sums need the 255 registers of GPUs like NVIDIA's.
    let is_tall = m > 2 * BAND
        && op.c().layout().len() / (8 * BAND * BAND) >= ENOUGH_BLOCKS
        && plan.capabilities.subgroup_size == 32
        && plan.capabilities.shared_bytes >= 48 << 10;
    match dtype {
        DType::F32 if is_large && is_tall => sized::<f32, f32, f32, 4, 2, 8>(),
        DType::F32 if is_large && plan.capabilities.shared_bytes >= 48 << 10 => {
            sized::<f32, f32, f32, 2, 2, 16>()
        }
        DType::F32 if is_large => sized::<f32, f32, f32, 2, 2, 8>(),
        DType::F16 if is_large => sized::<f16, f32, f16, 2, 2, 8>(),
        DType::BF16 if is_large => sized::<bf16, f32, bf16, 2, 2, 8>(),
        DType::F16 if is_whole => sized::<f16, f32, f16, 1, 1, 8>(),
        DType::BF16 if is_whole => sized::<bf16, f32, bf16, 1, 1, 8>(),
        DType::Complex64 => sized::<Complex64, Complex64, Complex64, 1, 1, 4>(),
        _ => with_sum_type!(dtype, |T, W| sized::<T, W, W, 1, 1, 8>()),
    }
}

fn by_tiles(plan: &mut Plan<'_>, op: &Gemm) -> Result<()> {
    let (c, [m, n, k]) = (op.c(), op.dimensions());
    let blocks = op.batch().total() * m.div_ceil(BAND) * n.div_ceil(BAND);
    let parts = (ENOUGH_BLOCKS / blocks).min(k / MIN_PART_TERMS).max(k.div_ceil(MAX_PART_TERMS));
    if parts == 1 {
        return launch_tiles(plan, op, c, 1, [op.alpha(), op.beta()]);
    }
    through_sums(plan, c, [op.alpha(), op.beta()], &mut |plan, sums| {
        let all = plan.workspace(sums.dtype(), &[parts * sums.layout().len()])?;
        launch_tiles(plan, op, &all.with_layout(*sums.layout()), parts, [1.0.into(), 0.0.into()])?;
        let mut layout = *sums.layout();
        layout.push(parts, layout.len() as isize);
        let steps = (identity_program(sums.dtype()), summation(sums.dtype()));
        plan.reduce(steps, &[Argument::Input(all.with_layout(layout))], sums, parts)
    })
}

/// With several parts, `output` is the first of theirs, which lie end to end.
fn launch_tiles(
    plan: &mut Plan<'_>,
    op: &Gemm,
    output: &Operand,
    parts: usize,
    weights: [Complex64; 2],
) -> Result<()> {
    let (rows, [m, n, terms], wide) = (op.row_axis(), op.dimensions(), sum_type(output.dtype()));
    let (program, [height, width]) = tiling(plan, op, parts == 1);
    let factor = |operand: &Operand, lines: usize, is_conjugated: bool| {
        let [line_step, term_step] = [rows, rows + 1].map(|axis| operand.strides()[axis]);
        let [line_step, term_step] = [line_step, term_step].map(isize::cast_unsigned);
        Factor { lines, line_step, term_step, is_conjugated }
    };
    let factors =
        [factor(op.a(), m, op.conjugate()[0]), factor(&op.b().transposed(), n, op.conjugate()[1])];
    let dense =
        Immediate::new([*op.a(), op.b().transposed()].map(|own| {
            own.strides()[rows + 1].unsigned_abs() < own.strides()[rows].unsigned_abs()
        }));
    let (part_len, strides) = (output.layout().len(), output.strides());
    let steps = [part_len, strides[rows].cast_unsigned(), strides[rows + 1].cast_unsigned()];
    let sums = Sums { terms, terms_per_part: terms.div_ceil(parts), steps };
    let operands = [output, op.a(), op.b()];
    let batch = Loops::over(operands.map(Operand::layout), 0..rows);
    let written = if parts == 1 {
        *output
    } else {
        output.with_layout(Layout::contiguous(&[parts * part_len])?)
    };
    let arguments = [
        Argument::Index(3),
        span(&written, true)?,
        span(op.a(), false)?,
        span(op.b(), false)?,
        value(Batch::new(operands, &batch)),
        value(factors),
        value(sums),
        weight(wide, weights[0]),
        weight(wide, weights[1]),
        // Only large jobs are worth code of their own for each layout.
        if height > BAND { Argument::Constant(dense) } else { Argument::Value(dense) },
    ];
    let work = height * width * sums.terms_per_part * if wide.is_complex() { 4 } else { 1 };
    let program = Program { weight: work.try_into().unwrap_or(u32::MAX), ..program };
    let tiles = m.div_ceil(height) * n.div_ceil(width);
    plan.push(ops::kernel(program, arguments[..].into(), &[batch.total(), parts, tiles], None))
}
