use super::{array, assert_near, is_quick};
use crate::kernels::{everywhere, values, vector};
use crate::support::arrangement::{Placed, Strides};
use crate::support::assert_fails;
use crate::support::devices::{on_every_device, on_every_selection};
use crate::support::numbers::Random;
use anyaccel::ErrorKind::{InvalidShape, KernelFault};
use anyaccel::ndarray::{self, ArrayD, Axis, Dimension, IxDyn, array};
use anyaccel::{Device, Precision, concatenate, concatenate_into};

/// Indices into an axis, of which some count from its end, and the positions that they mean.
fn indices(random: &mut Random, count: usize, len: usize) -> (Vec<i64>, Vec<usize>) {
    let positions: Vec<usize> = (0..count).map(|_| random.below(len)).collect();
    (
        positions.iter().map(|&position| position as i64 - random.pick(&[0, len as i64])).collect(),
        positions,
    )
}

#[test]
fn take_follows_numpy() {
    everywhere(|device| {
        let random = &mut Random(1);
        for axis in [0, 1, 2, 0, 1, 2] {
            let x = Placed::<f64>::new(device, &[4, 6, 5], Strides::AnyOrRepeated, random);
            let (given, positions) = indices(random, 6, x.tensor().shape()[axis]);
            let (given, expected) =
                (vector(device, &given), x.values().select(Axis(axis), &positions));
            let mut output = Placed::<f64>::new(device, expected.shape(), Strides::Any, random);
            x.tensor().take_into(&given, axis, &mut output.tensor_mut()).unwrap();
            assert_eq!(output.outputs()[0], expected);
            let grid = x.tensor().take(&given.reshape([2, 3]).unwrap(), axis).unwrap();
            assert_eq!(grid.shape()[axis..axis + 2], [2, 3]);
            assert_eq!(values(Ok(grid)), Vec::from_iter(expected));
        }
        let flags = vector(device, &[true, false]);
        assert_eq!(values(flags.take(&vector(device, &[1u8, 0, 0]), 0)), [false, true, true]);
        assert_eq!(flags.take(&vector::<i32>(device, &[]), 0).unwrap().shape(), [0]);
        assert_fails(flags.take(&vector(device, &[0]), 1), InvalidShape, &["no axis 1"]);
        for index in [2, -3] {
            assert_fails(
                flags.take(&vector(device, &[index]), 0).and_then(|x| x.wait()),
                KernelFault,
                &["take", "out of bounds"],
            );
        }
    });
}

#[test]
fn a_few_terms_are_added_with_the_bits_of_a_plain_loop() {
    let cases: [(&[usize], usize, usize); 6] = [
        (&[1], 0, 300),
        (&[64], 0, 1000),
        (&[5000], 0, 9000),
        (&[300_000], 0, 257),
        (&[3, 70, 67], 1, 200),
        (&[2, 3, 9], 2, 1),
    ];
    everywhere(|device| {
        let random = &mut Random(2);
        for (shape, axis, count) in cases {
            let mut target = Placed::<f32>::new(device, shape, Strides::Any, random);
            let mut source_shape = shape.to_vec();
            source_shape[axis] = count;
            let source = Placed::<f32>::new(device, &source_shape, Strides::AnyOrRepeated, random);
            let (given, positions) = indices(random, count, shape[axis]);
            target.tensor_mut().index_add(&vector(device, &given), axis, &source.tensor()).unwrap();
            for (term, position) in source.values().axis_iter(Axis(axis)).zip(positions) {
                target
                    .host_mut()
                    .index_axis_mut(Axis(axis), position)
                    .zip_mut_with(&term, |sum, term| *sum += term);
            }
            let [ours, reference] = target.outputs();
            assert!(ours == reference, "{shape:?}");
        }
        let (mut counts, one) = (vector(device, &[0, 0, 0]), vector(device, &[1]));
        counts.index_add(&vector(device, &[2u32, 0, 2]), 0, &one).unwrap();
        assert_fails(
            counts.index_add(&device.zeros::<i32>([1, 1]).unwrap(), 0, &one),
            InvalidShape,
            &["one axis", "[1, 1]"],
        );
        assert_fails(
            counts.index_add(&vector(device, &[0; 3]), 0, &vector(device, &[1; 2])),
            InvalidShape,
            &["[2]", "[3]"],
        );
        assert_eq!(values(counts.try_clone()), [1, 0, 2]);
        let outcome =
            counts.index_add(&vector(device, &[0, 3]), 0, &one).and_then(|()| counts.wait());
        assert_fails(outcome, KernelFault, &["`index_add`", "out of bounds"]);
    });
}

#[test]
fn many_terms_are_added_with_the_same_bits_everywhere() {
    let cases: [(&[usize], usize, usize); 4] =
        [(&[7], 0, 9000), (&[2, 50, 3], 1, 8193), (&[1000], 0, 700_000), (&[3000], 0, 50_000)];
    everywhere(|device| {
        let random = &mut Random(3);
        for (shape, axis, count) in cases.into_iter().take(if is_quick(device) { 4 } else { 2 }) {
            let (start, (given, positions)) =
                (random.array::<f32>(shape), indices(random, count, shape[axis]));
            let source =
                random.array::<f32>(&[&shape[..axis], &[count], &shape[axis + 1..]].concat());
            let [ours, on_cpu] = [device, &Device::cpu()].map(|device| {
                let mut sums = device.upload(&start).unwrap();
                sums.index_add(&vector(device, &given), axis, &device.upload(&source).unwrap())
                    .unwrap();
                values(Ok(sums))
            });
            assert_eq!(ours, on_cpu, "{shape:?}");
            let mut exact = start.mapv(f64::from);
            for (term, position) in source.axis_iter(Axis(axis)).zip(positions) {
                exact
                    .index_axis_mut(Axis(axis), position)
                    .zip_mut_with(&term, |sum, &term| *sum += f64::from(term));
            }
            assert_near(
                &ours,
                &Vec::from_iter(exact),
                [f32::EPSILON.into(), (count / shape[axis]) as f64],
                shape,
            );
        }
    });
}

