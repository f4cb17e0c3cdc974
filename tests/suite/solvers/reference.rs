//! Real matrices against figures from NumPy and SciPy. `docs/testing.md` describes the folder.

use super::{Entry, norm, read};
use crate::support::devices::on_every_selection;
use crate::support::{announce, assert_fails};
use anyaccel::ErrorKind::{NotPositiveDefinite, Singular};
use anyaccel::iterative::{Eigensolver, Which};
use anyaccel::matrix_market::{self, MatrixMarket};
use anyaccel::ndarray::{Array1, ArrayD, Dimension};
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, DeviceKind, Tensor, TensorRef, linalg, sparse};
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

/// The keys that are about the file's origin, and not its numbers.
const DESCRIPTIONS: [&str; 3] = ["kind", "dtype", "matches_collection_index"];

/// One file's figures, each of which must be checked.
struct Figures<'a> {
    name: &'a str,
    left: Map<String, Value>,
}

impl Figures<'_> {
    fn has(&self, key: &str) -> bool {
        self.left.contains_key(key)
    }

    /// The figures lead the list, each within `tolerance` times the greatest of them.
    fn check(&mut self, key: &str, found: &[f64], tolerance: f64) {
        let Some(value) = self.left.remove(key) else { return };
        let wanted: Vec<f64> = value
            .as_array()
            .cloned()
            .unwrap_or(vec![value])
            .iter()
            .map(|x| x.as_f64().unwrap())
            .collect();
        let (found, size) =
            (&found[..wanted.len()], wanted.iter().fold(0.0, |size, x| x.abs().max(size)));
        let agrees = found
            .iter()
            .zip(&wanted)
            .all(|(found, wanted)| (found - wanted).abs() <= tolerance * size);
        assert!(agrees, "{} has {key} {found:?}, not {wanted:?}", self.name);
    }
}

fn reals<T: super::Number>(vector: &TensorRef<T>) -> Vec<f64> {
    read(vector).iter().map(|z| z.re).collect()
}

fn check_matrix<T: Entry>(device: &Device, file: &MatrixMarket, figures: &mut Figures<'_>) {
    let (a, [rows, columns]) = (file.to_sparse::<T>(device).unwrap(), file.shape());
    let nonzero =
        a.download().unwrap().values().iter().filter(|x| x.exact() != Complex64::ZERO).count();
    figures.check("shape", &[rows as f64, columns as f64], 0.0);
    for (key, count) in [("stored", file.stored_entries()), ("expanded", a.nnz()), ("nnz", nonzero)]
    {
        figures.check(key, &[count as f64], 0.0);
    }
    let ramp = device
        .upload(&Array1::from_iter((1..=columns).map(|x| T::nearest((x as f64).into()))))
        .unwrap();
    let ones = device.ones([columns]).unwrap();
    figures.check("norm_A_ones", &[norm(&read(&a.matmul(&ones).unwrap()))], 1e-12);
    figures.check("norm_A_ramp", &[norm(&read(&a.matmul(&ramp).unwrap()))], 1e-12);

    let dense = a.to_dense().unwrap();
    figures.check("frobenius", &reals(&dense.norm().unwrap()), 1e-12);
    let values = reals(&linalg::svdvals(&dense).unwrap());
    figures.check("top_singular_values", &values, 1e-12);
    let few = reals(Eigensolver::new(columns.min(3)).svds(&a).unwrap().values());
    assert!(
        few.iter().zip(&values).all(|(own, dense)| (own - dense).abs() <= 1e-12 * dense),
        "{few:?}"
    );
    let condition = values[0] / values[values.len() - 1];
    if figures.left["cond"].is_null() {
        figures.left.remove("cond");
        assert!(condition > 1e15, "{} has condition {condition}", figures.name);
    } else if rows == columns {
        let b = a.matmul(&ones).unwrap();
        let residual = a.matmul(&linalg::solve(&dense, &b).unwrap()).unwrap().sub(&b).unwrap();
        assert!(norm(&read(&residual)) <= 1e-12 * norm(&read(&b)), "{}", figures.name);
        let residual = a.matmul(&sparse::solve(&a, &b).unwrap()).unwrap().sub(&b).unwrap();
        assert!(norm(&read(&residual)) <= 1e-12 * norm(&read(&b)), "{}", figures.name);
    }
    if condition.is_infinite() {
        assert_fails(linalg::inverse(&dense), Singular, &[]);
    }
    // It is given to two digits.
    figures.check("cond", &[condition], 0.05);
    if figures.has("eig_min_max") {
        let values = reals(&linalg::eigvalsh(&dense).unwrap());
        figures.check("eig_min_max", &[values[0], values[rows - 1]], 1e-12);
        let least = if values[0] > 0.0 {
            Eigensolver::new(3).near(T::ZERO)
        } else {
            Eigensolver::new(3).which(Which::Smallest)
        };
        let few = reals(least.eigsh(&a).unwrap().values());
        assert!(
            few.iter()
                .zip(&values)
                .all(|(own, dense)| (own - dense).abs() <= 1e-12 * values[rows - 1]),
            "{few:?}"
        );
    }
    match figures.left.remove("positive_definite").map(|value| value == true) {
        Some(true) => {
            let logs = [
                linalg::cholesky(&dense).unwrap().log_determinant().unwrap().item().unwrap(),
                linalg::log_determinant(&dense).unwrap().log().item().unwrap(),
            ];
            assert!((logs[0] / logs[1] - 1.0).abs() < 1e-10, "{} has {logs:?}", figures.name);
            figures.check("logdet", &logs, 1e-10);
        }
        Some(false) => assert_fails(linalg::cholesky(&dense), NotPositiveDefinite, &[]),
        None => {}
    }
}

