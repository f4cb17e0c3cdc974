//! How axes are named, kept and reshaped.

use crate::support::assert_fails;
use crate::support::devices::on_every_device;
use anyaccel::ErrorKind::InvalidShape;
use anyaccel::ndarray::{Array, ArrayD, Axis, array, s};
use anyaccel::{FftOptions, Keep, Panels, Result, Tensor, collective, concatenate};

fn counting() -> ArrayD<f64> {
    Array::range(0.0, 24.0, 1.0).into_shape_with_order(vec![2, 3, 4]).unwrap()
}

fn read(tensor: Result<Tensor<f64>>) -> ArrayD<f64> {
    tensor.unwrap().download().unwrap()
}

#[test]
fn an_axis_has_any_of_three_types_and_may_count_from_the_end() {
    on_every_device(None, |_, device| {
        let (host, x) = (counting(), device.upload(&counting()).unwrap());
        let sums = host.sum_axis(Axis(2)).sum_axis(Axis(0));
        for found in [
            x.sum_axes([0, -1]),
            x.sum_axes([-3isize, 2]),
            x.sum_axes(vec![0usize, 2]),
            x.sum_axes(&[2, 0][..]),
            x.sum_axes((0..3).step_by(2)),
        ] {
            assert_eq!(read(found), sums);
        }
        assert_eq!(read(x.cumsum(-2)), read(x.cumsum(1usize)));
        let last = device.upload(&array![3]).unwrap();
        assert_eq!(read(x.take(&last, -1)), host.select(Axis(2), &[3]));
        assert_eq!(concatenate(&[&x, &x], -2).unwrap().shape(), [2, 6, 4]);
        assert_eq!(x.permute([-1, 0, 1]).unwrap().shape(), [4, 2, 3]);
        assert_eq!(FftOptions::new().axes([1usize]), FftOptions::new().axes(1..2));

        let mut y = device.zeros::<f64>([2, 4]).unwrap();
        y.index_add(&last, -1, &device.ones([]).unwrap()).unwrap();
        assert_eq!(read(y.sum_axes([0])), array![0.0, 0.0, 0.0, 2.0].into_dyn());

        let parts = collective::scatter(&x, -1, &[device.clone(), device.clone()]).unwrap();
        assert_eq!(parts[0].shape(), [2, 3, 2]);
        assert_eq!(read(collective::gather(&parts, -1, device)), host);
        let mut copy = ArrayD::zeros(host.shape());
        let each = |_, panel: &_, output: &mut anyaccel::TensorRef<f64>| {
            assert_eq!(output.shape(), [2, 3, 1]);
            output.assign(panel)
        };
        Panels::new(device).axis(-1).len(1).map(&host, &mut copy, each).unwrap();
        assert_eq!(copy, host);
    });
}

#[test]
fn a_bad_axis_is_named_as_it_was_given() {
    on_every_device(None, |_, device| {
        let x = device.upload(&counting()).unwrap();
        assert_fails(x.sum_axes([-4]), InvalidShape, &["sum", "[2, 3, 4]", "axis -4"]);
        assert_fails(x.max_axes(Keep([2, -1])), InvalidShape, &["[2, -1]", "twice"]);
        assert_fails(x.cumsum(3), InvalidShape, &["axis 3"]);
        // It must not wrap round to -1.
        assert_fails(x.cumsum(usize::MAX), InvalidShape, &["no axis"]);
        assert_fails(x.sum_axes(std::iter::repeat(0)), InvalidShape, &["twice"]);
    });
}

#[test]
fn keep_leaves_reduced_axes_with_length_one() {
    on_every_device(None, |_, device| {
        let (host, x) = (counting(), device.upload(&counting()).unwrap());
        let means = host.mean_axis(Axis(1)).unwrap().insert_axis(Axis(1));
        assert_eq!(read(x.mean_axes(Keep([1]))), means);
        assert_eq!(x.argmax_axes(Keep(0..3)).unwrap().shape(), [1, 1, 1]);

        let [mut kept, mut dropped] =
            [&[2, 1, 4][..], &[2, 4]].map(|shape| device.zeros(shape).unwrap());
        x.mean_into(Keep([-2]), &mut kept).unwrap();
        assert_eq!(kept.download().unwrap(), means);
        assert_fails(x.mean_into(Keep([1]), &mut dropped), InvalidShape, &["[2, 1, 4]", "[2, 4]"]);
    });
}

#[test]
fn to_shape_copies_only_when_it_must() {
    on_every_device(None, |_, device| {
        let (host, x) = (counting(), device.upload(&counting()).unwrap());
        let before = device.stats().operations();
        let view = x.to_shape([6, 4]).unwrap();
        let gapped = x.slice(s![.., .., 1..]).unwrap();
        assert_fails(gapped.to_shape([19]), InvalidShape, &["[19]"]);
        assert!(view.is_view() && device.stats().operations() == before);

        let copy = gapped.to_shape([18]).unwrap();
        let wanted = Array::from_iter(host.slice(s![.., .., 1..]).iter().copied()).into_dyn();
        assert!(!copy.is_view());
        assert_eq!(read(&copy + &copy), &wanted * 2.0);
        assert_eq!(read(copy.into_owned()), wanted);
        assert_eq!(read(view.into_owned()).shape(), [6, 4]);

        assert_eq!(read(x.try_clone().unwrap().into_shape([24])), host.flatten().into_dyn());
        assert_fails(x.into_shape([5, 5]), InvalidShape, &["[5, 5]"]);
    });
}
