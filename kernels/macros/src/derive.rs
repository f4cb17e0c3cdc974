//! `#[derive(Value)]`.

use crate::{label, refuse};
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DataStruct, DeriveInput, Fields, Result, parse_quote};

pub(crate) fn value(
    DeriveInput { ident, mut generics, data, .. }: DeriveInput,
) -> Result<TokenStream> {
    let Data::Struct(DataStruct { fields: Fields::Named(fields), .. }) = data else {
        return refuse(ident, "a kernel's own types are structs with named fields");
    };
    let types: Vec<_> = fields.named.iter().map(|field| &field.ty).collect();
    let members: Vec<_> = fields.named.iter().flat_map(|field| &field.ident).collect();
    let (name, labels) = (label(&ident), members.iter().copied().map(label));
    let predicates = &mut generics.make_where_clause().predicates;
    predicates.push(parse_quote!(Self: ::core::marker::Copy + 'static));
    predicates.extend(
        types
            .iter()
            .map(|ty| -> syn::WherePredicate { parse_quote!(#ty: ::anyaccel::__private::Value) }),
    );
    let (declared, applied, bounds) = generics.split_for_impl();
    Ok(quote! {
        // The macro is given every field, in the struct's order.
        #[automatically_derived]
        unsafe impl #declared ::anyaccel::__private::Value for #ident #applied #bounds {
            ::anyaccel::__private::struct_value!(#name { #(#labels #members: #types),* });
        }
    })
}