#[test]
fn fast_precision_adds_and_writes_in_any_order() {
    on_every_selection(|builder| {
        let device = &builder.precision(Precision::Fast).build().unwrap().device().unwrap();
        let (mut x, places) = (vector(device, &[1f32, 0.0, 0.0]), vector(device, &[2, -3, 2]));
        x.index_add(&places, 0, &vector(device, &[1.0, 2.0, 4.0])).unwrap();
        x.put_along(&vector(device, &[1, 0]), 0, vector(device, &[8.0, 9.0])).unwrap();
        assert_eq!(values(Ok(x)), [9.0, 8.0, 5.0]);
    });
}

#[test]
fn each_lane_has_indices_of_its_own() {
    let cases: [(&[usize], &[usize], usize); 5] = [
        (&[4, 9], &[4, 30], 1),
        (&[6, 3, 8], &[2, 3, 8], 0),
        (&[3, 1, 5], &[3, 4, 2], 2),
        (&[3, 4, 5], &[1, 1, 5], 1),
        (&[40], &[5000], 0),
    ];
    everywhere(|device| {
        let random = &mut Random(4);
        for (shape, index_shape, axis) in cases {
            let mut x = Placed::<f32>::new(device, shape, Strides::Any, random);
            let (given, positions) = indices(random, index_shape.iter().product(), shape[axis]);
            let (given, positions) = (
                vector(device, &given).into_shape(index_shape).unwrap(),
                ArrayD::from_shape_vec(index_shape, positions).unwrap(),
            );
            let source_of = |at: &IxDyn| {
                let within = |shape: &[usize]| {
                    Vec::from_iter(at.slice().iter().zip(shape).map(|(i, len)| i % len))
                };
                let mut source = within(shape);
                source[axis] = positions[&*within(index_shape)];
                source
            };
            let (taken, host) = (array(x.tensor().take_along(&given, axis)), x.values());
            assert!(
                taken.indexed_iter().all(|(at, &own)| own == host[&*source_of(&at)]),
                "{shape:?}"
            );
            if shape.contains(&1) {
                assert_fails(
                    x.tensor_mut().put_along(&given, axis, 0.0),
                    InvalidShape,
                    &["[3, 4, 2]"],
                );
                continue;
            }
            let written = random.array::<f32>(taken.shape());
            x.tensor_mut().put_along(&given, axis, device.upload(&written).unwrap()).unwrap();
            written.indexed_iter().for_each(|(at, &own)| x.host_mut()[&*source_of(&at)] = own);
            let [ours, reference] = x.outputs();
            assert!(ours == reference, "{shape:?}");
        }
        let (mut x, beyond) = (vector(device, &[1f32, 2.0]), vector(device, &[0i64, 2]));
        assert_fails(
            x.take_along(&beyond.reshape([1, 2]).unwrap(), 0),
            InvalidShape,
            &["[1, 2]", "[2]"],
        );
        assert_fails(
            x.take_along(&beyond, 0).and_then(|x| x.wait()),
            KernelFault,
            &["out of bounds"],
        );
        assert_fails(
            x.put_along(&beyond, 0, 0.0).and_then(|()| x.wait()),
            KernelFault,
            &["`put_along`", "out of bounds"],
        );
    });
}

#[test]
fn whole_rows_are_taken_from_large_tensors() {
    everywhere(|device| {
        let (random, rows) = (&mut Random(5), if is_quick(device) { 9000 } else { 9 });
        for width in [128, 33] {
            let (host, (given, positions)) =
                (random.array::<f32>(&[50, width]), indices(random, rows, 50));
            let x = device.upload(&host).unwrap();
            assert_eq!(array(x.take(&vector(device, &given), 0)), host.select(Axis(0), &positions));
            assert_fails(
                x.take(&vector(device, &[50i64]), 0).and_then(|x| x.wait()),
                KernelFault,
                &["take", "out of bounds"],
            );
        }
    });
}

#[test]
fn concatenate_joins_views_along_any_axis() {
    on_every_device(None, |_, device| {
        let (a, b) = (array![[1, 2], [3, 4]], array![[5, 6], [7, 8]]);
        let (x, y, empty) =
            (device.upload(&a).unwrap(), device.upload(&b).unwrap(), device.zeros([2, 0]).unwrap());
        for axis in 0..2 {
            let expected = ndarray::concatenate(Axis(axis), &[a.view(), b.t(), a.view()]).unwrap();
            assert_eq!(
                concatenate(&[&x, &y.t(), &x], axis).unwrap().download().unwrap(),
                expected.into_dyn()
            );
        }
        let mut output = device.zeros([2, 2]).unwrap();
        concatenate_into(&[&empty, &x, &empty], 1, &mut output).unwrap();
        assert_fails(
            concatenate_into(&[&y, &y], 1, &mut output),
            InvalidShape,
            &["[2, 4]", "[2, 2]"],
        );
        assert_eq!(values(Ok(output)), [1, 2, 3, 4]);
        assert_fails(concatenate(&[&x, &empty], 0), InvalidShape, &["[2, 2]", "[2, 0]", "axis 0"]);
        assert_fails(concatenate::<f32>(&[], 0), InvalidShape, &["no tensors"]);
    });
}
