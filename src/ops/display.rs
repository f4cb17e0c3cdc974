//! Prints tensors, as NumPy does.

use super::concatenate;
use crate::{Element, Result, Tensor, TensorCow, TensorRef, TensorView, TensorViewMut};
use ndarray::{ArrayD, ArrayViewD};
use std::fmt::{self, Display, Formatter};

/// A larger tensor shows only so many positions at each end of an axis.
const MAX_WHOLE: usize = 1000;
const EDGE: usize = 3;

/// The elements to show, and whether each axis has lost its middle. Only those leave the device.
fn shown<T: Element>(x: &TensorRef<T>) -> Result<(ArrayD<T>, Vec<bool>)> {
    let is_cut: Vec<_> =
        x.shape().iter().map(|&len| x.len() > MAX_WHOLE && len > 2 * EDGE).collect();
    let (mut edges, mut axes) =
        (TensorCow::from(x.view()), Vec::from_iter((0..x.ndim()).filter(|&axis| is_cut[axis])));
    axes.sort_by_key(|&axis| std::cmp::Reverse(x.shape()[axis]));
    for axis in axes {
        let [first, last] =
            [0, x.shape()[axis] - EDGE].map(|start| edges.view().narrow(axis, start..start + EDGE));
        edges = concatenate(&[&first, &last], axis)?.into();
    }
    Ok((edges.download()?, is_cut))
}

fn write_nested(
    f: &mut Formatter<'_>,
    cells: ArrayViewD<'_, String>,
    is_cut: &[bool],
    [depth, width]: [usize; 2],
) -> fmt::Result {
    let Some((&has_gap, inner)) = is_cut.split_first() else {
        return cells.iter().try_for_each(|cell| write!(f, "{cell:>width$}"));
    };
    let separator = match inner.len() {
        0 => ", ".into(),
        axes => format!(",{}{}", "\n".repeat(axes.min(2)), " ".repeat(depth + 1)),
    };
    f.write_str("[")?;
    for (position, part) in cells.outer_iter().enumerate() {
        match position {
            0 => {}
            EDGE if has_gap => write!(f, "{separator}...{separator}")?,
            _ => f.write_str(&separator)?,
        }
        write_nested(f, part, inner, [depth + 1, width])?;
    }
    f.write_str("]")
}

/// Waits for the elements, and prints them in aligned columns: with over 1000, only the ends of each axis. A precision
/// applies to each, as in `{x:.3}`. If they cannot be had, it prints the error in their place.
///
/// ```
/// let x = anyaccel::Device::auto()?.arange::<f32>(4)?.mul(4.0)?.into_shape([2, 2])?;
/// assert_eq!(format!("{x:.1}"), "[[ 0.0,  4.0],\n [ 8.0, 12.0]]");
/// # Ok::<(), anyaccel::Error>(())
/// ```
impl<T: Element + Display> Display for TensorRef<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("[]");
        }
        let (elements, is_cut) = match shown(self) {
            Ok(shown) => shown,
            Err(error) => return write!(f, "<{self:?}: {error}>"),
        };
        let cells = elements
            .map(|x| f.precision().map_or_else(|| x.to_string(), |digits| format!("{x:.digits$}")));
        let width = cells.iter().map(String::len).chain(f.width()).max().unwrap_or(0);
        write_nested(f, cells.view(), &is_cut, [0, width])
    }
}

macro_rules! through_deref {
    ($($type:ty),*) => {$(
        impl<T: Element + Display> Display for $type {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                Display::fmt(&**self, f)
            }
        }
    )*};
}
through_deref!(Tensor<T>, TensorView<'_, T>, TensorViewMut<'_, T>, TensorCow<'_, T>);
