//! Views, copies and transfers, on every device, against ndarray.

use crate::support::arrangement::{Placed, Strides};
use crate::support::check_property;
use crate::support::devices::on_every_device;
use crate::support::numbers::{Number, Random};
use anyaccel::half::{bf16, f16};
use anyaccel::ndarray::{Array, ArrayD, IxDyn, NewAxis, SliceInfo, SliceInfoElem, arr0, s};
use anyaccel::num_complex::{Complex32, Complex64};
use anyaccel::{Device, Element, Family, Runtime, Tensor, TensorView, TensorViewMut};
use proptest::prelude::*;

const COPIES: Option<Family> = Some(Family::Assign);

fn counting(shape: &[usize]) -> ArrayD<i32> {
    Array::from_iter(0..shape.iter().product::<usize>() as i32)
        .into_shape_with_order(shape)
        .unwrap()
}

#[test]
fn the_public_types_cross_threads() {
    fn check<T: Send + Sync>() -> usize {
        size_of::<T>()
    }
    let sizes = [check::<Device>(), check::<Runtime>(), check::<anyaccel::Error>()];
    assert_eq!(sizes, [size_of::<usize>(); 3], "handles are cheap to clone and return");
    check::<(Tensor<f32>, TensorView<'_, f32>, TensorViewMut<'_, f32>, anyaccel::FftPlan<Complex32>)>(
    );
}

#[test]
fn every_element_type_makes_the_round_trip() {
    fn check<T: Element>(device: &Device, from: impl Fn(i32) -> T) {
        let values = counting(&[37, 41]).mapv(&from);
        let mut tensor = device.upload(&values).unwrap();
        assert_eq!(tensor.download().unwrap(), values);
        assert_eq!(tensor.t().try_clone().unwrap().download().unwrap(), values.t());
        assert_eq!(
            device.zeros::<T>([3]).unwrap().download().unwrap(),
            ArrayD::from_elem(&[3][..], from(0))
        );
        let mut expected = values;
        expected.slice_mut(s![1..;2, ..32]).fill(from(3));
        tensor.slice_mut(s![1..;2, ..32]).unwrap().fill(from(3)).unwrap();
        assert_eq!(tensor.download().unwrap(), expected);
        let mut packed = device.zeros([64]).unwrap();
        packed.fill(from(5)).unwrap();
        assert!(packed.download().unwrap().iter().all(|&element| element == from(5)));
        assert_eq!(device.upload(&arr0(from(1))).unwrap().item().unwrap(), from(1));
    }
    on_every_device(COPIES, |_, device| {
        check(device, |i| i as f32);
        check(device, f64::from);
        check(device, |i| Complex32::new(i as f32, -i as f32));
        check(device, |i| Complex64::new(i.into(), (2 * i).into()));
        check(device, |i| f16::from_f32(i as f32));
        check(device, |i| bf16::from_f32(i as f32));
        check(device, |i| i);
        check(device, |i| i64::from(i) << 33);
        check(device, |i| i as u32);
        check(device, |i| i as u8);
        check(device, |i| i % 2 == 1);
    });
}

#[test]
fn slices_follow_ndarray() {
    let range = prop_oneof![
        6 => (-7..8isize, prop::option::of(-7..8isize), prop::sample::select(&[1, 2, 3, -1, -2, -5][..]))
            .prop_map(|(start, end, step)| SliceInfoElem::Slice { start, end, step }),
        1 => (-7..8isize).prop_map(SliceInfoElem::Index),
    ];
    on_every_device(None, |_, device| {
        let values = counting(&[6, 7, 5]);
        let tensor = device.upload(&values).unwrap();
        check_property(300, &prop::collection::vec(&range, 3), |ranges| {
            let is_inside = |(range, &len): (&SliceInfoElem, &usize)| match *range {
                SliceInfoElem::Slice { start, end, .. } => {
                    start.unsigned_abs().max(end.unwrap_or(0).unsigned_abs()) <= len
                }
                SliceInfoElem::Index(index) => (-(len as isize)..len as isize).contains(&index),
                SliceInfoElem::NewAxis => true,
            };
            let valid = ranges.iter().zip(values.shape()).all(is_inside);
            let ranges = SliceInfo::<_, IxDyn, IxDyn>::try_from(ranges).unwrap();
            let view = tensor.slice(&ranges).and_then(|view| view.download());
            assert_eq!(view.ok(), valid.then(|| values.slice(&ranges).to_owned()));
        });
        let ranges = s![NewAxis, 2, ..;-1, NewAxis, 1..];
        assert_eq!(
            tensor.slice(ranges).unwrap().download().unwrap(),
            values.slice(ranges).into_dyn()
        );
    });
}

