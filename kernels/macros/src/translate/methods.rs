//! The methods that kernels have. Each is a method of one of the language's traits, and is lowered by its name.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// One instruction or so.
    Simple,
    Slow,
    /// It faults if its last argument is an integer zero.
    Divides,
    /// It takes its receiver by reference.
    Asks,
    /// It changes or reads a tensor at an index, so it can fault.
    Accesses,
}

const METHODS: &[(&str, Kind, &[&str])] = &[
    ("Order", Kind::Simple, &["abs", "clamp", "max", "min", "signum"]),
    ("Order", Kind::Divides, &["div_euclid", "rem_euclid"]),
    ("Number", Kind::Slow, &["magnitude"]),
    (
        "Analytic",
        Kind::Simple,
        &["conj", "imag", "is_finite", "is_infinite", "is_nan", "norm_sqr", "real", "scale"],
    ),
    (
        "Analytic",
        Kind::Slow,
        &[
            "arg", "cos", "cosh", "exp", "ln", "norm", "powf", "powi", "recip", "sin", "sinh",
            "sqrt", "tan", "tanh",
        ],
    ),
    (
        "RealFloat",
        Kind::Simple,
        &[
            "ceil",
            "copysign",
            "floor",
            "fract",
            "is_sign_negative",
            "is_sign_positive",
            "mul_add",
            "round",
            "round_ties_even",
            "to_degrees",
            "to_radians",
            "trunc",
        ],
    ),
    (
        "RealFloat",
        Kind::Slow,
        &[
            "acos",
            "acosh",
            "asin",
            "asinh",
            "atan",
            "atan2",
            "atanh",
            "cbrt",
            "exp2",
            "exp_m1",
            "erf",
            "erfc",
            "hypot",
            "ln_1p",
            "log_gamma",
            "log10",
            "log2",
        ],
    ),
    ("Bits", Kind::Simple, &["to_bits"]),
    (
        "Integer",
        Kind::Simple,
        &[
            "abs_diff",
            "count_ones",
            "is_multiple_of",
            "leading_zeros",
            "pow",
            "reverse_bits",
            "rotate_left",
            "rotate_right",
            "saturating_add",
            "saturating_sub",
            "trailing_zeros",
            "unsigned_abs",
            "wrapping_add",
            "wrapping_add_signed",
            "wrapping_mul",
            "wrapping_neg",
            "wrapping_sub",
        ],
    ),
    ("Integer", Kind::Divides, &["div_ceil"]),
    ("Len", Kind::Asks, &["len"]),
    ("Shape", Kind::Asks, &["shape"]),
    ("Sample", Kind::Asks, &["sample"]),
    ("Update", Kind::Accesses, &["fetch_add", "fetch_max", "fetch_min"]),
    ("Access", Kind::Accesses, &["get", "set"]),
];

/// Methods and associated functions that only convert a number.
pub(super) const CONVERSIONS: &[&str] =
    &["cast", "from", "from_f32", "from_f64", "into", "of", "to_f32", "to_f64"];

/// The method's path in the runtime, and its kind.
pub(super) fn find(name: &str) -> Option<(String, Kind)> {
    let (owner, kind, _) = METHODS.iter().find(|(_, _, names)| names.contains(&name))?;
    let suffix = if *kind == Kind::Divides { "_or_fault" } else { "" };
    Some((format!("{owner}::{name}{suffix}"), *kind))
}
