//! A sparse matrix whose rows are divided among the ranks.

use crate::call::Call;
use crate::collectives::references;
use crate::parts::{consecutive, owner};
use crate::transfer::Piece;
use crate::{Cluster, DistributedTensor};
use anyaccel::iterative::{Operator, Partition};
use anyaccel::ndarray::aview1;
use anyaccel::num_complex::Complex64;
use anyaccel::sparse::{CsrMatrix, SparseIndex, checked_triplets};
use anyaccel::{DType, Device, Element, Field, Form, Result, Tensor, TensorRef};
use anyaccel_core::{bail, even_range};
use std::fmt;
use std::ops::Range;

/// The entries that make another thread worth starting.
const LONG: usize = 1 << 20;

/// A sparse matrix whose rows, and the vectors that it multiplies, are divided as a [`DistributedTensor`]'s are.
///
/// It is an [`Operator`] on the ranks' own parts of vectors, so [`Solver`](anyaccel::iterative::Solver) takes it as it is.
pub struct DistributedCsr<T> {
    cluster: Cluster,
    shape: [usize; 2],
    /// That of the call which made it. Ranks that multiply by different matrices would send pieces that do not fit.
    number: u64,
    /// This rank's rows, in the columns whose part of a vector it holds.
    near: CsrMatrix<T>,
    /// The same rows, in those of the other columns where they have entries.
    far: CsrMatrix<T>,
    /// Picks the elements of this rank's part of a vector that the others need.
    picker: CsrMatrix<T>,
    /// Who needs which of the picked elements.
    sends: Vec<Piece>,
    /// Who holds which of the far columns.
    receives: Vec<Piece>,
}

/// The pieces of one vector that has an element for each in the ranks' lists.
fn pieces(lists: &[Vec<i64>]) -> Vec<Piece> {
    let ranges = consecutive(lists.iter().map(Vec::len)).0.into_iter().enumerate();
    let filled = ranges.filter(|(_, range)| !range.is_empty());
    filled.map(|(peer, range)| Piece { peer, tensor: 0, range }).collect()
}

/// Sends each rank its list, and returns the list that each has sent here.
fn route<T: Element>(
    cluster: &Cluster,
    call: &mut Call<'_>,
    lists: Vec<Vec<T>>,
) -> Result<Vec<Vec<T>>> {
    if cluster.size() == 1 {
        return Ok(lists);
    }
    let parts = lists
        .into_iter()
        .map(|list| cluster.device().upload(&aview1(&list)))
        .collect::<Result<Vec<_>>>()?;
    let download = |part: Tensor<T>| Ok(part.download()?.into_raw_vec_and_offset().0);
    cluster.all_to_all_in(call, &references(&parts))?.into_iter().map(download).collect()
}

fn assemble<T: Field>(
    device: &Device,
    shape: [usize; 2],
    entries: impl Iterator<Item = (usize, usize, T)>,
) -> Result<CsrMatrix<T>> {
    let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) = entries.collect();
    CsrMatrix::from_triplets(device, shape, &rows, &columns, &values)
}

impl<T: Field> DistributedCsr<T> {
    /// From entries' rows and columns in the whole matrix, and their values. Any rank may give any entry, which goes to the
    /// rank that holds its row. Repeated entries are summed, also those that several ranks give.
    ///
    /// # Errors
    ///
    /// As for [`CsrMatrix::from_triplets`], whose limits hold for each rank's rows.
    pub fn from_triplets<I: SparseIndex>(
        cluster: &Cluster,
        shape: [usize; 2],
        rows: &[I],
        columns: &[I],
        values: &[T],
    ) -> Result<Self> {
        cluster.call("from_triplets", |call| {
            let size = cluster.size();
            let (mut places, mut numbers) = (vec![Vec::new(); size], vec![Vec::new(); size]);
            for entry in checked_triplets(shape, rows, columns, values)? {
                let (i, j, value) = entry?;
                let holder = owner(shape[0], size, i);
                places[holder].extend([i as i64, j as i64]);
                numbers[holder].push(value);
            }
            call.agree(format_args!("{:?} {shape:?}", T::DTYPE))?;
            let (places, numbers) =
                (route(cluster, call, places)?.concat(), route(cluster, call, numbers)?.concat());
            Self::from_own_rows(cluster, call, shape, &places, &numbers)
        })
    }

    /// `places` has each entry's row and column in turn.
    fn from_own_rows(
        cluster: &Cluster,
        call: &mut Call<'_>,
        shape: [usize; 2],
        places: &[i64],
        values: &[T],
    ) -> Result<Self> {
        let (device, size) = (cluster.device(), cluster.size());
        let [rows, columns] = shape.map(|len| even_range(len, size, cluster.rank()));
        let entries = || {
            places
                .chunks(2)
                .zip(values)
                .map(|(at, &value)| (at[0] as usize - rows.start, at[1] as usize, value))
        };
        let is_near = |entry: &(usize, usize, T)| columns.contains(&entry.1);
        let mut far_columns =
            Vec::from_iter(entries().filter(|entry| !is_near(entry)).map(|entry| entry.1));
        far_columns.sort_unstable();
        far_columns.dedup();
        let near = entries()
            .filter(is_near)
            .map(|(row, column, value)| (row, column - columns.start, value));
        let near = assemble(device, [rows.len(), columns.len()], near)?;
        let place = |column| far_columns.partition_point(|&other| other < column);
        let far = entries()
            .filter(|entry| !is_near(entry))
            .map(|(row, column, value)| (row, place(column), value));
        let far = assemble(device, [rows.len(), far_columns.len()], far)?;

        let mut wanted = vec![Vec::new(); size];
        far_columns
            .iter()
            .for_each(|&column| wanted[owner(shape[1], size, column)].push(column as i64));
        let receives = pieces(&wanted);
        let asked = route(cluster, call, wanted)?;
        let (sends, asked) = (pieces(&asked), asked.concat());
        let picks = asked
            .iter()
            .enumerate()
            .map(|(at, &column)| (at, column as usize - columns.start, T::ONE));
        let picker = assemble(device, [asked.len(), columns.len()], picks)?;
        call.agree(format_args!("the matrix is ready"))?;
        Ok(Self {
            cluster: cluster.clone(),
            shape,
            number: call.number,
            near,
            far,
            picker,
            sends,
            receives,
        })
    }

