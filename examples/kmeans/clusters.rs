//! Lloyd's algorithm, and nearest neighbours. Both expect points that lie round zero, where a product loses few digits.

use anyaccel::{Result, Tensor, TensorRef, formula};

/// For each query and point, a number that is greater the nearer they are: |q|² − |q − p|².
fn nearness(queries: &TensorRef<f32>, points: &TensorRef<f32>) -> Result<Tensor<f32>> {
    formula!(2 * queries.matmul(&points.t()) - points.square().sum_axes([1]))
}

/// The nearest centre of each point.
pub fn assign(points: &TensorRef<f32>, centres: &TensorRef<f32>) -> Result<Tensor<i64>> {
    nearness(points, centres)?.argmax_axes([1])
}

/// Moves each centre to the mean of its points. One that has none stays.
pub fn recentre(
    points: &TensorRef<f32>,
    labels: &TensorRef<i64>,
    centres: &TensorRef<f32>,
) -> Result<Tensor<f32>> {
    let device = points.device();
    let (mut sums, mut counts) =
        (device.zeros(centres.shape())?, device.zeros::<f32>([centres.shape()[0], 1])?);
    sums.index_add(labels, 0, points)?;
    counts.index_add(labels, 0, &*device.ones([labels.len(), 1])?)?;
    counts.greater(0.0)?.select(formula!(sums / counts)?, centres)
}

/// The mean squared distance of a point from its centre.
pub fn inertia(
    points: &TensorRef<f32>,
    labels: &TensorRef<i64>,
    centres: &TensorRef<f32>,
) -> Result<f32> {
    formula!((points - centres.take(labels, 0)).square().sum() / labels.len() as f32)?.item()
}

/// The `k` nearest points of each query, nearest first.
pub fn neighbours(
    queries: &TensorRef<f32>,
    points: &TensorRef<f32>,
    k: usize,
) -> Result<Tensor<i64>> {
    Ok(nearness(queries, points)?.top_k(k, 1)?.1)
}
