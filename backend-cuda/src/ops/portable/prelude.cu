// Rust's types and operations, for the code that #[kernel] writes. Each has the same meaning as its
// twin in anyaccel's src/kernel. It needs no headers, and is compiled without fused multiply-adds.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef i64 isize;
typedef u64 usize;
typedef float f32;
typedef double f64;

struct Unit {};
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
template <typename T> struct Complex { T re, im; };
typedef Complex<f32> Complex32;
typedef Complex<f64> Complex64;
template <typename T, int N> struct Array { T items[N]; };

// Mirrors `Fault` in anyaccel-core. The first is kept, since later ones may come of made-up values.
struct Faults {
    u32 code;
    void note(u32 fault) { code = code != 0 ? code : fault; }
    bool in_bounds(bool holds, u32 line) { return note(holds ? 0 : line << 2 | 1), holds; }
    bool divides(bool holds, u32 line) { return note(holds ? 0 : line << 2 | 2), holds; }
};

template <typename To, typename From> To from_bits(From x) {
    To y;
    memcpy(&y, &x, sizeof y);
    return y;
}
u32 to_bits(f32 x) { return from_bits<u32>(x); }
u64 to_bits(f64 x) { return from_bits<u64>(x); }

// Integers. Arithmetic is unsigned and at least 32 bits wide, where C++ lets it wrap.

template <typename U, typename W, bool S> struct IntegerFacts {
    typedef U Unsigned;
    typedef W Wide;
    static constexpr u32 BITS = 8 * sizeof(U);
    static constexpr bool SIGNED = S;
    static constexpr U HIGHEST = U(U(~U(0)) >> S), LOWEST = U(~HIGHEST);
};
template <typename T> struct Integer {};
#define INTEGER(S, U, W) \
    template <> struct Integer<S> { typedef IntegerFacts<U, W, true> Facts; }; \
    template <> struct Integer<U> { typedef IntegerFacts<U, W, false> Facts; };
INTEGER(i8, u8, u32) INTEGER(i16, u16, u32) INTEGER(i32, u32, u32) INTEGER(i64, u64, u64)
#define INTEGERS template <typename T, typename I = typename Integer<T>::Facts, typename W = typename I::Wide>

