//! How long a 100 Hz thread waits for an upload, a product and a download of 256 × 256 `f32`.

use crate::Outcome;
use crate::data::{check_product, random};
use crate::timing::{heading, quantile, seconds};
use anyaccel::{Device, Priority, Runtime};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(10);

pub fn run(samples: usize) -> Outcome {
    let device = Runtime::builder().select("cuda").build()?.device()?;
    println!("{}, {samples} samples each", device.info());
    heading(&["The 100 Hz thread", "Median, ms", "99.9th percentile", "Worst"]);
    measure("Alone", &device, Priority::Normal, samples)?;

    let (large, busy) = (device.upload(&random::<f32>(&[8192, 8192]))?, AtomicBool::new(true));
    let mut output = large.matmul(&large)?;
    std::thread::scope(|scope| {
        let neighbour = scope.spawn(|| -> anyaccel::Result<()> {
            while busy.load(Relaxed) {
                (0..4).try_for_each(|_| large.matmul_into(&large, &mut output))?;
                output.wait()?;
            }
            Ok(())
        });
        let outcome = measure("Beside products of n = 8192", &device, Priority::Normal, samples)
            .and_then(|()| {
                measure("The same, on a high-priority stream", &device, Priority::High, samples)
            });
        busy.store(false, Relaxed);
        neighbour.join().map_err(|_| "the neighbour panicked")??;
        outcome
    })
}

fn measure(label: &str, device: &Device, priority: Priority, samples: usize) -> Outcome {
    let [frame, weights, mut result] = [(); 3].map(|()| random::<f32>(&[256, 256]));
    let mut times = device.stream(priority)?.run(|| -> Outcome<Vec<f64>> {
        device.warm_up()?;
        let on_device = device.upload(&weights)?;
        let mut round_trip =
            || Ok(device.upload(&frame)?.matmul(&on_device)?.download_into(&mut result)?);
        round_trip()?;
        let start = Instant::now();
        let sample = |tick: usize| {
            std::thread::sleep((PERIOD * tick as u32).saturating_sub(start.elapsed()));
            seconds(&mut round_trip)
        };
        (0..samples.max(1)).map(sample).collect()
    })?;
    check_product(&frame, &weights, &result)?;
    let [median, high, worst] = [0.5, 0.999, 1.0].map(|share| quantile(&mut times, share) * 1e3);
    println!("| {label} | {median:.2} | {high:.2} | {worst:.2} |");
    Ok(())
}
