//! Expressions that give a value.

use super::control::split;
use super::{Binding, Translated, Translator, bare, checked, line, runtime, unzip};
use crate::{label, refuse};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprUnary, Lit, Member, Result, UnOp};

/// Whether it is a literal under any number of `-` and `!`.
fn is_literal(expression: &Expr) -> bool {
    match bare(expression) {
        Expr::Lit(literal) => {
            matches!(literal.lit, Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_))
        }
        Expr::Unary(ExprUnary { op: UnOp::Neg(_) | UnOp::Not(_), expr, .. }) => is_literal(expr),
        _ => false,
    }
}

/// A field in the tree.
pub(super) fn member_node(member: &Member) -> TokenStream {
    match member {
        Member::Unnamed(syn::Index { index, .. }) => position_node(*index as usize),
        Member::Named(name) => {
            let name = label(name);
            quote!(Member::Name(#name))
        }
    }
}

pub(super) fn position_node(position: usize) -> TokenStream {
    quote!(Member::Position(#position))
}

impl Translator {
    pub(super) fn value(&mut self, expression: &Expr) -> Result<Translated> {
        let (expression, span) = (bare(expression), expression.span());
        Ok(match expression {
            _ if is_literal(expression) => self.literal(expression),
            Expr::Path(_) => match self.binding(expression) {
                Some(Binding::ReferenceMut) => {
                    return refuse(expression, "this is a reference: write `*` in front of it");
                }
                Some(Binding::Resource | Binding::ResourceMut) => {
                    return refuse(
                        expression,
                        "this can be indexed, asked, or passed to a helper, but not copied",
                    );
                }
                Some(_) => self.operand(expression)?,
                None => self.constant(expression),
            },
            // A cast decides its literal's type, which it could not through a slot.
            Expr::Cast(cast) if is_literal(&cast.expr) => self.constant(expression),
            Expr::Const(block) => self.constant(&block.block),
            Expr::Cast(syn::ExprCast { expr, ty, .. }) => {
                let Translated { rust, node } = self.value(expr)?;
                let number = runtime(span, "scalar", &[&rust]);
                let (rust, to) = self.typed(ty.span(), &quote_spanned!(span=> (#number as #ty)));
                Translated {
                    rust,
                    node: quote!(Node::Construct(Constructor::Convert, #to, &[#node])),
                }
            }
            Expr::Unary(unary) => self.unary(unary)?,
            Expr::Binary(binary) if !super::operator::assigns(&binary.op) => self.binary(binary)?,
            Expr::Field(syn::ExprField { base, member, .. }) => {
                let (Translated { rust, node }, field) = (self.operand(base)?, member_node(member));
                Translated {
                    rust: quote_spanned!(span=> (#rust).#member),
                    node: quote!(Node::Field(&#node, #field)),
                }
            }
            Expr::Index(index) => self.index(index)?,
            Expr::Tuple(tuple) if tuple.elems.is_empty() => {
                Translated { rust: quote!(#tuple), node: quote!(Node::Block(&[], None)) }
            }
            Expr::Tuple(syn::ExprTuple { elems, .. })
            | Expr::Array(syn::ExprArray { elems, .. }) => {
                let (items, nodes) = unzip(self.each(elems, Self::value)?);
                let whole = match expression {
                    Expr::Tuple(_) => quote_spanned!(span=> (#(#items,)*)),
                    _ => quote_spanned!(span=> [#(#items),*]),
                };
                let (rust, ty) = self.typed(span, &whole);
                Translated {
                    rust,
                    node: quote!(Node::Construct(Constructor::Compose, #ty, #nodes)),
                }
            }
            Expr::Repeat(syn::ExprRepeat { expr, len, .. }) => {
                let Translated { rust, node } = self.value(expr)?;
                let (rust, ty) = self.typed(span, &quote_spanned!(span=> [#rust; #len]));
                Translated {
                    rust,
                    node: quote!(Node::Construct(Constructor::Repeat, #ty, &[#node])),
                }
            }
            Expr::Struct(literal) => self.struct_literal(literal)?,
            Expr::Call(call) => self.call(call)?,
            Expr::MethodCall(call) => self.method_call(call)?,
            Expr::Macro(call) => self.debug(&call.mac)?,
            Expr::If(_) | Expr::Match(_) | Expr::Block(_) | Expr::Loop(_) => {
                self.statement(expression)?
            }
            other => return refuse(other, why_not(other)),
        })
    }

    /// A value, or what a reference parameter refers to.
    pub(super) fn operand(&mut self, expression: &Expr) -> Result<Translated> {
        let Some(variable) = self.variable(expression) else { return self.value(expression) };
        let name = bare(expression);
        let rust = match variable.binding {
            Binding::Block => {
                return refuse(name, "the block can be passed to a helper, but not copied");
            }
            Binding::PerThread => {
                return refuse(
                    name,
                    "a thread has only its own value: write `[thread]` after this",
                );
            }
            Binding::Value | Binding::Shared => quote!(#name),
            _ => quote_spanned!(name.span()=> (*#name)),
        };
        let number = self.resolve(name, &variable);
        Ok(Translated { rust, node: quote!(Node::Variable(#number)) })
    }

    /// Rust works the value out, and the tree gets it as a literal.
    fn constant(&mut self, expression: &dyn ToTokens) -> Translated {
        self.literal(&quote_spanned!(expression.span()=> const { #expression }))
    }

    fn literal(&mut self, literal: &dyn ToTokens) -> Translated {
        let (span, slot) = (literal.span(), self.slot(literal.span()));
        let rust = runtime(span, "pin", &[&slot, literal]);
        let gap = self.gap(span, "literal", &rust);
        Translated { rust, node: quote!(Node::Literal(#gap)) }
    }

    fn index(&mut self, index: &syn::ExprIndex) -> Result<Translated> {
        if let Some(own) = self.own_value(&index.expr, &index.index)? {
            return Ok(own);
        }
        let (span, line) = (index.span(), line(index.bracket_token.span.open()));
        let Translated { rust: base, node: whole } = self.operand(&index.expr)?;
        let Translated { rust: position, node } = self.operand(&index.index)?;
        self.weigh(3);
        // It is a reference, so that indexing twice does not copy a row.
        let item = checked(span, runtime(span, "Read::read", &[&quote!(&#base), &line, &position]));
        Ok(Translated {
            rust: quote_spanned!(span=> (*#item)),
            node: quote!(Node::Index(&#whole, &#node, #line)),
        })
    }

    fn struct_literal(&mut self, literal: &syn::ExprStruct) -> Result<Translated> {
        let parts = self.each(literal.fields.iter().map(|field| &field.expr), Self::value)?;
        let (rest, base) = split(literal.rest.as_ref().map(|rest| self.value(rest)).transpose()?);
        let (path, dots, members) =
            (&literal.path, literal.dot2_token, literal.fields.iter().map(|field| &field.member));
        let fields = members.clone().map(member_node);
        let (rusts, nodes) =
            (parts.iter().map(|part| &part.rust), parts.iter().map(|part| &part.node));
        let (rust, ty) =
            self.typed(literal.span(), &quote!(#path { #(#members: #rusts,)* #dots #rest }));
        Ok(Translated { rust, node: quote!(Node::Struct(#ty, &[#((#fields, #nodes)),*], #base)) })
    }

    /// `dbg!` prints on the CPU, and only passes its value on elsewhere.
    pub(super) fn debug(&mut self, call: &syn::Macro) -> Result<Translated> {
        if call.path.segments.last().is_none_or(|name| name.ident != "dbg") {
            return refuse(&call.path, "the only macro that kernels know is `dbg!`");
        }
        let Ok(shown) = call.parse_body::<Expr>() else {
            return refuse(call, "in a kernel `dbg!` takes one expression, which can be a tuple");
        };
        let (Translated { rust, node }, at) = (self.operand(&shown)?, call.span().unwrap());
        let label = format!("[{}:{}:{}] {}", at.file(), at.line(), at.column(), call.tokens);
        Ok(Translated { rust: runtime(call.span(), "debug", &[&label, &rust]), node })
    }
}

fn why_not(expression: &Expr) -> &'static str {
    match expression {
        Expr::Closure(_) => "kernels have no closures; write a `#[kernel(helper)]` function",
        Expr::Reference(_) => "in a kernel, a reference can only be a helper's argument",
        Expr::Range(_) => "in a kernel, a range can only be what a `for` loop runs over",
        Expr::Let(_) => "kernels have no `if let` or `while let`; use `match`",
        Expr::Lit(_) => "kernels have no text; their literals are numbers and `bool`",
        Expr::Unsafe(_) | Expr::RawAddr(_) => {
            "kernels have no unsafe code; `anyaccel::raw` launches unchecked code"
        }
        Expr::Try(_) => "kernels have no `?`, since they have no `Option` or `Result`",
        Expr::Assign(_)
        | Expr::Binary(_)
        | Expr::Break(_)
        | Expr::Continue(_)
        | Expr::Return(_)
        | Expr::ForLoop(_)
        | Expr::While(_) => "in a kernel, this must be a statement of its own",
        _ => "kernels do not have this kind of expression",
    }
}
