//! Statements, branches and loops.

use super::{Binding, Translated, Translator, bare, checked, line, optional, runtime, unzip};
use crate::{label, refuse};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Block, Expr, Label, Lifetime, Pat, RangeLimits, Result, Stmt};

/// How many times a loop is taken to run, for judging whether a launch needs threads.
const TYPICAL_REPEATS: u32 = 32;

/// A loop, by its label.
pub(super) type Loop = Option<Lifetime>;

/// Splits an optional piece into the native copy's, and an `Option<&Node>`.
pub(super) fn split(piece: Option<Translated>) -> (Option<TokenStream>, TokenStream) {
    let (rust, node) = piece.map(|Translated { rust, node }| (rust, quote!(&#node))).unzip();
    (rust, optional(node))
}

impl Translator {
    pub(super) fn block(&mut self, block: &Block) -> Result<Translated> {
        let (statements, tail) = match block.stmts.split_last() {
            Some((Stmt::Expr(tail, None), statements)) => (statements, Some(tail)),
            _ => (&block.stmts[..], None),
        };
        self.scoped(|this| {
            let statements = statements.iter().map(|statement| match statement {
                Stmt::Expr(expression, _) => this.statement(expression),
                Stmt::Local(local) => this.local(local),
                Stmt::Macro(call) => this.debug(&call.mac),
                Stmt::Item(item) => {
                    refuse(item, "the only items in a kernel are `const`s in its outermost block")
                }
            });
            let (rusts, nodes) = unzip(statements.collect::<Result<_>>()?);
            let (tail, last) = split(tail.map(|tail| this.statement(tail)).transpose()?);
            let rust = quote_spanned!(block.brace_token.span.join()=> { #(#rusts;)* #tail });
            Ok(Translated { rust, node: quote!(Node::Block(#nodes, #last)) })
        })
    }

    fn local(&mut self, local: &syn::Local) -> Result<Translated> {
        let (pattern, written) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, Some(&*typed.ty)),
            pattern => (pattern, None),
        };
        let (span, annotation) = (local.let_token.span, written.map(|ty| quote!(: #ty)));
        let Some(init) = &local.init else {
            let (Some(ty), Pat::Ident(binding)) = (written, pattern) else {
                return refuse(pattern, "in a kernel, a variable with no first value needs a type");
            };
            let (ty, name) = (self.type_gap("value_type", ty), label(&binding.ident));
            let number = self.declare(&binding.ident, Binding::Value);
            let node = quote!(Node::Declare(#number, #name, #ty));
            return Ok(Translated { rust: quote_spanned!(span=> let #pattern #annotation), node });
        };
        if let Some((token, _)) = &init.diverge {
            return refuse(token, "kernels have no `let … else`; use `match`");
        }
        if let Some(Translated { rust, node }) = self.block_variable(pattern, &init.expr)? {
            return Ok(Translated {
                rust: quote_spanned!(span=> let #pattern #annotation = #rust),
                node,
            });
        }
        let Translated { rust: value, node } = self.value(&init.expr)?;
        let Translated { rust, node: pattern } = self.bind(pattern)?;
        Ok(Translated {
            rust: quote_spanned!(span=> let #rust #annotation = #value),
            node: quote!(Node::Let(&#pattern, &#node)),
        })
    }

    /// Any expression, even one that can only stand on its own.
    pub(super) fn statement(&mut self, expression: &Expr) -> Result<Translated> {
        let span = expression.span();
        let Translated { rust, node } = match bare(expression) {
            Expr::Block(block) => match &block.label {
                Some(label) => return refuse(label, "in a kernel, only loops have labels"),
                None => self.block(&block.block)?,
            },
            Expr::If(branch) => self.branch(branch)?,
            Expr::Match(choice) => self.choice(choice)?,
            Expr::Loop(syn::ExprLoop { label, body, .. }) => {
                let Translated { rust, node } = self.loop_body(label, body)?;
                Translated {
                    rust: quote_spanned!(span=> #label loop #rust),
                    node: quote!(Node::Loop(&#node)),
                }
            }
            Expr::While(syn::ExprWhile { label, cond, body, .. }) => {
                let Translated { rust: condition, node: test } =
                    self.outside_loops(|this| this.value(cond))?;
                let Translated { rust, node } = self.loop_body(label, body)?;
                Translated {
                    rust: quote_spanned!(span=> #label while #condition #rust),
                    node: quote!(Node::While(&#test, &#node)),
                }
            }
            Expr::ForLoop(looping) => self.scoped(|this| this.for_loop(looping))?,
            Expr::Break(exit @ syn::ExprBreak { label, expr, .. }) => {
                let depth = self.depth(exit, label)?;
                let (rust, node) =
                    split(expr.as_ref().map(|value| self.statement(value)).transpose()?);
                Translated {
                    rust: quote_spanned!(span=> break #label #rust),
                    node: quote!(Node::Break(#depth, #node)),
                }
            }
            Expr::Continue(skip) => {
                let depth = self.depth(skip, &skip.label)?;
                Translated { rust: quote!(#skip), node: quote!(Node::Continue(#depth)) }
            }
            Expr::Return(exit) => {
                let (value, node) =
                    split(exit.expr.as_ref().map(|value| self.statement(value)).transpose()?);
                let value = value.unwrap_or(quote!(()));
                self.phase.iter_mut().for_each(|phase| phase.returns_early = true);
                let rust = match self.phase.as_ref().and_then(|phase| phase.label.as_ref()) {
                    Some(label) => quote_spanned!(span=> { let () = #value; continue #label }),
                    None => quote_spanned!(span=> return ::anyaccel::__private::Ok(#value)),
                };
                Translated { rust, node: quote!(Node::Return(#node)) }
            }
            Expr::Assign(assignment) => self.assign(assignment)?,
            Expr::Binary(update) if super::operator::assigns(&update.op) => self.update(update)?,
            other => self.value(other)?,
        };
        Ok(Translated { rust: quote_spanned!(span=> (#rust)), node })
    }

    fn branch(&mut self, branch: &syn::ExprIf) -> Result<Translated> {
        let Translated { rust: condition, node: test } = self.value(&branch.cond)?;
        let Translated { rust, node } = self.block(&branch.then_branch)?;
        let otherwise = branch.else_branch.as_ref().map(|(_, expression)| match &**expression {
            Expr::Block(block) => self.block(&block.block),
            chained => self.statement(chained),
        });
        let (otherwise, other) = split(otherwise.transpose()?);
        let otherwise = otherwise.map(|rust| quote!(else { #rust }));
        Ok(Translated {
            rust: quote_spanned!(branch.if_token.span=> if #condition #rust #otherwise),
            node: quote!(Node::If(&#test, &#node, #other)),
        })
    }

    fn choice(&mut self, choice: &syn::ExprMatch) -> Result<Translated> {
        let Translated { rust: subject, node } = self.value(&choice.expr)?;
        let arms = choice.arms.iter().map(|arm| {
            self.scoped(|this| {
                let Translated { rust: pattern, node: test } = this.test(&arm.pat)?;
                let (guard, condition) =
                    split(arm.guard.as_ref().map(|(_, guard)| this.value(guard)).transpose()?);
                let (guard, Translated { rust, node }) =
                    (guard.map(|rust| quote!(if #rust)), this.statement(&arm.body)?);
                Ok(Translated {
                    rust: quote!(#pattern #guard => #rust),
                    node: quote!(Arm { pattern: #test, guard: #condition, body: #node }),
                })
            })
        });
        let (rusts, nodes) = unzip(arms.collect::<Result<_>>()?);
        Ok(Translated {
            rust: quote_spanned!(choice.match_token.span=> match #subject { #(#rusts,)* }),
            node: quote!(Node::Match(&#node, #nodes)),
        })
    }

    fn for_loop(&mut self, looping: &syn::ExprForLoop) -> Result<Translated> {
        let Translated { rust: items, node: source } = match bare(&looping.expr) {
            Expr::MethodCall(call) if call.method != "shape" => self.range(&looping.expr)?,
            Expr::Range(_) => self.range(&looping.expr)?,
            array => {
                let Translated { rust, node } = self.value(array)?;
                Translated { rust, node: quote!(Items::Array(&#node)) }
            }
        };
        let (label, Translated { rust: pattern, node: item }) =
            (&looping.label, self.bind(&looping.pat)?);
        let Translated { rust, node } = self.loop_body(label, &looping.body)?;
        Ok(Translated {
            rust: quote_spanned!(looping.for_token.span=> #label for #pattern in #items #rust),
            node: quote!(Node::For(&#item, &#source, &#node)),
        })
    }

    /// A range under any number of `rev` and `step_by`.
    fn range(&mut self, expression: &Expr) -> Result<Translated> {
        Ok(match bare(expression) {
            Expr::Range(syn::ExprRange { start: Some(start), limits, end: Some(end), .. }) => {
                let Translated { rust: from, node: start } = self.value(start)?;
                let Translated { rust: to, node: end } = self.value(end)?;
                let is_inclusive = matches!(limits, RangeLimits::Closed(_));
                Translated {
                    rust: quote!((#from #limits #to)),
                    node: quote!(Items::Range(&#start, &#end, #is_inclusive)),
                }
            }
            Expr::MethodCall(call) if call.method == "rev" => {
                let Translated { rust, node } = self.range(&call.receiver)?;
                Translated {
                    rust: quote_spanned!(call.method.span()=> #rust.rev()),
                    node: quote!(Items::Rev(&#node)),
                }
            }
            Expr::MethodCall(call) if call.method == "step_by" && call.args.len() == 1 => {
                let Translated { rust, node } = self.range(&call.receiver)?;
                let Translated { rust: given, node: step } = self.value(&call.args[0])?;
                let (span, line) = (call.method.span(), line(call.method.span()));
                let nonzero = checked(span, runtime(span, "step", &[&given, &line]));
                Translated {
                    rust: quote_spanned!(span=> #rust.step_by(#nonzero)),
                    node: quote!(Items::StepBy(&#node, &#step, #line)),
                }
            }
            Expr::MethodCall(call) => {
                return refuse(
                    &call.method,
                    "a kernel loops over an array, or a range with `rev` and `step_by`",
                );
            }
            other => return refuse(other, "in a kernel, this must be a range with both ends"),
        })
    }

    fn loop_body(&mut self, label: &Option<Label>, body: &Block) -> Result<Translated> {
        self.loops.push(label.as_ref().map(|label| label.name.clone()));
        let repeats = self.repeats;
        self.repeats = repeats.saturating_mul(TYPICAL_REPEATS);
        let body = self.block(body);
        self.repeats = repeats;
        self.loops.pop();
        body
    }

    pub(super) fn outside_loops<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let loops = std::mem::take(&mut self.loops);
        let outcome = work(self);
        self.loops = loops;
        outcome
    }

    /// How many loops lie between a jump and the one that it means.
    fn depth(&mut self, jump: &dyn ToTokens, label: &Option<Lifetime>) -> Result<usize> {
        let mut namesakes = self.loops.iter().flatten().filter(|own| Some(*own) == label.as_ref());
        // As for a shadowed variable: a jump past the innermost loop of that name gives the wrong type.
        if let (Some(declared), Some(_)) = (namesakes.next_back().cloned(), namesakes.next()) {
            self.add_check(
                quote!(let _: u8 = #label: loop { #declared: loop { break #label (); } break 0 };),
            );
        }
        let found = self.loops.iter().rev().position(|own| label.is_none() || own == label);
        found.map_or_else(
            || refuse(jump, "in a kernel, this must be inside the body of its loop"),
            Ok,
        )
    }
}
