use super::array;
use crate::kernels::{values, vector};
use crate::support::assert_fails;
use crate::support::devices::on_every_device;
use anyaccel::ErrorKind::{InvalidArgument, InvalidShape};
use anyaccel::ndarray::{self, ArrayD, Axis, Dimension, array};
use anyaccel::{
    Device, Indexing, PadMode, Result, Tensor, TensorView, broadcast_together, meshgrid, stack,
};

/// Each element's digits are its index.
fn numbered(shape: &[usize], index: impl Fn(usize, usize) -> usize) -> ArrayD<i32> {
    ArrayD::from_shape_fn(shape, |at| {
        at.slice()
            .iter()
            .enumerate()
            .fold(0, |digits, (axis, &i)| 10 * digits + index(axis, i) as i32)
    })
}

fn tensor(device: &Device, shape: &[usize]) -> Tensor<i32> {
    device.upload(&numbered(shape, |_, i| i)).unwrap()
}

fn copied(view: Result<TensorView<'_, i32>>) -> ArrayD<i32> {
    view.unwrap().download().unwrap()
}

#[test]
fn views_add_drop_and_combine_axes() {
    on_every_device(None, |_, device| {
        let (mut x, host) = (tensor(device, &[2, 3, 4]), numbered(&[2, 3, 4], |_, i| i));
        assert_eq!(copied(x.insert_axis(-2)), host.clone().insert_axis(Axis(2)));
        assert_eq!(copied(x.insert_axis(3).unwrap().remove_axis(-1)), host);
        assert_eq!(copied(x.move_axis(-1, 0)), host.view().permuted_axes(vec![2, 0, 1]));
        assert_eq!(
            copied(x.flip(1)),
            numbered(&[2, 3, 4], |axis, i| if axis == 1 { 2 - i } else { i })
        );
        assert_eq!(copied(x.diagonal(2)), array![[2, 13], [102, 113]].into_dyn());
        assert_eq!(copied(x.diagonal(-2)), array![[20], [120]].into_dyn());
        assert_eq!(x.diagonal(isize::MIN).unwrap().shape(), [2, 0]);
        assert!(
            x.unstack(1).unwrap().map(|part| part.download().unwrap()).eq(host.axis_iter(Axis(1)))
        );
        assert_eq!(
            copied(tensor(device, &[6]).sliding_windows(3, 2, 0)),
            array![[0, 1, 2], [2, 3, 4]].into_dyn()
        );
        x.diagonal_mut(0).unwrap().fill(-1).unwrap();
        assert_eq!(array(x.try_clone()).iter().filter(|&&x| x == -1).count(), 6);

        let (a, b) = (vector(device, &[1, 2, 3]), vector(device, &[7, 8]));
        let grid = |indexing| {
            Vec::from_iter(
                meshgrid(&[&a, &b], indexing).unwrap().iter().map(|own| own.download().unwrap()),
            )
        };
        assert_eq!(
            grid(Indexing::Cartesian),
            [array![[1, 2, 3], [1, 2, 3]].into_dyn(), array![[7, 7, 7], [8, 8, 8]].into_dyn()]
        );
        assert_eq!(grid(Indexing::Matrix)[1], array![[7, 8], [7, 8], [7, 8]].into_dyn());
        assert_eq!(
            broadcast_together(&[&a, &b.insert_axis(1).unwrap()]).unwrap()[0].shape(),
            [2, 3]
        );

        assert_fails(broadcast_together(&[&a, &b]), InvalidShape, &["[3]", "[2]"]);
        assert_fails(meshgrid(&[&x], Indexing::Matrix), InvalidShape, &["[2, 3, 4]"]);
        assert_fails(x.insert_axis(4), InvalidShape, &["axis 4"]);
        assert_fails(x.remove_axis(0), InvalidShape, &["axis 0", "not 1"]);
        assert_fails(a.diagonal(0), InvalidShape, &["two axes", "[3]"]);
        assert_fails(a.sliding_windows(4, 1, 0), InvalidShape, &["window of 4", "[3]"]);
        assert_fails(a.sliding_windows(2, 0, 0), InvalidArgument, &["step"]);
    });
}

