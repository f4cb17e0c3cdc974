//! Rust's operators, conversions and methods of numbers, in terms of the IR's scalar core. Half precision is computed
//! in `f32` and rounded once.

use super::Lowering;
use super::builder::Value;
use super::complex::{complex, parts};
use anyaccel_core::ir::{BinaryOp, FaultKind, Math, Scalar, Type, UnaryOp, evaluate};

fn widen(x: Value<'_>) -> Value<'_> {
    if x.scalar().is_half() { x.to(Scalar::F32) } else { x }
}

/// Rounds a result that was computed in `f32` to the type of `like`.
fn narrow<'b>(result: Value<'b>, like: Value<'b>) -> Value<'b> {
    if like.scalar().is_half() && result.scalar() == Scalar::F32 {
        result.to(like.scalar())
    } else {
        result
    }
}

pub(super) fn convert<'b>(x: Value<'b>, to: &Type) -> Value<'b> {
    if x.ty() == *to {
        return x;
    }
    let (re, im) = parts(x);
    let is_nonzero = |part| widen(part).ne(widen(part.zero()));
    match to.scalar() {
        Some(Scalar::Bool) => im.map_or(is_nonzero(re), |im| is_nonzero(re) | is_nonzero(im)),
        Some(half) if half.is_half() => widen(re).to(Scalar::F32).to(half),
        Some(scalar) => widen(re).to(scalar),
        None => {
            let part = to.part(0).and_then(|(part, _)| part.scalar()).unwrap_or(Scalar::F32);
            let re = widen(re).to(part);
            complex(re, im.map_or(re.zero(), |im| im.to(part)))
        }
    }
}

