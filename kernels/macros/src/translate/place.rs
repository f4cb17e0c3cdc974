//! What can be assigned to.

use super::expression::member_node;
use super::{
    Binding, Translated, Translator, Variable, bare, checked, line, runtime, temporary, unzip,
};
use crate::refuse;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprAssign, ExprUnary, Result, UnOp};

impl Translator {
    /// In the native copy, a mutable reference to the place.
    pub(super) fn place(&mut self, expression: &Expr) -> Result<Translated> {
        // The indices come first, since they may read the array that is about to be borrowed.
        let mut indices = Vec::new();
        let Translated { rust, node } = self.path_to(expression, &mut indices)?;
        Ok(Translated {
            rust: quote_spanned!(expression.span()=> ({ #(#indices)* &mut #rust })),
            node,
        })
    }

    /// A place that is passed to a helper.
    pub(super) fn borrow(&mut self, expression: &Expr) -> Result<Translated> {
        if self.binding(root_of(expression)) == Some(Binding::Shared) {
            return refuse(
                expression,
                "a helper cannot borrow shared memory; pass a value, and store what it returns",
            );
        }
        let Translated { rust, node } = self.place(expression)?;
        Ok(Translated { rust, node: quote!(Node::Borrow(&#node)) })
    }

    /// A whole variable that is about to be changed.
    fn changed(&mut self, name: &Expr, variable: &Variable) -> Result<Translated> {
        let is_outer =
            self.phase.as_ref().is_some_and(|phase| variable.number < phase.first_variable);
        match variable.binding {
            Binding::Value | Binding::ReferenceMut if is_outer => refuse(
                name,
                "this is the same for all threads, so a phase cannot change it; use `block.per_thread` or `block.shared`",
            ),
            Binding::Shared if self.is_uniform() => {
                refuse(name, "shared memory is written inside `block.each`")
            }
            Binding::Reference | Binding::Resource | Binding::ResourceMut => refuse(
                name,
                "a kernel assigns only to its own `&mut` elements; write others with `set` on an `&Output`, or take an `&Atomic`",
            ),
            _ => self.operand(name),
        }
    }

    fn path_to(&mut self, expression: &Expr, indices: &mut Vec<TokenStream>) -> Result<Translated> {
        let span = expression.span();
        match (bare(expression), self.variable(expression)) {
            (name, Some(variable)) => self.changed(name, &variable),
            (Expr::Unary(ExprUnary { op: UnOp::Deref(_), expr, .. }), _)
                if self.binding(expr) != Some(Binding::Value) =>
            {
                self.path_to(expr, indices)
            }
            (Expr::Field(syn::ExprField { base, member, .. }), _) => {
                let (Translated { rust, node }, field) =
                    (self.path_to(base, indices)?, member_node(member));
                Ok(Translated {
                    rust: quote_spanned!(span=> #rust.#member),
                    node: quote!(Node::Field(&#node, #field)),
                })
            }
            (Expr::Index(index), _) => {
                if let Some(own) = self.own_value(&index.expr, &index.index)? {
                    return Ok(own);
                }
                let Translated { rust: array, node: whole } = self.path_to(&index.expr, indices)?;
                let Translated { rust: given, node } = self.value(&index.index)?;
                let (held, line) = (
                    temporary(&format!("index{}", indices.len()), span),
                    line(index.bracket_token.span.open()),
                );
                indices.push(quote!(let #held = #given;));
                let item =
                    checked(span, runtime(span, "place", &[&quote!(&mut #array), &line, &held]));
                Ok(Translated {
                    rust: quote_spanned!(span=> (*#item)),
                    node: quote!(Node::Index(&#whole, &#node, #line)),
                })
            }
            (other, _) => {
                refuse(other, "a kernel can assign to variables, their fields and their items")
            }
        }
    }

    pub(super) fn assign(
        &mut self,
        ExprAssign { left, right, .. }: &ExprAssign,
    ) -> Result<Translated> {
        let (Translated { rust: given, node }, name) =
            (self.value(right)?, temporary("assigned", left.span()));
        let (Translated { rust: stores, node: target }, line) =
            (self.store(left, quote!(#name))?, line(left.span()));
        Ok(Translated {
            rust: quote_spanned!(left.span()=> { let #name = #given; #stores }),
            node: quote!(Node::Assign(&#target, &#node, #line)),
        })
    }

    /// The native copy's statements that store `value`, and the tree's `Target`.
    fn store(&mut self, target: &Expr, value: TokenStream) -> Result<Translated> {
        let span = target.span();
        let (rust, node) = match (bare(target), self.variable(target)) {
            (Expr::Infer(_), _) => (quote!(), quote!(Target::Parts(&[]))),
            (Expr::Tuple(tuple), _) => {
                let members = (0..tuple.elems.len()).map(syn::Index::from);
                let items = tuple
                    .elems
                    .iter()
                    .zip(members)
                    .map(|(item, member)| self.store(item, quote!(#value.#member)));
                let (stores, nodes) = unzip(items.collect::<Result<_>>()?);
                (quote!(#(#stores)*), quote!(Target::Parts(#nodes)))
            }
            (_, Some(Variable { binding: Binding::ReferenceMut, .. })) => {
                return refuse(target, "this is a reference: write `*` in front of it");
            }
            // A plain assignment, which can be a variable's first.
            (name, Some(variable)) => {
                let node = self.changed(name, &variable)?.node;
                (quote_spanned!(span=> #name = #value;), quote!(Target::Place(#node)))
            }
            _ => {
                let Translated { rust, node } = self.place(target)?;
                (quote_spanned!(span=> *#rust = #value;), quote!(Target::Place(#node)))
            }
        };
        Ok(Translated { rust, node })
    }
}

/// What an expression is a field or an item of.
pub(super) fn root_of(expression: &Expr) -> &Expr {
    match bare(expression) {
        Expr::Field(syn::ExprField { base, .. })
        | Expr::Index(syn::ExprIndex { expr: base, .. }) => root_of(base),
        other => other,
    }
}
