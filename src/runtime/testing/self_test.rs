//! A short test of every family of operations on one device.
//!
//! Its functions are inline, so that only a program which calls it compiles all that they use.

use crate::blas::{self, Diagonal, Side, Triangle};
use crate::ndarray::s;
use crate::sparse::CsrMatrix;
use crate::{DType, Device, Error, Family, FftOptions, Form, Result, Tensor, linalg};
use half::f16;
use ndarray::{Array2, ArrayD};
use num_complex::Complex64;

/// How one part of a [`self_test`] went.
#[derive(Clone, Debug)]
pub struct Check {
    name: &'static str,
    is_supported: bool,
    error: Option<Error>,
}

impl Check {
    /// What was tested.
    pub fn name(&self) -> &str {
        self.name
    }

    /// Whether the device has these operations itself. If not, nothing was run.
    pub fn is_supported(&self) -> bool {
        self.is_supported
    }

    /// What went wrong, if anything did.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }
}

type Case = fn(&Device) -> Result<()>;

const CASES: [(&str, Family, DType, Case); 12] = [
    ("copies and views", Family::Assign, DType::I32, copies),
    ("sums across devices", Family::Fold, DType::F32, fold),
    ("f32 products", Family::Product, DType::F32, products::<f32>),
    ("Complex64 products", Family::Product, DType::Complex64, products::<Complex64>),
    ("f16 products", Family::Product, DType::F16, products::<f16>),
    ("FFTs", Family::Fft, DType::F32, transforms),
    ("kernels", Family::Kernel, DType::F32, kernels),
    ("BLAS", Family::Blas, DType::F64, triangles),
    ("factorisations", Family::Decomposition, DType::F64, factorisations),
    ("sparse matrices", Family::Sparse, DType::F64, sparse),
    ("recordings", Family::Product, DType::F32, recordings),
    ("large products", Family::Product, DType::F32, large_product),
];

/// Tests each family of operations in turn as the iterator is advanced, against exact answers or the
/// CPU's. It takes a few seconds in all, and about 100 MB of the device.
///
/// ```
/// for check in anyaccel::testing::self_test(&anyaccel::Device::auto()?) {
///     assert!(check.error().is_none(), "{check:?}");
/// }
/// # Ok::<(), anyaccel::Error>(())
/// ```
#[inline]
pub fn self_test(device: &Device) -> impl ExactSizeIterator<Item = Check> + '_ {
    CASES.iter().map(|&(name, family, dtype, case)| {
        // A lost device supports nothing, and must not pass for that.
        let is_supported = device.supports(family, dtype) || device.health().is_err();
        Check { name, is_supported, error: is_supported.then(|| case(device).err()).flatten() }
    })
}

/// Integers from −3 to 3, whose sums are exact.
fn integers(rows: usize, columns: usize, seed: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, columns), |(i, j)| {
        ((i * i + 5 * i * j + seed * j + j * j / 3) % 7) as f64 - 3.0
    })
}

fn upload<T: crate::Float>(device: &Device, values: &Array2<f64>) -> Result<Tensor<T>> {
    device.upload(&values.mapv(|x| T::narrow(x.into())))
}

fn expect<T: crate::Element>(result: ArrayD<T>, expected: ArrayD<T>, tolerance: f64) -> Result<()> {
    // SAFETY: both arrays outlive the comparison, which only reads them.
    let [result, expected] = [crate::device::lend(&result)?, crate::device::lend(&expected)?]
        .map(|array| unsafe { crate::device::verification::Values::lent(array) });
    crate::device::verification::close_elements(&result, &expected, Some(tolerance))
}

#[inline]
fn copies(device: &Device) -> Result<()> {
    let mut values = integers(900, 1100, 1).mapv(|x| x as i32);
    let mut x = device.upload(&values)?;
    x.slice_mut(s![3.., ..;7])?.fill(9)?;
    values.slice_mut(s![3.., ..;7]).fill(9);
    expect(
        x.t().slice(s![..;-1, 1..])?.try_clone()?.download()?,
        values.t().slice(s![..;-1, 1..]).to_owned().into_dyn(),
        0.0,
    )
}

#[inline]
fn fold(device: &Device) -> Result<()> {
    let values = integers(3, 1000, 2);
    let (parts, sums) = (upload::<f32>(device, &values)?, device.zeros::<f32>([1000])?);
    let (from, to) = (parts.untyped(), sums.untyped());
    let op =
        anyaccel_kernels::routines::fold(crate::Reduction::Sum, &from.operand()?, &to.operand()?)?;
    // SAFETY: the output is this function's own.
    unsafe { device.submit(&op, &[from.storage, to.storage])? };
    expect(sums.download()?, values.sum_axis(ndarray::Axis(0)).mapv(|x| x as f32).into_dyn(), 0.0)
}

fn products<T: crate::Float>(device: &Device) -> Result<()> {
    [[5, 7, 3], [130, 70, 150]].into_iter().try_for_each(|[m, n, k]| {
        let (a, b) = (integers(k, m, 3), integers(k, n, 4));
        let product = upload::<T>(device, &a)?.t().matmul(&*upload(device, &b)?)?;
        let exact = Array2::from_shape_fn((m, n), |(i, j)| {
            (0..k).map(|t| a[[t, i]] * b[[t, j]]).sum::<f64>()
        });
        expect(product.download()?, exact.mapv(|x| T::narrow(x.into())).into_dyn(), 0.0)
    })
}

