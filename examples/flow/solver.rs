//! Incompressible flow on a square of side 2π with periodic edges, as its vorticity ω:
//!
//! ∂ω/∂t + u·∇ω = ν∇²ω, where u = (∂ψ/∂y, −∂ψ/∂x) and ∇²ψ = −ω.
//!
//! Derivatives are taken on the spectrum and the product on the grid. Viscosity is integrated
//! exactly, and the rest by the classical Runge–Kutta method. A step makes no tensor.

use anyaccel::ndarray::s;
use anyaccel::num_complex::Complex32;
use anyaccel::{Device, FftOptions, Result, Tensor, TensorRef, formula, kernel};

/// The wave numbers along y and x of a bin of the real transform.
#[kernel(helper)]
fn waves([row, column]: [usize; 2], side: usize) -> (f32, f32) {
    (if row <= side / 2 { row as f32 } else { row as f32 - side as f32 }, column as f32)
}

/// Keeps the waves of about eight periods.
#[kernel]
fn band_pass(#[index] bin: [usize; 2], value: &mut Complex32, side: usize) {
    let (ky, kx) = waves(bin, side);
    *value *= (-(kx.hypot(ky) - 8.0).powi(2) / 8.0).exp();
}

/// A random vorticity, whose root mean square is 5.
pub fn eddies(device: &Device, side: usize) -> Result<Tensor<f32>> {
    let plane = FftOptions::new().axes([-2, -1]);
    let mut spectrum = device.normal::<f32>([side, side], 2024)?.rfft_with(&plane)?;
    band_pass::launch(&mut spectrum, side)?;
    let field = spectrum.irfft_with(side, &plane)?;
    formula!(field * (5 / field.square().mean().sqrt()))
}

/// The spectra of u, v, ∂ω/∂x and ∂ω/∂y, along the first axis.
#[kernel]
fn derivatives(
    #[index] [field, row, column]: [usize; 3],
    vorticity: &Complex32,
    side: usize,
) -> Complex32 {
    let (ky, kx) = waves([row, column], side);
    let squared = (kx * kx + ky * ky).max(1.0);
    Complex32::I * vorticity * [ky / squared, -kx / squared, kx, ky][field]
}

#[kernel]
fn advection(u: &f32, v: &f32, along_x: &f32, along_y: &f32) -> f32 {
    -(u * along_x + v * along_y)
}

/// Takes in one of the four slopes, and sets the point for the next.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn runge_kutta(
    #[index] bin: [usize; 2],
    vorticity: &mut Complex32,
    sum: &mut Complex32,
    trial: &mut Complex32,
    slope: &Complex32,
    #[constant] stage: u32,
    side: usize,
    [dt, viscosity]: [f32; 2],
) {
    let (ky, kx) = waves(bin, side);
    // Products alias into the top third of the bins, so those are dropped.
    let change = if 3.0 * kx.max(ky.abs()) < side as f32 { slope * dt } else { Complex32::ZERO };
    let decay = (-viscosity * (kx * kx + ky * ky) * dt / 2.0).exp();
    let start = *vorticity;
    (*sum, *trial) = match stage {
        0 => ((start + change / 6.0) * decay, (start + change / 2.0) * decay),
        1 => (*sum + change / 3.0, start * decay + change / 2.0),
        2 => ((*sum + change / 3.0) * decay, (start * decay + change) * decay),
        _ => {
            *vorticity = *sum + change / 6.0;
            (*vorticity, *vorticity)
        }
    };
}

#[kernel]
fn energy(u: &f32, v: &f32) -> f32 {
    (u * u + v * v) / 2.0
}

pub struct Flow {
    side: usize,
    viscosity: f32,
    plane: FftOptions,
    vorticity: Tensor<Complex32>,
    sum: Tensor<Complex32>,
    trial: Tensor<Complex32>,
    slope: Tensor<Complex32>,
    spectra: Tensor<Complex32>,
    fields: Tensor<f32>,
    product: Tensor<f32>,
}

impl Flow {
    pub fn new(vorticity: &TensorRef<f32>, viscosity: f32) -> Result<Self> {
        let (device, side, plane) =
            (vorticity.device(), vorticity.shape()[0], FftOptions::new().axes([-2, -1]));
        let spectrum = vorticity.rfft_with(&plane)?;
        Ok(Self {
            sum: spectrum.try_clone()?,
            trial: spectrum.try_clone()?,
            slope: spectrum.try_clone()?,
            spectra: device.zeros([4, side, side / 2 + 1])?,
            fields: device.zeros([4, side, side])?,
            product: vorticity.try_clone()?,
            vorticity: spectrum,
            side,
            viscosity,
            plane,
        })
    }

    pub fn step(&mut self, dt: f32) -> Result<()> {
        for stage in 0..4 {
            self.find_fields()?;
            let field = |number: usize| self.fields.slice(s![number, .., ..]);
            advection::with(field(0)?, field(1)?, field(2)?, field(3)?)
                .collect_into(&mut self.product)?;
            self.product.rfft_into(&mut self.slope, &self.plane)?;
            let Self { vorticity, sum, trial, slope, .. } = self;
            runge_kutta::launch(
                vorticity,
                sum,
                trial,
                &*slope,
                stage,
                self.side,
                [dt, self.viscosity],
            )?;
        }
        Ok(())
    }

    fn find_fields(&mut self) -> Result<()> {
        derivatives::with(&self.trial, self.side).collect_into(&mut self.spectra)?;
        self.spectra.irfft_into(&mut self.fields, &self.plane)
    }

    /// The mean kinetic energy.
    pub fn energy(&mut self) -> Result<f32> {
        self.find_fields()?;
        energy::with(self.fields.slice(s![0, .., ..])?, self.fields.slice(s![1, .., ..])?)
            .mean()?
            .item()
    }

    pub fn vorticity(&self) -> Result<Tensor<f32>> {
        self.vorticity.irfft_with(self.side, &self.plane)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyaccel::ndarray::Array2;

    fn field(value: impl Fn(f32, f32) -> f32) -> Tensor<f32> {
        let place = |index: usize| index as f32 * std::f32::consts::TAU / 32.0;
        Device::auto()
            .unwrap()
            .upload(&Array2::from_shape_fn((32, 32), |(i, j)| value(place(j), place(i))))
            .unwrap()
    }

    fn distance(flow: &Flow, expected: &Tensor<f32>) -> f32 {
        formula!((flow.vorticity() - expected).abs().max()).unwrap().item().unwrap()
    }

    #[test]
    fn a_taylor_green_vortex_only_decays() {
        let mut flow = Flow::new(&field(|x, y| (2.0 * x).sin() * y.sin()), 0.1).unwrap();
        (0..20).for_each(|_| flow.step(0.05).unwrap());
        assert!(distance(&flow, &field(|x, y| (2.0 * x).sin() * y.sin() * (-0.5f32).exp())) < 1e-5);
    }

    #[test]
    fn two_waves_advect_each_other_and_keep_their_energy() {
        let start = |x: f32, y: f32| x.cos() + (2.0 * y).cos();
        let mut flow = Flow::new(&field(start), 0.0).unwrap();
        flow.step(1e-3).unwrap();
        // u = −sin(2y)/2 and v = sin x.
        assert!(
            distance(&flow, &field(|x, y| start(x, y) + 1.5e-3 * x.sin() * (2.0 * y).sin())) < 1e-5
        );
        (0..40).for_each(|_| flow.step(0.05).unwrap());
        assert!((flow.energy().unwrap() - 0.3125).abs() < 1e-5);
    }
}
