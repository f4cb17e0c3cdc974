//! Complex numbers, as pairs of real ones. The longer formulas are the language's own helpers.

use super::Lowering;
use super::builder::Value;
use super::numbers::{is_finite, is_nan};
use crate::language::complex::definition;
use anyaccel_core::ir::{Argument, BinaryOp, Math, Scalar, Type};

pub(super) fn complex<'b>(re: Value<'b>, im: Value<'b>) -> Value<'b> {
    re.builder.compose(Type::complex(re.scalar()), [re, im])
}

/// The real part, and the imaginary part unless the number is real.
pub(super) fn parts(z: Value<'_>) -> (Value<'_>, Option<Value<'_>>) {
    if z.ty().scalar().is_some() { (z, None) } else { (z.part(0), Some(z.part(1))) }
}

impl<'b> Lowering<'b> {
    pub(super) fn complex_helper(&self, name: &'static str, values: &[Value<'b>]) -> Value<'b> {
        let is_double = values.iter().any(|value| value.ty().contains(Scalar::F64));
        match if is_double { definition::<f64>(name) } else { definition::<f32>(name) } {
            Some(helper) => {
                self.call(helper, values.iter().map(|value| Argument::Value(value.id)).collect())
            }
            None => self.unknown(name),
        }
    }

    /// `num_complex`'s formulas, except for division. One operand may be real.
    pub(super) fn complex_binary(&self, op: BinaryOp, x: Value<'b>, y: Value<'b>) -> Value<'b> {
        match (op, parts(x), parts(y)) {
            (BinaryOp::Eq, (a, Some(b)), (c, Some(d))) => a.eq(c) & b.eq(d),
            (BinaryOp::Ne, (a, Some(b)), (c, Some(d))) => a.ne(c) | b.ne(d),
            (BinaryOp::Add | BinaryOp::Sub, (a, Some(b)), (c, d)) => {
                complex(a.binary(op, c), d.map_or(b, |d| b.binary(op, d)))
            }
            (BinaryOp::Add, (a, None), (c, Some(d))) => complex(a + c, d),
            (BinaryOp::Sub, (a, None), (c, Some(d))) => complex(a - c, d.zero() - d),
            (BinaryOp::Mul, (a, Some(b)), (c, Some(d))) => complex(a * c - b * d, a * d + b * c),
            (BinaryOp::Mul, (a, None), (c, Some(d))) => complex(a * c, a * d),
            (BinaryOp::Mul | BinaryOp::Div, (a, Some(b)), (c, None)) => {
                complex(a.binary(op, c), b.binary(op, c))
            }
            (BinaryOp::Div, (a, b), _) => {
                self.complex_helper("quotient", &[complex(a, b.unwrap_or(a.zero())), y])
            }
            _ => self.unknown("an operator of complex numbers"),
        }
    }

    pub(super) fn complex_method(
        &self,
        name: &'static str,
        z: Value<'b>,
        arguments: &[Value<'b>],
    ) -> Option<Value<'b>> {
        let (re, im) = (z.part(0), z.part(1));
        let recip = |z| self.complex_binary(BinaryOp::Div, re.float(1.0), z);
        Some(match (name, arguments) {
            ("real", []) => re,
            ("imag", []) => im,
            ("conj", []) => complex(re, -im),
            ("norm" | "magnitude", []) => re.math(Math::Hypot, &[im]),
            ("norm_sqr", []) => re * re + im * im,
            ("arg", []) => im.math(Math::Atan2, &[re]),
            ("scale", &[factor]) => complex(re * factor, im * factor),
            ("is_nan", []) => is_nan(re) | is_nan(im),
            ("is_finite", []) => is_finite(re) & is_finite(im),
            ("is_infinite", []) => !(is_nan(re) | is_nan(im) | (is_finite(re) & is_finite(im))),
            ("recip", []) => recip(z),
            ("powi", &[exponent]) => {
                let (is_inverse, exponent) = (
                    exponent.lt(exponent.zero()),
                    self.scalar_method("unsigned_abs", exponent, &[], 0)?,
                );
                let power = self.power(z, exponent);
                let inverse = || {
                    let inverse = recip(power);
                    // The power that was inverted has overflowed.
                    self.choose(
                        is_nan(inverse.part(0)) | is_nan(inverse.part(1)),
                        || self.power(recip(z), exponent),
                        || inverse,
                    )
                };
                self.choose(is_inverse, inverse, || power)
            }
            _ => self.complex_helper(name, &[&[z], arguments].concat()),
        })
    }
}
