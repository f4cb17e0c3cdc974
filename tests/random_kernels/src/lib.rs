//! Writes random kernels from `ANYACCEL_TEST_SEED`.
//!
//! They use only operations whose bits every device must agree on, and never fault. Each returns a hash of all that
//! its variables have held, whose lowest bit says whether it met a subnormal `f32`, which some devices take for zero.

use proc_macro::TokenStream;

const SIGNED: [&str; 5] = ["i8", "i16", "i32", "i64", "isize"];
const UNSIGNED: [&str; 5] = ["u8", "u16", "u32", "u64", "usize"];
const FLOATS: [&str; 4] = ["f32", "f64", "f16", "bf16"];

const PREAMBLE: &str = "
    use anyaccel::half::{bf16, f16};
    use anyaccel::kernel;
    use anyaccel::kernel::{Analytic, Cast, Input, Number, Ordered, RealFloat, Value};

    #[derive(Clone, Copy, Value)]
    struct Record { small: i8, items: [u32; 3], pair: (f32, i64) }

    #[kernel(helper)]
    fn mix(hash: &mut u64, bits: u64) { *hash = (*hash ^ bits).rotate_left(23).wrapping_mul(0x9e37_79b9_7f4a_7c15); }

    #[kernel(helper)]
    fn bits_of(x: f64) -> u64 { if x.is_nan() { return 1; } x.to_bits() }

    #[kernel(helper)]
    fn opaque<T: RealFloat>(x: T) -> T { x }

    #[kernel(helper)]
    fn watched<T: RealFloat>(x: T, met_subnormal: &mut bool) -> T {
        *met_subnormal |= (x.cast::<f32>().to_bits() << 1).wrapping_sub(1) < 0xff_ffff;
        x
    }
";
const RESULT: &str = "(hash << 1 | met_subnormal as u64) as i64";

/// An expression that notes whether it is subnormal, if its type has the range of `f32`.
fn watched(ty: &str, value: String) -> String {
    if ["f32", "bf16"].contains(&ty) {
        format!("watched({value}, &mut met_subnormal)")
    } else {
        value
    }
}

/// Defines `KERNELS`: so many pairs of a kernel's source and its launch function.
#[proc_macro]
pub fn kernels(count: TokenStream) -> TokenStream {
    let count: u64 = count.to_string().parse().expect("a number of kernels");
    let seed: u64 =
        std::env::var("ANYACCEL_TEST_SEED").map_or(0, |seed| seed.parse().expect("a number"));
    let (mut text, mut entries) = (PREAMBLE.to_owned(), String::new());
    for number in 0..count {
        let mut writer = Writer {
            state: seed << 20 | number,
            variables: Vec::new(),
            loops: Vec::new(),
            names: 0,
        };
        let source = writer.kernel(&format!("random{number}"));
        entries += &format!("({source:?}, |n, x, table| random{number}::launch(n, x, table)),");
        text += &source;
    }
    format!("{text} pub const KERNELS: [(&str, super::Launcher); {count}] = [{entries}];")
        .parse()
        .expect("Rust")
}

struct Writer {
    state: u64,
    /// The places in scope, with their types.
    variables: Vec<(String, &'static str)>,
    /// The labels of the loops round the code in hand.
    loops: Vec<String>,
    names: usize,
}

impl Writer {
    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((self.state ^ self.state >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33) as usize % bound
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn integer_type(&mut self) -> &'static str {
        self.pick(&[SIGNED, UNSIGNED].concat())
    }

    fn any_type(&mut self) -> &'static str {
        self.pick(&[&SIGNED[..], &UNSIGNED, &FLOATS, &["f32", "f64", "bool"]].concat())
    }

