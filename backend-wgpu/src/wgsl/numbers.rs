//! The scalar operations, with Rust's meanings. Operands are names or constants, and each result binds as tightly as a
//! call does.

use super::{EXACT, Printer, Style};
use anyaccel_core::ir::{BinaryOp, Math, Scalar, UnaryOp, evaluate};
use anyaccel_kernels::Substitute;

const ROUGH: Style = Style { is_rough: true, ..EXACT };

/// Cuts 32 bits down to a shorter integer.
pub(super) fn wrapped(ty: Scalar, x: &str) -> String {
    match 32u32.saturating_sub(ty.bits()) {
        0 => x.into(),
        // NVIDIA's compiler fails on some of the short operations that it would make of a plain shift or mask.
        spare if ty.is_signed() => {
            format!("bitcast<u32>(bitcast<i32>({x} << {spare}u) >> ({spare}u + zero))")
        }
        spare => format!("({x} & ({:#x}u + zero))", u32::MAX >> spare),
    }
}

/// The spaces and brackets keep `<` and `>` from being read as those of a template.
fn infix(op: BinaryOp, x: &str, y: &str) -> String {
    format!("({x} {} {y})", op.symbol())
}

impl Printer<'_> {
    fn is_soft(&self, ty: Scalar) -> bool {
        ty == Scalar::F64 && !self.target.has_f64
    }

    fn call(&mut self, substitute: Substitute, style: Style, arguments: &[&str]) -> String {
        format!("{}({})", self.substitute(substitute, Vec::new(), style), arguments.join(", "))
    }

    /// A scalar's bits, as a `u32` or a `Wide`.
    pub(super) fn bits_of(&mut self, ty: Scalar, x: &str) -> String {
        match self.scalar_name(ty) {
            "bool" => format!("u32({x})"),
            "f32" => format!("bitcast<u32>({x})"),
            "f64" => format!("bitcast<u64>({x})"),
            _ => x.into(),
        }
    }

    /// The number that has these bits.
    pub(super) fn with_bits(&mut self, ty: Scalar, bits: &str) -> String {
        match self.scalar_name(ty) {
            float @ ("f32" | "f64") => format!("bitcast<{float}>({bits})"),
            _ => bits.into(),
        }
    }

    /// Hides a float from the compiler, unless that may take liberties.
    fn kept(&mut self, ty: Scalar, x: String, style: Style) -> String {
        if style.is_relaxed || self.is_soft(ty) {
            x
        } else {
            format!("keep_{}({x})", self.scalar_name(ty))
        }
    }

    /// An integer, as one that the compiler cannot recognise.
    pub(super) fn hidden(&self, ty: Scalar, x: &str) -> String {
        infix(
            BinaryOp::Xor,
            x,
            if self.sized(ty).size() == 8 { "wide(zero, zero)" } else { "zero" },
        )
    }

    pub(super) fn constant(&mut self, ty: Scalar, bits: u64, style: Style) -> String {
        let (ty, value) = (self.sized(ty), evaluate::float(ty, bits));
        let is_normal =
            if ty == Scalar::F32 { (value as f32).is_normal() } else { value.is_normal() };
        match self.scalar_name(ty) {
            "bool" => (bits != 0).to_string(),
            "u32" => format!("{}u", evaluate::integer(ty, bits) as u32),
            "Wide" => format!("wide({}u, {}u)", bits as u32, bits >> 32),
            float if is_normal || bits == 0 && style.is_relaxed => {
                format!("({}{})", evaluate::show(ty, bits), if float == "f32" { "f" } else { "lf" })
            }
            // WGSL has no literals for these, and a compiler that saw one could turn `x * 0.0` into zero.
            _ => {
                let zero = if ty == Scalar::F32 { "zero" } else { "wide(zero, zero)" };
                let bits = self.constant(ty.unsigned(), bits, style);
                self.with_bits(ty, &format!("{bits} ^ {zero}"))
            }
        }
    }

    /// A float whose bits are combined with a mask: that of the sign, or of the rest.
    fn masked(&mut self, ty: Scalar, x: &str, op: BinaryOp, is_sign: bool) -> String {
        let sign = 1u64 << (ty.bits() - 1);
        let mask = self.constant(ty.unsigned(), if is_sign { sign } else { sign - 1 }, EXACT);
        infix(op, &self.bits_of(ty, x), &mask)
    }

    pub(super) fn unary(&mut self, op: UnaryOp, ty: Scalar, x: &str, style: Style) -> String {
        match (op, self.sized(ty)) {
            (UnaryOp::Not, Scalar::Bool) => format!("(!{x})"),
            (UnaryOp::Not, ty) => wrapped(ty, &format!("(~{x})")),
            (UnaryOp::Neg, ty) if ty.is_integer() => {
                let zero = self.constant(ty, 0, style);
                self.binary(BinaryOp::Sub, ty, &zero, x, style)
            }
            (UnaryOp::Neg, ty) if style.is_relaxed && !self.is_soft(ty) => format!("(-{x})"),
            (UnaryOp::Neg, ty) => {
                let bits = self.masked(ty, x, BinaryOp::Xor, true);
                let negated = self.with_bits(ty, &bits);
                self.kept(ty, negated, style)
            }
        }
    }

    pub(super) fn binary(
        &mut self,
        op: BinaryOp,
        ty: Scalar,
        x: &str,
        y: &str,
        style: Style,
    ) -> String {
        use BinaryOp::*;
        let ty = self.sized(ty);
        match op {
            Gt => self.binary(Lt, ty, y, x, style),
            Ge => self.binary(Le, ty, y, x, style),
            // WGSL's own is false for NaN.
            Ne => format!("(!{})", self.binary(Eq, ty, x, y, style)),
            _ if ty.is_float() => self.float_binary(op, ty, x, y, style),
            Le => format!("(!{})", self.binary(Lt, ty, y, x, style)),
            Rem if ty.is_signed() || ty.size() == 8 => {
                let quotient = self.binary(Div, ty, x, y, style);
                let product = self.binary(Mul, ty, &quotient, y, style);
                self.binary(Sub, ty, x, &product, style)
            }
            Xor if ty == Scalar::Bool => infix(Ne, x, y),
            Lt if ty == Scalar::Bool => format!("(!{x} & {y})"),
            And | Or | Xor => infix(op, x, y),
            _ if ty.size() == 8 => {
                let sign = if ty.is_signed() { "signed_" } else { "" };
                match op {
                    Eq => format!("all({x} == {y})"),
                    Lt => format!("wide_{sign}less({x}, {y})"),
                    Div => format!("wide_{sign}quotient({x}, {y})"),
                    Shr => format!("wide_{sign}shr({x}, {y})"),
                    _ => format!("wide_{}({x}, {y})", format!("{op:?}").to_lowercase()),
                }
            }
            Lt if ty.is_signed() => format!("(bitcast<i32>({x}) < bitcast<i32>({y}))"),
            Div if ty.is_signed() => format!("signed_quotient({x}, {y})"),
            Shr if ty.is_signed() => format!("bitcast<u32>(bitcast<i32>({x}) >> {y})"),
            Add | Sub | Mul | Shl => wrapped(ty, &infix(op, x, y)),
            _ => infix(op, x, y),
        }
    }

    fn float_binary(&mut self, op: BinaryOp, ty: Scalar, x: &str, y: &str, style: Style) -> String {
        use BinaryOp::*;
        match op {
            Rem => self.call(Substitute::Binary(Rem, ty), EXACT, &[x, y]),
            Sub if self.is_soft(ty) => {
                let negated = self.unary(UnaryOp::Neg, ty, y, style);
                self.float_binary(Add, ty, x, &negated, style)
            }
            Le if self.is_soft(ty) => {
                let [less, equal] = [Lt, Eq].map(|op| self.float_binary(op, ty, x, y, style));
                infix(Or, &less, &equal)
            }
            _ if self.is_soft(ty) => self.call(Substitute::SoftBinary(op), EXACT, &[x, y]),
            Div if !style.is_rough && !self.target.rounds(ty).quotients => {
                self.call(Substitute::Binary(Div, ty), ROUGH, &[x, y])
            }
            Eq if x == y => format!("(!is_nan_{ty}({x}))"),
            Eq | Lt | Le if style.is_relaxed => infix(op, x, y),
            Eq | Lt | Le => {
                format!("({} & !is_nan_{ty}({x}) & !is_nan_{ty}({y}))", infix(op, x, y))
            }
            // Neither `x - x` nor `x / x` is a constant, and a divisor must not become its reciprocal.
            Sub | Div => {
                let y = self.kept(ty, y.into(), style);
                self.kept(ty, infix(op, x, &y), style)
            }
            _ => self.kept(ty, infix(op, x, y), style),
        }
    }

    pub(super) fn math(
        &mut self,
        math: Math,
        ty: Scalar,
        arguments: &[&str],
        style: Style,
    ) -> String {
        let (ty, x) = (self.sized(ty), arguments[0]);
        if ty.is_integer() {
            return self.bit_count(math, ty, x);
        }
        let rounds = self.target.rounds(ty);
        let builtin = match math {
            Math::Abs | Math::CopySign => {
                let size = self.masked(ty, x, BinaryOp::And, false);
                let sign = arguments.get(1).map(|sign| self.masked(ty, sign, BinaryOp::And, true));
                return self.with_bits(
                    ty,
                    &sign.map_or(size.clone(), |sign| infix(BinaryOp::Or, &size, &sign)),
                );
            }
            Math::Sqrt | Math::Trunc | Math::MulAdd if self.is_soft(ty) => {
                return self.call(Substitute::SoftMath(math), EXACT, arguments);
            }
            Math::Sqrt if style.is_rough || rounds.roots => "sqrt",
            Math::Sqrt => return self.call(Substitute::Math(math, ty), ROUGH, arguments),
            Math::MulAdd if style.is_relaxed || rounds.mul_adds => "fma",
            Math::MulAdd if ty == Scalar::F32 && self.target.has_f64 => {
                return self.call(Substitute::MulAddInDouble, EXACT, arguments);
            }
            Math::Floor | Math::Ceil | Math::Trunc if !self.is_soft(ty) => math.name(),
            Math::RoundTiesEven if !self.is_soft(ty) => "round",
            _ => return self.call(Substitute::Math(math, ty), EXACT, arguments),
        };
        // naga works out a function of constants itself, and refuses a result that is not finite.
        let are_constants = arguments.iter().all(|own| own.starts_with('('));
        let first = if are_constants { self.kept(ty, x.into(), EXACT) } else { x.into() };
        self.kept(
            ty,
            format!("{builtin}({})", [&[&*first], &arguments[1..]].concat().join(", ")),
            style,
        )
    }

    fn bit_count(&mut self, math: Math, ty: Scalar, x: &str) -> String {
        if ty.size() == 8 {
            return format!("wide_{}({x})", math.name());
        }
        let (bits, spare) = (wrapped(ty.unsigned(), x), 32 - ty.bits());
        match math {
            Math::CountOnes => format!("countOneBits({bits})"),
            Math::LeadingZeros => format!("(countLeadingZeros({bits}) - {spare}u)"),
            Math::TrailingZeros => format!("min(countTrailingZeros({bits}), {}u)", ty.bits()),
            _ => wrapped(ty, &format!("(reverseBits({bits}) >> {spare}u)")),
        }
    }

    pub(super) fn bitcast(&mut self, [from, to]: [Scalar; 2], x: &str) -> String {
        let bits = self.bits_of(from, x);
        self.with_bits(to, &wrapped(to, &bits))
    }

    pub(super) fn convert(&mut self, types: [Scalar; 2], x: &str, style: Style) -> String {
        let [from, to] = types.map(|ty| self.sized(ty));
        let [_, name] = [from, to].map(|ty| self.scalar_name(ty));
        match (from, to) {
            _ if from == to => x.into(),
            (Scalar::Bool, _) => self.convert([Scalar::U32, to], &format!("u32({x})"), style),
            (Scalar::F16, _) => format!("unpack2x16float({x}).x"),
            (Scalar::BF16, _) => format!("bitcast<f32>({x} << 16u)"),
            _ if to.is_half() => format!("to_{to}({x})"),
            _ if from.is_float() && to.is_integer() => self.saturated([from, to], x, style),
            _ if to.is_integer() => match (from.size(), to.size()) {
                (8, 8) => x.into(),
                (8, _) => wrapped(to, &format!("low({x})")),
                (_, 8) if from.is_signed() => format!("wide_extended({x})"),
                (_, 8) => format!("wide({x}, 0u)"),
                _ => wrapped(to, x),
            },
            _ if self.is_soft(to) && from.is_integer() && from.size() < 8 => {
                let long = self.convert([from, Scalar::I64], x, style);
                self.convert([Scalar::I64, to], &long, style)
            }
            _ if self.is_soft(from)
                || self.is_soft(to)
                || from.size() == 8 && !self.target.has_i64 =>
            {
                self.call(Substitute::SoftConvert(from, to), EXACT, &[x])
            }
            // A compiler that knew a factor for a converted `bool` could turn its product with NaN into zero.
            _ if from.is_signed() => {
                self.kept(to, format!("{name}(bitcast<i{}>({x}))", from.bits().max(32)), style)
            }
            _ => self.kept(to, format!("{name}({x})"), style),
        }
    }

    /// Where the lower half of a converted float is used, NVIDIA's compiler converts to 32 bits, which saturates sooner.
    /// Every step here is exact.
    fn conversion_by_halves(&mut self, from: Scalar) -> String {
        self.wide();
        self.define(format!("wide_from_{from}"), |_, name| {
            format!(
                "fn {name}(x: {from}) -> Wide {{
    let upper = u32(abs(x) * 0x1p-32);
    return wide_negated_if(wide(u32(abs(x) - {from}(upper) * 0x1p32), upper), x < 0.0);
}}\n"
            )
        })
    }

    fn saturated(&mut self, [from, to]: [Scalar; 2], x: &str, style: Style) -> String {
        let mut whole = if self.is_soft(from) || to.size() == 8 && !self.target.has_i64 {
            let double = self.convert([from, Scalar::F64], x, style);
            let long =
                self.call(Substitute::SoftConvert(Scalar::F64, Scalar::U64), EXACT, &[&double]);
            self.convert([Scalar::U64, to], &long, style)
        } else if to.size() == 8 {
            format!("{}({x})", self.conversion_by_halves(from))
        } else {
            format!("bitcast<u32>({}32({x}))", if to.is_signed() { 'i' } else { 'u' })
        };
        if style.is_relaxed {
            return whole;
        }
        let (least, greatest) = evaluate::limits(to);
        for (op, limit) in [(BinaryOp::Le, least), (BinaryOp::Ge, greatest)] {
            let bits = evaluate::from_integer(to, limit);
            let edge = self.constant(from, evaluate::convert(to, from, bits), style);
            whole = format!(
                "select({whole}, {}, {})",
                self.constant(to, bits, style),
                self.binary(op, from, x, &edge, style)
            );
        }
        format!(
            "select({}, {whole}, {})",
            self.constant(to, 0, style),
            self.binary(BinaryOp::Eq, from, x, x, style)
        )
    }
}
