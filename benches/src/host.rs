//! Work that starts and ends in ordinary host memory. Every result is a newly allocated array.

use crate::Outcome;
use crate::chart::Headlines;
use crate::data::{check_product, random};
use crate::peer::Peer;
use crate::timing::{heading, race, seconds};
use anyaccel::ndarray::ArrayD;
use anyaccel::{Float, Runtime};

const GIGABYTE: usize = 1 << 30;

fn multiply<T: Float>(runtime: &Runtime, [a, b]: &[ArrayD<T>; 2], repeats: usize) -> Outcome<f64> {
    seconds(|| (0..repeats).try_for_each(|_| Ok(runtime.matmul(a, b).map(drop)?)))
}

fn row(label: &str, [ours, theirs]: [f64; 2]) {
    println!("| {label} | {:.1} | {:.1} | {:.1} |", ours * 1e3, theirs * 1e3, theirs / ours);
}

pub fn against_peers(headlines: &mut Headlines) -> Outcome {
    let (runtime, mut peer) = (Runtime::builder().select("cuda").build()?, Peer::start()?);
    let device = runtime.device()?;
    println!("{}, {}", device.info(), runtime.cpu().info());

    heading(&["Product", "anyaccel, ms", "CuPy", "Ratio"]);
    for n in [4096, 8192] {
        let ratio = product::<f32>(&runtime, &mut peer, n)?;
        if n == 8192 {
            headlines.set("f32 product of host arrays, n = 8192", "CuPy", ratio);
        }
        product::<f64>(&runtime, &mut peer, n)?;
    }

    heading(&["1 GiB", "anyaccel, ms", "PyTorch", "Ratio"]);
    let data = random::<f32>(&[GIGABYTE / 4]);
    let (tensor, mut existing) = (device.upload(&data)?, data.mapv(|x| x + 1.0));
    let mut compare = |label: &str,
                       request: String,
                       work: &mut dyn FnMut() -> anyaccel::Result<()>| {
        peer.ask(&request)?;
        let mut ours = |repeats| seconds(|| Ok((0..repeats).try_for_each(|_| work())?));
        race(5, 0.05, [&mut ours, &mut |repeats| peer.time(repeats)]).map(|times| row(label, times))
    };
    compare("Upload", format!("upload {GIGABYTE}"), &mut || device.upload(&data)?.wait())?;
    compare("Download to a new array", format!("download {GIGABYTE} new"), &mut || {
        tensor.download().map(drop)
    })?;
    compare("Download to an existing array", format!("download {GIGABYTE} existing"), &mut || {
        tensor.download_into(&mut existing)
    })?;
    if existing != data || tensor.download()? != data {
        return Err("the data changed on its way".into());
    }
    Ok(())
}

fn product<T: Float>(runtime: &Runtime, peer: &mut Peer, n: usize) -> Outcome<f64> {
    peer.ask(&format!("host_product {} {n}", T::DTYPE))?;
    let factors = [(); 2].map(|()| random::<T>(&[n, n]));
    check_product(&factors[0], &factors[1], &runtime.matmul(&factors[0], &factors[1])?)?;
    let times = race(
        7,
        0.05,
        [&mut |repeats| multiply(runtime, &factors, repeats), &mut |repeats| peer.time(repeats)],
    )?;
    row(&format!("{}, n = {n}", T::DTYPE), times);
    Ok(times[1] / times[0])
}

pub fn placement() -> Outcome {
    let [auto, cpu, gpu] =
        ["auto", "cpu", "cuda"].map(|selection| Runtime::builder().select(selection).build());
    let runtimes = [auto?, cpu?, gpu?];
    runtimes.iter().try_for_each(Runtime::warm_up)?;
    println!("{}, {}", runtimes[2].device()?.info(), runtimes[1].cpu().info());
    heading(&["n", "auto, µs", "CPU", "GPU", "auto / the better", "Chosen"]);
    for n in [16, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096, 8192] {
        let factors = [(); 2].map(|()| random::<f32>(&[n, n]));
        // Enough calls for `auto` to have timed each route that is close.
        multiply(&runtimes[0], &factors, 10)?;
        let [mut auto, mut cpu, mut gpu] =
            runtimes.each_ref().map(|runtime| |repeats| multiply(runtime, &factors, repeats));
        let times = race(if n > 2048 { 3 } else { 15 }, 0.01, [&mut auto, &mut cpu, &mut gpu])?;
        let (result, placements) =
            Runtime::explain(|| runtimes[0].matmul(&factors[0], &factors[1]));
        check_product(&factors[0], &factors[1], &result?)?;
        let ([auto, cpu, gpu], chosen) =
            (times.map(|time| time * 1e6), &placements[0].devices()[0]);
        println!(
            "| {n} | {auto:.1} | {cpu:.1} | {gpu:.1} | {:.2} | {chosen} |",
            auto / cpu.min(gpu)
        );
    }
    Ok(())
}
