//! Expressions that give a value.

use super::control::Destination;
use super::{Translator, Twin, bare, checked, joined, runtime, site};
use crate::refuse;
use crate::signature::Role;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprUnary, Lit, Member, Result, UnOp};

/// Whether it is a literal under any number of `-` and `!`.
pub(super) fn is_literal(expression: &Expr) -> bool {
    match bare(expression) {
        Expr::Lit(literal) => {
            matches!(literal.lit, Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_))
        }
        Expr::Unary(ExprUnary { op: UnOp::Neg(_) | UnOp::Not(_), expr, .. }) => is_literal(expr),
        _ => false,
    }
}

pub(super) fn member_name(member: &Member) -> Result<String> {
    match member {
        Member::Unnamed(position) => Ok(format!("_{}", position.index)),
        Member::Named(name) if name == "re" || name == "im" => Ok(name.to_string()),
        Member::Named(name) => {
            refuse(name, "the only struct that kernels know is `Complex`; use a tuple")
        }
    }
}

impl Translator {
    pub(super) fn value(&mut self, expression: &Expr) -> Result<Twin> {
        let (expression, span) = (bare(expression), expression.span());
        Ok(match expression {
            _ if is_literal(expression) => {
                let slot = self.slot(span);
                let rust = runtime(span, "pin", &[&slot, expression]);
                let cuda = self.gap_from(span, "literal", &rust);
                Twin::new(rust, cuda)
            }
            Expr::Path(_) => match self.variable(expression).map(|variable| variable.role) {
                Some(Role::Output) => {
                    return refuse(expression, "this is a reference: write `*` in front of it");
                }
                Some(Role::Shared) => {
                    return refuse(
                        expression,
                        "this can be indexed, asked, or passed to a helper, but not copied",
                    );
                }
                Some(_) => self.receiver(expression)?,
                None => self.constant(expression),
            },
            // A cast decides its literal's type, which it could not through a slot.
            Expr::Cast(cast) if is_literal(&cast.expr) => self.constant(expression),
            Expr::Const(block) => self.constant(&block.block),
            Expr::Cast(cast) => {
                let (from, ty) = (self.value(&cast.expr)?, &cast.ty);
                let number = runtime(span, "scalar", &[&from.rust]);
                let (rust, to) = self.typed(ty.span(), &quote_spanned!(span=> (#number as #ty)));
                Twin::new(rust, format!("cast<{to}>({})", from.cuda))
            }
            Expr::Unary(unary) => self.unary(unary)?,
            Expr::Binary(binary) if !super::operator::assigns(&binary.op) => self.binary(binary)?,
            Expr::Field(field) => {
                let (Twin { rust, cuda, .. }, member) =
                    (self.receiver(&field.base)?, &field.member);
                Twin::new(
                    quote_spanned!(span=> (#rust).#member),
                    format!("{cuda}.{}", member_name(member)?),
                )
            }
            Expr::Index(index) => self.index(index)?,
            Expr::Tuple(tuple) => {
                let items = self.in_order(&tuple.elems, Self::value)?;
                let rusts = items.iter().map(|item| &item.rust);
                let (rust, ty) = self.typed(span, &quote_spanned!(span=> (#(#rusts,)*)));
                Twin::new(rust, format!("{ty}{{{}}}", joined(&items)))
            }
            Expr::Array(array) => {
                let items = self.in_order(&array.elems, Self::value)?;
                let rusts = items.iter().map(|item| &item.rust);
                let (rust, ty) = self.typed(span, &quote_spanned!(span=> [#(#rusts),*]));
                Twin::new(rust, format!("{ty}{{{{{}}}}}", joined(&items)))
            }
            Expr::Repeat(repeat) => {
                let (Twin { rust, cuda, .. }, len) = (self.value(&repeat.expr)?, &repeat.len);
                let (rust, ty) = self.typed(span, &quote_spanned!(span=> [#rust; #len]));
                Twin::new(rust, format!("repeated<{ty}>({cuda})"))
            }
            Expr::Struct(literal) => self.complex(literal)?,
            Expr::Call(call) => self.call(call)?,
            Expr::MethodCall(call) => self.method_call(call)?,
            Expr::Macro(call) => self.debug(&call.mac)?,
            Expr::If(_) | Expr::Match(_) | Expr::Block(_) | Expr::Loop(_) => {
                let (name, position) = (self.fresh("t"), self.lines.len());
                let rust = self.deliver(expression, &Destination::Variable(name.clone()))?;
                let (rust, ty) = self.typed(span, &rust);
                self.lines.insert(position, format!("{ty} {name}{{}};"));
                Twin::new(rust, name)
            }
            other => return refuse(other, why_not(other)),
        })
    }

    /// A value, or what a reference parameter refers to.
    pub(super) fn receiver(&mut self, expression: &Expr) -> Result<Twin> {
        let Some(variable) = self.variable(expression) else { return self.value(expression) };
        let (name, role) = (bare(expression), variable.role);
        let rust = if role == Role::Value {
            quote!(#name)
        } else {
            quote_spanned!(name.span()=> (*#name))
        };
        let (declared, cuda) = (variable.name.clone(), variable.cuda.clone());
        self.check_shadowing(name, &declared);
        Ok(Twin { rust, cuda, is_reference: role == Role::Shared })
    }

    /// Rust works the value out, and CUDA C gets it as a literal.
    pub(super) fn constant(&mut self, expression: &dyn ToTokens) -> Twin {
        let (span, slot) = (expression.span(), self.slot(expression.span()));
        let rust = runtime(span, "pin", &[&slot, &quote_spanned!(span=> const { #expression })]);
        let cuda = self.gap_from(span, "literal", &rust);
        Twin::new(rust, cuda)
    }

    fn index(&mut self, index: &syn::ExprIndex) -> Result<Twin> {
        let (span, site) = (index.span(), site(index.bracket_token.span.open()));
        let parts = self.in_order([&*index.expr, &*index.index], Self::receiver)?;
        let base = &parts[0].rust;
        self.weigh(3);
        Ok(Twin::new(
            checked(
                span,
                runtime(span, "Read::read", &[&quote!(&#base), &site.rust, &parts[1].rust]),
            ),
            format!("{}read({}, {})", self.may_fault(), site.cuda, joined(&parts)),
        ))
    }

    fn complex(&mut self, literal: &syn::ExprStruct) -> Result<Twin> {
        if let Some(rest) = &literal.rest {
            return refuse(rest, "in a kernel, name both `re` and `im`");
        }
        let members: Vec<_> = literal.fields.iter().map(|field| &field.member).collect();
        let names = members.iter().copied().map(member_name).collect::<Result<Vec<_>>>()?;
        let mut parts =
            self.in_order(literal.fields.iter().map(|field| &field.expr), Self::value)?;
        let (path, rusts) = (&literal.path, parts.iter().map(|part| &part.rust));
        let (rust, ty) = self.typed(literal.span(), &quote!(#path { #(#members: #rusts),* }));
        if names.first().is_some_and(|first| first == "im") {
            parts.reverse();
        }
        Ok(Twin::new(rust, format!("{ty}{{{}}}", joined(&parts))))
    }

    /// `dbg!` prints on the CPU, and only passes its value on elsewhere.
    pub(super) fn debug(&mut self, call: &syn::Macro) -> Result<Twin> {
        if call.path.segments.last().is_none_or(|name| name.ident != "dbg") {
            return refuse(&call.path, "the only macro that kernels know is `dbg!`");
        }
        let Ok(shown) = call.parse_body::<Expr>() else {
            return refuse(call, "in a kernel `dbg!` takes one expression, which can be a tuple");
        };
        let (twin, at) = (self.receiver(&shown)?, call.span().unwrap());
        let label = format!("[{}:{}:{}] {}", at.file(), at.line(), at.column(), call.tokens);
        Ok(Twin::new(runtime(call.span(), "debug", &[&label, &twin.rust]), twin.cuda))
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
