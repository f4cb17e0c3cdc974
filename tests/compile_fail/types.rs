use anyaccel::kernel;
use anyaccel::kernel::{Atomic, Input};

#[derive(Clone, Copy, Debug)]
struct Point;
impl Point { fn of(x: f32) -> f32 { x + 1.0 } }
const ORIGIN: Point = Point;

#[kernel]
fn wide(x: &mut f32) { let y = 1u128; }
//                             ^ kernels cannot hold a `u128`

#[kernel]
fn own_struct(x: &mut f32) { let y = ORIGIN; }
//                                   ^ kernels cannot hold a `Point`

#[kernel]
fn element(x: &mut u16) {}
//                 ^ a tensor cannot hold `u16`

#[kernel]
fn result(x: &f32) -> usize { 1 }
//                    ^ a tensor cannot hold `usize`

#[kernel]
fn given(x: &mut f32, y: Point) {}
//                       ^ kernels cannot hold a `Point`

#[derive(Clone, Copy, kernel::Value)]
struct Vector { x: f32 }
impl std::ops::Add for Vector { type Output = Self; fn add(self, _: Self) -> Self { self } }

#[kernel]
fn overloaded(x: &mut f32, v: Vector) { *x = (v + v).x; }
//                                              ^ no arithmetic between `Vector`

#[kernel]
fn signed(#[index] i: i32) {}
//                    ^ an `#[index]` is a `usize`

#[kernel]
fn rank(x: &Input<f32, 2>) -> f32 { x[0] }
//                                    ^ 2 axes are indexed with `[usize; 2]`

#[kernel]
fn bytes(x: &Atomic<u8, 1>) {}
//           ^ an `Atomic` holds

#[kernel]
fn tuples(x: &f32) -> bool { (*x, 1) == (2.0, 1) }
//                           ^ takes a number or a `bool`

#[kernel]
fn mismatch(x: &f32) -> f64 { *x }
//                            ^ mismatched types

#[kernel]
fn namesake(x: &f32) -> f32 { Point::of(*x) }
//                            ^ takes a number or a `bool`, not `Point`

macro_rules! shadowing {
    ($x:ident) => { #[kernel] fn shadowed($x: f32) -> f32 { let x = 2.0; $x * x } };
}
shadowing!(x);
//         ^ cannot shadow a name
