//! Walks a function once, and writes its native copy and its CUDA C side by side, so that neither
//! can accept what the other lacks.
//!
//! Rust's expressions can hold statements and C's cannot. So translating an expression may add
//! lines, and gives a C expression that is valid after them and has no effect but to note a fault.

mod call;
mod control;
mod expression;
mod methods;
mod operator;
mod pattern;
mod place;

use crate::hidden;
use crate::signature::{Parameter, Role, Signature};
use control::{Destination, Loop};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Item, ItemConst, ItemFn, Pat, Result, Stmt};

/// A translated function.
#[derive(Default)]
pub(crate) struct Function {
    /// The native copy, and what must be declared before it.
    pub parameters: Vec<TokenStream>,
    pub slots: Vec<Ident>,
    pub constants: Vec<ItemConst>,
    pub body: TokenStream,
    /// CUDA C in which `$n$` stands for the text that the `n`th gap gives.
    pub template: String,
    pub gaps: Vec<TokenStream>,
    pub helpers: Vec<syn::Path>,
    /// About how many simple operations a call takes.
    pub weight: u32,
}

/// One expression in both languages.
struct Twin {
    rust: TokenStream,
    cuda: String,
    /// Whether it is passed by reference, and so must not be copied.
    is_reference: bool,
}

impl Twin {
    fn new(rust: TokenStream, cuda: impl Into<String>) -> Self {
        Self { rust, cuda: cuda.into(), is_reference: false }
    }
}

struct Variable {
    name: Ident,
    cuda: String,
    role: Role,
}

struct Translator {
    function: Function,
    own_name: Ident,
    lines: Vec<String>,
    /// Innermost last.
    variables: Vec<Variable>,
    loops: Vec<Loop>,
    names: usize,
    /// How often the code in hand is taken to run.
    repeats: u32,
}

