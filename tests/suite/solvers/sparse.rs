//! Sparse matrices against the dense ones that they stand for.

use super::{Entry, read, rounded, upload};
use crate::support::assert_fails;
use crate::support::dense::{
    Dense, FORMS, Sum, UNUSED, in_form, place, place_vector, random_dense, written,
};
use crate::support::devices::{on_every_device, simulated};
use crate::support::numbers::{Random, for_each_field};
use anyaccel::ErrorKind::{DeviceMismatch, InvalidShape, Singular};
use anyaccel::blas::{Diagonal, Triangle};
use anyaccel::ndarray::{Zip, arr1, array, s};
use anyaccel::num_complex::Complex64;
use anyaccel::sim::Simulation;
use anyaccel::sparse::CsrMatrix;
use anyaccel::{Device, Family, Form};

/// Shapes and the share of their elements that are stored. The last is work for several threads.
const CASES: [([usize; 2], f64); 8] = [
    ([0, 3], 1.0),
    ([3, 0], 1.0),
    ([4, 5], 0.0),
    ([1, 1], 1.0),
    ([7, 5], 0.3),
    ([1, 90], 0.5),
    ([70, 90], 0.03),
    ([420, 400], 0.6),
];

fn thinned<T: Entry>(random: &mut Random, shape: [usize; 2], share: f64) -> Dense {
    random_dense::<T>(random, shape)
        .mapv(|z| if random.unit() < share { z } else { Complex64::ZERO })
}

fn sparse<T: Entry>(device: &Device, dense: &Dense) -> CsrMatrix<T> {
    CsrMatrix::from_dense(&upload::<T>(device, dense)).unwrap()
}

/// Reads the arrays back, and checks that each row's columns rise.
fn unpacked<T: Entry>(matrix: &CsrMatrix<T>) -> Dense {
    let (arrays, mut dense) = (matrix.download().unwrap(), Dense::zeros(matrix.shape()));
    assert_eq!(arrays.offsets()[dense.nrows()..], [matrix.nnz()]);
    for (row, ends) in arrays.offsets().windows(2).enumerate() {
        assert!(arrays.columns()[ends[0]..ends[1]].is_sorted_by(|a, b| a < b));
        (ends[0]..ends[1])
            .for_each(|at| dense[[row, arrays.columns()[at]]] = arrays.values()[at].exact());
    }
    dense
}

fn conversions<T: Entry>(device: &Device, random: &mut Random, (shape, share): ([usize; 2], f64)) {
    let dense = thinned::<T>(random, shape, share);
    let a = CsrMatrix::from_dense(&place::<T>(device, &dense, random).tensor()).unwrap();
    assert_eq!((unpacked(&a), read(&a.to_dense().unwrap())), (dense.clone(), dense.clone()));
    assert_eq!(read(&a.diagonal().unwrap()).column(0), dense.diag());
    FORMS
        .into_iter()
        .for_each(|form| assert_eq!(unpacked(&a.in_form(form).unwrap()), in_form(&dense, form)));
    assert_eq!(unpacked(&a.to(&Device::cpu()).unwrap().to(device).unwrap()), dense);

    let (offsets, columns, values) = a.download().unwrap().into_parts();
    assert_eq!(
        unpacked(&CsrMatrix::from_csr(device, shape, &offsets, &columns, &values).unwrap()),
        dense
    );
    assert_eq!(
        unpacked(
            &CsrMatrix::from_csc(device, [shape[1], shape[0]], &offsets, &columns, &values)
                .unwrap()
        ),
        dense.t()
    );
    // Each entry twice, in any order.
    let entries: Vec<_> = random.shuffled(2 * values.len()).iter().map(|at| at / 2).collect();
    let rows: Vec<_> = entries
        .iter()
        .map(|at| offsets.partition_point(|offset| offset <= at) as u32 - 1)
        .collect();
    let (columns, values): (Vec<_>, Vec<_>) =
        entries.iter().map(|&at| (columns[at] as u32, values[at])).unzip();
    assert_eq!(
        unpacked(&CsrMatrix::from_triplets(device, shape, &rows, &columns, &values).unwrap()),
        &dense + &dense
    );
}

#[test]
fn every_way_in_and_out() {
    on_every_device(None, |_, device| {
        let random = &mut Random(1);
        CASES.into_iter().for_each(|case| for_each_field!(conversions(device, random, case)));
    });
}

