//! Calls of methods, associated functions and helpers.

use super::methods::{self, CONVERSIONS, Kind};
use super::{Translator, Twin, bare, checked, joined, runtime, site, temporary};
use crate::refuse;
use crate::signature::Role;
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
    pub(super) fn method_call(&mut self, call: &ExprMethodCall) -> Result<Twin> {
        let ExprMethodCall { receiver, method, turbofish, args, .. } = call;
        let operands = std::iter::once(&**receiver).chain(args);
        if CONVERSIONS.iter().any(|name| method == name) {
            let written = |names: &[Ident]| quote!(#(#names)*.#method #turbofish());
            return self.constructor(method, operands, "Scalar::convert_to", "cast<>", written);
        }
        self.method(method, operands)
    }

    fn method<'e>(
        &mut self,
        method: &Ident,
        operands: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Twin> {
        let (span, name) = (method.span(), method.to_string());
        let Some((function, kind)) = methods::find(&name) else {
            return refuse(
                method,
                format!(
                    "kernels do not have `{name}`; the documentation of `anyaccel::kernel` lists their methods"
                ),
            );
        };
        let (mut operands, site) = (self.in_order(operands, Self::receiver)?, site(span));
        self.weigh(if kind == Kind::Simple { 1 } else { SLOW_WEIGHT });
        if let (Kind::Asks | Kind::Accesses, Some(Twin { rust, .. })) = (kind, operands.first_mut())
        {
            *rust = quote!(&#rust);
        }
        let mark = match (kind, operands.last_mut()) {
            (Kind::Divides, Some(divisor)) => Some(self.divisor(span, divisor)),
            (Kind::Accesses, _) => Some(self.may_fault()),
            _ => None,
        };
        let mut arguments: Vec<&dyn ToTokens> =
            operands.iter().map(|operand| &operand.rust as _).collect();
        let Some(mark) = mark else {
            return Ok(Twin::new(
                runtime(span, &function, &arguments),
                format!("{name}({})", joined(&operands)),
            ));
        };
        arguments.push(&site.rust);
        let cuda = format!("{mark}{name}({}, {})", site.cuda, joined(&operands));
        Ok(Twin::new(
            checked(span, runtime(span, &function, &arguments)),
            if kind == Kind::Accesses { self.held(&cuda) } else { cuda },
        ))
    }

    pub(super) fn call(&mut self, call: &ExprCall) -> Result<Twin> {
        let (Expr::Path(path), None) = (bare(&call.func), self.variable(&call.func)) else {
            return refuse(&call.func, "a kernel calls `#[kernel(helper)]` functions, by name");
        };
        let Some(name) = path.path.segments.last().map(|segment| &segment.ident) else {
            return refuse(path, "this names nothing");
        };
        let Some(owner) = owner(path) else { return self.helper(path, name, call) };
        // Another type's function of the same name could mean anything.
        let slot = quote_spanned!(path.span()=> ::anyaccel::__private::Slot::<#owner>::NEW);
        self.gap_from(path.span(), "owns_functions", &slot);
        let (native, cuda) = match name.to_string().as_str() {
            "new" => ("complex", "from_parts<>"),
            "from_parts" => ("Analytic::from_parts", "from_parts<>"),
            "from_polar" => ("from_polar", "from_polar"),
            "cis" => ("cis", "cis"),
            "from_bits" => ("Bits::from_bits", "from_bits<>"),
            other if CONVERSIONS.contains(&other) => ("Scalar::convert_to", "cast<>"),
            _ => return self.method(name, &call.args),
        };
        self.constructor(name, &call.args, native, cuda, |names| quote!(#path(#(#names),*)))
    }

    /// A call whose result's type only the call as it was `written` can give. In `cuda`, `<>` stands
    /// for that type.
    fn constructor<'e>(
        &mut self,
        name: &Ident,
        operands: impl IntoIterator<Item = &'e Expr>,
        native: &str,
        cuda: &str,
        written: impl FnOnce(&[Ident]) -> TokenStream,
    ) -> Result<Twin> {
        let (span, operands) = (name.span(), self.in_order(operands, Self::receiver)?);
        let names: Vec<_> =
            (0..operands.len()).map(|position| temporary(&format!("x{position}"), span)).collect();
        let (written, values) = (written(&names), operands.iter().map(|operand| &operand.rust));
        let native = runtime(span, native, &names.iter().map(|name| name as _).collect::<Vec<_>>());
        let both = quote_spanned!(span=> match (#(#values,)*) { (#(#names,)*) => if false { #written } else { #native } });
        let (rust, ty) = self.typed(span, &both);
        Ok(Twin::new(
            rust,
            format!("{}({})", cuda.replace("<>", &format!("<{ty}>")), joined(&operands)),
        ))
    }

    fn helper(&mut self, path: &ExprPath, name: &Ident, call: &ExprCall) -> Result<Twin> {
        let (span, mut helper) = (name.span(), path.path.clone());
        let generics = helper
            .segments
            .last_mut()
            .map(|last| std::mem::replace(&mut last.arguments, PathArguments::None));
        if helper.is_ident(&self.own_name) {
            return refuse(name, "kernels cannot be recursive; use a loop");
        }
        let operands = self.in_order(&call.args, Self::argument)?;
        let (slot, values) = (self.slot(span), operands.iter().map(|operand| &operand.rust));
        let rust =
            checked(span, quote_spanned!(span=> #helper::__call #generics(#slot, #(#values),*)));
        let passed: String = operands.iter().map(|operand| format!(", {}", operand.cuda)).collect();
        let cuda = format!("{}(faults{passed})", self.gap_from(span, "name", &slot));
        self.function.helpers.push(helper);
        self.weigh(HELPER_WEIGHT);
        Ok(Twin::new(rust, self.held(&cuda)))
    }

    fn argument(&mut self, expression: &Expr) -> Result<Twin> {
        match (
            bare(expression),
            self.variable(expression).map(|variable| (variable.role, variable.cuda.clone())),
        ) {
            (name, Some((Role::Output | Role::Shared, cuda))) => {
                Ok(Twin { rust: quote!(#name), cuda, is_reference: true })
            }
            (Expr::Reference(reference), _) if reference.mutability.is_some() => {
                self.place(&reference.expr)
            }
            (Expr::Reference(reference), _) => self.argument(&reference.expr),
            _ => self.value(expression),
        }
    }
}
