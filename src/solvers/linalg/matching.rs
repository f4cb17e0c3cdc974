//! The scaling of a square matrix that no earlier scaling of its rows or columns can spoil: every element
//! is at most about 1, and one in each row and column is about 1. It is the dual of an assignment problem.

use super::scaling::NO_EXPONENT;

/// Improves on exponents of `rows` and `columns` whose sums bound those of the elements, which lie by
/// columns. Returns false if the zeros alone make the matrix singular.
pub(super) fn tighten(elements: &[i32], rows: &mut [i32], columns: &mut [i32]) -> bool {
    let order = rows.len();
    let (mut column_of, mut row_of) = (vec![None; order], vec![0; order]);
    for start in 0..order {
        // Dijkstra's search for the nearest row that has no column yet.
        let (mut distances, mut via) = (vec![i32::MAX; order], vec![start; order]);
        let (mut open, mut passed) = (Vec::from_iter(0..order), Vec::new());
        let (mut column, mut reached) = (start, 0);
        let mut row = loop {
            for &row in &open {
                let element = elements[column * order + row];
                let distance = reached + rows[row] + columns[column] - element;
                if element != NO_EXPONENT && distance < distances[row] {
                    (distances[row], via[row]) = (distance, column);
                }
            }
            let rank = |&place: &usize| (distances[open[place]], column_of[open[place]].is_some());
            let nearest = (0..open.len()).min_by_key(rank).map(|place| open.swap_remove(place));
            let Some(row) = nearest.filter(|&row| distances[row] < i32::MAX) else { return false };
            reached = distances[row];
            let Some(taken) = column_of[row] else { break row };
            passed.push((row, taken));
            column = taken;
        };
        columns[start] -= reached;
        for (row, column) in passed {
            rows[row] += reached - distances[row];
            columns[column] -= reached - distances[row];
        }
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
