//! Fourier transforms.

use super::{Op, assign, check_output};
use crate::{Axes, Dims, Operand, Result, bail};

/// Which direction of a transform over `n` points is scaled, under NumPy's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Norm {
    /// The inverse, by `1/n`.
    #[default]
    Backward,
    /// Both, by `1/√n`.
    Ortho,
    /// The forward transform, by `1/n`.
    Forward,
}

/// The axes and scaling of a transform. The default is the last axis and [`Norm::Backward`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FftOptions {
    axes: AxisChoice,
    norm: Norm,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum AxisChoice {
    #[default]
    Last,
    All,
    Listed(Vec<isize>),
}

impl FftOptions {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Transforms these axes; negative ones count from the end. A real transform halves the one
    /// that is listed last.
    #[must_use]
    pub fn axes<A>(self, axes: impl Axes<A>) -> Self {
        Self { axes: AxisChoice::Listed(axes.into_list().into_vec()), ..self }
    }

    /// Transforms every axis, as NumPy's `fftn` does.
    #[must_use]
    pub fn all_axes(self) -> Self {
        Self { axes: AxisChoice::All, ..self }
    }

    /// Chooses the scaling.
    #[must_use]
    pub fn norm(self, norm: Norm) -> Self {
        Self { norm, ..self }
    }

    /// The chosen axes of an array with a permitted number of them.
    #[doc(hidden)]
    pub fn resolve_axes(&self, shape: &[usize]) -> Result<Dims<usize>> {
        let listed = match &self.axes {
            AxisChoice::All => return Ok((0..shape.len()).collect()),
            AxisChoice::Last => &[-1][..],
            AxisChoice::Listed(listed) => listed,
        };
        crate::resolve_axes(shape, listed)
    }

    #[inline]
    fn scale(&self, kind: FftKind, points: f64) -> f64 {
        match (self.norm, kind.is_inverse()) {
            (Norm::Ortho, _) => points.sqrt().recip(),
            (Norm::Backward, true) | (Norm::Forward, false) => points.recip(),
            (Norm::Backward, false) | (Norm::Forward, true) => 1.0,
        }
    }

    /// The scale of a transform of a vector of `len` points, unless the options name other axes than its one.
    #[doc(hidden)]
    #[inline]
    pub fn scale_of_vector(&self, kind: FftKind, len: usize) -> Option<f64> {
        let is_whole =
            !matches!(&self.axes, AxisChoice::Listed(axes) if !matches!(axes[..], [0 | -1]));
        is_whole.then(|| self.scale(kind, len as f64))
    }

    /// The axis that a real transform halves.
    #[doc(hidden)]
    pub fn real_axis(&self, shape: &[usize]) -> Result<usize> {
        match self.resolve_axes(shape)?.last() {
            Some(&axis) => Ok(axis),
            None => bail!(InvalidShape, "a real transform of shape {shape:?} needs an axis"),
        }
    }
}

/// The four transforms. Forward ones use `exp(-2πi·jk/n)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FftKind {
    /// Complex to complex.
    Forward,
    /// Complex to complex.
    Inverse,
    /// `n` real samples to `n/2 + 1` bins.
    RealForward,
    /// `n/2 + 1` bins to `n` real samples. The real axis is transformed last, and at that point
    /// the imaginary parts of its first bin, and of its last for even `n`, are ignored.
    RealInverse,
}

impl FftKind {
    #[doc(hidden)]
    pub fn is_real(self) -> bool {
        matches!(self, Self::RealForward | Self::RealInverse)
    }

    #[doc(hidden)]
    pub fn is_inverse(self) -> bool {
        matches!(self, Self::Inverse | Self::RealInverse)
    }
}

/// A transform over some axes, for each index of the others, times a scale.
///
/// Only a real axis can have length 1. The input is left as it is, unless it has the output's
/// address: then each input lane along the last of the axes shares memory with its output lane.
#[derive(Clone, Copy, Debug)]
pub struct Fft {
    pub(super) input: Operand,
    pub(super) output: Operand,
    pub(super) kind: FftKind,
    pub(super) axes: Dims<usize>,
    pub(super) scale: f64,
}

impl Fft {
    /// The elements to read.
    pub fn input(&self) -> &Operand {
        &self.input
    }

    /// The elements to write.
    pub fn output(&self) -> &Operand {
        &self.output
    }

    /// Which transform it is.
    pub fn kind(&self) -> FftKind {
        self.kind
    }

    /// The axes to transform, at least one. A real transform halves the last.
    pub fn axes(&self) -> &[usize] {
        &self.axes
    }

    /// What the plain sums are multiplied by.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// Whether the output replaces the input.
    pub fn is_in_place(&self) -> bool {
        self.input.address() == self.output.address()
    }

    /// The shape with the real axis, if any, at its full length.
    pub fn signal_shape(&self) -> &[usize] {
        if self.kind == FftKind::RealForward { self.input.shape() } else { self.output.shape() }
    }
}