#[test]
fn unsorted_and_repeated_entries_are_summed() {
    on_every_device(Some(Family::Sparse), |_, device| {
        let a = CsrMatrix::from_csr(device, [1, 3], &[0, 3], &[2, 0, 2], &[1.0, 2.0, 3.0]).unwrap();
        assert_eq!(
            a.matmul(&device.upload(&arr1(&[1.0, 10.0, 100.0])).unwrap()).unwrap().item().unwrap(),
            402.0
        );
    });
}

fn products<T: Entry>(device: &Device, random: &mut Random, (shape, share): ([usize; 2], f64)) {
    let dense = thinned::<T>(random, shape, share);
    let a = sparse::<T>(device, &dense);
    for (form, width) in FORMS.into_iter().flat_map(|form| {
        [None, None, Some(0), Some(1), Some(5), Some(33)].map(|width| (form, width))
    }) {
        let (seen, any) = (in_form(&dense, form), random.number::<T>().exact());
        let [alpha, beta] = [
            random.pick(&[any, any, Complex64::ONE, Complex64::ZERO]),
            random.pick(&[any, Complex64::ONE, Complex64::ZERO]),
        ];
        let [x, mut old] = [seen.ncols(), seen.nrows()]
            .map(|rows| random_dense::<T>(random, [rows, width.unwrap_or(1)]));
        if beta == Complex64::ZERO {
            old.fill(UNUSED);
        }
        let put = if width.is_some() { place::<T> } else { place_vector::<T> };
        let (input, mut output) = (put(device, &x, random), put(device, &old, random));
        let mut packed = output.tensor().try_clone().unwrap();
        a.gemm(
            T::nearest(alpha),
            form,
            &input.tensor(),
            T::nearest(beta),
            &mut output.tensor_mut(),
        )
        .unwrap();
        a.gemm(
            T::nearest(alpha),
            form,
            &input.tensor().try_clone().unwrap(),
            T::nearest(beta),
            &mut packed,
        )
        .unwrap();
        let wanted = Sum::weighed(beta, &old).plus(alpha, &seen, &x);
        wanted.check::<T>(&written(&output), &format!("{form:?} {shape:?} by {width:?}"));
        wanted.check::<T>(&read(&packed), &format!("{form:?} {shape:?} by {width:?}, packed"));
        input.assert_unchanged();
    }
}

#[test]
fn products_with_vectors_and_matrices_in_every_form() {
    on_every_device(Some(Family::Sparse), |_, device| {
        let random = &mut Random(2);
        CASES.into_iter().for_each(|case| for_each_field!(products(device, random, case)));
    });
}

fn combinations<T: Entry>(device: &Device, random: &mut Random, (shape, share): ([usize; 2], f64)) {
    let (left, weight) = (thinned::<T>(random, shape, share), random.number::<T>());
    let a = sparse::<T>(device, &left);
    for other_share in [0.0, 0.02, 0.5] {
        let (right, other) = (
            thinned::<T>(random, [shape[1], 60], other_share),
            thinned::<T>(random, shape, other_share),
        );
        let product = a.matmul_sparse(&sparse::<T>(device, &right)).unwrap();
        Sum::product(Complex64::ONE, &left, &right)
            .check::<T>(&unpacked(&product), "a sparse product");
        let pattern = left.mapv(Complex64::norm).dot(&right.mapv(Complex64::norm));
        assert_eq!(product.nnz(), pattern.iter().filter(|&&size| size > 0.0).count());

        let sum = a.add_scaled(weight, &sparse::<T>(device, &other)).unwrap();
        Zip::from(&unpacked(&sum)).and(&left).and(&other).for_each(|got, a, b| {
            assert!(
                (got - a - weight.exact() * b).norm() <= 4.0 * T::EPSILON * (a.norm() + b.norm())
            );
        });
    }
    let cancelled = a.add(&a.scale(T::nearest((-1.0).into())).unwrap()).unwrap();
    assert_eq!((cancelled.nnz(), unpacked(&cancelled)), (a.nnz(), Dense::zeros(shape)));
}

