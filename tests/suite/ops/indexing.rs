use crate::kernels::{everywhere, values, vector};
use crate::support::arrangement::{Placed, Strides};
use crate::support::assert_fails;
use crate::support::devices::on_every_device;
use crate::support::numbers::Random;
use anyaccel::ErrorKind::{InvalidShape, KernelFault};
use anyaccel::ndarray::{self, Axis, array};
use anyaccel::{concatenate, concatenate_into};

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
fn index_add_gives_the_bits_of_a_plain_loop() {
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
