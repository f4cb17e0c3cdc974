//! Matrix products.

use super::{Op, check_output, weigh};
use crate::{DType, Dims, Layout, Loops, Operand, Result, bail, error};
use num_complex::Complex64;
use std::ops::Range;

/// How a factor enters a product. A vector has nothing to transpose, and a real number is its own
/// conjugate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Form {
    /// As it is.
    #[default]
    Plain,
    /// With its last two axes swapped.
    Transposed,
    /// With each element conjugated.
    Conjugated,
    /// Transposed and conjugated.
    Adjoint,
}

impl Form {
    #[inline]
    pub(super) fn layout_of(self, factor: &Operand) -> Layout {
        match self {
            Self::Plain | Self::Conjugated => *factor.layout(),
            Self::Transposed | Self::Adjoint => factor.layout().matrix_transposed(),
        }
    }

    #[inline]
    pub(super) fn conjugates(self, dtype: DType) -> bool {
        matches!(self, Self::Conjugated | Self::Adjoint) && dtype.is_complex()
    }
}

/// Which arithmetic a product may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Only the element type's own arithmetic. `f16` and `bf16` still accumulate in `f32`.
    Strict,
    /// Any method that keeps the documented error bound.
    #[default]
    Default,
    /// Also TF32, which keeps 10 of the 23 fraction bits of `f32` and `Complex32` inputs. A GPU may also do
    /// `index_add` and `put_along` in any order.
    Fast,
}

impl Precision {
    /// That of the products within another routine, whose error bound TF32 would break.
    #[doc(hidden)]
    #[inline]
    pub fn without_tf32(self) -> Self {
        if self == Self::Fast { Self::Default } else { self }
    }
}

/// A product as the user wrote it: `alpha · a · b + beta · output`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Product<'a> {
    pub alpha: Complex64,
    pub a: (&'a Operand, Form),
    pub b: (&'a Operand, Form),
    pub beta: Complex64,
}

impl<'a> Product<'a> {
    /// Just `a · b`.
    #[inline]
    pub fn plain(a: &'a Operand, b: &'a Operand) -> Self {
        Self { alpha: 1.0.into(), a: (a, Form::Plain), b: (b, Form::Plain), beta: 0.0.into() }
    }
}

/// `c = alpha · a · b + beta · c` for each matrix of a batch.
///
/// The operands have one floating-point type and the shapes `[.., m, k]`, `[.., k, n]` and
/// `[.., m, n]`, with equal batch axes. No length is zero, and neither is `alpha`. If `beta` is
/// zero, `c` must not be read. `f16` and `bf16` accumulate in `f32`.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    pub(super) a: Operand,
    pub(super) b: Operand,
    pub(super) c: Operand,
    pub(super) conjugate: [bool; 2],
    pub(super) alpha: Complex64,
    pub(super) beta: Complex64,
    pub(super) precision: Precision,
}

impl Gemm {
    /// The left factor.
    #[inline]
    pub fn a(&self) -> &Operand {
        &self.a
    }

    /// The right factor.
    #[inline]
    pub fn b(&self) -> &Operand {
        &self.b
    }

    /// The output.
    #[inline]
    pub fn c(&self) -> &Operand {
        &self.c
    }

    /// Whether the elements of `a`, and of `b`, are conjugated first. Never for real types.
    #[inline]
    pub fn conjugate(&self) -> [bool; 2] {
        self.conjugate
    }

    /// The product's weight, which the element type can hold exactly.
    #[inline]
    pub fn alpha(&self) -> Complex64 {
        self.alpha
    }

    /// The old output's weight, which the element type can hold exactly.
    #[inline]
    pub fn beta(&self) -> Complex64 {
        self.beta
    }

    /// The arithmetic that is allowed. Being more exact is always right.
    #[inline]
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// `[m, n, k]`.
    #[inline]
    pub fn dimensions(&self) -> [usize; 3] {
        let rows = self.row_axis();
        [self.c.shape()[rows], self.c.shape()[rows + 1], self.a.shape()[rows + 1]]
    }
}

// For anyaccel's own crates.
#[doc(hidden)]
impl Gemm {
    #[inline]
    pub fn row_axis(&self) -> usize {
        self.c.shape().len() - 2
    }

    #[inline]
    pub fn reads_output(&self) -> bool {
        self.beta != Complex64::ZERO
    }

    #[inline]
    pub fn flops(&self) -> f64 {
        let per_term = if self.c.dtype().is_complex() { 8.0 } else { 2.0 };
        per_term * self.c.layout().len() as f64 * self.dimensions()[2] as f64
    }

    /// The loops over the batch, for `c`, `a` and `b`.
    #[inline]
    pub fn batch(&self) -> Loops<3> {
        Loops::over([self.c.layout(), self.a.layout(), self.b.layout()], 0..self.row_axis())
    }

    /// The same work written as `cᵀ = bᵀ · aᵀ`.
    pub fn transposed(&self) -> Self {
        let [b, a, c] = [&self.a, &self.b, &self.c].map(Operand::transposed);
        Self { a, b, c, conjugate: [self.conjugate[1], self.conjugate[0]], ..*self }
    }

