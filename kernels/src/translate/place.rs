//! What can be assigned to.

use super::expression::member_name;
use super::{Translator, Twin, bare, checked, runtime, site, temporary};
use crate::refuse;
use crate::signature::Role;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprAssign, ExprUnary, Result, UnOp};

impl Translator {
    /// A mutable reference in Rust, and in CUDA C an lvalue that later lines cannot move.
    pub(super) fn place(&mut self, expression: &Expr) -> Result<Twin> {
        // The indices come first, since they may read the array that is about to be borrowed.
        let mut indices = TokenStream::new();
        let Twin { rust, cuda, .. } = self.path_to(expression, &mut indices)?;
        Ok(Twin {
            rust: quote_spanned!(expression.span()=> ({ #indices &mut #rust })),
            cuda,
            is_reference: true,
        })
    }

    fn path_to(&mut self, expression: &Expr, indices: &mut TokenStream) -> Result<Twin> {
        let span = expression.span();
        match (bare(expression), self.variable(expression).map(|variable| variable.role)) {
            (_, Some(Role::Value | Role::Output)) => self.receiver(expression),
            (_, Some(_)) => refuse(
                expression,
                "a kernel writes only its own `&mut` elements; to write others, take an `&Atomic`",
            ),
            (Expr::Unary(ExprUnary { op: UnOp::Deref(_), expr, .. }), _) => {
                self.path_to(expr, indices)
            }
            (Expr::Field(field), _) => {
                let (Twin { rust, cuda, .. }, member) =
                    (self.path_to(&field.base, indices)?, &field.member);
                Ok(Twin::new(
                    quote_spanned!(span=> #rust.#member),
                    format!("{cuda}.{}", member_name(member)?),
                ))
            }
            (Expr::Index(index), _) => {
                let (Twin { rust: array, cuda, .. }, site) =
                    (self.path_to(&index.expr, indices)?, site(index.bracket_token.span.open()));
                let (position, name) = (self.value(&index.index)?, self.fresh("t"));
                let (held, given, mark) = (temporary(&name, span), position.rust, self.may_fault());
                indices.extend(quote!(let #held = #given;));
                self.line(format!(
                    "auto& {name} = {mark}place({}, {cuda}, {});",
                    site.cuda, position.cuda
                ));
                let item = checked(
                    span,
                    runtime(span, "place", &[&quote!(&mut #array), &site.rust, &held]),
                );
                Ok(Twin::new(quote_spanned!(span=> (*#item)), name))
            }
            (other, _) => {
                refuse(other, "a kernel can assign to variables, their fields and their items")
            }
        }
    }

    pub(super) fn value_then_place(&mut self, value: &Expr, place: &Expr) -> Result<(Twin, Twin)> {
        let (mut value, position) = (self.value(value)?, self.lines.len());
        let place = self.place(place)?;
        if self.lines.len() > position {
            value.cuda = self.held(&value.cuda);
            self.lines[position..].rotate_right(1);
        }
        Ok((value, place))
    }

    pub(super) fn assign(
        &mut self,
        ExprAssign { left, right, .. }: &ExprAssign,
    ) -> Result<TokenStream> {
        let mut value = self.value(right)?;
        if matches!(bare(left), Expr::Tuple(_) | Expr::Index(_) | Expr::Field(_)) {
            value.cuda = self.held(&value.cuda);
        }
        let (given, name) = (&value.rust, temporary("assigned", left.span()));
        let stores = self.store(left, &Twin::new(quote!(#name), value.cuda))?;
        Ok(quote_spanned!(left.span()=> { let #name = #given; #stores }))
    }

    fn store(&mut self, target: &Expr, Twin { rust, cuda, .. }: &Twin) -> Result<TokenStream> {
        let span = target.span();
        match (bare(target), self.variable(target).map(|variable| variable.role)) {
            (Expr::Infer(_), _) => {
                self.line(format!("(void){cuda};"));
                Ok(TokenStream::new())
            }
            (Expr::Tuple(tuple), _) => {
                let items = tuple.elems.iter().enumerate().map(|(position, item)| {
                    let member = syn::Index::from(position);
                    self.store(
                        item,
                        &Twin::new(quote!(#rust.#member), format!("{cuda}._{position}")),
                    )
                });
                items.collect()
            }
            (_, Some(Role::Output)) => {
                refuse(target, "this is a reference: write `*` in front of it")
            }
            // A plain assignment, which can be a variable's first.
            (name, Some(Role::Value)) => {
                let variable = self.receiver(name)?;
                self.line(format!("{} = {cuda};", variable.cuda));
                Ok(quote_spanned!(span=> #name = #rust;))
            }
            _ => {
                let Twin { rust: reference, cuda: place, .. } = self.place(target)?;
                self.line(format!("{place} = {cuda};"));
                Ok(quote_spanned!(span=> *#reference = #rust;))
            }
        }
    }
}
