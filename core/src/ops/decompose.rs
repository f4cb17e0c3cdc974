//! Factorisations of dense matrices.

use super::{Family, Operation, Usage, Usages};
use crate::{Backend, DType, Operand, Queued, Result, StreamId, bail};

/// What becomes of an `m × n` matrix, and which further [results](Decompose::results) there are.
/// A backend may choose any signs and phases, because the runtime normalises them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decomposition {
    /// A square matrix becomes `L`, without its unit diagonal, and `U`. The result lists as `i32`,
    /// from 1, the row that each was exchanged with in turn, for its greater `|re| + |im|`. A column
    /// with no pivot is left as it is.
    Lu,
    /// The lower triangle becomes `L`. The status is the order of the first leading block that is
    /// not positive definite.
    Cholesky,
    /// The upper triangle becomes `R`. The result is `Q`, with `min(m, n)` or `m` columns.
    Qr,
    /// The result is the real eigenvalues, ascending, of the lower triangle's Hermitian matrix.
    Eigenvalues,
    /// As `Eigenvalues`, and the matrix's columns become the eigenvectors.
    Eigenvectors,
    /// For `m >= n`, the result is the real singular values, descending. If there are further
    /// results, they are `U`, with `n` or `m` columns, and `Vᴴ`.
    Svd,
}

/// Factorises a finite matrix in place. Every operand is packed, matrices by columns, and what
/// the [`Decomposition`] does not mention of the matrix may be left with any value.
#[derive(Clone, Debug)]
pub struct Decompose {
    kind: Decomposition,
    operands: Vec<Operand>,
    prefers_safety: bool,
}

impl Decompose {
    /// Which factorisation it is.
    pub fn kind(&self) -> Decomposition {
        self.kind
    }

    /// Whether the usual method has failed on this matrix, so that a backend should use another, such as
    /// QR iteration or Jacobi's method. One that has no other may refuse.
    pub fn prefers_safety(&self) -> bool {
        self.prefers_safety
    }

    /// One `i32` that is zero beforehand, and is made positive if the method fails on this matrix.
    pub fn status(&self) -> &Operand {
        &self.operands[0]
    }

    /// The input, which is overwritten.
    pub fn matrix(&self) -> &Operand {
        &self.operands[1]
    }

    /// The further outputs.
    pub fn results(&self) -> &[Operand] {
        &self.operands[2..]
    }
}

impl Operation for Decompose {
    fn family(&self) -> Option<Family> {
        Some(Family::Decomposition)
    }

    fn usages(&self) -> Usages<'_> {
        let updated = [self.status(), self.matrix()].map(|operand| (operand, Usage::Update));
        let results = self.results().iter().map(|result| (result, Usage::Overwrite));
        updated.into_iter().chain(results).collect()
    }

    fn relocated(&self, copies: &[Operand]) -> Box<dyn Operation> {
        Box::new(Self { operands: copies.to_vec(), ..*self })
    }

    unsafe fn run(&self, backend: &dyn Backend, stream: StreamId) -> Result<Queued> {
        // SAFETY: the caller keeps the stream and the operands live, and has ordered conflicting accesses.
        unsafe { backend.routines().decompose(stream, self) }
    }
}

/// Describes a factorisation, whose operands are the status, the matrix and the results.
pub fn decompose(
    kind: Decomposition,
    operands: Vec<Operand>,
    prefers_safety: bool,
) -> Result<Decompose> {
    let is_packed = |operand: &Operand| operand.transposed().layout().is_contiguous();
    let found: Vec<_> = operands.iter().map(|operand| (operand.dtype(), operand.shape())).collect();
    let fits = match found[..] {
        [(DType::I32, []), (dtype, &[m @ (1..), n @ (1..)]), ref results @ ..] => {
            let is_basis = |&(of, shape): &(DType, &[usize])| {
                of == dtype && (shape == [m, m] || shape == [m, m.min(n)])
            };
            let is_spectrum = |&(of, shape): &(DType, &[usize])| of == dtype.real() && shape == [n];
            match (kind, results) {
                (Decomposition::Lu, &[(DType::I32, swaps)]) => m >= n && swaps == [n],
                (Decomposition::Cholesky, []) => m == n,
                (Decomposition::Qr, [q]) => is_basis(q),
                (Decomposition::Eigenvalues | Decomposition::Eigenvectors, [values]) => {
                    m == n && is_spectrum(values)
                }
                (Decomposition::Svd, [values]) => m >= n && is_spectrum(values),
                (Decomposition::Svd, [values, u, vh]) => {
                    m >= n && is_spectrum(values) && is_basis(u) && *vh == (dtype, &[n, n][..])
                }
                _ => false,
            }
        }
        _ => false,
    };
    if !fits || !operands.iter().all(is_packed) {
        bail!(InvalidShape, "{kind:?} does not take the operands {found:?}");
    }
    Ok(Decompose { kind, operands, prefers_safety })
}
