// 64-bit integers as pairs of words, the lower first.

alias Wide = vec2<u32>;
fn wide(lower: u32, upper: u32) -> Wide { return vec2(lower, upper); }
fn low(x: Wide) -> u32 { return x.x; }
fn high(x: Wide) -> u32 { return x.y; }
fn wide_add(x: Wide, y: Wide) -> Wide { return x + y + vec2(0u, u32(x.x + y.x < x.x)); }
fn wide_sub(x: Wide, y: Wide) -> Wide { return x - y - vec2(0u, u32(x.x < y.x)); }
fn wide_mul(x: Wide, y: Wide) -> Wide {
    let a = vec2(x.x & 0xffffu, x.x >> 16u);
    let b = vec2(y.x & 0xffffu, y.x >> 16u);
    let first = a.y * b.x + ((a.x * b.x) >> 16u);
    let second = a.x * b.y + (first & 0xffffu);
    return vec2(x.x * y.x, a.y * b.y + (first >> 16u) + (second >> 16u) + x.x * y.y + x.y * y.x);
}
fn wide_shl(x: Wide, amount: u32) -> Wide {
    let within = amount & 31u;
    let moved = x << vec2(within);
    return select(vec2(moved.x, moved.y | ((x.x >> 1u) >> (31u - within))), vec2(0u, moved.x), amount >= 32u);
}
fn wide_shr(x: Wide, amount: u32) -> Wide {
    let within = amount & 31u;
    let moved = x >> vec2(within);
    return select(vec2(moved.x | ((x.y << 1u) << (31u - within)), moved.y), vec2(moved.y, 0u), amount >= 32u);
}
fn wide_signed_shr(x: Wide, amount: u32) -> Wide {
    let sign = select(Wide(), wide(0xffffffffu, 0xffffffffu), wide_is_negative(x));
    return wide_shr(x ^ sign, amount) ^ sign;
}
fn wide_less(x: Wide, y: Wide) -> bool { return select(x.y < y.y, x.x < y.x, x.y == y.y); }
fn wide_long_quotient(x: Wide, y: Wide) -> Wide {
    var rest = x;
    var quotient = Wide();
    for (var bit = i32(wide_leading_zeros(y)) - i32(wide_leading_zeros(x)); bit >= 0; bit--) {
        let part = wide_shl(y, u32(bit));
        let fits = !wide_less(rest, part);
        rest = select(rest, wide_sub(rest, part), fits);
        quotient = wide_shl(quotient, 1u) | vec2(u32(fits), 0u);
    }
    return quotient;
}
