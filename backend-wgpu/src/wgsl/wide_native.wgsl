// 64-bit integers on a GPU that has them.

alias Wide = u64;
fn wide(lower: u32, upper: u32) -> Wide { return u64(lower) | (u64(upper) << 32u); }
fn low(x: Wide) -> u32 { return u32(x); }
fn high(x: Wide) -> u32 { return u32(x >> 32u); }
fn wide_add(x: Wide, y: Wide) -> Wide { return x + y; }
fn wide_sub(x: Wide, y: Wide) -> Wide { return x - y; }
fn wide_mul(x: Wide, y: Wide) -> Wide { return x * y; }
fn wide_shl(x: Wide, amount: u32) -> Wide { return x << amount; }
fn wide_shr(x: Wide, amount: u32) -> Wide { return x >> amount; }
// Under a shortage of registers, NVIDIA's compiler spoils the form with exclusive ors that pairs have.
fn wide_signed_shr(x: Wide, amount: u32) -> Wide { return bitcast<u64>(bitcast<i64>(x) >> amount); }
fn wide_less(x: Wide, y: Wide) -> bool { return x < y; }
fn wide_long_quotient(x: Wide, y: Wide) -> Wide { return x / y; }
