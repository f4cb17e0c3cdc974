//! Operators. The native copy calls functions that never panic, and keeps the operator itself in a
//! dead branch, because rustc infers its operands' types by special rules.

use super::{Binding, Translated, Translator, checked, line, runtime, temporary};
use crate::refuse;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, ExprBinary, ExprUnary, Result, UnOp};

const DIVISION_WEIGHT: u32 = 5;

/// Each operator's name in the IR, and the native copy's function for it. A comparison needs none.
const OPERATORS: &[(&str, &str, Option<&str>)] = &[
    ("+", "Add", Some("Arithmetic::plus")),
    ("-", "Sub", Some("Arithmetic::minus")),
    ("*", "Mul", Some("Arithmetic::times")),
    ("/", "Div", Some("Arithmetic::over")),
    ("%", "Rem", Some("Order::remainder")),
    ("<<", "Shl", Some("Integer::shl")),
    (">>", "Shr", Some("Integer::shr")),
    ("&", "And", Some("Logic::and")),
    ("|", "Or", Some("Logic::or")),
    ("^", "Xor", Some("Logic::xor")),
    ("==", "Eq", None),
    ("!=", "Ne", None),
    ("<", "Lt", None),
    ("<=", "Le", None),
    (">", "Gt", None),
    (">=", "Ge", None),
];

pub(super) fn assigns(operator: &BinOp) -> bool {
    let text = operator.to_token_stream().to_string();
    text.ends_with('=') && OPERATORS.iter().all(|(symbol, ..)| *symbol != text)
}

impl Translator {
    pub(super) fn unary(&mut self, unary: &ExprUnary) -> Result<Translated> {
        let span = unary.op.span();
        if let UnOp::Deref(_) = unary.op {
            return match self.binding(&unary.expr) {
                Some(Binding::Reference | Binding::ReferenceMut) => self.operand(&unary.expr),
                _ => refuse(unary, "in a kernel, `*` is for parameters of type `&T` or `&mut T`"),
            };
        }
        let (Translated { rust, node }, x) = (self.value(&unary.expr)?, temporary("x", span));
        self.weigh(1);
        Ok(if let UnOp::Neg(_) = unary.op {
            let negated = runtime(span, "Negate::negate", &[&x]);
            Translated {
                rust: quote_spanned!(span=> (match #rust { #x => if false { -#x } else { #negated } })),
                node: quote!(Node::Unary(UnaryOp::Neg, &#node)),
            }
        } else {
            // A struct's own `!` could mean anything.
            let rust = runtime(span, "scalar", &[&rust]);
            Translated {
                rust: quote_spanned!(span=> (!#rust)),
                node: quote!(Node::Unary(UnaryOp::Not, &#node)),
            }
        })
    }

    pub(super) fn binary(
        &mut self,
        ExprBinary { left, op, right, .. }: &ExprBinary,
    ) -> Result<Translated> {
        let (span, left_span) = (op.span(), left.span());
        let Translated { rust: left, node: first } = self.value(left)?;
        let Translated { rust: right, node: second } = self.value(right)?;
        if let BinOp::And(_) | BinOp::Or(_) = op {
            let kind = if let BinOp::And(_) = op { quote!(And) } else { quote!(Or) };
            return Ok(Translated {
                rust: quote_spanned!(span=> (#left #op #right)),
                node: quote!(Node::#kind(&#first, &#second)),
            });
        }
        let ([x, y], line) = (["x", "y"].map(|name| temporary(name, span)), line(span));
        let (name, native) = self.operator(op, &x, &y)?;
        let rust = match native {
            Some(native) => {
                quote_spanned!(span=> (match (#left, #right) { (#x, #y) => if false { #x #op #y } else { #native } }))
            }
            None => {
                let left = runtime(left_span, "scalar", &[&left]);
                quote_spanned!(span=> (#left #op #right))
            }
        };
        Ok(Translated {
            rust,
            node: quote!(Node::Binary(BinaryOp::#name, &#first, &#second, #line)),
        })
    }

    /// The operator's name in the IR, and unless it is a comparison, the native copy's `x op y`.
    fn operator(
        &mut self,
        op: &BinOp,
        x: &dyn ToTokens,
        y: &dyn ToTokens,
    ) -> Result<(Ident, Option<TokenStream>)> {
        let (span, text) = (op.span(), op.to_token_stream().to_string());
        let symbol = if assigns(op) { text.trim_end_matches('=') } else { &text };
        let Some((_, name, function)) = OPERATORS.iter().find(|(own, ..)| *own == symbol) else {
            return refuse(op, "kernels do not have this operator");
        };
        let divides = matches!(symbol, "/" | "%");
        self.weigh(if divides { DIVISION_WEIGHT } else { function.is_some().into() });
        let native = function.map(|function| match divides {
            true => checked(span, runtime(span, function, &[x, y, &line(span)])),
            false => runtime(span, function, &[x, y]),
        });
        Ok((Ident::new(name, Span::call_site()), native))
    }

    /// `place op= value`. As in Rust, the value comes first.
    pub(super) fn update(
        &mut self,
        ExprBinary { left, op, right, .. }: &ExprBinary,
    ) -> Result<Translated> {
        let (span, line) = (op.span(), line(op.span()));
        let Translated { rust: value, node } = self.value(right)?;
        let Translated { rust: place, node: target } = self.place(left)?;
        let [x, y] = ["x", "y"].map(|name| temporary(name, span));
        let (name, native) = self.operator(op, &quote_spanned!(span=> *#x), &y)?;
        Ok(Translated {
            rust: quote_spanned!(span=> match (#value, #place) { (#y, #x) => if false { *#x #op #y } else { *#x = #native } }),
            node: quote!(Node::Update(BinaryOp::#name, &#target, &#node, #line)),
        })
    }
}
