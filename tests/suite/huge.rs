//! Arrays of gigabytes. They take some seconds, so they run on request.

use crate::support::devices::{on_every_device, on_every_selection};
use anyaccel::half::f16;
use anyaccel::ndarray::{Array1, Array2, s};
use anyaccel::{DeviceKind, Family, SearchSide};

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

#[test]
#[ignore = "needs 4 GB of memory"]
fn gigabyte_operands_pass_through_a_quarter_of_a_gigabyte() {
    const LIMIT: u64 = 256 << 20;
    on_every_selection(|builder| {
        let runtime = builder.memory_limit(LIMIT).threads(16).build().unwrap();
        let device = runtime.device().unwrap();
        // Only a real GPU does the square product in reasonable time.
        let is_real = matches!(device.info().kind(), DeviceKind::Cuda | DeviceKind::Logical);
        let (side, k) = if is_real { (16_384, 16_384) } else { (64, 1 << 22) };
        let entry = |i: usize, j: usize| ((i * 31 + j * 17 + i * j) % 5) as f32 - 2.0;
        let a = Array2::from_shape_fn((side, k), |(i, j)| entry(i, j));
        let b = Array2::from_shape_fn((k, side), |(i, j)| entry(j + 3, i));
        let c = runtime.matmul(&a, &b).unwrap();
        // The entries repeat every five rows and columns, and all their sums are exact.
        let expected = Array2::from_shape_fn((5, 5), |(i, j)| {
            (0..k).map(|t| entry(i, t) * entry(j + 3, t)).sum::<f32>()
        });
        assert!(c.indexed_iter().all(|((i, j), &value)| value == expected[[i % 5, j % 5]]));
        for device in runtime.devices() {
            assert!(
                device.memory().unwrap().peak() <= LIMIT
                    && device.stats().operations_of(Family::Product) > 0
            );
        }
    });
}

#[test]
#[ignore = "needs 3 GB of memory"]
fn argmax_past_two_billion_elements() {
    const PLACE: usize = 2_147_483_653;
    on_every_device(Some(Family::Kernel), |_, device| {
        let mut bytes = device.zeros::<u8>([PLACE + 100]).unwrap();
        bytes.slice_mut(s![PLACE..=PLACE]).unwrap().fill(1).unwrap();
        assert_eq!(bytes.argmax().unwrap().item().unwrap(), PLACE as i64);
        bytes.add_assign(2).unwrap();
        assert_eq!(bytes.sum().unwrap().item().unwrap(), 2 * (PLACE as i64 + 100) + 1);
    });
}

#[test]
#[ignore = "needs 7 GB of memory"]
fn searches_and_rearrangements_past_two_billion_elements() {
    const PLACE: usize = 2_147_483_653;
    on_every_device(Some(Family::Kernel), |_, device| {
        let mut bytes = device.zeros::<u8>([PLACE + 100]).unwrap();
        bytes.slice_mut(s![PLACE..]).unwrap().fill(3).unwrap();
        let found = bytes.search_sorted(3, SearchSide::Left).unwrap();
        assert_eq!(found.item().unwrap(), PLACE as i64);
        let counts = bytes.bincount(0).unwrap().download().unwrap();
        assert_eq!(counts.as_slice().unwrap(), [PLACE as i64, 0, 0, 100]);
        let places = bytes.roll(-7, 0).unwrap().flat_nonzero().unwrap().download().unwrap();
        assert!(places.iter().copied().eq(PLACE as i64 - 7..PLACE as i64 + 93));
    });
}
