// What every shader has. `THREADS`, `job` and `run` come after it.

var<private> thread: u32;
// The thread's first fault. Later ones may come of made-up values.
var<private> fault: u32;

// No compiler can know that this is zero. It depends on the thread, since a driver may compile again for uniform values.
var<private> zero: u32;

fn check(holds: bool, code: u32) -> bool {
    fault = select(code, fault, holds | (fault != 0u));
    return holds;
}

// Shader compilers fuse and reorder float arithmetic, and may assume that there is no NaN or infinity. They can do
// neither across this. It is a sum, since two exclusive ors would cancel.
fn keep_f32(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) + zero); }
fn is_nan_f32(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }

// Signed integers are held as unsigned ones, whose overflow is defined in every shader language.
fn is_negative(x: u32) -> bool { return x >= 0x80000000u; }
fn negated_if(x: u32, negates: bool) -> u32 { return select(x, 0u - x, negates); }
fn signed_quotient(x: u32, y: u32) -> u32 {
    return negated_if(negated_if(x, is_negative(x)) / negated_if(y, is_negative(y)), is_negative(x ^ y));
}

// The built-in conversion may round towards zero.
fn to_f16(x: f32) -> u32 {
    let size = bitcast<u32>(x) & 0x7fffffffu;
    let normal = min((size - 0x37fff001u + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    let subnormal = bitcast<u32>(keep_f32(bitcast<f32>(size)) + 0.5) - 0x3f000000u;
    let finite = select(normal, subnormal, size < 0x38800000u);
    return select(finite, 0x7e00u, size > 0x7f800000u) | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}

fn to_bf16(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    return select((bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, (bits >> 16u) | 0x40u, is_nan_f32(x));
}
