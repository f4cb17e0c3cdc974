//! Kernels on the CPU, against the loops that one would write with rayon.

use crate::Outcome;
use crate::data::{check_elements, random};
use crate::kernels::*;
use crate::timing::{heading, race, seconds};
use anyaccel::ndarray::{Array1, s};
use anyaccel::{Device, Tensor};
use rayon::prelude::*;

/// The piece of a loop that rayon hands to a thread.
const CHUNK: usize = 1 << 14;

pub fn run() -> Outcome {
    println!("{}", Device::cpu().info());
    [512, 4096].into_iter().try_for_each(measure)
}

fn measure(side: usize) -> Outcome {
    let (cpu, len) = (Device::cpu(), side * side);
    heading(&[&format!("{side}² elements"), "anyaccel, ms", "rayon", "Ratio"]);
    let [x_array, y_array] = [(); 2].map(|()| random::<f32>(&[len]));
    let (x, y) = (cpu.upload(&x_array)?, cpu.upload(&y_array)?);
    // Both sides' memory comes from one allocator, which asks for huge pages.
    let (x_array, y_array) = (x.download()?, y.download()?);
    let [xs, ys] = [&x_array, &y_array].map(|array| array.as_slice().unwrap_or_default());

    compare(
        "a·x + y",
        &[len],
        |out| axpy::with(&x, &y, 1.5).collect_into(out),
        |out| map(out, xs, ys, |x, y| axpy(x, y, 1.5)),
    )?;
    compare(
        "Five operations",
        &[len],
        |out| five_operations::with(&x, &y).collect_into(out),
        |out| map(out, xs, ys, five_operations),
    )?;
    compare(
        "exp x · sin y",
        &[len],
        |out| wave::with(&x, &y).collect_into(out),
        |out| map(out, xs, ys, wave),
    )?;
    compare(
        "Dot product",
        &[],
        |out| product::with(&x, &y).sum_into([0], out),
        |out| out[0] = dot(xs, ys),
    )?;

    let indices = Array1::from_shape_simple_fn(len, || fastrand::u32(..len as u32));
    let (order, positions) = (cpu.upload(&indices)?, indices.as_slice().unwrap_or_default());
    compare(
        "Random gather",
        &[len],
        |out| gather::with(&order, &x).collect_into(out),
        |out| map(out, positions, ys, |&i, _| xs[i as usize]),
    )?;

    let (field, inner) = (x.reshape([side, side])?, side - 2);
    let by_hand = |out: &mut [f32]| {
        out.par_chunks_mut(inner).enumerate().for_each(|(i, out)| {
            let row = |i: usize, j: usize| &xs[i * side + j..][..inner];
            let (up, down, left, right, centre) =
                (row(i, 1), row(i + 2, 1), row(i + 1, 0), row(i + 1, 2), row(i + 1, 1));
            (0..inner)
                .for_each(|j| out[j] = up[j] + down[j] + left[j] + right[j] - 4.0 * centre[j]);
        })
    };
    compare(
        "Five-point stencil by index",
        &[inner, inner],
        |out| laplacian::with(&field).collect_into(out),
        by_hand,
    )?;
    let part = |i: usize, j: usize| field.slice(s![i..i + inner, j..j + inner]);
    let sliced = |out: &mut Tensor<f32>| {
        laplacian_of_slices::with(part(0, 1)?, part(2, 1)?, part(1, 0)?, part(1, 2)?, part(1, 1)?)
            .collect_into(out)
    };
    compare("The same on shifted slices", &[inner, inner], sliced, by_hand)
}

fn map<X: Sync>(out: &mut [f32], xs: &[X], ys: &[f32], function: impl Fn(&X, &f32) -> f32 + Sync) {
    let chunks = out.par_chunks_mut(CHUNK).zip(xs.par_chunks(CHUNK)).zip(ys.par_chunks(CHUNK));
    chunks.for_each(|((out, xs), ys)| {
        out.iter_mut().zip(xs).zip(ys).for_each(|((out, x), y)| *out = function(x, y))
    });
}

/// In eight lanes, which lets it vectorise, and in double precision, as ours is.
fn dot(xs: &[f32], ys: &[f32]) -> f32 {
    let of_chunk = |(xs, ys): (&[f32], &[f32])| {
        let mut lanes = [0.0f64; 8];
        for (xs, ys) in xs.as_chunks::<8>().0.iter().zip(ys.as_chunks::<8>().0) {
            (0..8).for_each(|lane| lanes[lane] += f64::from(xs[lane] * ys[lane]));
        }
        lanes.iter().sum::<f64>()
    };
    xs.par_chunks(CHUNK).zip(ys.par_chunks(CHUNK)).map(of_chunk).sum::<f64>() as f32
}

fn compare(
    name: &str,
    shape: &[usize],
    ours: impl Fn(&mut Tensor<f32>) -> anyaccel::Result<()>,
    theirs: impl Fn(&mut [f32]),
) -> Outcome {
    let mut output = Device::cpu().zeros(shape)?;
    let mut expected = output.download()?;
    let elements = expected.as_slice_mut().unwrap_or_default();
    let [our_time, their_time] = race(
        21,
        0.03,
        [
            &mut |repeats| seconds(|| Ok((0..repeats).try_for_each(|_| ours(&mut output))?)),
            &mut |repeats| {
                seconds(|| {
                    (0..repeats).for_each(|_| theirs(elements));
                    Ok(())
                })
            },
        ],
    )?;
    check_elements(&output.download()?, &expected)?;
    println!(
        "| {name} | {:.3} | {:.3} | {:.2} |",
        our_time * 1e3,
        their_time * 1e3,
        their_time / our_time
    );
    Ok(())
}
