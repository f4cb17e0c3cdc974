//! Single-precision products of tensors on the GPU against cuBLAS, as PyTorch calls it: their speed at
//! many shapes, and their error.

use crate::Outcome;
use crate::chart::Headlines;
use crate::data::{describe, product_flops};
use crate::peer::Peer;
use crate::timing::{heading, race, seconds};
use anyaccel::ndarray::s;
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::{Device, Field, Result, Runtime, Tensor, TensorRef};

const SHAPES: [[usize; 3]; 21] = [
    [8192; 3],
    [8191; 3],
    [4096; 3],
    [2048; 3],
    [1536; 3],
    [1200; 3],
    [1024; 3],
    [512; 3],
    [128; 3],
    [8192, 8192, 512],
    [8192, 8192, 128],
    [8192, 8192, 64],
    [16384, 1536, 384],
    [16384, 384, 384],
    [4096, 384, 1536],
    [256, 8192, 8192],
    [8192, 192, 8192],
    [32, 8192, 8192],
    [1024, 1024, 32768],
    [700, 700, 8192],
    [256, 256, 65536],
];

pub fn run(headlines: &mut Headlines) -> Outcome {
    let device = Runtime::builder().select("cuda").build()?.device()?;
    println!("{}", device.info());
    let mut bench = Bench { device, peer: Peer::start()?, seed: 0 };
    heading(&[
        "m × n × k",
        "anyaccel, TFLOP/s",
        "cuBLAS",
        "Ratio",
        "Error on normal data: anyaccel",
        "cuBLAS",
        "On positive data: anyaccel",
        "cuBLAS",
    ]);
    for shape in SHAPES {
        let ratio = bench.row::<f32>(shape, "")?;
        if shape == [8192; 3] {
            headlines.set("f32 product on the GPU, n = 8192", "cuBLAS", ratio);
        }
    }
    let ratio = bench.row::<Complex32>([8192; 3], ", Complex32")?;
    headlines.set("Complex32 product on the GPU, n = 8192", "cuBLAS", ratio);
    bench.row::<Complex32>([1024; 3], ", Complex32")?;

    heading(&["Batch", "anyaccel, TFLOP/s", "cuBLAS", "Ratio"]);
    for (count, n) in [(64, 1024), (256, 512), (1024, 256), (4096, 128)] {
        let [a, b] = [1, 2].map(|seed| bench.device.normal::<f32>([count, n, n], seed));
        println!("| {count} of {n} | {} |", bench.speed(&*a?, &*b?)?.0);
    }

    heading(&[
        "n = 8192, with elements too small to split",
        "anyaccel, TFLOP/s",
        "cuBLAS",
        "Ratio",
    ]);
    let [mut a, b] = bench.factors::<f32>([8192; 3], false)?;
    a.slice_mut(s![.., 0])?.fill(1e-30)?;
    println!("| One in every row | {} |", bench.speed(&a, &b)?.0);
    // The halves are tried, and fail their check.
    let units = bench.device.uniform::<f32>([8192], 1)?.mul(35.0)?.exp()?;
    let opposed = bench.speed(&*a.mul(&units)?, &*b.div(units.insert_axis(1)?)?)?;
    println!("| A third, which meet the other factor's largest | {} |", opposed.0);
    let [a, b] = [a, b].map(|x| anyaccel::formula!(x * (-50 * x.abs()).exp()));
    let (a, b) = (a?, b?);
    for n in [8192, 4096, 2048, 1024] {
        let (cells, ratio, _) = bench
            .speed(&*a.slice(s![..n, ..n])?.try_clone()?, &*b.slice(s![..n, ..n])?.try_clone()?)?;
        println!("| Most, in both factors, n = {n} | {cells} |");
        if n == 8192 {
            headlines.set("f32 product of mostly tiny numbers", "cuBLAS", ratio);
        }
    }
    Ok(())
}

struct Bench {
    device: Device,
    peer: Peer,
    seed: u64,
}

/// A type, and how its random numbers and its double-precision twin are made.
trait Single: Field {
    type Double: Field<Part = f64>;

    fn random(
        device: &Device,
        shape: [usize; 2],
        is_positive: bool,
        seed: u64,
    ) -> Result<Tensor<Self>>;
    fn widened(x: &TensorRef<Self>) -> Result<Tensor<Self::Double>>;
}