    /// The work for a non-empty range of one of the output's axes.
    pub fn part(&self, axis: usize, range: Range<usize>) -> Self {
        let rows = self.row_axis();
        Self {
            a: if axis == rows + 1 { self.a } else { self.a.narrow(axis, range.clone()) },
            b: if axis == rows { self.b } else { self.b.narrow(axis, range.clone()) },
            c: self.c.narrow(axis, range),
            ..*self
        }
    }

    /// The work for a non-empty range of the sum. Later ranges add to the first one's result.
    pub fn terms(&self, range: Range<usize>) -> Self {
        let rows = self.row_axis();
        Self {
            beta: if range.start == 0 { self.beta } else { 1.0.into() },
            a: self.a.narrow(rows + 1, range.clone()),
            b: self.b.narrow(rows, range),
            ..*self
        }
    }
}

/// The shape of `a · b`, by the rules of NumPy's `matmul`.
#[inline]
pub fn product_shape(a: &[usize], b: &[usize]) -> Result<Dims<usize>> {
    let refuse = |why: &str| error!(InvalidShape, "cannot multiply shapes {a:?} and {b:?}: {why}");
    if a.is_empty() || b.is_empty() {
        return Err(refuse("a factor needs at least one axis"));
    }
    let (a_batch, a_matrix) = a.split_at(a.len().saturating_sub(2));
    let (b_batch, b_matrix) = b.split_at(b.len().saturating_sub(2));
    let (a_inner, b_inner) = (a[a.len() - 1], b_matrix[0]);
    if a_inner != b_inner {
        return Err(refuse(&format!("the inner lengths {a_inner} and {b_inner} differ")));
    }
    let mut shape = Dims::new();
    for from_end in (0..a_batch.len().max(b_batch.len())).rev() {
        match [a_batch, b_batch].map(|batch| batch.iter().rev().nth(from_end).map_or(1, |&len| len))
        {
            [len, 1] | [1, len] => shape.push(len),
            [len, other] if len == other => shape.push(len),
            _ => return Err(refuse("the batch axes do not broadcast")),
        }
    }
    if let [rows, _] = *a_matrix {
        shape.push(rows);
    }
    if let [_, columns] = *b_matrix {
        shape.push(columns);
    }
    Ok(shape)
}

/// Describes `output = product`.
#[inline]
pub fn gemm(product: &Product<'_>, output: &Operand, precision: Precision) -> Result<Op> {
    let Product { alpha, a: (a, a_form), b: (b, b_form), beta } = *product;
    let dtype = output.dtype();
    if a.dtype() != dtype || b.dtype() != dtype {
        bail!(InvalidArgument, "cannot multiply {} and {} into {dtype}", a.dtype(), b.dtype());
    }
    let mut layouts = [*output.layout(), a_form.layout_of(a), b_form.layout_of(b)];
    check_output(output, &product_shape(&layouts[1].shape, &layouts[2].shape)?)?;

    if output.layout().is_empty() {
        return Ok(Op::Nothing);
    }
    // As in Netlib's BLAS, the factors are not read then, even if they hold NaN.
    if a.layout().is_empty() || alpha == Complex64::ZERO {
        return Ok(weigh(output, beta));
    }
    if layouts.iter().any(|layout| layout.rank() != 2) {
        layouts = as_batch_of_matrices(layouts);
    }
    Ok(Op::Gemm(Gemm {
        c: output.with_layout(layouts[0]),
        a: a.with_layout(layouts[1]),
        b: b.with_layout(layouts[2]),
        conjugate: [a_form.conjugates(dtype), b_form.conjugates(dtype)],
        alpha,
        beta,
        precision,
    }))
}

/// Turns vectors into matrices, broadcasts the batch, and merges what axes can be merged.
fn as_batch_of_matrices([mut c, mut a, mut b]: [Layout; 3]) -> [Layout; 3] {
    fn take_last(layout: &mut Layout, present: bool) -> (usize, isize) {
        let last = layout.axes().next_back().filter(|_| present);
        *layout = layout.select(0..layout.rank() - usize::from(present));
        last.unwrap_or((1, 1))
    }
    let (has_rows, has_columns) = (a.rank() > 1, b.rank() > 1);
    let (c_columns, mut c_rows) = (take_last(&mut c, has_columns), take_last(&mut c, has_rows));
    let (a_inner, mut a_rows) = (take_last(&mut a, true), take_last(&mut a, has_rows));
    let (b_columns, b_inner) = (take_last(&mut b, has_columns), take_last(&mut b, true));
    let mut batch = Loops::new([&c, &a.stretched(&c.shape), &b.stretched(&c.shape)]);

    // Many matrices times one matrix is one tall product, if their rows are evenly spaced.
    let mut outer = batch;
    if let (count @ 2.., [c_step, a_step, 0]) = outer.take_innermost() {
        let rows = c_rows.0;
        let continues = |step: isize, stride: isize| step == stride.wrapping_mul(rows as isize);
        if rows == 1 {
            (batch, c_rows, a_rows) = (outer, (count, c_step), (count, a_step));
        } else if continues(c_step, c_rows.1) && continues(a_step, a_rows.1) {
            (batch, c_rows.0, a_rows.0) = (outer, count * rows, count * rows);
        }
    }
    let matrices = [[c_rows, c_columns], [a_rows, a_inner], [b_inner, b_columns]];
    std::array::from_fn(|operand| {
        let mut layout = batch.layout(operand);
        matrices[operand].iter().for_each(|&(len, stride)| layout.push(len, stride));
        layout
    })
}
