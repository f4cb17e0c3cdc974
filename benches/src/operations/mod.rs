//! Array operations on several shapes, against the faster of PyTorch and CuPy, or on the CPU of PyTorch and NumPy. Both
//! sides get the same inputs and allocate each result.

mod cases;

use crate::Outcome;
use crate::chart::Headlines;
use crate::peer::Peer;
use crate::timing::{geometric_mean, heading, race, seconds};
use anyaccel::ndarray::Array1;
use anyaccel::{Device, Fusion, Runtime};
use cases::{CASES, Case, Inputs, RANDOM, Shape};
use std::collections::HashMap;

const TARGET: f64 = 0.85;
/// A peer that takes longer than this is timed once.
const SLOW: f64 = 0.1;

fn shapes(is_cpu: bool) -> [(&'static str, Shape); 6] {
    let (side, [rows, columns]) =
        if is_cpu { (2048, [1 << 16, 32]) } else { (8192, [1 << 21, 16]) };
    let shape = |rows, columns, step, axis| Shape { rows, columns, step, axis };
    [
        ("Small", shape(64, 64, 1, 1)),
        ("Large", shape(side, side, 1, 1)),
        ("Narrow", shape(rows, columns, 1, 1)),
        ("Tall", shape(rows, columns, 1, 0)),
        ("Gaps", shape(side / 2, side / 2, 2, 1)),
        ("Flat", shape(1, side * side, 1, 1)),
    ]
}

fn check(case: &Case, (len, ours): (usize, Array1<f64>), reply: &[f64]) -> Outcome {
    let theirs = Array1::from_iter(reply[1..].iter().copied());
    let norm = |x: &Array1<f64>| x.dot(x).sqrt();
    let is_right = len as f64 == reply[0]
        && match RANDOM.contains(&case.name) {
            true => {
                (ours.sum() - theirs.sum()).abs() < 8.0 * norm(&theirs)
                    && (norm(&ours) / norm(&theirs) - 1.0).abs() < 0.3
            }
            false => norm(&(&ours - &theirs)) <= 1e-4 * norm(&theirs),
        };
    if is_right {
        Ok(())
    } else {
        Err(format!("{} is wrong: {len} elements, {ours:.4}, not {theirs:.4}", case.name).into())
    }
}

/// Our seconds, the ratio, and the peer.
fn measure(
    device: &Device,
    case: &Case,
    inputs: &Inputs,
    peer: &mut Peer,
) -> Outcome<(f64, f64, String)> {
    let reply = peer.ask(&format!("prepare {}", case.name))?;
    let (name, numbers) = reply.split_once(' ').ok_or("the peer gave no samples")?;
    check(
        case,
        (case.run)(inputs)?.samples()?,
        &numbers.split(' ').map(str::parse).collect::<Result<Vec<_>, _>>()?,
    )?;
    let mut ours = |repeats| {
        seconds(|| {
            Ok((0..repeats)
                .try_for_each(|_| (case.run)(inputs)?.evaluate())
                .and_then(|()| device.synchronize())?)
        })
    };
    let (turn, once) = (if device.is_cpu() { 0.012 } else { 0.004 }, peer.time(1)?);
    let [ours, theirs] = match once > SLOW {
        true => [race(3, turn, [&mut ours])?[0], once],
        false => race(5, turn, [&mut ours, &mut |repeats| peer.time(repeats)])?,
    };
    Ok((ours, theirs / ours, name.to_owned()))
}

/// With no names, it runs every operation.
pub fn run(names: &[String], headlines: &mut Headlines) -> Outcome {
    let runtime = Runtime::builder().fusion(Fusion::Blocking).build()?;
    let device = runtime.device()?;
    println!("{}", device.info());
    let mut peer = Peer::start_script(
        include_str!("../../operations.py"),
        if device.is_cpu() { "cpu" } else { "gpu" },
    )?;
    let cases: Vec<_> = CASES
        .iter()
        .filter(|case| names.is_empty() || names.iter().any(|name| name == case.name))
        .collect();
    let (folder, shapes) = (tempfile::tempdir()?, shapes(device.is_cpu()));
    let (mut cells, mut ratios) = (HashMap::new(), Vec::new());
    for (title, shape @ Shape { rows, columns, step, axis }) in shapes {
        let own: Vec<_> = cases.iter().filter(|case| case.shapes.contains(&title[..1])).collect();
        if own.is_empty() {
            continue;
        }
        let inputs = Inputs::new(&device, shape)?;
        inputs.write(folder.path())?;
        peer.ask(&format!("inputs {} {rows} {columns} {step} {axis}", folder.path().display()))?;
        // Both sides compile their kernels at once.
        std::thread::scope(|scope| {
            for cases in own.chunks(own.len().div_ceil(12)).filter(|_| !device.is_cpu()) {
                scope.spawn(|| {
                    cases.iter().for_each(|case| {
                        _ = (case.run)(&inputs).and_then(|result| result.evaluate())
                    })
                });
            }
            peer.ask(&format!(
                "warm {}",
                own.iter()
                    .map(|case| case.name)
                    .filter(|_| title == "Small")
                    .collect::<Vec<_>>()
                    .join(" ")
            ))
        })?;
        for case in own {
            let (ours, ratio, name) = measure(&device, case, &inputs, &mut peer)?;
            eprintln!("{title} {}: {:.1} µs, {ratio:.2} times {name}", case.name, ours * 1e6);
            cells.insert(
                (case.name, title),
                format!(
                    "{:.0}, {ratio:.2}{}",
                    ours * 1e6,
                    if name == "PyTorch" { "" } else { "*" }
                ),
            );
            ratios.push(ratio);
        }
    }
    heading(&[&["Operation"][..], &shapes.map(|(title, _)| title)].concat());
    for case in cases {
        let row = shapes.map(|(title, _)| cells.remove(&(case.name, title)).unwrap_or_default());
        println!("| {} | {} |", case.name, row.join(" | "));
    }
    let (least, below) = (
        ratios.iter().copied().fold(f64::INFINITY, f64::min),
        ratios.iter().filter(|&&ratio| ratio < TARGET).count(),
    );
    println!(
        "\nEach cell is anyaccel's microseconds, and how many times as fast it is as PyTorch, or with * the other peer."
    );
    println!(
        "The geometric mean is {:.2}, and the least {least:.2}. Of {}, {below} are below {TARGET}.",
        geometric_mean(&ratios),
        ratios.len()
    );
    let (place, peer) =
        if device.is_cpu() { ("CPU", "PyTorch or NumPy") } else { ("GPU", "PyTorch or CuPy") };
    headlines.set(&format!("Array operations, {place}: the mean"), peer, geometric_mean(&ratios));
    headlines.set(&format!("Array operations, {place}: the worst"), peer, least);
    Ok(())
}
