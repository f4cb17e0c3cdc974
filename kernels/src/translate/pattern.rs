//! Patterns, as conditions and bindings in CUDA C.

use super::Translator;
use super::expression::member_name;
use crate::refuse;
use crate::signature::Role;
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::{Expr, ExprLit, ExprUnary, Lit, Pat, RangeLimits, Result, UnOp};

#[derive(Default)]
pub(super) struct Matcher {
    /// Whether a name in capitals is a constant. Where the pattern cannot fail, it is a variable.
    can_fail: bool,
    conditions: Vec<String>,
    bindings: Vec<(Ident, String)>,
}

impl Matcher {
    pub(super) fn condition(&self) -> String {
        if self.conditions.is_empty() { "true".into() } else { self.conditions.join(" && ") }
    }
}

impl Translator {
    /// Declares the variables of a pattern that always matches `subject`, of CUDA C type `ty`.
    pub(super) fn bind(&mut self, pattern: &Pat, ty: &str, subject: &str) -> Result<TokenStream> {
        let is_name = matches!(pattern, Pat::Ident(binding) if binding.subpat.is_none());
        let (subject, ty) =
            if is_name { (subject.into(), ty) } else { (self.held(subject), "auto") };
        let mut matcher = Matcher::default();
        let rust = self.pattern(pattern, &subject, &mut matcher)?;
        self.declare_bindings(matcher, ty);
        Ok(rust)
    }

    /// Reads a `match` arm's pattern. `subject` is a variable.
    pub(super) fn test(&mut self, pattern: &Pat, subject: &str) -> Result<(TokenStream, Matcher)> {
        let mut matcher = Matcher { can_fail: true, ..Matcher::default() };
        Ok((self.pattern(pattern, subject, &mut matcher)?, matcher))
    }

    pub(super) fn declare_bindings(&mut self, matcher: Matcher, ty: &str) {
        for (name, subject) in matcher.bindings {
            let variable = self.declare(&name, Role::Value);
            self.line(format!("{ty} {variable} = {subject};"));
        }
    }

    fn pattern(
        &mut self,
        pattern: &Pat,
        subject: &str,
        matcher: &mut Matcher,
    ) -> Result<TokenStream> {
        let mut parts = |this: &mut Self, parts: &mut dyn Iterator<Item = (&Pat, String)>| {
            parts
                .map(|(part, member)| this.pattern(part, &format!("{subject}.{member}"), matcher))
                .collect::<Result<Vec<_>>>()
        };
        match pattern {
            Pat::Wild(_) => {}
            Pat::Paren(inner) => {
                return self.pattern(&inner.pat, subject, matcher).map(|inner| quote!((#inner)));
            }
            Pat::Tuple(tuple) => {
                let items =
                    parts(self, &mut tuple.elems.iter().zip((0..).map(|i| format!("_{i}"))))?;
                return Ok(quote!((#(#items,)*)));
            }
            Pat::Slice(array) => {
                let items =
                    parts(self, &mut array.elems.iter().zip((0..).map(|i| format!("items[{i}]"))))?;
                return Ok(quote!([#(#items),*]));
            }
            Pat::Struct(complex) => {
                let (path, members): (_, Vec<_>) =
                    (&complex.path, complex.fields.iter().map(|field| &field.member).collect());
                let names = members.iter().copied().map(member_name).collect::<Result<Vec<_>>>()?;
                let fields =
                    parts(self, &mut complex.fields.iter().map(|field| &*field.pat).zip(names))?;
                return Ok(quote!(#path { #(#members: #fields,)* .. }));
            }
            Pat::Ident(binding) => return self.name(binding, subject, matcher),
            Pat::Path(path) => matcher.conditions.push(self.equals_constant(subject, path)),
            Pat::Lit(literal) => matcher.conditions.push(format!(
                "{subject} == {}",
                self.bound(&Expr::Lit(literal.clone()), subject)?
            )),
            Pat::Range(range) => {
                let upper = if let RangeLimits::Closed(_) = range.limits { "<=" } else { "<" };
                for (end, comparison) in [(&range.start, ">="), (&range.end, upper)] {
                    if let Some(end) = end {
                        matcher
                            .conditions
                            .push(format!("{subject} {comparison} {}", self.bound(end, subject)?));
                    }
                }
            }
            Pat::Or(choice) => {
                let (mut rusts, mut conditions) = (Vec::new(), Vec::new());
                for case in &choice.cases {
                    let (rust, own) = self.test(case, subject)?;
                    if let Some((name, _)) = own.bindings.first() {
                        return refuse(name, "in a kernel, the sides of a `|` cannot bind names");
                    }
                    rusts.push(rust);
                    conditions.push(own.condition());
                }
                matcher.conditions.push(format!("({})", conditions.join(" || ")));
                return Ok(quote!((#(#rusts)|*)));
            }
            Pat::Rest(_) => {
                return refuse(pattern, "in a kernel, write `_` for each item in place of `..`");
            }
            other => return refuse(other, "kernels do not have this kind of pattern"),
        }
        Ok(pattern.to_token_stream())
    }

    /// Only rustc knows whether a name is a constant. The native copy fails to compile if the
    /// guess from its case is wrong.
    fn name(
        &mut self,
        binding: &syn::PatIdent,
        subject: &str,
        matcher: &mut Matcher,
    ) -> Result<TokenStream> {
        let syn::PatIdent { by_ref, mutability, ident, subpat, .. } = binding;
        if let Some(token) = by_ref {
            return refuse(token, "in a kernel, a reference can only be a helper's argument");
        }
        if matcher.can_fail
            && subpat.is_none()
            && mutability.is_none()
            && ident.to_string().starts_with(char::is_uppercase)
        {
            matcher.conditions.push(self.equals_constant(subject, ident));
            return Ok(quote!(#ident));
        }
        matcher.bindings.push((ident.clone(), subject.into()));
        let inner = subpat
            .as_ref()
            .map_or(Ok(quote!(_)), |(_, inner)| self.pattern(inner, subject, matcher))?;
        Ok(quote!(#mutability #ident @ #inner))
    }

    fn equals_constant(&mut self, subject: &str, path: &dyn ToTokens) -> String {
        format!("{subject} == {}", self.scalar_constant(path))
    }

    fn scalar_constant(&mut self, path: &dyn ToTokens) -> String {
        let span = syn::spanned::Spanned::span(path);
        self.gap_from(span, "literal", &super::runtime(span, "scalar", &[&quote!(const { #path })]))
    }

    /// A literal or a constant, as a value of the subject's type.
    fn bound(&mut self, expression: &Expr, subject: &str) -> Result<String> {
        let integer = |literal: &Expr| match super::bare(literal) {
            Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse::<i128>(),
            Expr::Lit(ExprLit { lit: Lit::Byte(byte), .. }) => Ok(byte.value().into()),
            Expr::Lit(ExprLit { lit: Lit::Bool(truth), .. }) => Ok(truth.value.into()),
            other => {
                refuse(other, "a kernel matches integers and `bool`; compare floats with `if`")
            }
        };
        let value = match super::bare(expression) {
            Expr::Path(path) => return Ok(self.scalar_constant(path)),
            Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => -integer(expr)?,
            literal => integer(literal)?,
        };
        Ok(format!(
            "like({subject}, {}{}ull)",
            if value < 0 { "0 - " } else { "" },
            value.unsigned_abs()
        ))
    }
}
