//! Similarities that are exact and make a general matrix's eigenvalues easier to find.

use faer::MatMut;
use num_complex::Complex64;

/// A matrix as `p · d · b · d⁻¹ · pᵀ`.
pub(super) struct Balance {
    /// The matrix's index behind each of `b`'s.
    pub order: Vec<usize>,
    /// The diagonal of `d`: powers of two.
    pub scales: Vec<f64>,
    /// Outside this range, `b` is triangular.
    coupled: std::ops::Range<usize>,
}

impl Balance {
    /// Moves to the ends each index whose row or column has nothing else among those left. Their eigenvalues are then exact.
    #[inline]
    pub(super) fn permuting(len: usize, is_zero: impl Fn(usize, usize) -> bool) -> Self {
        let links = |own: usize, other: usize| usize::from(own != other && !is_zero(own, other));
        let count = |own| {
            (0..len).fold([0, 0], |[row, column], other| {
                [row + links(own, other), column + links(other, own)]
            })
        };
        let mut counts = Vec::from_iter((0..len).map(count));
        let (mut first, mut left, mut last) = (Vec::new(), Vec::from_iter(0..len), Vec::new());
        while let Some(place) = left.iter().position(|&own| counts[own].contains(&0)) {
            let own = left.remove(place);
            if counts[own][1] == 0 { &mut first } else { &mut last }.push(own);
            for &other in &left {
                counts[other] =
                    [counts[other][0] - links(other, own), counts[other][1] - links(own, other)];
            }
        }
        let coupled = first.len()..first.len() + left.len();
        first.extend(left.into_iter().chain(last.into_iter().rev()));
        Self { order: first, scales: vec![1.0; len], coupled }
    }

    /// Brings each row of the permuted matrix to about the length of its column, as Osborne does.
    #[inline]
    pub(super) fn scale(&mut self, mut b: MatMut<'_, Complex64>) {
        // Past this, the scales or what they multiply might overflow.
        let limit = 2f64.powi(400);
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for own in self.coupled.clone() {
                let (column, row) =
                    self.coupled.clone().fold((0.0, 0.0), |(column, row), other| {
                        (column + b[(other, own)].norm_sqr(), row + b[(own, other)].norm_sqr())
                    });
                let factor = (((row / column).log2() / 4.0).round()).exp2();
                let is_better =
                    column * factor * factor + row / factor / factor < 0.9 * (column + row);
                if is_better && (limit.recip()..limit).contains(&(self.scales[own] * factor)) {
                    for other in 0..b.nrows() {
                        b[(other, own)] *= factor;
                        b[(own, other)] /= factor;
                    }
                    (self.scales[own], has_changed) = (self.scales[own] * factor, true);
                }
            }
        }
    }
}