fn check_least_squares(
    device: &Device,
    folder: &Path,
    file: &MatrixMarket,
    figures: &mut Figures<'_>,
) {
    const KEY: &str = "lstsq_with_illc1033_norm_x_norm_residual";
    let Some(wanted) = figures.left.get(KEY).cloned() else { return };
    let a = matrix_market::read(folder.join("mtx/illc1033.mtx")).unwrap();
    let [a, b] = [&a, file].map(|file| device.upload(&file.to_array::<f64>().unwrap()).unwrap());
    for x in [linalg::lstsq(&a, &b).unwrap(), linalg::qr(&a).unwrap().solve(&b).unwrap()] {
        figures.left.insert(KEY.into(), wanted.clone());
        figures.check(
            KEY,
            &[norm(&read(&x)), norm(&read(&a.matmul(&x).unwrap().sub(&b).unwrap()))],
            1e-11,
        );
    }
}

fn check_array(a: &Tensor<f64>, figures: &mut Figures<'_>) {
    figures.check("shape", &Vec::from_iter(a.shape().iter().map(|&len| len as f64)), 0.0);
    figures.check(
        "nnz",
        &[a.download().unwrap().iter().filter(|&&x| x != 0.0).count() as f64],
        0.0,
    );
    figures.check("sum", &reals(&a.sum().unwrap()), 1e-12);
    ["norm", "frobenius"]
        .into_iter()
        .for_each(|key| figures.check(key, &reals(&a.norm().unwrap()), 1e-12));

    let bins = a
        .rfft_with(&anyaccel::FftOptions::new().axes(0..a.ndim() as isize))
        .unwrap()
        .download()
        .unwrap();
    // Of two mirrored bins, the first counts.
    let (place, peak) = bins
        .indexed_iter()
        .skip(1)
        .reduce(|best, bin| if bin.1.norm() > best.1.norm() * (1.0 + 1e-9) { bin } else { best })
        .unwrap();
    let place: Vec<f64> = place.slice().iter().map(|&index| index as f64).collect();
    for (transform, index) in [("rfft", "bin"), ("rfft2", "index")] {
        figures.check(&format!("{transform}_peak_{index}_without_dc"), &place, 0.0);
        figures.check(&format!("{transform}_peak_re_im"), &[peak.re, peak.im], 1e-12);
        figures.check(&format!("{transform}_peak_abs"), &[peak.norm()], 1e-12);
    }
    figures.check("period_years", &[a.len() as f64 / place[0]], 1e-12);
    if a.ndim() == 2 {
        figures.check("norm_A_ones", &[norm(&read(&a.sum_axes([1]).unwrap()))], 1e-12);
        let svd = linalg::svd(a).unwrap();
        figures.check("rank", &[super::rank(&svd) as f64], 0.0);
        figures.check("top_singular_values", &reals(svd.values()), 1e-12);
        let centred = reals(&linalg::svdvals(&a.sub(a.mean_axes([0]).unwrap()).unwrap()).unwrap());
        figures.check("centred_top_singular_values", &centred, 1e-12);
        let total: f64 = centred.iter().map(|value| value * value).sum();
        figures.check(
            "pca_variance_ratio",
            &Vec::from_iter(centred.iter().map(|value| value * value / total)),
            1e-12,
        );
    }
}

#[test]
fn real_matrices_reproduce_the_reference_figures() {
    let Some(folder) = std::env::var_os("ANYACCEL_TEST_DATA").map(PathBuf::from) else {
        return announce("SKIPPED, for ANYACCEL_TEST_DATA is not set: the real matrices");
    };
    let files: Map<String, Value> =
        serde_json::from_slice(&std::fs::read(folder.join("reference.json")).unwrap()).unwrap();
    on_every_selection(|builder| {
        let device = &builder.build().unwrap().device().unwrap();
        // It would only repeat the CPU's arithmetic, for half a minute.
        if device.info().kind() == DeviceKind::Simulated {
            return;
        }
        for (name, figures) in &files {
            let (path, figures) = (
                folder.join(name),
                &mut Figures { name, left: figures.as_object().unwrap().clone() },
            );
            if name.ends_with(".mtx") {
                let file = matrix_market::read(path).unwrap();
                let check =
                    if file.is_complex() { check_matrix::<Complex64> } else { check_matrix::<f64> };
                check(device, &file, figures);
                check_least_squares(device, &folder, &file, figures);
            } else {
                let bytes = |_| {
                    ndarray_npy::read_npy::<_, ArrayD<u8>>(&path)
                        .map(|pixels| pixels.mapv(f64::from))
                };
                check_array(
                    &device.upload(&ndarray_npy::read_npy(&path).or_else(bytes).unwrap()).unwrap(),
                    figures,
                );
            }
            figures.left.retain(|key, _| !DESCRIPTIONS.contains(&key.as_str()));
            assert!(
                figures.left.is_empty(),
                "{name} has figures that nothing checks: {:?}",
                figures.left
            );
        }
        announce(&format!("{} files reproduce their figures on {device}", files.len()));
    });
}
