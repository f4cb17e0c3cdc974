//! Compiles the files in `tests/compile_fail`. Under each line that must fail, a comment has a `^` at
//! the token and some of the message.

use crate::support::rustc::compile_errors;

fn check(name: &str, source: &str) {
    let Some(errors) = compile_errors(name, source) else { return };
    let mut lines = Vec::new();
    for (line, text) in
        source.lines().enumerate().filter(|(_, text)| text.trim_start().starts_with("//"))
    {
        let Some((indent, message)) = text.split_once("^ ") else { continue };
        let place = format!("{name}:{line}:{}: error", indent.len() + 1);
        assert!(
            errors.lines().any(|error| error.starts_with(&place) && error.contains(message)),
            "no {place} with {message:?} in\n{errors}"
        );
        // rustc may repeat a type error for the generated code, at the attribute.
        lines.extend([line, line - 1].map(|line| format!("{name}:{line}:")));
    }
    assert!(!lines.is_empty());
    for error in errors.lines().filter(|error| error.starts_with(name)) {
        assert!(
            lines.iter().any(|line| error.starts_with(line)),
            "{error} is on a line that is right"
        );
    }
}

#[test]
fn syntax_outside_the_subset_is_refused_at_its_token() {
    check("syntax.rs", include_str!("../../compile_fail/syntax.rs"));
}

#[test]
fn types_outside_the_subset_are_refused_at_their_token() {
    check("types.rs", include_str!("../../compile_fail/types.rs"));
}

#[test]
fn calls_outside_the_subset_are_refused_at_their_token() {
    check("calls.rs", include_str!("../../compile_fail/calls.rs"));
}

#[test]
fn code_that_would_differ_between_a_blocks_threads_is_refused_at_its_token() {
    check("blocks.rs", include_str!("../../compile_fail/blocks.rs"));
}
