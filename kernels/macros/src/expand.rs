//! The items that stand beside the original function: a type of the same name, with the launch
//! functions, the native copy and the syntax tree.

use crate::hidden;
use crate::signature::{Parameter, Purpose, Role, Signature, name_and_arguments};
use crate::translate::{self, Function};
use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use std::collections::HashSet;
use syn::spanned::Spanned;
use syn::{Error, ItemFn, Result};

/// The kernels that are worth compiling a third time. Lighter ones wait for memory, and heavier ones have loops.
const AVX512_WEIGHTS: std::ops::Range<u32> = 20..300;

/// Keeps uses of the name from adding errors of their own.
pub(crate) fn after_error(function: &ItemFn, error: &Error) -> TokenStream {
    let (visibility, name, error) = (&function.vis, &function.sig.ident, error.to_compile_error());
    quote!(#[allow(non_camel_case_types, dead_code)] #visibility type #name = #error;)
}

pub(crate) fn items(function: &ItemFn, signature: &Signature) -> Result<TokenStream> {
    let translated = translate::function(function, signature)?;
    let Function { parameters, slots, constants, body, tree, gaps, helpers, .. } = &translated;
    let (visibility, name, generics) = (&function.vis, &function.sig.ident, &function.sig.generics);
    let (declared, applied, bounds) = generics.split_for_impl();
    let (turbofish, types) =
        (applied.as_turbofish(), generics.type_params().map(|parameter| &parameter.ident));
    let returns = signature.returns.as_ref().map_or(quote!(()), |ty| quote!(#ty));
    let returns = quote!(::anyaccel::__private::Checked<#returns>);
    let native = without_slots(body.clone(), &slots.iter().map(ToString::to_string).collect());
    // Recursion through other helpers is a cycle of these.
    let recursion_check = quote_spanned!(name.span()=> #visibility const __IS_NOT_RECURSIVE: () = { #(#helpers::__IS_NOT_RECURSIVE;)* };);

    let (summary, particular) = if signature.purpose == Purpose::Helper {
        let passed: Vec<_> = signature.parameters.iter().map(|parameter| &parameter.name).collect();
        let taken = signature.parameters.iter().map(as_written);
        let call = quote! {
            impl #name {
                #[doc(hidden)]
                #[inline(always)]
                #visibility fn __call #declared(
                    _: ::anyaccel::__private::Slot<__Instance #applied>, #(#passed: #taken),*
                ) -> #returns #bounds {
                    __Instance #turbofish::native(#(#passed),*)
                }

                #[doc(hidden)]
                #visibility fn __definition #declared() -> ::anyaccel::__private::Definition #bounds {
                    ::anyaccel::__private::Definition::of::<__Instance #applied>()
                }
            }
        };
        (format!("Lets kernels call `{name}`."), call)
    } else {
        let launchers = match signature.purpose {
            Purpose::Routine => quote! {
                impl #name {
                    #visibility fn program #declared() -> ::anyaccel::__private::Program #bounds {
                        ::anyaccel::__private::program::<__Instance #applied>()
                    }

                    #visibility fn of #declared() -> ::anyaccel::__private::Slot<__Instance #applied> #bounds {
                        ::anyaccel::__private::Slot::NEW
                    }
                }
            },
            _ => launchers(function, signature),
        };
        let native_loop = native_loop(function, signature, translated.weight);
        (format!("Launches the kernel `{name}`."), quote!(#launchers #native_loop))
    };

    Ok(quote! {
        #[doc = #summary]
        #[allow(non_camel_case_types, dead_code, missing_debug_implementations)]
        #visibility enum #name {}

        #[allow(warnings, unused, unused_qualifications, trivial_numeric_casts)]
        #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        const _: () = {
            #visibility struct __Instance #declared(::anyaccel::__private::Slot<(#(#types,)*)>) #bounds;

            impl #name {
                #[doc(hidden)]
                #recursion_check
            }
            const _: () = #name::__IS_NOT_RECURSIVE;

            impl #declared __Instance #applied #bounds {
                #[inline(always)]
                fn native(#(#parameters),*) -> #returns {
                    #(#constants)*
                    #native
                }
            }

            impl #declared ::anyaccel::__private::Describe for __Instance #applied #bounds {
                fn describe() -> ::anyaccel::__private::Description {
                    #(#constants)*
                    #(let #slots = ::anyaccel::__private::Slot::NEW;)*
                    let _ = |#(#parameters),*| -> #returns { #body };
                    ::anyaccel::__private::Description::new(__tree(), ::anyaccel::__private::vec![#(#gaps),*])
                }
            }

            fn __tree() -> &'static ::anyaccel::__private::syntax::Function {
                use ::anyaccel::__private::syntax::*;
                static TREE: Function = #tree;
                &TREE
            }

            #particular
        };
    })
}

