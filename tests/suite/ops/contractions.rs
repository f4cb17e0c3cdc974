use super::{array, assert_near};
use crate::kernels::{values, vector};
use crate::support::assert_fails;
use crate::support::devices::{is_emulated, on_every_device};
use crate::support::numbers::Random;
use anyaccel::ErrorKind::{InvalidArgument, InvalidShape};
use anyaccel::ndarray::{ArrayD, Dimension, array, indices};
use anyaccel::num_complex::Complex32;
use anyaccel::{Device, DeviceKind, Family, Metric, TensorRef, einsum, tensordot};

/// Neither the interpreter nor the driver double has products.
pub(super) fn has_libraries(device: &Device, test: &str) -> bool {
    let has = device.info().kind() != DeviceKind::Custom && !is_emulated();
    if !has {
        crate::support::announce(&format!(
            "SKIPPED on {device}, which has no products or FFTs: {test}"
        ));
    }
    has
}

/// Adds one term for each value of all the letters.
fn plain_einsum(subscripts: &str, operands: &[ArrayD<i32>]) -> ArrayD<i32> {
    let (inputs, output) = subscripts.split_once("->").unwrap();
    let (mut lens, letter) = ([1; 26], |letter: u8| usize::from(letter - b'a'));
    for (term, operand) in inputs.split(',').zip(operands) {
        term.bytes().zip(operand.shape()).for_each(|(own, &len)| {
            lens[letter(own)] = if len == 1 { lens[letter(own)] } else { len }
        });
    }
    let mut sums = ArrayD::zeros(Vec::from_iter(output.bytes().map(|own| lens[letter(own)])));
    for all in indices(&lens[..]) {
        let at = |term: &str, shape: &[usize]| {
            Vec::from_iter(term.bytes().zip(shape).map(|(own, len)| all.slice()[letter(own)] % len))
        };
        let place = at(output, sums.shape());
        sums[&*place] += inputs
            .split(',')
            .zip(operands)
            .map(|(term, own)| own[&*at(term, own.shape())])
            .product::<i32>();
    }
    sums
}

type Pairs<'a> = &'a mut dyn Iterator<Item = (f64, f64)>;

#[test]
fn einsum_equals_its_definition() {
    let cases: [(&str, &str, &[&[usize]]); 14] = [
        ("bij,bjk->bik", "", &[&[2, 3, 4], &[2, 4, 5]]),
        ("ij, jk", "ij,jk->ik", &[&[3, 4], &[4, 5]]),
        ("ba", "ba->ab", &[&[3, 4]]),
        ("iij->j", "", &[&[3, 3, 2]]),
        ("i,i", "i,i->", &[&[5], &[5]]),
        ("i,j->ji", "", &[&[2], &[3]]),
        ("bi,bi->b", "", &[&[4, 6], &[4, 6]]),
        ("...ij,...jk", "abij,bjk->abik", &[&[2, 1, 3, 4], &[3, 4, 2]]),
        ("i...j->j...", "iaj->ja", &[&[2, 3, 4]]),
        ("bqhd,bkhd->bhqk", "", &[&[2, 3, 2, 4], &[2, 5, 2, 4]]),
        ("ij,jk,kl,l->i", "", &[&[4, 5], &[5, 1], &[6, 3], &[3]]),
        ("ab,cb,cd,->da", "", &[&[2, 3], &[4, 3], &[4, 2], &[]]),
        ("ij,jk->ik", "", &[&[2, 0], &[0, 3]]),
        ("ab,bc,cd,de,ef,fg,gh,hi,ia->e", "", &[&[2, 2][..]; 9]),
    ];
    on_every_device(None, |_, device| {
        let (random, has_products) = (&mut Random(1), has_libraries(device, "einsum of floats"));
        for (subscripts, explicit, shapes) in cases {
            let hosts =
                Vec::from_iter(shapes.iter().map(|&shape| {
                    ArrayD::from_shape_simple_fn(shape, || random.below(5) as i32 - 2)
                }));
            let expected =
                plain_einsum(if explicit.is_empty() { subscripts } else { explicit }, &hosts);
            let integers = Vec::from_iter(hosts.iter().map(|host| device.upload(host).unwrap()));
            assert_eq!(
                array(einsum(subscripts, &Vec::from_iter(integers.iter().map(|own| &**own)))),
                expected,
                "{subscripts}"
            );
            if has_products {
                let floats = Vec::from_iter(integers.iter().map(|own| own.cast::<f32>().unwrap()));
                let operands: Vec<&TensorRef<f32>> = floats.iter().map(|own| &**own).collect();
                assert_eq!(
                    array(einsum(subscripts, &operands)),
                    expected.mapv(|x| x as f32),
                    "{subscripts}"
                );
            }
        }
    });
}

#[test]
fn einsum_takes_the_cheap_order_through_products() {
    on_every_device(None, |_, device| {
        if has_libraries(device, "einsum's order") {
            // From the left, the first product would take 4 TB.
            let tall = device.full([1 << 20, 2], 0.5f32).unwrap();
            assert!(
                values(einsum("ij,kj,kl->il", &[&tall, &tall, &tall]))
                    .iter()
                    .all(|&x| x == (1 << 18) as f32)
            );
            assert_eq!(device.stats().operations_of(Family::Product), 2);
        }
    });
}

