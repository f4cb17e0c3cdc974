//! Divided tensors, against the same operation on the whole in one process.

use crate::jobs::on_every_size;
use crate::{assert_fails, assert_near, assert_same, divided, random};
use anyaccel::ErrorKind::InvalidShape;
use anyaccel::half::f16;
use anyaccel::ndarray::{Axis, arr1};
use anyaccel::num_complex::Complex64;
use anyaccel::{Device, Element, FftOptions, Keep, Norm, Result, Tensor};
use anyaccel_cluster::{Boundary, Cluster, DistributedTensor};

/// The middle axis is shorter than most clusters.
const SHAPE: [usize; 3] = [7, 2, 10];

fn whole<T: Element>(x: Result<DistributedTensor<T>>) -> Tensor<T> {
    x.unwrap().gather().unwrap()
}

fn arithmetic(cluster: &Cluster, axis: usize) -> Result<()> {
    let (a, b) = (random::<f32>(&SHAPE, 1), random::<f32>(&SHAPE, 2));
    let (mut x, y) = (divided(cluster, &a, axis), divided(cluster, &b, axis));
    assert!(x.local().shape()[axis] <= SHAPE[axis].div_ceil(cluster.size()));
    assert_same(&whole(x.mul(&y)?.sub(2.0)), &*a.mul(&b)?.sub(2.0)?);
    assert_same(&whole(x.zip_map(&y, |x, y| x.less(y))), &*a.less(&b)?);
    assert_same(&whole(x.t()), &a.t());
    for other in 0..3 {
        let moved = x.redistribute(other)?;
        assert_same(moved.local(), divided(cluster, &a, other).local());
        if other != axis {
            assert_fails(x.add(&moved), InvalidShape, &["redistribute"]);
            assert_fails(x.sum_axes([other]), InvalidShape, &["`map`"]);
            assert_same(
                &whole(x.map(|own| own.sum_axes(Keep([other])))),
                &*a.sum_axes(Keep([other]))?,
            );
            assert_same(&*x.max_axes(Keep([axis, other]))?, &*a.max_axes(Keep([axis, other]))?);
        }
    }
    assert_same(&*x.sum()?, &*a.sum()?);
    assert_same(&*x.min_axes([axis])?, &*a.min_axes([axis])?);
    assert_same(&*x.mean_axes([axis])?, &*a.mean_axes([axis])?);
    assert_near(&*x.mul(1e30)?.norm()?, &*a.mul(1e30)?.norm()?, 2.0 * f64::from(f32::EPSILON));
    assert_same(&*x.map(|own| own.greater(4.0))?.count()?, &*a.greater(4.0)?.count()?);
    x.add_assign(&y)?;
    assert_same(&*x.gather()?, &*a.add(&b)?);
    assert_fails(x.map(|own| own.sum()), InvalidShape, &["must keep"]);
    Ok(())
}

fn halos(cluster: &Cluster, axis: usize) -> Result<()> {
    let (a, len) = (random::<f32>(&SHAPE, 3), SHAPE[axis]);
    let (x, host) = (divided(cluster, &a, axis), a.download()?);
    for (width, boundary) in [0, 1, len]
        .into_iter()
        .flat_map(|width| [(width, Boundary::Fixed), (width, Boundary::Periodic)])
    {
        let positions = Vec::from_iter(len + x.range().start - width..len + x.range().end + width);
        let mut wanted =
            host.select(Axis(axis), &Vec::from_iter(positions.iter().map(|at| at % len)));
        for (mut slab, at) in wanted.axis_iter_mut(Axis(axis)).zip(positions) {
            slab *= if boundary == Boundary::Fixed && at / len != 1 { 0.0 } else { 1.0 };
        }
        let mut halo = x.with_halo(width, boundary)?;
        assert_eq!(halo.padded().download()?, wanted);
        halo.interior_mut()?.mul_assign(2.0)?;
        halo.exchange()?;
        assert_eq!(halo.padded().download()?, wanted * 2.0);
        assert_same(&whole(halo.to_distributed()), &*a.mul(2.0)?);
    }
    assert_fails(x.with_halo(len + 1, Boundary::Fixed), InvalidShape, &["wider"]);
    Ok(())
}

