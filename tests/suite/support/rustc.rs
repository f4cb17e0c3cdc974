//! Type-checks a program against the library that the tests were built with.

use super::announce;
use std::process::Command;

/// What rustc prints, one error to a line. There is none where the tests run away from their build.
pub fn compile_errors(name: &str, source: &str) -> Option<String> {
    let libraries = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let files = libraries.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let ours = files.filter(|path| {
        path.extension() == Some("rlib".as_ref()) && path.to_string_lossy().contains("libanyaccel-")
    });
    let Some(library) = ours.max_by_key(|path| path.metadata().unwrap().modified().unwrap()) else {
        announce(&format!("SKIPPED, for it needs the build folder: compiling {name}"));
        return None;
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
    Some(String::from_utf8(output.stderr).unwrap())
}