pub(crate) fn function(item: &ItemFn, signature: &Signature) -> Result<Function> {
    let mut translator = Translator {
        function: Function { weight: 1, ..Function::default() },
        own_name: item.sig.ident.clone(),
        lines: Vec::new(),
        variables: Vec::new(),
        loops: Vec::new(),
        names: 0,
        repeats: 1,
    };
    let (returns, destination) = match &signature.returns {
        Some(ty) => (translator.type_name(ty), Destination::Return),
        None => ("Unit".into(), Destination::Discard),
    };
    let (defined, mut parameters) = (hidden("name"), String::new());
    let name = translator.gap(quote!(#defined.into()));
    for parameter in &signature.parameters {
        parameters += &format!(", {}", translator.parameter(parameter)?);
    }
    translator.lines.insert(0, format!("{returns} {name}(Faults& faults{parameters}) {{"));

    // Constants move in front of both copies, where the gaps can see them too.
    let mut block = (*item.block).clone();
    for statement in
        block.stmts.extract_if(.., |statement| matches!(statement, Stmt::Item(Item::Const(_))))
    {
        if let Stmt::Item(Item::Const(constant)) = statement {
            translator.function.constants.push(constant);
        }
    }
    let body = translator.block(&block, &destination)?;
    if !translator.lines.last().is_some_and(|line| line.starts_with("return")) {
        translator.line("return {};");
    }
    translator.line("}");
    let body =
        quote_spanned!(item.block.brace_token.span.close()=> ::anyaccel::__private::Ok(#body));
    Ok(Function { body, template: indented(&translator.lines), ..translator.function })
}

fn indented(lines: &[String]) -> String {
    let mut depth = 0;
    let indent = |line: &String| {
        depth -= usize::from(line.starts_with('}'));
        let indented = format!("{}{line}", "    ".repeat(depth));
        depth += usize::from(line.ends_with('{'));
        indented
    };
    lines.iter().map(indent).collect::<Vec<_>>().join("\n")
}

/// What is left of a name in CUDA C, which gets a suffix and so can be no keyword.
pub(crate) fn cuda_stem(name: &Ident) -> String {
    let text = syn::ext::IdentExt::unraw(name).to_string();
    let plain: String = text.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '_').collect();
    let stem = plain.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    if stem.is_empty() { "v".into() } else { stem.into() }
}

/// Calls one of the runtime's functions, with errors pointing at `span`.
fn runtime(span: Span, function: &str, arguments: &[&dyn ToTokens]) -> TokenStream {
    let path = function.split("::").map(|segment| Ident::new(segment, span));
    quote_spanned!(span=> ::anyaccel::__private #(::#path)*(#(#arguments),*))
}

/// A variable of the native copy. It has the user's span, so that errors point there, and a debugger
/// finds code on that line.
fn temporary(name: &str, span: Span) -> Ident {
    Ident::new(&format!("__{name}"), span)
}

/// What an operation that can fault is told of its place.
fn site(span: Span) -> Twin {
    let line = span.unwrap().line() as u32;
    Twin::new(quote!(#line), format!("faults, {line}"))
}

/// Ends the invocation if a call faults. `?` would cost several calls in a debug build.
fn checked(span: Span, call: TokenStream) -> TokenStream {
    let (value, fault) = (temporary("value", span), temporary("fault", span));
    quote_spanned!(span=> (match #call {
        ::anyaccel::__private::Ok(#value) => #value,
        ::anyaccel::__private::Err(#fault) => return ::anyaccel::__private::Err(#fault),
    }))
}

fn joined(twins: &[Twin]) -> String {
    twins.iter().map(|twin| twin.cuda.as_str()).collect::<Vec<_>>().join(", ")
}

impl Translator {
    fn line(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}_{}", self.names)
    }

    fn weigh(&mut self, operations: u32) {
        self.function.weight =
            self.function.weight.saturating_add(operations.saturating_mul(self.repeats));
    }

    fn gap(&mut self, text: TokenStream) -> String {
        self.function.gaps.push(text);
        format!("${}$", self.function.gaps.len() - 1)
    }

    fn slot(&mut self, span: Span) -> Ident {
        let slot = temporary(&format!("slot{}", self.function.slots.len()), span);
        self.function.slots.push(slot.clone());
        slot
    }

    /// A gap that one of the runtime's functions fills, given the source and `subject`.
    fn gap_from(&mut self, span: Span, function: &str, subject: &dyn ToTokens) -> String {
        self.gap(runtime(span, function, &[&hidden("source"), subject]))
    }

    /// Ties an expression's type to a new slot, and gives the type's name in CUDA C.
    fn typed(&mut self, span: Span, rust: &TokenStream) -> (TokenStream, String) {
        let slot = self.slot(span);
        (runtime(span, "pin", &[&slot, rust]), self.gap_from(span, "value_name", &slot))
    }

    fn type_name(&mut self, ty: &syn::Type) -> String {
        self.gap_from(
            ty.span(),
            "value_name",
            &quote_spanned!(ty.span()=> ::anyaccel::__private::Slot::<#ty>::NEW),
        )
    }

    /// Marks the source as able to fault. The text is empty.
    fn may_fault(&mut self) -> String {
        self.gap(runtime(Span::call_site(), "may_fault", &[&hidden("source")]))
    }

    /// Evaluates a C expression now, and gives the variable that holds it.
    fn held(&mut self, cuda: &str) -> String {
        let name = self.fresh("t");
        self.line(format!("const auto {name} = {cuda};"));
        name
    }

    fn declare(&mut self, name: &Ident, role: Role) -> String {
        let cuda = self.fresh(&cuda_stem(name));
        self.variables.push(Variable { name: name.clone(), cuda: cuda.clone(), role });
        cuda
    }

    fn variable(&self, expression: &Expr) -> Option<&Variable> {
        let Expr::Path(path) = bare(expression) else { return None };
        let name = path.path.get_ident().filter(|_| path.qself.is_none())?;
        self.variables.iter().rfind(|variable| *name == variable.name)
    }

    /// Has rustc refuse the kernel if `used`, through a macro's hygiene, means a variable further out.
    fn check_shadowing(&mut self, used: &Expr, name: &Ident) {
        if self.variables.iter().filter(|variable| variable.name == *name).count() > 1 {
            let check = runtime(used.span(), "innermost", &[used]);
            self.add_check(
                quote!(let #used = (); let #name = ::anyaccel::__private::Innermost; #check),
            );
        }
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

    /// Returns the parameter's declaration in CUDA C.
    fn parameter(&mut self, Parameter { role, pattern, ty, name }: &Parameter) -> Result<String> {
        let (rust, cuda) = match role {
            Role::Output => (
                quote!(#name: &mut #ty),
                format!("{}& {}", self.type_name(ty), self.declare(name, *role)),
            ),
            Role::Input => (
                quote!(#name: &#ty),
                format!("{} {}", self.type_name(ty), self.declare(name, *role)),
            ),
            Role::Shared | Role::SharedMut => {
                let slot = quote_spanned!(ty.span()=> ::anyaccel::__private::Slot::<#ty>::NEW);
                (
                    quote!(#name: &#ty),
                    format!(
                        "const {}& {}",
                        self.gap_from(ty.span(), "name", &slot),
                        self.declare(name, Role::Shared)
                    ),
                )
            }
            Role::Value | Role::Constant | Role::Index => {
                let (of_type, given) = (self.type_name(ty), self.fresh("given"));
                match pattern {
                    Pat::Ident(_) => (
                        quote!(#pattern: #ty),
                        format!("{of_type} {}", self.declare(name, Role::Value)),
                    ),
                    _ => {
                        let pattern = self.bind(pattern, "auto", &given)?;
                        (quote!(#pattern: #ty), format!("{of_type} {given}"))
                    }
                }
            }
        };
        self.function.parameters.push(rust);
        Ok(cuda)
    }

    /// Translates expressions that are evaluated from left to right. If one needs lines of its own,
    /// those before it are held first, in case the lines change what they read.
    fn in_order<'e>(
        &mut self,
        expressions: impl IntoIterator<Item = &'e Expr>,
        mut translate: impl FnMut(&mut Self, &Expr) -> Result<Twin>,
    ) -> Result<Vec<Twin>> {
        let mut twins = Vec::new();
        for expression in expressions {
            twins.push((translate(self, expression)?, self.lines.len()));
        }
        let end = self.lines.len();
        for (twin, position) in
            twins.iter_mut().rev().filter(|(twin, position)| *position < end && !twin.is_reference)
        {
            twin.cuda = self.held(&twin.cuda);
            self.lines[*position..].rotate_right(1);
        }
        Ok(twins.into_iter().map(|(twin, _)| twin).collect())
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
