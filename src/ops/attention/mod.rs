//! Scaled dot-product attention. It goes through the keys a tile at a time and keeps a running softmax (Milakov and
//! Gimelshein, 2018), so the scores are never stored.

mod kernels;
mod loops;

use crate::kernel::RealFloat;
use crate::{Result, Tensor, TensorRef, TensorView};
use anyaccel_core::{Dims, bail, broadcast_shapes};

/// Which keys each query of [`attention_with`] sees, and how its scores are scaled.
#[derive(Clone, Copy, Debug, Default)]
pub struct AttentionOptions<'a> {
    mask: Option<&'a TensorRef<bool>>,
    is_causal: bool,
    scale: Option<f64>,
}

impl<'a> AttentionOptions<'a> {
    /// Every query sees every key, and the scores are divided by the root of the number of features.
    pub fn new() -> Self {
        Self::default()
    }

    /// A query sees only the keys at which the mask is true. It is broadcast to `[..., queries, keys]`.
    #[must_use]
    pub fn mask(self, mask: &'a TensorRef<bool>) -> Self {
        Self { mask: Some(mask), ..self }
    }

    /// Query `i` sees only the keys up to and including `i`.
    #[must_use]
    pub fn causal(self) -> Self {
        Self { is_causal: true, ..self }
    }

    /// Multiplies the scores by this instead.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }
}

/// `softmax(queries · keysᵀ / √features) · values`, in memory that does not grow with the number of scores.
///
/// The shapes are `[..., queries, features]`, `[..., keys, features]` and `[..., keys, width]`, and the result's is
/// `[..., queries, width]`. The leading axes broadcast. Half precision is computed in `f32`.
///
/// ```
/// use anyaccel::{AttentionOptions, Device, attention, attention_with, ndarray::array};
///
/// let device = Device::auto()?;
/// let (alike, values) = (device.ones::<f32>([2, 4])?, device.upload(&array![[1.0], [3.0]])?);
/// assert_eq!(attention(&alike, &alike, &values)?.download()?, array![[2.0], [2.0]].into_dyn());
/// let causal = attention_with(&alike, &alike, &values, &AttentionOptions::new().causal())?;
/// assert_eq!(causal.download()?, array![[1.0], [2.0]].into_dyn());
/// # Ok::<(), anyaccel::Error>(())
/// ```
///
/// # Errors
///
/// [`InvalidShape`](crate::ErrorKind::InvalidShape), which names the shapes.
#[doc(alias = "scaled_dot_product_attention")]
pub fn attention<T: RealFloat>(
    queries: &TensorRef<T>,
    keys: &TensorRef<T>,
    values: &TensorRef<T>,
) -> Result<Tensor<T>> {
    attention_with(queries, keys, values, &AttentionOptions::new())
}

/// [`attention`] with a mask or another scale. A query that sees no key gives zeros. The values of hidden keys must be
/// finite, since they may be multiplied by zero.
pub fn attention_with<T: RealFloat>(
    queries: &TensorRef<T>,
    keys: &TensorRef<T>,
    values: &TensorRef<T>,
    options: &AttentionOptions<'_>,
) -> Result<Tensor<T>> {
    if const { size_of::<T>() > 2 } {
        return attend([queries, keys, values], options);
    }
    let [queries, keys, values] = [queries, keys, values].map(TensorRef::cast::<f32>);
    attend([&*queries?, &*keys?, &*values?], options)?.cast()
}

/// Queries, keys, values and a mask, all with the same batch axes.
#[derive(Clone, Copy)]
struct Problem<'a, T> {
    operands: [TensorView<'a, T>; 3],
    mask: Option<TensorView<'a, bool>>,
    is_causal: bool,
    scale: T,
}

/// The batch axes, and then the numbers of queries, keys, features and columns of the result.
fn sizes(shapes @ [queries, keys, values]: [&[usize]; 3]) -> Result<(Dims<usize>, [usize; 4])> {
    let batch = shapes.iter().try_fold(Dims::new(), |batch, shape| {
        broadcast_shapes(&batch, &shape[..shape.len().saturating_sub(2)])
    });
    match (batch, queries, keys, values) {
        (
            Some(batch),
            &[.., rows, features],
            &[.., count, same_features],
            &[.., same_count, width],
        ) if (features, count) == (same_features, same_count) => {
            Ok((batch, [rows, count, features, width]))
        }
        _ => bail!(
            InvalidShape,
            "attention needs shapes [..., queries, features], [..., keys, features] and [..., keys, width] whose leading axes broadcast, not {queries:?}, {keys:?} and {values:?}"
        ),
    }
}

fn attend<T: RealFloat>(
    operands: [&TensorRef<T>; 3],
    options: &AttentionOptions<'_>,
) -> Result<Tensor<T>> {
    let (batch, [rows, count, features, width]) = sizes(operands.map(TensorRef::shape))?;
    let (device, with_batch) = (operands[0].device(), |matrix: &[usize]| [&batch, matrix].concat());
    let devices =
        operands.map(TensorRef::device).into_iter().chain(options.mask.map(TensorRef::device));
    devices.into_iter().try_for_each(|other| device.check_same(other))?;
    let [queries, keys, values] =
        operands.map(|x| x.broadcast(with_batch(&x.shape()[x.ndim() - 2..])));
    let mask = options.mask.map(|mask| mask.broadcast(with_batch(&[rows, count]))).transpose();
    let problem = Problem {
        operands: [queries?, keys?, values?],
        mask: mask.map_err(|error| error.context("the mask of attention"))?,
        is_causal: options.is_causal,
        scale: T::of(options.scale.unwrap_or((features.max(1) as f64).sqrt().recip())),
    };
    device.filled(&with_batch(&[rows, width]), |output| match () {
        _ if output.is_empty() || count == 0 => output.fill(T::ZERO),
        _ if device.is_cpu() => loops::attend(problem, output),
        _ => kernels::attend(problem, output),
    })
}
