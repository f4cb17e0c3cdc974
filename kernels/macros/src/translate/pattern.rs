//! Patterns.

use super::expression::{member_node, position_node};
use super::{Binding, Translated, Translator, optional, runtime, unzip};
use crate::{label, refuse};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Expr, ExprLit, ExprUnary, Lit, Pat, RangeLimits, Result, UnOp};

impl Translator {
    /// Declares the variables of a pattern that always matches.
    pub(super) fn bind(&mut self, pattern: &Pat) -> Result<Translated> {
        self.pattern(pattern, false)
    }

    /// Declares the variables of a `match` arm's pattern, in which a name in capitals is a constant.
    pub(super) fn test(&mut self, pattern: &Pat) -> Result<Translated> {
        self.pattern(pattern, true)
    }

    fn parts<'p>(
        &mut self,
        parts: impl Iterator<Item = (TokenStream, &'p Pat)>,
        can_fail: bool,
    ) -> Result<(Vec<TokenStream>, TokenStream)> {
        let parts = parts.map(|(member, part)| {
            let Translated { rust, node } = self.pattern(part, can_fail)?;
            Ok(Translated { rust, node: quote!((#member, #node)) })
        });
        let (rusts, nodes) = unzip(parts.collect::<Result<_>>()?);
        Ok((rusts, quote!(Pattern::Parts(#nodes))))
    }

    fn pattern(&mut self, pattern: &Pat, can_fail: bool) -> Result<Translated> {
        let (positions, as_written) = ((0..).map(position_node), pattern.to_token_stream());
        let (rust, node) = match pattern {
            Pat::Wild(_) => (as_written, quote!(Pattern::Parts(&[]))),
            Pat::Paren(inner) => {
                let Translated { rust, node } = self.pattern(&inner.pat, can_fail)?;
                (quote!((#rust)), node)
            }
            Pat::Tuple(tuple) => {
                let (items, node) = self.parts(positions.zip(&tuple.elems), can_fail)?;
                (quote!((#(#items,)*)), node)
            }
            Pat::Slice(array) => {
                let (items, node) = self.parts(positions.zip(&array.elems), can_fail)?;
                (quote!([#(#items),*]), node)
            }
            Pat::Struct(syn::PatStruct { path, fields, .. }) => {
                let parts = fields.iter().map(|field| (member_node(&field.member), &*field.pat));
                let ((items, node), members) =
                    (self.parts(parts, can_fail)?, fields.iter().map(|field| &field.member));
                (quote!(#path { #(#members: #items,)* .. }), node)
            }
            Pat::Ident(binding) => return self.name(binding, can_fail),
            Pat::Path(path) => (as_written, self.equals(&Expr::Path(path.clone()))?),
            Pat::Lit(literal) => (as_written, self.equals(&Expr::Lit(literal.clone()))?),
            Pat::Range(syn::ExprRange { start, limits, end, .. }) => {
                let start = optional(start.as_ref().map(|start| self.bound(start)).transpose()?);
                let end = optional(end.as_ref().map(|end| self.bound(end)).transpose()?);
                let is_inclusive = matches!(limits, RangeLimits::Closed(_));
                (as_written, quote!(Pattern::Range(#start, #end, #is_inclusive)))
            }
            Pat::Or(choice) => {
                let outer = self.variables.len();
                let (cases, nodes) =
                    unzip(choice.cases.iter().map(|case| self.test(case)).collect::<Result<_>>()?);
                if let Some(variable) = self.variables.get(outer) {
                    return refuse(
                        &variable.name,
                        "in a kernel, the sides of a `|` cannot bind names",
                    );
                }
                (quote!((#(#cases)|*)), quote!(Pattern::Any(#nodes)))
            }
            Pat::Rest(_) => {
                return refuse(pattern, "in a kernel, write `_` for each item in place of `..`");
            }
            other => return refuse(other, "kernels do not have this kind of pattern"),
        };
        Ok(Translated { rust, node })
    }

    /// Only rustc knows whether a name is a constant. The native copy fails to compile if the
    /// guess from its case is wrong.
    fn name(&mut self, binding: &syn::PatIdent, can_fail: bool) -> Result<Translated> {
        let syn::PatIdent { by_ref, mutability, ident, subpat, .. } = binding;
        if let Some(token) = by_ref {
            return refuse(token, "in a kernel, a reference can only be a helper's argument");
        }
        let name = label(ident);
        if can_fail
            && subpat.is_none()
            && mutability.is_none()
            && name.starts_with(char::is_uppercase)
        {
            return Ok(Translated {
                rust: quote!(#ident),
                node: self.equals(&syn::parse_quote!(#ident))?,
            });
        }
        let number = self.declare(ident, Binding::Value);
        let kind = if mutability.is_some() { quote!(Mutable) } else { quote!(Name) };
        let own = quote!(Pattern::#kind(#number, #name));
        let Some((_, inner)) = subpat else {
            return Ok(Translated { rust: quote!(#mutability #ident @ _), node: own });
        };
        let Translated { rust, node } = self.pattern(inner, can_fail)?;
        Ok(Translated {
            rust: quote!(#mutability #ident @ #rust),
            node: quote!(Pattern::All(&[#own, #node])),
        })
    }

    fn equals(&mut self, expression: &Expr) -> Result<TokenStream> {
        self.bound(expression).map(|bound| quote!(Pattern::Equals(#bound)))
    }

    /// A literal or a constant.
    fn bound(&mut self, expression: &Expr) -> Result<TokenStream> {
        let integer = |literal: &Expr| match super::bare(literal) {
            Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse::<i128>(),
            Expr::Lit(ExprLit { lit: Lit::Byte(byte), .. }) => Ok(byte.value().into()),
            Expr::Lit(ExprLit { lit: Lit::Bool(truth), .. }) => Ok(truth.value.into()),
            other => {
                refuse(other, "a kernel matches integers and `bool`; compare floats with `if`")
            }
        };
        let value = match super::bare(expression) {
            Expr::Path(path) => {
                let value = runtime(path.span(), "scalar", &[&quote!(const { #path })]);
                let gap = self.gap(path.span(), "literal", &value);
                return Ok(quote!(Bound::Literal(#gap)));
            }
            Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => -integer(expr)?,
            literal => integer(literal)?,
        };
        Ok(quote!(Bound::Integer(#value)))
    }
}
