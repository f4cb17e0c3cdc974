//! Checks BLAS calls, and handles the cases in which Netlib's routines return early.

use super::{Blas, Matrix, Routine, Side, Storage, Terms};
use crate::ops::{Form, Op, Precision, Product, check_output, fill, fill_zero, gemm, weigh};
use crate::{DType, Operand, Result, bail};
use num_complex::Complex64;

/// The length that the operands share.
#[inline]
pub fn vector_length(vectors: &[&Operand]) -> Result<usize> {
    match *vectors[0].shape() {
        [len] if vectors.iter().all(|vector| vector.shape() == [len]) => Ok(len),
        _ => {
            let shapes: Vec<_> = vectors.iter().map(|x| format!("{:?}", x.shape())).collect();
            let wanted = if shapes.len() == 1 { "a vector" } else { "vectors of one length" };
            bail!(InvalidShape, "expected {wanted}, not {}", shapes.join(" and "))
        }
    }
}

/// Describes [`Routine::Swap`] or [`Routine::Rotate`].
#[inline]
pub fn mix(routine: Routine, x: &Operand, y: &Operand) -> Result<Op> {
    let len = vector_length(&[x, y])?;
    check_output(x, &[len]).and(check_output(y, &[len]))?;
    Ok(if len == 0 { Op::Nothing } else { Op::Blas(Blas::new(routine, [x, y])) })
}

/// The plane rotation with this cosine and sine.
#[inline]
pub fn rotation(c: f64, s: Complex64) -> Routine {
    Routine::Rotate([c.into(), s, -s.conj(), c.into()])
}

/// Describes `y += alpha · x`.
#[inline]
pub fn axpy(alpha: Complex64, x: &Operand, y: &Operand) -> Result<Op> {
    check_output(y, &[vector_length(&[x, y])?])?;
    Ok(if y.layout().is_empty() || alpha == Complex64::ZERO {
        Op::Nothing
    } else {
        Op::Blas(Blas { alpha, ..Blas::new(Routine::Axpy, [y, x]) })
    })
}

/// Describes a routine that reduces one or two vectors to a scalar. `start` is the `alpha` of
/// [`Routine::WideDot`].
#[inline]
pub fn reduce(routine: Routine, start: f32, vectors: &[&Operand], result: &Operand) -> Result<Op> {
    let len = vector_length(vectors)?;
    check_output(result, &[])?;
    let routine = match routine {
        Routine::Iamax if len == 0 => {
            bail!(InvalidShape, "an empty vector has no greatest element")
        }
        Routine::WideDot if len == 0 && result.dtype() == DType::F32 => {
            return Ok(fill(result, start));
        }
        _ if len == 0 => return Ok(fill_zero(result)),
        Routine::ConjugateDot if !result.dtype().is_complex() => Routine::Dot,
        other => other,
    };
    let operands = [result, vectors[0], vectors[vectors.len() - 1]];
    let (count, alpha) = (1 + vectors.len() as u8, f64::from(start).into());
    Ok(Op::Blas(Blas { count, alpha, ..Blas::new(routine, operands) }))
}

/// Checks that an operand has the number of axes that a routine takes there.
#[inline]
pub fn check_rank(name: &str, operand: &Operand, rank: usize) -> Result<()> {
    if operand.shape().len() != rank {
        let kind = if rank == 1 { "vector" } else { "matrix" };
        bail!(InvalidShape, "{name} must be a {kind}, not of shape {:?}", operand.shape());
    }
    Ok(())
}

/// Describes `y = alpha · a · x + beta · y` for a general, full matrix.
#[inline]
pub fn gemv(
    alpha: Complex64,
    a: (&Operand, Form),
    x: &Operand,
    beta: Complex64,
    y: &Operand,
) -> Result<Op> {
    check_rank("a", a.0, 2).and(check_rank("x", x, 1)).and(check_rank("y", y, 1))?;
    let product = Product { alpha, a, b: (&x.as_matrix(), Form::Plain), beta };
    let op = gemm(&product, &y.as_matrix(), Precision::Strict)?;
    Ok(if x.layout().is_empty() { Op::Nothing } else { op })
}

