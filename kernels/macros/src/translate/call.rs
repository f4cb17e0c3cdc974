//! Calls of methods, associated functions and helpers.

use super::methods::{self, CONVERSIONS, Kind};
use super::{Binding, Translated, Translator, bare, checked, line, runtime, temporary, unzip};
use crate::refuse;
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, ExprPath, PathArguments, Result};

const PRIMITIVES: &[&str] = &[
    "f32", "f64", "f16", "bf16", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64",
    "usize",
];
const SLOW_WEIGHT: u32 = 20;
const HELPER_WEIGHT: u32 = 60;

/// The type that a function belongs to, judging by its name.
fn owner(ExprPath { qself, path, .. }: &ExprPath) -> Option<TokenStream> {
    if let Some(qualified) = qself {
        return Some(qualified.ty.to_token_stream());
    }
    let (colons, segments) = (&path.leading_colon, path.segments.iter().rev().skip(1).rev());
    let name = segments.clone().next_back()?.ident.to_string();
    let inferred = (name == "Complex"
        && segments.clone().all(|segment| segment.arguments.is_none()))
    .then(|| quote!(<f32>));
    (name.starts_with(char::is_uppercase) || PRIMITIVES.contains(&name.as_str()))
        .then(|| quote!(#colons #(#segments)::* #inferred))
}

impl Translator {
    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> Result<Translated> {
        let ExprMethodCall { receiver, method, turbofish, args, .. } = call;
        if self.binding(receiver) == Some(Binding::Block) {
            return self.block_method(call);
        }
        let operands = std::iter::once(&**receiver).chain(args);
        if CONVERSIONS.iter().any(|name| method == name) {
            let written = |names: &[Ident]| quote!(#(#names)*.#method #turbofish());
            return self.constructor(
                method,
                operands,
                "Scalar::convert_to",
                quote!(Convert),
                written,
            );
        }
        self.method(method, operands)
    }

    fn method<'e>(
        &mut self,
        method: &Ident,
        operands: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Translated> {
        let (span, name) = (method.span(), method.to_string());
        let Some((function, kind)) = methods::find(&name) else {
            let message = format!(
                "kernels do not have `{name}`; the documentation of `anyaccel::kernel` lists their methods"
            );
            return refuse(method, message);
        };
        if kind == Kind::Accesses && self.is_uniform() {
            return refuse(method, "in a block kernel, this must be inside `block.each`");
        }
        let ((mut rusts, nodes), line) = (unzip(self.each(operands, Self::operand)?), line(span));
        self.weigh(if kind == Kind::Simple { 1 } else { SLOW_WEIGHT });
        if let (Kind::Asks | Kind::Accesses, Some(receiver)) = (kind, rusts.first_mut()) {
            *receiver = quote!(&#receiver);
        }
        let can_fault = matches!(kind, Kind::Divides | Kind::Accesses);
        rusts.extend(can_fault.then(|| quote!(#line)));
        let call =
            runtime(span, &function, &rusts.iter().map(|rust| rust as _).collect::<Vec<_>>());
        let rust = if can_fault { checked(span, call) } else { call };
        Ok(Translated { rust, node: quote!(Node::Method(#name, #nodes, #line)) })
    }

    pub(super) fn call(&mut self, call: &ExprCall) -> Result<Translated> {
        let (Expr::Path(path), None) = (bare(&call.func), self.variable(&call.func)) else {
            return refuse(&call.func, "a kernel calls `#[kernel(helper)]` functions, by name");
        };
        let Some(name) = path.path.segments.last().map(|segment| &segment.ident) else {
            return refuse(path, "this names nothing");
        };
        let Some(owner) = owner(path) else { return self.helper(path, name, call) };
        // Another type's function of the same name could mean anything.
        let slot = quote_spanned!(path.span()=> ::anyaccel::__private::Slot::<#owner>::NEW);
        self.gap(path.span(), "scalar_type", &slot);
        let (native, constructor) = match name.to_string().as_str() {
            "new" => ("complex", quote!(FromParts)),
            "from_parts" => ("Analytic::from_parts", quote!(FromParts)),
            "from_polar" => ("from_polar", quote!(FromPolar)),
            "cis" => ("cis", quote!(Cis)),
            "from_bits" => ("Bits::from_bits", quote!(FromBits)),
            other if CONVERSIONS.contains(&other) => ("Scalar::convert_to", quote!(Convert)),
            _ => return self.method(name, &call.args),
        };
        self.constructor(name, &call.args, native, constructor, |names| quote!(#path(#(#names),*)))
    }

    /// A call whose result's type only the call as it was `written` can give.
    fn constructor<'e>(
        &mut self,
        name: &Ident,
        operands: impl IntoIterator<Item = &'e Expr>,
        native: &str,
        constructor: TokenStream,
        written: impl FnOnce(&[Ident]) -> TokenStream,
    ) -> Result<Translated> {
        let (span, (values, nodes)) = (name.span(), unzip(self.each(operands, Self::operand)?));
        let names: Vec<_> =
            (0..values.len()).map(|position| temporary(&format!("x{position}"), span)).collect();
        let written = written(&names);
        let native = runtime(span, native, &names.iter().map(|name| name as _).collect::<Vec<_>>());
        let both = quote_spanned!(span=> match (#(#values,)*) { (#(#names,)*) => if false { #written } else { #native } });
        let (rust, ty) = self.typed(span, &both);
        Ok(Translated {
            rust,
            node: quote!(Node::Construct(Constructor::#constructor, #ty, #nodes)),
        })
    }

    fn helper(&mut self, path: &ExprPath, name: &Ident, call: &ExprCall) -> Result<Translated> {
        let (span, mut helper) = (name.span(), path.path.clone());
        let generics = helper
            .segments
            .last_mut()
            .map(|last| std::mem::replace(&mut last.arguments, PathArguments::None));
        if helper.is_ident(&self.own_name) {
            return refuse(name, "kernels cannot be recursive; use a loop");
        }
        let given =
            |binding| call.args.iter().find(|own| self.binding(borrowed(own)) == Some(binding));
        match (given(Binding::Block), given(Binding::ResourceMut)) {
            (Some(block), _) if !self.is_uniform() => {
                return refuse(block, "a phase cannot use the block");
            }
            (None, Some(tensor)) if self.is_uniform() => {
                return refuse(
                    tensor,
                    "outside `block.each`, only a helper that takes the block can take this",
                );
            }
            _ => {}
        }
        let operands = self.each(&call.args, Self::argument)?;
        let (slot, values) = (self.slot(span), operands.iter().map(|operand| &operand.rust));
        let rust =
            checked(span, quote_spanned!(span=> #helper::__call #generics(#slot, #(#values),*)));
        let nodes = operands.iter().map(|operand| &operand.node).filter(|node| !node.is_empty());
        let gap = self.gap(span, "helper", &slot);
        self.function.helpers.push(helper);
        self.weigh(HELPER_WEIGHT);
        Ok(Translated { rust, node: quote!(Node::Call(#gap, &[#(#nodes),*])) })
    }

    /// The block has no node.
    fn argument(&mut self, expression: &Expr) -> Result<Translated> {
        let name = bare(expression);
        match (name, self.binding(expression)) {
            (_, Some(Binding::Block)) => Ok(Translated { rust: quote!(#name), node: quote!() }),
            (_, Some(Binding::ReferenceMut)) => {
                Ok(Translated { rust: quote!(#name), ..self.borrow(name)? })
            }
            (_, Some(Binding::Resource | Binding::ResourceMut)) => {
                Ok(Translated { rust: quote!(#name), ..self.operand(name)? })
            }
            (Expr::Reference(reference), _) if reference.mutability.is_some() => {
                self.borrow(&reference.expr)
            }
            (Expr::Reference(reference), _) => self.argument(&reference.expr),
            _ => self.value(expression),
        }
    }
}

/// Looks through any `&` and `&mut`.
pub(super) fn borrowed(expression: &Expr) -> &Expr {
    if let Expr::Reference(reference) = bare(expression) {
        borrowed(&reference.expr)
    } else {
        bare(expression)
    }
}
