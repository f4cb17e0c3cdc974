//! Two threads share one device. Each has its own stream, so their work overlaps with nothing to
//! set up, and timing events show it.

use anyaccel::ndarray::Array2;
use anyaccel::{Device, Event, Result, TensorRef};

/// Queues some products, and returns events from before and after them.
fn work(x: &TensorRef<f32>) -> Result<[Event; 2]> {
    let device = x.device();
    device.warm_up()?;
    let mut y = x.matmul(x)?;
    let start = device.record_event()?;
    for _ in 0..40 {
        x.matmul_into(x, &mut y)?;
    }
    let end = device.record_event()?;
    assert!(y.download()?.iter().all(|&element| element == x.shape()[0] as f32));
    Ok([start, end])
}

fn main() -> Result<()> {
    let device = Device::auto()?;
    let side = if device.info().processors() > 32 { 2048 } else { 512 };
    // Both threads read this tensor. They wait for its upload by themselves.
    let x = device.upload(&Array2::ones((side, side)))?;
    work(&x)?;

    let origin = device.record_event()?;
    let timings = std::thread::scope(|scope| {
        [(); 2]
            .map(|()| scope.spawn(|| work(&x)))
            .map(|thread| thread.join().expect("the thread panicked"))
    });
    println!("device: {}", device.info());
    let mut spans = Vec::new();
    for (thread, events) in timings.into_iter().enumerate() {
        let [start, end] = events?;
        let span = start.elapsed_since(&origin)?..end.elapsed_since(&origin)?;
        println!("thread {thread} worked from {:.1?} to {:.1?}", span.start, span.end);
        spans.push(span);
    }
    let overlap = spans[0].end.min(spans[1].end).saturating_sub(spans[0].start.max(spans[1].start));
    println!("both were at work for {overlap:.1?}");
    Ok(())
}
