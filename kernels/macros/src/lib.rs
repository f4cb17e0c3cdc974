//! The macros of `anyaccel`, which documents them.
//!
//! `#[kernel]` sees no types, so it leaves them to rustc. It writes a native copy of the function, and the function's
//! syntax tree as a constant. Where the tree needs a type, a literal's value or a helper, it has a *gap*. In the
//! copy, that expression is pinned to a *slot*: a zero-sized value whose type is inferred. A second function holds
//! the same copy without running it, and fills the gaps from its slots. `anyaccel-kernels` lowers the result to IR.

mod derive;
mod expand;
mod formula;
mod signature;
mod translate;

use proc_macro::TokenStream;
use proc_macro2::{Ident, Span};
use quote::quote;

/// Makes a function a kernel, or with `#[kernel(helper)]` one that kernels can call.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut function = syn::parse_macro_input!(item as syn::ItemFn);
    let generated = signature::Signature::take(options.into(), &mut function)
        .and_then(|signature| expand::items(&function, &signature))
        .unwrap_or_else(|error| expand::after_error(&function, &error));
    // Kernels have no iterators, and take closures only where they are written out.
    quote!(#[allow(dead_code, clippy::too_many_arguments, clippy::needless_range_loop, clippy::redundant_closure)] #function #generated).into()
}

/// Lets kernels take, hold and pass on a struct with named fields, each of which is a `Value`.
#[proc_macro_derive(Value)]
pub fn derive_value(item: TokenStream) -> TokenStream {
    derive::value(syn::parse_macro_input!(item))
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Computes an expression of tensors and numbers.
#[proc_macro]
pub fn formula(expression: TokenStream) -> TokenStream {
    formula::expand(&syn::parse_macro_input!(expression))
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// A variable that the user's code cannot see.
fn hidden(name: &str) -> Ident {
    Ident::new(&format!("__{name}"), Span::mixed_site())
}

/// A name as text, without any `r#`.
fn label(name: &Ident) -> String {
    syn::ext::IdentExt::unraw(name).to_string()
}

fn refuse<T>(tokens: impl quote::ToTokens, message: impl std::fmt::Display) -> syn::Result<T> {
    Err(syn::Error::new_spanned(tokens, message))
}
