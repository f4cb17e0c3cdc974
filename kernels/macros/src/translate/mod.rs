//! Walks a function once, and writes its native copy and its syntax tree side by side, so that neither can accept
//! what the other lacks. The tree's types are those of `anyaccel_kernels::syntax`.

mod block;
mod call;
mod control;
mod expression;
mod methods;
mod operator;
mod pattern;
mod place;

use crate::label;
use crate::signature::{Parameter, Role, Signature};
use block::Phase;
use control::Loop;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Item, ItemConst, ItemFn, Result, Stmt};

/// A translated function.
#[derive(Default)]
pub(crate) struct Function {
    /// The native copy, and what must be declared before it.
    pub parameters: Vec<TokenStream>,
    pub slots: Vec<Ident>,
    pub constants: Vec<ItemConst>,
    pub body: TokenStream,
    /// The syntax tree, and an expression for each of its gaps.
    pub tree: TokenStream,
    pub gaps: Vec<TokenStream>,
    pub helpers: Vec<syn::Path>,
    /// About how many simple operations a call takes.
    pub weight: u32,
}

/// One piece of the source, in the native copy and in the tree.
struct Translated {
    rust: TokenStream,
    node: TokenStream,
}

/// Splits a list into the native copy's pieces, and a slice of the tree's.
fn unzip(all: Vec<Translated>) -> (Vec<TokenStream>, TokenStream) {
    let (rusts, nodes): (_, Vec<_>) = all.into_iter().map(|own| (own.rust, own.node)).unzip();
    (rusts, quote!(&[#(#nodes),*]))
}

/// What a name stands for.
#[derive(Clone, Copy, PartialEq)]
enum Binding {
    Value,
    /// `&T`
    Reference,
    /// `&mut T`
    ReferenceMut,
    /// A whole tensor or a texture that is only read.
    Resource,
    ResourceMut,
    Block,
    /// From `block.shared()`.
    Shared,
    /// From `block.per_thread(…)`.
    PerThread,
}

#[derive(Clone)]
struct Variable {
    name: Ident,
    /// Variables are numbered in the order of their declarations.
    number: usize,
    binding: Binding,
}

struct Translator {
    function: Function,
    own_name: Ident,
    /// Those in scope, innermost last.
    variables: Vec<Variable>,
    declared: usize,
    loops: Vec<Loop>,
    has_block: bool,
    phase: Option<Phase>,
    /// How often the code in hand is taken to run.
    repeats: u32,
}

pub(crate) fn function(item: &ItemFn, signature: &Signature) -> Result<Function> {
    let mut translator = Translator {
        function: Function { weight: 1, ..Function::default() },
        own_name: item.sig.ident.clone(),
        variables: Vec::new(),
        declared: 0,
        loops: Vec::new(),
        has_block: signature.block().is_some(),
        phase: None,
        repeats: 1,
    };
    let result = translator
        .type_gap("value_type", &signature.returns.clone().unwrap_or(syn::parse_quote!(())));
    let threads = optional(signature.block().map(|ty| translator.type_gap("block_size", ty)));
    let parameters = signature.parameters.iter().map(|parameter| translator.parameter(parameter));
    let parameters = parameters.collect::<Result<Vec<_>>>()?.into_iter().flatten();

    // Constants move in front of both copies, where the gaps can see them too.
    let mut block = (*item.block).clone();
    for statement in
        block.stmts.extract_if(.., |statement| matches!(statement, Stmt::Item(Item::Const(_))))
    {
        if let Stmt::Item(Item::Const(constant)) = statement {
            translator.function.constants.push(constant);
        }
    }
    let Translated { rust, node } = translator.block(&block)?;
    let (name, variables) = (label(&item.sig.ident), translator.declared);
    let tree = quote!(Function {
        name: #name, parameters: &[#(#parameters),*], result: #result, threads: #threads, variables: #variables, body: #node
    });
    let body =
        quote_spanned!(item.block.brace_token.span.close()=> ::anyaccel::__private::Ok(#rust));
    Ok(Function { body, tree, ..translator.function })
}

/// An `Option` in the tree.
fn optional(value: Option<impl ToTokens>) -> TokenStream {
    value.map_or(quote!(None), |value| quote!(Some(#value)))
}

/// Calls one of the language's functions, with errors pointing at `span`.
fn runtime(span: Span, function: &str, arguments: &[&dyn ToTokens]) -> TokenStream {
    let path = function.split("::").map(|segment| Ident::new(segment, span));
    quote_spanned!(span=> ::anyaccel::__private #(::#path)*(#(#arguments),*))
}

/// A variable of the native copy. It has the user's span, so that errors point there, and a debugger
/// finds code on that line.
fn temporary(name: &str, span: Span) -> Ident {
    Ident::new(&format!("__{name}"), span)
}

fn line(span: Span) -> u32 {
    span.unwrap().line() as u32
}

/// Ends the invocation if a call faults. `?` would cost several calls in a debug build.
fn checked(span: Span, call: TokenStream) -> TokenStream {
    let (value, fault) = (temporary("value", span), temporary("fault", span));
    quote_spanned!(span=> (match #call {
        ::anyaccel::__private::Ok(#value) => #value,
        ::anyaccel::__private::Err(#fault) => return ::anyaccel::__private::Err(#fault),
    }))
}

impl Translator {
    fn weigh(&mut self, operations: u32) {
        self.function.weight =
            self.function.weight.saturating_add(operations.saturating_mul(self.repeats));
    }

    fn slot(&mut self, span: Span) -> Ident {
        let slot = temporary(&format!("slot{}", self.function.slots.len()), span);
        self.function.slots.push(slot.clone());
        slot
    }

    /// The number of a new gap, which a constructor of `Gap` fills from `subject`.
    fn gap(&mut self, span: Span, constructor: &str, subject: &dyn ToTokens) -> usize {
        self.function.gaps.push(runtime(span, &format!("Gap::{constructor}"), &[subject]));
        self.function.gaps.len() - 1
    }

    /// A gap for a type that the source spells out.
    fn type_gap(&mut self, constructor: &str, ty: &syn::Type) -> usize {
        self.gap(
            ty.span(),
            constructor,
            &quote_spanned!(ty.span()=> ::anyaccel::__private::Slot::<#ty>::NEW),
        )
    }

    /// Ties an expression's type to a new slot, and gives the type's gap.
    fn typed(&mut self, span: Span, rust: &TokenStream) -> (TokenStream, usize) {
        let slot = self.slot(span);
        (runtime(span, "pin", &[&slot, rust]), self.gap(span, "value_type", &slot))
    }

    fn declare(&mut self, name: &Ident, binding: Binding) -> usize {
        self.variables.push(Variable { name: name.clone(), number: self.declared, binding });
        self.declared += 1;
        self.declared - 1
    }

    /// The variable that an expression is, if it is only a name.
    fn variable(&self, expression: &Expr) -> Option<Variable> {
        let Expr::Path(path) = bare(expression) else { return None };
        let name = path.path.get_ident().filter(|_| path.qself.is_none())?;
        self.variables.iter().rfind(|variable| *name == variable.name).cloned()
    }

    fn binding(&self, expression: &Expr) -> Option<Binding> {
        self.variable(expression).map(|variable| variable.binding)
    }

    /// The number of the variable that `used` names. It has rustc refuse the kernel if, through a macro's hygiene,
    /// the name means a variable further out.
    fn resolve(&mut self, used: &Expr, Variable { name, number, .. }: &Variable) -> usize {
        if self.variables.iter().filter(|variable| variable.name == *name).count() > 1 {
            let used = bare(used);
            let check = runtime(used.span(), "innermost", &[used]);
            self.add_check(
                quote!(let #used = (); let #name = ::anyaccel::__private::Innermost; #check),
            );
        }
        *number
    }

    fn add_check(&mut self, statements: TokenStream) {
        let check =
            syn::parse_quote!(#[allow(warnings, clippy::all)] const _: () = { #statements };);
        self.function.constants.push(check);
    }

    fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.variables.len();
        let outcome = work(self);
        self.variables.truncate(outer);
        outcome
    }

    /// Adds the parameter to the native copy, and returns it for the tree, where a `Block` is not one.
    fn parameter(
        &mut self,
        Parameter { role, pattern, ty, name }: &Parameter,
    ) -> Result<Option<TokenStream>> {
        let (binding, constructor, declared) = match role {
            Role::Output => (Binding::ReferenceMut, "value_type", quote!(&mut #ty)),
            Role::Input => (Binding::Reference, "value_type", quote!(&#ty)),
            Role::Resource => (Binding::Resource, "resource_type", quote!(&#ty)),
            Role::ResourceMut => (Binding::ResourceMut, "resource_type", quote!(&#ty)),
            Role::Block => (Binding::Block, "", quote!(&#ty)),
            Role::Value | Role::Constant | Role::Index => {
                (Binding::Value, "value_type", quote!(#ty))
            }
        };
        let text = label(name);
        let Translated { rust, node } = match binding {
            Binding::Value => self.bind(pattern)?,
            _ => {
                let number = self.declare(name, binding);
                Translated { rust: quote!(#name), node: quote!(Pattern::Name(#number, #text)) }
            }
        };
        self.function.parameters.push(quote!(#rust: #declared));
        Ok((binding != Binding::Block).then(|| {
            let (ty, is_reference) =
                (self.type_gap(constructor, ty), binding == Binding::ReferenceMut);
            quote!(Parameter { name: #text, ty: #ty, is_reference: #is_reference, pattern: #node })
        }))
    }

    /// Translates expressions that are evaluated from left to right.
    fn each<'e>(
        &mut self,
        expressions: impl IntoIterator<Item = &'e Expr>,
        mut translate: impl FnMut(&mut Self, &Expr) -> Result<Translated>,
    ) -> Result<Vec<Translated>> {
        expressions.into_iter().map(|expression| translate(self, expression)).collect()
    }
}

/// Looks through parentheses, and the invisible ones round a `macro_rules!` fragment.
fn bare(expression: &Expr) -> &Expr {
    match expression {
        Expr::Paren(parenthesised) => bare(&parenthesised.expr),
        Expr::Group(group) => bare(&group.expr),
        other => other,
    }
}
