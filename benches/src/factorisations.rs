//! Dense factorisations, of batches and of single matrices: on the GPU against the best of PyTorch, CuPy and JAX, and on
//! the CPU against NumPy for batches and SciPy for the rest.

use crate::Outcome;
use crate::data::random;
use crate::peer::Peer;
use crate::timing::{heading, race, seconds};
use anyaccel::kernel::Cast;
use anyaccel::{Device, Field, Result, Tensor, TensorRef, linalg};

const BATCHED: [&str; 4] = ["solve", "cholesky", "eigh", "svd"];
const SINGLE: [&str; 7] = ["lu", "solve", "cholesky", "qr", "eigh", "svd", "eig"];

/// `only` names the functions to run, or is empty.
pub fn run(only: &[String], only_single: bool) -> Outcome {
    let device = Device::auto()?;
    println!("{}", device.info());
    let place = if device.is_cpu() { "cpu" } else { "gpu" };
    let peer = Peer::start_script(include_str!("../factorisations.py"), place)?;
    let mut bench = Bench { device, peer, only };
    heading(&["Work", "anyaccel, ms", "Peer", "Which", "Ratio"]);
    let batches =
        [[100_000, 3, 3], [10_000, 16, 16], [1000, 64, 64], [30_000, 6, 6], [4000, 24, 24]];
    for shape in batches.into_iter().filter(|_| !only_single) {
        bench.rows::<f32>(&BATCHED, &shape)?;
        if place == "cpu" {
            bench.rows::<f64>(&BATCHED, &shape)?;
        }
    }
    for order in [8, 64, 128, 256, 1024].into_iter().filter(|_| place == "cpu") {
        bench.rows::<f64>(&SINGLE, &[order; 2])?;
    }
    Ok(())
}

struct Bench<'a> {
    device: Device,
    peer: Peer,
    only: &'a [String],
}

/// What a function's results multiply back to.
type Product<T> = Box<dyn Fn() -> Result<Tensor<T>>>;

fn factorise<T: Field>(function: &str, a: &TensorRef<T>, b: &TensorRef<T>) -> Result<Product<T>> {
    let between = |left: &TensorRef<T>, values: &TensorRef<T::Part>, right: &TensorRef<T>| {
        left.mul(values.cast::<T>()?.insert_axis(-2)?)?.matmul(right)
    };
    Ok(match function {
        "solve" => {
            let x = linalg::solve(a, b)?;
            Box::new(move || x.try_clone())
        }
        "lu" => {
            let own = linalg::lu(a)?;
            Box::new(move || own.l()?.matmul(&*own.u()?)?.take(&*own.rows().argsort(0)?, 0))
        }
        "cholesky" => {
            let own = linalg::cholesky(a)?;
            Box::new(move || own.l().matmul(&own.l().mt()))
        }
        "qr" => {
            let own = linalg::qr(a)?;
            Box::new(move || own.q().matmul(own.r()))
        }
        "eigh" => {
            let own = linalg::eigh(a)?;
            Box::new(move || between(own.vectors(), own.values(), &own.vectors().mt()))
        }
        "svd" => {
            let own = linalg::svd(a)?;
            Box::new(move || between(own.u(), own.values(), own.vh()))
        }
        _ => {
            let own = linalg::eig(a)?;
            Box::new(move || {
                linalg::solve(&own.vectors().t(), &own.vectors().mul(own.values())?.t())?.t().cast()
            })
        }
    })
}

impl Bench<'_> {
    fn rows<T: Field>(&mut self, functions: &[&str], shape: &[usize]) -> Outcome {
        let (device, order) = (&self.device, shape[shape.len() - 1]);
        let noise = device.upload(&random::<T>(shape))?;
        let b = device.upload(&random::<T>(&[&shape[..shape.len() - 1], &[1]].concat()))?;
        // As in `factorisations.py`: among very many random matrices, some would be singular.
        let diagonal = device.eye::<T>(order)?.mul(T::of(2.0 * order as f64))?;
        let (regular, positive) = (noise.add(&diagonal)?, noise.add(noise.mt())?.add(&diagonal)?);
        for &function in functions
            .iter()
            .filter(|&&own| self.only.is_empty() || self.only.iter().any(|name| name == own))
        {
            let a = match function {
                "solve" => &regular,
                "cholesky" | "eigh" => &positive,
                _ => &noise,
            };
            let lengths = Vec::from_iter(shape.iter().map(usize::to_string));
            let fastest =
                self.peer.ask(&format!("prepare {function} {} {}", T::DTYPE, lengths.join(" ")))?;
            let mut ours = |repeats| {
                seconds(|| {
                    (0..repeats).try_for_each(|_| factorise(function, a, &b).map(drop))?;
                    Ok(device.synchronize()?)
                })
            };
            let [ours, theirs] =
                race(3, 0.03, [&mut ours, &mut |repeats| self.peer.time(repeats)])?;
            let product = factorise(function, a, &b)?()?;
            let (got, wanted) =
                if function == "solve" { (a.matmul(&product)?, &b) } else { (product, a) };
            let error = got.sub(wanted)?.norm()?.div(&wanted.norm()?)?.item()?.cast::<f64>();
            if error.is_nan() || error > if size_of::<T>() == 4 { 1e-5 } else { 1e-11 } {
                return Err(format!("{function} of {shape:?} is off by {error:e}").into());
            }
            let (label, ratio) =
                (format!("{function}, {}, {}", lengths.join(" × "), T::DTYPE), theirs / ours);
            println!(
                "| {label} | {:.4} | {:.4} | {fastest} | {ratio:.2} |",
                ours * 1e3,
                theirs * 1e3
            );
        }
        Ok(())
    }
}
