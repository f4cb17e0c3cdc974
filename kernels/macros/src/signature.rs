//! What a function's parameters mean.

use crate::refuse;
use proc_macro2::{Ident, TokenStream};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{FnArg, GenericParam, ItemFn, Pat, PatType, Result, ReturnType, Type};

/// With this many, a launch's arguments fit the 4 KiB that a GPU takes.
const MAX_PARAMETERS: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// `&mut T`
    Output,
    /// `&T`
    Input,
    /// `&Input<T, N>` or `&Texture<N>`
    Resource,
    /// `&Atomic<T, N>` or `&Output<T, N>`
    ResourceMut,
    /// `&Block<THREADS>`
    Block,
    Value,
    Constant,
    Index,
}

pub(crate) struct Parameter {
    pub role: Role,
    pub pattern: Pat,
    /// Without the reference, if it is one.
    pub ty: Type,
    /// The launch function's name for it.
    pub name: Ident,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Kernel,
    Helper,
    /// One of the library's kernels that backends launch, which has no launch functions since they take tensors.
    Routine,
}

pub(crate) struct Signature {
    pub purpose: Purpose,
    pub parameters: Vec<Parameter>,
    pub returns: Option<Type>,
}

impl Signature {
    /// Reads the signature, and removes the attributes that only this macro knows.
    pub(crate) fn take(options: TokenStream, function: &mut ItemFn) -> Result<Self> {
        let purpose = match options.to_string().as_str() {
            "helper" => Purpose::Helper,
            "routine" => Purpose::Routine,
            _ => Purpose::Kernel,
        };
        let is_helper = purpose == Purpose::Helper;
        let inputs = function.sig.inputs.iter_mut().enumerate();
        let parameters: Vec<_> =
            inputs.map(|(position, input)| parameter(position, input, is_helper)).collect();
        if purpose == Purpose::Kernel && !options.is_empty() {
            return refuse(options, "write `#[kernel]` or `#[kernel(helper)]`");
        }
        let parameters = parameters.into_iter().collect::<Result<Vec<_>>>()?;
        check_plain_function(function)?;
        if let Some(extra) = function.sig.inputs.iter().nth(MAX_PARAMETERS).filter(|_| !is_helper) {
            return refuse(extra, format!("a kernel has at most {MAX_PARAMETERS} parameters"));
        }
        for (role, name) in [(Role::Index, "`#[index]`"), (Role::Block, "`Block`")] {
            if let Some(second) =
                parameters.iter().filter(|parameter| parameter.role == role).nth(1)
            {
                return refuse(&second.pattern, format!("a kernel has at most one {name}"));
            }
        }
        let returns = match &function.sig.output {
            ReturnType::Type(_, ty) if !matches!(&**ty, Type::Tuple(unit) if unit.elems.is_empty()) => {
                Some((**ty).clone())
            }
            _ => None,
        };
        Ok(Self { purpose, parameters, returns })
    }

    /// The parameters that a launch or a call gives something for.
    pub(crate) fn given(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.role != Role::Block)
    }

    /// The type of its `Block`, if it has one.
    pub(crate) fn block(&self) -> Option<&Type> {
        self.parameters
            .iter()
            .find(|parameter| parameter.role == Role::Block)
            .map(|parameter| &parameter.ty)
    }
}