pub(super) fn is_nan(x: Value<'_>) -> Value<'_> {
    x.ne(x)
}

pub(super) fn is_finite(x: Value<'_>) -> Value<'_> {
    x.math(Math::Abs, &[]).lt(x.float(f64::INFINITY))
}

fn is_negative(x: Value<'_>) -> Value<'_> {
    if x.scalar().is_signed() { x.lt(x.zero()) } else { x.builder.truth(false) }
}

fn abs(x: Value<'_>) -> Value<'_> {
    is_negative(x).select(-x, x)
}

fn signum(x: Value<'_>) -> Value<'_> {
    is_negative(x).select(x.integer(-1), x.ne(x.zero()).to(x.scalar()))
}

/// A shift's amount, modulo the width of `x`.
fn shift<'b>(x: Value<'b>, amount: Value<'b>) -> Value<'b> {
    let amount = amount.to(Scalar::U32);
    amount & amount.integer((x.scalar().bits() - 1).into())
}

/// An integer's `/` or `%`, which wraps. A divisor of zero counts as one.
fn divide<'b>(op: BinaryOp, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let negates = if x.scalar().is_signed() { y.eq(y.integer(-1)) } else { x.builder.truth(false) };
    let result = x.binary(op, (y.eq(y.zero()) | negates).select(y.integer(1), y));
    if op == BinaryOp::Div && negates.bits() != Some(0) {
        negates.select(-x, result)
    } else {
        result
    }
}

impl<'b> Lowering<'b> {
    pub(super) fn unary(&self, op: UnaryOp, x: Value<'b>) -> Value<'b> {
        match parts(x) {
            (re, Some(im)) => complex(-re, -im),
            _ => narrow(widen(x).unary(op), x),
        }
    }

    pub(super) fn binary(&self, op: BinaryOp, x: Value<'b>, y: Value<'b>, line: u32) -> Value<'b> {
        match op {
            _ if x.ty().scalar().and(y.ty().scalar()).is_none() => self.complex_binary(op, x, y),
            BinaryOp::Shl | BinaryOp::Shr => x.binary(op, shift(x, y)),
            BinaryOp::Div | BinaryOp::Rem if x.scalar().is_integer() => {
                self.builder.check(y.ne(y.zero()), FaultKind::Division, line);
                divide(op, x, y)
            }
            _ => narrow(widen(x).binary(op, widen(y)), x),
        }
    }

    /// Squares and multiplies, in the same order as the native copy.
    pub(super) fn power(&self, base: Value<'b>, exponent: Value<'b>) -> Value<'b> {
        let builder = self.builder;
        let result = builder.hold("power", convert(exponent.integer(1), &base.ty()));
        let (square, rest) = (builder.hold("square", base), builder.hold("exponent", exponent));
        builder.repeat(|| {
            let (base, bits, one) =
                (builder.load(&square), builder.load(&rest), exponent.integer(1));
            builder.break_if(bits.eq(bits.zero()));
            builder.when((bits & one).eq(one), || {
                builder.store(&result, self.binary(BinaryOp::Mul, builder.load(&result), base, 0));
            });
            builder.store(&square, self.binary(BinaryOp::Mul, base, base, 0));
            builder.store(&rest, bits >> one);
        });
        builder.load(&result)
    }

    pub(super) fn scalar_method(
        &self,
        name: &str,
        x: Value<'b>,
        arguments: &[Value<'b>],
        line: u32,
    ) -> Option<Value<'b>> {
        let is_integer = x.scalar().is_integer();
        let less = |a, b| widen(a).lt(widen(b));
        let or_nan = |beats: Value<'b>| if is_integer { beats } else { beats | is_nan(widen(x)) };
        Some(match (name, arguments) {
            ("min", &[y]) => or_nan(less(y, x)).select(y, x),
            ("max", &[y]) => or_nan(less(x, y)).select(y, x),
            ("clamp", &[low, high]) => {
                let raised = less(x, low).select(low, x);
                less(high, raised).select(high, raised)
            }
            _ if is_integer => self.integer_method(name, x, arguments, line)?,
            ("real" | "conj", []) => x,
            ("to_bits", []) => x.bitcast(x.scalar().unsigned()),
            ("is_sign_negative" | "is_sign_positive", []) => {
                let bits = x.bitcast(x.scalar().unsigned());
                let sign = bits.integer(1 << (x.scalar().bits() - 1));
                if name == "is_sign_negative" { bits.ge(sign) } else { bits.lt(sign) }
            }
            ("powi", &[exponent]) => {
                let power = self.power(x, abs(exponent).to(Scalar::U32));
                self.choose(
                    is_negative(exponent),
                    || narrow(widen(x).float(1.0) / widen(power), x),
                    || power,
                )
            }
            _ => narrow(
                float_method(
                    name,
                    widen(x),
                    &arguments.iter().copied().map(widen).collect::<Vec<_>>(),
                )?,
                x,
            ),
        })
    }

    fn integer_method(
        &self,
        name: &str,
        x: Value<'b>,
        arguments: &[Value<'b>],
        line: u32,
    ) -> Option<Value<'b>> {
        let (ty, (least, greatest)) = (x.scalar(), evaluate::limits(x.scalar()));
        let both = |y| (self.binary(BinaryOp::Div, x, y, line), divide(BinaryOp::Rem, x, y));
        let rotated = |left: Value<'b>| {
            let bits = x.to(ty.unsigned());
            ((bits << shift(x, left)) | (bits >> shift(x, -left))).to(ty)
        };
        // `result` should have moved from `x` in one direction, and has wrapped if it lies in the other.
        let saturated = |result: Value<'b>, falls: Value<'b>| {
            falls.select(
                result.gt(x).select(x.integer(least), result),
                result.lt(x).select(x.integer(greatest), result),
            )
        };
        Some(match (name, arguments) {
            ("abs" | "magnitude", []) => abs(x),
            ("unsigned_abs", []) => abs(x).to(ty.unsigned()),
            ("signum", []) => signum(x),
            ("abs_diff", &[y]) => x.lt(y).select(y - x, x - y).to(ty.unsigned()),
            ("pow", &[exponent]) => self.power(x, exponent),
            ("wrapping_neg", []) => -x,
            ("wrapping_add" | "wrapping_add_signed", &[y]) => x + y.to(ty),
            ("wrapping_sub", &[y]) => x - y,
            ("wrapping_mul", &[y]) => x * y,
            ("saturating_add", &[y]) => saturated(x + y, is_negative(y)),
            ("saturating_sub", &[y]) => saturated(x - y, !is_negative(y)),
            ("rotate_left", &[amount]) => rotated(amount),
            ("rotate_right", &[amount]) => rotated(-amount),
            ("is_multiple_of", &[y]) => {
                y.eq(y.zero()).select(x, divide(BinaryOp::Rem, x, y)).eq(x.zero())
            }
            ("rem_euclid", &[y]) => {
                let rest = self.binary(BinaryOp::Rem, x, y, line);
                is_negative(rest).select(rest + abs(y), rest)
            }
            ("div_euclid", &[y]) => {
                let (quotient, rest) = both(y);
                is_negative(rest).select(quotient - signum(y), quotient)
            }
            ("div_ceil", &[y]) => {
                let (quotient, rest) = both(y);
                quotient + (rest.ne(rest.zero()) & is_negative(rest).eq(is_negative(y))).to(ty)
            }
            _ => x.math(Math::named(name)?, arguments),
        })
    }
}

fn float_method<'b>(name: &str, x: Value<'b>, arguments: &[Value<'b>]) -> Option<Value<'b>> {
    let (zero, one, is_single) = (x.zero(), x.float(1.0), x.scalar() == Scalar::F32);
    let [abs, trunc] = [Math::Abs, Math::Trunc].map(|math| move |x: Value<'b>| x.math(math, &[]));
    Some(match (name, arguments) {
        ("norm" | "magnitude", []) => abs(x),
        ("imag", []) => zero,
        ("norm_sqr", []) => x * x,
        ("arg", []) => zero.math(Math::Atan2, &[x]),
        ("scale", &[factor]) => x * factor,
        ("recip", []) => one / x,
        ("fract", []) => x - trunc(x),
        ("signum", []) => is_nan(x).select(x, one.math(Math::CopySign, &[x])),
        ("to_degrees", []) => {
            x * x.float(if is_single { 1f32.to_degrees().into() } else { 1f64.to_degrees() })
        }
        ("to_radians", []) => {
            x * x.float(if is_single { 1f32.to_radians().into() } else { 1f64.to_radians() })
        }
        ("is_nan", []) => is_nan(x),
        ("is_finite", []) => is_finite(x),
        ("is_infinite", []) => abs(x).eq(x.float(f64::INFINITY)),
        ("rem_euclid", &[y]) => {
            let rest = x % y;
            rest.lt(zero).select(rest + abs(y), rest)
        }
        ("div_euclid", &[y]) => {
            let quotient = trunc(x / y);
            (x % y).lt(zero).select(y.gt(zero).select(quotient - one, quotient + one), quotient)
        }
        _ => x.math(Math::named(name)?, arguments),
    })
}
