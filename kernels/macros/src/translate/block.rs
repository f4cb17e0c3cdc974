//! The methods of a `Block`, and the rules that keep the code round its phases the same for every thread.

use super::call::borrowed;
use super::place::root_of;
use super::{Binding, Translated, Translator, bare, checked, line, runtime, unzip};
use crate::{label, refuse};
use proc_macro2::Span;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprMethodCall, Lifetime, Pat, PatIdent, Result, ReturnType};

/// About how many steps an element of a tile's product takes.
const TILE_WEIGHT: u32 = 64;

/// The closure that is being translated: a phase, or what a reduction or a scan combines with.
pub(super) struct Phase {
    /// The variables from this number on are its own.
    pub first_variable: usize,
    /// The variable that holds the thread's number.
    pub thread: Option<usize>,
    /// In the native copy, a phase is a loop with this label.
    pub label: Option<Lifetime>,
    pub returns_early: bool,
}

impl Translator {
    /// Whether the code in hand belongs to a whole block.
    pub(super) fn is_uniform(&self) -> bool {
        self.has_block && self.phase.is_none()
    }

    /// `let name = block.shared()` or `block.per_thread(…)`, if that is what this is.
    pub(super) fn block_variable(
        &mut self,
        pattern: &Pat,
        value: &Expr,
    ) -> Result<Option<Translated>> {
        let Expr::MethodCall(ExprMethodCall { receiver, method, turbofish, args, .. }) =
            bare(value)
        else {
            return Ok(None);
        };
        if self.binding(receiver) != Some(Binding::Block)
            || (method != "shared" && method != "per_thread")
        {
            return Ok(None);
        }
        if !self.is_uniform() {
            return refuse(receiver, "a phase cannot use the block");
        }
        let Pat::Ident(PatIdent { ident, by_ref: None, subpat: None, .. }) = pattern else {
            return refuse(pattern, "this must be a plain name");
        };
        let (span, name) = (method.span(), label(ident));
        let (rusts, nodes) = unzip(self.each(args, Self::value)?);
        let rust = quote_spanned!(span=> #receiver.#method #turbofish(#(#rusts),*));
        Ok(Some(if method == "shared" {
            let slot = self.slot(span);
            let (ty, number) =
                (self.gap(span, "shared_type", &slot), self.declare(ident, Binding::Shared));
            Translated {
                rust: runtime(span, "pin", &[&slot, &rust]),
                node: quote!(Node::Shared(#number, #name, #ty)),
            }
        } else {
            let number = self.declare(ident, Binding::PerThread);
            Translated { rust, node: quote!(Node::PerThread(#number, #name, #nodes)) }
        }))
    }

    pub(super) fn block_method(&mut self, call: &ExprMethodCall) -> Result<Translated> {
        let ExprMethodCall { receiver: block, method, turbofish, args, .. } = call;
        let atomics = [("fetch_add", "Add"), ("fetch_min", "Min"), ("fetch_max", "Max")];
        if let Some((_, op)) = atomics.iter().find(|(name, _)| method == name) {
            return self.shared_atomic(call, op);
        }
        if !self.is_uniform() {
            return refuse(block, "a phase cannot use the block");
        }
        let (span, arguments) = (method.span(), args.iter().collect::<Vec<_>>());
        match (method.to_string().as_str(), arguments.as_slice()) {
            ("each", [phase]) => {
                let label = Lifetime::new("'__phase", Span::mixed_site());
                let (thread, Translated { rust, node }) =
                    self.closure(phase, 1, Some(label.clone()))?;
                let rust =
                    quote_spanned!(span=> #label: for #(#thread)* in #block.__threads() { #rust });
                Ok(Translated { rust, node: quote!(Node::Phase(#node)) })
            }
            (name @ ("reduce" | "scan"), [values, combine])
            | (name @ "reduce_groups", [values, _, combine]) => {
                let variable = self.named(
                    values,
                    Binding::PerThread,
                    "this takes a reference to a variable from `block.per_thread`",
                )?;
                let width =
                    self.each(arguments[1..arguments.len() - 1].iter().copied(), Self::value)?;
                let (widths, nodes): (Vec<_>, Vec<_>) =
                    width.into_iter().map(|own| (own.rust, own.node)).unzip();
                let (pair, Translated { rust, node }) = self.closure(combine, 2, None)?;
                let kind = match name {
                    "reduce" => quote!(Reduce),
                    "scan" => quote!(Scan),
                    _ => quote!(ReduceGroups),
                };
                let rest = quote_spanned!(span=> #(#widths,)* |#(#pair),*| ::anyaccel::__private::Ok(#rust));
                let rust = checked(span, runtime(span, name, &[values, &rest]));
                Ok(Translated { rust, node: quote!(Node::#kind(#variable, #(&#nodes,)* #node)) })
            }
            ("multiply_add", tiles @ [_, _, _]) => {
                let why = "this takes a reference to a variable from `block.shared`";
                let variables = tiles.iter().map(|tile| self.named(tile, Binding::Shared, why));
                let (variables, line) = (variables.collect::<Result<Vec<_>>>()?, line(span));
                self.weigh(TILE_WEIGHT);
                let rust = quote_spanned!(span=> #block.#method #turbofish(#args));
                Ok(Translated { rust, node: quote!(Node::MultiplyAdd([#(#variables),*], #line)) })
            }
            ("shared" | "per_thread", _) => {
                refuse(method, "this must be the whole value of a `let`")
            }
            _ => refuse(
                method,
                "a block has `shared`, `per_thread`, `each`, `reduce`, `reduce_groups`, `scan`, `multiply_add` and the atomics",
            ),
        }
    }

    /// `block.fetch_add(&mut counter, value)` and its like.
    fn shared_atomic(&mut self, call: &ExprMethodCall, op: &str) -> Result<Translated> {
        let ExprMethodCall { receiver: block, method, args, .. } = call;
        let ([counter, value], span) = (
            match args.iter().collect::<Vec<_>>()[..] {
                [counter, value] => [borrowed(counter), value],
                _ => return refuse(args, "this takes `&mut` of a shared counter, and a value"),
            },
            method.span(),
        );
        if self.binding(root_of(counter)) != Some(Binding::Shared) {
            return refuse(counter, "this takes a part of a variable from `block.shared`");
        }
        let Translated { rust: place, node: target } = self.place(counter)?;
        let Translated { rust, node } = self.value(value)?;
        let (op, line) = (proc_macro2::Ident::new(op, span), line(span));
        self.weigh(1);
        Ok(Translated {
            rust: quote_spanned!(span=> #block.#method(#place, #rust)),
            node: quote!(Node::SharedAtomic(AtomicOp::#op, &#target, &#node, #line)),
        })
    }

    /// The variable that `&name` or `&mut name` refers to.
    fn named(&mut self, expression: &Expr, binding: Binding, otherwise: &str) -> Result<usize> {
        match self.variable(borrowed(expression)) {
            Some(variable) if variable.binding == binding => {
                Ok(self.resolve(borrowed(expression), &variable))
            }
            _ => refuse(expression, otherwise),
        }
    }

    /// A closure's parameters and body in the native copy, and its `&Closure` in the tree.
    fn closure(
        &mut self,
        expression: &Expr,
        arity: usize,
        label: Option<Lifetime>,
    ) -> Result<(Vec<proc_macro2::TokenStream>, Translated)> {
        let closure = match bare(expression) {
            Expr::Closure(closure) if closure.inputs.len() == arity => closure,
            other if arity == 1 => return refuse(other, "write the closure here, as `|thread| …`"),
            other => return refuse(other, "write the closure here, as `|a, b| …`"),
        };
        if let Some(token) = closure.capture {
            return refuse(token, "a `move` closure would work on copies of the block's variables");
        }
        self.scoped(|this| {
            let first_variable = this.declared;
            let patterns: Vec<&Pat> = closure.inputs.iter().map(|own| if let Pat::Type(typed) = own { &*typed.pat } else { own }).collect();
            let (rusts, nodes) = unzip(patterns.iter().map(|pattern| this.bind(pattern)).collect::<Result<_>>()?);
            let is_fixed = matches!(patterns[..], [Pat::Ident(PatIdent { mutability: None, .. })]);
            this.phase = Some(Phase { first_variable, thread: is_fixed.then_some(first_variable), label, returns_early: false });
            let Translated { rust, node } = this.outside_loops(|this| this.statement(&closure.body))?;
            let returns_early = this.phase.take().is_some_and(|phase| phase.returns_early);
            let rust = match &closure.output {
                ReturnType::Type(_, ty) => quote_spanned!(ty.span()=> ::core::convert::identity::<#ty>(#rust)),
                ReturnType::Default => rust,
            };
            Ok((rusts, Translated { rust, node: quote!(&Closure { parameters: #nodes, returns_early: #returns_early, body: #node }) }))
        })
    }

    /// The node of `values[thread]`, if `base` is a per-thread variable.
    pub(super) fn own_value(&mut self, base: &Expr, index: &Expr) -> Result<Option<Translated>> {
        let Some(variable) = self.variable(base).filter(|own| own.binding == Binding::PerThread)
        else {
            return Ok(None);
        };
        let thread = self.phase.as_ref().and_then(|phase| phase.thread);
        let Some(given) = self.variable(index).filter(|given| Some(given.number) == thread) else {
            return refuse(
                index,
                "a thread has only its own value: index with the parameter of `block.each`, or use `block.shared`",
            );
        };
        self.resolve(index, &given);
        let number = self.resolve(base, &variable);
        Ok(Some(Translated {
            rust: quote_spanned!(base.span()=> #base[#index]),
            node: quote!(Node::Variable(#number)),
        }))
    }
}
