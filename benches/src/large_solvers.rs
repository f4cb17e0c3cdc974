//! Level 3 and dense solvers on one large matrix: on the GPU against the best of PyTorch, CuPy and JAX, and on the CPU
//! against SciPy.

use crate::Outcome;
use crate::peer::Peer;
use crate::timing::{heading, race, seconds};
use anyaccel::blas::{self, Diagonal, Side, Triangle};
use anyaccel::kernel::{Cast, RealFloat};
use anyaccel::{DType, Device, Field, Form, Result, Tensor, TensorRef, kernel, linalg};

const ON_GPU: [(&str, DType, [usize; 2]); 15] = [
    ("syrk", DType::F32, [8192; 2]),
    ("syrk", DType::F32, [5000; 2]),
    ("trsm", DType::F32, [8192; 2]),
    ("trsm", DType::F32, [5000; 2]),
    ("svd", DType::F32, [2048; 2]),
    ("lstsq", DType::F32, [524_288, 128]),
    ("lstsq", DType::F64, [100_000, 500]),
    ("lu", DType::F32, [5000; 2]),
    ("cholesky", DType::F32, [10_000; 2]),
    ("lu", DType::F32, [10_000; 2]),
    ("cholesky", DType::F32, [16_384; 2]),
    ("lu", DType::F32, [16_384; 2]),
    ("cholesky", DType::F32, [32_768; 2]),
    ("lu", DType::F32, [32_768; 2]),
    ("solve", DType::F64, [32_768; 2]),
];
const ON_CPU: [(&str, DType, [usize; 2]); 6] = [
    ("lstsq", DType::F32, [65_536, 128]),
    ("lstsq", DType::F64, [20_000, 500]),
    ("solve", DType::F64, [1536; 2]),
    ("solve", DType::F64, [2048; 2]),
    ("solve", DType::F64, [3072; 2]),
    ("solve", DType::F64, [6000; 2]),
];

/// `only` names the functions to run, or is empty.
pub fn run(only: &[String]) -> Outcome {
    let device = Device::auto()?;
    println!("{}", device.info());
    let (place, rows) = if device.is_cpu() { ("cpu", &ON_CPU[..]) } else { ("gpu", &ON_GPU[..]) };
    let mut peer = Peer::start_script(include_str!("../factorisations.py"), place)?;
    heading(&["Work", "anyaccel, ms", "Peer", "Which", "Ratio", "Backward error, ε"]);
    for &(function, dtype, shape) in rows {
        if only.is_empty() || only.iter().any(|name| name == function) {
            let row = if dtype == DType::F32 { row::<f32> } else { row::<f64> };
            row(&device, &mut peer, function, shape)?;
        }
    }
    Ok(())
}

#[kernel]
fn upper<T: Field>(#[index] [row, column]: [usize; 2], x: &T) -> T {
    if row <= column { *x } else { T::ZERO }
}

/// Two vectors that should be equal, given a random one.
type Sides<'a, T> = Box<dyn Fn(&TensorRef<T>) -> Result<[Tensor<T>; 2]> + 'a>;

fn work<'a, T: Field>(
    function: &str,
    a: &'a TensorRef<T>,
    b: &'a TensorRef<T>,
) -> Result<Sides<'a, T>> {
    Ok(match function {
        "syrk" => {
            let mut c = a.device().zeros(a.shape())?;
            blas::syrk(T::ONE, a, Form::Plain, T::ZERO, &mut c, Triangle::Upper)?;
            Box::new(move |v| {
                let twice = c.matmul(v)?.add(&c.t().matmul(v)?)?;
                Ok([twice.sub(&c.diagonal(0)?.mul(v)?)?, a.matmul(&*a.t().matmul(v)?)?])
            })
        }
        "trsm" => {
            let mut x = b.try_clone()?;
            blas::trsm(
                Side::Left,
                T::ONE,
                a,
                Triangle::Upper,
                Diagonal::Stored,
                Form::Plain,
                &mut x,
            )?;
            Box::new(move |v| Ok([upper::launch(a)?.matmul(&*x.matmul(v)?)?, b.matmul(v)?]))
        }
        "cholesky" => {
            let own = linalg::cholesky(a)?;
            Box::new(move |v| Ok([own.l().matmul(&*own.l().t().matmul(v)?)?, a.matmul(v)?]))
        }
        "lu" => {
            let own = linalg::lu(a)?;
            Box::new(move |v| {
                let half = own.u()?.matmul(v)?;
                Ok([own.l()?.matmul(&half)?, a.matmul(v)?.take(own.rows(), 0)?])
            })
        }
        "svd" => {
            let (u, values, vh) = linalg::svd(a)?.into_parts();
            Box::new(move |v| {
                Ok([u.matmul(&*vh.matmul(v)?.mul(&values.cast::<T>()?)?)?, a.matmul(v)?])
            })
        }
        "solve" => {
            let x = linalg::solve(a, b)?;
            Box::new(move |_| Ok([a.matmul(&x)?, b.try_clone()?]))
        }
        _ => {
            let x = linalg::lstsq(a, b)?;
            Box::new(move |_| Ok([a.t().matmul(&*a.matmul(&x)?)?, a.t().matmul(b)?]))
        }
    })
}

fn row<T: Field + RealFloat>(
    device: &Device,
    peer: &mut Peer,
    function: &str,
    [rows, columns]: [usize; 2],
) -> Outcome {
    let random =
        |shape: &[usize], seed| device.uniform::<f32>(shape, seed)?.mul(2.0)?.sub(1.0)?.cast::<T>();
    let mut a = random(&[rows, columns], 1)?;
    let b = random(&[rows, if function == "trsm" { columns } else { 1 }], 2)?;
    if function == "cholesky" {
        a = a.add(a.t())?;
    }
    // A system is left random, since a heavy diagonal would save steps of refinement.
    if matches!(function, "cholesky" | "trsm") {
        a.diagonal_mut(0)?.add_assign((2 * columns).cast::<T>())?;
    }
    let fastest = peer.ask(&format!("prepare {function} {} {rows} {columns}", T::DTYPE))?;
    let mut ours = |repeats| {
        seconds(|| {
            (0..repeats).try_for_each(|_| work(function, &a, &b).map(drop))?;
            Ok(device.synchronize()?)
        })
    };
    let [ours, theirs] = race(3, 0.03, [&mut ours, &mut |repeats| peer.time(repeats)])?;

    let norm = |x: &Tensor<T>| x.norm()?.item().map(Cast::cast::<f64>);
    let [got, wanted] = work(function, &a, &b)?(&*random(&[columns], 3)?)?;
    let size = match function {
        "solve" => norm(&a)? * norm(&linalg::solve(&a, &b)?)? / (columns as f64).sqrt(),
        _ => norm(&wanted)?,
    };
    let error = norm(&got.sub(&wanted)?)? / size / T::EPSILON.cast::<f64>();
    // Substitution with a random matrix's LU errs in proportion to the order: LAPACK's does by a ninth of it.
    let is_elimination = matches!(function, "lu" | "solve");
    let limit = if is_elimination { rows as f64 / 3.0 } else { 10.0 * (rows as f64).sqrt() };
    if error.is_nan() || error > limit {
        return Err(format!("{function} of {rows} × {columns} is off by {error} ε").into());
    }
    println!(
        "| {function}, {rows} × {columns}, {} | {:.1} | {:.1} | {fastest} | {:.2} | {error:.1} |",
        T::DTYPE,
        ours * 1e3,
        theirs * 1e3,
        theirs / ours
    );
    Ok(())
}
