//! Structs and tuples as variables, constants and parameters.

use super::{everywhere, values, vector};
use anyaccel::half::f16;
use anyaccel::kernel;
use anyaccel::kernel::{Cast, RealFloat, Value};
use anyaccel::num_complex::Complex32;

/// Rust reorders these fields, and C pads them.
#[derive(Clone, Copy, Value)]
struct Mixed {
    is_on: bool,
    wide: f64,
    r#int: i16,
    nothing: (),
    pair: (u8, Complex32),
    points: [Point<f16>; 2],
    größe: u8,
}

#[derive(Clone, Copy, Value)]
struct Point<T> {
    x: T,
    y: T,
}

const MIXED: Mixed = Mixed {
    is_on: true,
    wide: -2.5,
    int: -300,
    nothing: (),
    pair: (200, Complex32::new(5.0, 6.0)),
    points: [Point { x: f16::ONE, y: f16::NEG_ONE }, Point { x: f16::ZERO, y: f16::MAX }],
    größe: 9,
};

#[kernel(helper)]
fn field(own: Mixed, position: usize) -> f64 {
    let Mixed { is_on, pair: (byte, z), points: [first, second], .. } = own;
    [
        is_on.cast(),
        own.wide,
        own.int.cast(),
        byte.cast(),
        z.im.cast(),
        first.y.cast(),
        second.y.cast(),
        own.größe.cast(),
    ][position]
}

#[kernel]
fn fields(
    #[index] [source, position]: [usize; 2],
    before: u8,
    given: Mixed,
    #[constant] fixed: Mixed,
    (_, inner): (u8, Mixed),
) -> f64 {
    field([given, fixed, inner, MIXED][source], position) + before as f64
}

#[test]
fn a_struct_arrives_whole_as_a_parameter_or_a_constant() {
    everywhere(|device| {
        let all =
            values(fields::with(1, MIXED, MIXED, (7, MIXED)).over([4, 8]).on(device).collect());
        assert_eq!(all, [2.0, -1.5, -299.0, 201.0, 7.0, 0.0, 65505.0, 10.0].repeat(4));
    });
}

#[kernel(helper)]
fn turn<T: RealFloat>(point: &mut Point<T>) {
    *point = Point { y: point.x, x: -point.y };
}

#[kernel]
fn walk<T: RealFloat>(turns: &u32, start: Point<T>) -> T {
    let mut path = [start, Point { x: T::of(10.0), ..start }];
    for step in 0..*turns as usize {
        turn(&mut path[step % 2]);
        path[0].y += T::ONE;
    }
    match (*turns, path[1]) {
        (0, Point { x, .. }) => x,
        (_, last) => path[0].x * T::of(100.0) + last.y,
    }
}

#[test]
fn a_struct_is_built_changed_and_matched_as_in_rust() {
    everywhere(|device| {
        let (turns, start) = ([0, 1, 2, 3, 7], Point { x: 1.0f32, y: 2.0 });
        assert_eq!(
            values(walk::launch(vector(device, &turns), start)),
            turns.map(|turns| walk(&turns, start))
        );
    });
}
