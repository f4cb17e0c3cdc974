//! Refuses a shader that software `f64` has made too large for a driver to compile.

use anyaccel_core::{Result, bail};
use naga::{Block, Function, Module, Statement};

/// Drivers inline every call, and each sum of `f64` is one. Mesa takes about 10 s and 1 GB for this many.
const MAX_INLINED_EXPRESSIONS: usize = 500_000;

pub(crate) fn check(module: &Module) -> Result<()> {
    // naga puts a function after those that it calls.
    let mut sizes = Vec::with_capacity(module.functions.len());
    let entries = module.entry_points.iter().map(|entry| &entry.function);
    for function in module.functions.iter().map(|(_, function)| function).chain(entries) {
        sizes.push(inlined(function, &sizes));
    }
    let size = sizes.last().copied().unwrap_or(0);
    if size > MAX_INLINED_EXPRESSIONS {
        bail!(
            Unsupported,
            "with f64 in software and its calls inlined it has {size} expressions, and the limit is {MAX_INLINED_EXPRESSIONS}"
        );
    }
    Ok(())
}

fn inlined(function: &Function, sizes: &[usize]) -> usize {
    called(&function.body, sizes).saturating_add(function.expressions.len())
}

fn called(block: &Block, sizes: &[usize]) -> usize {
    let of = |block| called(block, sizes);
    let each = block.iter().map(|statement| match statement {
        Statement::Call { function, .. } => sizes[function.index()],
        Statement::Block(inner) => of(inner),
        Statement::If { accept, reject, .. } => of(accept).saturating_add(of(reject)),
        Statement::Loop { body, continuing, .. } => of(body).saturating_add(of(continuing)),
        Statement::Switch { cases, .. } => {
            cases.iter().map(|case| of(&case.body)).fold(0, usize::saturating_add)
        }
        _ => 0,
    });
    each.fold(0, usize::saturating_add)
}
