//! Turns a transform over any axes and strides into cuFFT calls and copies. It touches no GPU.

use super::geometry::{self, Geometry, MAX_AXES};
use anyaccel_core::ops::{Fft, FftKind};
use anyaccel_core::{Address, DType, Dims, Layout, Loops, Operand, Result, error};

#[allow(clippy::large_enum_variant)]
pub(super) enum Step {
    /// `output = scale · input`, which may be the same operand.
    Copy { input: Operand, output: Operand, scale: f64 },
    /// Drops the part of the first and middle bins that a real signal cannot have.
    Hermitian { planes: Operand, axes: Dims<usize> },
    Transform {
        geometry: Geometry,
        inverse: bool,
        calls: Loops<2>,
        input: Operand,
        output: Operand,
    },
}

/// `allocate` gives a temporary of so many bytes.
pub(super) fn schedule(
    op: &Fft,
    allocate: &mut dyn FnMut(usize) -> Result<Address>,
) -> Result<Vec<Step>> {
    let mut schedule = Schedule { steps: Vec::new(), allocate };
    let (input, output, scale) = (op.input(), op.output(), op.scale());
    let mut axes: Dims<usize> = op.axes().iter().copied().collect();
    let free = axes.len() - usize::from(op.kind().is_real());
    axes[..free].sort_by_key(|&axis| std::cmp::Reverse(output.strides()[axis].unsigned_abs()));
    let (outer, inner) = axes.split_at(axes.len().saturating_sub(MAX_AXES));
    let complex = if op.kind().is_inverse() { FftKind::Inverse } else { FftKind::Forward };

    if op.kind() == FftKind::RealInverse {
        // cuFFT overwrites this input, so it gets a copy, which takes the scale for nothing.
        let bins = schedule.packed(input.dtype(), input.shape(), inner)?;
        schedule.copy(input, &bins, scale);
        for axes in outer.rchunks(MAX_AXES) {
            schedule.transform(complex, axes, &bins, &bins, 1.0)?;
        }
        let (axis, len) = (op.last_axis(), op.signal_shape()[op.last_axis()]);
        let edges = match len % 2 {
            0 => bins.slice_axis(axis, 0, None, len as isize / 2)?,
            _ => bins.narrow(axis, 0..1),
        };
        schedule.steps.push(Step::Hermitian {
            planes: edges,
            axes: inner[..inner.len() - 1].iter().copied().collect(),
        });
        schedule.transform(op.kind(), inner, &bins, output, 1.0)?;
    } else {
        let mut source = *input;
        // A plan for real input is valid only in place or only out of place, depending on layout.
        if op.kind().is_real() && op.is_in_place() {
            source = schedule.packed(input.dtype(), input.shape(), inner)?;
            schedule.copy(input, &source, 1.0);
        }
        schedule.transform(op.kind(), inner, &source, output, scale)?;
        for axes in outer.rchunks(MAX_AXES) {
            schedule.transform(complex, axes, output, output, 1.0)?;
        }
    }
    Ok(schedule.steps)
}

struct Schedule<'a> {
    steps: Vec<Step>,
    allocate: &'a mut dyn FnMut(usize) -> Result<Address>,
}

impl Schedule<'_> {
    /// The layout that every plan can take: `axes` innermost, and no gaps.
    fn packed_layout(shape: &[usize], axes: &[usize]) -> Result<Layout> {
        let others = (0..shape.len()).filter(|axis| !axes.contains(axis));
        Layout::contiguous_in_order(shape, &others.chain(axes.iter().copied()).collect::<Dims<_>>())
    }

    fn packed(&mut self, dtype: DType, shape: &[usize], axes: &[usize]) -> Result<Operand> {
        let layout = Self::packed_layout(shape, axes)?;
        Ok(Operand::new((self.allocate)(layout.len().saturating_mul(dtype.size()))?, dtype, layout))
    }

    fn copy(&mut self, input: &Operand, output: &Operand, scale: f64) {
        if input.address() != output.address() || scale != 1.0 {
            self.steps.push(Step::Copy { input: *input, output: *output, scale });
        }
    }

    /// One plan's worth of axes, through as few temporaries as the layouts allow.
    fn transform(
        &mut self,
        kind: FftKind,
        axes: &[usize],
        input: &Operand,
        output: &Operand,
        scale: f64,
    ) -> Result<()> {
        let trial = |operand: &Operand, packed: bool| {
            let layout = Self::packed_layout(operand.shape(), axes).ok().filter(|_| packed);
            layout.map_or(*operand, |layout| {
                Operand::new(Address::new(std::ptr::null::<u8>()), operand.dtype(), layout)
            })
        };
        let (pack_input, pack_output, (geometry, calls)) =
            [(false, false), (true, false), (false, true), (true, true)]
                .into_iter()
                .find_map(|(i, o)| {
                    Some((i, o, geometry::fit(kind, axes, &trial(input, i), &trial(output, o))?))
                })
                .ok_or_else(|| {
                    error!(Unsupported, "cuFFT cannot take shape {:?}", input.shape())
                })?;

        let source =
            if pack_input { self.packed(input.dtype(), input.shape(), axes)? } else { *input };
        let target = match pack_output {
            true if pack_input && !kind.is_real() => source,
            true => self.packed(output.dtype(), output.shape(), axes)?,
            false => *output,
        };
        self.copy(input, &source, 1.0);
        self.steps.push(Step::Transform {
            geometry,
            inverse: kind.is_inverse(),
            calls,
            input: source,
            output: target,
        });
        self.copy(&target, output, scale);
        Ok(())
    }
}
