//! Times rivals in turn, so that a drifting clock or a noisy neighbour hits them alike.

use crate::Outcome;
use std::time::Instant;

/// Does its work so many times, waits for it, and returns the seconds that this took.
pub type Rival<'a> = &'a mut dyn FnMut(usize) -> Outcome<f64>;

pub fn seconds(work: impl FnOnce() -> Outcome) -> Outcome<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

/// Each rival's median seconds for one piece of work, over `rounds` turns of about `turn` seconds.
pub fn race<const N: usize>(
    rounds: usize,
    turn: f64,
    mut rivals: [Rival<'_>; N],
) -> Outcome<[f64; N]> {
    let mut repeats = [1; N];
    for (rival, repeats) in rivals.iter_mut().zip(&mut repeats) {
        rival(1)?;
        // One short piece of work is mostly the wait for it, so the count is found in two steps.
        let few = (turn / 8.0 / rival(1)?).ceil() as usize;
        *repeats = (turn * few as f64 / rival(few)?).ceil() as usize;
    }
    let mut samples = [const { Vec::new() }; N];
    for round in 0..rounds {
        for index in (0..N).map(|place| (place + round) % N) {
            samples[index].push(rivals[index](repeats[index])? / repeats[index] as f64);
        }
    }
    Ok(samples.map(|mut samples| quantile(&mut samples, 0.5)))
}

pub fn quantile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}

pub fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// Starts a Markdown table.
pub fn heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
