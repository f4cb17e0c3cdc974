//! Turns a photograph through one texture, with a band of rows for each device. It writes
//! `rotate.png`.
//!
//! Try `ACCEL=sim:3`, or `ACCEL=logical:2` on one GPU.

#[path = "common/picture.rs"]
mod picture;

use anyaccel::kernel::{Edge, Filter, Texture};
use anyaccel::ndarray::{Array2, Axis};
use anyaccel::{Runtime, kernel};
use ndarray_npy::ReadNpyExt;

const DEGREES: f32 = 30.0;

#[kernel]
fn rotate(#[index] [i, j]: [usize; 2], image: &Texture<2>, first_row: usize, angle: f32) -> f32 {
    let [rows, columns] = image.shape();
    let centre = [(rows - 1) as f32 / 2.0, (columns - 1) as f32 / 2.0];
    let (y, x) = ((first_row + i) as f32 - centre[0], j as f32 - centre[1]);
    let (sin, cos) = (angle.sin(), angle.cos());
    image.sample([centre[0] + y * cos + x * sin, centre[1] + x * cos - y * sin])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let photograph =
        Array2::<u8>::read_npy(&include_bytes!("data/camera.npy")[..])?.mapv(f32::from);
    let texture = Texture::new(&photograph, Filter::Linear, Edge::Border(255.0))?;
    let runtime = Runtime::global()?;
    // `devices` would be empty if the selection could not be met, and this says why.
    runtime.device()?;

    let mut turned = Array2::<f32>::zeros(photograph.dim());
    let height = turned.nrows().div_ceil(runtime.devices().len());
    let mut queued = Vec::new();
    for (number, (device, band)) in
        runtime.devices().iter().zip(turned.axis_chunks_iter_mut(Axis(0), height)).enumerate()
    {
        let launch = rotate::with(&texture, number * height, DEGREES.to_radians());
        queued.push((launch.on(device).over(band.shape()).collect()?, band));
    }
    // Every device is at work by now.
    for (result, mut band) in queued {
        result.download_into(&mut band)?;
        println!(
            "{} made {} rows, of mean {:.1}",
            result.device(),
            band.nrows(),
            result.mean()?.item()?
        );
    }

    picture::write_png("rotate.png", &turned)?;
    println!("wrote rotate.png");
    Ok(())
}
