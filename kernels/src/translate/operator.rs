//! Operators. The native copy calls functions that never panic, and keeps the operator itself in a
//! dead branch, because rustc infers its operands' types by special rules.

use super::{Translator, Twin, checked, joined, runtime, site, temporary};
use crate::refuse;
use crate::signature::Role;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprUnary, Result, UnOp};

pub(super) fn assigns(operator: &BinOp) -> bool {
    let text = operator.to_token_stream().to_string();
    text.ends_with('=') && !["==", "!=", "<=", ">="].contains(&text.as_str())
}

impl Translator {
    pub(super) fn unary(&mut self, unary: &ExprUnary) -> Result<Twin> {
        let span = unary.op.span();
        if let UnOp::Deref(_) = unary.op {
            return match self.variable(&unary.expr).map(|variable| variable.role) {
                Some(Role::Output | Role::Input) => self.receiver(&unary.expr),
                _ => refuse(unary, "in a kernel, `*` is for parameters of type `&T` or `&mut T`"),
            };
        }
        let (Twin { rust, cuda, .. }, x) = (self.value(&unary.expr)?, temporary("x", span));
        self.weigh(1);
        Ok(if let UnOp::Neg(_) = unary.op {
            let negated = runtime(span, "Negate::negate", &[&x]);
            Twin::new(
                quote_spanned!(span=> (match #rust { #x => if false { -#x } else { #negated } })),
                format!("neg({cuda})"),
            )
        } else {
            Twin::new(quote_spanned!(span=> (!#rust)), format!("invert({cuda})"))
        })
    }

    pub(super) fn binary(
        &mut self,
        ExprBinary { left, op, right, .. }: &ExprBinary,
    ) -> Result<Twin> {
        let (span, symbol) = (op.span(), op.to_token_stream().to_string());
        if let BinOp::And(_) | BinOp::Or(_) = op {
            return self.short_circuit(left, op, right);
        }
        let mut operands = self.in_order([&**left, &**right], Self::value)?;
        let [x, y] = ["x", "y"].map(|name| temporary(name, span));
        let names = [x.to_token_stream(), y.to_token_stream()];
        let Some(Twin { rust, cuda, .. }) = self.arithmetic(span, &symbol, names, &mut operands)
        else {
            let (left, right) =
                (runtime(left.span(), "scalar", &[&operands[0].rust]), &operands[1].rust);
            let cuda = format!("({} {symbol} {})", operands[0].cuda, operands[1].cuda);
            return Ok(Twin::new(quote_spanned!(span=> (#left #op #right)), cuda));
        };
        let (left, right) = (&operands[0].rust, &operands[1].rust);
        Ok(Twin::new(
            quote_spanned!(span=> (match (#left, #right) { (#x, #y) => if false { #x #op #y } else { #rust } })),
            cuda,
        ))
    }

    /// `x op y` for the operands, which Rust knows by `names`. `None` for a comparison.
    fn arithmetic(
        &mut self,
        span: Span,
        symbol: &str,
        [x, y]: [TokenStream; 2],
        operands: &mut [Twin],
    ) -> Option<Twin> {
        let (function, name) = match symbol {
            "+" => ("Arithmetic::plus", "add"),
            "-" => ("Arithmetic::minus", "sub"),
            "*" => ("Arithmetic::times", "mul"),
            "/" => ("Arithmetic::over", "div"),
            "%" => ("Order::remainder", "rem"),
            "<<" => ("Integer::shl", "shl"),
            ">>" => ("Integer::shr", "shr"),
            "&" => ("Logic::and", "bit_and"),
            "|" => ("Logic::or", "bit_or"),
            "^" => ("Logic::xor", "bit_xor"),
            _ => return None,
        };
        self.weigh(1);
        if !matches!(symbol, "/" | "%") {
            return Some(Twin::new(
                runtime(span, function, &[&x, &y]),
                format!("{name}({})", joined(operands)),
            ));
        }
        let (site, mark) = (site(span), self.divisor(span, &mut operands[1]));
        Some(Twin::new(
            checked(span, runtime(span, function, &[&x, &y, &site.rust])),
            format!("{mark}{name}({}, {})", site.cuda, joined(operands)),
        ))
    }

    /// Marks the source as able to fault if the divisor turns out to be an integer. The text is empty.
    pub(super) fn divisor(&mut self, span: Span, divisor: &mut Twin) -> String {
        let slot = self.slot(span);
        divisor.rust = runtime(span, "pin", &[&slot, &divisor.rust]);
        self.weigh(4);
        self.gap_from(span, "divides_by", &slot)
    }

    fn short_circuit(&mut self, left: &Expr, op: &BinOp, right: &Expr) -> Result<Twin> {
        let (left, position) = (self.value(left)?, self.lines.len());
        let right = self.value(right)?;
        let (first, second) = (&left.rust, &right.rust);
        let rust = quote_spanned!(op.span()=> (#first #op #second));
        if self.lines.len() == position {
            return Ok(Twin::new(
                rust,
                format!("({} {} {})", left.cuda, op.to_token_stream(), right.cuda),
            ));
        }
        let (name, not) = (self.fresh("t"), if let BinOp::Or(_) = op { "!" } else { "" });
        self.lines.splice(
            position..position,
            [format!("bool {name} = {};", left.cuda), format!("if ({not}{name}) {{")],
        );
        self.lines.extend([format!("{name} = {};", right.cuda), "}".into()]);
        Ok(Twin::new(rust, name))
    }

    /// `place op= value`. As in Rust, the value comes first.
    pub(super) fn update(
        &mut self,
        ExprBinary { left, op, right, .. }: &ExprBinary,
    ) -> Result<TokenStream> {
        let (span, symbol) = (op.span(), op.to_token_stream().to_string());
        let (value, place) = self.value_then_place(right, left)?;
        let [x, y] = ["x", "y"].map(|name| temporary(name, span));
        let mut operands = [place, value];
        let names = [quote_spanned!(span=> *#x), y.to_token_stream()];
        let Some(Twin { rust, cuda, .. }) =
            self.arithmetic(span, symbol.trim_end_matches('='), names, &mut operands)
        else {
            return refuse(op, "kernels do not have this operator");
        };
        self.line(format!("{} = {cuda};", operands[0].cuda));
        let (place, value) = (&operands[0].rust, &operands[1].rust);
        Ok(
            quote_spanned!(span=> match (#value, #place) { (#y, #x) => if false { *#x #op #y } else { *#x = #rust } }),
        )
    }
}