impl Single for f32 {
    type Double = f64;

    fn random(
        device: &Device,
        shape: [usize; 2],
        is_positive: bool,
        seed: u64,
    ) -> Result<Tensor<Self>> {
        if is_positive { device.uniform(shape, seed) } else { device.normal(shape, seed) }
    }

    fn widened(x: &TensorRef<Self>) -> Result<Tensor<f64>> {
        x.cast()
    }
}

impl Single for Complex32 {
    type Double = Complex64;

    fn random(
        device: &Device,
        shape: [usize; 2],
        is_positive: bool,
        seed: u64,
    ) -> Result<Tensor<Self>> {
        let [re, im] = [seed, !seed].map(|seed| f32::random(device, shape, is_positive, seed));
        re?.with_imag(im?)
    }

    fn widened(x: &TensorRef<Self>) -> Result<Tensor<Complex64>> {
        x.cast()
    }
}

/// `‖c − a · b‖ / ‖a · b‖`, against the product in double precision.
fn error<T: Single>(a: &TensorRef<T>, b: &TensorRef<T>, c: &TensorRef<T>) -> Outcome<f64> {
    let exact = T::widened(a)?.matmul(&*T::widened(b)?)?;
    let error = T::widened(c)?.sub(&exact)?.norm()?.item()? / exact.norm()?.item()?;
    let bound = f64::from(f32::EPSILON) * (a.shape()[a.ndim() - 1] as f64).sqrt();
    if error <= bound {
        Ok(error)
    } else {
        Err(format!("a wrong result: its error is {error:e}").into())
    }
}

impl Bench {
    fn factors<T: Single>(
        &mut self,
        [m, n, k]: [usize; 3],
        is_positive: bool,
    ) -> Outcome<[Tensor<T>; 2]> {
        self.seed += 2;
        let factor = |shape, seed| T::random(&self.device, shape, is_positive, seed);
        Ok([factor([m, k], self.seed)?, factor([k, n], self.seed + 1)?])
    }

    /// The table's cells, the ratio, and the error of our last result.
    fn speed<T: Single>(
        &mut self,
        a: &TensorRef<T>,
        b: &TensorRef<T>,
    ) -> Outcome<(String, f64, f64)> {
        let (&[ref batch @ .., m, k], &[.., n]) = (a.shape(), b.shape()) else {
            return Err("no matrices".into());
        };
        let (shape, count) = (
            [m * batch.iter().product::<usize>(), n, k],
            batch.first().map_or(String::new(), usize::to_string),
        );
        self.peer.ask(&format!("product {} {m} {n} {k} {count}", T::DTYPE))?;
        let mut last = a.matmul(b)?;
        let mut ours = |repeats| {
            seconds(|| {
                (0..repeats).try_for_each(|_| a.matmul(b).map(|result| last = result))?;
                Ok(self.device.synchronize()?)
            })
        };
        let times = race(7, 0.02, [&mut ours, &mut |repeats| self.peer.time(repeats)])?;
        let [ours, theirs] = times.map(|time| product_flops(T::DTYPE, shape) / time / 1e12);
        Ok((
            format!("{ours:.1} | {theirs:.1} | {:.2}", ours / theirs),
            ours / theirs,
            error(a, b, &last)?,
        ))
    }

    fn row<T: Single>(&mut self, shape @ [m, n, k]: [usize; 3], note: &str) -> Outcome<f64> {
        let [a, b] = self.factors::<T>(shape, false)?;
        let (speed, ratio, on_normal) = self.speed(&a, &b)?;
        let [a, b] = self.factors::<T>(shape, true)?;
        let mut errors = Vec::new();
        for (ours, data) in [(on_normal, "normal"), (error(&a, &b, &*a.matmul(&b)?)?, "positive")] {
            let theirs: f64 =
                self.peer.ask(&format!("error {} {data} {m} {n} {k}", T::DTYPE))?.parse()?;
            errors.push(format!("{ours:.1e} | {theirs:.1e}"));
        }
        println!("| {}{note} | {speed} | {} |", describe(shape), errors.join(" | "));
        Ok(ratio)
    }
}
