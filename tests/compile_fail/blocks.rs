use anyaccel::kernel;
use anyaccel::kernel::{Atomic, Block, Output};

#[kernel(helper)]
fn double(x: &mut f32) { *x *= 2.0; }

#[kernel(helper)]
fn count(total: &Atomic<u32, 1>) { total.fetch_add(0, 1); }

#[kernel(helper)]
fn idle(block: &Block<4>) {}

#[kernel]
fn uniform(block: &Block<4>) { let mut n = 0; block.each(|thread| n += thread); }
//                                                                ^ a phase cannot change it

#[kernel]
fn element(block: &Block<4>, x: &mut f32) { block.each(|_| double(x)); }
//                                                                ^ a phase cannot change it

#[kernel]
fn outside(block: &Block<4>) { let mut s = block.shared::<[u8; 4]>(); s[0] = 1; }
//                                                                    ^ inside `block.each`

#[kernel]
fn output(block: &Block<4>, y: &Output<u8, 1>) { y.set(0, 1); }
//                                                 ^ inside `block.each`

#[kernel]
fn handed_on(block: &Block<4>, total: &Atomic<u32, 1>) { count(total); }
//                                                             ^ only a helper that takes the block

#[kernel]
fn nested(block: &Block<4>) { block.each(|_| block.each(|_| {})); }
//                                           ^ a phase cannot use the block

#[kernel]
fn nested_helper(block: &Block<4>) { block.each(|_| idle(block)); }
//                                                       ^ a phase cannot use the block

#[kernel]
fn neighbour(block: &Block<4>) { let mut v = block.per_thread(0); block.each(|t| v[t] = v[t + 1]); }
//                                                                                        ^ only its own value

#[kernel]
fn whole(block: &Block<4>) { let v = block.per_thread(0); let w = v; }
//                                                                ^ only its own value

#[kernel]
fn borrowed(block: &Block<4>) { let mut s = block.shared::<[f32; 4]>(); block.each(|t| double(&mut s[t])); }
//                                                                                                 ^ cannot borrow shared memory

#[kernel]
fn moved(block: &Block<4>) { let mut s = block.shared::<[u8; 4]>(); block.each(move |t| s[t] = 1); }
//                                                                             ^ `move` closure

#[kernel]
fn unnamed(block: &Block<4>) -> u8 { block.shared::<[u8; 4]>()[0] }
//                                         ^ whole value of a `let`