    fn kernel(&mut self, name: &str) -> String {
        let fields = [
            ("r.small", "i8"),
            ("r.items[i % 3]", "u32"),
            ("r.items[1]", "u32"),
            ("r.pair.0", "f32"),
            ("r.pair.1", "i64"),
        ];
        self.variables = fields
            .into_iter()
            .chain([("a", "i64"), ("b", "f64")])
            .map(|(place, ty)| (place.into(), ty))
            .collect();
        let (body, hashed) = (self.block(3, 8), self.hashed(0));
        format!(
            "#[kernel] fn {name}(#[index] i: usize, n: &i64, x: &f64, table: &Input<i32, 1>) -> i64 {{
                let (mut hash, mut met_subnormal, mut a, mut b) = (0u64, false, *n, *x);
                let mut r = Record {{ pair: (watched(b as f32, &mut met_subnormal), a >> 7), small: a as i8, items: [i as u32, a as u32, 5] }};
                mix(&mut hash, bits_of(b) ^ a as u64);
                {body} {hashed} {RESULT}
            }}"
        )
    }

    /// Statements that add the variables from the `first` on to the hash.
    fn hashed(&self, first: usize) -> String {
        let mixed = |(place, ty): &(String, &str)| match FLOATS.contains(ty) {
            true => format!("mix(&mut hash, bits_of({place}.cast()));\n"),
            false => format!("mix(&mut hash, {place} as u64);\n"),
        };
        self.variables[first..].iter().map(mixed).collect()
    }

    fn block(&mut self, depth: usize, len: usize) -> String {
        let outer = self.variables.len();
        let statements: String = (0..len).map(|_| self.statement(depth) + "\n").collect();
        let text = format!("{{ {statements} {} }}", self.hashed(outer));
        self.variables.truncate(outer);
        text
    }

    fn statement(&mut self, depth: usize) -> String {
        let (place, ty) = self.pick(&self.variables.clone());
        match self.below(if depth == 0 { 6 } else { 11 }) {
            0..=2 => {
                let (name, ty) = (self.fresh("v"), self.any_type());
                let value = self.value(ty, 3);
                self.variables.push((name.clone(), ty));
                format!("let mut {name}: {ty} = {value};")
            }
            3 if ty != "bool" => {
                let (operator, value) = (self.pick(&["+", "-", "*"]), self.value(ty, 2));
                format!("{place} {operator}= {value}; let _ = {};", watched(ty, place.clone()))
            }
            3 | 4 => format!(
                "{place} = {}; {}",
                self.value(ty, 3),
                self.hashed(self.variables.len() - 1)
            ),
            5 => {
                let jump = match (self.loops.is_empty(), self.below(8)) {
                    (false, 1..) => format!(
                        "{} {}",
                        self.pick(&["break", "continue"]),
                        self.pick(&self.loops.clone())
                    ),
                    _ => format!("return {RESULT}"),
                };
                format!("if {} && hash % 3 == 0 {{ {jump}; }}", self.value("bool", 2))
            }
            6 => format!(
                "if {} {} else {}",
                self.value("bool", 2),
                self.block(depth - 1, 2),
                self.block(depth - 1, 1)
            ),
            7 => {
                let (subject, guard) = (self.value("i8", 2), self.value("bool", 1));
                let [first, second, third] = [(); 3].map(|()| self.block(depth - 1, 1));
                format!(
                    "match ({subject}, i % 4) {{ (-128..=-3 | 7, 0 | 1) => {first} (k @ 0.., _) if k > 3 || {guard} => {second} _ => {third} }}"
                )
            }
            _ => self.looping(depth),
        }
    }

    fn looping(&mut self, depth: usize) -> String {
        let (label, name, ty) = (self.fresh("'l"), self.fresh("k"), self.integer_type());
        let (start, outer) = (self.value(ty, 1), self.variables.len());
        let header = match self.below(4) {
            0 => format!(
                "let mut {name}: {ty} = 0; {label}: while {name} < ({start}) & 3 {{ {name} += 1;"
            ),
            1 => format!("{label}: for {name} in [{start}, {}] {{", self.value(ty, 1)),
            _ => {
                let adapters: String = (0..self.below(3))
                    .map(|_| self.pick(&[".rev()", ".step_by(2)", ".step_by(i % 3 + 1)"]))
                    .collect();
                // The standard library cannot reverse steps of the wider types.
                let adapters = if ["i8", "u8", "i16", "u16"].contains(&ty) {
                    adapters
                } else {
                    adapters.replace(").rev()", ")")
                };
                let dots = self.pick(&["..", "..="]);
                format!(
                    "let s: {ty} = {start}; {label}: for {name} in (s{dots}s.saturating_add((i % 6) as {ty})){adapters} {{"
                )
            }
        };
        self.loops.push(label);
        let copy = self.fresh("v");
        self.variables.push((copy.clone(), ty));
        let body = format!(
            "let mut {copy}: {ty} = {name}; {} {}",
            self.hashed(outer),
            self.block(depth - 1, 3)
        );
        self.variables.truncate(outer);
        self.loops.pop();
        format!("{{ {header} {body} }} }}")
    }

    fn leaf(&mut self, ty: &'static str) -> String {
        let (place, own) = self.pick(&self.variables.clone());
        let leaf = match self.below(8) {
            0 if ty.ends_with("f16") => format!("{ty}::from_f32({}.25)", self.below(9)),
            0 if FLOATS.contains(&ty) => {
                format!("({}{ty})", self.pick(&["0.0", "-1.5", "0.1", "1e-39", "255.5"]))
            }
            0 if ty != "bool" => self.pick(&[
                format!("{ty}::MIN"),
                format!("{ty}::MAX"),
                format!("1{ty}"),
                format!("100{ty}"),
            ]),
            1 => format!("table[hash as usize % table.len()].cast::<{ty}>()"),
            _ if own == ty => place,
            _ => format!("{place}.cast::<{ty}>()"),
        };
        watched(ty, leaf)
    }

    /// An expression that a method can be called on.
    fn value(&mut self, ty: &'static str, depth: usize) -> String {
        if depth == 0 {
            return self.leaf(ty);
        }
        let [x, y] = [(); 2].map(|()| self.value(ty, depth - 1));
        let value = match self.below(12) {
            0 => format!("(if {} {{ {x} }} else {{ {y} }})", self.value("bool", depth - 1)),
            1 => {
                let from = self.any_type();
                format!("{}.cast::<{ty}>()", self.value(from, depth - 1))
            }
            2 => format!("[{x}, {y}][i % 2]"),
            _ if ty == "bool" => self.truth(&x, &y, depth),
            _ if FLOATS.contains(&ty) => self.float(ty, &x, &y),
            _ => self.integer(ty, &x, &y),
        };
        watched(ty, value)
    }

    fn truth(&mut self, x: &str, y: &str, depth: usize) -> String {
        let (ty, comparison) = (self.any_type(), self.pick(&["==", "!=", "<", "<=", ">", ">="]));
        let [a, b] = [(); 2].map(|()| self.value(ty, depth - 1));
        match self.below(7) {
            // Lowering folds such a comparison if it can bound the left side.
            5 | 6 => format!("({} < {})", self.bounded(2), self.below(24)),
            0 => format!("({x} {} !{y})", self.pick(&["&&", "||", "&", "|", "^"])),
            1 if FLOATS.contains(&ty) => {
                format!("{a}.{}()", self.pick(&["is_nan", "is_finite", "is_infinite"]))
            }
            1 if UNSIGNED.contains(&ty) => format!("{a}.is_multiple_of({b})"),
            _ => format!("({a} {comparison} {b})"),
        }
    }

    /// A `u8` that is mostly small.
    fn bounded(&mut self, depth: usize) -> String {
        let (x, small) = (self.leaf("u8"), self.below(6) + 1);
        match self.below(if depth == 0 { 4 } else { 8 }) {
            0 => format!("({x} % {small})"),
            1 => format!("({x} & {small})"),
            2 => format!("({x} >> {small} >> 2)"),
            3 => format!("(({x} as u32 / {}) as u8)", 20 * small),
            4 => format!("({} + 253)", self.bounded(depth - 1)),
            _ => format!(
                "({} {} {})",
                self.bounded(depth - 1),
                self.pick(&["+", "*", "-"]),
                self.bounded(depth - 1)
            ),
        }
    }

    fn float(&mut self, ty: &'static str, x: &str, y: &str) -> String {
        let unary = [
            "sqrt",
            "floor",
            "ceil",
            "trunc",
            "fract",
            "round",
            "round_ties_even",
            "recip",
            "to_degrees",
            "to_radians",
            "magnitude",
        ];
        match self.below(8) {
            0 => format!("(-opaque({x}))"),
            1 | 2 => format!("{x}.{}()", self.pick(&unary)),
            3 => format!("{x}.{}({y})", self.pick(&["min", "max", "rem_euclid", "div_euclid"])),
            4 if self.below(2) == 0 => format!("{x}.powi(i as i32 % 7 - 3)"),
            4 => format!("{x}.mul_add({y}, {})", self.leaf(ty)),
            _ => format!("({x} {} {y})", self.pick(&["+", "-", "*", "/", "%"])),
        }
    }

    fn integer(&mut self, ty: &'static str, x: &str, y: &str) -> String {
        let (is_signed, amount) = (SIGNED.contains(&ty), self.leaf("u32"));
        let counts =
            ["count_ones", "leading_zeros", "trailing_zeros", "reverse_bits", "wrapping_neg"];
        match self.below(12) {
            0 => format!("({x} {} ({y} | 1))", self.pick(&["/", "%"])),
            1 => format!(
                "{x}.{}({y} | 1)",
                self.pick(&[
                    "rem_euclid",
                    "div_euclid",
                    if is_signed { "div_euclid" } else { "div_ceil" }
                ])
            ),
            2 => {
                let of_amount = self.integer_type();
                format!("({x} {} {})", self.pick(&["<<", ">>"]), self.leaf(of_amount))
            }
            3 => format!("{x}.{}({amount})", self.pick(&["rotate_left", "rotate_right", "pow"])),
            4 => format!("({x}.{}() as {ty})", self.pick(&counts)),
            5 if is_signed => {
                format!("(-({x}.{}() as {ty}))", self.pick(&["abs", "signum", "unsigned_abs"]))
            }
            5 => format!("(!{x})"),
            6 | 7 => format!(
                "({x}.{}({y}) as {ty})",
                self.pick(&["min", "max", "saturating_add", "saturating_sub", "abs_diff"])
            ),
            8 => format!("{x}.clamp({y}, {})", self.leaf(ty)),
            _ => format!("({x} {} {y})", self.pick(&["+", "-", "*", "&", "|", "^"])),
        }
    }
}
