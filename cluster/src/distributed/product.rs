//! Products. Each rank keeps its rows of the left factor, and multiplies by one panel of the right while the next one comes.

use super::{DistributedTensor, Division};
use crate::call::Call;
use crate::parts::{narrow, narrow_mut, with_len};
use anyaccel::{Float, Form, Result, Tensor, TensorRef};
use anyaccel_core::{bail, even_range};
use std::ops::Range;

/// A rank's part travels in up to so many panels, of which another rank holds two at a time.
const MAX_PANELS: usize = 4;
/// A thinner panel would slow its product.
const MIN_PANEL: usize = 512;
/// The multiplications that make another thread worth starting.
const LONG: f64 = 1e7;

impl<T: Float> DistributedTensor<T> {
    /// The product of this matrix and a matrix or a vector, divided by rows. The factors may be divided along either axis,
    /// but this one's rows are quickest.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](anyaccel::ErrorKind::InvalidShape), which names both shapes.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        self.cluster().call("matmul", |call| {
            self.division.check_cluster(&other.division)?;
            let (left, right) = (self.shape(), other.shape());
            if left.len() != 2 || right.len() > 2 || left[1] != right[0] {
                bail!(InvalidShape, "cannot multiply shapes {left:?} and {right:?} as a matrix and a matrix or a vector; a divided batch needs only `zip_map`");
            }
            call.agree(format_args!("{:?} {} by {}", T::DTYPE, self.division, other.division))?;
            let rows = Division { axis: 0, ..self.division.clone() };
            if self.cluster().size() == 1 {
                return rows.around(self.local.matmul(&other.local)?);
            }
            let by_rows = (self.axis() != 0).then(|| self.redistribute_in(call, 0)).transpose()?;
            let left = by_rows.as_ref().unwrap_or(self).local();
            // Adding up the panels' products in half precision would round at each.
            if size_of::<T>() == 2 && other.axis() == 0 {
                let matrix = other.map(|own| own.try_clone()?.into_shape([own.shape()[0], right.get(1).copied().unwrap_or(1)]))?;
                let product = matrix.redistribute_in(call, 1)?.multiplying(call, left)?;
                return rows.around(product.into_shape(&*with_len(right, 0, left.shape()[0]))?);
            }
            rows.around(other.multiplying(call, left)?)
        })
    }

    /// `left` times the whole of this tensor.
    fn multiplying(&self, call: &mut Call<'_>, left: &TensorRef<T>) -> Result<Tensor<T>> {
        let (cluster, axis) = (self.cluster(), self.axis());
        let (rank, size) = (cluster.rank(), cluster.size());
        // SAFETY: by rows the first panel's product overwrites it all, and by columns each column is some panel's.
        let mut product =
            unsafe { left.device().unwritten::<T>(&with_len(self.shape(), 0, left.shape()[0]))? };
        let (one, mut kept) = (T::narrow(1.0.into()), T::narrow(0.0.into()));
        let mut multiply = |panel: &TensorRef<T>, range: Range<usize>| match axis {
            0 => product.gemm(
                one,
                &narrow(left, 1, range)?,
                Form::Plain,
                panel,
                Form::Plain,
                std::mem::replace(&mut kept, one),
            ),
            _ => left.matmul_into(panel, &mut *narrow_mut(&mut product, 1, range)?),
        };
        let panels = (self.division.range_of(0).len() / MIN_PANEL).clamp(1, MAX_PANELS);
        let (mut fetched, mut range) = (None::<Tensor<T>>, self.range());
        for (distance, panel) in
            (1..size).flat_map(|distance| (0..panels).map(move |panel| (distance, panel)))
        {
            let (from, to) = ((rank + distance) % size, (rank + size - distance) % size);
            let (theirs, present) =
                (self.division.range_of(from), fetched.as_deref().unwrap_or(&self.local));
            let wanted = even_range(theirs.len(), panels, panel);
            let outgoing =
                narrow(&self.local, axis, even_range(self.range().len(), panels, panel))?;
            let shape = with_len(self.shape(), axis, wanted.len());
            let next = cluster.overlap(
                left.shape()[0] as f64 * present.len() as f64 > LONG,
                || multiply(present, range.clone()),
                || {
                    cluster.exchange(
                        call,
                        format_args!("panel {panel} from {distance} away"),
                        &[(to, &outgoing)],
                        &[(from, shape)],
                    )
                },
            )?;
            (fetched, range) =
                (next.into_iter().next(), theirs.start + wanted.start..theirs.start + wanted.end);
        }
        multiply(fetched.as_deref().unwrap_or(&self.local), range).map(|()| product)
    }
}
