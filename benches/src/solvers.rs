//! Sparse products, factorisations and conjugate gradient: on the GPU against CuPy, and on the CPU
//! against SciPy.

use crate::Outcome;
use crate::data::{check_agreement, random};
use crate::peer::Peer;
use crate::timing::{heading, race, seconds};
use anyaccel::iterative::{Preconditioner, Solver};
use anyaccel::kernel::Cast;
use anyaccel::ndarray::ArrayD;
use anyaccel::sparse::CsrMatrix;
use anyaccel::{Device, Field, Runtime, TensorRef, linalg};

/// As in `peer.py`.
const TOLERANCE: f64 = 1e-8;
const SCATTERED_PER_ROW: usize = 32;

pub fn on_gpu() -> Outcome {
    let runtime = Runtime::builder().select("cuda").build()?;
    println!("{}", runtime.report());
    let mut bench = Bench { device: runtime.device()?, peer: Peer::start()? };
    heading(&["Work", "anyaccel, ms", "CuPy", "Ratio"]);
    for (pattern, size) in [("poisson", 1000), ("poisson", 3000), ("scattered", 1_000_000)] {
        bench.product::<f32>(pattern, size)?;
        bench.product::<f64>(pattern, size)?;
    }
    for n in [2048, 8192] {
        bench.factorisations::<f32>(n)?;
        bench.factorisations::<f64>(n)?;
    }
    bench.eigenvalues::<f32>(2048)?;
    bench.eigenvalues::<f64>(4096)?;
    bench.conjugate_gradient("cupy", 5)
}

pub fn on_cpu() -> Outcome {
    let mut bench = Bench { device: Device::cpu(), peer: Peer::start_on("cpu")? };
    println!("{}", bench.device.info());
    heading(&["Work", "anyaccel, ms", "SciPy", "Ratio"]);
    bench.conjugate_gradient("scipy", 3)
}

struct Bench {
    device: Device,
    peer: Peer,
}

/// The five-point Laplacian of a `size²` grid, or `size` rows with entries in random columns.
fn sparse_matrix<T: Field>(device: &Device, pattern: &str, size: usize) -> Outcome<CsrMatrix<T>> {
    let (order, mut generator) =
        (if pattern == "poisson" { size * size } else { size }, fastrand::Rng::new());
    let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in 0..order {
        let mut push = |column: usize, value: f64| {
            columns.push(column);
            values.push(T::of(value));
        };
        if pattern == "poisson" {
            let beside =
                [(row % size > 0).then(|| row - 1), (row % size + 1 < size).then_some(row + 1)];
            let across = [row.checked_sub(size), Some(row + size).filter(|&other| other < order)];
            beside.into_iter().chain(across).flatten().for_each(|column| push(column, -1.0));
            push(row, 4.0);
        } else {
            (0..SCATTERED_PER_ROW).for_each(|_| push(generator.usize(..order), generator.f64()));
        }
        offsets.push(columns.len());
    }
    Ok(CsrMatrix::from_csr(device, [order; 2], &offsets, &columns, &values)?)
}

fn check_same<T: Field>(ours: &TensorRef<T>, wanted: &TensorRef<T>, terms: usize) -> Outcome {
    let [ours, wanted] =
        [ours.download()?, wanted.download()?].map(|x| x.into_raw_vec_and_offset().0);
    check_agreement(&ours, &wanted, terms)
}

impl Bench {
    /// Prints a row for `work` and the peer's `request`, and returns our last result.
    fn race<R>(
        &mut self,
        label: &str,
        request: &str,
        rounds: usize,
        work: impl Fn() -> anyaccel::Result<R>,
    ) -> Outcome<R> {
        self.peer.ask(request)?;
        let mut last = work()?;
        let mut ours = |repeats| {
            seconds(|| {
                (0..repeats).try_for_each(|_| work().map(|result| last = result))?;
                Ok(self.device.synchronize()?)
            })
        };
        let [ours, theirs] =
            race(rounds, 0.03, [&mut ours, &mut |repeats| self.peer.time(repeats)])?;
        println!("| {label} | {:.3} | {:.3} | {:.2} |", ours * 1e3, theirs * 1e3, theirs / ours);
        Ok(last)
    }

