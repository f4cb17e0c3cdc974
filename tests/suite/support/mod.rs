//! What the tests share.

pub mod arrangement;
pub mod child;
pub mod dense;
pub mod devices;
#[cfg(all(any(target_os = "linux", windows), feature = "cuda"))]
pub mod double;
pub mod numbers;
pub mod reference;
pub mod rustc;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use std::io::Write;

/// Prints even when the harness captures output, so that a green run shows what it left out.
pub fn announce(message: &str) {
    std::io::stderr().write_all(format!("\n[suite] {message}\n").as_bytes()).unwrap();
}

pub fn seed() -> u64 {
    std::env::var("ANYACCEL_TEST_SEED").map_or(0, |seed| seed.parse().unwrap())
}

/// Runs a property on the same cases every time, unless `ANYACCEL_TEST_SEED` asks for others.
pub fn check_property<S: Strategy>(cases: u32, strategy: &S, property: impl Fn(S::Value)) {
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed().to_le_bytes().repeat(4));
    let config =
        Config { cases, failure_persistence: None, max_shrink_iters: 20, ..Config::default() };
    let outcome = TestRunner::new_with_rng(config, rng).run(strategy, |case| {
        property(case);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

#[track_caller]
pub fn assert_fails<T>(outcome: anyaccel::Result<T>, kind: anyaccel::ErrorKind, parts: &[&str]) {
    let Err(error) = outcome else { panic!("expected {kind:?}, but the call succeeded") };
    assert_eq!(error.kind(), kind, "{error}");
    assert_mentions(error, parts);
}
