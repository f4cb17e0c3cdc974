//! Runs a tiled transpose, a stencil with a halo and an n-body step, and checks each against a law that it must obey.

mod kernels;

use anyaccel::ndarray::s;
use anyaccel::{Device, Result};
use kernels::{Gravity, THREADS, TILE};

fn main() -> Result<()> {
    let device = Device::auto()?;
    let shape = [70, 100];
    let (x, tiles) = (device.uniform::<f32>(shape, 1)?, shape.map(|len: usize| len.div_ceil(TILE)));

    let mut turned = device.zeros([shape[1], shape[0]])?;
    kernels::transpose::with(&x, &mut turned).over(tiles).run()?;
    assert_eq!(turned.download()?, x.t().download()?);
    println!("{device} transposed {shape:?} in {tiles:?} tiles");

    // Heat that starts away from the edges is all still there after one step.
    let (mut heat, mut later) = (device.zeros(shape)?, device.zeros(shape)?);
    let inside = s![1..shape[0] - 1, 1..shape[1] - 1];
    heat.slice_mut(inside)?.assign(&x.slice(inside)?)?;
    kernels::diffuse::with(&heat, &mut later, 0.2).over(tiles).run()?;
    let [before, after] = [heat.sum()?.item()?, later.sum()?.item()?];
    assert!((after - before).abs() < 1e-5 * before && later.norm()?.item()? < heat.norm()?.item()?);
    println!("the heat was {before}, and is {after}");

    // Each pull has an equal and opposite one, so bodies that start at rest gain no momentum in all.
    let count = 600;
    let (bodies, mut velocities) =
        (device.uniform::<f32>([count, 4], 2)?, device.zeros([count, 3])?);
    let gravity = Gravity { time_step: 1e-3, softening: 1e-2 };
    kernels::accelerate::with(&bodies, &mut velocities, gravity)
        .over([count.div_ceil(THREADS)])
        .run()?;
    let momenta = velocities.mul(bodies.slice(s![.., 3..])?)?;
    let [total, size] = [momenta.sum_axes([0])?.norm()?.item()?, momenta.norm()?.item()?];
    assert!(total < 1e-4 * size);
    println!("{count} bodies have momenta of norm {size}, which add up to {total:e}");
    Ok(())
}
