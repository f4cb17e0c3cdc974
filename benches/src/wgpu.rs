//! The wgpu backend on an NVIDIA GPU, against our CUDA backend, cuBLAS and cuFFT as PyTorch calls them, and burn.

use crate::Outcome;
use crate::data::{
    check_agreement, check_product, check_transform, describe, product_flops, random,
};
use crate::peer::Peer;
use crate::timing::{geometric_mean, heading, race, seconds};
use anyaccel::half::{bf16, f16};
use anyaccel::ndarray::s;
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::{Device, Element, FftOptions, Float, Fusion, Result, Runtime, Tensor, formula};
use std::path::Path;
use std::process::Command;

const ROUNDS: usize = 5;
const TURN: f64 = 0.03;
const SIDE: usize = 8192;
/// How far apart the results lie that the backends must agree on.
const CHECKED_STEP: isize = 61;
/// The points in each batch of FFTs.
const POINTS: usize = 1 << 25;

pub fn run(burn: Option<&Path>, parts: &[String]) -> Outcome {
    let open = |kind| {
        Runtime::builder().select(kind).fallback(false).fusion(Fusion::Blocking).build()?.device()
    };
    let (wgpu, is_wanted) =
        (open("wgpu")?, |part: &str| parts.is_empty() || parts.iter().any(|own| own == part));
    println!("{}", wgpu.info());
    if is_wanted("operations") {
        operations([wgpu.clone(), open("cuda")?])?;
    }
    let mut bench = Bench { device: wgpu, peer: Peer::start()? };
    if is_wanted("products") {
        bench.products(burn)?;
    }
    if is_wanted("fft") {
        bench.transforms()?;
    }
    Ok(())
}

/// Each result is asked for, or else it would stay pending and never be computed.
fn time<T: Element>(
    device: &Device,
    repeats: usize,
    work: &dyn Fn() -> Result<Tensor<T>>,
) -> Outcome<f64> {
    seconds(|| {
        (0..repeats).try_for_each(|_| work()?.evaluate())?;
        Ok(device.synchronize()?)
    })
}

struct Inputs {
    x: Tensor<f32>,
    y: Tensor<f32>,
    halves: Tensor<f16>,
    doubles: Tensor<f64>,
}

fn compare<T: Element>(
    name: &str,
    inputs: &[Inputs; 2],
    work: fn(&Inputs) -> Result<Tensor<T>>,
) -> Outcome<f64> {
    let [ours, theirs] = inputs.each_ref().map(|own| {
        let all = work(own)?.cast::<f32>()?;
        all.reshape([all.len()])?.slice(s![..;CHECKED_STEP])?.download()
    });
    let [ours, theirs] = [ours?, theirs?].map(|result| result.into_iter().collect::<Vec<_>>());
    check_agreement(&ours, &theirs, 16)?;
    let [mut on_wgpu, mut on_cuda] =
        inputs.each_ref().map(|own| move |repeats| time(own.x.device(), repeats, &|| work(own)));
    let [ours, theirs] = race(ROUNDS, TURN, [&mut on_wgpu, &mut on_cuda])?;
    println!("| {name} | {:.0} | {:.0} | {:.2} |", ours * 1e6, theirs * 1e6, theirs / ours);
    Ok(theirs / ours)
}

fn operations(devices: [Device; 2]) -> Outcome {
    let [first, second] = devices.map(|device| -> Result<Inputs> {
        let (x, y) = (device.normal::<f32>([SIDE, SIDE], 1)?, device.normal([SIDE, SIDE], 2)?);
        let inputs = Inputs { halves: x.cast()?, doubles: x.cast()?, x, y };
        device.synchronize().map(|()| inputs)
    });
    let inputs = &[first?, second?];
    heading(&["8192 × 8192", "wgpu, µs", "CUDA", "Ratio"]);
    let ratios = [
        compare("x + y", inputs, |own| own.x.add(&own.y))?,
        compare("x + a row", inputs, |own| own.x.add(own.y.slice(s![0, ..])?))?,
        compare("Unaligned x + y", inputs, |own| {
            own.x.slice(s![.., 1..])?.add(own.y.slice(s![.., ..-1])?)
        })?,
        compare("x / y", inputs, |own| own.x.div(&own.y))?,
        compare("exp", inputs, |own| own.x.exp())?,
        compare("sin", inputs, |own| own.x.sin())?,
        compare("tanh", inputs, |own| own.x.tanh())?,
        compare("ln", inputs, |own| formula!(own.x.abs().ln()))?,
        compare("erf", inputs, |own| own.x.erf())?,
        compare("Five fused operations", inputs, |Inputs { x, y, .. }| {
            formula!((x * y + x).abs().sqrt() - y)
        })?,
        compare("x < y", inputs, |own| own.x.less(&own.y))?,
        compare("f16 x + x", inputs, |own| own.halves.add(&own.halves))?,
        compare("f64 exp", inputs, |own| own.doubles.exp())?,
        compare("A transposed copy", inputs, |own| own.x.t().try_clone())?,
        compare("sum", inputs, |own| own.x.sum())?,
        compare("Sums of rows", inputs, |own| own.x.sum_axes([1]))?,
        compare("Sums of rows of 64", inputs, |own| {
            own.x.reshape([SIDE * SIDE / 64, 64])?.sum_axes([1])
        })?,
        compare("Sums of columns", inputs, |own| own.x.sum_axes([0]))?,
        compare("f16 sums of rows", inputs, |own| own.halves.sum_axes([1]))?,
        compare("max", inputs, |own| own.x.max())?,
        compare("argmax of rows", inputs, |own| own.x.argmax_axes([1]))?,
        compare("var of rows", inputs, |own| own.x.var_axes([1], 0))?,
        compare("softmax of rows", inputs, |own| own.x.softmax(1))?,
        compare("Layer norm of rows", inputs, |own| own.x.layer_norm(1.0, 0.0, 1e-5))?,
        compare("cumsum of rows", inputs, |own| own.x.cumsum(1))?,
    ];
    println!("The geometric mean is {:.2}", geometric_mean(&ratios));
    Ok(())
}