    fn product<T: Field>(&mut self, pattern: &str, size: usize) -> Outcome {
        let a = sparse_matrix::<T>(&self.device, pattern, size)?;
        let (x, cpu) = (self.device.upload(&random::<T>(&a.shape()[..1]))?, Device::cpu());
        let label = format!("Sparse × vector, {pattern}, {} entries, {}", a.nnz(), T::DTYPE);
        let y =
            self.race(&label, &format!("sparse_product {} {pattern} {size}", T::DTYPE), 7, || {
                a.matmul(&x)
            })?;
        check_same(&y, &*a.to(&cpu)?.matmul(&*x.to(&cpu)?)?, SCATTERED_PER_ROW)
    }

    fn positive_definite<T: Field>(&self, n: usize) -> Outcome<anyaccel::Tensor<T>> {
        let half = self.device.upload(&random::<T>(&[n, n]))?;
        Ok(half.add(half.t())?.add(&self.device.eye::<T>(n)?.mul(T::of(n as f64))?)?)
    }

    fn factorisations<T: Field>(&mut self, n: usize) -> Outcome {
        let (a, x) =
            (self.device.upload(&random::<T>(&[n, n]))?, self.device.upload(&random::<T>(&[n]))?);
        let lu = self.race(
            &format!("LU, n = {n}, {}", T::DTYPE),
            &format!("factorise lu {} {n}", T::DTYPE),
            5,
            || linalg::lu(&a),
        )?;
        // The factors' elements grow, and their errors with them.
        check_same(
            &*lu.l()?.matmul(&*lu.u()?.matmul(&x)?)?,
            &*a.matmul(&x)?.take(lu.rows(), 0)?,
            16 * n,
        )?;

        let a = self.positive_definite::<T>(n)?;
        let request = format!("factorise cholesky {} {n}", T::DTYPE);
        let factors =
            self.race(&format!("Cholesky, n = {n}, {}", T::DTYPE), &request, 5, || {
                linalg::cholesky(&a)
            })?;
        check_same(&*factors.solve(&*a.matmul(&x)?)?, &x, n)
    }

    fn eigenvalues<T: Field>(&mut self, n: usize) -> Outcome {
        let (a, x) = (self.positive_definite::<T>(n)?, self.device.upload(&random::<T>(&[n]))?);
        let [both, alone] =
            ["eigh", "eigvalsh"].map(|name| format!("factorise {name} {} {n}", T::DTYPE));
        let found = self.race(
            &format!("Eigenvalues and vectors, n = {n}, {}", T::DTYPE),
            &both,
            5,
            || linalg::eigh(&a),
        )?;
        let values = found.values().cast::<T>()?;
        check_same(
            &*a.matmul(&*found.vectors().matmul(&x)?)?,
            &*found.vectors().matmul(&*values.mul(&x)?)?,
            n,
        )?;
        let alone = self.race(&format!("Eigenvalues, n = {n}, {}", T::DTYPE), &alone, 5, || {
            linalg::eigvalsh(&a)
        })?;
        check_same(&*alone.cast::<T>()?, &values, n)
    }

    /// Neither side preconditions, since this matrix's diagonal is constant.
    fn conjugate_gradient(&mut self, library: &str, rounds: usize) -> Outcome {
        let a = sparse_matrix::<f64>(&self.device, "poisson", 1000)?;
        let b: ArrayD<f64> = random(&a.shape()[..1]);
        let b = self.device.upload(&b)?;
        let solve =
            || Solver::new().tolerance(TOLERANCE).preconditioner(Preconditioner::None).cg(&a, &b);
        let solution = self.race(
            "Conjugate gradient, 1000² Poisson, f64",
            "conjugate_gradient 1000",
            rounds,
            solve,
        )?;
        let residual =
            a.matmul(solution.x())?.sub(&b)?.norm()?.item()? / b.norm()?.item()?.cast::<f64>();
        println!(
            "\nanyaccel took {} iterations, and {library} {}.",
            solution.iterations(),
            self.peer.ask("iterations")?
        );
        if residual <= TOLERANCE {
            Ok(())
        } else {
            Err(format!("the residual is {residual:e}").into())
        }
    }
}
