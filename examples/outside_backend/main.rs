//! Adds a kind of device from outside the library, and tests it.

mod interpreter;

use anyaccel::{Runtime, Verify, ndarray::array, testing};

fn main() -> anyaccel::Result<()> {
    let runtime = Runtime::builder()
        .register(interpreter::NAME, interpreter::discover)
        // Without this line, `ACCEL=interpreter` would choose it, and `auto` would rank it among the GPUs.
        .select(interpreter::NAME)
        // Verifying holds each of its results to the CPU's, which is how to find a new backend's faults.
        .verify(Verify::Results)
        .build()?;
    println!("{}", runtime.report());
    let device = runtime.device()?;
    let a = device.upload(&array![[1.0f32, 2.0], [3.0, 4.0]])?;
    println!("{}", a.matmul(&a.t())?.sqrt()?.cumsum(1)?.download()?);
    for check in testing::self_test(&device) {
        check.error().map_or(Ok(()), |error| Err(error.clone()))?;
        println!(
            "{}: {}",
            check.name(),
            if check.is_supported() { "passed" } else { "not supported" }
        );
    }
    println!("{}", device.stats());
    Ok(())
}
