//! What an inverse real transform does to the planes of its input that must mirror themselves.

use super::strides::{Axis, Batch, locate, span};
use crate::{Analytic, Number, Output, kernel};
use anyaccel_core::kernel::Immediate;
use anyaccel_core::ops::{self, Argument, Kernel};
use anyaccel_core::{DType, Loops, Operand, Result};
use num_complex::{Complex32, Complex64};

/// Of two elements that mirror each other, the first one's invocation writes both.
#[kernel(routine)]
fn hermitian_part<T: Analytic>(
    #[index] [item, row, column]: [usize; 3],
    planes: &Output<T, 1>,
    batch: Batch<2>,
    [rows, columns]: [Axis; 2],
) {
    let mirror_row = if row == 0 { 0 } else { rows.len - row };
    let mirror_column = if column == 0 { 0 } else { columns.len - column };
    if row * columns.len + column > mirror_row * columns.len + mirror_column {
        return;
    }
    let [plane, _] = locate(batch, item);
    let own = plane + row * rows.steps[0] + column * columns.steps[0];
    let mirror = plane + mirror_row * rows.steps[0] + mirror_column * columns.steps[0];
    if own == mirror {
        planes.set(own, T::from_parts(planes.get(own).real(), T::Part::ZERO));
    } else {
        let half = T::Part::of(0.5);
        let mean = planes.get(own).scale(half) + planes.get(mirror).conj().scale(half);
        planes.set(own, mean);
        planes.set(mirror, mean.conj());
    }
}

/// Replaces each complex plane, over up to two axes, by its Hermitian part `(z[k] + conj z[-k]) / 2`. The rest would
/// only add an imaginary part to a real signal.
pub fn hermitian(planes: &Operand, axes: &[usize]) -> Result<Kernel> {
    let layout = planes.layout();
    let others =
        Loops::over([layout, layout], (0..layout.rank()).filter(|axis| !axes.contains(axis)));
    let [rows, columns] = [0, 1].map(|position| {
        Axis::from(
            axes.get(position)
                .map_or((1, [0; 2]), |&axis| (layout.shape[axis], [layout.strides[axis]; 2])),
        )
    });
    let program = match planes.dtype() {
        DType::Complex32 => hermitian_part::program::<Complex32>(),
        _ => hermitian_part::program::<Complex64>(),
    };
    let values =
        [Immediate::new(Batch::new([planes; 2], &others)), Immediate::new([rows, columns])];
    let arguments =
        [Argument::Index(3), span(planes, true)?].into_iter().chain(values.map(Argument::Value));
    ops::kernel(program, arguments.collect(), &[others.total(), rows.len, columns.len], None)
}
