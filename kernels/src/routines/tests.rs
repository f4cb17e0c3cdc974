//! The routines that only a GPU's library calls reach, run in the interpreter. The suite covers the others.

use super::*;
use anyaccel_core::Result;
use anyaccel_core::ops::blas::{Routine, reduce};
use anyaccel_core::ops::{Kernel, Op};
use anyaccel_core::{Address, Element, Layout, Operand};
use num_complex::{Complex32, Complex64};

fn operand<T: Element>(values: &mut [T], shape: &[usize]) -> Operand {
    Operand::new(Address::new(values.as_mut_ptr()), T::DTYPE, Layout::contiguous(shape).unwrap())
}

/// Runs it once, and fails at any race.
fn run(op: Result<Kernel>) {
    // SAFETY: each test gives operands in vectors that it leaves alone meanwhile.
    unsafe { op.unwrap().find_races(usize::MAX) }.unwrap();
}

fn numbers(len: usize) -> Vec<Complex64> {
    (0..len).map(|i| Complex64::new((i * i % 23) as f64, (i * 7 % 11) as f64 + 1.0)).collect()
}

#[test]
fn tiles_copy_batches_with_reversed_axes_and_ragged_edges() {
    let [outer, inner, rows, columns] = [2, 3, 40, 9];
    let mut from: Vec<i64> = (0..(outer * inner * rows * columns) as i64).collect();
    let mut to = vec![-1i64; from.len()];
    let input = operand(&mut from, &[outer, inner, columns, rows]).transposed();
    let input = input.slice_axis(1, 0, None, -1).unwrap().slice_axis(2, 0, None, -1).unwrap();
    let output =
        operand(&mut to, &[outer, inner, rows, columns]).slice_axis(3, 0, None, -1).unwrap();
    assert_eq!(copy(&input, &output).unwrap().name(), "transpose");
    run(copy(&input, &output));
    for (position, value) in to.into_iter().enumerate() {
        let (batch, row, column) =
            (position / (rows * columns), position / columns % rows, position % columns);
        let batch = batch / inner * inner + inner - 1 - batch % inner;
        assert_eq!(
            value as usize,
            (batch * columns + columns - 1 - column) * rows + rows - 1 - row
        );
    }
}

#[test]
fn each_plane_becomes_its_hermitian_part() {
    let (shape @ [rows, batch, columns], mirror) =
        ([4, 3, 5], |i: usize, len: usize| (len - i) % len);
    for axes in [&[0, 2][..], &[2], &[]] {
        let (before, mut after) = (numbers(60), numbers(60));
        run(hermitian(&operand(&mut after, &shape), axes));
        for (position, value) in after.into_iter().enumerate() {
            let (i, item, j) =
                (position / (batch * columns), position / columns % batch, position % columns);
            let i = if axes.contains(&0) { mirror(i, rows) } else { i };
            let j = if axes.contains(&2) { mirror(j, columns) } else { j };
            assert_eq!(
                value,
                (before[position] + before[(i * batch + item) * columns + j].conj()) / 2.0,
                "{axes:?}"
            );
        }
    }
}

#[test]
fn scaling_and_conjugating_work_apart_and_in_place() {
    let (mut x, mut y) = (numbers(6), numbers(6));
    let (input, output) = (operand(&mut x, &[6]), operand(&mut y, &[6]));
    run(conjugate(&input, &output));
    run(scale(&output, &output, Complex64::new(2.0, 3.0)));
    assert_eq!(y, Vec::from_iter(x.iter().map(|z| z.conj() * Complex64::new(2.0, 3.0))));

    let mut z = [Complex32::new(f32::INFINITY, 1.0)];
    let only = operand(&mut z, &[]);
    run(scale(&only, &only, 0.5.into()));
    assert_eq!(z, [Complex32::new(f32::INFINITY, 0.5)]);
}

#[test]
fn the_greatest_element_is_netlibs() {
    let position = |values: &mut [Complex32]| {
        let (len, mut result) = (values.len(), [-1i64]);
        let op =
            reduce(Routine::Iamax, 0.0, &[&operand(values, &[len])], &operand(&mut result, &[]))
                .unwrap();
        let Op::Blas(op) = op else { panic!("{op:?}") };
        run(reduce_vector(&op).unwrap());
        result[0]
    };
    let (z, nan) = (Complex32::new, Complex32::new(f32::NAN, 0.0));
    assert_eq!(position(&mut [z(0.0, 3.5), z(-2.0, 2.0), nan, z(4.0, 0.0)]), 1);
    assert_eq!(position(&mut [nan, z(f32::INFINITY, 0.0)]), 0);
}