    /// The numbers of rows and columns of the whole matrix.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The rows that this rank holds.
    pub fn rows(&self) -> Range<usize> {
        even_range(self.shape[0], self.cluster.size(), self.cluster.rank())
    }

    /// The product with a vector. Each rank receives only the elements that its rows need.
    ///
    /// # Errors
    ///
    /// [`InvalidShape`](anyaccel::ErrorKind::InvalidShape) unless the vector has an element for each column.
    pub fn matmul(&self, x: &DistributedTensor<T>) -> Result<DistributedTensor<T>> {
        let mut y = DistributedTensor::from_fn(
            &self.cluster,
            [self.shape[0]],
            0,
            |device, rows| {
                if x.shape() != [self.shape[1]] || *x.cluster() != self.cluster {
                    bail!(
                        InvalidShape,
                        "a sparse matrix of shape {:?} needs a vector in its own cluster, not {x:?}",
                        self.shape
                    );
                }
                device.zeros([rows.len()])
            },
        )?;
        self.apply(x.local(), y.local_mut()).map(|()| y)
    }

    /// The elements for the far columns travel while the near ones are multiplied. The adjoint takes the same way back.
    fn multiply(
        &self,
        call: &mut Call<'_>,
        form: Form,
        x: &TensorRef<T>,
        y: &mut TensorRef<T>,
    ) -> Result<()> {
        let (first, second, sends, receives) = match form {
            Form::Plain => (&self.picker, &self.far, &self.sends, &self.receives),
            _ => (&self.far, &self.picker, &self.receives, &self.sends),
        };
        let near = |y: &mut TensorRef<T>| self.near.gemm(T::ONE, form, x, T::ZERO, y);
        if x.ndim() != 1 {
            bail!(
                InvalidShape,
                "a divided matrix multiplies one vector at a time, not shape {:?}",
                x.shape()
            );
        }
        if self.cluster.size() == 1 {
            return near(y);
        }
        let vector = |pieces: &[Piece]| {
            self.cluster.device().zeros([pieces.last().map_or(0, |last| last.range.end)])
        };
        let (mut outgoing, mut incoming) = (vector(sends)?, vector(receives)?);
        first.gemm(T::ONE, form, x, T::ZERO, &mut outgoing)?;
        let step = format_args!("{form:?} matrix {} of shape {:?}", self.number, self.shape);
        self.cluster.overlap(
            self.near.nnz() > LONG,
            || near(y),
            || {
                self.cluster.transfer(
                    call,
                    step,
                    (&[&*outgoing], sends),
                    (&mut [&mut *incoming], receives),
                )
            },
        )?;
        if incoming.is_empty() { Ok(()) } else { second.gemm(T::ONE, form, &incoming, T::ONE, y) }
    }
}

impl<T: Field> Operator<T> for DistributedCsr<T> {
    fn apply(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        self.cluster.call("apply", |call| self.multiply(call, Form::Plain, x, y))
    }

    fn apply_adjoint(&self, x: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        self.cluster.call("apply", |call| self.multiply(call, Form::Adjoint, x, y))
    }

    fn extent(&self) -> Result<(Device, [usize; 2])> {
        self.near.extent()
    }

    fn diagonal(&self) -> Result<Option<Tensor<T>>> {
        (self.shape[0] == self.shape[1]).then(|| self.near.diagonal()).transpose()
    }

    fn to_csr(&self) -> Result<CsrMatrix<T>> {
        Ok(self.near.clone())
    }

    fn partition(&self) -> Option<&dyn Partition> {
        Some(self)
    }
}

impl<T: Field> Partition for DistributedCsr<T> {
    fn shape(&self) -> [usize; 2] {
        self.shape
    }

    fn index(&self) -> usize {
        self.cluster.rank()
    }

    fn sum(&self, values: &mut [Complex64]) -> Result<()> {
        let (len, bytes) = (values.len(), size_of_val(values));
        if self.cluster.size() == 1 {
            return Ok(());
        }
        self.cluster.call("sum", |call| {
            let step = format_args!("{len} of a solver's numbers");
            // SAFETY: the slice is borrowed, and its numbers are pairs of `f64`s.
            unsafe {
                self.cluster.sum_on_host(call, step, values.as_mut_ptr().cast(), bytes, DType::F64)
            }
        })
    }

    fn norm(&self, own: f64) -> Result<f64> {
        self.cluster.call("norm", |call| {
            call.agree_on(format_args!("a solver's vector"), &[own.to_bits()])?;
            let parts = (0..self.cluster.size()).map(|rank| f64::from_bits(call.payload(rank)[0]));
            Ok(parts.fold(0.0, f64::hypot))
        })
    }
}

impl<T: Field> fmt::Debug for DistributedCsr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "DistributedCsr<{}>{:?}, with rows {:?} on {}",
            T::DTYPE,
            self.shape,
            self.rows(),
            self.near.device()
        )
    }
}
