//! The distinct elements, found as the starts of runs in sorted order.

use super::extract::Selection;
use super::sort::{ordered_rows, rows_to_sort, sorted_rows};
use crate::kernel::{Input, Integral, Ordered, Output};
use crate::{Result, Tensor, TensorCow, TensorRef, kernel};

/// What [`unique_all`](TensorRef::unique_all) finds.
#[non_exhaustive]
pub struct Unique<T> {
    /// The distinct elements, in ascending order.
    pub values: Tensor<T>,
    /// The row-major position at which each first appears.
    pub indices: Tensor<i64>,
    /// Which of the values each element is. It has the input's shape.
    pub inverse: Tensor<i64>,
    /// How often each appears.
    pub counts: Tensor<i64>,
}

#[kernel]
#[allow(clippy::eq_op)]
fn differs<T: Ordered>(x: &T, previous: &T, nans_are_equal: bool) -> u8 {
    u8::from((*x != *previous) & !(nans_are_equal & (*previous != *previous)))
}

#[kernel]
fn run_lengths<I: Integral>(#[index] run: usize, starts: &Input<I, 1>, len: I) -> I {
    (if run + 1 < starts.len() { starts[run + 1] } else { len }) - starts[run]
}

#[kernel]
fn number_runs<I: Integral>(position: &I, runs_so_far: &I, inverse: &Output<I, 1>) {
    inverse.set(position.cast::<usize>(), *runs_so_far - I::ONE);
}

/// One at the start of each run of a sorted vector, and otherwise zero.
fn starts<T: Ordered>(sorted: &TensorRef<T>, nans_are_equal: bool) -> Result<Tensor<u8>> {
    let (len, first) = (sorted.len(), sorted.len().min(1));
    sorted.device().filled(&[len], |starts| {
        starts.view_mut().into_narrowed(0, 0..first).fill(1)?;
        differs::with(
            sorted.view().narrow(0, first..len),
            sorted.view().narrow(0, 0..len - first),
            nans_are_equal,
        )
        .collect_into(&mut starts.view_mut().into_narrowed(0, first..len))
    })
}

impl<T: Ordered> TensorRef<T> {
    fn as_one_row(&self) -> Result<TensorCow<'_, T>> {
        rows_to_sort(self, &(0..self.ndim()).collect::<anyaccel_core::Dims<_>>())
    }

    fn sorted_with_starts(&self, nans_are_equal: bool) -> Result<(Tensor<T>, Tensor<u8>)> {
        let sorted = sorted_rows(self.as_one_row()?, false)?.into_shape([self.len()])?;
        starts(&sorted, nans_are_equal).map(|starts| (sorted, starts))
    }

    /// The distinct elements in ascending order, with one NaN at the end if there are any. It waits, to learn the length.
    ///
    /// ```
    /// use anyaccel::{Device, ndarray::array};
    ///
    /// let x = Device::auto()?.upload(&array![[7, 2], [7, 7]])?;
    /// assert_eq!(x.unique()?.download()?, array![2, 7].into_dyn());
    /// assert_eq!(x.unique_counts()?.1.download()?, array![1, 3].into_dyn());
    /// assert_eq!(x.unique_all()?.inverse.download()?, array![[1, 0], [1, 1]].into_dyn());
    /// # Ok::<(), anyaccel::Error>(())
    /// ```
    pub fn unique(&self) -> Result<Tensor<T>> {
        let (sorted, starts) = self.sorted_with_starts(true)?;
        Selection::new(&starts)?.of(&sorted)
    }

    /// [`unique`](Self::unique) with each NaN a value of its own, as in NumPy's function of this name.
    pub fn unique_values(&self) -> Result<Tensor<T>> {
        let (sorted, starts) = self.sorted_with_starts(false)?;
        Selection::new(&starts)?.of(&sorted)
    }

    /// The [`unique_values`](Self::unique_values), and how often each appears.
    pub fn unique_counts(&self) -> Result<(Tensor<T>, Tensor<i64>)> {
        let (sorted, starts) = self.sorted_with_starts(false)?;
        let runs = Selection::new(&starts)?;
        let (values, first) = (runs.of(&sorted)?, runs.positions()?);
        Ok((values, run_lengths::with(&first, self.len() as i64).over(first.shape()).collect()?))
    }

    /// The [`unique_values`](Self::unique_values) with their first positions and their counts, and which each element is.
    #[doc(alias = "unique_inverse")]
    pub fn unique_all(&self) -> Result<Unique<T>> {
        let (sorted, order) = ordered_rows(self.as_one_row()?, false, self.len(), true)?;
        let (sorted, order) = (sorted.into_shape([self.len()])?, order.into_shape([self.len()])?);
        let starts = starts(&sorted, false)?;
        let runs = Selection::new(&starts)?;
        let (values, indices, first) = (runs.of(&sorted)?, runs.of(&order)?, runs.positions()?);
        let counts = run_lengths::with(&first, self.len() as i64).over(first.shape()).collect()?;
        drop((sorted, first));
        let inverse = self.device().filled(&[self.len()], |inverse| {
            number_runs::launch(&order, &starts.cumsum(0)?, inverse)
        })?;
        Ok(Unique { values, indices, inverse: inverse.into_shape(self.shape())?, counts })
    }
}
