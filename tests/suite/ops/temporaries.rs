//! The memory that operations take beside their inputs and results.

use crate::support::devices::builder;
use anyaccel::{Result, Tensor};

type Operation = fn(&Tensor<f32>) -> Result<usize>;

fn bytes<T: anyaccel::Element>(result: Result<Tensor<T>>) -> Result<usize> {
    let result = result?;
    result.wait().map(|()| result.len() * size_of::<T>())
}

#[test]
fn temporaries_stay_within_twice_the_input() {
    let operations: [(&str, Operation); 8] = [
        ("sort", |x| bytes(x.sort(1))),
        ("argsort", |x| bytes(x.argsort(1))),
        ("top_k", |x| bytes(x.top_k(10, 1).map(|(values, _)| values))),
        ("median", |x| bytes(x.median())),
        ("unique", |x| bytes(x.unique())),
        ("cumsum", |x| bytes(x.cumsum(1))),
        ("softmax", |x| bytes(x.softmax(1))),
        ("var", |x| bytes(x.var_axes([1], 0))),
    ];
    for (name, operation) in operations {
        let device = builder("sim:1").build().unwrap().device().unwrap();
        let x = device.normal::<f32>([2, 100_000], 1).unwrap();
        let (input, result) = (x.len() * size_of::<f32>(), operation(&x).unwrap());
        let temporaries = (device.memory().unwrap().peak() as usize).saturating_sub(input + result);
        // An eighth is left for a sort's counts of digits.
        assert!(temporaries <= 2 * input + input / 8, "{name}: {temporaries} bytes for {input}");
    }
}