struct Bench {
    device: Device,
    peer: Peer,
}

impl Bench {
    /// Our time and the peer's, for the work that it has been asked to prepare.
    fn race<T: Element>(&mut self, work: &dyn Fn() -> Result<Tensor<T>>) -> Outcome<[f64; 2]> {
        let Self { device, peer } = self;
        race(
            ROUNDS,
            TURN,
            [&mut |repeats| time(device, repeats, work), &mut |repeats| peer.time(repeats)],
        )
    }

    fn products(&mut self, burn: Option<&Path>) -> Outcome {
        heading(&["Product", "wgpu, TFLOP/s", "cuBLAS", "Ratio", "burn"]);
        for n in [8192, 4096] {
            self.product::<f32>([n; 3], burn)?;
        }
        for shape in
            [[4001; 3], [2048; 3], [1024; 3], [16384, 384, 384], [256, 256, 65536], [8192, 1, 8192]]
        {
            self.product::<f32>(shape, None)?;
        }
        self.product::<f16>([4096; 3], None)?;
        self.product::<bf16>([4096; 3], None)?;
        self.product::<Complex32>([2048; 3], None)?;
        self.product::<f64>([2048; 3], None)
    }

    fn product<T: Float>(&mut self, shape @ [m, n, k]: [usize; 3], burn: Option<&Path>) -> Outcome {
        let (on_host, rate) = ([[m, k], [k, n]].map(|own| random::<T>(&own)), |seconds| {
            product_flops(T::DTYPE, shape) / seconds / 1e12
        });
        let (a, b) = (self.device.upload(&on_host[0])?, self.device.upload(&on_host[1])?);
        check_product(&on_host[0], &on_host[1], &a.matmul(&b)?.download()?)?;
        self.peer.ask(&format!("product {} {m} {n} {k}", T::DTYPE))?;
        let [ours, theirs] = self.race(&|| a.matmul(&b))?.map(rate);
        let burn = burn
            .map(|program| time_burn(program, n))
            .transpose()?
            .map_or(String::new(), |own| format!("{:.1}", rate(own)));
        println!(
            "| {}, {} | {ours:.1} | {theirs:.1} | {:.2} | {burn} |",
            T::DTYPE,
            describe(shape),
            ours / theirs
        );
        Ok(())
    }

    fn transforms(&mut self) -> Outcome {
        heading(&["FFTs of 2²⁵ points in all", "wgpu, µs", "cuFFT", "Ratio"]);
        let mut ratios = Vec::new();
        for len in [16, 64, 256, 1000, 1024, 2048, 4096, 16_384, 65_536, 1 << 20, 1009] {
            ratios.push(
                self.transform::<Complex32, _>("fft", &[len], |x, options| x.fft_with(options))?,
            );
        }
        ratios.push(
            self.transform::<Complex32, _>("fft", &[512, 512], |x, options| x.fft_with(options))?,
        );
        ratios.push(
            self.transform::<Complex64, _>("fft", &[1024], |x, options| x.fft_with(options))?,
        );
        for len in [1024, 4096] {
            ratios
                .push(self.transform::<f32, _>("rfft", &[len], |x, options| x.rfft_with(options))?);
        }
        println!("The geometric mean is {:.2}", geometric_mean(&ratios));
        Ok(())
    }

    fn transform<T: Float, U: Float>(
        &mut self,
        function: &str,
        lens: &[usize],
        work: fn(&Tensor<T>, &FftOptions) -> Result<Tensor<U>>,
    ) -> Outcome<f64> {
        let shape = [&[POINTS / lens.iter().product::<usize>()], lens].concat();
        let (on_host, options) =
            (random::<T>(&shape), FftOptions::new().axes(Vec::from_iter(1..shape.len())));
        let x = self.device.upload(&on_host)?;
        check_transform(
            &work(&x, &options)?.download()?,
            &work(&Device::cpu().upload(&on_host)?, &options)?.download()?,
        )?;
        let lens: Vec<_> = lens.iter().map(usize::to_string).collect();
        self.peer.ask(&format!(
            "fft {function} {} {} {} {}",
            T::DTYPE,
            lens.len(),
            shape[0],
            lens.join(" ")
        ))?;
        let [ours, theirs] = self.race(&|| work(&x, &options))?;
        println!(
            "| {}, {} | {:.0} | {:.0} | {:.2} |",
            T::DTYPE,
            lens.join(" × "),
            ours * 1e6,
            theirs * 1e6,
            theirs / ours
        );
        Ok(theirs / ours)
    }
}

fn time_burn(program: &Path, n: usize) -> Outcome<f64> {
    let output = Command::new(program).arg(n.to_string()).output()?;
    let failure = |_| format!("{}: {}", program.display(), String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).trim().parse().map_err(failure)?)
}
