//! How an operand stands for a symmetric, triangular, banded or packed matrix.

use crate::ops::Form;
use crate::{Operand, Result, bail};

/// The half of a square matrix that is used, with its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// The elements `[i, j]` with `i <= j`.
    Upper,
    /// The elements `[i, j]` with `i >= j`.
    Lower,
}

impl Triangle {
    /// The other half, which is where transposing puts this one.
    #[must_use]
    #[inline]
    pub fn opposite(self) -> Self {
        if self == Self::Upper { Self::Lower } else { Self::Upper }
    }
}

/// What is on the diagonal of a triangular matrix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Diagonal {
    /// The elements that are stored there.
    #[default]
    Stored,
    /// Ones. The stored elements are not used.
    Unit,
}

/// On which side of the other factor a symmetric or triangular matrix stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// `a · b`
    Left,
    /// `b · a`
    Right,
}

/// What the stored elements say about the rest of a matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Structure {
    /// Those outside its band are zero.
    General,
    /// The other triangle is the transpose.
    Symmetric(Triangle),
    /// The other triangle is the adjoint, and the diagonal's imaginary parts are zero.
    Hermitian(Triangle),
    /// The other triangle is zero.
    Triangular(Triangle, Diagonal),
}

/// Where element `[i, j]` of a matrix lies in its operand.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Storage {
    /// At `[i, j]`.
    Full,
    /// At `[i, below + j - i]`.
    Band {
        /// The number of diagonals below the main one.
        below: usize,
        /// The number above it.
        above: usize,
    },
    /// In a vector of the triangle's rows, one after another.
    Packed,
}

/// The matrix that a routine uses: the stored one, perhaps transposed or conjugated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matrix {
    pub(super) structure: Structure,
    pub(super) storage: Storage,
    pub(super) transposed: bool,
    pub(super) conjugated: bool,
}

impl Matrix {
    /// The stored matrix's structure. It is never Hermitian for a real type.
    #[inline]
    pub fn structure(&self) -> Structure {
        self.structure
    }

    /// The stored matrix's place in the operand.
    #[inline]
    pub fn storage(&self) -> Storage {
        self.storage
    }

    /// Whether the routine uses its transpose. Never for [`Storage::Full`], where strides say that.
    #[inline]
    pub fn is_transposed(&self) -> bool {
        self.transposed
    }

    /// Whether the routine uses its conjugate. Never for a real type.
    #[inline]
    pub fn is_conjugated(&self) -> bool {
        self.conjugated
    }
}

// For anyaccel's own crates.
#[doc(hidden)]
impl Matrix {
    #[inline]
    pub fn new(structure: Structure, storage: Storage) -> Self {
        Self { structure, storage, transposed: false, conjugated: false }
    }

    /// One triangle of a band with so many diagonals beside the main one.
    #[inline]
    pub fn half_band(structure: Structure, diagonals: usize) -> Self {
        let full = Self::new(structure, Storage::Full);
        let [below, above] = if full.is_lower() { [diagonals, 0] } else { [0, diagonals] };
        Self::new(structure, Storage::Band { below, above })
    }

    #[inline]
    pub fn in_form(mut self, form: Form) -> Self {
        self.transposed ^= matches!(form, Form::Transposed | Form::Adjoint);
        self.conjugated ^= matches!(form, Form::Conjugated | Form::Adjoint);
        self
    }

    /// The same matrix, for an operand that holds its columns where this one holds its rows.
    #[inline]
    pub fn stored_by_columns(self) -> Self {
        let structure = match self.structure {
            Structure::General => Structure::General,
            Structure::Symmetric(half) => Structure::Symmetric(half.opposite()),
            Structure::Hermitian(half) => Structure::Hermitian(half.opposite()),
            Structure::Triangular(half, unit) => Structure::Triangular(half.opposite(), unit),
        };
        let storage = match self.storage {
            Storage::Band { below, above } => Storage::Band { below: above, above: below },
            other => other,
        };
        Self { structure, storage, transposed: !self.transposed, ..self }
    }

    #[inline]
    pub fn triangle(&self) -> Option<Triangle> {
        match self.structure {
            Structure::General => None,
            Structure::Symmetric(half)
            | Structure::Hermitian(half)
            | Structure::Triangular(half, _) => Some(half),
        }
    }

    #[inline]
    pub fn is_lower(&self) -> bool {
        self.triangle() == Some(Triangle::Lower)
    }

    #[inline]
    pub fn is_hermitian(&self) -> bool {
        matches!(self.structure, Structure::Hermitian(_))
    }

    #[inline]
    pub fn has_unit_diagonal(&self) -> bool {
        matches!(self.structure, Structure::Triangular(_, Diagonal::Unit))
    }

    /// The same matrix, with a full operand turned so that its rows are the denser way.
    #[inline]
    pub fn along_rows(self, operand: &Operand) -> (Self, Operand) {
        match (self.storage, operand.strides()) {
            (Storage::Full, [down, across]) if down.unsigned_abs() < across.unsigned_abs() => {
                (self.stored_by_columns(), operand.transposed())
            }
            _ => (self, *operand),
        }
    }

    /// Checks that the operand holds a matrix that is used as `[rows, columns]`, and brings both to
    /// the form that backends are promised.
    #[inline]
    pub(super) fn resolve(
        mut self,
        operand: &Operand,
        used: [usize; 2],
    ) -> Result<(Self, Operand)> {
        let [rows, columns] = if self.transposed { [used[1], used[0]] } else { used };
        if self.triangle().is_some() && rows != columns {
            bail!(InvalidShape, "a square matrix cannot take {} rows to {}", used[1], used[0]);
        }
        let expected: &[usize] = match self.storage {
            Storage::Full => &[rows, columns],
            Storage::Band { below, above } => {
                &[rows, below.saturating_add(above).saturating_add(1)]
            }
            Storage::Packed => &[rows.saturating_mul(rows + 1) / 2],
        };
        if operand.shape() != expected {
            let shape = operand.shape();
            bail!(
                InvalidShape,
                "the other operands need a matrix of shape {expected:?}, not {shape:?}"
            );
        }
        if !operand.dtype().is_complex() {
            self.conjugated = false;
            if let Structure::Hermitian(half) = self.structure {
                self.structure = Structure::Symmetric(half);
            }
        }
        Ok(match self.storage {
            Storage::Full if self.transposed => (self.stored_by_columns(), operand.transposed()),
            _ => (self, *operand),
        })
    }
}
