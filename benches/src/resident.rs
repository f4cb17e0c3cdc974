//! Work on tensors that are on the GPU, against PyTorch. Both sides allocate each result.

use crate::Outcome;
use crate::chart::Headlines;
use crate::data::{check_product, check_transform, product_flops, random};
use crate::peer::Peer;
use crate::timing::{heading, race, seconds};
use anyaccel::half::{bf16, f16};
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::{Device, FftOptions, Float, Runtime, Tensor, TensorRef};

pub fn run(headlines: &mut Headlines) -> Outcome {
    let runtime = Runtime::builder().select("cuda").build()?;
    println!("{}", runtime.report());
    let mut bench =
        Bench { device: runtime.device()?, cpu: runtime.cpu().clone(), peer: Peer::start()? };

    heading(&["Product", "anyaccel, TFLOP/s", "PyTorch", "Ratio"]);
    bench.product::<f64>(8192)?;
    bench.product::<Complex64>(4096)?;
    bench.product::<f16>(8192)?;
    bench.product::<bf16>(8192)?;

    heading(&["Transform", "anyaccel, ms", "PyTorch", "Ratio"]);
    let shapes: [(&[usize], isize); 5] = [
        (&[16384, 4096], 1),
        (&[1 << 25], 1),
        (&[4096, 10007], 1),
        (&[8192, 8192], 2),
        (&[384, 384, 384], 3),
    ];
    for (shape, axes) in shapes {
        bench.transform::<Complex32, _>("fft", shape, axes, TensorRef::fft_with)?;
        let ratio = bench.transform::<Complex32, _>("ifft", shape, axes, TensorRef::ifft_with)?;
        if shape == shapes[0].0 {
            headlines.set("Inverse FFT, 16384 rows of 4096", "PyTorch", ratio);
        }
    }
    bench.transform::<Complex64, _>("fft", &[8192, 4096], 1, TensorRef::fft_with)?;
    bench.transform::<Complex64, _>("ifft", &[4096, 4096], 2, TensorRef::ifft_with)?;
    for (rows, len, axes) in [(16384, 4096, 1), (8192, 8192, 2)] {
        bench.transform::<f32, _>("rfft", &[rows, len], axes, TensorRef::rfft_with)?;
        bench.transform::<Complex32, _>("irfft", &[rows, len / 2 + 1], axes, |x, options| {
            x.irfft_with(len, options)
        })?;
    }
    Ok(())
}

struct Bench {
    device: Device,
    cpu: Device,
    peer: Peer,
}

impl Bench {
    /// Our seconds and PyTorch's, and our last result.
    fn race<T>(
        &mut self,
        work: impl Fn() -> anyaccel::Result<Tensor<T>>,
    ) -> Outcome<([f64; 2], Tensor<T>)> {
        let mut last = work()?;
        let mut ours = |repeats| {
            seconds(|| {
                (0..repeats).try_for_each(|_| work().map(|result| last = result))?;
                Ok(self.device.synchronize()?)
            })
        };
        let times = race(9, 0.03, [&mut ours, &mut |repeats| self.peer.time(repeats)])?;
        Ok((times, last))
    }

    fn product<T: Float>(&mut self, n: usize) -> Outcome {
        self.peer.ask(&format!("product {} {n} {n} {n}", T::DTYPE))?;
        let [a, b] = [(); 2].map(|()| random::<T>(&[n, n]));
        let (x, y) = (self.device.upload(&a)?, self.device.upload(&b)?);
        let (times, result) = self.race(|| x.matmul(&y))?;
        check_product(&a, &b, &result.download()?)?;
        let [ours, theirs] = times.map(|time| product_flops(T::DTYPE, [n; 3]) / time / 1e12);
        println!("| {}, n = {n} | {ours:.1} | {theirs:.1} | {:.2} |", T::DTYPE, ours / theirs);
        Ok(())
    }

    fn transform<I: Float, O: Float>(
        &mut self,
        name: &str,
        shape: &[usize],
        axes: isize,
        transform: impl Fn(&TensorRef<I>, &FftOptions) -> anyaccel::Result<Tensor<O>>,
    ) -> Outcome<f64> {
        let lens: Vec<String> = shape.iter().map(usize::to_string).collect();
        self.peer.ask(&format!("fft {name} {} {axes} {}", I::DTYPE, lens.join(" ")))?;
        let (input, options) = (random::<I>(shape), FftOptions::new().axes(-axes..0));
        let x = self.device.upload(&input)?;
        let ([ours, theirs], result) = self.race(|| transform(&x, &options))?;
        check_transform(
            &result.download()?,
            &transform(&self.cpu.upload(&input)?, &options)?.download()?,
        )?;
        let label = format!("{axes}D {name}, {} {}", lens.join(" × "), I::DTYPE);
        println!("| {label} | {:.3} | {:.3} | {:.2} |", ours * 1e3, theirs * 1e3, theirs / ours);
        Ok(theirs / ours)
    }
}
