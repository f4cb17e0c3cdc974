//! Writes the code that joins a kernel function to `loops.cu`.

use super::schedule::THREADS;
use crate::context::functions::Variant;
use anyaccel_core::kernel::Source;
use anyaccel_core::ops::{Argument, Kernel};

/// The lines of a `Job`.
#[derive(Default)]
struct Parts {
    fields: String,
    loads: String,
    passed: String,
    stores: String,
}

impl Parts {
    fn field(&mut self, of_type: &str, position: usize) {
        self.fields += &format!("    alignas(8) {of_type} p{position};\n");
    }

    /// Returns what invocation `i` is given for the argument.
    fn add(
        &mut self,
        source: &mut Source,
        variant: &Variant,
        argument: &Argument,
        p: usize,
        track: usize,
    ) -> String {
        match argument {
            Argument::Output(operand) | Argument::Input(operand) => {
                self.field(&format!("{}*", operand.dtype()), p);
                let (width, item) =
                    if variant.repeated >> p & 1 == 1 { ("1", "0") } else { ("N", "i") };
                let elements = format!("pack_at<{width}>(p{p} + at[{track}])");
                self.loads += &format!("        auto x{p} = {elements};\n");
                if argument.is_written() {
                    self.stores += &format!("        {elements} = x{p};\n");
                }
                return format!("x{p}.items[{item}]");
            }
            Argument::Whole { operand, rank, .. } => {
                self.field(&format!("Whole<{}, {rank}>", operand.dtype()), p)
            }
            Argument::Uniform(value) | Argument::Value(value) => {
                self.field(&value.cuda_name(source), p)
            }
            Argument::Texture(texels) => self.field(&format!("Texture<{}>", texels.shape.len()), p),
            Argument::Constant(value) => return value.cuda_literal(source),
            Argument::Position => return format!("usize(at[{track}] + i)"),
            Argument::Index(rank) => {
                let axes: Vec<_> =
                    (track..track + rank).map(|axis| format!("usize(at[{axis}])")).collect();
                return format!("Array<usize, {rank}>{{{{{}}}}}", axes.join(", "));
            }
        }
        format!("p{p}")
    }
}

/// The whole translation unit, and whether it can raise a fault.
pub(super) fn source(op: &Kernel, variant: &Variant) -> (String, bool) {
    let (mut source, mut parts, mut track) = (Source::default(), Parts::default(), 0);
    let function = (op.program().describe)(&mut source);
    for (position, argument) in op.arguments().iter().enumerate() {
        let passed = parts.add(&mut source, variant, argument, position, track);
        parts.passed += &format!(", {passed}");
        track += argument.tracks();
    }
    let driver = op
        .reducer()
        .map_or("map".into(), |reducer| format!("reduce<{}>", reducer.describe(&mut source)));
    if op.results().is_some() && op.reducer().is_none() {
        parts.stores +=
            &format!("        pack_at<N>((Result*)frame.results + at[{track}]) = results;\n");
    }
    let Parts { fields, loads, passed, stores } = parts;
    let (tracks, [kept, reduced]) = (track + 2, variant.ranks);
    let [kept_width, reduced_width] = variant.widths;
    let count = if variant.counts_are_wide { "u64" } else { "u32" };
    let result = op.program().returns.map_or("Unit".into(), |dtype| dtype.to_string());
    // Narrow loads reach the memory's speed only if each thread has several in flight.
    let unroll = if reduced_width == 1 { 4 } else { 1 };
    let (prelude, loops, functions) =
        (include_str!("prelude.cu"), include_str!("loops.cu"), source.text());
    let text = format!(
        "namespace anyaccel {{

{prelude}
{loops}
{functions}struct Job {{
    enum {{ TRACKS = {tracks}, KEPT_WIDTH = {kept_width}, REDUCED_WIDTH = {reduced_width}, UNROLL = {unroll} }};
    typedef {count} Count;
    typedef {result} Result;
    Frame frame;
    Walk<TRACKS, {kept}> kept;
    Walk<TRACKS, {reduced}> reduced;
{fields}
    template <int N> Pack<Result, N> step(Faults& faults, const i64* at) const {{
{loads}        Pack<Result, N> results;
#pragma unroll
        for (int i = 0; i < N; i++) results.items[i] = {function}(faults{passed});
{stores}        return results;
    }}
}};

extern \"C\" __global__ void __launch_bounds__({THREADS}) entry(const Job job) {{ {driver}(job); }}

}}
"
    );
    (text, source.can_fault())
}
