//! What each rank of the cluster benchmarks does.

use super::LENGTHS;
use crate::Outcome;
use crate::timing::{quantile, race, seconds};
use anyaccel::iterative::Solver;
use anyaccel::ndarray::s;
use anyaccel::num_complex::Complex32;
use anyaccel::sparse::CsrMatrix;
use anyaccel::{FftOptions, Field, Float, Reduction, Result, Tensor, TensorRef};
use anyaccel_cluster::{Boundary, Cluster, DistributedCsr, DistributedTensor};

/// Follows the name of work that is done with no cluster.
pub(super) const PLAIN: &str = ", plain";
const ITERATIONS: usize = 20;

/// The same work in two ways. Each gives this rank's part of the result.
struct Pair<'a, T> {
    name: &'a str,
    divided: &'a mut dyn FnMut() -> Result<Tensor<T>>,
    plain: &'a mut dyn FnMut() -> Result<Tensor<T>>,
}

struct Rank {
    cluster: Cluster,
    /// Whether the plain way is timed too.
    compares: bool,
}

pub fn run(part: &str) -> Outcome {
    let rank = Rank { cluster: Cluster::join()?, compares: part == "overhead" };
    if part == "messages" { rank.messages() } else { rank.dense().and_then(|()| rank.sparse()) }
}

fn smooth(padded: &TensorRef<f32>) -> Result<Tensor<f32>> {
    padded.slice(s![..-2, ..])?.add(padded.slice(s![2.., ..])?)?.mul(0.5)
}

impl Rank {
    fn report(&self, name: &str, seconds: f64) {
        if self.cluster.rank() == 0 {
            println!("{name}\t{seconds}");
        }
    }

    /// The slowest rank's seconds, so that all choose the same number of repeats.
    fn time(&self, repeats: usize, work: &mut dyn FnMut() -> Result<()>) -> Outcome<f64> {
        let device = self.cluster.device();
        self.cluster.barrier()?;
        let own = seconds(|| {
            Ok((0..repeats).try_for_each(|_| work()).and_then(|()| device.synchronize())?)
        })?;
        let mut slowest = device.full([], own)?;
        self.cluster.all_reduce(&mut slowest, Reduction::Max)?;
        Ok(slowest.item()?)
    }

    fn measure<T: Field>(&self, Pair { name, divided, plain }: Pair<'_, T>) -> Outcome {
        let (found, wanted) = (self.cluster.all_gather(&*divided()?, 0)?, plain()?);
        let error = found.sub(&wanted)?.norm()?.div(&wanted.norm()?)?.item()?.widen().re;
        if error.is_nan() || error > 1e-5 {
            return Err(format!("{name} is off by {error:e}").into());
        }
        let mut divided = |repeats| self.time(repeats, &mut || divided()?.evaluate());
        if self.compares {
            let [divided, plain] = race(
                21,
                0.05,
                [&mut divided, &mut |repeats| self.time(repeats, &mut || plain()?.evaluate())],
            )?;
            self.report(name, divided);
            self.report(&format!("{name}{PLAIN}"), plain);
        } else {
            self.report(name, race(3, 0.1, [&mut divided])?[0]);
        }
        Ok(())
    }

    fn divide<T: Field>(&self, whole: &TensorRef<T>) -> Result<DistributedTensor<T>> {
        DistributedTensor::from_local(&self.cluster, self.cluster.scatter(Some(whole), 0, 0)?, 0)
    }

    fn dense(&self) -> Outcome {
        let (device, order) = (self.cluster.device(), if self.compares { 2048 } else { 4096 });
        let (a, b) = (device.normal::<f32>([order; 2], 1)?, device.normal::<f32>([order; 2], 2)?);
        let (x, y) = (self.divide(&a)?, self.divide(&b)?);
        self.measure(Pair {
            name: &format!("Product, {order}"),
            divided: &mut || Ok(x.matmul(&y)?.into_local()),
            plain: &mut || a.matmul(&b),
        })?;
        self.measure(Pair {
            name: &format!("Standardising, {order} × {order}"),
            divided: &mut || {
                let (mean, norm) = (x.mean()?, x.norm()?);
                Ok(x.map(|own| own.sub(&mean)?.div(&norm))?.into_local())
            },
            plain: &mut || a.sub(&a.mean()?)?.div(&a.norm()?),
        })?;
        let (mut halo, padded) = (x.with_halo(1, Boundary::Fixed)?, device.zeros([1, order])?);
        let padded = anyaccel::concatenate(&[&padded, &a, &padded], 0)?;
        self.measure(Pair {
            name: &format!("Stencil, {order} × {order}"),
            divided: &mut || halo.exchange().and_then(|()| smooth(halo.padded())),
            plain: &mut || smooth(&padded),
        })?;
        let (signal, options) = (a.cast::<Complex32>()?, FftOptions::new().all_axes());
        let divided = self.divide(&signal)?;
        self.measure(Pair {
            name: &format!("FFT, {order} × {order}"),
            divided: &mut || Ok(divided.fft_with(&options)?.into_local()),
            plain: &mut || signal.fft_with(&options),
        })
    }

    fn sparse(&self) -> Outcome {
        let (device, side) = (self.cluster.device(), 1024usize);
        let (len, b) = (side * side, device.normal::<f64>([side * side], 3)?);
        let entries = |points: std::ops::Range<usize>| -> (Vec<_>, Vec<_>, Vec<_>) {
            let stencil = |at: usize| {
                [at, at.wrapping_sub(1), at + 1, at.wrapping_sub(side), at + side]
                    .map(|other| (at, other, if other == at { 4.0 } else { -1.0 }))
            };
            points.flat_map(stencil).filter(|entry| entry.1 < len).collect()
        };
        let own = self.divide(&b)?;
        let (all, mine) = (entries(0..len), entries(own.range()));
        let whole = CsrMatrix::from_triplets(device, [len; 2], &all.0, &all.1, &all.2)?;
        let divided =
            DistributedCsr::from_triplets(&self.cluster, [len; 2], &mine.0, &mine.1, &mine.2)?;
        let solver = || Solver::new().max_iterations(ITERATIONS).allow_unconverged();
        self.measure(Pair {
            name: &format!("{ITERATIONS} steps of CG, {side} × {side} points"),
            divided: &mut || Ok(solver().cg(&divided, own.local())?.into_x()),
            plain: &mut || Ok(solver().cg(&whole, &b)?.into_x()),
        })
    }

    /// As in `all_reduce.py`.
    fn messages(&self) -> Outcome {
        let (cluster, device) = (&self.cluster, self.cluster.device());
        for len in LENGTHS {
            let repeats = ((1 << 22) / len).clamp(2, 2000);
            let median = |work: &mut dyn FnMut() -> Result<()>| -> Outcome<f64> {
                let mut samples =
                    (0..7).map(|_| self.time(repeats, work)).collect::<Outcome<Vec<_>>>()?;
                Ok(quantile(&mut samples, 0.5) / repeats as f64)
            };
            let mut x = device.uniform::<f32>([len], cluster.rank() as u64)?;
            let wanted = x.add(&cluster.shift(&x, 1)?)?.download()?;
            cluster.all_reduce(&mut x, Reduction::Sum)?;
            if x.download()? != wanted {
                return Err(format!("the sum of {len} is wrong").into());
            }
            self.report(&format!("shift {len}"), median(&mut || cluster.shift(&x, 1).map(drop))?);
            self.report(
                &format!("sum {len}"),
                median(&mut || cluster.all_reduce(&mut x, Reduction::Sum))?,
            );
        }
        Ok(())
    }
}