/// The copy that runs needs no names for its slots, which would only crowd a debugger's list.
fn without_slots(tokens: TokenStream, slots: &HashSet<String>) -> TokenStream {
    let replace = |token: TokenTree| match &token {
        TokenTree::Ident(name) if slots.contains(&name.to_string()) => {
            quote_spanned!(name.span()=> ::anyaccel::__private::Slot::NEW)
        }
        TokenTree::Group(group) => {
            let mut copy = Group::new(group.delimiter(), without_slots(group.stream(), slots));
            copy.set_span(group.span());
            TokenTree::Group(copy).into()
        }
        _ => token.into(),
    };
    tokens.into_iter().map(replace).collect()
}

fn as_written(Parameter { role, ty, .. }: &Parameter) -> TokenStream {
    match role {
        Role::Output => quote!(&mut #ty),
        Role::Input | Role::Resource | Role::ResourceMut | Role::Block => quote!(&#ty),
        Role::Value | Role::Constant | Role::Index => quote!(#ty),
    }
}

/// `with` and `launch`.
fn launchers(function: &ItemFn, signature: &Signature) -> TokenStream {
    let (visibility, name, generics) = (&function.vis, &function.sig.ident, &function.sig.generics);
    let (declared, applied, bounds) = generics.split_for_impl();
    let (turbofish, launch) = (applied.as_turbofish(), hidden("launch"));
    let mut with_lifetime = generics.clone();
    with_lifetime.params.insert(0, syn::parse_quote!('launch));
    let (declared_with_lifetime, ..) = with_lifetime.split_for_impl();

    let (mut taken, mut borrowed, mut passed, mut steps) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for parameter @ Parameter { role, ty, name, .. } in &signature.parameters {
        let step = match role {
            Role::Output => quote_spanned!(ty.span()=> output::<#ty>(&mut #launch, #name)),
            Role::Input => quote_spanned!(ty.span()=> input::<#ty>(&mut #launch, #name)),
            Role::Resource | Role::ResourceMut => {
                quote_spanned!(ty.span()=> resource::<#ty>(&mut #launch, #name))
            }
            Role::Block => continue,
            Role::Value => quote_spanned!(ty.span()=> value::<#ty>(&mut #launch, #name)),
            Role::Constant => quote_spanned!(ty.span()=> constant::<#ty>(&mut #launch, #name)),
            Role::Index => quote_spanned!(ty.span()=> index::<#ty>(&mut #launch)),
        };
        steps.push(quote_spanned!(ty.span()=> ::anyaccel::__private::#step));
        if *role != Role::Index {
            let [elided, named] =
                [quote!(), quote!('launch)].map(|lifetime| given_type(parameter, &lifetime));
            taken.push(quote!(#name: #elided));
            borrowed.push(quote!(#name: #named));
            passed.push(name);
        }
    }
    let (returns, result, finish) = match &signature.returns {
        Some(ty) => (
            quote!(#ty),
            quote!(::anyaccel::__private::Tensor<#ty>),
            quote_spanned!(ty.span()=> collect),
        ),
        None => (quote!(()), quote!(()), quote!(run)),
    };
    quote! {
        impl #name {
            /// Gathers the arguments, to choose a shape, a device or a reduction before the launch.
            #visibility fn with #declared_with_lifetime(#(#borrowed),*) -> ::anyaccel::__private::Launch<'launch, #returns> #bounds {
                let mut #launch = ::anyaccel::__private::Pending::new(::anyaccel::__private::program::<__Instance #applied>());
                #(#steps;)*
                #launch.into_launch()
            }

            /// Runs the kernel once for each element of its tensors.
            #visibility fn launch #declared(#(#taken),*) -> ::anyaccel::__private::Result<#result> #bounds {
                Self::with #turbofish(#(#passed),*).#finish()
            }
        }
    }
}

/// What the launch functions take for a parameter.
fn given_type(Parameter { role, ty, .. }: &Parameter, lifetime: &TokenStream) -> TokenStream {
    if *role == Role::Input {
        let outlives = (!lifetime.is_empty()).then(|| quote!(+ #lifetime));
        return quote!(impl ::anyaccel::__private::TensorOrScalar<#ty> #outlives);
    }
    let tensor = |element: &dyn quote::ToTokens| quote!(::anyaccel::__private::TensorRef<#element>);
    // The element type is spelled out, since rustc cannot infer it through a trait.
    let (name, arguments) = name_and_arguments(ty);
    let whole = || match arguments.as_slice() {
        [element, _] if name != "Texture" => tensor(element),
        _ => quote!(#ty),
    };
    let (referent, mutable) = match role {
        Role::Output => (tensor(ty), quote!(mut)),
        Role::Resource => (whole(), quote!()),
        Role::ResourceMut => (whole(), quote!(mut)),
        _ => return quote!(#ty),
    };
    quote!(&#lifetime #mutable #referent)
}

/// The loop over a row. It is a function of slices, which tells the optimiser that they are
/// disjoint, and exists once more for processors with AVX2, and perhaps with AVX-512.
fn native_loop(function: &ItemFn, signature: &Signature, weight: u32) -> TokenStream {
    let (name, (declared, applied, bounds)) =
        (&function.sig.ident, function.sig.generics.split_for_impl());
    let [row, len, i, results] = ["row", "len", "i", "results"].map(hidden);
    let (mut taken, mut read, mut passed, mut resources) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for Parameter { role, ty, .. } in &signature.parameters {
        let position = taken.len();
        let own = hidden(&format!("p{position}"));
        let (of_type, reader, argument) = match role {
            Role::Output => (
                quote!(&mut [#ty]),
                quote!(::anyaccel::__private::outputs),
                quote!(#own.get_unchecked_mut(#i)),
            ),
            Role::Input => (
                quote!(&[#ty]),
                quote!(::anyaccel::__private::inputs),
                quote!(#own.get_unchecked(#i)),
            ),
            Role::Resource | Role::ResourceMut => (
                quote!(&#ty),
                quote!(&*<#ty as ::anyaccel::__private::Resource>::read),
                quote!(#own),
            ),
            Role::Block => {
                passed.push(quote_spanned!(ty.span()=> &<#ty>::NEW));
                continue;
            }
            Role::Value | Role::Constant => {
                (quote!(#ty), quote!(::anyaccel::__private::by_value), quote!(#own))
            }
            Role::Index => (
                quote!(#ty),
                quote!(::anyaccel::__private::by_value),
                quote_spanned!(ty.span()=> <#ty as ::anyaccel::__private::Index>::plus(#own, #i)),
            ),
        };
        taken.push(quote!(#own: #of_type));
        read.push(quote!(#reader(#row, #position)));
        passed.push(argument);
        resources.extend(matches!(role, Role::Resource | Role::ResourceMut).then_some(own));
    }
    let returns = signature.returns.as_ref().map_or(quote!(()), |ty| quote!(#ty));
    let dtype = signature.returns.as_ref().map_or(
        quote!(::anyaccel::__private::None),
        |ty| quote_spanned!(ty.span()=> ::anyaccel::__private::dtype::<#ty>()),
    );
    let each = quote! {
        for #i in 0..#len {
            unsafe { #results.get_unchecked_mut(#i).write(Self::native(#(#passed),*)?) };
        }
    };
    // In the first copy, the optimiser knows that the last axes' strides are one.
    let each = match resources.as_slice() {
        [] => each,
        _ => {
            quote!(if #(::anyaccel::__private::Resource::has_packed_rows(#resources))&&* { #each } else { #each })
        }
    };
    let looping = quote! {
        (#len: usize, #results: &mut [::anyaccel::__private::MaybeUninit<#returns>], #(#taken),*) -> ::anyaccel::__private::Checked<()> {
            #each
            ::anyaccel::__private::Ok(())
        }
    };
    let arguments = quote!(#row.len, ::anyaccel::__private::results(#row), #(#read),*);
    let (label, labels) =
        (name.to_string(), signature.given().map(|parameter| parameter.name.to_string()));
    let threads = signature
        .block()
        .map(|ty| quote!(const THREADS: ::anyaccel::__private::Threads = <#ty>::THREADS;));
    let is_heavy = AVX512_WEIGHTS.contains(&weight) && threads.is_none() && resources.is_empty();
    let (with_avx512, try_avx512) = is_heavy
        .then(|| {
            let definition = quote! {
                #[cfg(target_arch = "x86_64")]
                #[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl")]
                #[inline(never)]
                unsafe fn with_avx512 #looping
            };
            let call = quote! {
                #[cfg(target_arch = "x86_64")]
                if ::anyaccel::__private::has_avx512() {
                    return unsafe { Self::with_avx512(#arguments) };
                }
            };
            (definition, call)
        })
        .unzip();
    quote! {
        impl #declared __Instance #applied #bounds {
            #with_avx512

            #[inline(never)]
            unsafe fn baseline #looping

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,f16c")]
            #[inline(never)]
            unsafe fn with_avx2 #looping
        }

        unsafe impl #declared ::anyaccel::__private::Kernel for __Instance #applied #bounds {
            const NAME: &'static str = #label;
            const PARAMETERS: &'static [&'static str] = &[#(#labels),*];
            const RETURNS: ::anyaccel::__private::Returns = #dtype;
            const WEIGHT: u32 = #weight;
            #threads

            unsafe fn run(#row: &::anyaccel::__private::Row<'_>) -> ::anyaccel::__private::Checked<()> {
                #try_avx512
                #[cfg(target_arch = "x86_64")]
                if ::anyaccel::__private::has_avx2() {
                    return unsafe { Self::with_avx2(#arguments) };
                }
                unsafe { Self::baseline(#arguments) }
            }
        }
    }
}
