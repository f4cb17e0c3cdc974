//! Sums of products by Einstein's notation, as a series of contractions of two operands each.

mod named;
mod order;
mod subscripts;

pub use named::tensordot;

use super::product::matmul;
use crate::kernel::Number;
use crate::{Family, Result, Tensor, TensorCow, TensorRef, TensorView, kernel};
use anyaccel_core::{Dims, Layout, MAX_RANK, bail};
use subscripts::{LABELS, Labels, Subscripts};

const MAX_OPERANDS: usize = 64;

type Lens = [usize; LABELS];

#[kernel]
fn product<T: Number>(a: &T, b: &T) -> T {
    *a * *b
}

fn set(labels: &[usize]) -> u64 {
    labels.iter().fold(0, |set, label| set | 1 << label)
}

fn within(labels: &[usize], set: u64) -> Labels {
    labels.iter().copied().filter(|label| set >> label & 1 == 1).collect()
}

/// A tensor with one axis for each of its labels, none of length 1.
struct Term<'a, T> {
    tensor: TensorCow<'a, T>,
    labels: Labels,
}

impl<'a, T: Number> Term<'a, T> {
    /// Takes diagonals, and orders the axes as they lie in memory.
    fn new(x: &'a TensorRef<T>, given: &[usize]) -> Self {
        let (mut labels, mut layout) = (Labels::new(), Layout::default());
        for (axis, &label) in given.iter().enumerate().filter(|&(axis, _)| x.shape()[axis] != 1) {
            match labels.iter().position(|&known| known == label) {
                Some(earlier) => {
                    layout.strides[earlier] =
                        layout.strides[earlier].wrapping_add(x.strides()[axis])
                }
                None => {
                    labels.push(label);
                    layout.push(x.shape()[axis], x.strides()[axis]);
                }
            }
        }
        let order = layout.memory_order();
        let tensor = x.view().with_layout(layout.select(order.iter().copied())).into();
        Self { tensor, labels: order.iter().map(|&axis| labels[axis]).collect() }
    }

    /// With these axes, of which those that it lacks have length 1. It has no others.
    fn arranged(&self, labels: &[usize]) -> TensorView<'_, T> {
        let mut layout = Layout::default();
        for label in labels {
            let axis = self.labels.iter().position(|own| own == label);
            let (len, stride) = axis
                .map_or((1, 0), |axis| (self.tensor.shape()[axis], self.tensor.strides()[axis]));
            layout.push(len, stride);
        }
        self.tensor.view().with_layout(layout)
    }

    /// Adds up the axes that are not to be kept.
    fn summed(self, kept: u64) -> Result<Self> {
        let axes: Dims<usize> =
            (0..self.labels.len()).filter(|&axis| kept >> self.labels[axis] & 1 == 0).collect();
        if axes.is_empty() {
            return Ok(self);
        }
        Ok(Self {
            tensor: self.tensor.elements().sum_in_own_type(&*axes)?.into(),
            labels: within(&self.labels, kept),
        })
    }

    /// Keeps the labels in `kept`, in the order of `output` where that costs nothing.
    fn contracted(self, other: Self, kept: u64, output: &[usize], lens: &Lens) -> Result<Self> {
        let shared = set(&self.labels) & set(&other.labels);
        let (mut a, mut b) = (self.summed(kept | shared)?, other.summed(kept | shared)?);
        if output.last().is_some_and(|last| a.labels.contains(last) && !b.labels.contains(last)) {
            (a, b) = (b, a);
        }
        let larger = if a.tensor.len() >= b.tensor.len() { &a } else { &b };
        let (batch, summed) =
            (within(&larger.labels, shared & kept), within(&larger.labels, shared & !kept));
        let (rows, columns) = (within(&a.labels, !shared), within(&b.labels, !shared));
        let mut labels = Dims::checked(&[&*batch, &rows, &columns].concat())?;
        let count = |labels: &[usize]| labels.iter().map(|&label| lens[label]).product::<usize>();

        let is_matrix_product =
            !summed.is_empty() && (batch.is_empty() || count(&rows) * count(&columns) > 1);
        if is_matrix_product && Family::Product.is_defined_for(T::DTYPE) {
            // Batch axes that stay apart never need a copy.
            let batch_lens: Vec<usize> = match batch.len() + 2 <= MAX_RANK {
                true => batch.iter().map(|&label| lens[label]).collect(),
                false => vec![count(&batch)],
            };
            let [left, right] =
                [(&a, &rows, &summed), (&b, &summed, &columns)].map(|(term, first, second)| {
                    let shape = [&batch_lens[..], &[count(first), count(second)]].concat();
                    term.arranged(&[&*batch, first, second].concat()).into_reshaped(&shape)
                });
            let tensor = Tensor::<T>::new(matmul(&left?.untyped(), &right?.untyped())?);
            let shape: Dims<usize> = labels.iter().map(|&label| lens[label]).collect();
            return Ok(Self { tensor: tensor.into_shape(&*shape)?.into(), labels });
        }
        if set(&labels) & !set(output) == 0 {
            labels = within(output, set(&labels));
        }
        let all = Dims::checked(&[&*labels, &summed].concat())?;
        let launch = product::with::<T>(a.arranged(&all), b.arranged(&all));
        let tensor = if summed.is_empty() {
            launch.collect()?
        } else {
            launch.sum_in_own_type(labels.len()..all.len())?
        };
        Ok(Self { tensor: tensor.into(), labels })
    }
}