template <typename T> T like(T, u64 bits) { return T(bits); }
INTEGERS W unsigned_bits(T a) { return typename I::Unsigned(a); }
INTEGERS bool is_negative(T a) { return I::SIGNED && i64(a) < 0; }
INTEGERS T add(T a, T b) { return T(W(a) + W(b)); }
INTEGERS T sub(T a, T b) { return T(W(a) - W(b)); }
INTEGERS T mul(T a, T b) { return T(W(a) * W(b)); }
INTEGERS T neg(T a) { return T(W(0) - W(a)); }
INTEGERS T div(Faults& faults, u32 line, T a, T b) {
    return !faults.divides(b != 0, line) ? T(0) : I::SIGNED && b == T(-1) ? neg(a) : T(a / b);
}
INTEGERS T rem(Faults& faults, u32 line, T a, T b) {
    return !faults.divides(b != 0, line) || (I::SIGNED && b == T(-1)) ? T(0) : T(a % b);
}
INTEGERS T shl(T a, u32 n) { return T(W(a) << n % I::BITS); }
INTEGERS T shr(T a, u32 n) { return T(a >> n % I::BITS); }
INTEGERS T invert(T a) { return T(~a); }
bool invert(bool a) { return !a; }
template <typename T> T bit_and(T a, T b) { return T(a & b); }
template <typename T> T bit_or(T a, T b) { return T(a | b); }
template <typename T> T bit_xor(T a, T b) { return T(a ^ b); }
INTEGERS T abs(T a) { return is_negative(a) ? neg(a) : a; }
INTEGERS T magnitude(T a) { return abs(a); }
INTEGERS T signum(T a) { return is_negative(a) ? T(-1) : T(a != 0); }
INTEGERS typename I::Unsigned unsigned_abs(T a) { return abs(a); }
INTEGERS typename I::Unsigned abs_diff(T a, T b) { return a < b ? sub(b, a) : sub(a, b); }
INTEGERS T rem_euclid(Faults& faults, u32 line, T a, T b) {
    const T r = rem(faults, line, a, b);
    return is_negative(r) ? add(r, abs(b)) : r;
}
INTEGERS T div_euclid(Faults& faults, u32 line, T a, T b) {
    const T q = div(faults, line, a, b);
    return is_negative(rem(faults, line, a, b)) ? sub(q, signum(b)) : q;
}
INTEGERS T div_ceil(Faults& faults, u32 line, T a, T b) {
    const T r = rem(faults, line, a, b);
    return add(div(faults, line, a, b), T(r != 0 && is_negative(r) == is_negative(b)));
}
INTEGERS bool is_multiple_of(T a, T b) {
    Faults ignored = {};
    return b == 0 ? a == 0 : rem(ignored, 0, a, b) == 0;
}
INTEGERS T wrapping_add(T a, T b) { return add(a, b); }
INTEGERS T wrapping_sub(T a, T b) { return sub(a, b); }
INTEGERS T wrapping_mul(T a, T b) { return mul(a, b); }
INTEGERS T wrapping_neg(T a) { return neg(a); }
INTEGERS T wrapping_add_signed(T a, i64 b) { return add(a, T(b)); }
INTEGERS T saturating_add(T a, T b) {
    const T sum = add(a, b);
    return is_negative(b) ? (sum > a ? T(I::LOWEST) : sum) : (sum < a ? T(I::HIGHEST) : sum);
}
INTEGERS T saturating_sub(T a, T b) {
    const T rest = sub(a, b);
    return is_negative(b) ? (rest < a ? T(I::HIGHEST) : rest) : (rest > a ? T(I::LOWEST) : rest);
}
INTEGERS u32 count_ones(T a) { return __popcll(unsigned_bits(a)); }
INTEGERS u32 leading_zeros(T a) { return __clzll(unsigned_bits(a)) - (64 - I::BITS); }
INTEGERS u32 trailing_zeros(T a) { return a == 0 ? I::BITS : __ffsll(unsigned_bits(a)) - 1; }
INTEGERS T rotate_left(T a, u32 n) { return T(unsigned_bits(a) << n % I::BITS | unsigned_bits(a) >> (0 - n) % I::BITS); }
INTEGERS T rotate_right(T a, u32 n) { return rotate_left(a, 0 - n); }
INTEGERS T reverse_bits(T a) { return T(__brevll(unsigned_bits(a)) >> (64 - I::BITS)); }

// Conversions. Half precision goes through f32, and a float saturates into an integer.

f32 widen(f16 x) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}
f32 widen(bf16 x) { return from_bits<f32>(u32(x.bits) << 16); }
template <typename T> T widen(T x) { return x; }

template <typename T> struct Convert {
    template <typename F> static T saturate(F x) {
        typedef typename Integer<T>::Facts I;
        const T lowest = T(I::LOWEST), highest = T(I::HIGHEST);
        return x != x ? T(0) : x <= F(lowest) ? lowest : x >= F(highest) ? highest : T(x);
    }
    static T from(f32 x) { return saturate(x); }
    static T from(f64 x) { return saturate(x); }
    template <typename F> static T from(F x) { return T(x); }
    template <typename P> static T from(Complex<P> z) { return from(z.re); }
};
#define CONVERT(T, ...) \
    template <> struct Convert<T> { \
        template <typename F> static T from(F x) { __VA_ARGS__ } \
        template <typename P> static T from(Complex<P> z) { return from(z.re); } \
    };
