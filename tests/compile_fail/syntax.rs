use anyaccel::kernel;
use anyaccel::kernel::Input;
use anyaccel::num_complex::Complex32;

#[kernel]
fn closure(x: &mut f32) { let twice = |y: f32| y + y; }
//                                    ^ no closures

#[kernel]
fn text(x: &mut f32) { let name = "x"; }
//                                ^ no text

#[kernel]
fn printing(x: &mut f32) { println!("{x}"); }
//                         ^ only macro

#[kernel]
fn method(x: &mut f32) { *x = x.next_up(); }
//                              ^ do not have `next_up`

#[kernel]
fn iterator(x: &mut f32) { for (i, y) in [1.0f32].iter().enumerate() {} }
//                                                       ^ array, or a range

#[kernel]
fn endless(x: &mut f32) { for i in 0.. {} }
//                                 ^ both ends

#[kernel]
fn borrow(x: &mut f32) { let y = 1.0; let z = &y; }
//                                            ^ reference can only be

#[kernel]
fn alias(x: &mut Complex32) { let mut y = x; y.re = 1.0; }
//                                        ^ write `*`

#[kernel]
fn binding(x: &mut f32) { if let 1 = 2 {} }
//                           ^ use `match`

#[kernel]
fn otherwise(x: &mut f32) { let 1 = 2 else { return }; }
//                                    ^ use `match`

#[kernel]
fn untyped(x: &mut f32) { let y; y = 1.0; *x = y; }
//                            ^ needs a type

#[kernel]
fn unchecked(x: &mut f32) { unsafe {} }
//                          ^ no unsafe

#[kernel]
fn item(x: &mut f32) { struct Local; }
//                     ^ only items

#[kernel]
fn configured(x: &mut f32) { #[cfg(any())] let y = 1; }
//                           ^ only attributes

#[kernel]
fn float_pattern(x: &mut f32) { match *x { 1.0 => {} _ => {} } }
//                                         ^ compare floats

#[kernel]
fn rest(x: &mut f32) { let [y, ..] = [1, 2, 3]; }
//                             ^ write `_`

#[kernel]
fn either(x: &mut f32) { match (1, 2) { (y, 1) | (1, y) => {} _ => {} } }
//                                       ^ cannot bind

#[kernel]
fn labelled(x: &mut f32) { 'done: { *x = 1.0; } }
//                         ^ only loops

#[kernel]
fn copying(x: &Input<f32, 1>) { let y = x; }
//                                      ^ not copied

#[kernel]
fn slice(x: &[f32]) {}
//          ^ `&Input<T, 1>`

#[kernel]
fn exclusive(x: &mut Input<f32, 1>) {}
//               ^ take it with `&`

#[kernel]
fn two_indices(#[index] i: usize, #[index] j: usize) {}
//                                         ^ at most one

#[kernel]
fn marked(#[constant] x: &f32) {}
//        ^ taken by value

#[kernel]
fn lifetime<'a>(x: &'a f32) {}
//          ^ no lifetime

#[kernel]
fn anonymous(x: impl Copy) {}
//              ^ names its generic

#[kernel]
pub async fn later() {}
//  ^ cannot be `async`

#[kernel(helper)]
fn by_reference(x: &f32) {}
//                 ^ by value

#[kernel(helper)]
fn factorial(n: u32) -> u32 { if n == 0 { 1 } else { n * factorial(n - 1) } }
//                                                       ^ cannot be recursive
