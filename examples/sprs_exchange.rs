//! Takes a matrix from `sprs`, squares it on the device, and hands the result back.

use anyaccel::sparse::CsrMatrix;
use anyaccel::{Device, Result};
use sprs::{CsMat, TriMat};

fn from_sprs(device: &Device, matrix: &CsMat<f64>) -> Result<CsrMatrix<f64>> {
    let (shape, offsets) = ([matrix.rows(), matrix.cols()], matrix.proper_indptr());
    match matrix.is_csr() {
        true => CsrMatrix::from_csr(device, shape, &offsets, matrix.indices(), matrix.data()),
        false => CsrMatrix::from_csc(device, shape, &offsets, matrix.indices(), matrix.data()),
    }
}

fn to_sprs(matrix: &CsrMatrix<f64>) -> Result<CsMat<f64>> {
    let (offsets, columns, values) = matrix.download()?.into_parts();
    Ok(CsMat::new(matrix.shape().into(), offsets, columns, values))
}

fn main() -> Result<()> {
    // A walk round a ring that steps forwards more often than back.
    let (device, places) = (Device::auto()?, 1000);
    let mut steps = TriMat::new((places, places));
    for place in 0..places {
        steps.add_triplet(place, (place + 1) % places, 0.75);
        steps.add_triplet((place + 1) % places, place, 0.25);
    }
    let steps: CsMat<f64> = steps.to_csc();

    let on_device = from_sprs(&device, &steps)?;
    let two_steps = to_sprs(&on_device.matmul_sparse(&on_device)?)?;
    assert_eq!(two_steps, (&steps * &steps).to_csr());
    println!("{device} and sprs agree on all {} chances of two steps", two_steps.nnz());
    Ok(())
}
