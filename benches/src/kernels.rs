//! The kernels that both the CPU's and the GPU's benchmark run.

use anyaccel::kernel;
use anyaccel::kernel::Input;

#[kernel]
pub fn axpy(x: &f32, y: &f32, a: f32) -> f32 {
    a * x + y
}

#[kernel]
pub fn five_operations(x: &f32, y: &f32) -> f32 {
    ((x * y + x).abs().sqrt()) - y
}

#[kernel]
pub fn wave(x: &f32, y: &f32) -> f32 {
    x.exp() * y.sin()
}

#[kernel]
pub fn product(x: &f32, y: &f32) -> f32 {
    x * y
}

/// The inner points, so the index is one less than the field's.
#[kernel]
pub fn laplacian(#[index] [i, j]: [usize; 2], field: &Input<f32, 2>) -> f32 {
    field[[i, j + 1]] + field[[i + 2, j + 1]] + field[[i + 1, j]] + field[[i + 1, j + 2]]
        - 4.0 * field[[i + 1, j + 1]]
}

#[kernel]
pub fn laplacian_of_slices(up: &f32, down: &f32, left: &f32, right: &f32, centre: &f32) -> f32 {
    up + down + left + right - 4.0 * centre
}

#[kernel]
pub fn gather(index: &u32, x: &Input<f32, 1>) -> f32 {
    x[*index as usize]
}

/// The mean of a square round each point, with the edges wrapped.
#[kernel(helper)]
pub fn box_mean([i, j]: [usize; 2], image: &Input<f32, 2>, side: usize, width: usize) -> f32 {
    let mut sum = 0.0;
    for row in 0..width {
        for column in 0..width {
            sum += image[[(i + row) % side, (j + column) % side]];
        }
    }
    sum / (width * width) as f32
}

#[kernel]
pub fn blur(#[index] at: [usize; 2], image: &Input<f32, 2>, side: usize, width: usize) -> f32 {
    box_mean(at, image, side, width)
}

#[kernel]
pub fn specialised_blur(
    #[index] at: [usize; 2],
    image: &Input<f32, 2>,
    #[constant] side: usize,
    #[constant] width: usize,
) -> f32 {
    box_mean(at, image, side, width)
}
