//! Roots of unity, for twiddle tables.

use num_complex::{Complex, Complex64};
use rustfft::FftNum;

/// The powers of one root. Each is the product of two exact ones, which is far quicker than a sine.
pub(super) struct Roots {
    order: usize,
    shift: u32,
    coarse: Vec<Complex64>,
    /// Less one, so that the product adds next to no error.
    fine: Vec<Complex64>,
}

impl Roots {
    pub(super) fn new(order: usize, is_inverse: bool) -> Self {
        let sign = if is_inverse { 1.0 } else { -1.0 };
        let exact = |power: usize| {
            // Whole quarters are taken out first, so that the axes are hit exactly.
            let quarters = (4 * power + order / 2) / order;
            let rest = (4 * power) as f64 - (quarters * order) as f64;
            let angle = sign * std::f64::consts::FRAC_PI_2 * rest / order as f64;
            Complex64::cis(angle) * Complex64::new(0.0, sign).powu(quarters as u32)
        };
        let shift = if order <= 1024 { 0 } else { order.ilog2() / 2 };
        let less_one = |power: usize| {
            let angle = sign * std::f64::consts::TAU * power as f64 / order as f64;
            Complex64::new(-2.0 * (angle / 2.0).sin().powi(2), angle.sin())
        };
        let coarse = (0..order).step_by(1 << shift).map(exact).collect();
        Self { order, shift, coarse, fine: (0..1 << shift).map(less_one).collect() }
    }

    pub(super) fn get<T: FftNum>(&self, power: usize) -> Complex<T> {
        let power = power % self.order;
        let coarse = self.coarse[power >> self.shift];
        let root = coarse + coarse * self.fine[power & (self.fine.len() - 1)];
        let narrow = |part| T::from_f64(part).unwrap_or(T::zero());
        Complex::new(narrow(root.re), narrow(root.im))
    }
}
