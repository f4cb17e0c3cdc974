//! What makes a program short: formulas, operators on owned tensors, and printing.

use crate::support::assert_fails;
use crate::support::devices::{builder, on_every_device};
use anyaccel::blas::Triangle;
use anyaccel::ndarray::{array, s};
use anyaccel::num_complex::Complex32;
use anyaccel::{ErrorKind, Result, Tensor, TensorRef, formula, linalg};

fn doubled(x: &TensorRef<f32>) -> Result<Tensor<f32>> {
    formula!(x + x)
}

#[test]
fn a_formula_borrows_its_variables_and_converts_its_literals() -> Result<()> {
    let device = builder("cpu").build()?.device()?;
    let (a, pair) =
        (device.upload(&array![1.0f32, 2.0])?, (device.upload(&array![3.0f32, 4.0])?, 0.75f32));
    let (c, rate) = (a.flip(0)?, 0.5);
    assert_eq!(formula!((a + pair.0) * c - 1)?.to_string(), "[7, 5]");
    assert_eq!(
        formula!(-doubled(&a) / (1 - pair.1).sqrt() + rate * a.sum())?.to_string(),
        "[-2.5, -6.5]"
    );
    assert_eq!(
        formula!((a.slice(s![1..]) / a.len() as f32).cast::<i64>() * 9007199254740993)?.item()?,
        9007199254740993
    );
    assert_eq!(formula!(a.with_imag(1.0).sum() * 0.1)?.item()?, Complex32::new(3.0, 2.0) * 0.1);
    assert_eq!(formula!(a)?.download()?, a.download()?);
    assert_fails(
        formula!(a * 2 + device.ones::<f32>([3])),
        ErrorKind::InvalidShape,
        &["[2]", "[3]"],
    );
    assert_fails(formula!(a.cast::<u8>() + 256), ErrorKind::InvalidArgument, &["u8", "256"]);
    Ok(())
}

#[test]
fn operators_take_owned_tensors() {
    on_every_device(None, |_, device| {
        let new = || device.upload(&array![1.0f32, 2.0]).unwrap();
        let y = (2.0 * (-((new() + new()).unwrap() * &new()).unwrap()).unwrap()).unwrap();
        assert_eq!((&new() - y).unwrap().to_string(), "[ 5, 18]");
    });
}

#[test]
fn tensors_print_and_only_the_ends_of_large_ones_are_fetched() {
    on_every_device(None, |_, device| {
        let x = device.arange::<i32>(8000).unwrap().into_shape([2, 4000]).unwrap();
        assert_eq!(
            x.to_string(),
            "[[   0,    1,    2, ..., 3997, 3998, 3999],\n [4000, 4001, 4002, ..., 7997, 7998, 7999]]"
        );
        assert_eq!(device.stats().bytes_downloaded(), 48);
        let cube = x.slice(s![.., ..2]).unwrap().insert_axis(1).unwrap().less(1).unwrap();
        assert_eq!(cube.to_string(), "[[[ true, false]],\n\n [[false, false]]]");
        assert_eq!(
            format!("{:.2} {}", device.full([], 0.5f64).unwrap(), x.slice(s![..0, ..]).unwrap()),
            "0.50 []"
        );
        let (_, text) = device.record(|| Ok(cube.to_string())).unwrap();
        assert!(text.contains("cannot be part of a recording"), "{text}");
    });
}

#[test]
fn a_triangular_system_reads_one_triangle_and_names_a_zero_pivot() {
    on_every_device(None, |_, device| {
        let (mut a, b) = (
            device.upload(&array![[1.0, 8.0], [2.0, 3.0]]).unwrap(),
            device.upload(&array![[2.0], [10.0]]).unwrap(),
        );
        a.diagonal_mut(0).unwrap().add_assign(1.0).unwrap();
        assert_eq!(
            linalg::solve_triangular(&a, &b, Triangle::Lower).unwrap().download().unwrap(),
            array![[1.0], [2.0]].into_dyn()
        );
        let vector = b.reshape([2]).unwrap();
        assert_eq!(
            linalg::solve_triangular(&a.t(), &vector, Triangle::Upper).unwrap().download().unwrap(),
            array![-1.5, 2.5].into_dyn()
        );
        a.slice_mut(s![1, 1]).unwrap().fill(0.0).unwrap();
        assert_fails(
            linalg::solve_triangular(&a, &b, Triangle::Lower),
            ErrorKind::Singular,
            &["element 1"],
        );
    });
}