#[test]
fn element_wise_operations_reductions_and_halos_match() {
    on_every_size(|cluster| {
        (0..3)
            .try_for_each(|axis| arithmetic(cluster, axis).and_then(|()| halos(cluster, axis)))
            .unwrap();

        // The first ranks' shares overflow half precision, but the sum does not.
        let cancelling = Device::cpu()
            .upload(&arr1(&[6e4, 6e4, 6e4, 1.0, -6e4, -6e4, -6e4]).mapv(f16::from_f32))
            .unwrap();
        assert_eq!(divided(cluster, &cancelling, 0).sum().unwrap().item().unwrap(), f16::ONE);
        assert_fails(
            DistributedTensor::<f32>::zeros(cluster, [0, 3], 0).unwrap().max(),
            InvalidShape,
            &["of nothing"],
        );

        let part = |rank: usize| random::<f32>(&[3, rank * rank], rank as u64);
        let uneven = DistributedTensor::from_local(
            cluster,
            part(cluster.rank()).to(cluster.device()).unwrap(),
            1,
        )
        .unwrap();
        let parts = Vec::from_iter((0..cluster.size()).map(part));
        let joined =
            anyaccel::concatenate(&Vec::from_iter(parts.iter().map(|own| &**own)), 1).unwrap();
        assert_same(uneven.local(), divided(cluster, &joined, 1).local());
    });
}

#[test]
fn products_match() {
    on_every_size(|cluster| {
        // The long ones travel in several panels, beside another thread's arithmetic.
        let shapes: [([usize; 2], &[usize]); 7] = [
            ([7, 5], &[5, 9]),
            ([2, 1], &[1, 3]),
            ([3, 0], &[0, 2]),
            ([9, 10], &[10]),
            ([0, 4], &[4, 4]),
            ([203, 4099], &[4099, 250]),
            ([203, 250], &[250, 4099]),
        ];
        for (left, right) in shapes {
            let (a, b) = (random::<f32>(&left, 4), random::<f32>(right, 5));
            for (left_axis, right_axis) in
                (0..2).flat_map(|left| (0..right.len()).map(move |right| (left, right)))
            {
                let product = divided(cluster, &a, left_axis)
                    .matmul(&divided(cluster, &b, right_axis))
                    .unwrap();
                assert_same(product.local(), divided(cluster, &a.matmul(&b).unwrap(), 0).local());
            }
        }
        // Sums of these round in half precision, and must do so only once.
        for right in [&[999, 5][..], &[999]] {
            let (a, b) = (random::<f16>(&[30, 999], 6), random::<f16>(right, 7));
            assert_same(
                &whole(divided(cluster, &a, 0).matmul(&divided(cluster, &b, 0))),
                &a.matmul(&b).unwrap(),
            );
        }
        let a = divided(cluster, &random::<f32>(&[3, 4], 8), 0);
        assert_fails(a.matmul(&a), InvalidShape, &["[3, 4] and [3, 4]"]);
    });
}

fn transforms(
    cluster: &Cluster,
    shape: &[usize],
    axis: usize,
    listed: &[usize],
    norm: Norm,
) -> Result<()> {
    let (options, bound) = (FftOptions::new().axes(listed).norm(norm), 16.0 * f64::EPSILON);
    let (complex, real) = (random::<Complex64>(shape, 9), random::<f64>(shape, 10));
    let x = divided(cluster, &complex, axis);
    assert_near(&whole(x.fft_with(&options)), &*complex.fft_with(&options)?, bound);
    assert_near(&whole(x.ifft_with(&options)), &*complex.ifft_with(&options)?, bound);
    let bins = divided(cluster, &real, axis).rfft_with(&options)?;
    assert_eq!(bins.axis(), axis);
    assert_near(&*bins.gather()?, &*real.rfft_with(&options)?, bound);
    assert_near(&whole(bins.irfft_with(shape[listed[listed.len() - 1]], &options)), &real, bound);
    Ok(())
}

#[test]
fn transforms_match() {
    on_every_size(|cluster| {
        for axis in 0..3 {
            transforms(cluster, &[13, 6], axis % 2, &[0, 1], Norm::Backward).unwrap();
            for (listed, norm) in
                [(&[0, 1, 2][..], Norm::Ortho), (&[2, 0], Norm::Forward), (&[1], Norm::Backward)]
            {
                transforms(cluster, &SHAPE, axis, listed, norm).unwrap();
            }
        }
        assert_fails(
            divided(cluster, &random::<f64>(&[8], 0), 0).rfft_with(&FftOptions::new()),
            InvalidShape,
            &["two or more axes"],
        );
    });
}
