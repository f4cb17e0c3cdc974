//! Block kernels on the GPU, against the same kernels in CUDA C.

#[path = "../../examples/block_kernels/kernels.rs"]
mod ours;

use crate::Outcome;
use crate::data::check_elements;
use crate::timing::{heading, race, seconds};
use anyaccel::raw::{Grid, RawKernel};
use anyaccel::{Device, Result, Runtime, TensorRef};
use ours::{Gravity, THREADS, TILE};

const BY_HAND: &str = include_str!("../block_kernels.cu");

type Launch<'a> = &'a dyn Fn(&mut TensorRef<f32>) -> Result<()>;

/// Checks that both write the same output, and prints their times.
fn compare(device: &Device, name: &str, shape: [usize; 2], launches: [Launch<'_>; 2]) -> Outcome {
    let (mut first, mut second) = (device.zeros(shape)?, device.zeros(shape)?);
    launches[0](&mut first).and(launches[1](&mut second))?;
    check_elements(&first.download()?, &second.download()?)?;
    let time = |launch: Launch<'_>, output: &mut TensorRef<f32>, repeats: usize| {
        seconds(|| {
            Ok((0..repeats).try_for_each(|_| launch(output)).and_then(|()| output.wait())?)
        })
    };
    let [ours, by_hand] = race(
        9,
        0.03,
        [&mut |repeats| time(launches[0], &mut first, repeats), &mut |repeats| {
            time(launches[1], &mut second, repeats)
        }],
    )?;
    println!("| {name} | {:.3} | {:.3} | {:.2} |", ours * 1e3, by_hand * 1e3, by_hand / ours);
    Ok(())
}

fn grid([down, across]: [usize; 2]) -> Grid {
    Grid::new([across as u32, down as u32, 1], [THREADS as u32, 1, 1])
}

/// `shrink` divides each size, for a run that only checks the results.
pub fn run(shrink: usize) -> Outcome {
    let runtime = Runtime::builder().select("cuda").build()?;
    println!("{}", runtime.report());
    let (device, by_hand) = (runtime.device()?, |name| RawKernel::cuda_c(BY_HAND, name));
    let (transpose, diffuse, accelerate) =
        (by_hand("transpose")?, by_hand("diffuse")?, by_hand("accelerate")?);
    heading(&["Kernel", "anyaccel, ms", "CUDA C, ms", "Ratio"]);

    for shape in [[16384, 16384], [5000, 7001]] {
        let shape @ [rows, columns] = shape.map(|len: usize| len.div_ceil(shrink));
        let (x, tiles, [m, n]) = (
            device.normal(shape, 1)?,
            shape.map(|len| len.div_ceil(TILE)),
            shape.map(|len| len as u32),
        );
        // SAFETY: the arguments are those that it declares, and it stays within the rows and columns.
        let theirs: Launch<'_> =
            &|y| unsafe { transpose.launch(&device, grid(tiles), (&x, y, m, n), |_| ()) };
        let own: Launch<'_> = &|y| ours::transpose::with(&x, y).over(tiles).run();
        compare(
            &device,
            &format!("Transpose of {rows} × {columns}"),
            [columns, rows],
            [own, theirs],
        )?;
        // SAFETY: the arguments are those that it declares, and it stays within the rows and columns.
        let theirs: Launch<'_> =
            &|y| unsafe { diffuse.launch(&device, grid(tiles), (&x, y, m, n, 0.2f32), |_| ()) };
        let own: Launch<'_> = &|y| ours::diffuse::with(&x, y, 0.2).over(tiles).run();
        compare(&device, &format!("Stencil on {rows} × {columns}"), shape, [own, theirs])?;
    }
    for count in [1 << 17, 50_000].map(|count: usize| count.div_ceil(shrink)) {
        let (bodies, groups) = (device.uniform([count, 4], 2)?, count.div_ceil(THREADS));
        let gravity @ Gravity { time_step, softening } =
            Gravity { time_step: 1e-3, softening: 1e-2 };
        // SAFETY: the arguments are those that it declares, and it stays below the count.
        let theirs: Launch<'_> = &|y| unsafe {
            accelerate.launch(
                &device,
                grid([1, groups]),
                (&bodies, y, count as u32, time_step, softening),
                |_| (),
            )
        };
        let own: Launch<'_> = &|y| ours::accelerate::with(&bodies, y, gravity).over([groups]).run();
        compare(&device, &format!("Step of {count} bodies"), [count, 3], [own, theirs])?;
    }
    Ok(())
}