/// A sum of products, in NumPy's notation. Each operand's axes get letters, and those after `->` are the result's; the
/// others are summed over. Without `->`, the result has the letters that appear once, in alphabetical order. A letter
/// twice in one operand takes a diagonal, `...` stands for further axes, and an axis of length 1 is broadcast.
///
/// Operands are contracted two at a time, in the order that needs the fewest multiplications; beyond eight, in a greedy
/// one. Floats go through [`matmul`](TensorRef::matmul), and integers wrap.
///
/// ```
/// use anyaccel::{Device, einsum, ndarray::array};
///
/// let a = Device::auto()?.upload(&array![[1.0, 2.0], [3.0, 4.0]])?;
/// assert_eq!(einsum("ij,kj->ik", &[&a, &a])?.download()?, array![[5.0, 11.0], [11.0, 25.0]].into_dyn());
/// assert_eq!(einsum("ii", &[&a])?.item()?, 5.0);
/// # Ok::<(), anyaccel::Error>(())
/// ```
///
/// # Errors
///
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the subscripts are malformed or there are over 64 operands, and
/// [`InvalidShape`](crate::ErrorKind::InvalidShape) if they do not fit the shapes, or a step has over 8 axes.
pub fn einsum<T: Number>(subscripts: &str, operands: &[&TensorRef<T>]) -> Result<Tensor<T>> {
    if operands.len() > MAX_OPERANDS {
        bail!(
            InvalidArgument,
            "einsum takes up to {MAX_OPERANDS} operands, not {}",
            operands.len()
        );
    }
    let shapes: Vec<_> = operands.iter().map(|operand| operand.shape()).collect();
    let subscripts = Subscripts::new(subscripts, &shapes)
        .map_err(|error| error.context(format_args!("einsum {subscripts:.200}")))?;
    evaluate(&subscripts, operands)
}

fn evaluate<T: Number>(
    Subscripts { inputs, output, lens }: &Subscripts,
    operands: &[&TensorRef<T>],
) -> Result<Tensor<T>> {
    let (device, shape): (_, Dims<usize>) =
        (operands[0].device(), output.iter().map(|&label| lens[label]).collect());
    operands.iter().try_for_each(|operand| device.check_same(operand.device()))?;
    if operands.iter().any(|operand| operand.is_empty()) {
        return device.zeros(&*shape);
    }
    let mut terms: Vec<_> =
        operands.iter().zip(inputs).map(|(x, labels)| Some(Term::new(x, labels))).collect();
    let sets = |terms: &[Option<Term<'_, T>>]| -> Vec<u64> {
        terms.iter().flatten().map(|term| set(&term.labels)).collect()
    };
    for pair in order::choose(&sets(&terms), set(output), lens) {
        if let [Some(a), Some(b)] = pair.map(|operand| terms[operand].take()) {
            let kept = sets(&terms).into_iter().fold(set(output), |kept, own| kept | own);
            terms.push(Some(a.contracted(b, kept, output, lens)?));
        }
    }
    let Some(last) = terms.pop().flatten() else {
        bail!(InvalidArgument, "einsum has no operands")
    };
    let last = last.summed(set(output))?;
    match last.labels == within(output, set(&last.labels)) {
        true => last.tensor.into_owned()?.into_shape(&*shape),
        false => last.arranged(output).try_clone(),
    }
}
