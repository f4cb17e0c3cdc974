//! Arrays of more than 2³¹ elements. They take 5 GB and some seconds, so they run on request.

use crate::support::devices::on_every_device;
use anyaccel::Family;
use anyaccel::half::f16;
use anyaccel::ndarray::{Array1, Array2, s};

#[test]
#[ignore = "needs 5 GB of memory"]
fn products_of_more_than_two_billion_elements() {
    const SIDE: usize = 46_400;
    on_every_device(Some(Family::Product), |_, device| {
        let digit = |i: usize| f16::from_f32((i % 7) as f32);
        let column =
            device.upload(&Array2::from_shape_fn((SIDE, 2), |(i, j)| digit(i + j))).unwrap();
        let mut square = column.matmul(&column.t()).unwrap();
        let element = |i: usize, j: usize| digit(i) * digit(j) + digit(i + 1) * digit(j + 1);
        let last_row = Array1::from_shape_fn(SIDE, |j| element(SIDE - 1, j)).into_dyn();
        assert_eq!(square.slice(s![-1, ..]).unwrap().download().unwrap(), last_row);
        assert_eq!(square.slice(s![.., -1]).unwrap().download().unwrap(), last_row);

        let pick_last = device
            .upload(&Array1::from_shape_fn(SIDE, |i| f16::from(u8::from(i == SIDE - 1))))
            .unwrap();
        assert_eq!(square.matmul(&pick_last).unwrap().download().unwrap(), last_row);
        assert_eq!(pick_last.matmul(&square).unwrap().download().unwrap(), last_row);

        square.set_shape([SIDE * SIDE]).unwrap();
        square.fill(f16::ZERO).unwrap();
        square.slice_mut(s![5..;1 << 29]).unwrap().fill(f16::from_f32(3.0)).unwrap();
        assert_eq!(square.matmul(&square).unwrap().item().unwrap().to_f32(), 5.0 * 9.0);
    });
}