#[test]
fn sparse_products_and_sums() {
    on_every_device(Some(Family::Sparse), |_, device| {
        let random = &mut Random(3);
        CASES.into_iter().for_each(|case| for_each_field!(combinations(device, random, case)));
        let [first, second] = [0, 1]
            .map(|at| CsrMatrix::from_triplets(device, [2, 2], &[at], &[at], &[1.0f32]).unwrap());
        assert_eq!(first.matmul_sparse(&second).unwrap().download().unwrap().offsets(), [0, 0, 0]);
    });
}

#[test]
fn products_past_cusparses_limits() {
    on_every_device(Some(Family::Sparse), |runtime, device| {
        let is_real = matches!(device.info().kind(), anyaccel::DeviceKind::Cuda);
        if !is_real && runtime.devices().len() > 1 {
            return drop(sparse::<f32>(device, &Dense::eye(1)).matmul(&device.ones([1]).unwrap()));
        }
        // More multiplications than it can count.
        let rows = if is_real || device.is_cpu() { 9000 } else { 90 };
        let ones = CsrMatrix::from_dense(&device.ones::<f32>([rows, 500]).unwrap()).unwrap();
        let gram = ones.in_form(Form::Transposed).unwrap().matmul_sparse(&ones).unwrap();
        assert_eq!(unpacked(&gram), Dense::from_elem((500, 500), (rows as f64).into()));

        // More columns than its grid has room for.
        let exchange =
            CsrMatrix::from_triplets(device, [2, 2], &[0, 1], &[1, 0], &[1f32; 2]).unwrap();
        let mut x = device.arange::<f32>(2 * 2_200_001).unwrap();
        x.set_shape([2, 2_200_001]).unwrap();
        let error = exchange.matmul(&x).unwrap().sub(x.slice(s![..;-1, ..]).unwrap()).unwrap();
        assert_eq!(error.norm().unwrap().item().unwrap(), 0.0);

        // An output that is not aligned to 16 bytes.
        let mut y = device.zeros::<f32>([3]).unwrap();
        let x = device.upload(&array![1.0, 2.0]).unwrap();
        exchange.matmul_into(&x, &mut y.slice_mut(s![1..]).unwrap()).unwrap();
        assert_eq!(y.download().unwrap(), array![0.0, 2.0, 1.0].into_dyn());
    });
}

fn triangles<T: Entry>(device: &Device, random: &mut Random, n: usize) {
    let off_diagonal =
        rounded::<T>(&thinned::<T>(random, [n, n], 0.3).mapv(|z| z / (n as f64).sqrt()));
    let whole = rounded::<T>(&(&off_diagonal + Dense::eye(n) * Complex64::new(3.0, 1.0)));
    for (diagonal, stored) in [(Diagonal::Stored, &whole), (Diagonal::Unit, &off_diagonal)] {
        let a = sparse::<T>(device, stored);
        for (triangle, form) in [Triangle::Lower, Triangle::Upper]
            .into_iter()
            .flat_map(|triangle| FORMS.map(|form| (triangle, form)))
        {
            let meant = Dense::from_shape_fn((n, n), |(i, j)| match (i == j, diagonal) {
                (true, Diagonal::Unit) => Complex64::ONE,
                _ if i == j || (i > j) == (triangle == Triangle::Lower) => stored[[i, j]],
                _ => Complex64::ZERO,
            });
            for (put, width) in [(place_vector::<T> as fn(_, &_, &mut _) -> _, 1), (place::<T>, 3)]
            {
                let b = random_dense::<T>(random, [n, width]);
                let (input, mut x) = (put(device, &b, random), put(device, &b, random));
                a.solve_triangular_into(
                    triangle,
                    diagonal,
                    form,
                    &input.tensor(),
                    &mut x.tensor_mut(),
                )
                .unwrap();
                Sum::product(Complex64::ONE, &in_form(&meant, form), &written(&x))
                    .check::<T>(&b, &format!("{triangle:?} {diagonal:?} {form:?} of {n}"));
            }
        }
    }
}

#[test]
fn triangular_solves_use_one_triangle() {
    on_every_device(Some(Family::Sparse), |_, device| {
        let random = &mut Random(4);
        [0, 1, 6, 150].into_iter().for_each(|n| for_each_field!(triangles(device, random, n)));
        let b = device.ones::<f64>([3]).unwrap();
        let gap = CsrMatrix::from_triplets(device, [3, 3], &[0, 2], &[0, 2], &[1.0, 1.0]).unwrap();
        let zero =
            CsrMatrix::from_triplets(device, [3, 3], &[0, 1, 2], &[0, 1, 2], &[1.0, 0.0, 0.0])
                .unwrap();
        for a in [gap, zero] {
            assert_fails(
                a.solve_triangular(Triangle::Lower, Diagonal::Stored, Form::Plain, &b),
                Singular,
                &["[1, 1]"],
            );
        }
    });
}

