//! `formula!`: gives each step of an expression its `?`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprLit, Lit, Result, UnOp};

pub(crate) fn expand(formula: &Expr) -> Result<TokenStream> {
    let term = term(formula)?;
    Ok(
        quote!(::anyaccel::__private::formula::attempt(|| ::anyaccel::__private::formula::finish(#term))),
    )
}

/// Whether it names something that is only to be borrowed.
fn is_place(expression: &Expr) -> bool {
    match expression {
        Expr::Group(group) => is_place(&group.expr),
        Expr::Unary(unary) => matches!(unary.op, UnOp::Deref(_)),
        _ => matches!(expression, Expr::Path(_) | Expr::Field(_) | Expr::Index(_)),
    }
}

fn is_step(expression: &Expr) -> bool {
    match expression {
        Expr::Group(group) => is_step(&group.expr),
        Expr::Paren(paren) => is_step(&paren.expr),
        _ => {
            !is_place(expression)
                && matches!(
                    expression,
                    Expr::Binary(_) | Expr::Unary(_) | Expr::MethodCall(_) | Expr::Call(_)
                )
        }
    }
}

/// Code that gives the wrapped value, and binds as tightly as `?` does.
fn term(expression: &Expr) -> Result<TokenStream> {
    let span = expression.span();
    let library = quote_spanned!(span=> ::anyaccel::__private::formula);
    Ok(match expression {
        _ if is_place(expression) => quote_spanned!(span=> #library::Variable::term(&#expression)),
        Expr::Group(group) => term(&group.expr)?,
        Expr::Paren(paren) => term(&paren.expr)?,
        Expr::Binary(binary) => {
            if !matches!(binary.op, BinOp::Add(_) | BinOp::Sub(_) | BinOp::Mul(_) | BinOp::Div(_)) {
                return crate::refuse(
                    binary.op,
                    "a formula has `+`, `-`, `*` and `/`: write the rest as methods, such as `x.less(y)` or `x.powi(2)`",
                );
            }
            let (left, operator, right) = (term(&binary.left)?, binary.op, term(&binary.right)?);
            quote_spanned!(operator.span()=> (#left #operator #right)?)
        }
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
            let operand = term(&unary.expr)?;
            quote_spanned!(span=> (-#operand)?)
        }
        Expr::Lit(ExprLit { lit: Lit::Int(literal), .. }) if literal.suffix().is_empty() => {
            quote_spanned!(span=> #library::whole(#literal)?)
        }
        Expr::Lit(ExprLit { lit: Lit::Float(literal), .. }) if literal.suffix().is_empty() => {
            // Rounding twice could give another `f32` than Rust's own.
            let bits = literal.base10_parse::<f32>()?.to_bits();
            quote_spanned!(span=> #library::real(#bits, #literal))
        }
        Expr::MethodCall(call) if is_step(&call.receiver) => {
            let (receiver, syn::ExprMethodCall { method, turbofish, args, .. }) =
                (term(&call.receiver)?, call);
            quote_spanned!(method.span()=> #library::Outcome::term(#receiver.#method #turbofish(#args))?)
        }
        _ => quote_spanned!(span=> #library::Outcome::term(#expression)?),
    })
}
