//! The Rust libraries that our own CPU loops stand in for, on one thread.

use crate::Outcome;
use anyaccel::ndarray::Array2;
use anyaccel::num_complex::{Complex, Complex32, Complex64};
use faer::{Accum, MatMut, MatRef, Par};
use realfft::{RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftNum, FftPlanner};
use std::sync::Arc;

/// `c = a · b`, for row-major arrays, of which `a` may be column-major.
pub type Product<T> = fn(&Array2<T>, &Array2<T>, &mut Array2<T>);

pub trait Multiplied: anyaccel::Float {
    const FAER: Product<Self>;
    /// It serves only real numbers here.
    const MATRIXMULTIPLY: Option<Product<Self>> = None;
}

macro_rules! multiplied {
    ($($type:ty $(: $gemm:ident)?),*) => {$(
        impl Multiplied for $type {
            const FAER: Product<Self> = |a, b, c| {
                let [a, b] = [a, b].map(|x| match x.as_slice() {
                    Some(rows) => MatRef::from_row_major_slice(rows, x.nrows(), x.ncols()),
                    None => MatRef::from_column_major_slice(x.as_slice_memory_order().unwrap(), x.nrows(), x.ncols()),
                });
                // The transposes lie by columns, as faer prefers.
                let c = MatMut::from_column_major_slice_mut(c.as_slice_mut().unwrap(), b.ncols(), a.nrows());
                faer::linalg::matmul::matmul(c, Accum::Replace, b.transpose(), a.transpose(), Self::from(1.0), Par::Seq);
            };
            $(const MATRIXMULTIPLY: Option<Product<Self>> = Some(|a, b, c| {
                let ((m, k), n) = (a.dim(), b.ncols());
                assert!(b.nrows() == k && c.dim() == (m, n));
                // SAFETY: `b` and `c` are row-major, and the shapes fit.
                unsafe {
                    matrixmultiply::$gemm(m, k, n, 1.0, a.as_ptr(), a.strides()[0], a.strides()[1], b.as_ptr(), n as isize, 1, 0.0, c.as_mut_ptr(), n as isize, 1)
                }
            });)?
        }
    )*};
}
multiplied!(f32: sgemm, f64: dgemm, Complex32, Complex64);

/// A forward transform over all axes by RustFFT and realfft. Axes before the last are transposed there
/// and back.
pub struct Transform<T> {
    /// One for each axis.
    plans: Vec<Arc<dyn Fft<T>>>,
    real: Arc<dyn RealToComplex<T>>,
    scratch: Vec<Complex<T>>,
    spare: Vec<Complex<T>>,
    /// realfft overwrites its input.
    row: Vec<T>,
}

impl<T: FftNum> Transform<T> {
    pub fn new(shape: &[usize]) -> Self {
        let plans: Vec<_> =
            shape.iter().map(|&len| FftPlanner::new().plan_fft_forward(len)).collect();
        let real = RealFftPlanner::new().plan_fft_forward(shape[shape.len() - 1]);
        let needs = plans
            .iter()
            .flat_map(|plan| [plan.get_inplace_scratch_len(), plan.get_immutable_scratch_len()]);
        let lens = [needs.fold(real.get_scratch_len(), usize::max), shape.iter().product()];
        let [scratch, spare] = lens.map(|len| vec![T::zero().into(); len]);
        Self { row: real.make_input_vec(), plans, real, scratch, spare }
    }

    pub fn complex(&mut self, input: &[Complex<T>], output: &mut [Complex<T>]) -> Outcome {
        let last = &self.plans[self.plans.len() - 1];
        last.process_immutable_with_scratch(input, output, &mut self.scratch);
        self.earlier_axes(self.row.len(), output);
        Ok(())
    }

    pub fn real(&mut self, input: &[T], output: &mut [Complex<T>]) -> Outcome {
        let (len, bins) = (self.real.len(), self.real.complex_len());
        for (input, output) in input.chunks(len).zip(output.chunks_mut(bins)) {
            self.row.copy_from_slice(input);
            self.real.process_with_scratch(&mut self.row, output, &mut self.scratch)?;
        }
        self.earlier_axes(bins, output);
        Ok(())
    }

    fn earlier_axes(&mut self, mut inner: usize, data: &mut [Complex<T>]) {
        for plan in self.plans.iter().rev().skip(1) {
            for block in data.chunks_mut(plan.len() * inner) {
                let spare = &mut self.spare[..block.len()];
                transpose::transpose(block, spare, inner, plan.len());
                plan.process_with_scratch(spare, &mut self.scratch);
                transpose::transpose(spare, block, plan.len(), inner);
            }
            inner *= plan.len();
        }
    }
}
