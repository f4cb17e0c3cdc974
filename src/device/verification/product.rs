//! Checks a product against its definition in double precision.
//!
//! A large one is first multiplied by a random vector, which shows the rows that are furthest off.
//! Only those are computed again.

use super::Evidence;
use super::compare::{hold, signs, sum_bound};
use super::values::Values;
use crate::{DType, Precision, Result};
use anyaccel_core::ops::Gemm;
use num_complex::Complex64;

/// With up to this many terms in all, every element is computed.
const MAX_TERMS: f64 = 4e6;
const SUSPECTS: usize = 4;
/// The rounding of both factors to TF32.
const FAST_EPSILON: f64 = 1.0 / 256.0;

/// One matrix of a batch.
struct Matrix<'a> {
    values: &'a Values,
    start: isize,
    strides: [isize; 2],
    conjugate: bool,
}

impl Matrix<'_> {
    fn at(&self, row: usize, column: usize) -> Complex64 {
        let x = self
            .values
            .get(self.start + row as isize * self.strides[0] + column as isize * self.strides[1]);
        if self.conjugate { x.conj() } else { x }
    }

    /// Each row's product with a vector, and the sum of its own squares.
    fn times(&self, rows: usize, vector: &[Complex64]) -> Vec<(Complex64, f64)> {
        let row = |i| {
            let terms = vector.iter().enumerate().map(|(j, y)| (self.at(i, j), y));
            terms.fold((Complex64::ZERO, 0.0), |(sum, squares), (x, y)| {
                (sum + x * y, squares + x.norm_sqr())
            })
        };
        (0..rows).map(row).collect()
    }
}

/// `op` is on the evidence from before.
pub(super) fn check(op: &Gemm, evidence: &Evidence<'_>) -> Result<()> {
    let ([m, n, k], rows, dtype) = (op.dimensions(), op.row_axis(), op.c().dtype());
    let (actual, [old, a, b]) =
        (&evidence.after[0], [0, 1, 2].map(|index| &evidence.before[index]));
    let is_fast = op.precision() == Precision::Fast && dtype.real() == DType::F32;
    for batch in 0..actual.len() / (m * n) {
        let mut index = actual.index(batch * m * n);
        let [actual, old, a, b] =
            [(actual, false), (old, false), (a, op.conjugate()[0]), (b, op.conjugate()[1])].map(
                |(values, conjugate)| {
                    let strides = values.operand().strides();
                    let start = index[..rows]
                        .iter()
                        .zip(strides)
                        .map(|(&i, stride)| i as isize * stride)
                        .sum();
                    Matrix { values, start, strides: [strides[rows], strides[rows + 1]], conjugate }
                },
            );
        let is_small = op.c().layout().len() as f64 * k as f64 <= MAX_TERMS || m <= 2 * SUSPECTS;
        for i in if is_small { (0..m).collect() } else { suspects(op, [&actual, &old, &a, &b]) } {
            let mut sums = vec![(Complex64::ZERO, 0.0); n];
            for term in 0..k {
                let x = a.at(i, term);
                for (j, (sum, size)) in sums.iter_mut().enumerate() {
                    let product = x * b.at(term, j);
                    (*sum, *size) = (*sum + product, *size + product.l1_norm());
                }
            }
            for (j, (sum, size)) in sums.into_iter().enumerate() {
                let kept =
                    if op.reads_output() { op.beta() * old.at(i, j) } else { Complex64::ZERO };
                let weighed = op.alpha().norm() * size + kept.norm();
                // The sum can overflow before it is weighed.
                let overflow =
                    if sum_bound(dtype, k, size).is_finite() { 0.0 } else { f64::INFINITY };
                let bound = sum_bound(dtype, k, weighed)
                    + overflow
                    + if is_fast { FAST_EPSILON * weighed } else { 0.0 };
                (index[rows], index[rows + 1]) = (i, j);
                hold(&index, dtype, [actual.at(i, j), op.alpha() * sum + kept], bound)?;
            }
        }
    }
    Ok(())
}

/// The rows whose products with a random vector are furthest off, for their size.
fn suspects(op: &Gemm, [actual, old, a, b]: [&Matrix<'_>; 4]) -> Vec<usize> {
    let [m, n, k] = op.dimensions();
    let probe = signs(n);
    let through_b: Vec<_> = b.times(k, &probe).into_iter().map(|row| row.0).collect();
    let (claimed, sums) = (actual.times(m, &probe), a.times(m, &through_b));
    let kept = if op.reads_output() { old.times(m, &probe) } else { vec![Default::default(); m] };
    let suspicion = |i: usize| {
        let expected = op.alpha() * sums[i].0 + op.beta() * kept[i].0;
        let size = (claimed[i].1.min(sums[i].1 * n as f64) + kept[i].1).sqrt() + f64::MIN_POSITIVE;
        // A NaN that the inputs explain is no reason for suspicion, and any other is the greatest.
        if expected.is_finite() { ((claimed[i].0 - expected).norm() / size).abs() } else { 0.0 }
    };
    let mut rows: Vec<_> = (0..m).map(|i| (suspicion(i), i)).collect();
    rows.sort_by(|x, y| y.0.total_cmp(&x.0));
    rows.into_iter().take(SUSPECTS).map(|row| row.1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::lend;
    use anyaccel_core::ops::{self, Op, Product};
    use ndarray::Array2;

    #[test]
    fn one_slightly_wrong_element_of_a_large_product_is_found() {
        let a = Array2::from_shape_fn((300, 300), |(i, j)| ((i * 31 + j * j) % 97) as f32 / 97.0);
        let mut c = a.dot(&a);
        let outcome = |c: &Array2<f32>| {
            let operands = [c, &a, &a].map(|x| lend(x).unwrap());
            let op = ops::gemm(
                &Product::plain(&operands[1], &operands[2]),
                &operands[0],
                Precision::Default,
            );
            let Ok(Op::Gemm(op)) = op else { unreachable!() };
            // SAFETY: the arrays outlive the check, which only reads them.
            let values = operands.map(|operand| unsafe { Values::lent(operand) });
            check(
                &op,
                &Evidence {
                    before: &values,
                    after: &values,
                    cpu: &anyaccel_cpu::CpuBackend::new(1),
                    exact_floats: true,
                },
            )
        };
        outcome(&c).unwrap();
        c[[123, 45]] *= 1.0005;
        assert!(outcome(&c).unwrap_err().to_string().contains("[123, 45]"));
    }
}