#[test]
fn copies_repeat_shift_and_mask() {
    on_every_device(None, |_, device| {
        let (shape, x) = ([2, 3, 4], tensor(device, &[2, 3, 4]));
        assert_eq!(array(x.tile([3, 2])), numbered(&[2, 9, 8], |axis, i| i % shape[axis]));
        assert_eq!(array(tensor(device, &[2; 5]).tile([2; 5])), numbered(&[4; 5], |_, i| i % 2));
        assert_eq!(x.tile([2, 1, 0, 1]).unwrap().shape(), [2, 2, 0, 4]);
        assert_eq!(
            array(x.repeat(3, 1)),
            numbered(&[2, 9, 4], |axis, i| if axis == 1 { i / 3 } else { i })
        );
        assert_eq!(
            array(x.repeat_each(&vector(device, &[2, 0, 1]), 1)),
            numbered(&shape, |axis, i| if axis == 1 { i / 2 * 2 } else { i })
        );
        for shift in [-5, 0, 1, 4] {
            assert_eq!(
                array(x.roll(shift, -1)),
                numbered(&shape, |axis, i| if axis == 2 {
                    (i as isize - shift).rem_euclid(4) as usize
                } else {
                    i
                })
            );
        }
        let host = numbered(&shape, |_, i| i);
        for diagonal in [isize::MIN, -1, 0, 2] {
            let kept = |is_kept: fn(&isize, &isize) -> bool| {
                host.mapv(|x| {
                    if is_kept(&((x % 10 - x / 10 % 10) as isize), &diagonal) { x } else { 0 }
                })
            };
            assert_eq!(
                [array(x.tril(diagonal)), array(x.triu(diagonal))],
                [kept(isize::le), kept(isize::ge)]
            );
        }
        assert_eq!(
            array(stack(&[&x, &x.flip(0).unwrap()], -2)),
            ndarray::stack(Axis(2), &[host.view(), copied(x.flip(0)).view()]).unwrap()
        );
        let squares = vector(device, &[1, 4, 9, 16]);
        assert_eq!(
            [0, 1, 2, 9].map(|order| values(squares.diff(order, 0))),
            [vec![1, 4, 9, 16], vec![3, 5, 7], vec![2, 2], vec![]]
        );

        assert_fails(stack(&[&x, &squares], 0), InvalidShape, &["[2, 3, 4]", "[4]"]);
        assert_fails(squares.tril(0), InvalidShape, &["two axes"]);
        assert_fails(squares.repeat_each(&vector(device, &[-2]), 0), InvalidArgument, &["-2"]);
        assert_fails(
            squares.repeat_each(&vector(device, &[1, 1]), 0),
            InvalidShape,
            &["counts", "[2]"],
        );
    });
}

#[test]
fn borders_follow_numpy_even_when_wider_than_the_tensor() {
    let cases = [
        (PadMode::Edge, [0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2]),
        (PadMode::Reflect, [1, 2, 1, 0, 1, 2, 1, 0, 1, 2, 1, 0, 1, 2, 1, 0, 1, 2]),
        (PadMode::Symmetric, [0, 0, 1, 2, 2, 1, 0, 0, 1, 2, 2, 1, 0, 0, 1, 2, 2, 1]),
        (PadMode::Wrap, [2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1]),
    ];
    on_every_device(None, |_, device| {
        let x = tensor(device, &[2, 3, 3]);
        for (mode, sources) in cases {
            assert_eq!(
                array(x.pad([[1, 2], [7, 8]], mode)),
                numbered(&[2, 6, 18], |axis, i| [i, sources[(i + 6) % 18], sources[i]][axis])
            );
            assert_eq!(
                array(x.pad([[1, 2], [2, 0]], mode)),
                numbered(&[2, 6, 5], |axis, i| [i, sources[i + 6], sources[i + 5]][axis])
            );
            assert_eq!(values(vector(device, &[5]).pad([[2, 1]], mode)), [5; 4]);
        }
        assert_eq!(
            values(vector(device, &[1, 2]).pad([[1, 1]], PadMode::Constant(9))),
            [9, 1, 2, 9]
        );
        assert_eq!(
            array(tensor(device, &[1, 2]).pad([[1, 0], [0, 1]], PadMode::Constant(9))),
            array![[9, 9, 9], [0, 1, 9]].into_dyn()
        );
        let empty = vector::<i32>(device, &[]);
        assert_eq!(values(empty.pad([[1, 2]], PadMode::Constant(9))), [9; 3]);
        assert_fails(empty.pad([[1, 0]], PadMode::Wrap), InvalidShape, &["no elements"]);
        assert_fails(empty.pad([[0; 2]; 2], PadMode::Edge), InvalidShape, &["2 axes"]);
    });
}