#[inline]
fn large_product(device: &Device) -> Result<()> {
    let (a, probe) = (integers(1536, 1536, 5) / 3.0, integers(1536, 1, 6));
    let times = |matrix: &Array2<f64>, x: &Array2<f64>| {
        (matrix * &x.t()).sum_axis(ndarray::Axis(1)).insert_axis(ndarray::Axis(1))
    };
    let (x, mut square) = (upload::<f32>(device, &a)?, Array2::zeros(a.dim()));
    x.matmul(&x)?.download_into(&mut square)?;
    expect(
        times(&square.mapv(f64::from), &probe).into_dyn(),
        times(&a, &times(&a, &probe)).into_dyn(),
        1e-4,
    )
}

#[inline]
fn transforms(device: &Device) -> Result<()> {
    let signal = integers(60, 101, 7);
    let (x, options) = (upload::<f32>(device, &signal)?, FftOptions::new().all_axes());
    let bins = x.rfft_with(&options)?;
    let turns = |(i, j): (usize, usize)| {
        std::f64::consts::TAU * (i as f64 * 7.0 / 60.0 + j as f64 * 11.0 / 101.0)
    };
    let bin: Complex64 =
        signal.indexed_iter().map(|(index, x)| x * Complex64::cis(-turns(index))).sum();
    let pair = |x: Complex64| ndarray::arr1(&[x, 100.0.into()]).into_dyn();
    expect(pair(crate::Float::widen(bins.slice(s![7, 11])?.item()?)), pair(bin), 1e-4)?;
    expect(bins.irfft_with(101, &options)?.download()?, x.download()?, 1e-5)
}

#[inline]
fn kernels(device: &Device) -> Result<()> {
    let values = integers(300, 500, 8);
    let sums = upload::<f32>(device, &values)?.exp()?.sum_axes([0])?;
    expect(
        sums.download()?,
        values.exp().sum_axis(ndarray::Axis(0)).mapv(|x| x as f32).into_dyn(),
        1e-5,
    )
}

/// Symmetric, and far from singular.
fn dominant() -> Array2<f64> {
    let part = integers(90, 90, 9);
    &part + &part.t() + Array2::<f64>::eye(90) * 600.0
}

#[inline]
fn triangles(device: &Device) -> Result<()> {
    let (a, b) = (upload::<f64>(device, &dominant())?, integers(90, 40, 10));
    let mut x = upload::<f64>(device, &b)?;
    blas::trmm(Side::Left, 2.0, &a, Triangle::Lower, Diagonal::Stored, Form::Plain, &mut x)?;
    blas::trsm(Side::Left, 0.25, &a, Triangle::Upper, Diagonal::Stored, Form::Transposed, &mut x)?;
    expect(x.download()?, (b / 2.0).into_dyn(), 1e-12)
}

#[inline]
fn factorisations(device: &Device) -> Result<()> {
    let (a, x) =
        (upload::<f64>(device, &dominant())?, upload::<f64>(device, &integers(90, 2, 11))?);
    let b = a.matmul(&x)?;
    for solution in [linalg::solve(&a, &b)?, linalg::cholesky(&a)?.solve(&b)?] {
        expect(solution.download()?, x.download()?, 1e-12)?;
    }
    let trace = ndarray::arr0(linalg::eigvalsh(&a)?.download()?.sum());
    expect(trace.into_dyn(), ndarray::arr0(dominant().diag().sum()).into_dyn(), 1e-12)
}

#[inline]
fn sparse(device: &Device) -> Result<()> {
    let values = integers(80, 80, 12).mapv(|x| if x > 1.0 { x } else { 0.0 });
    let (rows, (columns, entries)): (Vec<_>, (Vec<_>, Vec<_>)) = values
        .indexed_iter()
        .filter(|entry| *entry.1 != 0.0)
        .map(|((i, j), &x)| (i, (j, x)))
        .unzip();
    let a = CsrMatrix::from_triplets(device, [80, 80], &rows, &columns, &entries)?;
    let exact = Array2::from_shape_fn((80, 80), |(i, j)| {
        (0..80).map(|t| values[[i, t]] * values[[t, j]]).sum::<f64>()
    })
    .into_dyn();
    expect(a.matmul(&*device.upload(&values)?)?.download()?, exact.clone(), 0.0)?;
    let total = ndarray::arr0(a.matmul_sparse(&a)?.download()?.values().iter().sum::<f64>());
    expect(total.into_dyn(), ndarray::arr0(exact.sum()).into_dyn(), 0.0)
}

#[inline]
fn recordings(device: &Device) -> Result<()> {
    let mut x = upload::<f32>(device, &Array2::eye(8))?;
    let (recording, square) = device.record(|| x.matmul(&x))?;
    x.fill(3.0).and_then(|()| recording.replay())?;
    expect(square.download()?, ArrayD::from_elem(vec![8, 8], 72.0), 0.0)
}