CONVERT(f32, return f32(x);)
CONVERT(f64, return f64(x);)
CONVERT(f16, f16 narrow; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(f32(x))); return narrow;)
// GPUs before capability 8.0 cannot convert to bf16, so this rounds to even with integers.
CONVERT(bf16, const u32 bits = to_bits(f32(x));
    return {u16(bits << 1 > 0xff000000 ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};)
template <> struct Convert<bool> {
    template <typename F> static bool from(F x) { return x != F(0); }
    template <typename P> static bool from(Complex<P> z) { return z.re != 0 || z.im != 0; }
};
template <typename T> struct Convert<Complex<T>> {
    template <typename F> static Complex<T> from(F x) { return {T(x), 0}; }
    template <typename P> static Complex<T> from(Complex<P> z) { return {T(z.re), T(z.im)}; }
};
template <typename T, typename F> T cast(F x) { return Convert<T>::from(widen(x)); }

// Real floats. `FLOATS` gives a function for all four types from one expression, in which `T` is f32
// or f64, and `x` and `y` have that type.

#define HALVES(M, ...) M(f16, f32, __VA_ARGS__) M(bf16, f32, __VA_ARGS__)
#define FLOATS(M, ...) M(f32, f32, __VA_ARGS__) M(f64, f64, __VA_ARGS__) HALVES(M, __VA_ARGS__)
#define UNARY(F, W, name, ...) F name(F a) { typedef W T; const T x = widen(a); return cast<F>(T(__VA_ARGS__)); }
#define TEST(F, W, name, ...) bool name(F a) { const W x = widen(a); return __VA_ARGS__; }
#define BINARY(F, W, name, ...) \
    F name(F a, F b) { typedef W T; const T x = widen(a), y = widen(b); return cast<F>(T(__VA_ARGS__)); }
#define DIVISION(F, W, name, ...) \
    F name(Faults&, u32, F a, F b) { typedef W T; const T x = widen(a), y = widen(b); return cast<F>(T(__VA_ARGS__)); }
#define FUSED(F, W, name, function) F name(F a, F b, F c) { return cast<F>(::function(widen(a), widen(b), widen(c))); }
#define COMPARISON(F, W, op) bool operator op(F a, F b) { return widen(a) op widen(b); }
#define NEGATION(F, W, name) F name(F a) { return {u16(a.bits ^ 0x8000)}; }
#define NATIVE(name, function) FLOATS(UNARY, name, ::function(x))

HALVES(COMPARISON, ==) HALVES(COMPARISON, !=) HALVES(COMPARISON, <)
HALVES(COMPARISON, <=) HALVES(COMPARISON, >) HALVES(COMPARISON, >=)
HALVES(NEGATION, neg)
f32 neg(f32 x) { return -x; }
f64 neg(f64 x) { return -x; }
FLOATS(BINARY, add, x + y) FLOATS(BINARY, sub, x - y) FLOATS(BINARY, mul, x * y)
FLOATS(DIVISION, div, x / y) FLOATS(DIVISION, rem, ::fmod(x, y))
FLOATS(FUSED, mul_add, fma)
NATIVE(abs, fabs) NATIVE(magnitude, fabs) NATIVE(norm, fabs) NATIVE(sqrt, sqrt) NATIVE(cbrt, cbrt)
NATIVE(floor, floor) NATIVE(ceil, ceil) NATIVE(trunc, trunc) NATIVE(round, round) NATIVE(round_ties_even, rint)
NATIVE(exp, exp) NATIVE(exp2, exp2) NATIVE(exp_m1, expm1)
NATIVE(ln, log) NATIVE(ln_1p, log1p) NATIVE(log2, log2) NATIVE(log10, log10)
NATIVE(sin, sin) NATIVE(cos, cos) NATIVE(tan, tan) NATIVE(asin, asin) NATIVE(acos, acos) NATIVE(atan, atan)
NATIVE(sinh, sinh) NATIVE(cosh, cosh) NATIVE(tanh, tanh) NATIVE(asinh, asinh) NATIVE(acosh, acosh) NATIVE(atanh, atanh)
FLOATS(BINARY, powf, ::pow(x, y)) FLOATS(BINARY, atan2, ::atan2(x, y))
FLOATS(BINARY, hypot, ::hypot(x, y)) FLOATS(BINARY, copysign, ::copysign(x, y))
FLOATS(UNARY, recip, 1 / x) FLOATS(UNARY, fract, x - trunc(x))
FLOATS(UNARY, signum, x != x ? x : copysign(T(1), x))
FLOATS(UNARY, to_degrees, x * T(57.29577951308232)) FLOATS(UNARY, to_radians, x * T(0.017453292519943295))
FLOATS(UNARY, conj, x) FLOATS(UNARY, real, x) FLOATS(UNARY, imag, ((void)x, 0))
FLOATS(UNARY, norm_sqr, x * x) FLOATS(UNARY, arg, atan2(T(0), x)) FLOATS(BINARY, scale, x * y)
FLOATS(DIVISION, rem_euclid, ::fmod(x, y) < 0 ? ::fmod(x, y) + abs(y) : ::fmod(x, y))
FLOATS(DIVISION, div_euclid, ::fmod(x, y) < 0 ? trunc(x / y) - signum(y) : trunc(x / y))
FLOATS(TEST, is_nan, x != x) FLOATS(TEST, is_finite, x - x == 0) FLOATS(TEST, is_infinite, x == x && x - x != 0)
FLOATS(TEST, is_sign_negative, to_bits(x) >> (8 * sizeof x - 1)) FLOATS(TEST, is_sign_positive, !is_sign_negative(x))

template <typename T> T min(T a, T b) { return b < a || a != a ? b : a; }
template <typename T> T max(T a, T b) { return b > a || a != a ? b : a; }
template <typename T> T clamp(T x, T low, T high) {
    const T raised = x < low ? low : x;
    return raised > high ? high : raised;
}

// Complex numbers. Their Rust twins give the reasons for the formulas.

#define COMPLEX template <typename T>
#define C Complex<T>
COMPLEX bool operator==(C a, C b) { return a.re == b.re && a.im == b.im; }
COMPLEX bool operator!=(C a, C b) { return !(a == b); }
COMPLEX C neg(C z) { return {-z.re, -z.im}; }
COMPLEX C conj(C z) { return {z.re, -z.im}; }
COMPLEX T real(C z) { return z.re; }
COMPLEX T imag(C z) { return z.im; }
COMPLEX T norm_sqr(C z) { return z.re * z.re + z.im * z.im; }
COMPLEX T norm(C z) { return hypot(z.re, z.im); }
COMPLEX T magnitude(C z) { return norm(z); }
COMPLEX T arg(C z) { return atan2(z.im, z.re); }
COMPLEX C scale(C z, T x) { return {z.re * x, z.im * x}; }
COMPLEX C add(C a, C b) { return {a.re + b.re, a.im + b.im}; }
COMPLEX C add(C z, T x) { return {z.re + x, z.im}; }
COMPLEX C add(T x, C z) { return add(z, x); }
COMPLEX C sub(C a, C b) { return {a.re - b.re, a.im - b.im}; }
COMPLEX C sub(C z, T x) { return {z.re - x, z.im}; }
COMPLEX C sub(T x, C z) { return {x - z.re, 0 - z.im}; }
COMPLEX C mul(C a, C b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
COMPLEX C mul(C z, T x) { return scale(z, x); }
COMPLEX C mul(T x, C z) { return scale(z, x); }
template <typename T> struct Split { C scaled; T unit; };
COMPLEX T direction(T part) { return copysign(T(is_infinite(part)), part); }
COMPLEX Split<T> split_size(C z) {
    const T limit = T(from_bits<f64>(u64(1023 + (sizeof(T) == 8 ? 350 : 46)) << 52));
    const T large = limit * limit, small = 1 / large, size = max(abs(z.re), abs(z.im));
    if (is_infinite(size)) return {{direction(z.re), direction(z.im)}, size};
    if (size > limit) return {scale(z, small), large};
    if (size < 1 / limit) return {scale(z, large), small};
    return {z, 1};
}
COMPLEX C quotient(C dividend, C divisor) {
    if (divisor.im == 0) return {dividend.re / divisor.re, dividend.im / divisor.re};
    const Split<T> above = split_size(dividend), below = split_size(divisor);
    const C a = above.scaled, b = below.scaled;
    const C q = {(a.re * b.re + a.im * b.im) / norm_sqr(b), (a.im * b.re - a.re * b.im) / norm_sqr(b)};
    return above.unit == below.unit && is_finite(above.unit) ? q : scale(scale(q, above.unit), 1 / below.unit);
}
COMPLEX C div(Faults&, u32, C a, C b) { return quotient(a, b); }
COMPLEX C div(Faults&, u32, C z, T x) { return {z.re / x, z.im / x}; }
COMPLEX C div(Faults&, u32, T x, C z) { return quotient(C{x, 0}, z); }
COMPLEX C recip(C z) { return quotient(C{1, 0}, z); }
COMPLEX bool is_nan(C z) { return is_nan(z.re) || is_nan(z.im); }
COMPLEX bool is_finite(C z) { return is_finite(z.re) && is_finite(z.im); }
COMPLEX bool is_infinite(C z) { return !is_nan(z) && !is_finite(z); }
COMPLEX C from_polar(T radius, T angle) { return {radius * cos(angle), angle == 0 ? angle : radius * sin(angle)}; }
COMPLEX C cis(T angle) { return from_polar(T(1), angle); }
COMPLEX T grown(T value, T x, f64 weight, T factor) {
    if (factor == 0) return factor * copysign(T(1), value);
    if (!is_infinite(value)) return value * factor;
    const T root = exp(abs(x) / 4);
    return factor * root * copysign(T(weight), value) * root * root * root;
}
COMPLEX C exp(C z) {
    if (is_infinite(z.re) && !is_finite(z.im)) return z.re < 0 ? C{0, 0} : C{z.re, z.im - z.im};
    const T radius = exp(z.re);
    return {grown(radius, z.re, 1, cos(z.im)), grown(radius, z.re, 1, sin(z.im))};
}
COMPLEX C ln(C z) {
    const Split<T> split = split_size(z);
    const T log = ln(norm(split.scaled));
    return {split.unit == 1 ? log : log + ln(split.unit), arg(z)};
}
COMPLEX C powf(C z, T power) {
    const T angle = arg(z) * power, radius = powf(norm(z), power);
    if (is_finite(norm(z)) && is_finite(radius)) return from_polar(radius, angle);
    const Split<T> split = split_size(z);
    const T root = powf(sqrt(norm(split.scaled)) * sqrt(split.unit), power);
    return {root * cos(angle) * root, angle == 0 ? angle : root * sin(angle) * root};
}
COMPLEX C sqrt(C z) {
    const Split<T> split = split_size(z);
    const T root = sqrt(abs(split.scaled.re) / 2 + norm(split.scaled) / 2) * sqrt(split.unit);
    if (root == 0 || is_infinite(z.im)) return {abs(z.im), z.im};
    const T other = abs(z.im) / (2 * root);
    return z.re < 0 ? C{other, copysign(root, z.im)} : C{root, copysign(other, z.im)};
}
COMPLEX C sinh(C z) {
    if (!is_finite(z.im) && (z.re == 0 || is_infinite(z.re))) return {z.re, z.im - z.im};
    return {grown(sinh(z.re), z.re, 0.5, cos(z.im)), grown(cosh(z.re), z.re, 0.5, sin(z.im))};
}
COMPLEX C cosh(C z) {
    if (!is_finite(z.im) && z.re == 0) return {z.im - z.im, z.re};
    if (!is_finite(z.im) && is_infinite(z.re)) return {abs(z.re), z.im - z.im};
    return {grown(cosh(z.re), z.re, 0.5, cos(z.im)), grown(sinh(z.re), z.re, 0.5, sin(z.im))};
}
COMPLEX C tanh(C z) {
    if (z.im == 0) return {tanh(z.re), z.im};
    if (is_infinite(z.re) && !is_finite(z.im)) return {signum(z.re), 0};
    if (abs(z.re) > 20 && is_finite(z.im)) return {signum(z.re), 4 * sin(z.im) * cos(z.im) * exp(-2 * abs(z.re))};
    const T t = tan(z.im), s = sinh(z.re), b = 1 + t * t, d = 1 + b * s * s;
    return {b * sqrt(1 + s * s) * s / d, t / d};
}
COMPLEX C swapped(C z) { return {z.im, z.re}; }
COMPLEX C sin(C z) { return swapped(sinh(swapped(z))); }
COMPLEX C cos(C z) { return conj(cosh(swapped(z))); }
COMPLEX C tan(C z) { return swapped(tanh(swapped(z))); }
#undef C

template <typename T, typename P> T from_parts(P re, P im) { return cast<T>(Complex<decltype(widen(re))>{widen(re), widen(im)}); }
template <typename T> T pow(T base, u32 power) {
    T result = cast<T>(1);
    for (; power != 0; power >>= 1, base = mul(base, base)) {
        if (power & 1) result = mul(result, base);
    }
    return result;
}
template <typename T> T powi(T base, i32 power) {
    const T result = pow(base, unsigned_abs(power));
    return power < 0 ? recip(result) : result;
}
template <typename T> Complex<T> powi(Complex<T> base, i32 power) {
    const Complex<T> result = pow(base, unsigned_abs(power));
    if (power >= 0) return result;
    return is_nan(recip(result)) ? pow(recip(base), unsigned_abs(power)) : recip(result);
}

// Arrays and ranges.

template <typename T, int N> usize len(const Array<T, N>&) { return N; }
template <typename T, int N> T read(Faults& faults, u32 line, const Array<T, N>& array, usize index) {
    return faults.in_bounds(index < N, line) ? array.items[index] : T{};
}
template <typename T, int N> T& place(Faults& faults, u32 line, Array<T, N>& array, usize index) {
    return array.items[faults.in_bounds(index < N, line) ? index : 0];
}
template <typename A, typename T> A repeated(T item) {
    A array;
    for (usize i = 0; i < len(array); i++) array.items[i] = item;
    return array;
}

// A range after `rev` and `step_by`. `after` counts the values that follow `value`.
template <typename T> struct Steps {
    T value;
    u64 after, step;
    bool more;
    void advance() { more = after-- != 0, value = T(u64(value) + step); }
    Steps rev() const { return {T(u64(value) + after * step), after, 0 - step, more}; }
    Steps step_by(Faults& faults, u32 line, usize n) const {
        return faults.divides(n != 0, line) ? Steps{value, after / n, step * n, more} : *this;
    }
};
template <typename T> Steps<T> range(T start, T end) { return {start, u64(end) - u64(start) - 1, 1, start < end}; }
template <typename T> Steps<T> range_to(T start, T end) { return {start, u64(end) - u64(start), 1, start <= end}; }

// Neighbouring elements, aligned so that they move in one access.
template <typename T, int N> struct alignas(N * sizeof(T)) Pack { T items[N]; };
template <int N, typename T> Pack<T, N>& pack_at(T* first) { return *(Pack<T, N>*)first; }

// A whole tensor. Its layout is that of `push_whole` in arguments.rs.
template <typename T, int N> struct Whole {
    T* data;
    Array<usize, N> lens;
    i64 strides[N];
    bool find(Faults& faults, u32 line, Array<usize, N> index, T*& element) const {
        bool inside = true;
        u64 offset = 0;
#pragma unroll
        for (int axis = 0; axis < N; axis++) {
            inside &= index.items[axis] < lens.items[axis];
            offset += index.items[axis] * strides[axis];
        }
        element = data + (inside ? i64(offset) : 0);
        return faults.in_bounds(inside, line);
    }
    bool find(Faults& faults, u32 line, usize index, T*& element) const {
        return find(faults, line, Array<usize, N>{{index}}, element);
    }
};
template <typename T, int N> Array<usize, N> shape(const Whole<T, N>& whole) { return whole.lens; }
template <typename T, int N> usize len(const Whole<T, N>& whole) {
    usize count = 1;
    for (int axis = 0; axis < N; axis++) count *= whole.lens.items[axis];
    return count;
}

template <typename T, typename Change> T exchange(T* element, Change change) {
    typedef decltype(to_bits(*element)) Bits;
    Bits seen = *(volatile Bits*)element, expected;
    do {
        expected = seen;
        seen = atomicCAS((Bits*)element, expected, to_bits(change(from_bits<T>(expected))));
    } while (seen != expected);
    return from_bits<T>(seen);
}
template <typename T> T atomic_add(T* element, T x) { return atomicAdd(element, x); }
i64 atomic_add(i64* element, i64 x) { return atomicAdd((u64*)element, u64(x)); }
#if __CUDA_ARCH__ < 600
f64 atomic_add(f64* element, f64 x) { return exchange(element, [=](f64 old) { return old + x; }); }
#endif
#define EXTREME(name, native, pick) \
    template <typename T> T name(T* element, T x) { return native(element, x); } \
    f32 name(f32* element, f32 x) { return exchange(element, [=](f32 old) { return pick(old, x); }); } \
    f64 name(f64* element, f64 x) { return exchange(element, [=](f64 old) { return pick(old, x); }); }
EXTREME(atomic_min, atomicMin, min) EXTREME(atomic_max, atomicMax, max)

#define ACCESS(name, access, ...) \
    template <typename T, int N, typename Index> \
    T name(Faults& faults, u32 line, const Whole<T, N>& whole, __VA_ARGS__) { \
        T* element; \
        return whole.find(faults, line, index, element) ? T(access) : T{}; \
    }
ACCESS(read, pack_at<1>(element).items[0], Index index)
ACCESS(read_own, *element, Index index)
ACCESS(write_own, *element = x, Index index, T x)
ACCESS(fetch_add, atomic_add(element, x), Index index, T x)
ACCESS(fetch_min, atomic_min(element, x), Index index, T x)
ACCESS(fetch_max, atomic_max(element, x), Index index, T x)

// A texture with normalised coordinates. Its layout is that of `push_texture` in arguments.rs.
template <int N> struct Texture {
    u64 object;
    u32 is_linear;
    // How many lengths it takes to repeat, or zero.
    f32 period;
    f32 lens[4];
    // The hardware has few bits for a coordinate, so it gets one that is near the texture.
    f32 coordinate(f32 x, int axis) const {
        const f32 len = lens[axis], repeat = period * len;
        if (period == 0) x = clamp(x, -1.0f, len);
        else if (abs(x) >= repeat) x = ::fmod(x, repeat);
        if (x != x) x = 0;
        return ((is_linear ? x : floor(x + 0.5f)) + 0.5f) / len;
    }
};
template <int N> Array<usize, N> shape(const Texture<N>& texture) {
    Array<usize, N> lens;
    for (int axis = 0; axis < N; axis++) lens.items[axis] = usize(texture.lens[axis]);
    return lens;
}
template <int N> f32 sample(const Texture<N>& t, Array<f32, N> at) {
    for (int axis = 0; axis < N; axis++) at.items[axis] = t.coordinate(at.items[axis], axis);
    if constexpr (N == 1) return tex1D<f32>(t.object, at.items[0]);
    else if constexpr (N == 2) return tex2D<f32>(t.object, at.items[1], at.items[0]);
    else return tex3D<f32>(t.object, at.items[2], at.items[1], at.items[0]);
}
