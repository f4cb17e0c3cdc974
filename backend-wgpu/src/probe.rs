//! Finds out which operations a GPU rounds correctly. Shader languages allow an error of a few ulps in a quotient or a
//! root, and two roundings in `fma`.

use crate::gpu::Gpu;
use crate::queue::{Dispatch, storage_buffer};
use crate::target::Rounding;
use crate::wgsl::framed;
use anyaccel_core::Result;
use anyaccel_core::ir::{BinaryOp, Math, Scalar, evaluate};

const CASES: usize = 256;

/// For `f32` and `f64`.
pub(crate) fn rounding(gpu: &Gpu) -> Result<[Rounding; 2]> {
    let double = if gpu.target.has_f64 { of_type(gpu, Scalar::F64)? } else { Rounding::default() };
    Ok([of_type(gpu, Scalar::F32)?, double])
}

fn of_type(gpu: &Gpu, ty: Scalar) -> Result<Rounding> {
    let definitions = format!(
        "@group(0) @binding(1) var<storage, read_write> cases: array<array<{ty}, 3>>;
fn run(block: u32) {{
    let x = cases[thread];
    cases[thread] = array(fma(x[0], x[1], x[2]), x[0] / x[1], sqrt(x[0]));
}}"
    );
    let enables = if ty == Scalar::F64 { "enable wgpu_f64;\n" } else { "" };
    let pipeline =
        gpu.pipeline(&framed(&gpu.target, enables, &definitions, [CASES, 0], [""; 3]), &[true])?;
    let bits = |x: f64| evaluate::convert(Scalar::F64, ty, x.to_bits());
    // The first divisor's reciprocal is subnormal.
    let largest = if ty == Scalar::F64 { f64::MAX } else { f32::MAX.into() };
    let cases: Vec<[u64; 3]> = (0..CASES)
        .map(|case| match case as f64 {
            0.0 => [bits(largest / 3.0), bits(largest), 0],
            x => [bits(x.sqrt()), bits(x.cbrt() + 0.1), bits(-x.sqrt() * (x.cbrt() + 0.1))],
        })
        .collect();
    let mut bytes = vec![0; 3 * CASES * ty.size()];
    bytes
        .chunks_mut(ty.size())
        .zip(cases.as_flattened())
        .for_each(|(bytes, &bits)| evaluate::to_bytes(bits, bytes));

    let buffers = &[storage_buffer(&gpu.device, bytes.len() as u64)?];
    gpu.queue.write(&buffers[0], 0, &bytes)?;
    gpu.queue.dispatch(&Dispatch {
        pipeline: &pipeline,
        buffers,
        words: &[],
        blocks: 0..1,
        work: 1,
        reports_faults: false,
    })?;
    gpu.queue.read(&buffers[0], 0..bytes.len() as u64, |results| bytes.copy_from_slice(results))?;
    let is_exact = |column: usize, exact: &dyn Fn([u64; 3]) -> u64| {
        let results = bytes.chunks(ty.size()).skip(column).step_by(3).map(evaluate::from_bytes);
        results.eq(cases.iter().map(|&case| exact(case)))
    };
    let rounding = Rounding {
        mul_adds: is_exact(0, &|case| evaluate::math(Math::MulAdd, ty, case)),
        quotients: is_exact(1, &|[x, y, _]| evaluate::binary(BinaryOp::Div, ty, x, y)),
        roots: is_exact(2, &|case| evaluate::math(Math::Sqrt, ty, case)),
    };
    tracing::debug!("in {ty} the GPU has {rounding:?}");
    Ok(rounding)
}