#[test]
fn reshape_gives_a_view_exactly_when_strides_can() {
    let shapes: [&[usize]; 8] =
        [&[24], &[2, 12], &[6, 4], &[4, 6], &[2, 3, 4], &[4, 1, 3, 2], &[2, 2, 2, 3], &[1, 24, 1]];
    on_every_device(None, |_, device| {
        check_property(200, &(0..8usize, 0..8usize, any::<u64>()), |(from, to, seed)| {
            let placed =
                Placed::<f32>::new(device, shapes[from], Strides::AnyOrRepeated, &mut Random(seed));
            placed.with_host(|host| {
                let expected = host.to_shape(shapes[to]).unwrap();
                match placed.tensor().reshape(shapes[to]) {
                    Ok(view) => assert_eq!(view.download().unwrap(), expected),
                    Err(error) => assert!(expected.is_owned(), "{error}"),
                }
            });
        });
    });
}

fn check_copies<T: Number>(device: &Device, shape: &[usize], seed: u64) {
    let random = &mut Random(seed);
    let source = Placed::<T>::new(device, shape, Strides::AnyOrRepeated, random);
    let [mut first, mut second] =
        [0; 2].map(|_| Placed::<T>::new(device, shape, Strides::Any, random));
    first.tensor_mut().assign(&source.tensor()).unwrap();
    source.tensor().download_into(&mut first.host_mut()).unwrap();
    source.with_host(|host| second.tensor_mut().upload_from(&host)).unwrap();
    source
        .with_host(|host| device.upload(&host))
        .unwrap()
        .download_into(&mut second.host_mut())
        .unwrap();
    assert!([first, second].iter().flat_map(Placed::outputs).all(|copy| copy == source.values()));
    source.assert_unchanged();
}

#[test]
fn copies_take_any_strides_on_both_sides() {
    let len = prop_oneof![1 => Just(0usize), 12 => 1..6usize, 6 => Just(8usize), 6 => 30..70usize];
    let shape = prop::collection::vec(len, 0..5)
        .prop_filter("small", |shape| shape.iter().product::<usize>() < 20_000);
    on_every_device(COPIES, |_, device| {
        check_property(100, &(&shape, any::<u64>()), |(shape, seed)| {
            check_copies::<f16>(device, &shape, seed);
            check_copies::<f32>(device, &shape, seed);
            check_copies::<Complex64>(device, &shape, seed);
        });
    });
}

#[test]
fn copies_past_the_size_of_a_chunk() {
    on_every_device(COPIES, |_, device| {
        for (seed, shape) in
            [&[700_001][..], &[900, 700], &[2, 300_000], &[3, 500, 400]].into_iter().enumerate()
        {
            check_copies::<f64>(device, shape, seed as u64);
        }
    });
}

#[test]
fn views_chain_and_copy_nothing() {
    on_every_device(COPIES, |_, device| {
        let values = counting(&[2, 3, 4]);
        let mut tensor = device.upload(&values).unwrap();
        let before = (device.stats().operations(), device.memory().unwrap().used());
        let view =
            tensor.t().mt().slice(s![1.., .., ..;-1]).unwrap().broadcast([5, 3, 2, 3]).unwrap();
        assert_eq!((device.stats().operations(), device.memory().unwrap().used()), before);
        let expected = values.view().permuted_axes(&[2, 0, 1][..]).slice_move(s![1.., .., ..;-1]);
        assert_eq!(view.download().unwrap(), expected.broadcast(&[5, 3, 2, 3][..]).unwrap());

        let row = device.upload(&counting(&[6])).unwrap();
        tensor.view_mut().into_shape([6, 4]).unwrap().into_t().assign(&row).unwrap();
        tensor.set_shape([24]).unwrap();
        assert_eq!(tensor.download().unwrap(), counting(&[24]).mapv(|i| i / 4));
    });
}