/// Describes `a += alpha · x · y`, where the form makes a row of `y`.
#[inline]
pub fn ger(alpha: Complex64, x: &Operand, y: (&Operand, Form), a: &Operand) -> Result<Op> {
    check_rank("x", x, 1).and(check_rank("y", y.0, 1))?;
    let (column, row) = (x.as_matrix(), y.0.as_matrix());
    let product =
        Product { alpha, a: (&column, Form::Plain), b: (&row, y.1), beta: Complex64::ONE };
    gemm(&product, a, Precision::Strict)
}

/// Transposes a problem whose special matrix stands on the right.
#[inline]
fn from_the_left<const N: usize>(
    side: Side,
    matrix: Matrix,
    others: [&Operand; N],
) -> (Matrix, [Operand; N]) {
    match side {
        Side::Left => (matrix, others.map(|operand| *operand)),
        Side::Right => (matrix.in_form(Form::Transposed), others.map(Operand::transposed)),
    }
}

/// Describes [`Routine::Multiply`]. `b` and `c` have one rank, which is 1 or 2.
#[inline]
pub fn multiply(
    side: Side,
    alpha: Complex64,
    (a, matrix): (&Operand, Matrix),
    b: &Operand,
    beta: Complex64,
    c: &Operand,
) -> Result<Op> {
    let is_vector = b.shape().len() == 1;
    check_output(c, if is_vector { c.shape() } else { b.shape() })?;
    let (matrix, [b, c]) = from_the_left(side, matrix, [b, c]);
    let (matrix, a) = matrix.resolve(a, [c.shape()[0], b.shape()[0]])?;
    Ok(if b.layout().is_empty() || c.layout().is_empty() {
        Op::Nothing
    } else if alpha == Complex64::ZERO {
        weigh(&c, beta)
    } else {
        Op::Blas(Blas { alpha, beta, ..Blas::new(Routine::Multiply(matrix), [&c, &a, &b]) })
    })
}

/// Describes [`Routine::Apply`] or [`Routine::Solve`]. `b` is a vector or a matrix.
#[inline]
pub fn triangular(
    routine: fn(Matrix) -> Routine,
    side: Side,
    alpha: Complex64,
    (a, matrix): (&Operand, Matrix),
    b: &Operand,
) -> Result<Op> {
    check_output(b, b.shape())?;
    let (matrix, [b]) = from_the_left(side, matrix, [b]);
    let (matrix, a) = matrix.resolve(a, [b.shape()[0]; 2])?;
    Ok(if b.layout().is_empty() || alpha == Complex64::ZERO {
        fill_zero(&b)
    } else {
        Op::Blas(Blas { alpha, ..Blas::new(routine(matrix), [&b, &a]) })
    })
}

/// Describes [`Routine::Update`]. The factors have one rank, which is 1 or 2. In their forms they are
/// `p` and `q`, except that the second of a [`Terms::Product`] is `qᵀ`.
#[inline]
pub fn update(
    terms: Terms,
    alpha: Complex64,
    factors: [(&Operand, Form); 2],
    beta: Complex64,
    (c, matrix): (&Operand, Matrix),
) -> Result<Op> {
    let [p, mut q] = factors.map(|(factor, form)| factor.with_layout(form.layout_of(factor)));
    if terms == Terms::Product {
        q = q.transposed();
    }
    if p.shape() != q.shape() {
        let [a, b] = factors.map(|(factor, _)| factor.shape());
        bail!(InvalidShape, "factors of shapes {a:?} and {b:?} do not fit each other");
    }
    check_output(c, c.shape())?;
    let (matrix, c) = matrix.resolve(c, [p.shape()[0]; 2])?;
    let adds_nothing = p.layout().is_empty() || alpha == Complex64::ZERO;
    if c.layout().is_empty() || (adds_nothing && beta == Complex64::ONE) {
        return Ok(Op::Nothing);
    }
    let terms = if adds_nothing { Terms::None } else { terms };
    let count = match terms {
        Terms::None => 1,
        Terms::Square => 2,
        Terms::Pair | Terms::Product => 3,
    };
    let conjugate = factors.map(|(_, form)| form.conjugates(c.dtype()));
    let routine = Routine::Update(Matrix { transposed: false, ..matrix }, terms);
    let op = Blas { alpha, beta, count, conjugate, ..Blas::new(routine, [&c, &p, &q]) };
    debug_assert!(matrix.storage == Storage::Packed || !matrix.transposed);
    Ok(Op::Blas(if matrix.transposed { op.with_transposed_terms() } else { op }))
}