#[test]
fn threads_share_a_matrix_and_its_bits_repeat() {
    on_every_device(Some(Family::Sparse), |_, device| {
        let random = &mut Random(5);
        let (dense, x) =
            (thinned::<f32>(random, [300, 2000], 0.3), random_dense::<f32>(random, [2000, 12]));
        let (a, on_device) = (sparse::<f32>(device, &dense), upload::<f32>(device, &x));
        // More widths than there are kept plans.
        let all = || {
            (1..=12)
                .map(|width| read(&a.matmul(&on_device.slice(s![.., ..width]).unwrap()).unwrap()))
                .collect::<Vec<_>>()
        };
        let first = all();
        Sum::product(Complex64::ONE, &dense, &x).check::<f32>(&first[11], "the widest");
        std::thread::scope(|scope| {
            (0..4).for_each(|_| _ = scope.spawn(|| assert_eq!(all(), first)))
        });
    });
}

#[test]
fn bad_indices_and_shapes_are_named() {
    on_every_device(None, |_, device| {
        let csr = |offsets: &[i64], columns: &[i64]| {
            CsrMatrix::from_csr(device, [2, 3], offsets, columns, &[1.0, 2.0])
        };
        assert_fails(csr(&[0, 1, 2], &[0, 3]), InvalidShape, &["entry 1", "column 3", "[2, 3]"]);
        assert_fails(csr(&[0, 1, 2], &[-1, 0]), InvalidShape, &["entry 0", "column -1"]);
        assert_fails(csr(&[0, 2], &[0, 1]), InvalidShape, &["3 offsets, not 2"]);
        assert_fails(csr(&[0, 1, 2], &[0]), InvalidShape, &["1 indices for 2 values"]);
        for (offsets, fault) in [
            ([1, 1, 2], "0 is 1"),
            ([0, 3, 2], "1 is 3"),
            ([0, -1, 2], "1 is -1"),
            ([0, 1, 1], "2 is 1"),
        ] {
            assert_fails(csr(&offsets, &[0, 1]), InvalidShape, &[fault]);
        }
        assert_fails(
            CsrMatrix::from_triplets(device, [2, 3], &[2], &[0], &[1.0]),
            InvalidShape,
            &["row 2"],
        );
        assert_fails(
            CsrMatrix::from_triplets(device, [2, 3], &[0, 1], &[0], &[1.0]),
            InvalidShape,
            &["2 rows"],
        );
        assert_fails(
            CsrMatrix::from_triplets(device, [1 << 40, 3], &[0], &[0], &[1.0]),
            InvalidShape,
            &["fewer than"],
        );

        let a = csr(&[0, 1, 2], &[0, 1]).unwrap();
        let (x, mut y) = (device.ones([2]).unwrap(), device.ones([2]).unwrap());
        assert_fails(a.matmul_into(&x, &mut y), InvalidShape, &["[2, 3]", "[2]"]);
        assert_fails(a.gemm(1.0, Form::Transposed, &x, 0.0, &mut y), InvalidShape, &["[3]", "[2]"]);
        assert_fails(a.matmul_sparse(&a), InvalidShape, &["[2, 3] and [2, 3]"]);
        assert_fails(
            a.add(&a.in_form(Form::Transposed).unwrap()),
            InvalidShape,
            &["[2, 3] and [3, 2]"],
        );
        assert_fails(
            a.solve_triangular(Triangle::Lower, Diagonal::Unit, Form::Plain, &x),
            InvalidShape,
            &["square"],
        );
        assert_eq!(y.download().unwrap(), array![1.0, 1.0].into_dyn());
        let other = simulated(Simulation::new(1)).build().unwrap().device().unwrap();
        assert_fails(a.matmul(&other.ones([3]).unwrap()), DeviceMismatch, &[]);
        assert_fails(a.add(&a.to(&other).unwrap()), DeviceMismatch, &[]);
    });
}
