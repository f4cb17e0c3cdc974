//! Prints the seconds that burn's wgpu backend takes for one `f32` product of the size that is given.

use burn::backend::Wgpu;
use burn::tensor::backend::Backend;
use burn::tensor::{Distribution, Tensor};
use std::error::Error;
use std::time::Instant;

const ROUNDS: usize = 5;
const PRODUCTS_PER_ROUND: u32 = 5;

fn main() -> Result<(), Box<dyn Error>> {
    let size: usize = std::env::args().nth(1).ok_or("give the size")?.parse()?;
    let device = Default::default();
    let random =
        |shape| Tensor::<Wgpu, 2>::random(shape, Distribution::Uniform(-1.0, 1.0), &device);
    let (a, b, probe) = (random([size, size]), random([size, size]), random([1, size]));

    // The first product is also the one that burn tunes its kernels on.
    let times =
        |matrix: Tensor<Wgpu, 2>, row: Tensor<Wgpu, 2>| (matrix * row).sum_dim(1).transpose();
    let expected = times(a.clone(), times(b.clone(), probe.clone()));
    let error = (times(a.clone().matmul(b.clone()), probe) - expected.clone()).abs().max();
    if (error / expected.abs().max()).into_scalar() > 1e-2 {
        return Err("burn's product is wrong".into());
    }

    let mut seconds = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        (0..PRODUCTS_PER_ROUND).for_each(|_| drop(a.clone().matmul(b.clone())));
        <Wgpu>::sync(&device)?;
        seconds.push((start.elapsed() / PRODUCTS_PER_ROUND).as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    println!("{}", seconds[ROUNDS / 2]);
    Ok(())
}
