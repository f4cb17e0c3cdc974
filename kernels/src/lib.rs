//! The `#[kernel]` macro of `anyaccel`, which documents it.
//!
//! A macro sees no types, so it leaves them to rustc. It writes a native copy of the function, in
//! which each expression whose type CUDA C must name is pinned to a *slot*, a zero-sized value whose
//! type is inferred. A second function holds the same copy without running it, and fills the gaps
//! in a CUDA C template with its slots' types.

mod expand;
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
    quote!(#[allow(dead_code, clippy::too_many_arguments)] #function #generated).into()
}

/// A variable that the user's code cannot see.
fn hidden(name: &str) -> Ident {
    Ident::new(&format!("__{name}"), Span::mixed_site())
}

fn refuse<T>(tokens: impl quote::ToTokens, message: impl std::fmt::Display) -> syn::Result<T> {
    Err(syn::Error::new_spanned(tokens, message))
}
