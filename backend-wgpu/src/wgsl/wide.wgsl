// The operations of 64-bit integers that follow from the basic ones.

fn wide_is_negative(x: Wide) -> bool { return is_negative(high(x)); }
fn wide_negated_if(x: Wide, negates: bool) -> Wide { return select(x, wide_sub(Wide(), x), negates); }
fn wide_extended(x: u32) -> Wide { return wide(x, select(0u, 0xffffffffu, is_negative(x))); }
fn wide_signed_less(x: Wide, y: Wide) -> bool { return wide_less(x ^ wide(0u, 0x80000000u), y ^ wide(0u, 0x80000000u)); }
// A GPU divides 32 bits many times as fast.
fn wide_quotient(x: Wide, y: Wide) -> Wide {
    if (high(x) | high(y)) == 0u { return wide(low(x) / low(y), 0u); }
    return wide_long_quotient(x, y);
}
fn wide_signed_quotient(x: Wide, y: Wide) -> Wide {
    let size = wide_quotient(wide_negated_if(x, wide_is_negative(x)), wide_negated_if(y, wide_is_negative(y)));
    return wide_negated_if(size, wide_is_negative(x ^ y));
}
fn wide_count_ones(x: Wide) -> u32 { return countOneBits(low(x)) + countOneBits(high(x)); }
fn wide_leading_zeros(x: Wide) -> u32 { return countLeadingZeros(high(x)) + select(0u, countLeadingZeros(low(x)), high(x) == 0u); }
fn wide_trailing_zeros(x: Wide) -> u32 { return countTrailingZeros(low(x)) + select(0u, countTrailingZeros(high(x)), low(x) == 0u); }
fn wide_reverse_bits(x: Wide) -> Wide { return wide(reverseBits(high(x)), reverseBits(low(x))); }