#[test]
fn bad_subscripts_are_named() {
    let x = Device::cpu().zeros::<f32>([2, 3]).unwrap();
    let cases: [(&str, _, &[&str]); 8] = [
        ("ij,jk", InvalidShape, &["`j`", "3 and 2"]),
        ("ii,ij", InvalidShape, &["`i`", "2 and 3"]),
        ("ijk,ij", InvalidShape, &["`ijk`", "[2, 3]"]),
        ("ij", InvalidArgument, &["1 operands", "2 are given"]),
        ("i1,ij", InvalidArgument, &["'1'"]),
        ("ij,ij->k", InvalidArgument, &["`k`", "no input"]),
        ("ij,ij->ii", InvalidArgument, &["`i` twice"]),
        ("...j,ij->j", InvalidArgument, &["`...`"]),
    ];
    for (subscripts, kind, parts) in cases {
        assert_fails(einsum(subscripts, &[&x, &x]), kind, &[parts, &[subscripts]].concat());
    }
}

#[test]
fn named_contractions() {
    on_every_device(Some(Family::Kernel), |_, device| {
        let (a, b) =
            (device.upload(&array![[1, 2, 3], [4, 5, 6]]).unwrap(), vector(device, &[1, 0, -2]));
        assert_eq!(
            array(tensordot(&a.t(), &a, [-1], [0])),
            array![[17, 22, 27], [22, 29, 36], [27, 36, 45]].into_dyn()
        );
        assert_eq!(values(a.vecdot(&b)), [-5, -8]);
        assert_eq!(values(b.outer(&b)), [1, 0, -2, 0, 0, 0, -2, 0, 4]);
        assert_eq!(array(a.cross(&b)), array![[-4, 5, -2], [-10, 14, -5]].into_dyn());
        assert_eq!(values(a.trace()), [6i64]);
        let z = vector(device, &[Complex32::new(1.0, 2.0)]);
        assert_eq!(values(z.vecdot(&z)), [5.0.into()]);
        assert_fails(tensordot(&a, &a, [0], [1]), InvalidShape, &["[0]", "[1]", "[2, 3]"]);
        assert_fails(a.t().vecdot(&b), InvalidShape, &["[3, 2]", "[3]"]);
        assert_fails(a.t().cross(&a.t()), InvalidShape, &["vectors of 3"]);
    });
}

#[test]
fn distances_keep_their_digits_for_near_points() {
    on_every_device(Some(Family::Kernel), |_, device| {
        let has_products = has_libraries(device, "distances by products");
        for width in [0, 3, 8, 40].into_iter().filter(|&width| has_products || width <= 8) {
            let a = Random(2).array::<f32>(&[30, width]).mapv(|x| x + 100.0);
            let mut b = Random(3).array::<f32>(&[21, width]).mapv(|x| x + 100.0);
            b.iter_mut()
                .zip(&a)
                .enumerate()
                .take(3 * width)
                .for_each(|(i, (b, a))| *b = a + (i / width) as f32 * 1e-4);
            let exact =
                |of: &dyn Fn(Pairs<'_>) -> f64| {
                    let pairs =
                        a.outer_iter().flat_map(|a| b.outer_iter().map(move |b| (a.clone(), b)));
                    Vec::from_iter(pairs.map(|(a, b)| {
                        of(&mut a.iter().zip(&b).map(|(&a, &b)| (a.into(), b.into())))
                    }))
                };
            let ours = |metric| {
                values(
                    device
                        .upload(&a)
                        .unwrap()
                        .pairwise_distances(&device.upload(&b).unwrap(), metric),
                )
            };
            let squares = exact(&|pairs| pairs.map(|(a, b)| (a - b).powi(2)).sum());
            assert_near(&ours(Metric::SquaredEuclidean), &squares, [1e-5, 0.0], width);
            assert_near(
                &ours(Metric::Euclidean),
                &Vec::from_iter(squares.iter().map(|x| x.sqrt())),
                [1e-5, 0.0],
                width,
            );
            assert_near(
                &ours(Metric::Manhattan),
                &exact(&|pairs| pairs.map(|(a, b)| (a - b).abs()).sum()),
                [1e-6, 0.0],
                width,
            );
            if has_products && width > 0 {
                let cosine = |[ab, aa, bb]: [f64; 3]| 1.0 - ab / (aa * bb).sqrt();
                let cosines = exact(&|pairs| {
                    cosine(pairs.fold([0.0; 3], |[ab, aa, bb], (a, b)| {
                        [ab + a * b, aa + a * a, bb + b * b]
                    }))
                });
                assert_near(&ours(Metric::Cosine), &cosines, [1e-6, 1.0], width);
            }
        }
        let x = device.zeros::<f32>([2, 3]).unwrap();
        assert_fails(
            x.pairwise_distances(&x.t(), Metric::Cosine),
            InvalidShape,
            &["[2, 3]", "[3, 2]"],
        );
    });
}
