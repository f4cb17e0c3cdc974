//! Adds a kind of device from outside the library, and tests it.

mod textbook;

use anyaccel::{Family, Runtime, Verify, ndarray::array, testing};

fn main() -> anyaccel::Result<()> {
    // Verifying holds each of its results to the CPU's, which is how to find a new backend's faults.
    let runtime =
        Runtime::builder().backends([textbook::backend()]).verify(Verify::Results).build()?;
    let device = runtime.device()?;
    let a = array![[1.0f32, 2.0], [3.0, 4.0]];
    println!("{}\n{}", device.info(), runtime.matmul(&a, &a)?);
    for check in testing::self_test(&device) {
        check.error().map_or(Ok(()), |error| Err(error.clone()))?;
        println!("{}: passed", check.name());
    }
    println!("{} products ran on {device}", device.stats().operations_of(Family::Product));
    Ok(())
}
