use super::{array, is_quick};
use crate::kernels::{assert_same, everywhere, values, vector};
use crate::support::assert_fails;
use crate::support::numbers::Random;
use anyaccel::ErrorKind::{InvalidShape, NotRecordable};
use anyaccel::SearchSide::{Left, Right};
use anyaccel::ndarray::{ArrayD, Dimension};
use std::collections::BTreeMap;

const NAN: f32 = f32::NAN;

#[test]
fn a_search_gives_either_end_of_a_run() {
    everywhere(|device| {
        let random = &mut Random(1);
        let wanted: Vec<f32> = (0..200).map(|_| random.below(60) as f32 / 2.0 - 3.0).collect();
        for len in [0, 1, 2, 7, 64, 100] {
            let mut sorted: Vec<f32> = (0..len).map(|_| random.below(25) as f32).collect();
            sorted.sort_by(f32::total_cmp);
            let search =
                |side| values(vector(device, &sorted).search_sorted(vector(device, &wanted), side));
            assert!(
                search(Left)
                    .into_iter()
                    .eq(wanted.iter().map(|x| sorted.partition_point(|own| own < x) as i64))
            );
            assert!(
                search(Right)
                    .into_iter()
                    .eq(wanted.iter().map(|x| sorted.partition_point(|own| own <= x) as i64))
            );
        }
        let (sorted, wanted) =
            (vector(device, &[0.0, -0.0, f32::INFINITY, NAN]), vector(device, &[-0.0, NAN]));
        assert_eq!(
            [Left, Right].map(|side| values(sorted.search_sorted(&wanted, side))),
            [[0, 3], [2, 4]]
        );
        assert_fails(
            sorted.reshape([2, 2]).unwrap().search_sorted(1.0, Left),
            InvalidShape,
            &["vector", "[2, 2]"],
        );
    });
}

#[test]
fn masks_select_in_row_major_order() {
    everywhere(|device| {
        let random = &mut Random(2);
        let shapes = [&[0, 3][..], &[5], &[7, 30, 21], &[600, 701]];
        for (shape, share) in
            shapes.into_iter().zip([0.5, 0.5, 0.97, 0.3]).take(3 + usize::from(is_quick(device)))
        {
            let host = ArrayD::from_shape_simple_fn(shape, || {
                if random.unit() < share { random.unit() as f32 + 1.0 } else { 0.0 }
            });
            let (x, host) = (device.upload(&host).unwrap(), host.t());
            let kept = || host.indexed_iter().filter(|(_, x)| **x != 0.0);
            assert!(
                values(x.t().extract(&x.t().not_equal(0.0).unwrap()))
                    .iter()
                    .eq(kept().map(|(_, x)| x)),
                "{shape:?}"
            );
            for (axis, coordinates) in x.t().nonzero().unwrap().into_iter().enumerate() {
                assert!(
                    values(Ok(coordinates))
                        .into_iter()
                        .eq(kept().map(|(at, _)| at.slice()[axis] as i64)),
                    "{shape:?}"
                );
            }
        }
        let (x, mask) = (vector(device, &[-0.0, NAN, 0.0, 2.0]), vector(device, &[false, true]));
        assert_eq!(values(x.flat_nonzero()), [1, 3]);
        assert_same(
            &values(x.reshape([2, 2]).unwrap().extract(&mask)),
            &[NAN, 2.0],
            "a broadcast mask",
        );
        assert_eq!(x.extract(&x.greater(9.0).unwrap()).unwrap().shape(), [0]);
        assert_fails(x.extract(&mask), InvalidShape, &["mask", "[2]", "[4]"]);
        assert_fails(x.sum().unwrap().nonzero(), InvalidShape, &["[]"]);
        assert_fails(device.record(|| x.flat_nonzero()), NotRecordable, &["length"]);
    });
}

#[test]
fn distinct_elements_with_their_places_and_counts() {
    everywhere(|device| {
        let random = &mut Random(3);
        for shape in [[0, 2], [1, 1], [40, 60]] {
            let host =
                ArrayD::from_shape_simple_fn(&shape[..], || random.below(900) as f32 - 400.0);
            let mut places = BTreeMap::<i32, Vec<i64>>::new();
            host.iter()
                .zip(0..)
                .for_each(|(&x, place)| places.entry(x as i32).or_default().push(place));
            let (x, distinct) =
                (device.upload(&host).unwrap(), Vec::from_iter(places.keys().map(|&x| x as f32)));
            let (all, (counted, counts)) = (x.unique_all().unwrap(), x.unique_counts().unwrap());
            for found in [x.unique(), x.unique_values(), Ok(counted), Ok(all.values)] {
                assert_eq!(values(found), distinct);
            }
            for counts in [counts, all.counts] {
                assert!(
                    values(Ok(counts)).into_iter().eq(places.values().map(|own| own.len() as i64))
                );
            }
            assert!(values(Ok(all.indices)).into_iter().eq(places.values().map(|own| own[0])));
            assert_eq!(array(Ok(all.inverse)).mapv(|which| distinct[which as usize]), host);
        }
        let x = vector(device, &[NAN, -0.0, NAN, 0.0]);
        assert_same(&values(x.unique()), &[-0.0, NAN], "NumPy's unique");
        assert_same(&values(x.unique_values()), &[-0.0, NAN, NAN], "the standard's");
    });
}
