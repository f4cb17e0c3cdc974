//! Whether splitting beats cuBLAS: a model of both times, with figures that are known or are measured.

use super::launches::Loaded;
use super::shape::{Shape, TILE};
use crate::context::call::Call;
use crate::context::memory::pointer;
use crate::ops::blas;
use crate::sys::Handle;
use crate::sys::driver::call;
use anyaccel_core::ops::{self, Op, Precision, Product};
use anyaccel_core::{DType, Layout, Operand, Priority, Result, error};

/// The terms of the product that is timed, the rows of its tiles, and the waves that those make.
const TERMS: usize = 2048;
const TILE_ROWS: usize = 12;
const WAVES: usize = 2;
/// The first warms up, and the fastest counts.
const TRIALS: usize = 4;
/// A measured GPU splits only where that should take less than this share of cuBLAS's time.
const MARGIN: f64 = 0.85;

/// Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Speed {
    pub processors: usize,
    /// For the launches beyond cuBLAS's own.
    launch_time: f64,
    /// For splitting a piece in two passes, and in one.
    piece_times: [f64; 2],
    /// For a tile's start and end, and for each of its chunks.
    tile_time: f64,
    chunk_time: f64,
    /// cuBLAS at its best: its arithmetic, and then its writing of each result.
    cublas_flops: f64,
    cublas_result_time: f64,
}

impl Speed {
    /// That of an H100 or H200, with `wgmma`.
    pub(super) const KNOWN: Self = Self {
        processors: 132,
        launch_time: 13e-6,
        piece_times: [36e-9, 22e-9],
        tile_time: 3e-6,
        chunk_time: 1.1e-6,
        cublas_flops: 52e12,
        cublas_result_time: 1.2e-12,
    };

    pub(super) fn favours(&self, shape: &Shape) -> bool {
        let splitting = |once: bool| {
            let pieces = shape.tiles_read(once) as f64 * shape.chunks as f64;
            pieces * self.piece_times[usize::from(once)]
        };
        let waves = shape.result_tiles().div_ceil(self.processors) as f64;
        let time = self.launch_time
            + splitting(false)
            + splitting(true)
            + waves * (self.tile_time + shape.chunks as f64 * self.chunk_time);
        let each = 2.0 * shape.terms as f64 / self.cublas_flops + self.cublas_result_time;
        shape.is_within_limits() && time < shape.results() * each
    }

    /// Times one product both ways. It has a stream of its own, since the call's may be busy or capturing.
    pub(super) fn measure(call: &Call<'_>, real: &Loaded, processors: usize) -> Result<Self> {
        let session = call.session;
        let stream = session.create_stream(&call.current, Priority::High)?;
        let speed = Call::run(session, &stream, |call| Self::measure_in(call, real, processors));
        session.destroy_stream(&call.current, stream.id());
        speed
    }

    fn measure_in(call: &mut Call<'_>, real: &Loaded, processors: usize) -> Result<Self> {
        let (m, n) = (TILE_ROWS * TILE, (WAVES * processors / TILE_ROWS).max(1) * TILE);
        let mut spare = |bytes: usize| {
            call.spare_bytes(bytes).ok_or_else(|| error!(OutOfMemory, "no room to time a product"))
        };
        let mut matrix = |shape: [usize; 2]| {
            let layout = Layout::contiguous(&shape)?;
            spare(layout.len() * 4).map(|address| Operand::new(address, DType::F32, layout))
        };
        let (both, c) = (matrix([m + n, TERMS])?, matrix([m, n])?);
        // By columns, `b` is read twice.
        let (a, rest) = (both.narrow(0, 0..m), both.narrow(0, m..m + n));
        let b = rest.with_layout(Layout::contiguous(&[TERMS, n])?);
        let Op::Gemm(op) = ops::gemm(&Product::plain(&a, &b), &c, Precision::Default)? else {
            unreachable!("no length is zero")
        };
        let shape = Shape::of(&op, None);
        let mut job = shape.job(&op, [[0; 3]; 2], pointer(spare(shape.workspace_bytes())?));
        // SAFETY: the operands and the workspace are the call's own, and `b` lies right after `a`.
        let [splitting, multiplying, cublas] = unsafe {
            real.fill(call, m + n, &mut job)?;
            [
                least_time(call, &mut |call| real.split(call, &shape, &mut job))?,
                least_time(call, &mut |call| real.multiply(call, &shape, &mut job))?,
                least_time(call, &mut |call| blas::gemm::run(call, &op))?,
            ]
        };
        let pieces = (shape.tiles_read(false) + shape.tiles_read(true)) * shape.chunks;
        let waves = shape.result_tiles().div_ceil(processors);
        let piece_time = splitting / pieces as f64;
        let speed = Self {
            processors,
            piece_times: [1.5 * piece_time, piece_time],
            // Nothing hides a tile's start and end in the `mma.sync` form, and all of a wave's results are written at once.
            tile_time: Self::KNOWN.tile_time + 2.0 * piece_time * processors as f64,
            chunk_time: multiplying / (waves * shape.chunks) as f64,
            cublas_flops: op.flops() / cublas / MARGIN,
            ..Self::KNOWN
        };
        tracing::debug!("timed the split product: {speed:?}");
        Ok(speed)
    }
}

fn least_time(
    call: &mut Call<'_>,
    work: &mut dyn FnMut(&mut Call<'_>) -> Result<()>,
) -> Result<f64> {
    let (api, stream, mut events) =
        (call.current.api, call.stream.handle, [Handle::NULL; TRIALS + 1]);
    // SAFETY: the context is current, the pointers are to locals, and each event is destroyed after its last use.
    unsafe {
        let mut time = || {
            for (position, event) in events.iter_mut().enumerate() {
                call!(api, cuEventCreate(event, 0))?;
                if position > 0 {
                    work(call)?;
                }
                call!(api, cuEventRecord(*event, stream))?;
            }
            call.finish()?;
            events.windows(2).try_fold(f64::INFINITY, |least, pair| {
                let mut milliseconds = 0.0;
                call!(api, cuEventElapsedTime(&mut milliseconds, pair[0], pair[1]))?;
                Ok(least.min(f64::from(milliseconds) / 1e3))
            })
        };
        let least = time();
        for event in events.into_iter().filter(|&event| event != Handle::NULL) {
            (api.cuEventDestroy_v2)(event);
        }
        least
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_large_products_with_long_sums_are_split() {
        let is_split = |dimensions| Speed::KNOWN.favours(&Shape::new(dimensions, false));
        assert!(
            [[2048; 3], [8191; 3], [8192, 8192, 128], [512, 8192, 8192]].map(is_split) == [true; 4]
        );
        assert!(
            [[512; 3], [8192, 8192, 32], [32, 8192, 8192], [128, 128, 1 << 20]].map(is_split)
                == [false; 4]
        );
    }

    #[test]
    fn a_gpu_whose_halves_are_the_slower_never_splits() {
        let chunk_flops = (2 * TILE * TILE * 64 * Speed::KNOWN.processors) as f64;
        let slow = Speed { chunk_time: chunk_flops / 45e12, ..Speed::KNOWN };
        assert!(![2048, 8192, 32_768].iter().any(|&n| slow.favours(&Shape::new([n; 3], false))));
    }
}
