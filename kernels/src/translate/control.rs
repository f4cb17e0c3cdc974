//! Statements, branches and loops.

use super::expression::is_literal;
use super::{Translator, Twin, bare, checked, joined, runtime, site};
use crate::refuse;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Block, Expr, Label, Lifetime, Pat, RangeLimits, Result, Stmt};

/// How many times a loop is taken to run, for judging whether a launch needs threads.
const TYPICAL_REPEATS: u32 = 32;

/// Where an expression's value goes.
#[derive(Clone)]
pub(super) enum Destination {
    Discard,
    Return,
    Variable(String),
}

pub(super) struct Loop {
    label: Option<Lifetime>,
    /// What its C labels start with.
    name: String,
    destination: Destination,
    /// Whether a `goto` aims at its end, and at the end of its body.
    is_aimed_at: [bool; 2],
}

impl Translator {
    /// Adds a block's lines, without braces.
    pub(super) fn block(
        &mut self,
        block: &Block,
        destination: &Destination,
    ) -> Result<TokenStream> {
        let statements = self.scoped(|this| {
            let translate = |(position, statement): (usize, &Stmt)| match statement {
                Stmt::Expr(tail, None) if position + 1 == block.stmts.len() => {
                    this.deliver(tail, destination)
                }
                Stmt::Expr(expression, _) => {
                    this.deliver(expression, &Destination::Discard).map(|rust| quote!(#rust;))
                }
                Stmt::Local(local) => this.local(local),
                Stmt::Macro(call) => {
                    let Twin { rust, cuda, .. } = this.debug(&call.mac)?;
                    this.line(format!("(void){cuda};"));
                    Ok(quote!(#rust;))
                }
                Stmt::Item(item) => {
                    refuse(item, "the only items in a kernel are `const`s in its outermost block")
                }
            };
            block.stmts.iter().enumerate().map(translate).collect::<Result<TokenStream>>()
        })?;
        Ok(quote_spanned!(block.brace_token.span.join()=> { #statements }))
    }

    fn local(&mut self, local: &syn::Local) -> Result<TokenStream> {
        let (pattern, written) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, Some(&*typed.ty)),
            pattern => (pattern, None),
        };
        let (span, annotation) = (local.let_token.span, written.map(|ty| quote!(: #ty)));
        let Some(init) = &local.init else {
            let (Some(ty), Pat::Ident(_)) = (written, pattern) else {
                return refuse(pattern, "in a kernel, a variable with no first value needs a type");
            };
            let ty = self.type_name(ty);
            self.bind(pattern, &ty, "{}")?;
            return Ok(quote_spanned!(span=> let #pattern #annotation;));
        };
        if let Some((token, _)) = &init.diverge {
            return refuse(token, "kernels have no `let … else`; use `match`");
        }
        let value = self.value(&init.expr)?;
        let (rust, ty) = self.typed(init.expr.span(), &value.rust);
        let pattern = self.bind(pattern, &ty, &value.cuda)?;
        Ok(quote_spanned!(span=> let #pattern #annotation = #rust;))
    }

    /// Adds the lines that evaluate an expression and send its value on.
    pub(super) fn deliver(
        &mut self,
        expression: &Expr,
        destination: &Destination,
    ) -> Result<TokenStream> {
        let span = expression.span();
        let rust = match bare(expression) {
            Expr::Block(block) => {
                if let Some(label) = &block.label {
                    return refuse(label, "in a kernel, only loops have labels");
                }
                self.line("{");
                let rust = self.block(&block.block, destination)?;
                self.line("}");
                rust
            }
            Expr::If(branch) => self.branch(branch, destination)?,
            Expr::Match(choice) => self.choice(choice, destination)?,
            Expr::Loop(endless) => {
                self.line("for (;;) {");
                let (label, body) = (
                    &endless.label,
                    self.loop_body(&endless.label, &endless.body, destination, true)?,
                );
                quote_spanned!(span=> #label loop #body)
            }
            Expr::While(looping) => {
                self.line("for (;;) {");
                let Twin { rust, cuda, .. } =
                    self.outside_loops(|this| this.value(&looping.cond))?;
                self.line(format!("if (!{cuda}) break;"));
                let (label, body) = (
                    &looping.label,
                    self.loop_body(&looping.label, &looping.body, &Destination::Discard, true)?,
                );
                quote_spanned!(span=> #label while #rust #body)
            }
            Expr::ForLoop(looping) => self.scoped(|this| this.for_loop(looping))?,
            Expr::Break(exit) => {
                let (label, target) = (&exit.label, self.target(exit, &exit.label)?);
                let destination = self.loops[target].destination.clone();
                let value = exit
                    .expr
                    .as_ref()
                    .map(|value| self.deliver(value, &destination))
                    .transpose()?;
                self.jump(target, false);
                quote_spanned!(span=> break #label #value)
            }
            Expr::Continue(skip) => {
                let target = self.target(skip, &skip.label)?;
                self.jump(target, true);
                quote!(#skip)
            }
            Expr::Return(exit) => {
                let value = exit
                    .expr
                    .as_ref()
                    .map(|value| self.deliver(value, &Destination::Return))
                    .transpose()?;
                if !self
                    .lines
                    .last()
                    .is_some_and(|line| value.is_some() && line.starts_with("return"))
                {
                    self.line("return {};");
                }
                let value = value.unwrap_or(quote!(()));
                quote_spanned!(span=> return ::anyaccel::__private::Ok(#value))
            }
            Expr::Assign(assignment) => self.assign(assignment)?,
            Expr::Binary(update) if super::operator::assigns(&update.op) => self.update(update)?,
            Expr::Tuple(unit) if unit.elems.is_empty() => quote!(()),
            other => {
                let Twin { rust, cuda, .. } = self.value(other)?;
                self.line(match destination {
                    Destination::Discard => format!("(void){cuda};"),
                    Destination::Return => format!("return {cuda};"),
                    Destination::Variable(name) => format!("{name} = {cuda};"),
                });
                rust
            }
        };
        Ok(quote_spanned!(span=> (#rust)))
    }

    fn branch(&mut self, branch: &syn::ExprIf, destination: &Destination) -> Result<TokenStream> {
        let Twin { rust: condition, cuda, .. } = self.value(&branch.cond)?;
        self.line(format!("if ({cuda}) {{"));
        let (then, mut otherwise) = (self.block(&branch.then_branch, destination)?, None);
        if let Some((_, expression)) = &branch.else_branch {
            self.line("} else {");
            otherwise = Some(match &**expression {
                Expr::Block(block) => self.block(&block.block, destination)?,
                chained => self.deliver(chained, destination)?,
            });
        }
        self.line("}");
        let otherwise = otherwise.map(|rust| quote!(else { #rust }));
        Ok(quote_spanned!(branch.if_token.span=> if #condition #then #otherwise))
    }

    /// A chain of tests, and not a `switch`, which would capture `break`.
    fn choice(
        &mut self,
        choice: &syn::ExprMatch,
        destination: &Destination,
    ) -> Result<TokenStream> {
        self.line("{");
        let (Twin { rust: subject, cuda, .. }, end) =
            (self.value(&choice.expr)?, self.fresh("matched"));
        let (held, mut arms) = (self.held(&cuda), Vec::new());
        for arm in &choice.arms {
            arms.push(self.scoped(|this| {
                let (pattern, matcher) = this.test(&arm.pat, &held)?;
                this.line(format!("if ({}) {{", matcher.condition()));
                this.declare_bindings(matcher, "auto");
                let guard = arm.guard.as_ref().map(|(_, guard)| this.value(guard)).transpose()?;
                this.lines.extend(guard.iter().map(|guard| format!("if ({}) {{", guard.cuda)));
                let body = this.deliver(&arm.body, destination)?;
                this.line(format!("goto {end};"));
                this.lines
                    .extend(std::iter::repeat_n("}".into(), 1 + usize::from(guard.is_some())));
                let guard = guard.map(|Twin { rust, .. }| quote!(if #rust));
                Ok(quote!(#pattern #guard => #body))
            })?);
        }
        self.lines.extend(["}".into(), format!("{end}:;")]);
        Ok(quote_spanned!(choice.match_token.span=> match #subject { #(#arms,)* }))
    }

    fn for_loop(&mut self, looping: &syn::ExprForLoop) -> Result<TokenStream> {
        let (it, mut is_short) = (self.fresh("it"), true);
        let (items, header, item) = match bare(&looping.expr) {
            Expr::Range(syn::ExprRange {
                start: Some(start),
                limits: RangeLimits::HalfOpen(_),
                end: Some(end),
                ..
            }) => {
                let (ends, last) =
                    (self.in_order([&**start, &**end], Self::value)?, self.fresh("end"));
                let (from, to) = (&ends[0].rust, &ends[1].rust);
                is_short = is_literal(end);
                (
                    quote!(#from..#to),
                    format!(
                        "auto {it} = {}, {last} = {}; {it} < {last}; {it}++",
                        ends[0].cuda, ends[1].cuda
                    ),
                    it,
                )
            }
            range @ (Expr::Range(_) | Expr::MethodCall(_)) if !is_array_method(range) => {
                let Twin { rust, cuda, .. } = self.steps(range)?;
                is_short = false;
                (
                    rust,
                    format!("auto {it} = {cuda}; {it}.more; {it}.advance()"),
                    format!("{it}.value"),
                )
            }
            array => {
                let Twin { rust, cuda, .. } = self.value(array)?;
                let held = self.held(&cuda);
                (
                    rust,
                    format!("usize {it} = 0; {it} < len({held}); {it}++"),
                    format!("{held}.items[{it}]"),
                )
            }
        };
        self.line(format!("for ({header}) {{"));
        let (label, pattern) = (&looping.label, self.bind(&looping.pat, "auto", &item)?);
        let body = self.loop_body(label, &looping.body, &Destination::Discard, !is_short)?;
        Ok(quote_spanned!(looping.for_token.span=> #label for #pattern in #items #body))
    }

    /// A range under any number of `rev` and `step_by`.
    fn steps(&mut self, expression: &Expr) -> Result<Twin> {
        match bare(expression) {
            Expr::Range(syn::ExprRange { start: Some(start), limits, end: Some(end), .. }) => {
                let ends = self.in_order([&**start, &**end], Self::value)?;
                let (from, to) = (&ends[0].rust, &ends[1].rust);
                let function =
                    if let RangeLimits::Closed(_) = limits { "range_to" } else { "range" };
                Ok(Twin::new(
                    quote!((#from #limits #to)),
                    self.held(&format!("{function}({})", joined(&ends))),
                ))
            }
            Expr::MethodCall(call) if call.method == "rev" => {
                let Twin { rust, cuda, .. } = self.steps(&call.receiver)?;
                Ok(Twin::new(
                    quote_spanned!(call.method.span()=> #rust.rev()),
                    format!("{cuda}.rev()"),
                ))
            }
            Expr::MethodCall(call) if call.method == "step_by" && call.args.len() == 1 => {
                let (Twin { rust, cuda, .. }, step) =
                    (self.steps(&call.receiver)?, self.value(&call.args[0])?);
                let (span, mark) = (call.method.span(), self.may_fault());
                let site = site(span);
                let nonzero = checked(span, runtime(span, "step", &[&step.rust, &site.rust]));
                let cuda =
                    self.held(&format!("{mark}{cuda}.step_by({}, {})", site.cuda, step.cuda));
                Ok(Twin::new(quote_spanned!(span=> #rust.step_by(#nonzero)), cuda))
            }
            Expr::MethodCall(call) => refuse(
                &call.method,
                "a kernel loops over an array, or a range with `rev` and `step_by`",
            ),
            other => refuse(other, "in a kernel, this must be a range with both ends"),
        }
    }

    /// Adds the body and closes the loop. After a fault a GPU goes on with made-up values, so a
    /// loop that could run on and on `watches` for one.
    fn loop_body(
        &mut self,
        label: &Option<Label>,
        body: &Block,
        destination: &Destination,
        watches: bool,
    ) -> Result<TokenStream> {
        let (name, label) = (self.fresh("loop"), label.as_ref().map(|label| label.name.clone()));
        self.loops.push(Loop {
            label,
            name: name.clone(),
            destination: destination.clone(),
            is_aimed_at: [false; 2],
        });
        self.lines.extend(watches.then(|| "if (faults.code) return {};".into()));
        let (start, repeats) = (self.lines.len(), self.repeats);
        self.repeats = repeats.saturating_mul(TYPICAL_REPEATS);
        let rust = self.block(body, &Destination::Discard)?;
        self.repeats = repeats;
        let [is_left, is_continued] = self.loops.pop().map_or([false; 2], |own| own.is_aimed_at);
        if is_continued {
            self.lines.insert(start, "{".into());
            self.lines.extend(["}".into(), format!("{name}_next:;")]);
        }
        self.line("}");
        self.lines.extend(is_left.then(|| format!("{name}_end:;")));
        Ok(rust)
    }

    fn outside_loops<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let loops = std::mem::take(&mut self.loops);
        let outcome = work(self);
        self.loops = loops;
        outcome
    }

    fn target(&mut self, jump: &dyn quote::ToTokens, label: &Option<Lifetime>) -> Result<usize> {
        let mut namesakes = self
            .loops
            .iter()
            .filter_map(|own| own.label.clone())
            .filter(|own| Some(own) == label.as_ref());
        // As for a shadowed variable: a jump past the innermost loop of that name gives the wrong type.
        if let (Some(declared), Some(_)) = (namesakes.next_back(), namesakes.next()) {
            self.add_check(quote! {
                let _: u8 = #label: loop { #declared: loop { break #label (); } break 0 };
            });
        }
        let found = self.loops.iter().rposition(|own| label.is_none() || own.label == *label);
        found.map_or_else(
            || refuse(jump, "in a kernel, this must be inside the body of its loop"),
            Ok,
        )
    }

    fn jump(&mut self, target: usize, continues: bool) {
        if target + 1 == self.loops.len() {
            return self.line(if continues { "continue;" } else { "break;" });
        }
        self.loops[target].is_aimed_at[usize::from(continues)] = true;
        self.line(format!(
            "goto {}_{};",
            self.loops[target].name,
            if continues { "next" } else { "end" }
        ));
    }
}

fn is_array_method(expression: &Expr) -> bool {
    matches!(expression, Expr::MethodCall(call) if call.method == "shape")
}
