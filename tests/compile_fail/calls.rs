use anyaccel::kernel;

fn plain(x: f32) -> f32 { x }

#[kernel]
fn unmarked(x: &f32) -> f32 { plain(*x) }
//                            ^ plain

#[kernel(helper)]
fn even(n: u32) -> bool { n == 0 || odd(n - 1) }
// ^ cycle detected

#[kernel(helper)]
fn odd(n: u32) -> bool { n != 0 && even(n - 1) }