// For anyaccel's own crates.
#[doc(hidden)]
impl Fft {
    /// What is left of a complex transform once the output has the scaled transform along one axis.
    pub fn remainder(&self, done: usize) -> Option<Self> {
        let axes: Dims<usize> = self.axes.iter().copied().filter(|&axis| axis != done).collect();
        (!axes.is_empty()).then_some(Self { input: self.output, axes, scale: 1.0, ..*self })
    }

    pub fn last_axis(&self) -> usize {
        self.axes[self.axes.len() - 1]
    }

    pub fn flops(&self) -> f64 {
        let shape = self.signal_shape();
        let points: f64 = self.axes.iter().map(|&axis| shape[axis] as f64).product();
        let per_point = if self.kind.is_real() { 2.5 } else { 5.0 } * points.log2().max(1.0);
        per_point * shape.iter().product::<usize>() as f64
    }

    /// A transform over several axes as two over fewer, which meet in `spectrum`. That is the
    /// output, except that a real inverse needs room of its input's shape.
    pub fn stages(&self, spectrum: &Operand) -> [Self; 2] {
        let (others, last) = self.axes.split_at(self.axes.len() - 1);
        let complex = if self.kind.is_inverse() { FftKind::Inverse } else { FftKind::Forward };
        let mut stages =
            [(self.kind, last, self.scale), (complex, others, 1.0)].map(|(kind, axes, scale)| {
                Self { kind, axes: axes.iter().copied().collect(), scale, ..*self }
            });
        if self.kind == FftKind::RealInverse {
            stages.reverse();
        }
        (stages[0].output, stages[1].input) = (*spectrum, *spectrum);
        stages
    }
}

/// The shape of a transform's result. Only the real inverse uses `len`, its number of samples.
pub fn fft_shape(
    kind: FftKind,
    input: &[usize],
    len: usize,
    options: &FftOptions,
) -> Result<Dims<usize>> {
    let mut shape = Dims::checked(input)?;
    if let Some(axis) = options.resolve_axes(input)?.iter().find(|&&axis| input[axis] == 0) {
        bail!(InvalidShape, "cannot transform axis {axis} of shape {input:?}: it has no points");
    }
    match kind {
        FftKind::Forward | FftKind::Inverse => {}
        FftKind::RealForward => {
            let axis = options.real_axis(input)?;
            shape[axis] = input[axis] / 2 + 1;
        }
        FftKind::RealInverse if len == 0 => {
            bail!(InvalidShape, "cannot transform bins of shape {input:?} to a signal of length 0");
        }
        FftKind::RealInverse => shape[options.real_axis(input)?] = len,
    }
    Ok(shape)
}

/// Describes `output = transform(input)`. A real inverse must have exactly its `n/2 + 1` bins.
pub fn fft(kind: FftKind, input: &Operand, output: &Operand, options: &FftOptions) -> Result<Op> {
    let listed = options.resolve_axes(input.shape())?;
    let real_axis = listed.last().copied().filter(|_| kind.is_real());
    let len = real_axis.and_then(|axis| output.shape().get(axis).copied()).unwrap_or(1);
    check_output(output, &fft_shape(kind, input.shape(), len, options)?)?;
    if kind == FftKind::RealInverse
        && real_axis.map(|axis| input.shape()[axis]) != Some(len / 2 + 1)
    {
        bail!(InvalidShape, "bins of shape {:?} do not match {len} samples", input.shape());
    }

    let matters = |&axis: &usize| Some(axis) == real_axis || input.shape()[axis] > 1;
    let axes: Dims<usize> = listed.iter().copied().filter(matters).collect();
    let mut op = Fft { input: *input, output: *output, kind, axes, scale: 1.0 };
    if output.layout().is_empty() || (axes.is_empty() && op.is_in_place()) {
        return Ok(Op::Nothing);
    }
    if axes.is_empty() {
        return assign(input, output);
    }
    let points: f64 = axes.iter().map(|&axis| op.signal_shape()[axis] as f64).product();
    op.scale = options.scale(kind, points);
    Ok(Op::Fft(op))
}

/// Whether a length above zero has no prime factor over `largest`, which makes its plan small.
pub fn is_smooth(mut len: usize, largest: usize) -> bool {
    for factor in 2..=largest {
        while len.is_multiple_of(factor) {
            len /= factor;
        }
    }
    len == 1
}

/// Describes NumPy's `fftshift`, or `ifftshift`, as one copy for each corner of the array.
pub fn fft_shift(
    input: &Operand,
    output: &Operand,
    options: &FftOptions,
    undo: bool,
) -> Result<Vec<Op>> {
    check_output(output, input.shape())?;
    let mut blocks = vec![(*input, *output)];
    for &axis in options.resolve_axes(input.shape())?.iter() {
        let len = input.shape()[axis];
        let shift = if undo { len.div_ceil(2) } else { len / 2 };
        let halves = |(from, to): (Operand, Operand)| {
            [(0..len - shift, shift..len), (len - shift..len, 0..shift)]
                .map(|(old, new)| (from.narrow(axis, old), to.narrow(axis, new)))
        };
        blocks = blocks.into_iter().flat_map(halves).collect();
    }
    blocks.iter().map(|(from, to)| assign(from, to)).collect()
}
