//! The scaling of a square matrix that no earlier scaling of its rows or columns can spoil: every element
//! is at most about 1, and one in each row and column is about 1. It is the dual of an assignment problem.

use super::scaling::NO_EXPONENT;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Improves on exponents of `rows` and `columns` whose sums bound those of the elements. `entries` gives a column's rows
/// and exponents. A matched element may stay up to `slack` below its bound, which ends most searches among many elements at
/// once. Returns false if the zeros alone make the matrix singular.
pub(crate) fn tighten<'a>(
    entries: impl Fn(usize) -> (&'a [usize], &'a [i32]),
    rows: &mut [i32],
    columns: &mut [i32],
    slack: i32,
) -> bool {
    let order = rows.len();
    let (mut column_of, mut row_of) = (vec![None::<usize>; order], vec![0; order]);
    let (mut distances, mut via) = (vec![i32::MAX; order], vec![0; order]);
    for start in 0..order {
        // Dijkstra's search for the nearest row that has no column yet.
        let (mut open, mut touched, mut passed) = (BinaryHeap::new(), Vec::new(), Vec::new());
        let (mut column, mut reached) = (start, 0);
        let mut row = loop {
            let (own_rows, elements) = entries(column);
            let is_free_and_near = |&(&row, &element): &(&usize, &i32)| {
                element != NO_EXPONENT
                    && column_of[row].is_none()
                    && rows[row] + columns[column] - element <= slack
            };
            if let Some((&row, _)) = own_rows.iter().zip(elements).find(is_free_and_near) {
                via[row] = column;
                break row;
            }
            for (&row, &element) in own_rows.iter().zip(elements) {
                let distance = reached + rows[row] + columns[column] - element;
                if element != NO_EXPONENT && distance < distances[row] {
                    (distances[row], via[row]) = (distance, column);
                    open.push(Reverse((distance, column_of[row].is_some(), row)));
                    touched.push(row);
                }
            }
            let mut nearest = std::iter::from_fn(|| open.pop());
            let Some(Reverse((distance, _, row))) =
                nearest.find(|&Reverse((distance, _, row))| distance == distances[row])
            else {
                return false;
            };
            reached = distance;
            let Some(taken) = column_of[row] else { break row };
            passed.push((row, taken));
            column = taken;
        };
        columns[start] -= reached;
        for (row, column) in passed {
            rows[row] += reached - distances[row];
            columns[column] -= reached - distances[row];
        }
        touched.into_iter().for_each(|row| distances[row] = i32::MAX);
        loop {
            let column = via[row];
            column_of[row] = Some(column);
            row = std::mem::replace(&mut row_of[column], row);
            if column == start {
                break;
            }
        }
    }
    true
}
