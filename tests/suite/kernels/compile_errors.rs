//! Compiles the files in `tests/compile_fail`. Under each line that must fail, a comment has a `^` at
//! the token and some of the message.

use crate::support::announce;
use std::process::Command;

fn check(name: &str, source: &str) {
    let libraries = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let files = libraries.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let ours = files.filter(|path| {
        path.extension() == Some("rlib".as_ref()) && path.to_string_lossy().contains("libanyaccel-")
    });
    let Some(library) = ours.max_by_key(|path| path.metadata().unwrap().modified().unwrap()) else {
        return announce(&format!(
            "SKIPPED, for it needs the build folder: the compile errors of {name}"
        ));
    };
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), source).unwrap();
    let output = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args([
            "--edition=2024",
            "--crate-type=lib",
            "--emit=metadata",
            "--error-format=short",
            "-Awarnings",
            name,
            "--extern",
        ])
        .arg(format!("anyaccel={}", library.display()))
        .arg("-L")
        .arg(&libraries)
        .current_dir(folder.path())
        .output()
        .unwrap();
    let errors = String::from_utf8(output.stderr).unwrap();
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