fn parameter(position: usize, input: &mut FnArg, is_helper: bool) -> Result<Parameter> {
    let FnArg::Typed(PatType { attrs, pat, ty, .. }) = input else {
        return refuse(input, "a kernel is a free function, and takes no `self`");
    };
    let is_ours = |attribute: &mut syn::Attribute| {
        ["index", "constant"].iter().any(|name| attribute.path().is_ident(name))
    };
    let marks: Vec<_> = attrs.extract_if(.., is_ours).collect();
    let (role, ty) = match (ungrouped(ty), marks.as_slice()) {
        (_, [_, second, ..]) => {
            return refuse(second, "a parameter has at most one of `#[index]` and `#[constant]`");
        }
        (_, [mark]) if is_helper => {
            return refuse(mark, "only a kernel's own parameters are marked; pass the value on");
        }
        (Type::Reference(_), [mark]) => {
            return refuse(mark, "this marks a parameter that is taken by value");
        }
        (ty, [mark]) => {
            (if mark.path().is_ident("index") { Role::Index } else { Role::Constant }, ty)
        }
        (Type::Reference(reference), []) => (role_of(reference, is_helper)?, &*reference.elem),
        (ty, []) => (Role::Value, ty),
    };
    let name = match &**pat {
        Pat::Ident(binding) => binding.ident.clone(),
        Pat::Wild(_) => Ident::new(&format!("argument{position}"), pat.span()),
        _ if matches!(role, Role::Value | Role::Constant | Role::Index) => {
            Ident::new(&format!("argument{position}"), pat.span())
        }
        other => return refuse(other, "in a kernel, a reference is bound to a plain name"),
    };
    Ok(Parameter { role, pattern: (**pat).clone(), ty: ty.clone(), name })
}

/// The name and the generic arguments of a type's last segment, by which the macro knows `Input` and its like.
pub(crate) fn name_and_arguments(ty: &Type) -> (String, Vec<&syn::GenericArgument>) {
    let Type::Path(path) = ungrouped(ty) else { return Default::default() };
    path.path.segments.last().map_or_else(Default::default, |last| match &last.arguments {
        syn::PathArguments::AngleBracketed(list) => {
            (last.ident.to_string(), list.args.iter().collect())
        }
        _ => (last.ident.to_string(), Vec::new()),
    })
}

fn role_of(reference: &syn::TypeReference, is_helper: bool) -> Result<Role> {
    if let Type::Slice(_) = ungrouped(&reference.elem) {
        return refuse(reference, "a kernel reads a tensor by index as `&Input<T, 1>`");
    }
    let (name, arguments) = name_and_arguments(&reference.elem);
    let role = match (name.as_str(), arguments.len()) {
        ("Input" | "Texture", _) => Role::Resource,
        ("Atomic", _) | ("Output", 2) => Role::ResourceMut,
        ("Block", 1) => Role::Block,
        _ if reference.mutability.is_some() => return Ok(Role::Output),
        _ if is_helper => return refuse(reference, "a helper takes this by value"),
        _ => Role::Input,
    };
    reference.mutability.map_or(Ok(role), |token| {
        refuse(token, "every invocation shares this, so take it with `&`")
    })
}

/// Looks through the invisible brackets round a `macro_rules!` fragment.
fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(parenthesised) => ungrouped(&parenthesised.elem),
        other => other,
    }
}

fn check_plain_function(function: &ItemFn) -> Result<()> {
    let signature = &function.sig;
    if let Some(token) = signature.asyncness {
        return refuse(token, "a kernel cannot be `async`");
    }
    if let Some(token) = signature.unsafety {
        return refuse(
            token,
            "a kernel cannot be `unsafe`; `anyaccel::raw` launches unchecked code",
        );
    }
    if let Some(lifetime) =
        signature.generics.params.iter().find(|p| matches!(p, GenericParam::Lifetime(_)))
    {
        return refuse(lifetime, "a kernel has no lifetime parameters");
    }
    let mut finder = Forbidden(Ok(()));
    signature.inputs.iter().for_each(|input| finder.visit_fn_arg(input));
    finder.visit_return_type(&signature.output);
    finder.visit_block(&function.block);
    finder.0
}

/// Finds what the copies would otherwise drop without a word.
struct Forbidden(Result<()>);

impl Visit<'_> for Forbidden {
    fn visit_attribute(&mut self, attribute: &syn::Attribute) {
        if !["allow", "expect", "doc"].iter().any(|name| attribute.path().is_ident(name)) {
            self.0 =
                refuse(attribute, "inside a kernel, the only attributes are `allow` and `expect`");
        }
    }

    fn visit_type_impl_trait(&mut self, ty: &syn::TypeImplTrait) {
        self.0 = refuse(ty, "a kernel names its generic parameters, as in `fn f<T: RealFloat>`");
    }
}
